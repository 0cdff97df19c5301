import json
from datetime import date
from decimal import Decimal
from typing import NewType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import gatewright as gw
from gatewright.patterns.tool_loop import exit_of, tool_loop
from gatewright.testing import ScriptedModel
from tests.models.loopback import LoopbackServer
from tests.patterns.factories import build_action


class Request(BaseModel):
    text: str


class Reply(BaseModel):
    text: str


class Order(BaseModel):
    order_id: int


class Bill(BaseModel):
    amount: Decimal
    day: date


class Refund(BaseModel):
    """Pay an amount back."""

    amount: int


@gw.node
def get_bill(order: Order, context: gw.Context) -> Bill:
    """Look up an order's bill."""
    context.resources["tool_calls"].append(order.order_id)
    if order.order_id in context.resources["failing_orders"]:
        raise KeyError(order.order_id)
    return Bill(amount=Decimal("9.50"), day=date(2026, 4, 3))


@gw.gate
def check_reply(reply: Reply) -> gw.Accept | gw.Reject | gw.Unsure:
    return {"reject": gw.Reject("Too curt."), "unsure": gw.Unsure("Ambiguous.")}.get(reply.text, gw.Accept())


@gw.gate
def check_amount(refund: Refund) -> gw.Accept | gw.Reject:
    return gw.Accept() if refund.amount <= 50 else gw.Reject("Over the limit.")


@gw.effect
def pay(refund: gw.Accepted[Refund], key: gw.Key, context: gw.Context) -> None:
    context.resources["tool_calls"].append((refund.value.amount, key))


@gw.effect
def pay_without_gate(refund: Refund, key: gw.Key) -> None: ...


@gw.node
def decline(refund: gw.Rejected[Refund]) -> gw.Stop:
    return gw.Stop(refund.reason)


def build_bill_call(order_id):
    return build_action("get_bill", {"order_id": order_id})


def build_answer(text="Done."):
    return build_action("answer", {"text": text})


def build_agent(tools=(get_bill,), name="agent", **options):
    return tool_loop(name, input=Request, output=Reply, tools=tools, **options)


def build_refund_tool(gate=check_amount, effect=pay):
    graph = gw.Graph("refund", input=Refund)
    graph.chain(gw.START, gate)
    graph.branch(gate, accept=effect, reject=decline)
    graph.chain(effect, gw.END)
    graph.chain(decline, gw.END)
    return graph


def create_resources(failing_orders=()):
    return {"tool_calls": [], "failing_orders": list(failing_orders)}


REQUEST = Request(text="Help")
AGENT = build_agent(budget=4, check=check_reply)
REFUND_AGENT = build_agent([get_bill, build_refund_tool()])


def run_agent(*replies, graph=AGENT, failing_orders=()):
    """Return the run, the calls that the tools recorded, and the model requests."""
    model = ScriptedModel(replies)
    resources = create_resources(failing_orders)
    with gw.Engine(None, models=model, resources=resources) as engine:
        return engine.run(graph, REQUEST), resources["tool_calls"], model.requests


def test_requests_include_tool_descriptions_and_results():
    run, tool_calls, requests = run_agent(build_bill_call(7), build_answer())
    assert (exit_of(run), run.node, run.output, run.calls) == ("answered", "answered", Reply(text="Done."), 2)
    assert tool_calls == [7]
    assert "- get_bill: Look up an order's bill." in requests[0].system
    result_json = '{"amount":"9.50","day":"2026-04-03"}'
    assert requests[1].prompt == f'{requests[0].prompt}\n\nYou called get_bill({{"order_id": 7}}):\n{result_json}'


@pytest.mark.parametrize(
    ("replies", "expected_exit", "expected_tool_calls"),
    [
        ([build_action("refuse", {"reason": "Not ours."})], "refused", []),
        ([*map(build_bill_call, [1, 1])], "repeated_call", [1]),
        ([*map(build_bill_call, [1, 2, 1, 2])], "repeated_call", [1, 2, 1]),
        ([*map(build_bill_call, [1, 2, 1, 3]), build_answer()], "answered", [1, 2, 1, 3]),
        ([*map(build_bill_call, range(5))], "budget", [0, 1, 2, 3]),
        ([*map(build_bill_call, [1, 404])], "tool_error", [1, 404]),
        ([build_answer("reject"), build_answer()], "answered", []),
        ([build_answer("reject"), build_answer("reject")], "refused", []),
        ([build_answer("reject"), build_action("refuse", {"reason": "I cannot."})], "refused", []),
        ([build_answer("unsure")], "refused", []),
    ],
)
def test_exit_of_names_each_exit(replies, expected_exit, expected_tool_calls):
    run, tool_calls, _ = run_agent(*replies, failing_orders=[404])
    assert (exit_of(run), run.node, run.calls) == (expected_exit, expected_exit, len(replies))
    assert tool_calls == expected_tool_calls
    assert (run.status, run.output) == (
        ("done", Reply(text="Done.")) if expected_exit == "answered" else ("stopped", None)
    )


