"""API routes that list, export, redrive and dismiss dead letters."""

import shutil
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from gatewright.console.api.schemas import Count, Item, LetterGroup, Letters, Page
from gatewright.console.parameters import EngineDep, OptionalText, PageSize, RowId
from gatewright.console.rendering import render_json
from gatewright.engine.operations.paging import DEFAULT_PAGE_SIZE
from gatewright.engine.operations.queue_records import DeadLetter
from gatewright.engine.operations.run_inputs import omit_repeated_values
from gatewright.files import write_table
from gatewright.types import DeadLetterStatus

router = APIRouter(prefix="/dead-letters", tags=["dead letters"])


@router.get("")
def list_dead_letters(
    engine: EngineDep,
    status: DeadLetterStatus = "open",
    graph: OptionalText = None,
    node: OptionalText = None,
    cursor: RowId = 0,
    limit: PageSize = DEFAULT_PAGE_SIZE,
) -> Page[Item]:
    """List dead letters, oldest first. `kind` is the failure category."""
    service = engine.operations.dead_letters
    page = service.list_page(status=status, graph=graph, node=node, cursor=cursor, page_size=limit)
    return Page(items=list(map(Item.model_validate, page.items)), next=page.next_cursor)


@router.get("/groups")
def group_dead_letters(engine: EngineDep, graph: OptionalText = None) -> list[LetterGroup]:
    """Group the open dead letters by node and reason, largest group first."""
    return list(map(LetterGroup.model_validate, engine.dead_letter_groups(graph=graph)))


@router.get("/export", response_class=FileResponse)
def export_dead_letters(
    engine: EngineDep, format: Literal["jsonl", "csv", "xlsx"] = "jsonl", graph: OptionalText = None, like: RowId = 0
) -> FileResponse:
    """Export the open dead letters, or the group of the dead letter `like`, as `gatewright dead export` does."""
    dead_letters = engine.operations.dead_letters.iter_group(like) if like else engine.iter_dead_letters(graph=graph)
    path = Path(mkdtemp(prefix="gatewright-"), f"dead-letters.{format}")
    try:
        write_table(path, map(DeadLetter.as_label, omit_repeated_values(dead_letters)))
    except BaseException:
        shutil.rmtree(path.parent)
        raise
    return FileResponse(path, filename=path.name, background=BackgroundTask(shutil.rmtree, path.parent))


@router.post("/redrive", status_code=202)
def redrive_dead_letters(engine: EngineDep, body: Letters) -> Count:
    """Queue the work of all `ids`, or of none if one is refused. `count` is the number of queued runs."""
    return Count(count=engine.requeue(body.ids).size)


@router.post("/dismiss")
def dismiss_dead_letters(engine: EngineDep, body: Letters) -> Count:
    """Close all `ids` without redriving them, or none if one is refused."""
    return Count(count=engine.dismiss(body.ids))


@router.get("/{id}", response_model=DeadLetter)
def get_dead_letter(engine: EngineDep, id: RowId) -> Response:
    """Return a dead letter with its run's input and the raw replies."""
    return render_json(engine.dead_letter(id))
