"""Lists and counts the two queues: reviews and dead letters."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from gatewright.step_path import StepPath
from gatewright.store.database import LIMIT_CLAUSE, Connection, build_placeholders
from gatewright.store.queries.conditions import build_equality_condition
from gatewright.store.tables import dead_letters, reviews
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.reviews import ReviewRow
from gatewright.types import FailureCategory

_GRAPH_COLUMN = "(SELECT graph FROM gw_runs WHERE key = run)"


@dataclass(frozen=True, kw_only=True)
class QueueFilter:
    """Selects reviews or dead letters. A field that is None matches any value."""

    status: str | None = None
    graph: str | None = None
    node: str | None = None
    run_key: int | None = None
    category: str | None = None
    """For dead letters only."""
    ids: Collection[int] | None = None


class DeadLetterReason(NamedTuple):
    id: int
    graph: str
    node: str
    category: FailureCategory
    reason: str


def list_reviews(connection: Connection, queue_filter: QueueFilter, *, after_id: int, limit: int) -> list[ReviewRow]:
    """Return the first `limit` matching reviews after `after_id`, oldest first."""
    return reviews.select(connection, *_build_page_clause(queue_filter, after_id, limit))


def list_dead_letters(
    connection: Connection, queue_filter: QueueFilter, *, after_id: int, limit: int
) -> list[DeadLetterRow]:
    """Return the first `limit` matching dead letters after `after_id`, oldest first."""
    return dead_letters.select(connection, *_build_page_clause(queue_filter, after_id, limit))


def find_review(connection: Connection, review_id: int) -> ReviewRow | None:
    return next(iter(reviews.select(connection, "id = ?", (review_id,))), None)


def find_dead_letter(connection: Connection, dead_letter_id: int) -> DeadLetterRow | None:
    return next(iter(dead_letters.select(connection, "id = ?", (dead_letter_id,))), None)


def find_open_review_id(connection: Connection, run_id: str) -> int | None:
    """Return the id of the oldest open review of any run that has `run_id`."""
    query = "SELECT MIN(id) FROM gw_reviews WHERE status = 'open' AND run IN (SELECT key FROM gw_runs WHERE id = ?)"
    review_id: int | None = connection.execute(query, (run_id,)).fetchall()[0][0]
    return review_id


def find_previous_review_id(connection: Connection, queue_filter: QueueFilter, before_id: int) -> int | None:
    condition, params = _build_condition(queue_filter)
    query = f"SELECT id FROM gw_reviews WHERE {condition} AND id < ? ORDER BY id DESC LIMIT 1"
    rows = connection.execute(query, [*params, before_id]).fetchall()
    return int(rows[0][0]) if rows else None


def count_reviews_by_node(connection: Connection, status: str) -> list[tuple[str, str, int]]:
    """Return each graph and node that has reviews with `status`, and their number."""
    query = f"SELECT {_GRAPH_COLUMN}, node, COUNT(*) FROM gw_reviews WHERE status = ? GROUP BY 1, 2 ORDER BY 1, 2"
    return [(graph, node, count) for graph, node, count in connection.execute(query, (status,)).fetchall()]


def count_open_reviews(connection: Connection, graph: str | None = None, batch: str | None = None) -> int:
    return _count_open_rows(connection, "gw_reviews", graph, batch)


def count_open_dead_letters(connection: Connection, graph: str | None = None, batch: str | None = None) -> int:
    return _count_open_rows(connection, "gw_dead_letters", graph, batch)


def list_dead_letter_reasons(connection: Connection, queue_filter: QueueFilter) -> list[DeadLetterReason]:
    """Return every matching dead letter without its value, oldest first."""
    condition, params = _build_condition(queue_filter)
    query = f"SELECT id, {_GRAPH_COLUMN}, node, category, reason FROM gw_dead_letters WHERE {condition} ORDER BY id"
    return list(map(DeadLetterReason._make, connection.execute(query, params).fetchall()))


def list_replies(connection: Connection, run_key: int) -> list[tuple[StepPath, str]]:
    """Return the step path and the stored JSON of each reply that the run received, oldest first."""
    query = "SELECT place, reply FROM gw_calls WHERE run = ? AND reply IS NOT NULL ORDER BY id"
    return [(StepPath(step_path), reply) for step_path, reply in connection.execute(query, (run_key,)).fetchall()]


def _build_condition(queue_filter: QueueFilter) -> tuple[str, list[Any]]:
    return build_equality_condition(
        {
            "status": queue_filter.status,
            "node": queue_filter.node,
            "run": queue_filter.run_key,
            "category": queue_filter.category,
            _GRAPH_COLUMN: queue_filter.graph,
        }
    )


def _build_page_clause(queue_filter: QueueFilter, after_id: int, limit: int) -> tuple[str, list[Any]]:
    condition, params = _build_condition(queue_filter)
    if queue_filter.ids is not None:
        # Only one page of ids is bound, because a group of dead letters can exceed the limit on parameters.
        page_ids = sorted(row_id for row_id in queue_filter.ids if row_id > after_id)[:limit]
        condition += f" AND id IN ({build_placeholders(page_ids)})" if page_ids else " AND FALSE"
        params += page_ids
    return f"{condition} AND id > ? ORDER BY id {LIMIT_CLAUSE}", [*params, after_id, limit]


def _count_open_rows(connection: Connection, table: str, graph: str | None, batch: str | None) -> int:
    condition, params = build_equality_condition({"graph": graph, "batch": batch})
    # Without a filter, the count reads only the index on `status`.
    join = "JOIN gw_runs ON key = run" if params else ""
    query = f"SELECT COUNT(*) FROM {table} q {join} WHERE q.status = 'open' AND {condition}"
    return int(connection.execute(query, params).fetchall()[0][0])
