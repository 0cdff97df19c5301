"""Runs: their inputs, owners, statuses and results."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from gatewright.errors import NotFound, Refused
from gatewright.step_path import StepPath
from gatewright.store.database import Connection, build_placeholders, insert_row, suppress_index
from gatewright.store.tables.columns import join_columns
from gatewright.types import UNFINISHED_STATUSES, RunStatus

DerivationKind = Literal["again", "fresh", "corrected", "fork", "redrive", "merge", "restart"]
RERUN_KINDS = ("again", "fresh")
"""A run with any other derivation kind continues its parent's work, and shares its parent's budget."""
SHARED_SCOPE_EXPRESSION = "COALESCE(budget_scope, batch)"
INPUT_EXPRESSION = "(SELECT input FROM gw_inputs WHERE run = key)"
"""Inputs have their own table, because SQLite rewrites a whole row to change any of its columns."""
REFRESHED_COLUMNS = (
    "epoch",
    "wake_at",
    "calls",
    "input_tokens",
    "output_tokens",
    "cost",
    "known_cost",
    "unpriced_calls",
)
"""The columns whose values after a release are not known to the run's owner."""


class RunRow(NamedTuple):
    """A row of `gw_runs`, with the run's input.

    Attributes:
        key: The primary key, by which other tables refer to the run.
        epoch: A fencing token that is incremented whenever the run's owner changes. Every write of an owner checks it.
        digest: The hash of the input.
        cost: The cost in US dollars, or None if `unpriced_calls` is not 0.
        parent: The key of the run from which this one derives.
        derivation_kind: How this run derives from `parent`.
        branch_path: The only branch that this run executes, if it is a redriven branch.
        is_replaced: 1 if another run has taken over this run's id.
        wake_at: The time from which the run can continue without any further input.
        input: The input as JSON, or None if the run has been pruned.
    """

    key: int
    graph: str
    id: str
    version: str
    batch: str | None
    owner: str | None
    epoch: int
    digest: str
    created: float
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    known_cost: float
    unpriced_calls: int
    budget_scope: str | None
    parent: int | None
    derivation_kind: DerivationKind | None
    branch_path: StepPath | None
    is_replaced: int
    status: RunStatus
    wake_at: float | None
    updated: float
    node: str | None
    reason: str | None
    reason_code: str | None
    summary: str | None
    output: str | None
    input: str | None

    @property
    def shared_scope(self) -> str | None:
        """The scope of the budget that this run shares with the other rows of its input file."""
        return self.budget_scope or self.batch


class NewRun(NamedTuple):
    """The attributes of a `RunRow` that are set when the run is created."""

    graph: str
    id: str
    version: str
    digest: str
    input: str
    created: float
    batch: str | None = None
    parent: int | None = None
    derivation_kind: DerivationKind | None = None
    branch_path: StepPath | None = None

    def to_row(self, key: int, owner: str | None, budget_scope: str | None = None) -> RunRow:
        """Return the row that the store has after it creates this run. The run is queued if `owner` is None."""
        return RunRow(
            key=key,
            graph=self.graph,
            id=self.id,
            version=self.version,
            batch=self.batch,
            owner=owner,
            epoch=0,
            digest=self.digest,
            created=self.created,
            calls=0,
            input_tokens=0,
            output_tokens=0,
            cost=0.0,
            known_cost=0.0,
            unpriced_calls=0,
            budget_scope=budget_scope,
            parent=self.parent,
            derivation_kind=self.derivation_kind,
            branch_path=self.branch_path,
            is_replaced=0,
            status="running" if owner else "queued",
            wake_at=None,
            updated=self.created,
            node=None,
            reason=None,
            reason_code=None,
            summary=None,
            output=None,
            input=self.input,
        )


COLUMNS_WITHOUT_INPUT = join_columns(RunRow._fields[:-1])
_INSERTED_ATTRIBUTES = [name for name in NewRun._fields if name != "input"]
_get_inserted_values = attrgetter(*_INSERTED_ATTRIBUTES)
_INSERT = (
    f"INSERT INTO gw_runs ({join_columns(_INSERTED_ATTRIBUTES)}, updated, status, owner) "
    f"VALUES ({build_placeholders(_INSERTED_ATTRIBUTES)}, ?, ?, ?) ON CONFLICT DO NOTHING"
)


