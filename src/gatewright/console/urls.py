"""Builds and reads URLs relative to the path at which the app is mounted."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

from fastapi import Request


def get_local_path(request: Request) -> str:
    """Return the request's path without the mount path."""
    return str(request.scope["path"].removeprefix(request.scope.get("root_path", "")))


def build_url(request: Request, /, *segments: object, **query: object) -> str:
    """Return an absolute path from percent-encoded `segments`. Query values that are None or empty are left out."""
    path = "/".join(quote(str(segment), safe="") for segment in segments)
    url = f"{quote(request.scope.get('root_path', ''))}/{path}"
    query_string = _encode_query(query)
    return f"{url}?{query_string}" if query_string else url


def replace_query(request: Request, /, **changes: object) -> str:
    """Return a relative URL of the current page with `changes` applied to its query. None removes a parameter."""
    return f"?{_encode_query({**request.query_params, **changes})}"


def _encode_query(query: Mapping[str, object]) -> str:
    return urlencode({name: value for name, value in query.items() if value not in (None, "")})