def test_prompts_report_spent_budget_and_rejection():
    run, _, requests = run_agent(*map(build_bill_call, range(4)), build_answer("reject"), build_answer())
    assert ["No tool calls are left" in request.prompt for request in requests[3:5]] == [False, True]
    assert "was rejected: Too curt." in requests[5].prompt
    assert run.calls == AGENT.check().calls.max == 6


@settings(max_examples=25)
@given(st.lists(st.integers(0, 2), min_size=5, max_size=5))
def test_loop_without_answer_stops_within_budget(order_ids):
    run, tool_calls, _ = run_agent(*map(build_bill_call, order_ids))
    assert exit_of(run) in ("budget", "repeated_call")
    assert tool_calls == order_ids[: run.calls - 1]
    assert len(tool_calls) <= 4


@pytest.mark.parametrize("invalid_reply", [build_action("shell", {"order_id": 1}), build_bill_call("seven")])
def test_unknown_tool_or_invalid_input_runs_no_tool(invalid_reply):
    run, tool_calls, _ = run_agent(invalid_reply, build_answer())
    assert (run.status, tool_calls) == ("done", [])
    run, tool_calls, _ = run_agent(invalid_reply, invalid_reply)
    assert (run.status, exit_of(run), tool_calls) == ("failed", None, [])


def test_resume_skips_recorded_tool_and_model_calls(db):
    resources = create_resources()
    with gw.Engine(db, models=ScriptedModel([build_bill_call(1), build_bill_call(2)]), resources=resources) as engine:
        assert engine.run(AGENT, REQUEST, id="a", budget=gw.Budget(calls=2)).status == "paused"
    with gw.Engine(db, models=ScriptedModel([build_bill_call(2)]), resources=resources) as engine:
        run = engine.run(AGENT, REQUEST, id="a", budget=gw.Budget(calls=9))
    assert (exit_of(run), run.calls, resources["tool_calls"]) == ("repeated_call", 3, [1, 2])


def test_tool_error_can_be_redriven(db):
    resources = create_resources(failing_orders=[7])
    model = ScriptedModel([build_bill_call(7), build_bill_call(7), build_answer()])
    with gw.Engine(db, models=model, resources=resources) as engine:
        run = engine.run(AGENT, REQUEST)
        assert run.reason.startswith('tool_error: get_bill({"order_id": 7})')
        assert "KeyError: 7" in run.reason
        resources["failing_orders"].clear()
        assert [redriven_run.output for redriven_run in engine.redrive()] == [Reply(text="Done.")]


def test_effect_tool_requires_gate():
    with pytest.raises(gw.GraphError, match="pay_without_gate"):
        build_agent([pay_without_gate]).check()
    assert [len(gates) for gates in REFUND_AGENT.check().guards.values()] == [1]


def test_effect_tool_without_input_requires_gate():
    @gw.effect
    def delete_all(key: gw.Key) -> None: ...

    with pytest.raises(gw.GraphError, match="delete_all"):
        build_agent([delete_all]).check()


def test_gate_of_one_tool_does_not_guard_another():
    with pytest.raises(gw.GraphError, match="pay_without_gate"):
        build_agent([build_refund_tool(), pay_without_gate]).check()


def test_each_gated_effect_call_has_distinct_key():
    replies = [build_action("refund", {"amount": amount}) for amount in (5, 6, 500)]
    run, payments, requests = run_agent(*replies, graph=REFUND_AGENT)
    assert [amount for amount, _ in payments] == [5, 6]
    assert len({key for _, key in payments}) == 2
    assert exit_of(run) == "tool_error"
    assert run.reason.endswith("Over the limit.")
    assert "- refund: Pay an amount back." in requests[0].system


def test_tool_can_wait_for_review(db):
    graph = build_agent([get_bill, build_refund_tool(gate=gw.review(Refund, name="approve"))])
    resources = create_resources()
    with gw.Engine(db, models=ScriptedModel([build_action("refund", {"amount": 90})]), resources=resources) as engine:
        assert engine.run(graph, REQUEST, id="a").status == "waiting"
        assert resources["tool_calls"] == []
        engine.accept(engine.reviews()[0])
    with gw.Engine(db, models=ScriptedModel([build_answer()]), resources=resources) as engine:
        assert engine.run(graph, REQUEST, id="a").status == "done"
    assert [amount for amount, _ in resources["tool_calls"]] == [90]


