"""Cancels a run inside the caller's transaction."""

from gatewright.store.database import Connection
from gatewright.store.tables import reviews, runs
from gatewright.store.tables.runs import RunRow


def cancel_in_transaction(connection: Connection, run: RunRow, reason: str, now: float) -> bool:
    """Cancel `run` and withdraw its open reviews.

    Return False, and change nothing, if the stored epoch differs from `run.epoch`.
    """
    is_cancelled = runs.set_status(connection, run, "cancelled", reason, now, reason_code="cancelled")
    if is_cancelled:
        reviews.withdraw_open_reviews(connection, run.key, now)
    return is_cancelled
