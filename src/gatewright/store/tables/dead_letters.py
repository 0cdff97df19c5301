"""Dead letters: rejected values and failed steps, kept for a person to fix and redrive."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from gatewright.step_path import StepPath
from gatewright.store.database import Connection, build_placeholders, suppress_index
from gatewright.store.tables.columns import join_columns
from gatewright.types import DeadLetterStatus, FailureCategory


class DeadLetterRow(NamedTuple):
    """A row of `gw_dead_letters`.

    Attributes:
        termination_kind: `stopped` if an edge led to `gw.DEAD_LETTER`, and `failed` for a failure with no edge.
        type: The name of the contract of `value`.
        redriven_as: The id of the run that redrove it.
    """

    id: int
    run_key: int
    step_path: StepPath
    node: str
    category: FailureCategory
    termination_kind: Literal["stopped", "failed"]
    created: float
    type: str | None
    reason: str
    value: str | None
    status: DeadLetterStatus = "open"
    redriven_as: str | None = None


_COLUMNS = join_columns(DeadLetterRow._fields)
_INSERTED_ATTRIBUTES = DeadLetterRow._fields[1:]
_INSERT = (
    f"INSERT INTO gw_dead_letters ({join_columns(_INSERTED_ATTRIBUTES)}) "
    f"VALUES ({build_placeholders(_INSERTED_ATTRIBUTES)})"
)


def insert_dead_letter(connection: Connection, dead_letter: DeadLetterRow) -> None:
    """Store `dead_letter` under a new id."""
    connection.execute(_INSERT, dead_letter[1:])


def select(connection: Connection, clause: str, params: Sequence[Any] = ()) -> list[DeadLetterRow]:
    """Return the dead letters that match `clause`, which is the SQL after WHERE."""
    rows = connection.execute(f"SELECT {_COLUMNS} FROM gw_dead_letters WHERE {clause}", params).fetchall()
    return [DeadLetterRow(row[0], row[1], StepPath(row[2]), *row[3:]) for row in rows]


def list_open_paths(connection: Connection, run_key: int) -> list[tuple[int, StepPath]]:
    """Return the id and the step path of each open dead letter of the run."""
    query = "SELECT id, place FROM gw_dead_letters WHERE run = ? AND status = 'open'"
    rows = connection.execute(query, (run_key,)).fetchall()
    return [(dead_letter_id, StepPath(step_path)) for dead_letter_id, step_path in rows]


def list_failure_paths(connection: Connection, run_key: int) -> list[StepPath]:
    """Return the step path of each failure of the run that had no edge, whatever its dead letter's status."""
    query = "SELECT place FROM gw_dead_letters WHERE run = ? AND ends = 'failed'"
    return [StepPath(step_path) for (step_path,) in connection.execute(query, (run_key,)).fetchall()]


def reassign_dead_letter(connection: Connection, dead_letter_id: int, run_key: int) -> None:
    """Move a dead letter to the run `run_key`, and open it."""
    statement = "UPDATE gw_dead_letters SET run = ?, status = 'open', redriven_as = NULL WHERE id = ?"
    connection.execute(statement, (run_key, dead_letter_id))


def close_dead_letter(
    connection: Connection, dead_letter_id: int, status: DeadLetterStatus, redriven_as: str | None = None
) -> bool:
    """Set the status of an open dead letter. Return False if it is not open."""
    cursor = connection.execute(
        "UPDATE gw_dead_letters SET status = ?, redriven_as = ? WHERE id = ? AND status = 'open'",
        (status, redriven_as, dead_letter_id),
    )
    return bool(cursor.rowcount)


def mark_run_redriven(connection: Connection, run_key: int, redriven_as: str) -> None:
    """Mark the open dead letters of the run as redriven."""
    connection.execute(
        "UPDATE gw_dead_letters SET status = 'redriven', redriven_as = ? WHERE run = ? AND status = 'open'",
        (redriven_as, run_key),
    )


def mark_lineage_redriven(connection: Connection, root_key: int, redriven_as: str) -> None:
    """Mark as redriven the open dead letters of the run `root_key` and of every run that derives from it."""
    connection.execute(
        f"UPDATE gw_dead_letters SET status = 'redriven', redriven_as = ? WHERE {suppress_index('status')} = 'open' "
        "AND run IN (SELECT key FROM gw_runs WHERE root = ? UNION ALL SELECT CAST(? AS BIGINT))",
        (redriven_as, root_key, root_key),
    )
