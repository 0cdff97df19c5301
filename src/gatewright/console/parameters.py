"""The request parameters and dependencies that the pages and the API share."""

from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Query, Request
from pydantic import AfterValidator, BeforeValidator, Field

from gatewright._text import escape_for_database
from gatewright.engine.engine import Engine
from gatewright.engine.operations.paging import QueryLimits
from gatewright.engine.operations.run_records import RunRecord
from gatewright.errors import NotFound
from gatewright.graph.graph import Graph
from gatewright.knowledge import Knowledge
from gatewright.types import RunStatus

EMPTY_AS_NONE = BeforeValidator(lambda value: value or None)
"""Treats an empty string as absent, because a form also submits its empty fields."""

PathSegment = Annotated[str, AfterValidator(unquote), AfterValidator(escape_for_database)]
OptionalText = Annotated[
    Annotated[str, Field(max_length=2000), AfterValidator(escape_for_database)] | None, EMPTY_AS_NONE
]
OptionalRunStatus = Annotated[RunStatus | None, EMPTY_AS_NONE]
RowId = Annotated[int, Field(ge=0, lt=2**62)]
"""An id or a cursor, within the range of a database integer."""
PageSize = Annotated[int, Query(ge=1, le=500)]


# These three are async so that FastAPI does not send them to its thread pool.
async def _get_engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _get_served_graphs(request: Request) -> dict[str, Graph[Any, Any]]:
    served_graphs: dict[str, Graph[Any, Any]] = request.app.state.served_graphs
    return served_graphs


async def _get_query_limits(request: Request) -> QueryLimits:
    query_limits: QueryLimits = request.app.state.query_limits
    return query_limits


EngineDep = Annotated[Engine, Depends(_get_engine)]
ServedGraphsDep = Annotated[dict[str, Graph[Any, Any]], Depends(_get_served_graphs)]
QueryLimitsDep = Annotated[QueryLimits, Depends(_get_query_limits)]


def _get_run(engine: EngineDep, graph: PathSegment, id: PathSegment) -> RunRecord:
    return engine.operations.runs.get_record(f"{graph}/{id}")


def _get_knowledge(engine: EngineDep) -> Knowledge:
    if not Knowledge.exists(engine):
        raise NotFound(
            "This store has no facts.",
            code="knowledge_not_found",
            hint="Add some with `gatewright kg ingest`, or with Knowledge.ingest().",
        )
    return Knowledge(engine)


RunDep = Annotated[RunRecord, Depends(_get_run)]
KnowledgeDep = Annotated[Knowledge, Depends(_get_knowledge)]
