"""A mock model server on 127.0.0.1 for the OpenAI Chat, OpenAI Responses and Anthropic Messages APIs.

    with LoopbackServer(build_rate_limit_error(1), MockReply({"points": ["a"]}), "every later reply") as server:
        model = create_model(server.build_settings())  # A subprocess uses server.model and server.env.
        ...
        assert server.requests[0].prompt == "..."

The items of the script answer the requests in order, and the last item repeats. An item is a string, a dict (sent as
JSON text), a `MockReply`, a `MockResponse`, `RESET`, `HANG`, or a function from a `ReceivedRequest` to any of those.
"""

import asyncio
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web

from gatewright.models.settings import ModelSettings

API_KEY = "loopback-key-0123456789"
RESET = object()
"""Abort the connection without a response."""
HANG = object()
"""Never respond."""
_PROVIDER_BY_API = {"chat": "openai-chat", "responses": "openai", "anthropic": "anthropic"}
_API_BY_PATH = {"completions": "chat", "responses": "responses", "messages": "anthropic"}


@dataclass
class MockReply:
    """A successful reply in the request's API. If the request forces a tool, `text` is that tool's arguments."""

    text: str | dict = ""
    finish: str = "stop"
    """`"stop"`, `"truncated"` or `"refused"`."""
    input_tokens: int = 10
    output_tokens: int = 5
    delay: float = 0
    tool: str | None = None
    """A tool to call even if the request does not force one."""


