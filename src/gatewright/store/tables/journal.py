"""The journal: the append-only record of each run's steps."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from gatewright.step_path import StepPath
from gatewright.store.database import LIMIT_CLAUSE, Connection, build_placeholders
from gatewright.store.tables.columns import get_column_names

EntryKind = Literal["step", "failure", "retry", "start", "items", "redrive", "decision"]
OUTCOME_KINDS = ("step", "failure", "decision")
"""The kinds of entry that a replay applies in order."""


class JournalEntry(NamedTuple):
    """A row of `gw_entries`, without its id and its run.

    Attributes:
        kind: `step` for a finished step, `failure` for a final failure, `retry` for a failure that is retried, `start`
            for the start of an effect, `items` for the items of a fan-out, `redrive` for a redrive, and `decision` for
            a reviewer's decision that was applied before an effect or a result.
        node: The step path without visit numbers and branch keys, such as `each_page/extract`.
        data: The step's result, as JSON.
    """

    kind: EntryKind
    step_path: StepPath
    node: str
    outcome: str
    next_node: str | None
    note: str | None
    started: float
    ended: float
    data: str | None


class BranchRange(NamedTuple):
    """Consecutive branches of one `gw.each`."""

    fan_out: StepPath
    indexes: range


COLUMN_NAMES = get_column_names(JournalEntry._fields)
COLUMNS = ", ".join(COLUMN_NAMES)
_INSERT = f"INSERT INTO gw_entries ({COLUMNS}, run) VALUES ({build_placeholders(COLUMN_NAMES)}, ?)"


def serialize_entry(entry: JournalEntry) -> dict[str, Any]:
    """Return the values of `entry` by column name."""
    return dict(zip(COLUMN_NAMES, entry, strict=True))


def _parse_row(row: Sequence[Any]) -> JournalEntry:
    return JournalEntry(row[0], StepPath(row[1]), *row[2:])


def build_branch_condition(branches: BranchRange | None) -> tuple[str, list[str]]:
    """Return a condition and its parameters that exclude the rows of the fan-out's other branches. PostgreSQL only."""
    if branches is None:
        return "", []
    prefix, indexes = f"{branches.fan_out}[", branches.indexes
    index = f"split_part(substr(place, {len(prefix) + 1}), ']', 1)::int"
    is_in_range = f"{index} BETWEEN {indexes.start} AND {indexes.stop - 1}"
    return f" AND CASE WHEN starts_with(place, ?) THEN {is_in_range} ELSE TRUE END", [prefix]


def list_entries(connection: Connection, run_key: int, branches: BranchRange | None = None) -> list[JournalEntry]:
    """Return the entries of a run in order. With `branches`, omit those of that fan-out's other branches."""
    condition, params = build_branch_condition(branches)
    query = f"SELECT {COLUMNS} FROM gw_journal WHERE run = ?{condition} ORDER BY id"
    return [_parse_row(row) for row in connection.execute(query, (run_key, *params)).fetchall()]


def select_page(
    connection: Connection, clause: str, params: Sequence[Any], after_id: int, limit: int
) -> dict[int, JournalEntry]:
    """Return, by id, the first `limit` entries after `after_id` that match `clause`, which must select one run."""
    query = f"SELECT id, {COLUMNS} FROM gw_journal WHERE {clause} AND id > ? ORDER BY id {LIMIT_CLAUSE}"
    rows = connection.execute(query, [*params, after_id, limit]).fetchall()
    return {row[0]: _parse_row(row[1:]) for row in rows}


def insert_entries(connection: Connection, run_key: int, entries: Sequence[JournalEntry]) -> None:
    """Append `entries` without a lease. The same transaction must have created, released or revoked the run."""
    if len(entries) == 1:  # For `executemany`, psycopg sets up a pipeline.
        connection.execute(_INSERT, (*entries[0], run_key))
    else:
        connection.executemany(_INSERT, [(*entry, run_key) for entry in entries])
