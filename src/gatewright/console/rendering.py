"""Renders pages, JSON and errors as responses. Every value that reaches a page is escaped."""

import json
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic_core import to_jsonable_python

from gatewright._text import format_cost, format_duration, format_total_cost, pluralize, truncate_value
from gatewright.console.previews import OmissionMarker, summarize_json, summarize_value, truncate_tree
from gatewright.console.urls import build_url, get_local_path, replace_query
from gatewright.engine.engine import Engine
from gatewright.step_path import StepPath

_environment = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "dump_json": json.dumps,
    "format_cost": lambda dollars: "unknown" if dollars is None else format_cost(dollars),
    "format_duration": format_duration,
    "format_iso_time": lambda timestamp: datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds"),
    "format_number": "{:,}".format,
    "format_total_cost": lambda usage: format_total_cost(usage.known_cost, usage.unpriced_calls),
    "load_json": lambda text: text and json.loads(text),
    "pluralize": pluralize,
    "summarize_json": summarize_json,
    "summarize_value": summarize_value,
    "to_step_path": StepPath,
    "truncate_tree": truncate_tree,
    "truncate_value": truncate_value,
}
_environment.tests["omission_marker"] = lambda value: isinstance(value, OmissionMarker)


def compile_templates() -> None:
    for name in _environment.list_templates():
        _environment.get_template(name)


def render_page(request: Request, template_name: str, /, **context: Any) -> Response:
    """Render a template that extends `base.html`."""
    engine: Engine = request.app.state.engine
    base_context = {
        "csrf_token": request.app.state.csrf_token,
        "open_review_count": engine.operations.reviews.count_open(),
        "open_dead_letter_count": engine.operations.dead_letters.count_open(),
    }
    return _render_template(request, template_name, 200, base_context | context)


def dump_ascii_json(value: Any) -> str:
    """Serialize `value` with ASCII escapes. A model's reply may contain a lone surrogate, which UTF-8 cannot encode."""
    return json.dumps(value, default=to_jsonable_python)


def render_json(value: Any, status_code: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dump_ascii_json(value), status_code, headers, "application/json")


def render_error(request: Request, status_code: int, code: str, detail: str) -> Response:
    """Render an error as JSON for the API, and as a page otherwise."""
    if get_local_path(request).startswith("/api/"):
        headers = {"www-authenticate": "Bearer"} if status_code == 401 else None
        return render_json({"detail": detail, "code": code}, status_code, headers)
    is_sign_in_attempt = "token" in request.query_params or request.method == "POST"
    context = {"status_code": status_code, "detail": detail, "is_sign_in_attempt": is_sign_in_attempt}
    return _render_template(request, "error.html", status_code, context)


def _render_template(request: Request, template_name: str, status_code: int, context: dict[str, Any]) -> Response:
    url_helpers = {"build_url": partial(build_url, request), "replace_query": partial(replace_query, request)}
    html = _environment.get_template(template_name).render(url_helpers | context)
    return Response(html.encode(errors="backslashreplace"), status_code, media_type="text/html")
