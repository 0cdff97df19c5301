"""A reply is accepted only if it is complete, and its thinking is never output."""

import json

import pytest

from gatewright.models.protocol import BilledUsage
from tests.models.factories import (
    Letter,
    Note,
    build_anthropic_response,
    build_chat_response,
    build_output_message,
    build_request,
    build_responses_response,
)
from tests.models.helpers import run_node, send_request
from tests.models.loopback import MockReply, MockResponse

pytestmark = pytest.mark.real_models
PARTIAL_TEXT = "Dear Ann, we will ref"
NULL_COUNTS = {"prompt_tokens": None, "completion_tokens": None, "total_tokens": None}


@pytest.mark.parametrize(
    ("api", "response", "category"),
    [
        ("chat", build_chat_response(PARTIAL_TEXT, "error"), "transient"),
        ("chat", build_chat_response(PARTIAL_TEXT, "abort"), "transient"),
        ("chat", build_chat_response(PARTIAL_TEXT, "insufficient_system_resource"), "transient"),
        ("chat", build_chat_response(PARTIAL_TEXT, "model_length"), "truncated"),
        ("chat", build_chat_response(PARTIAL_TEXT, "MAX_TOKENS"), "truncated"),
        ("chat", build_chat_response(PARTIAL_TEXT, "sensitive"), "refused"),
        ("responses", build_responses_response(PARTIAL_TEXT, "incomplete"), "truncated"),
        (
            "responses",
            build_responses_response(PARTIAL_TEXT, "incomplete", incomplete_details={"reason": "new"}),
            "truncated",
        ),
        (
            "responses",
            build_responses_response("", output=[build_output_message(PARTIAL_TEXT, status="incomplete")]),
            "truncated",
        ),
        ("responses", build_responses_response(PARTIAL_TEXT, "in_progress"), "transient"),
        ("responses", build_responses_response(PARTIAL_TEXT, "cancelled"), "transient"),
        ("anthropic", build_anthropic_response(PARTIAL_TEXT, None), "transient"),
        ("anthropic", build_anthropic_response(PARTIAL_TEXT, "pause_turn"), "transient"),
        ("anthropic", build_anthropic_response(PARTIAL_TEXT, "server_timeout"), "transient"),
    ],
)
def test_incomplete_reply_fails_the_run(server, api, response, category):
    server.set_script(response)
    outcome = run_node(server.build_settings(api), Letter, max_tokens=500)
    assert outcome.category == category


@pytest.mark.parametrize("last_events", [[], [{"type": "error", "error": {"type": "overloaded_error"}}]])
def test_interrupted_stream_is_transient_with_unknown_cost(server, last_events):
    events = [
        {"type": "message_start", "message": build_anthropic_response("", None).body | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": PARTIAL_TEXT}},
        *last_events,
    ]
    stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    server.set_script(MockResponse(200, stream, {"Content-Type": "text/event-stream"}))
    error = send_request(server.build_settings("anthropic", "claude-haiku-4-5"))
    assert (error.category, error.usage) == ("transient", BilledUsage(0, 0, None))


@pytest.mark.parametrize(
    ("api", "response"),
    [
        ("chat", build_chat_response("Whole.", "")),
        ("chat", build_chat_response("Whole.", None)),
        ("chat", build_chat_response("Whole.", "eos")),
        ("chat", build_chat_response("Whole.", usage=NULL_COUNTS)),
        ("chat", build_chat_response("Whole.", id=None, model=None, object="", created=None, message={"role": None})),
        ("responses", build_responses_response("Whole.", None)),
        ("responses", build_responses_response("Whole.", usage={"input_tokens": None, "output_tokens": None})),
        ("anthropic", build_anthropic_response("Whole.", usage=None)),
    ],
)
def test_complete_reply_with_irregular_fields_takes_one_call(server, api, response):
    server.set_script(response)
    outcome = run_node(server.build_settings(api), Letter, max_tokens=500)
    assert (outcome, len(server.requests)) == ("Whole.", 1)


def test_reply_at_the_token_limit_without_finish_reason_is_truncated(server):
    server.set_script(build_chat_response(PARTIAL_TEXT, ""))
    assert send_request(server.build_settings(), build_request(max_tokens=10)).finish == "truncated"


def test_unclosed_thinking_is_not_the_answer(server):
    server.set_script('<think>Maybe {"note": "refund"}, but no')
    outcome = run_node(server.build_settings(), Note)
    assert outcome.category == "malformed"


@pytest.mark.parametrize("note", ["The widget shows a <think> tag", "Use <think>x</think> or </think>."])
def test_thinking_tag_in_a_json_string_is_unchanged(server, note):
    server.set_script(f"<think>hm</think>\n{json.dumps({'note': note})}")
    assert run_node(server.build_settings(), Note) == Note(note=note)


def test_commentary_is_not_output(server):
    output = [build_output_message("Let me see.", phase="commentary"), build_output_message("Dear Ann")]
    server.set_script(build_responses_response("", output=output))
    assert run_node(server.build_settings("responses"), Letter) == "Dear Ann"


def test_answer_in_reasoning_content_names_the_cause(server):
    server.set_script(build_chat_response("", message={"reasoning_content": '{"note": "refund"}'}))
    outcome = run_node(server.build_settings(), Note)
    assert outcome.category == "malformed"
    assert "reasoning_content" in outcome.reason


@pytest.mark.parametrize("prompt", ["word " * 40_000, "退款申请已收到" * 6000], ids=["english", "chinese"])
def test_prompt_that_the_server_truncated_is_an_invalid_request(server, prompt):
    server.set_script(MockReply("A summary.", input_tokens=4096))
    error = send_request(server.build_settings(input_price=1, output_price=0), build_request(prompt))
    assert (error.category, error.usage) == ("invalid_request", BilledUsage(4096, 5, pytest.approx(0.004096)))
    assert error.code == "prompt_truncated"
    assert "OLLAMA_CONTEXT_LENGTH" in error.hint


def test_prompt_with_few_tokens_per_character_is_accepted(server):
    server.set_script(MockReply("A summary.", input_tokens=1500))
    assert (
        send_request(server.build_settings(), build_request(("word" + " " * 80 + "-" * 80 + "\n") * 500)).finish
        == "stop"
    )
