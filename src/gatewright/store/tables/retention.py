"""The statements that delete ended runs."""

from collections.abc import Sequence
from typing import NamedTuple

from gatewright.store.database import Connection, Database, build_placeholders, suppress_index
from gatewright.store.tables import budgets, lineage

PRUNED_REASON = "Pruned. Only its id is kept, so that no effect is repeated and no reviewer's decision is lost."
_PAGE_SIZE = 500


class PrunableRun(NamedTuple):
    key: int
    graph: str
    root: int
    is_branch: bool


def list_prunable_runs(connection: Connection, after_key: int, ended_by: float, graph: str | None) -> list[PrunableRun]:
    """Return the next page of unpruned runs that had ended by `ended_by` and that nothing reads any more."""
    graph_filter, params = (f"AND {suppress_index('r.graph')} = ?", [graph]) if graph is not None else ("", [])
    rows = connection.execute(
        "SELECT key, graph, COALESCE(root, key), focus IS NOT NULL FROM gw_runs r "
        f"WHERE key > ? AND {suppress_index('status')} IN ('done', 'stopped', 'failed', 'cancelled') "
        f"AND EXISTS (SELECT 1 FROM gw_inputs WHERE run = r.key) AND updated <= ? {graph_filter} "
        "AND NOT EXISTS (SELECT 1 FROM gw_dead_letters d WHERE d.run = r.key AND d.status = 'open') "
        f"AND NOT {lineage.HAS_DEPENDENT_RUN_CONDITION} ORDER BY key LIMIT {_PAGE_SIZE}",
        [after_key, ended_by, *params],
    )
    return list(map(PrunableRun._make, rows.fetchall()))


def erase_contents(connection: Connection, had_effects: dict[int, bool]) -> None:
    """Delete the data of runs, except their reviews. `had_effects` maps each key to whether it started an effect."""
    keys = list(had_effects)
    for table in ("gw_entries", "gw_inputs", "gw_calls", "gw_dead_letters", "gw_run_files"):
        connection.execute(f"DELETE FROM {table} WHERE run IN ({build_placeholders(keys)})", keys)
    connection.executemany("DELETE FROM gw_budgets WHERE name = ?", [(budgets.get_budget_name(key),) for key in keys])
    connection.executemany(
        "UPDATE gw_runs SET output = NULL, summary = NULL, reason = ?, reason_code = 'run_pruned', "
        "had_effects = ? WHERE key = ?",
        [(PRUNED_REASON, int(had_effects[key]), key) for key in keys],
    )
    connection.execute("INSERT INTO gw_meta VALUES ('unreclaimed', '1') ON CONFLICT DO NOTHING")


def list_reviewed_runs(connection: Connection, root_keys: Sequence[int]) -> set[int]:
    """Return the runs under `root_keys` that have a review, pruned or not."""
    queries = (
        f"SELECT DISTINCT run FROM {table} WHERE root IN ({build_placeholders(root_keys)})"
        for table in ("gw_reviews", "gw_pruned_decisions")
    )
    return {key for query in queries for (key,) in connection.execute(query, root_keys).fetchall()}


def delete_runs(connection: Connection, keys: Sequence[int]) -> None:
    """Delete pruned runs. The runs that derive from a deleted run become children of its parent."""
    connection.executemany(
        "UPDATE gw_runs SET parent = (SELECT parent FROM gw_runs WHERE key = ?) WHERE parent = ?",
        [(key, key) for key in keys],
    )
    connection.executemany("DELETE FROM gw_runs WHERE key = ?", [(key,) for key in keys])


def reclaim_space(database: Database) -> None:
    """Delete unreferenced rows and free their space, if this prune or an interrupted earlier one has left any."""
    with database.transaction() as connection:
        if not connection.execute("SELECT 1 FROM gw_meta WHERE name = 'unreclaimed'").fetchall():
            return
        # An uncommitted transaction of another process may refer to a row that looks unreferenced.
        database.lock_tables(connection, "gw_files", "gw_preambles")
        connection.execute("DELETE FROM gw_files WHERE sha256 NOT IN (SELECT sha256 FROM gw_run_files)")
        connection.execute("DELETE FROM gw_preambles WHERE id NOT IN (SELECT preamble FROM gw_calls)")
        budgets.delete_unused_budgets(connection)
        connection.execute("DELETE FROM gw_batches WHERE id NOT IN (SELECT batch FROM gw_runs WHERE batch IS NOT NULL)")
    database.reclaim_space()
    with database.transaction() as connection:
        connection.execute("DELETE FROM gw_meta WHERE name = 'unreclaimed'")
