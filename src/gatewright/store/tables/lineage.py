"""Lineages. A lineage is a root run and all runs that derive from it, such as its reruns, forks and redrives."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from gatewright.step_path import StepPath
from gatewright.store.database import Connection, Database, build_placeholders
from gatewright.store.tables import runs
from gatewright.store.tables.columns import join_columns
from gatewright.store.tables.runs import INPUT_EXPRESSION, DerivationKind, NewRun, RunRow
from gatewright.types import UNFINISHED_STATUSES, RunStatus

INHERITED_INPUT = "null"
"""The stored input of a redriven branch, which reads its input and the steps before the branch from its parent."""
_INHERITS_INPUT = (
    f"CASE WHEN focus IS NULL THEN FALSE ELSE COALESCE({INPUT_EXPRESSION} = '{INHERITED_INPUT}', FALSE) END"
)
HAS_DEPENDENT_RUN_CONDITION = (
    f"EXISTS (SELECT 1 FROM gw_runs WHERE parent = r.key AND (status IN {UNFINISHED_STATUSES} OR {_INHERITS_INPUT}))"
)
"""True if a run that derives from the run with the alias `r` may still read its journal or its input."""


class LineageEntry(NamedTuple):
    """A run without its input and its result, which may be large. See `RunRow` for the attributes that they share.

    Attributes:
        root: The key of the first run of its lineage, or None for that run itself.
        had_effects: Whether it had started an effect at a prune or a change of version. None if that is not recorded.
        has_effects: Whether the run's current version has an effect.
        inherits_input: Whether its stored input is `INHERITED_INPUT`.
    """

    key: int
    id: str
    status: RunStatus
    created: float
    digest: str
    root: int | None
    parent: int | None
    derivation_kind: DerivationKind | None
    branch_path: StepPath | None
    is_replaced: int
    updated: float
    had_effects: int | None
    has_effects: int
    is_pruned: bool
    inherits_input: bool


_HAS_EFFECTS = "(SELECT has_effects FROM gw_versions v WHERE v.id = version)"
_IS_PRUNED = "NOT EXISTS (SELECT 1 FROM gw_inputs WHERE run = key)"
_COLUMNS = f"{join_columns(LineageEntry._fields[:-3])}, {_HAS_EFFECTS}, {_IS_PRUNED}, {_INHERITS_INPUT}"


def _select(connection: Connection, clause: str, params: Sequence[Any]) -> list[LineageEntry]:
    rows = connection.execute(f"SELECT {_COLUMNS} FROM gw_runs WHERE {clause}", params).fetchall()
    return [
        entry._replace(branch_path=StepPath(entry.branch_path)) if entry.branch_path else entry
        for entry in map(LineageEntry._make, rows)
    ]


def get_entry(connection: Connection, key: int | None) -> LineageEntry | None:
    """Return the run `key`, or None if `key` is None or the run has been deleted."""
    entries = [] if key is None else _select(connection, "key = ?", (key,))
    return entries[0] if entries else None


def get_root(connection: Connection, key: int) -> int:
    """Return the key of the first run in the lineage of the run `key`."""
    rows = connection.execute("SELECT COALESCE(root, key) FROM gw_runs WHERE key = ?", (key,)).fetchall()
    return int(rows[0][0]) if rows else key


def list_lineage(connection: Connection, key: int) -> list[LineageEntry]:
    """Return every run in the lineage of the run `key`, oldest first."""
    root_key = get_root(connection, key)
    return group_by_root(connection, [root_key])[root_key]


def group_by_root(connection: Connection, root_keys: Sequence[int]) -> dict[int, list[LineageEntry]]:
    """Return the lineage of each of `root_keys`, oldest run first."""
    lineages: dict[int, list[LineageEntry]] = {root_key: [] for root_key in root_keys}
    for column in ("key", "root"):
        for entry in sorted(_select(connection, f"{column} IN ({build_placeholders(root_keys)})", root_keys)):
            lineages[entry.root or entry.key].append(entry)
    return lineages


def has_derived_runs(connection: Connection, root_key: int) -> bool:
    return bool(connection.execute("SELECT 1 FROM gw_runs WHERE root = ? LIMIT 1", (root_key,)).fetchall())


def create_derived_run(connection: Connection, new_run: NewRun) -> RunRow | None:
    """Queue `new_run` in the lineage of `new_run.parent`. Return None if its id is in use."""
    assert new_run.parent is not None
    run = runs.create_run(connection, new_run, None)
    if run:
        connection.execute("UPDATE gw_runs SET root = ? WHERE key = ?", (get_root(connection, new_run.parent), run.key))
    return run


def list_unnamed_runs(connection: Connection, graph: str, digests: Sequence[str]) -> list[str]:
    """Return those of `digests` that are both the id and the input digest of a run of `graph`."""
    if not digests:
        return []
    query = f"SELECT id FROM gw_runs WHERE id IN ({build_placeholders(digests)}) AND graph = ? AND id = digest"
    return [digest for (digest,) in connection.execute(query, (*digests, graph)).fetchall()]


def rename_runs(connection: Connection, graph: str, new_ids: Mapping[str, str]) -> None:
    """Change each id among the keys of `new_ids` to its value, unless that id is in use."""
    connection.executemany(
        "UPDATE gw_runs SET id = ? WHERE id = ? AND graph = ? "
        "AND NOT EXISTS (SELECT 1 FROM gw_runs other WHERE other.id = ? AND other.graph = ?)",
        [(new_id, old_id, graph, new_id, graph) for old_id, new_id in new_ids.items()],
    )


def lock_run(connection: Connection, database: Database, key: int) -> None:
    """Block other transactions that lock or change the run until this one ends."""
    connection.execute(f"SELECT 1 FROM gw_runs WHERE key = ?{database.for_update_clause}", (key,)).fetchall()


def has_active_branch(connection: Connection, root_key: int) -> bool:
    """Return whether a redriven branch of the lineage is running or is due."""
    query = (
        "SELECT 1 FROM gw_runs WHERE root = ? AND focus IS NOT NULL AND status IN ('queued', 'running', 'waiting') "
        "AND (status <> 'waiting' OR wake_at <= 0) LIMIT 1"
    )
    return bool(connection.execute(query, (root_key,)).fetchall())


def list_due_branches(connection: Connection, root_key: int, now: float) -> list[RunRow]:
    """Return the unfinished redriven branches of the lineage, except those that still wait for a reviewer."""
    clause = (
        f"root = ? AND focus IS NOT NULL AND status IN {UNFINISHED_STATUSES} AND (status <> 'waiting' OR wake_at <= ?)"
    )
    return runs.select(connection, clause, (root_key, now))


def list_due_merges(connection: Connection, root_key: int) -> list[RunRow]:
    """Return the runs of the lineage that have the results of redriven branches and have not started."""
    return runs.select(connection, "root = ? AND status = 'queued' AND link = 'merge'", (root_key,))


def get_summary(connection: Connection, key: int) -> str | None:
    rows = connection.execute("SELECT summary FROM gw_runs WHERE key = ?", (key,)).fetchall()
    return rows[0][0] if rows else None


def set_summary(connection: Connection, key: int, summary: str) -> None:
    connection.execute("UPDATE gw_runs SET summary = ? WHERE key = ?", (summary, key))


def list_open_lineage_members(connection: Connection) -> set[int]:
    """Return the keys of the runs with effects, and of the redriven branches, in lineages that have work left.

    A lineage has work left if it has several runs, and one is unfinished or has an open dead letter.
    """
    query = f"""
    SELECT key FROM gw_runs WHERE ({_HAS_EFFECTS} = 1 OR focus IS NOT NULL) AND COALESCE(root, key) IN (
        SELECT COALESCE(root, key) FROM gw_runs WHERE (root IS NOT NULL OR key IN (SELECT root FROM gw_runs))
        AND (
            status IN {UNFINISHED_STATUSES}
            OR EXISTS (SELECT 1 FROM gw_dead_letters d WHERE run = key AND d.status = 'open')
        )
    )"""
    return {key for (key,) in connection.execute(query).fetchall()}


def inherits_input(run: RunRow) -> bool:
    return run.branch_path is not None and run.input == INHERITED_INPUT


def get_source_runs(connection: Connection, parent_key: int | None) -> list[LineageEntry]:
    """Return the ancestors of a run that inherits its input, from its parent to the run that stores the input."""
    source_runs = []
    while source_run := get_entry(connection, parent_key):
        source_runs.append(source_run)
        if not source_run.inherits_input:
            break
        parent_key = source_run.parent
    return source_runs


def _load_input(connection: Connection, key: int) -> str | None:
    rows = connection.execute("SELECT input FROM gw_inputs WHERE run = ?", (key,)).fetchall()
    return rows[0][0] if rows else None


def resolve_inherited_inputs(connection: Connection, runs_by_key: Mapping[int, RunRow]) -> dict[int, RunRow]:
    """Return `runs_by_key` for display, with each `INHERITED_INPUT` replaced by the input that it refers to."""
    load_input = cache(partial(_load_input, connection))
    resolved_runs = dict(runs_by_key)
    for key, run in runs_by_key.items():
        if inherits_input(run) and (source_runs := get_source_runs(connection, run.parent)):
            resolved_runs[key] = run._replace(input=load_input(source_runs[-1].key))
    return resolved_runs
