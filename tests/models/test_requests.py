"""An ordinary contract and token limit make a valid request for every provider."""

import datetime
import enum
import json
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl
from pydantic import create_model as create_contract

from gatewright.models.providers import create_model
from gatewright.models.schemas import iterate_subschemas
from tests.models.factories import Letter, Note, build_chat_response, build_request
from tests.models.helpers import run_node, send_request, send_requests
from tests.models.loopback import MockReply, build_error

pytestmark = pytest.mark.real_models
MODEL_NAMES = {"chat": "qwen3", "responses": "gpt-5.4", "anthropic": "claude-haiku-4-5"}
ManyUnions = create_contract("ManyUnions", **{f"field_{index}": (str | None, ...) for index in range(17)})
ManyDefaults = create_contract("ManyDefaults", **{f"field_{index}": (str, "") for index in range(25)})


class Tree(BaseModel):
    name: str
    children: list[Tree] = []


class Untyped(BaseModel):
    value: Any


class Extensible(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str


class Priority(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Refund(BaseModel):
    kind: Literal["refund"] = "refund"
    amount: int = 5


class Exchange(BaseModel):
    kind: Literal["exchange"] = "exchange"
    amount: int | None = 1


class Triage(BaseModel):
    summary: str = Field(description="One sentence for the manager.")
    priority: Priority = Priority.LOW
    labels: set[str] = Field(default_factory=lambda: {"new"})
    owner: str | None = "desk"
    actions: list[Annotated[Refund | Exchange, Field(discriminator="kind")]] = []


class Invoice(BaseModel):
    total: Decimal
    due: datetime.date
    link: HttpUrl
    page_range: tuple[int, int]


@pytest.mark.parametrize(
    ("contract", "answer"),
    [
        (ManyUnions, dict.fromkeys(ManyUnions.model_fields)),
        (ManyDefaults, {"field_3": "x"}),
        (Tree, {"name": "a", "children": [{"name": "b"}]}),
        (Untyped, {"value": [1]}),
        (Extensible, {"name": "a", "other": 1}),
    ],
)
def test_contract_beyond_the_native_limits_is_sent_to_anthropic_as_a_tool(server, contract, answer):
    server.set_script(answer)
    outcome = run_node(server.build_settings("anthropic", "claude-haiku-4-5"), contract)
    (request,) = server.requests
    (tool,) = request.body["tools"]
    assert outcome == contract.model_validate(answer)
    assert (request.schema, tool["input_schema"]["type"], tool.get("strict", False)) == (None, "object", False)


@pytest.mark.parametrize("effort", [None, "low"])
@pytest.mark.parametrize("api", MODEL_NAMES)
def test_ordinary_contracts_are_sent_to_every_provider(server, api, effort):
    requests = [
        build_request(schema=contract.model_json_schema()) for contract in (Invoice, Triage, Tree, Untyped, ManyUnions)
    ]
    server.set_script("{}")
    replies = send_requests(server.build_settings(api, MODEL_NAMES[api], effort=effort), requests)
    assert [reply.text for reply in replies] == ["{}"] * len(requests)
    for request, received_request in zip(requests, server.requests, strict=True):
        assert all(name in json.dumps(received_request.body) for name in request.schema.get("properties", ["children"]))


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("anthropic", "The compiled grammar is too large, which would cause performance issues."),
        ("responses", "Invalid schema for response_format 'answer': regex is not supported."),
        ("chat", "This response_format type is unavailable now"),
    ],
)
def test_rejected_native_schema_is_retried_as_a_tool(server, api, message):
    server.set_script(lambda request: build_error(400, message) if request.schema else {"note": "ok"})
    assert run_node(server.build_settings(api, MODEL_NAMES[api]), Note) == Note(note="ok")
    assert [request.tools for request in server.requests] == [[], ["answer"]]


def test_schema_that_every_mode_rejects_is_an_invalid_request(server):
    server.set_script(build_error(400, "Invalid schema"))
    assert (run_node(server.build_settings(), Note).category, len(server.requests)) == ("invalid_request", 3)


