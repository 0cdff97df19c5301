"""Aggregates runs, steps and model calls.

Work is counted once, in the run that did it. A step that a derived run copied, or a reply that it reused, was not
executed or paid for again.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from gatewright.store.database import LIMIT_CLAUSE, Connection
from gatewright.store.queries.conditions import build_equality_condition

# A copied entry keeps its timestamps, so it ended before the derived run was created.
_IS_EXECUTED = "(link IS NULL OR ended >= created)"

# Each rejection is attributed to the model of the last reply before the gate in the same scope, other than a gate's.
# Steps meet their calls in a window function, because SQLite may plan a join of two derived tables as nested scans.
# The `rtrim` expression is `StepPath.scope` in SQL.
_REJECTIONS_BY_MODEL_QUERY = """
WITH rejected_runs AS (
    SELECT DISTINCT key, link, created FROM gw_runs CROSS JOIN gw_journal
    WHERE run = key AND outcome = 'reject' AND {condition}
), events AS (
    SELECT run, id, place, outcome, NULL AS call_id FROM rejected_runs CROSS JOIN gw_journal
    WHERE run = key AND kind = 'step' AND {is_executed}
    UNION ALL
    SELECT run, NULL, place, NULL, id FROM rejected_runs CROSS JOIN gw_calls WHERE run = key AND category IS NULL
), steps AS (
    SELECT run, id, outcome, rtrim(place, replace(place, '/', '')) AS scope,
        MAX(call_id) OVER (PARTITION BY run, place) AS last_call_id
    FROM events
), attributed_steps AS (
    SELECT outcome, MAX(CASE WHEN outcome NOT IN ('accept', 'reject', 'unsure') THEN last_call_id END)
        OVER (PARTITION BY run, scope ORDER BY id) AS producer_call_id
    FROM steps WHERE id IS NOT NULL
)
SELECT model, COUNT(*) FROM attributed_steps CROSS JOIN gw_calls
WHERE id = producer_call_id AND outcome = 'reject' GROUP BY model
"""


@dataclass(frozen=True, kw_only=True)
class UsageFilter:
    """Selects runs, replaced ones included. A field that is None matches any value."""

    graph: str | None = None
    batch: str | None = None
    run_key: int | None = None
    min_run_key: int | None = None
    is_started: bool = False
    """If true, queued runs are left out."""


class RunAggregate(NamedTuple):
    graph: str
    batch: str | None
    status: str
    is_replaced: bool
    run_count: int
    call_count: int
    known_cost: float
    unpriced_calls: int


class StepAggregate(NamedTuple):
    graph: str
    node: str
    kind: str
    outcome: str
    next_node: str | None
    step_count: int
    total_seconds: float


class CallAggregate(NamedTuple):
    graph: str
    node: str
    model: str
    category: str | None
    call_count: int
    ended_count: int
    input_tokens: int
    output_tokens: int
    known_cost: float
    unpriced_calls: int
    total_seconds: float


class BatchRow(NamedTuple):
    id: str
    graph: str
    label: str | None
    created: float


def aggregate_runs(connection: Connection, usage_filter: UsageFilter) -> list[RunAggregate]:
    """Return the runs' counts and spend, ordered by graph. The spend of a pruned run remains while its row does."""
    condition, params = _build_condition(usage_filter)
    # The grouping follows the index `gw_runs_tally`, so no table row is read.
    rows = connection.execute(
        "SELECT graph, batch, status, replaced = 1, COUNT(*), CAST(SUM(calls) AS BIGINT), SUM(known_cost), "
        f"CAST(SUM(unpriced_calls) AS BIGINT) FROM gw_runs WHERE {condition} "
        "GROUP BY graph, batch, status, replaced ORDER BY graph",
        params,
    )
    return list(map(RunAggregate._make, rows.fetchall()))


