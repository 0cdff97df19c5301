"""Build the SQL conditions that select a timeline's claims, which keep their original entity ids after a merge."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import batched
from typing import Any, NamedTuple

from gatewright.knowledge.storage.fetch import MAX_VALUES_PER_QUERY, Query, ReadConnection, fetch_rows
from gatewright.knowledge.storage.merges import MergeForest
from gatewright.store.database import LIMIT_CLAUSE, build_placeholders

_MAX_LOOKUPS_WITHOUT_PREFETCH = 16
_LOOKUPS_PER_PREFETCHED_CLAIM = 8
"""Prefetching the index key of one claim costs about as much as this many index lookups."""
_NO_ENTITY_ID = -1


class Timeline(NamedTuple):
    """The identifier of a set of claims that can affect one another (see `domain/intervals.py`)."""

    subject_entity: int
    relation: str
    timeline_key: int
    """The id of the object, or 0 if the relation is `one_at_a_time`."""


class ClaimFilterBuilder:
    """Builds the conditions for a series of queries, one for each item of `timelines`.

    A query costs one index lookup for each pair of an alias of its subject and an alias of its timeline key. If it is
    cheaper to prefetch the index keys of all the subjects' claims, each condition lists only the aliases with a claim.
    """

    def __init__(self, connection: ReadConnection, merges: MergeForest, timelines: Iterable[Timeline]) -> None:
        self._merges = merges
        self._index_keys: dict[Timeline, list[tuple[int, int, int]]] = {}
        """The sorted `(effective_at, subject_entity, timeline_key)` of the claims of each prefetched timeline."""
        self._prefetched_count = 0
        if merges.has_merges:
            expensive_timelines = [
                timeline for timeline in timelines if self._count_lookups(timeline) > _MAX_LOOKUPS_WITHOUT_PREFETCH
            ]
            self._prefetch_index_keys(connection, expensive_timelines)

    def build_condition(self, timeline: Timeline, low: int, high: int, *, ignore_timeline_key: bool = False) -> Query:
        """Return the condition for the claims of `timeline` with `low <= effective_at <= high`."""
        subject_ids = self._merges.list_members(timeline.subject_entity)
        timeline_keys = self._merges.list_members(timeline.timeline_key)
        key_expression = "lane"
        index_keys = self._index_keys.get(timeline)
        if index_keys is not None and not ignore_timeline_key:
            keys_in_range = index_keys[bisect_left(index_keys, (low,)) : bisect_left(index_keys, (high + 1,))]
            subject_ids = list({subject_id for _, subject_id, _ in keys_in_range})
            timeline_keys = list({timeline_key for _, _, timeline_key in keys_in_range})
            if len(subject_ids) * len(timeline_keys) > self._prefetched_count:
                # The subjects have fewer claims than there are pairs, so stop the planner from looking up each pair.
                key_expression = "lane + 0"

        subject_ids = subject_ids or [_NO_ENTITY_ID]
        condition = f"subject IN ({build_placeholders(subject_ids)}) AND relation = ?"
        parameters = [*subject_ids, timeline.relation]
        if not ignore_timeline_key:
            timeline_keys = timeline_keys or [_NO_ENTITY_ID]
            condition += f" AND {key_expression} IN ({build_placeholders(timeline_keys)})"
            parameters += timeline_keys
        return f"{condition} AND at BETWEEN ? AND ?", [*parameters, low, high]

    def _count_lookups(self, timeline: Timeline) -> int:
        subject_ids = self._merges.list_members(timeline.subject_entity)
        return len(subject_ids) * len(self._merges.list_members(timeline.timeline_key))

    def _prefetch_index_keys(self, connection: ReadConnection, timelines: list[Timeline]) -> None:
        """Fill `_index_keys`, unless the subjects have so many claims that the lookups are cheaper."""
        merges = self._merges
        max_row_count = sum(map(self._count_lookups, timelines)) // _LOOKUPS_PER_PREFETCHED_CLAIM
        root_ids = {timeline.subject_entity for timeline in timelines}
        subject_ids = [member for root_id in root_ids for member in merges.list_members(root_id)]
        rows: list[Any] = []
        for batch in batched(subject_ids, MAX_VALUES_PER_QUERY, strict=False):
            sql = f"SELECT at, subject, lane, relation FROM gw_kg_claims WHERE subject IN ({build_placeholders(batch)})"
            rows += fetch_rows(connection, f"{sql} {LIMIT_CLAUSE}", *batch, max_row_count + 1 - len(rows))
            if len(rows) > max_row_count:
                return

        merges.prefetch_edges(timeline_key for _, _, timeline_key, _ in rows)
        index_keys = defaultdict(list)
        for effective_at, subject_id, timeline_key, relation in rows:
            timeline = Timeline(merges.find_root(subject_id), relation, merges.find_root(timeline_key))
            index_keys[timeline].append((effective_at, subject_id, timeline_key))
        self._index_keys = {timeline: sorted(index_keys[timeline]) for timeline in set(timelines)}
        self._prefetched_count = len(rows)