def parse_row(row: Sequence[Any]) -> RunRow:
    """Convert the values of `COLUMNS_WITHOUT_INPUT`, followed by the input."""
    run = RunRow._make(row)
    return run._replace(branch_path=StepPath(run.branch_path)) if run.branch_path else run


def select(connection: Connection, clause: str, params: Sequence[Any] = ()) -> list[RunRow]:
    """Return the runs that match `clause`, which is the SQL after WHERE."""
    query = f"SELECT {COLUMNS_WITHOUT_INPUT}, {INPUT_EXPRESSION} FROM gw_runs WHERE {clause}"
    return [parse_row(row) for row in connection.execute(query, params).fetchall()]


def get_run(connection: Connection, key: int) -> RunRow:
    """Return the run with the primary key `key`. Raise `NotFound` if a prune has deleted it."""
    if matches := select(connection, "key = ?", (key,)):
        return matches[0]
    raise NotFound(f"The run with the key {key} was pruned during this operation.", code="run_pruned")


def get_runs_by_key(connection: Connection, keys: Sequence[int]) -> dict[int, RunRow]:
    if not keys:
        return {}
    return {run.key: run for run in select(connection, f"key IN ({build_placeholders(keys)})", keys)}


def get_runs_by_id(connection: Connection, graph: str, ids: Sequence[str]) -> dict[str, RunRow]:
    if not ids:
        return {}
    return {
        run.id: run for run in select(connection, f"graph = ? AND id IN ({build_placeholders(ids)})", (graph, *ids))
    }


def find_run(connection: Connection, reference: str) -> RunRow:
    """Return the run that `reference` names: either `id` or `graph/id`.

    Raises:
        NotFound: No run has that id.
        Refused: Runs of several graphs have that id.
    """
    graph, _, run_id = reference.partition("/")
    matches = select(connection, "id = ? AND graph = ?", (run_id, graph)) or select(connection, "id = ?", (reference,))
    if not matches:
        raise NotFound(
            f"No run has the id {reference}.", code="run_not_found", hint="engine.runs() lists the runs in the store."
        )
    if len(matches) > 1:
        references = " or ".join(f"{run.graph}/{run.id}" for run in matches)
        raise Refused(
            f"More than one graph has a run with the id {reference}.",
            code="ambiguous_run_id",
            hint=f"Use {references}.",
        )
    return matches[0]


def queue_runs(connection: Connection, new_runs: Sequence[NewRun]) -> None:
    """Create, as queued runs, those of `new_runs` whose ids are not in use."""
    connection.executemany(_INSERT, [(*_get_inserted_values(run), run.created, "queued", None) for run in new_runs])
    connection.executemany(
        "INSERT INTO gw_inputs SELECT key, ? FROM gw_runs WHERE id = ? AND graph = ? AND epoch = 0 "
        "ON CONFLICT DO NOTHING",
        [(run.input, run.id, run.graph) for run in new_runs],
    )


def create_run(connection: Connection, new_run: NewRun, owner: str | None) -> RunRow | None:
    """Create a running run of `owner`, or a queued run if `owner` is None. Return None if its id is in use."""
    status = "running" if owner else "queued"
    key = insert_row(connection, _INSERT, (*_get_inserted_values(new_run), new_run.created, status, owner), "key")
    if key is None:
        return None
    connection.execute("INSERT INTO gw_inputs VALUES (?, ?)", (key, new_run.input))
    budget_scope = None
    if new_run.parent is not None and new_run.derivation_kind not in RERUN_KINDS:
        [(budget_scope,)] = connection.execute(
            f"UPDATE gw_runs SET budget_scope = (SELECT {SHARED_SCOPE_EXPRESSION} FROM gw_runs WHERE key = ?) "
            "WHERE key = ? RETURNING budget_scope",
            (new_run.parent, key),
        ).fetchall()
    return new_run.to_row(key, owner, budget_scope)


def acquire_run(connection: Connection, run: RunRow, owner: str, version: str) -> RunRow | None:
    """Make `owner` the owner of `run`. Return None if the stored epoch differs from `run.epoch`."""
    cursor = connection.execute(
        "UPDATE gw_runs SET status = 'running', owner = ?, epoch = epoch + 1, wake_at = NULL, version = ?, "
        "reason = NULL, reason_code = NULL WHERE key = ? AND epoch = ?",
        (owner, version, run.key, run.epoch),
    )
    if not cursor.rowcount:
        return None
    return run._replace(
        status="running", owner=owner, epoch=run.epoch + 1, wake_at=None, version=version, reason=None, reason_code=None
    )


