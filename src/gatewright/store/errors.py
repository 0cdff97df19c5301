"""The exceptions with which the store reports a refused or interrupted write to the engine."""

from gatewright.errors import StoreError


class WouldBlockError(Exception):
    """A write with `wait=False` would have had to wait for a lock. Nothing was written."""


class LeaseLostError(Exception):
    """The run's epoch has changed, as after a cancellation or a take-over, so its former owner cannot write to it."""


class TransientStoreError(StoreError):
    """A lost connection or a deadlock interrupted a transaction.

    The transaction may have been committed, so the caller must read the store again before it retries.
    """

    code = "transaction_interrupted"


class BudgetExceededError(Exception):
    """A budget allows no further model request. The message becomes the reason of the paused run.

    Attributes:
        code: The `reason_code` of the paused run, such as `batch_cost_budget_exhausted`.
        budget_name: The budget's primary key in `gw_budgets`.
        is_batch: Whether the budget is that of a batch, and not that of one run.
        has_requests_in_flight: Whether requests are in flight, whose actual usage may leave room for this one.
    """

    def __init__(
        self, budget_name: str, measure: str, cap: float, *, is_batch: bool, has_requests_in_flight: bool
    ) -> None:
        self.code = f"{'batch' if is_batch else 'run'}_{measure}_budget_exhausted"
        self.budget_name = budget_name
        self.is_batch = is_batch
        self.has_requests_in_flight = has_requests_in_flight
        amount = f"${cap:g}" if measure == "cost" else f"{cap:,} {measure}"
        subject, flag = ("batch", f"--max-{measure}") if is_batch else ("run", f"--max-run-{measure}")
        super().__init__(
            f"The {subject} has reached its budget of {amount}. "
            f"Resume with a larger budget: {flag}, or gw.Budget({measure}=...)."
        )
