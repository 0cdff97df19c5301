"""The pages of the review queue: one review at a time, or a list."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from gatewright.console.pages.forms import build_form
from gatewright.console.parameters import EngineDep, OptionalText, RowId
from gatewright.console.rendering import render_page
from gatewright.console.urls import build_url
from gatewright.step_path import StepPath
from gatewright.types import ReviewStatus

router = APIRouter(prefix="/reviews")


@router.get("")
def show_next_review(
    request: Request, engine: EngineDep, graph: OptionalText = None, node: OptionalText = None, after: RowId = 0
) -> Response:
    """Redirect to the first open review after `after`, or else to the first one that was skipped."""
    for cursor in (after, 0):
        if items := engine.operations.reviews.list_page(graph=graph, node=node, cursor=cursor, page_size=1).items:
            return RedirectResponse(build_url(request, "reviews", items[0].id, graph=graph, node=node), 303)
    return show_reviews(request, engine, graph=graph, node=node)


@router.get("/list")
def show_reviews(
    request: Request,
    engine: EngineDep,
    status: ReviewStatus = "open",
    graph: OptionalText = None,
    node: OptionalText = None,
    cursor: RowId = 0,
) -> Response:
    service = engine.operations.reviews
    return render_page(
        request,
        "reviews.html",
        page=service.list_page(status=status, graph=graph, node=node, cursor=cursor),
        gates=service.count_by_node(status),
        status=status,
        graph=graph,
        node=node,
        cursor=cursor,
    )


@router.get("/{id}")
def show_review(
    request: Request,
    engine: EngineDep,
    id: RowId,
    graph: OptionalText = None,
    node: OptionalText = None,
    edit: bool = False,
) -> Response:
    operations, review = engine.operations, engine.review(id)
    is_editing = edit and review.status == "open"
    schema = operations.reviews.get_edit_schema(id) if is_editing else None
    branch = StepPath(review.place).branch
    first_call = None
    if branch:
        # The store does not record a branch's item, so the page shows the branch's first prompt instead.
        first_call = operations.runs.find_first_call(operations.runs.get_record(f"{review.graph}/{review.run}"), branch)
    return render_page(
        request,
        "review.html",
        review=review,
        branch=branch,
        prompt_parts=first_call.messages[0]["parts"] if first_call else [],
        is_editing=is_editing,
        form=None if schema is None else build_form(schema, review.value if review.kind == "gate" else None),
        previous_id=operations.reviews.find_previous_id(id, graph=graph, node=node),
        graph=graph,
        node=node,
    )
