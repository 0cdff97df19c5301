"""Keep the facts consistent with the claims. A changed fact is superseded, not deleted, so `known_at` can find it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import batched
from typing import Any, NamedTuple

from gatewright.knowledge.domain.intervals import Interval, TimelineClaim, derive_intervals
from gatewright.knowledge.domain.timestamps import INFINITY
from gatewright.knowledge.storage.claim_filters import ClaimFilterBuilder, Timeline
from gatewright.knowledge.storage.episodes import CLAIM_IS_ACTIVE_SQL
from gatewright.knowledge.storage.fetch import Query, WriteConnection, fetch_rows, fetch_rows_per_query
from gatewright.knowledge.storage.interval_index import compute_fork_node
from gatewright.knowledge.storage.merges import MergeForest

MAX_CLAIMS_FOR_FULL_REBUILD = 32
"""A timeline with more claims is updated only around its changes."""
_TIMELINES_PER_BATCH = 500

# The columns of `Interval` and of `TimelineClaim`, in the order of their fields.
_INTERVAL_COLUMNS = "object, start_at, start_text, end_at, end_text"
_CLAIM_COLUMNS = "at, said, object_name, digest, object, start_text, end_at, end_text, known_from"
_FROM_CURRENT_FACTS_SQL = f"FROM gw_kg_facts WHERE subject = ? AND relation = ? AND lane = ? AND known_to = {INFINITY}"
_LAST_BEFORE_SQL = "start_at < ? ORDER BY start_at DESC LIMIT 1"
_LAST_AT_OR_BEFORE_SQL = "start_at <= ? ORDER BY start_at DESC LIMIT 1"
_FIRST_AFTER_SQL = "start_at > ? ORDER BY start_at LIMIT 1"

type _TimeRange = tuple[int, int]


class ClaimChange(NamedTuple):
    """A claim that was added, retracted, restored or moved to another timeline."""

    subject_entity: int
    relation: str
    timeline_key: int
    effective_at: int
    new_interval: Interval | None = None
    """The interval that the claim states, if the claim is new and has a start."""


def update_facts(
    connection: WriteConnection,
    changes: Sequence[ClaimChange],
    write_time: int,
    previous_merges: MergeForest | None = None,
) -> None:
    """Derive the facts that `changes` affect again. After a merge or an unmerge, pass the `previous_merges`."""
    merges = MergeForest(connection)
    changes_by_timeline: dict[Timeline, list[ClaimChange]] = defaultdict(list)
    for forest in (merges, previous_merges) if previous_merges else (merges,):
        forest.prefetch_edges(
            entity_id for change in changes for entity_id in (change.subject_entity, change.timeline_key)
        )
        for change in changes:
            subject_id, timeline_key = forest.find_root(change.subject_entity), forest.find_root(change.timeline_key)
            changes_by_timeline[Timeline(subject_id, change.relation, timeline_key)].append(change)

    timelines = sorted(changes_by_timeline)
    # A long timeline can need one query for each change.
    queried_timelines = (timeline for timeline in timelines for _ in changes_by_timeline[timeline])
    updater = _FactUpdater(connection, write_time, merges, ClaimFilterBuilder(connection, merges, queried_timelines))
    for batch in batched(timelines, _TIMELINES_PER_BATCH, strict=False):
        updater.update_timelines({timeline: changes_by_timeline[timeline] for timeline in batch})
    updater.flush_writes()


class _FactUpdater:
    """Collects the differences between the stored facts and the derived intervals, and writes them together."""

    def __init__(
        self, connection: WriteConnection, write_time: int, merges: MergeForest, filters: ClaimFilterBuilder
    ) -> None:
        self._connection = connection
        self._write_time = write_time
        self._merges = merges
        self._filters = filters
        self._superseded_ids: list[int] = []
        self._new_rows: list[tuple[Any, ...]] = []

    def update_timelines(self, changes_by_timeline: dict[Timeline, list[ClaimChange]]) -> None:
        short_timelines = self._load_short_timelines(changes_by_timeline)
        # A timeline whose claims were all added by this write has no stored facts.
        fact_queries = {
            timeline: _build_facts_query(timeline, 0, INFINITY)
            for timeline, claims in short_timelines.items()
            if {claim.known_from for claim in claims} != {self._write_time}
        }
        fact_rows = self._fetch_by_key(fact_queries)
        for timeline, changes in changes_by_timeline.items():
            if timeline in short_timelines:
                intervals = self._derive_intervals(timeline, short_timelines[timeline])
                self._replace_facts(timeline, fact_rows.get(timeline, []), intervals)
            else:
                self._update_around_changes(timeline, changes)

    def flush_writes(self) -> None:
        self._connection.executemany(
            "UPDATE gw_kg_facts SET known_to = ?, fork = -fork WHERE id = ?",
            [(self._write_time, fact_id) for fact_id in self._superseded_ids],
        )
        self._connection.executemany(
            f"INSERT INTO gw_kg_facts (subject, relation, lane, {_INTERVAL_COLUMNS}, fork, known_from, known_to) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {INFINITY})",
            self._new_rows,
        )

    def _load_short_timelines(self, timelines: Iterable[Timeline]) -> dict[Timeline, list[TimelineClaim]]:
        """Return the claims of each of `timelines` that has at most `MAX_CLAIMS_FOR_FULL_REBUILD`."""
        limit_clause = f"LIMIT {MAX_CLAIMS_FOR_FULL_REBUILD + 1}"
        queries = {timeline: self._build_claims_query(timeline, 0, INFINITY, limit_clause) for timeline in timelines}
        claims_by_timeline = {
            timeline: list(map(TimelineClaim._make, rows)) for timeline, rows in self._fetch_by_key(queries).items()
        }
        self._merges.prefetch_edges(claim.object_entity for claims in claims_by_timeline.values() for claim in claims)
        return {
            timeline: claims
            for timeline, claims in claims_by_timeline.items()
            if len(claims) <= MAX_CLAIMS_FOR_FULL_REBUILD
        }

    def _update_around_changes(self, timeline: Timeline, changes: list[ClaimChange]) -> None:
        # No claim before the start of a fact affects the facts after it. It is therefore enough to derive from the last
        # stored start before a change to a later stored start that remains a start. That is nearly always the next
        # one, so the claims of those ranges are prefetched.
        ranges = self._find_affected_ranges(timeline, changes)
        prefetched_rows = self._fetch_by_key(
            {time_range: self._build_claims_query(timeline, *time_range) for time_range in set(ranges.values())}
        )
        intervals_by_range: dict[_TimeRange, list[Interval]] = {}
        derived_until = 0
        for instant, (low, high) in ranges.items():
            if instant < derived_until:
                continue
            low = max(low, derived_until)
            offset = 0
            while True:
                rows = prefetched_rows.get((low, high))
                if rows is None:
                    sql, parameters = self._build_claims_query(timeline, low, high)
                    rows = fetch_rows(self._connection, sql, *parameters)
                intervals = self._derive_intervals(timeline, map(TimelineClaim._make, rows))
                if high == INFINITY or any(high == interval.start_at < interval.end_at for interval in intervals):
                    break
                # No fact starts at `high` any more, so widen the range exponentially.
                offset = offset * 4 + 1
                later_fact = self._find_nearest_facts(timeline, f"{_FIRST_AFTER_SQL} OFFSET {offset}", [instant])
                high = _get_start(later_fact[instant], INFINITY)
            intervals_by_range[low, high] = [interval for interval in intervals if interval.start_at < high]
            derived_until = high

        fact_queries = {time_range: _build_facts_query(timeline, *time_range) for time_range in intervals_by_range}
        for time_range, fact_rows in self._fetch_by_key(fact_queries).items():
            self._replace_facts(timeline, fact_rows, intervals_by_range[time_range])

    def _find_affected_ranges(self, timeline: Timeline, changes: list[ClaimChange]) -> dict[int, _TimeRange]:
        """Return, for each instant that has a change, in ascending order, the stored starts before and after it."""
        # Search once for each distinct instant, because a search scans all the empty intervals at its instant.
        facts_at = self._find_nearest_facts(
            timeline, _LAST_AT_OR_BEFORE_SQL, {change.effective_at for change in changes}
        )
        instants = sorted(
            {
                change.effective_at
                for change in changes
                if not self._is_redundant(change.new_interval, facts_at[change.effective_at])
            }
        )
        last_starts = {instant: _get_start(facts_at[instant], 0) for instant in instants}
        instants_at_start = [instant for instant in instants if last_starts[instant] == instant]
        facts_before = facts_at | self._find_nearest_facts(timeline, _LAST_BEFORE_SQL, instants_at_start)
        facts_after = self._find_nearest_facts(timeline, _FIRST_AFTER_SQL, set(last_starts.values()))
        return {
            instant: (_get_start(facts_before[instant], 0), _get_start(facts_after[last_starts[instant]], INFINITY))
            for instant in instants
        }

    def _is_redundant(self, new_interval: Interval | None, fact: Interval | None) -> bool:
        """Return whether `new_interval` only restates `fact`, so that the fact's other claims need not be read."""
        if new_interval is None or fact is None:
            return False
        return (
            self._merges.find_root(new_interval.object_entity) == fact.object_entity
            and new_interval.start_at < fact.end_at
            and (new_interval.start_at > fact.start_at or new_interval.start_text == fact.start_text)
            and new_interval.end_text in (None, fact.end_text)
        )

    def _find_nearest_facts(
        self, timeline: Timeline, search_sql: str, instants: Collection[int]
    ) -> dict[int, Interval | None]:
        """Return, for each of `instants`, the non-empty stored fact that `search_sql` selects."""
        sql = f"SELECT {_INTERVAL_COLUMNS} {_FROM_CURRENT_FACTS_SQL} AND end_at > start_at AND {search_sql}"
        rows_by_instant = self._fetch_by_key({instant: (sql, [*timeline, instant]) for instant in instants})
        return {instant: Interval._make(rows[0]) if rows else None for instant, rows in rows_by_instant.items()}

    def _fetch_by_key[K](self, queries: dict[K, Query]) -> dict[K, list[Any]]:
        return dict(zip(queries, fetch_rows_per_query(self._connection, list(queries.values())), strict=True))

    def _build_claims_query(self, timeline: Timeline, low: int, high: int, limit_clause: str = "") -> Query:
        condition, parameters = self._filters.build_condition(timeline, low, high)
        sql = f"SELECT {_CLAIM_COLUMNS} FROM gw_kg_claims WHERE {condition} AND {CLAIM_IS_ACTIVE_SQL} {limit_clause}"
        return sql, parameters

    def _derive_intervals(self, timeline: Timeline, claims: Iterable[TimelineClaim]) -> list[Interval]:
        if self._merges.has_merges:
            claims = (claim._replace(object_entity=self._merges.find_root(claim.object_entity)) for claim in claims)
            # A merge can turn a claim into a self-loop, which yields no fact.
            claims = (claim for claim in claims if claim.object_entity != timeline.subject_entity)
        return derive_intervals(claims)

    def _replace_facts(self, timeline: Timeline, fact_rows: list[Any], intervals: list[Interval]) -> None:
        """Queue the writes that replace `fact_rows` with `intervals`. An unchanged fact keeps its row and its id."""
        stale_ids = {Interval._make(row[1:]): row[0] for row in fact_rows}
        for interval in intervals:
            if stale_ids.pop(interval, None) is None:
                self._new_rows.append((*timeline, *interval, compute_fork_node(interval), self._write_time))
        self._superseded_ids += stale_ids.values()


def _build_facts_query(timeline: Timeline, low: int, high: int) -> Query:
    sql = f"SELECT id, {_INTERVAL_COLUMNS} {_FROM_CURRENT_FACTS_SQL} AND start_at >= ? AND start_at < ?"
    return sql, [*timeline, low, high]


def _get_start(fact: Interval | None, default: int) -> int:
    return fact.start_at if fact else default
