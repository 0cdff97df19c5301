"""Requests, errors and API keys of `HostedModel`, in each of the three APIs."""

import asyncio
import base64
import copy
import json
import subprocess
import sys
import traceback
from email.utils import formatdate

import pytest
from pydantic import BaseModel

from gatewright.graph.file import File
from gatewright.models.protocol import Message, ModelError, Request
from gatewright.models.providers import create_model
from tests.helpers import wait_until
from tests.models import loopback
from tests.models.factories import build_request
from tests.models.helpers import send_request, send_requests
from tests.models.loopback import (
    API_KEY,
    HANG,
    RESET,
    LoopbackServer,
    MockReply,
    MockResponse,
    build_error,
    build_rate_limit_error,
)

MODEL_NAMES = {"chat": "gpt-4o-mini", "responses": "gpt-4o-mini", "anthropic": "claude-haiku-4-5"}
parametrize_api = pytest.mark.parametrize("api", MODEL_NAMES)


class Points(BaseModel):
    points: list[str]


class Counts(BaseModel):
    counts: dict[str, int]


@parametrize_api
def test_reply_has_text_tokens_and_cost(server, api):
    server.set_script(MockReply("héllo", input_tokens=1000, output_tokens=200))
    settings = server.build_settings(api, MODEL_NAMES[api], max_tokens=77)
    reply = send_request(settings, build_request("the question", system="be brief", temperature=0.0))
    assert (reply.text, reply.input_tokens, reply.output_tokens, reply.finish) == ("héllo", 1000, 200, "stop")
    assert reply.cost == pytest.approx(0.002 if api == "anthropic" else 0.00027)
    assert reply.cost == create_model(settings).price(1000, 200)
    (request,) = server.requests
    assert (request.api, request.prompt, request.body["temperature"]) == (api, "the question", 0)
    assert "be brief" in json.dumps(request.body)
    assert 77 in request.body.values()


def test_cost_is_unknown_without_a_price_or_token_counts(server):
    assert send_request(server.build_settings()).cost is None
    assert create_model(server.build_settings()).price(1, 1) is None
    assert send_request(server.build_settings(input_price=1, output_price=2)).cost == pytest.approx(20e-6)
    server.set_script(MockReply("uncounted", input_tokens=0, output_tokens=0))
    assert send_request(server.build_settings("chat", "gpt-4o-mini")).cost is None


@parametrize_api
def test_schema_is_sent_natively_and_connection_is_reused(server, api):
    schema = Points.model_json_schema()
    original_schema = copy.deepcopy(schema)
    server.set_script({"points": ["a"]})
    requests = [
        build_request(schema=schema, system="first"),
        build_request(schema=schema, system="second"),
        build_request(),
    ]
    replies = send_requests(server.build_settings(api, MODEL_NAMES[api]), requests)
    assert json.loads(replies[0].text) == {"points": ["a"]}
    first_request, second_request, text_request = server.requests
    assert first_request.schema == second_request.schema
    assert "points" in first_request.schema["properties"]
    assert "second" in json.dumps(second_request.body)
    assert text_request.schema is None
    assert schema == original_schema
    assert first_request.client_port == second_request.client_port == text_request.client_port


def test_schema_with_dict_field_is_sent_to_anthropic_as_a_tool(server):
    server.set_script({"counts": {"a": 1}})
    reply = send_request(
        server.build_settings("anthropic", MODEL_NAMES["anthropic"]), build_request(schema=Counts.model_json_schema())
    )
    assert json.loads(reply.text) == {"counts": {"a": 1}}
    counts = server.requests[0].body["tools"][0]["input_schema"]["properties"]["counts"]
    assert counts["additionalProperties"] == {"type": "integer"}


@parametrize_api
def test_conversation_with_files_is_sent(server, api):
    image, pdf = File(b"\x89PNG pixels", "image/png"), File(b"%PDF-1.7 pages", "application/pdf")
    messages = (Message("user", ("look", image, pdf)), Message("assistant", ("",)), Message("user", ("again",)))
    assert send_request(server.build_settings(api, MODEL_NAMES[api]), Request(messages)).text == "hello"
    (request,) = server.requests
    assert [message["role"] for message in request.messages] == ["user", "assistant", "user"]
    assert all(base64.b64encode(file.data).decode() in json.dumps(request.body) for file in (image, pdf))


def test_unsupported_file_type_is_not_sent(server):
    error = send_request(server.build_settings("anthropic"), build_request("look", File(b"PK", "application/zip")))
    assert (error.category, server.requests) == ("invalid_request", [])


