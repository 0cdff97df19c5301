"""Tokens and cost come from everything that the provider reports, and an unknown cost is never zero."""

import pytest

from gatewright.models.protocol import BilledUsage
from tests.models.factories import (
    DEFAULT_CHAT_USAGE,
    build_anthropic_response,
    build_chat_response,
    build_request,
    build_responses_response,
)
from tests.models.helpers import send_request, send_requests
from tests.models.loopback import RESET, LoopbackServer, MockResponse, build_error

PRICES = {"input_price": 1, "output_price": 2}
REASONING_DETAILS = {"completion_tokens_details": {"reasoning_tokens": 2000}}


@pytest.mark.parametrize(
    "usage", [None, {}, {"prompt_tokens": 100}, {"completion_tokens": 10}, {"total_tokens": 110}], ids=str
)
def test_missing_token_count_gives_unknown_cost(server, usage):
    server.set_script(build_chat_response("Hello", usage=usage))
    reply = send_request(server.build_settings(**PRICES))
    assert (reply.text, reply.has_usage, reply.cost) == ("Hello", False, None)
    assert send_request(server.build_settings(input_price=0, output_price=0)).cost == 0


@pytest.mark.parametrize(
    ("api", "usage"),
    [
        ("chat", DEFAULT_CHAT_USAGE | {"total_tokens": 2110} | REASONING_DETAILS),
        ("chat", DEFAULT_CHAT_USAGE | {"total_tokens": 2110}),
        ("chat", DEFAULT_CHAT_USAGE | REASONING_DETAILS),
        ("chat", DEFAULT_CHAT_USAGE | {"reasoning_tokens": 2000}),
        ("chat", {"prompt_tokens": 100, "completion_tokens": 2010, "total_tokens": 2110} | REASONING_DETAILS),
        ("chat", {"prompt_tokens": None, "completion_tokens": 2010, "total_tokens": 2110}),
        ("responses", {"input_tokens": 100, "output_tokens": 10, "total_tokens": 2110}),
    ],
    ids=str,
)
def test_reasoning_tokens_are_counted_once(server, api, usage):
    build_response = build_chat_response if api == "chat" else build_responses_response
    server.set_script(build_response("Hello", usage=usage))
    reply = send_request(server.build_settings(api, "gpt-5.4"))
    assert (reply.input_tokens, reply.output_tokens, reply.has_usage) == (100, 2010, True)
    assert reply.cost == pytest.approx((100 * 2.5 + 2010 * 15) / 1e6)


@pytest.mark.parametrize(
    ("api", "response"),
    [
        ("anthropic", build_anthropic_response("{", "schema_enforcement_failed")),
        ("chat", build_chat_response("Half", "error")),
        ("chat", build_chat_response("", choices=[])),
        ("chat", MockResponse(500, {"error": {"message": "Upstream failed"}, "usage": DEFAULT_CHAT_USAGE})),
        ("responses", build_responses_response("Half", "failed", error={"code": "server_error", "message": "Failed"})),
    ],
)
def test_failed_reply_is_billed_its_reported_usage(server, api, response):
    server.set_script(response)
    error = send_request(server.build_settings(api, **PRICES), build_request(max_tokens=500))
    assert (error.category, error.usage) == ("transient", BilledUsage(100, 10, pytest.approx(120e-6)))


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_failure_without_usage_is_unknown_only_if_it_may_be_billed(server, api):
    cases = [
        (build_error(503), 503, None),
        (build_error(400), 400, None),
        (MockResponse(200, {"error": {"message": "Slow down", "code": 429}}), 429, None),
        (MockResponse(200, {"error": {"message": "Upstream timed out", "code": 504}}), 504, BilledUsage()),
        (MockResponse(200, '{"id": "cut', {"Content-Type": "application/json"}), 200, BilledUsage()),
        (build_error(400, "Failed to generate JSON", code="json_validate_failed"), 400, BilledUsage()),
        (RESET, None, BilledUsage()),
    ]
    server.set_script(*(response for response, _, _ in cases))
    errors = send_requests(server.build_settings(api, **PRICES), [build_request(max_tokens=500)] * len(cases))
    assert [(error.status, error.usage) for error in errors] == [case[1:] for case in cases]


@pytest.mark.parametrize("api", ["chat", "anthropic"])
def test_refused_connection_is_not_billed(api):
    with LoopbackServer() as stopped_server:
        settings = stopped_server.build_settings(api, **PRICES)
    error = send_request(settings)
    assert (error.category, error.usage) == ("transient", None)


@pytest.mark.parametrize(("tier", "factor"), [("default", 1), ("priority", 2), ("flex", 0.5)])
def test_service_tier_selects_the_price(server, tier, factor):
    server.set_script(build_chat_response("Hi", service_tier=tier), build_responses_response("Hi", service_tier=tier))
    costs = [send_request(server.build_settings(api, "gpt-5.4")).cost for api in ("chat", "responses")]
    assert costs == pytest.approx([factor * (100 * 2.5 + 10 * 15) / 1e6] * 2)


def test_premium_tier_without_a_listed_price_is_unknown(server):
    server.set_script(build_chat_response("Hi"), build_chat_response("Hi", service_tier="priority"))
    standard_reply, priority_reply = send_requests(server.build_settings("chat", "gpt-oss-20b"), [build_request()] * 2)
    assert standard_reply.cost > 0
    assert priority_reply.cost is None


def test_cached_tokens_have_their_own_price(server):
    chat_usage = DEFAULT_CHAT_USAGE | {"prompt_tokens_details": {"cached_tokens": 80}}
    usage = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 1000}
    usage["cache_creation_input_tokens"] = 200
    server.set_script(build_chat_response("Hi", usage=chat_usage), build_anthropic_response("Hi", usage=usage))
    assert send_request(server.build_settings("chat", "gpt-5.4")).cost == pytest.approx(
        (20 * 2.5 + 80 * 0.25 + 10 * 15) / 1e6
    )
    reply = send_request(server.build_settings("anthropic", "claude-haiku-4-5"), build_request(max_tokens=500))
    assert (reply.input_tokens, reply.cost) == (1300, pytest.approx((100 + 1000 * 0.1 + 200 * 1.25 + 10 * 5) / 1e6))


@pytest.mark.parametrize("provider", ["openai-chat", "openrouter"])
@pytest.mark.parametrize(
    "cost_fields", [{"cost": 0.25}, {"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}]
)
def test_cost_that_a_gateway_reports_is_used(server, provider, cost_fields):
    server.set_script(build_chat_response("Hi", usage=DEFAULT_CHAT_USAGE | cost_fields, provider="OpenAI"))
    settings = {"model": f"{provider}:openai/gpt-5.4", "base_url": f"{server.url}/v1", **PRICES}
    assert send_request(settings).cost == pytest.approx(0.25)
