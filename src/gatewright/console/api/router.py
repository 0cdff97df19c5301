"""Combines the API's routes under `/api`."""

from fastapi import APIRouter, Depends
from fastapi.security import HTTPBearer

from gatewright.console.api.dead_letters import router as dead_letters_router
from gatewright.console.api.graphs import router as graphs_router
from gatewright.console.api.knowledge import router as knowledge_router
from gatewright.console.api.reports import router as reports_router
from gatewright.console.api.reviews import router as reviews_router
from gatewright.console.api.runs import router as runs_router
from gatewright.console.api.schemas import Problem

router = APIRouter(
    prefix="/api",
    # `SecurityMiddleware` checks the token. This dependency only declares it in the OpenAPI document.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses={"4XX": {"model": Problem, "description": "The request was refused, and nothing was changed."}},
    generate_unique_id_function=lambda route: route.name,
)
for subrouter in (graphs_router, runs_router, reviews_router, dead_letters_router, knowledge_router, reports_router):
    router.include_router(subrouter)
