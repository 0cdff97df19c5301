"""Reverts the failures of a run when their cause is common to all rows of its batch."""

from typing import NamedTuple

from gatewright.store.database import Connection, Database
from gatewright.store.tables import dead_letters, journal, runs
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.journal import JournalEntry
from gatewright.types import REOPENED, FailureCategory


class RunFailure(NamedTuple):
    """A failure that has an open dead letter.

    Attributes:
        was_reopened: Whether the step failed again after `reopen_run`.
        is_deliberate: Whether a node ended the run as `blocked` with no model error, as an evaluation does at an effect
            or a review.
    """

    node: str
    category: FailureCategory
    reason: str
    was_reopened: bool
    is_deliberate: bool = False


def _select_open_failures(connection: Connection, run_key: int) -> list[DeadLetterRow]:
    return dead_letters.select(connection, "run = ? AND status = 'open' AND ends = 'failed' ORDER BY id", (run_key,))


def get_failure(connection: Connection, run_key: int) -> RunFailure | None:
    """Return the first failure of the run that has an open dead letter, if there is one."""
    failures = _select_open_failures(connection, run_key)
    if not failures:
        return None
    failure = failures[0]
    params = (run_key, failure.step_path)
    query = "SELECT outcome FROM gw_journal WHERE run = ? AND kind = 'redrive' AND place = ? ORDER BY id"
    outcomes = [outcome for (outcome,) in connection.execute(query, params).fetchall()]
    was_reopened = bool(outcomes) and outcomes[-1] == REOPENED
    query = "SELECT 1 FROM gw_calls WHERE run = ? AND place = ? AND category = 'blocked' LIMIT 1"
    is_deliberate = failure.category == "blocked" and not connection.execute(query, params).fetchall()
    return RunFailure(failure.node, failure.category, failure.reason, was_reopened, is_deliberate)


def reopen_run(
    connection: Connection, database: Database, run_key: int, reason: str, reason_code: str, now: float
) -> None:
    """Delete the open dead letters of the run's failures and pause it, so that resuming retries those steps.

    A run that is neither failed nor paused, or has no such dead letter, is not changed.
    """
    clause = f"key = ? AND status IN ('failed', 'paused'){database.for_update_clause}"
    for run in runs.select(connection, clause, (run_key,)):
        if failures := _select_open_failures(connection, run_key):
            runs.pause_run(connection, run, reason, reason_code, now)
            entries = [
                JournalEntry("redrive", failure.step_path, failure.node, REOPENED, None, None, now, now, None)
                for failure in failures
            ]
            journal.insert_entries(connection, run_key, entries)
            connection.executemany("DELETE FROM gw_dead_letters WHERE id = ?", [(failure.id,) for failure in failures])
