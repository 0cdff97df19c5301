"""API routes that list and decide reviews."""

from typing import Any

from fastapi import APIRouter

from gatewright.console.api.schemas import Accept, Decided, Decisions, Item, Page, Reject
from gatewright.console.parameters import EngineDep, OptionalText, PageSize, RowId
from gatewright.engine.engine import Engine
from gatewright.engine.operations.paging import DEFAULT_PAGE_SIZE
from gatewright.engine.operations.queue_records import Review
from gatewright.types import ReviewStatus

router = APIRouter(prefix="/reviews", tags=["reviews"])


@router.get("")
def list_reviews(
    engine: EngineDep,
    status: ReviewStatus = "open",
    graph: OptionalText = None,
    node: OptionalText = None,
    cursor: RowId = 0,
    limit: PageSize = DEFAULT_PAGE_SIZE,
) -> Page[Item]:
    """List reviews, oldest first."""
    page = engine.operations.reviews.list_page(status=status, graph=graph, node=node, cursor=cursor, page_size=limit)
    return Page(items=list(map(Item.model_validate, page.items)), next=page.next_cursor)


@router.post("/decide")
def decide_reviews(engine: EngineDep, body: Decisions) -> Decided:
    """Apply one decision to many reviews. Those that cannot be decided are reported, and the others are recorded."""
    _require_loaded_code(engine, body.ids)
    refusals = engine.operations.reviews.decide_reviews(
        body.ids, "accepted" if body.decision == "accept" else "rejected", reviewer=body.by, note=body.note
    )
    return Decided(
        decided=[review_id for review_id in dict.fromkeys(body.ids) if review_id not in refusals],
        refused={review_id: str(error) for review_id, error in refusals.items()},
    )


@router.get("/{id}")
def get_review(engine: EngineDep, id: RowId) -> Review:
    """Return a review with its run's input."""
    return engine.review(id)


@router.get("/{id}/schema")
def get_edit_schema(engine: EngineDep, id: RowId) -> dict[str, Any] | None:
    """Return the JSON Schema that an edit must satisfy."""
    return engine.operations.reviews.get_edit_schema(id)


@router.post("/{id}/accept")
def accept_review(engine: EngineDep, id: RowId, body: Accept | None = None) -> Review:
    """Accept a review. Its run resumes at once."""
    _require_loaded_code(engine, [id])
    options = body.model_dump(exclude_unset=True) if body else {}
    return engine.accept(id, **options)


@router.post("/{id}/reject")
def reject_review(engine: EngineDep, id: RowId, body: Reject | None = None) -> Review:
    """Reject a review. Its run resumes at once."""
    _require_loaded_code(engine, [id])
    options = body.model_dump() if body else {}
    return engine.reject(id, **options)


def _require_loaded_code(engine: Engine, review_ids: list[int]) -> None:
    """Refuse a decision whose run this server could not resume, so that the reviewer sees the reason."""
    page = engine.operations.reviews.list_page(status=None, ids=review_ids, page_size=len(review_ids))
    for graph_name in {item.graph for item in page.items}:
        engine.graphs.require_loaded_code(graph_name)
