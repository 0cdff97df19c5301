"""The pages of dead letters: all groups, one group, and one dead letter."""

from fastapi import APIRouter, Request, Response

from gatewright.console.parameters import EngineDep, OptionalText, RowId
from gatewright.console.rendering import render_page
from gatewright.engine.operations.paging import DEFAULT_PAGE_SIZE

router = APIRouter(prefix="/dead-letters")


@router.get("")
def show_groups(request: Request, engine: EngineDep, graph: OptionalText = None, cursor: RowId = 0) -> Response:
    groups = engine.dead_letter_groups(graph=graph)
    return render_page(
        request, "dead_letter_groups.html", groups=groups, graph=graph, cursor=cursor, page_size=DEFAULT_PAGE_SIZE
    )


@router.get("/like/{id}")
def show_group(request: Request, engine: EngineDep, id: RowId, cursor: RowId = 0) -> Response:
    group = engine.operations.dead_letters.get_group(id)
    page = engine.operations.dead_letters.list_page(ids=group.ids, cursor=cursor)
    return render_page(request, "dead_letter_group.html", group=group, page=page, cursor=cursor)


@router.get("/{id}")
def show_dead_letter(request: Request, engine: EngineDep, id: RowId) -> Response:
    return render_page(request, "dead_letter.html", dead_letter=engine.dead_letter(id))
