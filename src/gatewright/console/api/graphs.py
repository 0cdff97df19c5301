"""API routes that describe graphs and batches, and start runs."""

from fastapi import APIRouter, Request, Response

from gatewright.console.api.schemas import (
    BatchProgress,
    EdgeTraffic,
    GraphDetail,
    GraphSummary,
    NodeTraffic,
    Run,
    Start,
    Tally,
)
from gatewright.console.parameters import EngineDep, OptionalText, PathSegment, QueryLimitsDep, ServedGraphsDep
from gatewright.console.urls import build_url
from gatewright.errors import NotFound

router = APIRouter(tags=["graphs"])


@router.get("/graphs")
def list_graphs(engine: EngineDep, served_graphs: ServedGraphsDep) -> list[GraphSummary]:
    """List the graphs that have runs, and those that this server can start."""
    return [
        GraphSummary(name=name, startable=name in served_graphs, **Tally.model_validate(totals).model_dump())
        for name, totals in engine.operations.statistics.get_graph_totals(served_graphs).items()
    ]


@router.get("/graphs/{graph}")
def get_graph(
    engine: EngineDep, served_graphs: ServedGraphsDep, limits: QueryLimitsDep, graph: PathSegment, whole: bool = False
) -> GraphDetail:
    """Return a graph's call bounds, and its traffic over its newest runs or, with `whole`, over all runs."""
    traffic = engine.operations.statistics.get_graph_traffic(graph, count_all=whole, limits=limits)
    input_contract = served_graphs[graph].input if graph in served_graphs else None
    return GraphDetail(
        name=graph,
        calls=dict(zip(("min", "max", "max_with_retries"), traffic.structure["calls"], strict=True)),
        input_schema=input_contract.adapter.json_schema() if input_contract else None,
        runs_counted=traffic.run_count,
        nodes={node: NodeTraffic.from_usage(usage) for node, usage in traffic.nodes.items()},
        edges=[
            EdgeTraffic(origin=origin, label=label, target=target, count=count)
            for (origin, label, target), count in traffic.edges.items()
        ],
    )


@router.post(
    "/graphs/{graph}/runs", status_code=202, responses={200: {"model": Run, "description": "The run already existed."}}
)
def start_run(
    request: Request,
    response: Response,
    engine: EngineDep,
    served_graphs: ServedGraphsDep,
    graph: PathSegment,
    body: Start,
) -> Run:
    """Queue a run and respond at once. The same id with the same input returns the same run."""
    if graph not in served_graphs:
        raise NotFound(
            f"This server was not started with a graph {graph}. It serves: {', '.join(served_graphs) or 'none'}.",
            code="graph_not_served",
        )
    engine.graphs.require_loaded_code(graph)
    run, is_new = engine.submit_run(served_graphs[graph], body.input, body.id)
    response.status_code = 202 if is_new else 200
    response.headers["location"] = build_url(request, "api", "runs", run.graph, run.id)
    return Run.from_record(engine.operations.runs.get_record(run))


@router.get("/batches")
def list_batches(engine: EngineDep, graph: OptionalText = None, batch: OptionalText = None) -> list[BatchProgress]:
    """List the progress and the spend of the newest batches."""
    return [
        BatchProgress(
            id=summary.id,
            graph=summary.graph,
            label=summary.label,
            created=summary.created,
            tally=Tally.model_validate(summary.totals),
        )
        for summary in engine.operations.statistics.get_overview(graph=graph, batch=batch).batches
    ]
