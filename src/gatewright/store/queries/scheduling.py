"""Queries that find the runs to resume."""

from collections.abc import Sequence

from gatewright.store.database import Connection, Database, build_placeholders, suppress_index
from gatewright.store.distributed.workers import list_served_graphs
from gatewright.store.tables import runs
from gatewright.store.tables.runs import RunRow
from gatewright.types import EVALUATION_PREFIX, REOPENED, UNFINISHED_STATUSES


def list_unfinished_keys(connection: Connection, graph: str | None) -> list[int]:
    """Return the keys, oldest first, of the unfinished runs of `graph`, or of every graph but an evaluation's."""
    query = (
        f"SELECT key FROM gw_runs WHERE status IN ({build_placeholders(UNFINISHED_STATUSES)}) "
        f"AND graph {'=' if graph else 'NOT LIKE'} ? ORDER BY key"
    )
    rows = connection.execute(query, [*UNFINISHED_STATUSES, graph or f"{EVALUATION_PREFIX}%"]).fetchall()
    return [key for (key,) in rows]


def list_due_runs(
    connection: Connection, database: Database, *, now: float, batch: str | None, limit: int
) -> list[RunRow]:
    """Return runs that a decision, a deadline or a redrive has made due.

    Without `batch`, omit the graphs that workers serve, because the workers have the resources and the API keys.
    """
    if batch:
        return runs.select(connection, f"wake_at <= ? AND {suppress_index('batch')} = ? LIMIT {limit}", [now, batch])
    if database.supports_workers:
        clause = f"wake_at <= ? AND graph <> ALL(?) LIMIT {limit}"
        return runs.select(connection, clause, [now, list_served_graphs(database, connection)])
    return runs.select(connection, f"wake_at <= ? LIMIT {limit}", [now])


def list_started_runs(connection: Connection, served_graphs: Sequence[str]) -> list[tuple[int, int, str | None]]:
    """Return the key, epoch and owner of the runs that a watching engine has started and not finished.

    Those are the single runs of `served_graphs`, and any run that was decided, forked or redriven.
    """
    is_served = f"batch IS NULL AND graph IN ({build_placeholders(served_graphs)})" if served_graphs else "FALSE"
    rows = connection.execute(
        "SELECT key, epoch, owner FROM gw_runs WHERE status IN ('queued', 'running') AND graph NOT LIKE ? "
        "AND (status = 'running' OR wake_at IS NULL AND epoch > 0) "
        f"AND ({is_served} OR link IN ('fork', 'redrive') "
        "OR EXISTS (SELECT 1 FROM gw_reviews WHERE run = key AND status NOT IN ('open', 'withdrawn')) "
        "OR EXISTS (SELECT 1 FROM gw_journal WHERE run = key AND kind = 'redrive' AND outcome <> ?))",
        [f"{EVALUATION_PREFIX}%", *served_graphs, REOPENED],
    )
    return [(key, epoch, owner) for key, epoch, owner in rows.fetchall()]
