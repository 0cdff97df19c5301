"""Load the sources of facts: the claims that state or close them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from gatewright.knowledge.domain.facts import Source
from gatewright.knowledge.domain.ontology import Ontology
from gatewright.knowledge.domain.timestamps import INFINITY
from gatewright.knowledge.storage.claim_filters import ClaimFilterBuilder, Timeline
from gatewright.knowledge.storage.facts import MAX_LIMIT, FactRow
from gatewright.knowledge.storage.fetch import Query, ReadConnection, fetch_rows, fetch_rows_per_query
from gatewright.knowledge.storage.merges import MergeForest

type _SourceFields = tuple[str, str | None, bool]
"""The `episode`, `quote` and `closes` of a `Source`, as a hashable value."""


class _TimelineRange(NamedTuple):
    """The part of a timeline that has a fact's claims. Empty facts at the same instant share one range."""

    timeline: Timeline
    start_at: int
    end_at: int


class _SourceClaim(NamedTuple):
    effective_at: int
    episode: str
    quote: str | None
    object_entity: int
    start_text: str | None
    end_at: int


class SourceLoader:
    """Loads sources from the claims that the store held at `known_at`, by default now."""

    def __init__(
        self, connection: ReadConnection, ontology: Ontology, merges: MergeForest, known_at: int | None
    ) -> None:
        self._connection = connection
        self._ontology = ontology
        self._merges = merges
        self._known_at = INFINITY - 1 if known_at is None else known_at

    def load_sources(self, facts: Sequence[FactRow], limit: int) -> dict[int, list[Source]]:
        """Return, by fact id, the first `limit` claims that state the fact, and the claims that close it."""
        facts_by_range: dict[_TimelineRange, list[FactRow]] = defaultdict(list)
        for fact in facts:
            timeline = Timeline(fact.subject_entity, fact.relation, fact.timeline_key)
            facts_by_range[_TimelineRange(timeline, fact.start_at, fact.end_at)].append(fact)
        timelines = (time_range.timeline for time_range in facts_by_range)
        filters = ClaimFilterBuilder(self._connection, self._merges, timelines)
        queries = [self._build_query(filters, time_range, limit) for time_range in facts_by_range]

        sources: dict[int, list[Source]] = {}
        for time_range, rows in zip(facts_by_range, fetch_rows_per_query(self._connection, queries), strict=True):
            claims = list(map(_SourceClaim._make, rows))
            if len(claims) == limit:
                claims += self._load_claims_beyond_limit(filters, time_range, claims[-1].effective_at, limit)
            sources.update(self._assign_sources(time_range, claims, facts_by_range[time_range], limit))
        return sources

    def _load_claims_beyond_limit(
        self, filters: ClaimFilterBuilder, time_range: _TimelineRange, last_loaded_at: int, limit: int
    ) -> list[_SourceClaim]:
        """Return the required claims that `limit` may have excluded.

        These are the claims that close the fact, and its own claims if those of other objects filled the limit.
        """
        queries = []
        if last_loaded_at < time_range.end_at:
            queries.append(self._build_query(filters, time_range._replace(start_at=time_range.end_at), limit))
        if last_loaded_at == time_range.start_at and not time_range.timeline.timeline_key:
            queries.append(self._build_query(filters, time_range._replace(end_at=time_range.start_at), MAX_LIMIT))
        return [
            _SourceClaim._make(row)
            for sql, parameters in queries
            for row in fetch_rows(self._connection, sql, *parameters)
        ]

    def _build_query(self, filters: ClaimFilterBuilder, time_range: _TimelineRange, limit: int) -> Query:
        """Return the query for the first `limit` claims in `time_range`, including those at its end."""
        timeline = time_range.timeline
        # If `one_at_a_time` changed after the fact was derived, its claims have other timeline keys.
        has_outdated_key = bool(timeline.timeline_key) == self._ontology.relations[timeline.relation].one_at_a_time
        condition, parameters = filters.build_condition(*time_range, ignore_timeline_key=has_outdated_key)
        sql = (
            f"SELECT at, episode, quote, object, start_text, end_at FROM gw_kg_claims WHERE {condition} "
            "AND known_from <= ? AND NOT EXISTS (SELECT 1 FROM gw_kg_retractions AS r "
            "WHERE r.episode = gw_kg_claims.episode AND r.known_from <= ? AND r.known_to > ?) "
            f"ORDER BY at LIMIT {limit}"
        )
        return sql, [*parameters, self._known_at, self._known_at, self._known_at]

    def _assign_sources(
        self, time_range: _TimelineRange, claims: list[_SourceClaim], facts: list[FactRow], limit: int
    ) -> Iterator[tuple[int, list[Source]]]:
        """Yield the id of each of `facts` with its sources.

        A fact is closed by the claims about its object that end it, or else by the claims that start another object.
        """
        claims.sort(key=lambda claim: (claim.effective_at, claim.episode, claim.quote or "", claim.end_at))
        # The inner dicts are ordered sets.
        sources_by_object: dict[int, dict[_SourceFields, None]] = defaultdict(dict)
        objects_by_successor: dict[_SourceFields, set[int]] = defaultdict(set)
        timeline, start_at, end_at = time_range
        for claim in claims:
            object_entity = self._merges.find_root(claim.object_entity)
            if claim.start_text and claim.effective_at == end_at and not timeline.timeline_key:
                objects_by_successor[claim.episode, claim.quote, True].add(object_entity)
            is_closing = claim.end_at == end_at != INFINITY
            is_stating = claim.start_text and (claim.effective_at < end_at or claim.effective_at == start_at)
            if is_closing or (is_stating and len(sources_by_object[object_entity]) < limit):
                sources_by_object[object_entity][claim.episode, claim.quote, is_closing] = None

        for fact in facts:
            sources = sources_by_object[fact.object_entity]
            if not any(closes for _, _, closes in sources):
                successors = (
                    source for source, objects in objects_by_successor.items() if objects != {fact.object_entity}
                )
                sources = sources | dict.fromkeys(islice(successors, limit))
            yield fact.id, [Source(episode=episode, quote=quote, closes=closes) for episode, quote, closes in sources]