@parametrize_api
@pytest.mark.parametrize("finish", ["truncated", "refused"])
def test_reply_reports_its_finish_reason(server, api, finish):
    server.set_script(MockReply('{"points": ["a', finish=finish))
    reply = send_request(server.build_settings(api, MODEL_NAMES[api]), build_request(schema=Points.model_json_schema()))
    assert (reply.finish, reply.output_tokens) == (finish, 5)


def test_effort_is_sent_only_when_set(server):
    send_request(server.build_settings())
    send_request(server.build_settings(effort="high"))
    send_request(server.build_settings("responses", "gpt-5.4", effort="low"))
    send_request(server.build_settings("anthropic", "claude-haiku-4-5", effort="low"))
    default_body, chat_body, responses_body, anthropic_body = (request.body for request in server.requests)
    assert "reasoning_effort" not in default_body
    assert (chat_body["reasoning_effort"], responses_body["reasoning"]["effort"]) == ("high", "low")
    assert responses_body["store"] is False
    assert anthropic_body["thinking"]["type"] == "enabled"


ERROR_CASES = [
    (build_rate_limit_error(), "rate_limit"),
    (loopback.QUOTA_EXHAUSTED, "blocked"),
    (build_error(429, "You exceeded your current quota."), "blocked"),
    (build_error(429, "You exceeded your current quota. Please retry in 21.5s."), "rate_limit"),
    (loopback.BAD_KEY, "blocked"),
    (build_error(400, "Your credit balance is too low to access the API."), "blocked"),
    (build_error(400, "API key not valid. Please pass a valid API key."), "blocked"),
    (build_error(404, "The model does not exist", code="model_not_found"), "blocked"),
    (build_error(403, "Not for this project"), "blocked"),
    (build_error(400, "Unsupported value: 'reasoning_effort' does not support 'max'"), "blocked"),
    (MockResponse(307, "", {"Location": "/elsewhere/messages"}), "blocked"),
    (build_error(400, "messages: wrong"), "invalid_request"),
    (build_error(400, "Too many tokens", code="context_length_exceeded"), "invalid_request"),
    (
        build_error(429, "Request too large for gpt-4o on tokens per min: Limit 30000, Requested 50000"),
        "invalid_request",
    ),
    (build_error(400, "Failed to generate JSON", code="json_validate_failed"), "malformed"),
    (build_error(400, "Filtered", code="content_filter"), "refused"),
    (build_error(500), "transient"),
    (build_error(529, "Overloaded", code="overloaded_error"), "transient"),
    (MockResponse(502, "<html>Bad gateway</html>"), "transient"),
    (build_error(408), "transient"),
    (RESET, "transient"),
    (loopback.ERROR_IN_200, "transient"),
    (loopback.NO_CHOICES, "transient"),
    (MockResponse(200, {"error": {"message": "Slow down", "code": 429}}), "rate_limit"),
    (MockResponse(200, {"error": {"message": "Slow down", "code": "rate_limit_exceeded"}}), "rate_limit"),
    (MockResponse(200, {"error": {"message": "No more", "code": "insufficient_quota"}}), "blocked"),
    (MockResponse(200, "<html>Sign in to this network</html>"), "transient"),
    (MockResponse(200, '{"id": "cut', {"Content-Type": "application/json"}), "transient"),
    (MockResponse(200, {}), "transient"),
    (MockResponse(200, []), "transient"),
]


@parametrize_api
def test_error_response_is_classified_and_not_retried_by_the_sdk(server, api):
    server.set_script(*(response for response, _ in ERROR_CASES), "success")
    *errors, reply = send_requests(
        server.build_settings(api, MODEL_NAMES[api]), [build_request()] * (len(ERROR_CASES) + 1)
    )
    actual = [(response, error.category) for (response, _), error in zip(ERROR_CASES, errors, strict=True)]
    assert actual == ERROR_CASES
    assert (reply.text, len(server.requests)) == ("success", len(ERROR_CASES) + 1)


@parametrize_api
def test_classified_error_has_a_code_and_a_hint(server, api):
    responses_by_code = {
        "quota_exhausted": loopback.QUOTA_EXHAUSTED,
        "invalid_api_key": loopback.BAD_KEY,
        "model_not_found": build_error(404),
        "access_denied": build_error(405),
        "prompt_too_long": build_error(413),
        "redirected": MockResponse(307, "", {"Location": "/elsewhere/messages"}),
    }
    server.set_script(*responses_by_code.values())
    errors = send_requests(server.build_settings(api, MODEL_NAMES[api]), [build_request()] * len(responses_by_code))
    assert [error.code for error in errors] == list(responses_by_code)
    assert [str(error) for error in errors] == [f"{error.message} {error.hint}" for error in errors]


def test_model_error_without_a_code_uses_its_category():
    error = ModelError("rate_limit", "Slow down.", retry_after=30)
    assert (error.code, error.hint, error.reason, str(error)) == ("rate_limit", None, "Slow down.", "Slow down.")


