"""Value types that every layer shares."""

from dataclasses import asdict, dataclass
from typing import Literal

from gatewright.errors import UsageError

RunStatus = Literal["queued", "running", "waiting", "paused", "done", "stopped", "failed", "cancelled"]
UNFINISHED_STATUSES = ("queued", "running", "waiting", "paused")
ReviewStatus = Literal["open", "accepted", "rejected", "happened", "expired", "withdrawn"]
DeadLetterStatus = Literal["open", "redriven", "dismissed"]
FailureCategory = Literal[
    "malformed", "rate_limit", "transient", "blocked", "truncated", "refused", "invalid_request", "bug", "rejected"
]
REOPENED = "reopened"
"""The outcome of a `redrive` entry that keeps the step's usable replies, and resets only its retries."""
OUTAGE_CATEGORIES = ("rate_limit", "transient")
"""The categories of failure that a provider's outage causes."""
EVALUATION_PREFIX = "eval:"
"""The name prefix of the copy of a graph that an evaluation runs. Only that evaluation can resume its runs."""


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Caps on the spend of a run or a batch. Failed attempts count.

    A field that is None keeps the stored cap of that measure. `Budget()` removes every stored cap.

    Args:
        calls: The maximum number of model requests.
        tokens: The maximum number of input and output tokens.
        cost: The maximum cost in US dollars.

    Raises:
        UsageError: A cap is negative.
    """

    calls: int | None = None
    tokens: int | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        for measure, cap in asdict(self).items():
            if not (cap is None or cap >= 0):
                raise UsageError(f"Budget({measure}=...) must be at least 0, got {cap!r}.", code="invalid_budget")


UNLIMITED = Budget()
