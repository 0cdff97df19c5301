"""Builds the ASGI app, and converts exceptions to error responses."""

from collections.abc import Iterable
from http import HTTPStatus
from importlib import import_module
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from gatewright.console.api.router import router as api_router
from gatewright.console.pages.router import router as pages_router
from gatewright.console.rendering import compile_templates, render_error
from gatewright.console.security import LOOPBACK_HOSTS, SecurityMiddleware, SessionSecrets
from gatewright.engine.engine import Engine
from gatewright.engine.operations.paging import DEFAULT_LIMITS, QueryLimits
from gatewright.errors import GatewrightError, NotFound, Refused, StoreError
from gatewright.graph.graph import Graph

MAX_BODY_BYTES = 32 * 2**20
_MAX_VALIDATION_ERRORS = 10
_STATUS_BY_ERROR_TYPE = ((NotFound, 404), (Refused, 409), (StoreError, 503), (GatewrightError, 422))
# These replace the hints that name a method of `Engine`.
_HTTP_HINTS = {
    "run_not_found": "GET /api/runs lists the stored runs.",
    "review_not_found": "GET /api/reviews lists the open reviews.",
    "dead_letter_not_found": "GET /api/dead-letters lists the open dead letters.",
}


def create_app(
    engine: Engine,
    *,
    token: str,
    graphs: Iterable[Graph[Any, Any]] = (),
    hosts: Iterable[str] = (),
    max_body_bytes: int = MAX_BODY_BYTES,
    query_limits: QueryLimits = DEFAULT_LIMITS,
) -> FastAPI:
    """Create the console and its HTTP API, and make `engine` resume runs as they become due.

    Args:
        engine: The engine whose store the app serves. Keep it open for as long as the app is served.
        token: The secret that every request needs: 16 or more printable ASCII characters, with no space.
        graphs: The only graphs of which a request can start a run.
        hosts: The host names by which the server may be reached, besides those of the loopback interface.
        max_body_bytes: The maximum size of a request body.
        query_limits: The limits on the work of one search and of one graph's traffic count.

    Returns:
        An ASGI app, to serve or to mount in another app.

    Raises:
        UsageError: `token` is too short or has other characters.
    """
    session_secrets = SessionSecrets(token)
    app = FastAPI(
        title="Gatewright",
        summary="Runs, reviews and dead letters of LLM workflow graphs.",
        openapi_url="/api/openapi.json",
        docs=None,  # The documentation pages load their code from a CDN.
        redirect_slashes=False,
        max_body_size=max_body_bytes,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    # Compiling checks each graph, and registering makes its stored runs continue with this code.
    served_graphs = [engine.graphs.compile_graph(graph).definition for graph in graphs]
    engine.graphs.register_graphs(served_graphs)
    app.state.engine = engine
    app.state.served_graphs = {graph.name: graph for graph in served_graphs}
    app.state.query_limits = query_limits
    app.state.csrf_token = session_secrets.csrf_token
    app.state.is_stopping = lambda: False
    app.include_router(api_router)
    app.include_router(pages_router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for error_type in (GatewrightError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, _handle_error)
    allowed_hosts = {*LOOPBACK_HOSTS, *(host.lower().strip("[]") for host in hosts)}
    app.add_middleware(SecurityMiddleware, session_secrets=session_secrets, allowed_hosts=allowed_hosts)
    # Loading these at startup makes the first request for a page as fast as later ones.
    compile_templates()
    import_module("pygraphviz")
    engine.operations.runs.wake_interrupted_runs(list(app.state.served_graphs))
    engine.watch()
    return app


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return render_error(request, error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
    if isinstance(error, RequestValidationError):
        messages = [
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}."
            for detail in error.errors()[:_MAX_VALIDATION_ERRORS]
        ]
        return render_error(request, 422, "invalid_request", " ".join(messages))
    assert isinstance(error, GatewrightError)
    status_code = next(status for error_type, status in _STATUS_BY_ERROR_TYPE if isinstance(error, error_type))
    detail = f"{error.message} {_HTTP_HINTS[error.code]}" if error.code in _HTTP_HINTS else str(error)
    return render_error(request, status_code, error.code, detail)