@parametrize_api
def test_retry_delay_is_read_from_headers_and_body(server, api):
    cases = [
        (build_rate_limit_error(7), 7),
        (build_error(429, headers={"retry-after-ms": "250", "Retry-After": "1"}), 0.25),
        (
            build_error(
                503, headers={"Retry-After": formatdate(1030, usegmt=True), "Date": formatdate(1000, usegmt=True)}
            ),
            30,
        ),
        (build_error(429, "Please try again in 1m2.5s. See the docs."), 62.5),
        (build_error(429, "Please try again in 120ms."), 0.12),
        (build_error(429, "Please retry after 9 seconds."), 9),
        (MockResponse(429, {"error": {"message": "Slow", "details": [{"retryDelay": "13s"}]}}), 13),
        *(
            (build_rate_limit_error(invalid_value), None)
            for invalid_value in ("soon", -5, "nan", "inf", 10**12, formatdate(0))
        ),
    ]
    server.set_script(*(response for response, _ in cases))
    errors = send_requests(server.build_settings(api, MODEL_NAMES[api]), [build_request()] * len(cases))
    assert [error.retry_after for error in errors] == [delay for _, delay in cases]


@parametrize_api
def test_echoed_api_key_is_redacted_from_the_traceback(server, api, monkeypatch):
    monkeypatch.setenv("GATEWAY", API_KEY + "\n")
    server.set_script(
        lambda request: build_error(401, f"Rejected: {request.headers}"),
        MockResponse(200, f"<p>{API_KEY}"),
        MockResponse(500, "x" * 575 + API_KEY),
    )
    errors = send_requests(server.build_settings(api, api_key_env="GATEWAY"), [build_request()] * 3)
    assert API_KEY in str(server.requests[0].headers)
    assert all(API_KEY[:12] not in "".join(traceback.format_exception(error)) for error in errors)
    assert errors[0].code == "invalid_api_key"
    assert "export GATEWAY=" in errors[0].hint


@parametrize_api
def test_default_api_key_is_not_sent_to_a_configured_base_url(server, api, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    send_request(server.build_settings(api).model)
    send_request(server.build_settings(api))
    assert [API_KEY in str(request.headers) for request in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("model", "expected_code", "expected_hint"),
    [
        ("anthropic:claude-haiku-4-5", "missing_environment_variable", "export ANTHROPIC_API_KEY="),
        ("openai:gpt-5", "missing_environment_variable", "export OPENAI_API_KEY="),
        ({"model": "openai:gpt-5", "api_key_env": "UNSET_KEY"}, "missing_api_key", "export UNSET_KEY="),
        ("groq:llama", "missing_dependency", "pip install 'pydantic-ai-slim[groq]'"),
        ("antropic:claude", "unknown_provider", "anthropic:claude"),
    ],
)
def test_invalid_setup_is_blocked_with_a_hint(model, expected_code, expected_hint, monkeypatch):
    for name in LoopbackServer().env:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setitem(sys.modules, "groq", None)
    with pytest.raises(ModelError) as exc_info:
        asyncio.run(create_model(model).prepare())
    assert (exc_info.value.category, exc_info.value.code) == ("blocked", expected_code)
    assert expected_hint in exc_info.value.hint


@pytest.mark.parametrize("provider", ["ollama", "vllm", "litellm", "azure", "gateway/openai", "gateway/anthropic"])
def test_sdk_retries_are_disabled_for_other_providers(server, provider):
    server.set_script(build_error(503), {"points": []})
    request = build_request(schema=Points.model_json_schema())
    error, reply = send_requests({"model": f"{provider}:some-model", "base_url": f"{server.url}/v1"}, [request] * 2)
    assert error.category == "transient", error
    assert (json.loads(reply.text), len(server.requests)) == ({"points": []}, 2)


def test_cancellation_closes_the_connection(server):
    server.set_script(HANG, "next")

    async def main():
        model = create_model(server.build_settings())
        task = asyncio.create_task(model.complete(build_request()))
        await asyncio.to_thread(wait_until, lambda: server.in_flight, description="the request")
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: not server.in_flight, description="the connection to close")
        reply = await model.complete(build_request())
        await model.close()
        return reply.text

    assert asyncio.run(main()) == "next"


def test_creating_and_pricing_a_model_imports_no_sdk():
    code = (
        "import sys; from gatewright.models.providers import create_model;"
        "assert create_model('anthropic:claude-haiku-4-5').price(10**6, 0) == 1;"
        "assert create_model('bedrock:x').retry_factor > 1;"
        "assert not {'openai', 'anthropic', 'pydantic_ai', 'aiohttp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
