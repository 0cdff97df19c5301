"""The HTTP client of the SDKs. It records each response, and normalizes the invalid fields of compatible servers."""

import json
import re
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import httpx2

# For each API, by the last segment of its path: the keys of the input and output token counts.
TOKEN_COUNT_KEYS = {
    "completions": ("prompt_tokens", "completion_tokens"),
    "responses": ("input_tokens", "output_tokens"),
    "messages": ("input_tokens", "output_tokens"),
}


@dataclass(slots=True)
class RawResponse:
    """What the server sent for one request, including the fields that pydantic-ai does not expose."""

    status: int | None = None
    """None if no response arrived, or if the provider's SDK has its own HTTP client."""
    api: str = ""
    """The last segment of the request's path."""
    body: dict[str, Any] | None = None
    """None unless the body is one complete JSON object."""


current_response: ContextVar[RawResponse] = ContextVar("current_response")
"""The caller sets this before a request, and the HTTP client fills it in."""


def create_http_client(provider_name: str) -> httpx2.AsyncClient:
    # Both SDKs have this client class, and importing the other SDK would take half a second.
    base_class: Any = import_module("anthropic" if provider_name == "anthropic" else "openai").DefaultAioHttpClient

    class NormalizingClient(base_class):  # type: ignore[misc]
        async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
            return await _normalize_response(await super().send(request, **options))

    return NormalizingClient(
        # The engine applies the request timeout and the concurrency limit.
        timeout=httpx2.Timeout(None, connect=30),
        limits=httpx2.Limits(max_connections=10_000, keepalive_expiry=30),
        follow_redirects=False,  # The API key must reach only the configured URL.
    )


async def _normalize_response(response: httpx2.Response) -> httpx2.Response:
    raw_response = current_response.get(RawResponse())
    raw_response.status = response.status_code
    raw_response.api = response.url.path.rpartition("/")[2]
    raw_response.body = None
    if "event-stream" in response.headers.get("content-type", ""):
        return response
    try:
        body = json.loads(await response.aread())
    except ValueError:
        return response
    except BaseException:
        await response.aclose()
        raise
    if not isinstance(body, dict):
        return response
    raw_response.body = body
    if raw_response.api in TOKEN_COUNT_KEYS and ("usage" in body or response.is_success):
        body["usage"] = _normalize_usage(body.get("usage"), raw_response.api)
    if response.status_code == 200 and body.get("error"):
        # Some gateways return an error with status 200.
        response.status_code = _get_error_status(body["error"])
    if not response.is_success:
        return response
    if raw_response.api == "completions":
        _normalize_chat_completion(body)
    headers = {name: value for name, value in response.headers.items() if not name.startswith("content-")}
    headers["content-type"] = "application/json"
    return httpx2.Response(response.status_code, headers=headers, content=json.dumps(body), request=response.request)


def _normalize_usage(usage: object, api: str) -> dict[str, Any]:
    """Replace a missing, null or negative token count, which the SDKs reject, with 0, which means not reported."""
    counts = dict(usage) if isinstance(usage, dict) else {}
    for key in (*TOKEN_COUNT_KEYS[api], "total_tokens"):
        count = counts.get(key)
        counts[key] = max(int(count), 0) if isinstance(count, int | float) else 0
    return counts


def _normalize_chat_completion(body: dict[str, Any]) -> None:
    """Fill in the required fields that do not affect the reply, so that a paid reply is not rejected for them."""
    match body.get("choices"):
        case [dict({"message": dict() as message}) as choice, *_]:
            body.update(id=str(body.get("id") or ""), model=body.get("model") or "", object="chat.completion")
            choice.update(index=0, finish_reason=choice.get("finish_reason") or None)
            message["role"] = "assistant"


def _get_error_status(error: object) -> int:
    codes = (str(error.get(key)) for key in ("code", "status", "status_code")) if isinstance(error, dict) else ()
    status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    return status or (400 if "invalid_" in str(error) else 500)