def test_long_prompt_does_not_change_the_output_mode(server):
    server.set_script(build_error(400, "Please reduce the length of the messages or response_format."))
    assert (run_node(server.build_settings(), Note).category, len(server.requests)) == ("invalid_request", 1)


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("contract", "answer", "expected"),
    [
        (
            Triage,
            dict.fromkeys(Triage.model_fields)
            | {"summary": "s", "actions": [{"kind": kind, "amount": None} for kind in ("refund", "exchange")]},
            Triage(summary="s", owner=None, actions=[Refund(amount=5), Exchange(amount=None)]),
        ),
        (Tree, {"name": "a", "children": [{"name": "b", "children": None}]}, Tree(name="a", children=[Tree(name="b")])),
    ],
)
def test_defaults_are_strict_on_openai_and_restored(server, api, contract, answer, expected):
    server.set_script(answer)
    assert run_node(server.build_settings(api, "gpt-5.4"), contract) == expected
    (request,) = server.requests
    output_format = request.body["text"]["format"] if api == "responses" else request.body["response_format"]
    assert output_format.get("json_schema", output_format)["strict"] is True
    for node in iterate_subschemas(request.schema):
        assert node.keys().isdisjoint({"default", "oneOf", "uniqueItems"})
        if node.get("type") == "object":
            assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)


@pytest.mark.parametrize("provider", ["openai-chat", "ollama", "vllm"])
def test_compatible_server_gets_the_field_descriptions_in_one_system_message(server, provider):
    settings = {"model": f"{provider}:some-model", "base_url": f"{server.url}/v1"}
    send_request(settings, build_request(schema=Triage.model_json_schema(), system="Be brief."))
    (request,) = server.requests
    system, user = request.messages
    assert "Be brief." in system["content"]
    assert "One sentence for the manager." in system["content"]
    assert (user["content"], "summary" in request.schema["properties"]) == ("hi", True)


@pytest.mark.parametrize(("name", "field"), [("llama3.1:8b", "max_tokens"), ("gpt-5.4", "max_completion_tokens")])
def test_token_limit_is_in_the_field_that_the_server_supports(server, name, field):
    send_request(server.build_settings("chat", name), build_request(max_tokens=300))
    assert {key: value for key, value in server.requests[0].body.items() if "tokens" in key} == {field: 300}


def test_gateway_that_rejects_max_tokens_gets_max_completion_tokens(server):
    message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    server.set_script(lambda request: build_error(400, message) if "max_tokens" in request.body else "Hello")
    assert run_node(server.build_settings("chat", "alias"), Letter, max_tokens=300) == "Hello"
    assert server.requests[1].body["max_completion_tokens"] == 300


@pytest.mark.parametrize("effort", ["minimal", "low", "medium", "high", "max"])
def test_token_limit_is_above_anthropics_thinking_budget(server, effort):
    settings = server.build_settings("anthropic", "claude-haiku-4-5", effort=effort)
    assert send_request(settings, build_request(max_tokens=300)).finish == "stop"
    body = server.requests[0].body
    assert body["max_tokens"] >= body["thinking"]["budget_tokens"] + 300
    assert body["max_tokens"] == create_model(settings).get_output_limit(300)


@pytest.mark.parametrize(
    ("api", "name", "effort", "expected_limit"),
    [
        ("responses", "gpt-5.4", None, 300),
        ("responses", "gpt-5.4", "high", 33_068),
        ("responses", "gpt-6-luna", None, 16_684),
        ("responses", "gpt-6-luna", "none", 300),
        ("anthropic", "claude-sonnet-5-5", None, 16_684),
    ],
)
def test_token_limit_reserves_thinking_tokens_only_if_the_model_thinks(server, api, name, effort, expected_limit):
    send_request(server.build_settings(api, name, effort=effort), build_request(max_tokens=300))
    body = server.requests[0].body
    assert body.get("max_output_tokens", body.get("max_tokens")) == expected_limit


@pytest.mark.parametrize(
    "truncated_thinking",
    [build_chat_response("", "length", message={"reasoning": "Hm"}), MockReply("<think>Hm", finish="truncated")],
)
def test_unknown_model_that_thinks_is_retried_with_thinking_tokens(server, truncated_thinking):
    server.set_script(truncated_thinking, "Hello")
    assert run_node(server.build_settings(), Letter, max_tokens=300) == "Hello"
    assert [request.body["max_tokens"] for request in server.requests] == [300, 16_684]
    server.set_script(truncated_thinking)
    assert run_node(server.build_settings(), Letter, max_tokens=300).category == "truncated"