def test_nested_loop_does_not_overwrite_outer_values():
    @gw.gate
    def check_request_unchanged(reply: Reply, request: Request) -> gw.Accept | gw.Reject:
        return gw.Accept() if request == REQUEST else gw.Reject("Overwritten.")

    tools = {get_bill: "Bills.", build_agent(name="inner", budget=1): "Ask a colleague."}
    run, tool_calls, requests = run_agent(
        build_bill_call(1),
        build_action("inner", {"text": "Sub"}),
        build_bill_call(1),
        build_answer("Inner."),
        build_answer(),
        graph=build_agent(tools, budget=2, check=check_request_unchanged),
    )
    assert (run.output, tool_calls) == (Reply(text="Done."), [1, 1])
    assert requests[2].prompt == '{"text":"Sub"}'
    assert requests[4].prompt.count("You called") == 2
    assert "Inner." in requests[4].prompt


def test_loop_supports_text_contracts_and_tool_without_input():
    Text = NewType("Text", str)

    @gw.node
    def get_weekday() -> Text:
        return Text("Monday")

    graph = tool_loop("days", input=Text, output=Text, tools=[get_weekday])
    model = ScriptedModel([build_action("get_weekday", None), build_action("answer", "It is Monday.")])
    with gw.Engine(None, models=model) as engine:
        assert engine.run(graph, Text("What day?")).output == "It is Monday."
    assert model.requests[1].prompt == "What day?\n\nYou called get_weekday(null):\nMonday"


@pytest.mark.parametrize("api_format", ["chat", "anthropic"])
def test_loop_runs_with_http_provider(api_format):
    resources = create_resources()
    with (
        LoopbackServer(json.dumps(build_bill_call(7)), json.dumps(build_answer())) as server,
        gw.Engine(None, models=server.build_settings(api_format), resources=resources) as engine,
    ):
        assert engine.run(AGENT, REQUEST).output == Reply(text="Done.")
    assert resources["tool_calls"] == [7]


@pytest.mark.parametrize(
    ("options", "code", "expected_text"),
    [
        ({"tools": []}, "no_tools", "tools"),
        ({"tools": [get_bill, get_bill]}, "duplicate_tool_name", "'get_bill'"),
        ({"tools": [get_bill.named("answer")]}, "duplicate_tool_name", "name 'answer'"),
        ({"tools": [check_amount]}, "tool_has_multiple_outcomes", "check_amount"),
        ({"tools": [pay]}, "tool_reads_verdict", "pay"),
        ({"budget": 0}, "invalid_argument", "got 0"),
        ({"check": check_amount}, "invalid_gate", "check_amount"),
        ({"examples": [("Hi", "unknown_tool", Order(order_id=1))]}, "invalid_tool_example", "unknown_tool"),
    ],
)
def test_invalid_option_is_rejected(options, code, expected_text):
    with pytest.raises(gw.UsageError, match=expected_text) as exc_info:
        build_agent(**options)
    assert exc_info.value.code == code


def test_plain_function_as_tool_is_rejected():
    with pytest.raises(gw.UsageError, match=r"\blen\b"):
        build_agent([len])


def test_redrive_does_not_repeat_finished_effect(db):
    resources = create_resources(failing_orders=[7])
    replies = [build_action("refund", {"amount": 5}), build_bill_call(7), build_bill_call(7), build_answer()]
    with gw.Engine(db, models=ScriptedModel(replies), resources=resources) as engine:
        assert exit_of(engine.run(REFUND_AGENT, REQUEST)) == "tool_error"
        resources["failing_orders"].clear()
        assert [run.status for run in engine.redrive()] == ["done"]
    assert resources["tool_calls"][1:] == [7, 7]


def test_redrive_retries_failed_effect_with_same_key(db):
    keys = []

    @gw.effect
    def fail_once(refund: gw.Accepted[Refund], key: gw.Key) -> None:
        keys.append(key)
        if len(keys) == 1:
            raise ConnectionError("down")

    model = ScriptedModel([build_action("refund", {"amount": 5}), build_answer()])
    with gw.Engine(db, models=model, retry=gw.Retry(transient=0)) as engine:
        assert exit_of(engine.run(build_agent([build_refund_tool(effect=fail_once)]), REQUEST)) == "tool_error"
        assert [run.status for run in engine.redrive()] == ["done"]
    assert len(keys) == 2
    assert keys[0] == keys[1]