def aggregate_steps(
    connection: Connection, usage_filter: UsageFilter, *, include_copies: bool = False
) -> list[StepAggregate]:
    """Return the counts of steps, failures and retries, in the order in which they first occurred.

    `include_copies` adds the steps that a run copied from another, which are part of its path but not of its usage.
    """
    condition, params = _build_condition(usage_filter)
    rows = connection.execute(
        "SELECT graph, j.node, kind, outcome, next, COUNT(*), SUM(ended - started) "
        "FROM gw_runs CROSS JOIN gw_journal j "
        f"WHERE run = key AND kind IN ('step', 'failure', 'retry') AND {condition} "
        f"AND {'TRUE' if include_copies else _IS_EXECUTED} GROUP BY 1, 2, 3, 4, 5 ORDER BY MIN(j.id)",
        params,
    )
    return list(map(StepAggregate._make, rows.fetchall()))


def aggregate_calls(connection: Connection, usage_filter: UsageFilter) -> list[CallAggregate]:
    """Return the totals of the requests that were sent, in the order in which they first occurred."""
    condition, params = _build_condition(usage_filter)
    rows = connection.execute(
        "SELECT graph, c.node, model, category, COUNT(*), COUNT(ended), CAST(SUM(c.input_tokens) AS BIGINT), "
        "CAST(SUM(c.output_tokens) AS BIGINT), COALESCE(SUM(c.cost), 0.0), COUNT(*) - COUNT(c.cost), "
        "COALESCE(SUM(ended - started), 0.0) FROM gw_runs CROSS JOIN gw_calls c "
        f"WHERE run = key AND reused = 0 AND {condition} GROUP BY 1, 2, 3, 4 ORDER BY MIN(c.id)",
        params,
    )
    return list(map(CallAggregate._make, rows.fetchall()))


def count_rejections_by_model(connection: Connection, usage_filter: UsageFilter) -> dict[str, int]:
    """Return how often a gate rejected what each model produced."""
    condition, params = _build_condition(usage_filter)
    query = _REJECTIONS_BY_MODEL_QUERY.format(condition=condition, is_executed=_IS_EXECUTED)
    return dict(connection.execute(query, params).fetchall())


def list_latest_run_keys(connection: Connection, usage_filter: UsageFilter, limit: int) -> list[int]:
    condition, params = _build_condition(usage_filter)
    query = f"SELECT key FROM gw_runs WHERE {condition} ORDER BY key DESC {LIMIT_CLAUSE}"
    return [key for (key,) in connection.execute(query, [*params, limit]).fetchall()]


def find_run_exceeding_entries(connection: Connection, usage_filter: UsageFilter, max_entries: int) -> int | None:
    """Count journal entries from the newest run back, and return the key of the run that exceeds `max_entries`."""
    condition, params = _build_condition(usage_filter)
    rows = connection.execute(
        f"SELECT run FROM gw_journal WHERE run IN (SELECT key FROM gw_runs WHERE {condition}) "
        "ORDER BY run DESC LIMIT 1 OFFSET ?",
        [*params, max_entries],
    ).fetchall()
    return int(rows[0][0]) if rows else None


def find_graph_structure(connection: Connection, graph: str, run_key: int | None) -> str | None:
    """Return the stored JSON structure of the version of the run `run_key`, or of any version of `graph` for None."""
    condition = "graph = ?" if run_key is None else "id = (SELECT version FROM gw_runs WHERE key = ?)"
    query = f"SELECT shape FROM gw_versions WHERE {condition} LIMIT 1"
    rows = connection.execute(query, (graph if run_key is None else run_key,)).fetchall()
    return str(rows[0][0]) if rows else None


def list_batches(connection: Connection) -> list[BatchRow]:
    """Return every batch, newest first."""
    rows = connection.execute("SELECT id, graph, label, created FROM gw_batches ORDER BY created DESC")
    return list(map(BatchRow._make, rows.fetchall()))


def _build_condition(usage_filter: UsageFilter) -> tuple[str, list[Any]]:
    condition, params = build_equality_condition(
        {"graph": usage_filter.graph, "batch": usage_filter.batch, "key": usage_filter.run_key}
    )
    if usage_filter.is_started:
        condition += " AND status <> 'queued'"
    if usage_filter.min_run_key is not None:
        condition += " AND key >= ?"
        params.append(usage_filter.min_run_key)
    return condition, params
