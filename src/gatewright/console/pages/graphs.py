"""The list of graphs, and the page of one graph with its diagram and traffic."""

from fastapi import APIRouter, Request, Response

from gatewright.console.pages.diagram import render_diagram
from gatewright.console.parameters import EngineDep, PathSegment, QueryLimitsDep, ServedGraphsDep
from gatewright.console.rendering import render_page
from gatewright.graph.drawing.svg import STYLESHEET

router = APIRouter()


@router.get("/graphs")
def show_graphs(request: Request, engine: EngineDep, served_graphs: ServedGraphsDep) -> Response:
    graph_totals = engine.operations.statistics.get_graph_totals(served_graphs)
    return render_page(request, "graphs.html", graph_totals=graph_totals, served_graphs=served_graphs)


@router.get("/graphs/{name}")
def show_graph(
    request: Request, engine: EngineDep, limits: QueryLimitsDep, name: PathSegment, whole: bool = False
) -> Response:
    traffic = engine.operations.statistics.get_graph_traffic(name, count_all=whole, limits=limits)
    return render_page(request, "graph.html", name=name, traffic=traffic, diagram=render_diagram(traffic, name))


@router.get("/static/diagram.css")
async def get_diagram_stylesheet() -> Response:
    return Response(STYLESHEET, media_type="text/css")
