"""API routes that read, stream, cancel, resume and fork runs, and serve stored files."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from gatewright.console.api.schemas import Fork, Moment, Page, Run
from gatewright.console.parameters import (
    EngineDep,
    OptionalRunStatus,
    OptionalText,
    PageSize,
    PathSegment,
    QueryLimitsDep,
    RowId,
    RunDep,
)
from gatewright.console.rendering import dump_ascii_json, render_json
from gatewright.engine.operations.paging import DEFAULT_PAGE_SIZE
from gatewright.errors import NotFound, StoreError
from gatewright.types import UNFINISHED_STATUSES

router = APIRouter(tags=["runs"])
RasterMediaType = Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
_RUN_PATH = "/runs/{graph}/{id}"
_POLL_INTERVAL_SECONDS = 0.2


@router.get("/runs")
def list_runs(
    engine: EngineDep,
    limits: QueryLimitsDep,
    graph: OptionalText = None,
    status: OptionalRunStatus = None,
    batch: OptionalText = None,
    q: OptionalText = None,
    cursor: RowId = 0,
    limit: PageSize = DEFAULT_PAGE_SIZE,
) -> Page[Run]:
    """List runs, newest first.

    `q` searches ids, reasons, inputs and outputs. A page of a search may be short, so continue until `next` is null.
    """
    page = engine.operations.runs.list_page(
        graph=graph, status=status, batch=batch, text=q, cursor=cursor, page_size=limit, limits=limits
    )
    return Page(items=list(map(Run.from_record, page.items)), next=page.next_cursor)


@router.get(_RUN_PATH)
def get_run(run: RunDep) -> Run:
    """Return a run with its input and its output."""
    return Run.from_record(run)


@router.get(f"{_RUN_PATH}/steps", response_model=Page[Moment])
def list_steps(
    engine: EngineDep,
    run: RunDep,
    node: OptionalText = None,
    within: OptionalText = None,
    cursor: RowId = 0,
    limit: PageSize = DEFAULT_PAGE_SIZE,
) -> Response:
    """List a run's steps in order, each with its prompts and replies. `within` is a prefix of the step path."""
    timeline = engine.operations.runs.get_timeline(run, node=node, path_prefix=within, cursor=cursor, page_size=limit)
    return render_json({"items": timeline.entries, "next": timeline.next_cursor})


@router.get(f"{_RUN_PATH}/events", response_class=EventSourceResponse)
async def follow_run(
    request: Request, engine: EngineDep, run: RunDep, last_event_id: Annotated[RowId, Header()] = 0
) -> AsyncIterator[ServerSentEvent]:
    """Stream server-sent events: `step` for each step from the first, `status` on each change, and `end`."""
    service, cursor, last_status = engine.operations.runs, last_event_id, None
    # A server waits for its open responses before it exits, and a run may wait for days.
    while not request.app.state.is_stopping():
        try:
            # The run is read first, so if it has ended, the timeline has all of its steps.
            run = await asyncio.to_thread(service.reload_record, run)
            timeline = await asyncio.to_thread(service.get_timeline, run, cursor=cursor)
        except NotFound, StoreError:
            # The response has started, so its status cannot change. A client that reconnects gets the error.
            return
        for entry in timeline.entries:
            cursor = entry.id
            yield ServerSentEvent(event="step", id=str(entry.id), raw_data=dump_ascii_json(entry))
        if timeline.next_cursor:
            continue
        if run.status not in UNFINISHED_STATUSES:
            yield ServerSentEvent(event="end", data=Run.from_record(run))
            return
        if run.status != last_status:
            last_status = run.status
            yield ServerSentEvent(event="status", data=Run.from_record(run))
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


@router.post(f"{_RUN_PATH}/cancel")
def cancel_run(engine: EngineDep, run: RunDep) -> Run:
    """Cancel an unfinished run. Its finished steps are kept."""
    cancelled_run = engine.cancel(run.reference)
    return Run.from_record(engine.operations.runs.get_record(cancelled_run))


@router.post(f"{_RUN_PATH}/resume", status_code=202)
def resume_run(engine: EngineDep, run: RunDep) -> Run:
    """Resume a run that is paused or was interrupted."""
    engine.operations.runs.wake_run(run)
    return Run.from_record(run)


@router.post(f"{_RUN_PATH}/fork", status_code=202)
def fork_run(engine: EngineDep, run: RunDep, body: Fork) -> Run:
    """Queue a new run that keeps the steps before `at`, and continues under the current code."""
    fork = engine.fork(run.reference, body.at, replace=body.replace, repeat_effects=body.repeat_effects, start=False)
    return Run.from_record(engine.operations.runs.get_record(fork))


@router.get("/files/{sha256}", response_class=Response)
def get_file(engine: EngineDep, sha256: PathSegment, picture: RasterMediaType | None = None) -> Response:
    """Return the bytes of a `gw.File` as a download, or as an image of the type `picture`. It is never a page."""
    data = engine.operations.runs.get_file(sha256)
    headers = {} if picture else {"content-disposition": "attachment"}
    return Response(data, headers=headers, media_type=picture or "application/octet-stream")
