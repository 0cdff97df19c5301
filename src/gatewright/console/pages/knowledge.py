"""The pages of the knowledge graph: the search, one entity over time, and one fact with its sources."""

import re
from datetime import UTC, date, datetime, time
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Request, Response

from gatewright.console.parameters import EMPTY_AS_NONE, EngineDep, KnowledgeDep, OptionalText, RowId
from gatewright.console.rendering import render_page
from gatewright.errors import NotFound
from gatewright.knowledge import Episode, Fact, Knowledge, Source

router = APIRouter(prefix="/knowledge")
_MAX_SEARCH_RESULTS = 48
_MAX_NEIGHBOURS = 30
_MAX_TIMELINE_FACTS = 100
_MAX_SOURCES = 30
_MAX_CONTEXT_LENGTH = 600
_DAY_SECONDS = 86_400


class FactBar(NamedTuple):
    """A fact's validity interval on the timeline, in percentages of the timeline's width."""

    fact: Fact
    left: float
    right: float
    is_valid: bool
    """Whether the interval contains the selected day."""


class SourceExcerpt(NamedTuple):
    """A source's quote, with the episode's text around it."""

    source: Source
    episode: Episode | None
    text_before: str
    quote: str
    text_after: str


@router.get("")
def show_entities(request: Request, engine: EngineDep, q: OptionalText = None) -> Response:
    entities = Knowledge(engine).search(q or "", _MAX_SEARCH_RESULTS) if Knowledge.exists(engine) else []
    return render_page(request, "knowledge.html", entities=entities, search_text=q, max_entities=_MAX_SEARCH_RESULTS)


@router.get("/entities/{id}")
def show_entity(
    request: Request, knowledge: KnowledgeDep, id: RowId, as_of: Annotated[date | None, EMPTY_AS_NONE] = None
) -> Response:
    now, facts = datetime.now(UTC), knowledge.timeline(id, _MAX_TIMELINE_FACTS)
    selected_time = datetime.combine(as_of, time(), UTC) if as_of else now
    timestamps = [now.timestamp(), *(bound.timestamp() for fact in facts for bound in fact.interval if bound)]
    margin = max((max(timestamps) - min(timestamps)) / 25, _DAY_SECONDS)
    axis_start, axis_end = min(timestamps) - margin, max(timestamps) + margin

    def to_percentage(instant: datetime | None) -> float:
        if instant is None:
            return 100
        return min(max(100 * (instant.timestamp() - axis_start) / (axis_end - axis_start), 0), 100)

    def build_bar(fact: Fact) -> FactBar:
        start, end = fact.interval
        is_valid = start <= selected_time and (end is None or selected_time < end)
        return FactBar(fact, to_percentage(start), to_percentage(end), is_valid)

    return render_page(
        request,
        "entity.html",
        entity=knowledge.entity(id),
        neighbours=knowledge.neighbourhood(id, limit=_MAX_NEIGHBOURS, as_of=as_of),
        max_neighbours=_MAX_NEIGHBOURS,
        bars=list(map(build_bar, facts)),
        max_bars=_MAX_TIMELINE_FACTS,
        as_of=as_of,
        day=selected_time.date(),
        marker=to_percentage(selected_time),
        slider={
            "min": int(axis_start // _DAY_SECONDS),
            "max": int(axis_end // _DAY_SECONDS),
            "value": int(selected_time.timestamp() // _DAY_SECONDS),
        },
    )


@router.get("/facts/{id}")
def show_fact(request: Request, knowledge: KnowledgeDep, id: RowId) -> Response:
    fact = knowledge.fact(id)
    excerpts = [_build_excerpt(knowledge, source) for source in fact.sources[:_MAX_SOURCES]]
    return render_page(request, "fact.html", fact=fact, excerpts=excerpts)


def _build_excerpt(knowledge: Knowledge, source: Source) -> SourceExcerpt:
    quote = source.quote or ""
    try:
        episode = knowledge.episode(source.episode)
    except NotFound:
        # A claim that was added directly has no stored episode.
        return SourceExcerpt(source, None, "", quote, "")
    text = episode.text
    if quote and (match := re.search(r"\s+".join(map(re.escape, quote.split())), text, re.IGNORECASE)):
        text_before, text_after = _truncate_start(text[: match.start()]), _truncate_end(text[match.end() :])
        return SourceExcerpt(source, episode, text_before, match[0], text_after)
    return SourceExcerpt(source, episode, "", quote, f"\n\n{_truncate_end(text)}")


def _truncate_start(text: str) -> str:
    return text if len(text) <= _MAX_CONTEXT_LENGTH else f"…{text[-_MAX_CONTEXT_LENGTH:]}"


def _truncate_end(text: str) -> str:
    return text if len(text) <= _MAX_CONTEXT_LENGTH else f"{text[:_MAX_CONTEXT_LENGTH]}…"
