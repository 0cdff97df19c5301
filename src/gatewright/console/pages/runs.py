"""The list of runs, which is the home page, and the page of one run."""

from typing import Annotated, get_args

from fastapi import APIRouter, Request, Response

from gatewright.console.pages.diagram import render_diagram
from gatewright.console.parameters import (
    EMPTY_AS_NONE,
    EngineDep,
    OptionalRunStatus,
    OptionalText,
    QueryLimitsDep,
    RowId,
    RunDep,
)
from gatewright.console.previews import MAX_PREVIEW_JSON_LENGTH
from gatewright.console.rendering import render_page
from gatewright.engine.operations.timeline import StepSelection
from gatewright.types import UNFINISHED_STATUSES, RunStatus

router = APIRouter()


@router.get("/")
def show_runs(
    request: Request,
    engine: EngineDep,
    limits: QueryLimitsDep,
    graph: OptionalText = None,
    status: OptionalRunStatus = None,
    batch: OptionalText = None,
    q: OptionalText = None,
    cursor: RowId = 0,
) -> Response:
    search_text = q and q.strip()
    overview = engine.operations.statistics.get_overview(graph=graph, batch=batch)
    page = engine.operations.runs.list_page(
        graph=graph,
        status=status,
        batch=batch,
        text=search_text,
        cursor=cursor,
        max_input_length=MAX_PREVIEW_JSON_LENGTH,
        limits=limits,
    )
    return render_page(
        request,
        "runs.html",
        overview=overview,
        page=page,
        statuses=get_args(RunStatus),
        graph=graph,
        status=status,
        batch=batch,
        search_text=search_text,
        cursor=cursor,
    )


@router.get("/runs/{graph}/{id}")
def show_run(
    request: Request,
    engine: EngineDep,
    record: RunDep,
    node: OptionalText = None,
    within: OptionalText = None,
    only: Annotated[StepSelection | None, EMPTY_AS_NONE] = None,
    cursor: RowId = 0,
) -> Response:
    operations = engine.operations
    traffic = operations.statistics.get_run_traffic(record)
    timeline = operations.runs.get_timeline(
        record, node=node, path_prefix=within, selection=only, include_unfinished=not only, cursor=cursor
    )
    reviews = operations.reviews.list_page(run_key=record.key, page_size=1)
    is_unfinished = record.status in UNFINISHED_STATUSES
    current_nodes = set()
    if is_unfinished:
        current_nodes = {review.node for review in reviews.items} | {call.node for call in timeline.unfinished_calls}
    return render_page(
        request,
        "run.html",
        record=record,
        run=record.result,
        is_unfinished=is_unfinished,
        has_live_owner=operations.runs.has_live_owner(record),
        traffic=traffic,
        diagram=render_diagram(traffic, record.graph, is_single_run=True, current_nodes=current_nodes),
        timeline=timeline,
        reviews=reviews,
        dead_letters=operations.dead_letters.list_page(run_key=record.key, page_size=1),
        parent=operations.runs.find_parent(record),
        children=operations.runs.list_children(record),
        node=node,
        within=within,
        only=only,
        cursor=cursor,
    )