def release_run(connection: Connection, run: RunRow, *, refresh: bool = True) -> RunRow | None:
    """Store the status and the result in `run`, and clear its owner. Return None if its epoch has changed.

    With `refresh=False`, return `run` itself, whose `REFRESHED_COLUMNS` are out of date.
    """
    # A decision that was made while the run had an owner has set `wake_at`, and that value must be kept.
    statement = (
        "UPDATE gw_runs SET status = ?, version = ?, node = ?, reason = ?, reason_code = ?, summary = ?, output = ?, "
        "updated = ?, owner = NULL, epoch = epoch + 1, "
        "wake_at = CASE WHEN ? = 'waiting' THEN COALESCE(wake_at, ?) END "
        "WHERE key = ? AND epoch = ?"
    )
    values = (run.status, run.version, run.node, run.reason, run.reason_code, run.summary, run.output, run.updated)
    params = (*values, run.status, run.wake_at, run.key, run.epoch)
    if not refresh:
        return run if connection.execute(statement, params).rowcount else None
    rows = connection.execute(f"{statement} RETURNING {', '.join(REFRESHED_COLUMNS)}", params).fetchall()
    return refresh_row(run, rows[0]) if rows else None


def refresh_row(run: RunRow, values: Sequence[Any]) -> RunRow:
    """Return `run` after its release, given the `values` of `REFRESHED_COLUMNS`."""
    return run._replace(owner=None, **dict(zip(REFRESHED_COLUMNS, values, strict=True)))


def set_status(
    connection: Connection,
    run: RunRow,
    status: RunStatus,
    reason: str | None,
    now: float,
    *,
    reason_code: str | None = None,
) -> bool:
    """Set the status of `run`, and end any owner's lease. Return False if its epoch differs from `run.epoch`."""
    cursor = connection.execute(
        "UPDATE gw_runs SET status = ?, reason = ?, reason_code = ?, updated = ?, owner = NULL, epoch = epoch + 1, "
        "wake_at = ? WHERE key = ? AND epoch = ?",
        (status, reason, reason_code, now, 0 if status == "queued" else None, run.key, run.epoch),
    )
    return bool(cursor.rowcount)


def pause_run(connection: Connection, run: RunRow, reason: str, reason_code: str, now: float) -> bool:
    """Call `set_status` with the status `paused`."""
    return set_status(connection, run, "paused", reason, now, reason_code=reason_code)


def wake_run(connection: Connection, key: int) -> None:
    """Make the run due, unless it has finished."""
    connection.execute(f"UPDATE gw_runs SET wake_at = 0 WHERE key = ? AND status IN {UNFINISHED_STATUSES}", (key,))


def mark_replaced(connection: Connection, run: RunRow) -> bool:
    """Rename `run` to `<id>~<key>` so that a new run can use its id.

    Return False, and change nothing, if the stored epoch differs from `run.epoch`.
    """
    cursor = connection.execute(
        "UPDATE gw_runs SET id = ?, replaced = 1, epoch = epoch + 1 WHERE key = ? AND epoch = ?",
        (f"{run.id}~{run.key}", run.key, run.epoch),
    )
    return bool(cursor.rowcount)


def get_owned_keys(connection: Connection, owner: str) -> set[int]:
    rows = connection.execute("SELECT key FROM gw_runs WHERE status = 'running' AND owner = ?", (owner,)).fetchall()
    return {key for (key,) in rows}


def has_done_run(connection: Connection, key: int) -> bool:
    """Return whether any run in the shared scope of the run `key` is done."""
    scope = f"(SELECT {SHARED_SCOPE_EXPRESSION} FROM gw_runs WHERE key = ?1)"
    query = (
        f"SELECT 1 FROM gw_runs WHERE (budget_scope = {scope} OR batch = {scope}) "
        f"AND {suppress_index('status')} = 'done' LIMIT 1"
    )
    return bool(connection.execute(query, (key,)).fetchall())


def wake_unchanged_runs(connection: Connection, keys_and_epochs: Sequence[tuple[int, int]]) -> None:
    """Make each run due, unless its stored epoch has changed."""
    connection.executemany("UPDATE gw_runs SET wake_at = 0 WHERE key = ? AND epoch = ?", keys_and_epochs)