@dataclass
class MockResponse:
    """An arbitrary HTTP response. A `body` that is not a string is sent as JSON."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def build_error(status, message="it went wrong", *, code=None, headers=None):
    body = {"type": "error", "error": {"message": message, "type": code or "error", "code": code}}
    return MockResponse(status, body, headers or {})


def build_rate_limit_error(retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return build_error(429, "Rate limit reached for requests", code="rate_limit_exceeded", headers=headers)


QUOTA_EXHAUSTED = build_error(429, "You exceeded your current quota.", code="insufficient_quota")
BAD_KEY = build_error(401, "Incorrect API key provided.", code="invalid_api_key")
ERROR_IN_200 = MockResponse(200, {"error": {"message": "Upstream timed out", "code": 504}})
NO_CHOICES = MockResponse(200, {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": []})


@dataclass
class ReceivedRequest:
    api: str
    body: dict
    headers: dict
    client_port: int
    """Identifies the connection."""
    time: float
    status: int | None = None
    """The status of the response, once it has been sent."""

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or []

    @property
    def prompt(self):
        """The text of the last message."""
        content = self.messages[-1].get("content") or ""
        return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)

    @property
    def schema(self):
        """The output schema, if it was sent in native mode."""
        body = self.body
        output_format = (body.get("text") or body.get("output_config") or {}).get("format")
        return (output_format or body.get("response_format", {}).get("json_schema") or {}).get("schema")

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or []]


class LoopbackServer:
    """A context manager that serves a script from its own thread.

    Args:
        script: The items that answer the requests.
        rate: The rate limit in requests per second, enforced by a token bucket.
        burst: The capacity of the token bucket. Defaults to `rate`.
        retry_after: The Retry-After header of a request above the rate limit.
        delay: The latency of each successful reply in seconds.
        port: The port to listen on. By default, any free port.
        listener: A bound socket to listen on instead of `port`.
    """

    model = "openai-chat:loopback"

    def __init__(self, *script, rate=None, burst=None, retry_after=None, delay=0, port=0, listener=None):
        self.requests = []
        self.set_script(*script or ["hello"])
        self.rate, self.retry_after, self.delay, self.port = rate, retry_after, delay, port
        self.in_flight = self.max_in_flight = 0
        self._listener = listener
        self._burst = self._token_count = burst or rate
        self._refilled_at = time.monotonic()

    def set_script(self, *items):
        self._script = deque(items)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def env(self):
        """The environment variables that direct `openai:`, `openai-chat:` and `anthropic:` models to this server."""
        api_keys = {"OPENAI_API_KEY": API_KEY, "ANTHROPIC_API_KEY": API_KEY}
        return api_keys | {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}

    def build_settings(self, api="chat", name="loopback", **fields):
        base_url = self.url if api == "anthropic" else f"{self.url}/v1"
        return ModelSettings(model=f"{_PROVIDER_BY_API[api]}:{name}", base_url=base_url, **fields)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start_site(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start_site(self):
        server = web.Server(self._handle_request, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        if self._listener:
            await web.SockSite(self._runner, self._listener).start()
        else:
            await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]

    async def _handle_request(self, http_request):
        api = _API_BY_PATH.get(http_request.path.rpartition("/")[2])
        if http_request.method != "POST" or api is None:
            return web.json_response({"error": {"message": "no such path"}}, status=404)
        client_port = http_request.transport.get_extra_info("peername")[1]
        headers = {name.lower(): value for name, value in http_request.headers.items()}
        body = json.loads(await http_request.content.read())
        request = ReceivedRequest(api, body, headers, client_port, time.monotonic())
        self.requests.append(request)
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            response = await self._build_response(request, http_request.transport)
        finally:
            self.in_flight -= 1
        request.status = response.status
        return response

    async def _build_response(self, request, transport):
        if self._try_consume_token(request.time):
            item = self._script.popleft() if len(self._script) > 1 else self._script[0]
        else:
            item = build_rate_limit_error(self.retry_after)
        item = item(request) if callable(item) else item
        if item is RESET:
            transport.abort()
            return web.Response(status=499)
        if item is HANG:
            await asyncio.Event().wait()
        if isinstance(item, MockResponse):
            if isinstance(item.body, str):
                return web.Response(status=item.status, text=item.body, headers=item.headers)
            return web.json_response(item.body, status=item.status, headers=item.headers)
        reply = item if isinstance(item, MockReply) else MockReply(item)
        if self.delay or reply.delay:
            await asyncio.sleep(self.delay + reply.delay)
        text = reply.text if isinstance(reply.text, str) else json.dumps(reply.text)
        forced_tool = request.tools[0] if request.tools and _is_tool_forced(request.body.get("tool_choice")) else None
        build_body, stream_body = _ENCODERS[request.api]
        body = build_body(request.body.get("model"), reply, text, reply.tool or forced_tool)
        if request.body.get("stream"):
            return web.Response(text="".join(stream_body(body)), content_type="text/event-stream")
        return web.json_response(body)

    def _try_consume_token(self, now):
        if self.rate is None:
            return True
        self._token_count = min(self._burst, self._token_count + (now - self._refilled_at) * self.rate)
        self._refilled_at = now
        if self._token_count < 1:
            return False
        self._token_count -= 1
        return True


def _is_tool_forced(choice):
    return choice not in (None, "auto", "none") and (isinstance(choice, str) or choice.get("type") != "auto")


def _build_chat_body(model, reply, text, tool):
    message = {"role": "assistant", "content": text}
    if reply.finish == "refused":
        message |= {"content": None, "refusal": text or "No."}
    elif tool:
        call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": tool, "arguments": text}}
        message |= {"content": None, "tool_calls": [call]}
    finish_reason = "length" if reply.finish == "truncated" else "tool_calls" if tool else "stop"
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    return {
        "id": "chat_1",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": usage | {"total_tokens": sum(usage.values())},
    }


def _stream_chat_body(body):
    choice = body["choices"][0]
    chunk = body | {"object": "chat.completion.chunk"}
    yield _format_event(
        chunk | {"usage": None, "choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]}
    )
    yield _format_event(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    yield "data: [DONE]\n\n"


def _build_responses_body(model, reply, text, tool):
    content = {"type": "output_text", "text": text, "annotations": []}
    if reply.finish == "refused":
        content = {"type": "refusal", "refusal": text or "No."}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [content]}
    if tool and reply.finish != "refused":
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": tool, "arguments": text}
    is_truncated = reply.finish == "truncated"
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "incomplete" if is_truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_truncated else None,
        "output": [item],
        "usage": {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _stream_responses_body(body):
    yield _format_event({"type": "response.created", "response": body | {"output": [], "status": "in_progress"}})
    yield _format_event({"type": "response.output_item.done", "output_index": 0, "item": body["output"][0]})
    yield _format_event({"type": f"response.{body['status']}", "response": body})


def _build_anthropic_body(model, reply, text, tool):
    block = {"type": "text", "text": text}
    stop_reason = {"stop": "end_turn", "truncated": "max_tokens", "refused": "refusal"}[reply.finish]
    if tool and reply.finish == "stop":
        block, stop_reason = {"type": "tool_use", "id": "toolu_1", "name": tool, "input": json.loads(text)}, "tool_use"
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [block],
        "stop_reason": stop_reason,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
    }


def _stream_anthropic_body(body):
    block = body["content"][0]
    if block["type"] == "text":
        empty_content, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty_content, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    yield _format_event({"type": "message_start", "message": body | {"content": [], "stop_reason": None}})
    yield _format_event({"type": "content_block_start", "index": 0, "content_block": block | empty_content})
    yield _format_event({"type": "content_block_delta", "index": 0, "delta": delta})
    yield _format_event({"type": "content_block_stop", "index": 0})
    yield _format_event(
        {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": body["usage"]}
    )
    yield _format_event({"type": "message_stop"})


def _format_event(data):
    header = f"event: {data['type']}\n" if "type" in data else ""
    return f"{header}data: {json.dumps(data)}\n\n"


_ENCODERS = {
    "chat": (_build_chat_body, _stream_chat_body),
    "responses": (_build_responses_body, _stream_responses_body),
    "anthropic": (_build_anthropic_body, _stream_anthropic_body),
}
