"""Reviewers' decisions, read by lineage: they apply to every run that derives from the same root run."""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from gatewright.step_path import StepPath
from gatewright.store.database import Connection, build_placeholders
from gatewright.store.tables.columns import join_columns

type Revision = tuple[int, int, float]
_IS_DECIDED = "status IN ('accepted', 'rejected')"


class DecisionRow(NamedTuple):
    """A decided review. Rows sort in the order in which they were decided.

    See `ReviewRow` for the attributes that they share. After a prune, `value` and the attributes after it are None.
    """

    decided_at: float
    id: int
    run_key: int
    step_path: StepPath
    kind: Literal["gate", "effect"]
    type: str | None
    scope: str | None
    is_confirmation: int
    status: Literal["accepted", "rejected"]
    decided_by: str | None
    input_digest: str
    value_hash: str | None
    edit_hash: str | None
    value: str | None = None
    context_values: str | None = None
    edit: str | None = None
    note: str | None = None

    @property
    def is_objection(self) -> bool:
        """Whether the reviewer rejected or changed the value."""
        return self.status == "rejected" or self.edit_hash not in (None, self.value_hash)


_PRUNED_ATTRIBUTES = DecisionRow._fields[: DecisionRow._fields.index("value")]
_PRUNED_COLUMNS = join_columns(_PRUNED_ATTRIBUTES)


def hash_value(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()[:24]


def get_revision(connection: Connection, root_key: int) -> Revision | None:
    """Return a value that changes whenever the decisions under `root_key` do, or None if there is no decision."""
    count, id_sum, last_decided_at = connection.execute(
        "SELECT COUNT(*), SUM(id + run), MAX(decided_at) FROM ("
        f"SELECT id, run, decided_at FROM gw_reviews WHERE root = ? AND {_IS_DECIDED} "
        "UNION ALL SELECT -id, run, decided_at FROM gw_pruned_decisions WHERE root = ?) AS decided",
        (root_key, root_key),
    ).fetchall()[0]
    return (count, int(id_sum), last_decided_at) if count else None


def list_decisions(connection: Connection, root_key: int) -> list[DecisionRow]:
    """Return the decisions under `root_key`, oldest first."""
    query = f"SELECT {_PRUNED_COLUMNS} FROM gw_pruned_decisions WHERE root = ?"
    pruned_decisions = [_parse_row(row) for row in connection.execute(query, (root_key,)).fetchall()]
    return sorted([*pruned_decisions, *_select_unpruned(connection, "root", root_key)])


def _parse_row(row: Sequence[Any]) -> DecisionRow:
    return DecisionRow(row[0], row[1], row[2], StepPath(row[3]), *row[4:])


def _select_unpruned(connection: Connection, column: Literal["root", "run"], key: int) -> list[DecisionRow]:
    rows = connection.execute(
        "SELECT decided_at, v.id, run, place, kind, type, scope, is_confirmation, v.status, decided_by, digest, "
        "value, given, edit, note FROM gw_reviews v JOIN gw_runs ON key = run "
        f"WHERE v.{column} = ? AND v.{_IS_DECIDED}",
        (key,),
    ).fetchall()
    return [
        _parse_row((*metadata, hash_value(value), hash_value(edit), value, context_values, edit, note))
        for *metadata, value, context_values, edit, note in rows
    ]


def prune_reviews(connection: Connection, root_key: int, run_key: int) -> None:
    """Delete the reviews of the run `run_key`, and retain a hash of each decided value."""
    decisions = _select_unpruned(connection, "run", run_key)
    connection.executemany(
        f"INSERT INTO gw_pruned_decisions (root, {_PRUNED_COLUMNS}) "
        f"VALUES (?, {build_placeholders(_PRUNED_ATTRIBUTES)})",
        [(root_key, *decision[: len(_PRUNED_ATTRIBUTES)]) for decision in decisions],
    )
    connection.execute("DELETE FROM gw_reviews WHERE run = ?", (run_key,))


def delete_pruned_decisions(connection: Connection, root_key: int) -> None:
    connection.execute("DELETE FROM gw_pruned_decisions WHERE root = ?", (root_key,))
