"""Queries on `gw_kg_facts`. `as_of` is the time at which a fact was true, and `known_at` when the store held it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from gatewright.knowledge.domain.timestamps import INFINITY
from gatewright.knowledge.storage.fetch import ReadConnection, fetch_rows, is_valid_id
from gatewright.knowledge.storage.interval_index import list_fork_nodes
from gatewright.store.database import LIMIT_CLAUSE, build_placeholders

type Side = Literal["subject", "object"]

MAX_LIMIT = 2**31 - 1
"""The largest `limit` of a query. It stands for no limit."""
_SELECT_FACTS_SQL = (
    "SELECT id, subject, relation, lane, object, start_at, start_text, end_at, end_text FROM gw_kg_facts"
)


class FactRow(NamedTuple):
    id: int
    subject_entity: int
    relation: str
    timeline_key: int
    object_entity: int
    start_at: int
    start_text: str
    end_at: int
    end_text: str | None


def find_current_fact(connection: ReadConnection, fact_id: int) -> FactRow | None:
    if not is_valid_id(fact_id):
        return None
    rows = fetch_rows(connection, f"{_SELECT_FACTS_SQL} WHERE id = ? AND known_to = {INFINITY}", fact_id)
    return FactRow._make(rows[0]) if rows else None


def scan_facts(
    connection: ReadConnection,
    column_values: Mapping[str, Any],
    *,
    as_of: int | None,
    known_at: int | None,
    order_by: Literal["id", "start_at DESC"],
    limit: int,
    after_id: int = 0,
) -> list[FactRow]:
    """Return the facts whose columns equal `column_values`. With no `as_of`, include the facts of all times."""
    known_at = INFINITY - 1 if known_at is None else known_at
    conditions = [*(f"{column} = ?" for column in column_values), "known_from <= ? AND known_to > ?"]
    parameters = [*column_values.values(), known_at, known_at]
    if as_of is not None:
        conditions.append("start_at <= ? AND end_at > ?")
        parameters += [as_of, as_of]
    if after_id:
        conditions.append("id > ?")
        parameters.append(after_id)
    sql = f"{_SELECT_FACTS_SQL} WHERE {' AND '.join(conditions)} ORDER BY {order_by} {LIMIT_CLAUSE}"
    return list(map(FactRow._make, fetch_rows(connection, sql, *parameters, limit)))


def find_facts_at_instant(
    connection: ReadConnection,
    side: Side,
    entity_id: int,
    relation: str,
    *,
    as_of: int,
    known_at: int | None,
    limit: int,
) -> list[FactRow]:
    """Return an entity's facts of `relation` that hold at `as_of`: open facts first, then by descending start.

    The query uses the interval index, so it reads no fact whose interval excludes `as_of`.
    """
    earlier_nodes, later_nodes = list_fork_nodes(as_of)
    searches = [
        ("fork = ? AND start_at <= ? ORDER BY start_at DESC", [INFINITY]),
        (f"fork IN ({build_placeholders(later_nodes)}) AND start_at <= ?", later_nodes),
        # The inequality lets the planner use the partial index on `end_at`.
        (f"fork <> {INFINITY} AND fork IN ({build_placeholders(earlier_nodes)}) AND end_at > ?", earlier_nodes),
    ]
    common_condition = f"{side} = ? AND relation = ?"
    if known_at is not None:
        # A superseded fact has a negated fork node.
        searches += [(condition, [-node for node in nodes]) for condition, nodes in searches]
        common_condition += f" AND known_from <= {known_at} AND known_to > {known_at}"
    sql = " UNION ALL ".join(
        f"SELECT * FROM ({_SELECT_FACTS_SQL} WHERE {common_condition} AND {condition} {LIMIT_CLAUSE}) AS part"
        for condition, _ in searches
    )
    parameters = [parameter for _, nodes in searches for parameter in (entity_id, relation, *nodes, as_of, limit)]
    rows = map(FactRow._make, fetch_rows(connection, sql, *parameters))
    return sorted(rows, key=lambda row: (row.end_at != INFINITY, -row.start_at))[:limit]
