"""API routes for the knowledge graph."""

from fastapi import APIRouter

from gatewright.console.parameters import KnowledgeDep, OptionalText, PageSize, RowId
from gatewright.knowledge import Entity, Episode, Fact

router = APIRouter(prefix="/knowledge", tags=["knowledge"])


@router.get("/entities")
def search_entities(knowledge: KnowledgeDep, q: OptionalText = None, limit: PageSize = 20) -> list[Entity]:
    """Search entities by name, alias and quote."""
    return knowledge.search(q or "", limit)


@router.get("/entities/{id}/neighbourhood")
def get_neighbourhood(
    knowledge: KnowledgeDep, id: RowId, as_of: OptionalText = None, limit: PageSize = 50
) -> list[Fact]:
    """Return the entity's facts that were valid at `as_of`, which defaults to the present."""
    return knowledge.neighbourhood(id, limit=limit, as_of=as_of)


@router.get("/entities/{id}/timeline")
def get_timeline(knowledge: KnowledgeDep, id: RowId, limit: PageSize = 200) -> list[Fact]:
    """Return the entity's facts in chronological order."""
    return knowledge.timeline(id, limit)


@router.get("/facts/{id}")
def get_fact(knowledge: KnowledgeDep, id: RowId) -> Fact:
    """Return a fact with its sources."""
    return knowledge.fact(id)


@router.get("/episode")
def get_episode(knowledge: KnowledgeDep, id: str) -> Episode:
    """Return an episode with its text."""
    return knowledge.episode(id)
