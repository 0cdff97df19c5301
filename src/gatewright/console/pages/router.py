"""Combines the routes of the pages."""

from fastapi import APIRouter

from gatewright.console.pages.dead_letters import router as dead_letters_router
from gatewright.console.pages.graphs import router as graphs_router
from gatewright.console.pages.knowledge import router as knowledge_router
from gatewright.console.pages.reports import router as reports_router
from gatewright.console.pages.reviews import router as reviews_router
from gatewright.console.pages.runs import router as runs_router

router = APIRouter(include_in_schema=False)
for subrouter in (runs_router, graphs_router, reviews_router, dead_letters_router, knowledge_router, reports_router):
    router.include_router(subrouter)
