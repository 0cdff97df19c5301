"""Derive the intervals of a timeline from its claims. The result does not depend on the order of the claims.

A timeline is the set of claims that can affect one another: those with the same subject, relation and object, or with
the same subject and relation if the relation is `one_at_a_time`. All times are in ticks.
"""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from gatewright.knowledge.domain.timestamps import INFINITY


class TimelineClaim(NamedTuple):
    """A stored claim. The order of the fields is the sort order: of claims that start together, the last one holds."""

    effective_at: int
    """The start of the claim, or its end if it has no start."""
    stated_at: int
    object_name: str
    digest: str
    object_entity: int
    start_text: str | None
    end_at: int
    end_text: str | None
    known_from: int


class Interval(NamedTuple):
    """The period during which a timeline has one object. It includes `start_at` and excludes `end_at`."""

    object_entity: int
    start_at: int
    start_text: str
    end_at: int
    end_text: str | None


def derive_intervals(claims: Iterable[TimelineClaim]) -> list[Interval]:
    """Return the intervals of the timeline that consists of `claims`.

    An interval ends at the earliest of: a claim with only an end, the start of another object, and the latest end
    among the claims that state it. If several objects start at one instant, the one that was stated last holds, and
    each of the others gets an empty interval.
    """
    intervals: list[Interval] = []
    current: Interval | None = None
    for instant, group in groupby(sorted(claims), attrgetter("effective_at")):
        simultaneous_claims = list(group)
        start_claims = [claim for claim in simultaneous_claims if claim.start_text]
        if current and (end_text := _find_end_text(current, instant, simultaneous_claims, start_claims)):
            current = current._replace(end_at=instant, end_text=end_text)
        if current and current.end_at <= instant:
            intervals.append(current)
            current = None

        claims_by_object: dict[int, list[TimelineClaim]] = {}
        for claim in start_claims:
            claims_by_object.setdefault(claim.object_entity, []).append(claim)
        for object_entity, object_claims in claims_by_object.items():
            start_text = _choose_most_precise(claim.start_text for claim in object_claims)
            if object_entity == start_claims[-1].object_entity:
                current = current or Interval(object_entity, instant, start_text, INFINITY, None)
                current = _apply_latest_end(current, object_claims)
            else:
                intervals.append(Interval(object_entity, instant, start_text, instant, start_text))
    return [*intervals, current] if current else intervals


def _find_end_text(
    interval: Interval, instant: int, claims: list[TimelineClaim], start_claims: list[TimelineClaim]
) -> str | None:
    """Return the text of `instant` if the `claims` at that instant close `interval`, or else None."""
    if interval.end_at < instant:
        return None
    end_texts = [
        claim.end_text for claim in claims if not claim.start_text and claim.object_entity == interval.object_entity
    ]
    next_object = start_claims[-1].object_entity if start_claims else interval.object_entity
    if not end_texts and interval.end_at > instant and next_object != interval.object_entity:
        end_texts = [claim.start_text for claim in start_claims if claim.object_entity == next_object]
    return _choose_most_precise(end_texts) if end_texts else None


def _apply_latest_end(interval: Interval, claims: list[TimelineClaim]) -> Interval:
    """Return `interval` with the latest explicit end among itself and `claims`."""
    ends = [(claim.end_at, claim.end_text) for claim in claims if claim.end_text]
    if interval.end_text:
        ends.append((interval.end_at, interval.end_text))
    if not ends:
        return interval
    end_at, end_text = max(ends)
    return Interval(interval.object_entity, interval.start_at, interval.start_text, end_at, end_text)


def _choose_most_precise(date_texts: Iterable[str | None]) -> str:
    return max(filter(None, date_texts), key=len)
