"""Rate limits and budgets."""

import asyncio
import resource

import pytest

import gatewright as gw
from gatewright.testing import FakeClock, ModelError, Reply, ScriptedModel
from tests.engine.factories import (
    NO_WAIT,
    Answer,
    Ticket,
    answer,
    build_answering_graph,
    build_chain,
    build_tickets,
    echo_prompt,
    raises_code,
)
from tests.models.loopback import LoopbackServer

VALID_REPLY = {"text": "fine"}
TWO_CALL_GRAPH = build_chain(answer, answer.named("answer_again"), name="two_calls", output=Answer)


class PricedModel(ScriptedModel):
    """Each call uses 90 tokens and costs $0.09."""

    def __init__(self):
        super().__init__(lambda request: Reply('{"text": ""}', 50, 40))

    def price(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1000


def test_server_rate_limit_fails_no_row():
    with LoopbackServer(VALID_REPLY, rate=50) as server, gw.Engine(None, models=server.build_settings()) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(200))
    assert {run.status for run in runs} == {"done"}
    assert sum(run.calls for run in runs) == len(server.requests)


def test_requests_per_minute_applies_across_runs():
    with (
        LoopbackServer(VALID_REPLY) as server,
        gw.Engine(None, models=server.build_settings(requests_per_minute=2), clock=FakeClock()) as engine,
    ):
        runs = engine.run_many(build_answering_graph(), build_tickets(5), concurrency=1)
        start_times = [engine.calls(run)[0].started for run in runs]
    assert start_times[-1] - start_times[0] >= 119


def test_open_file_limit_caps_concurrent_requests(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (64, 64))
    open_requests, open_counts = set(), []

    async def reply(request):
        open_requests.add(request.prompt)
        open_counts.append(len(open_requests))
        await asyncio.sleep(0.05)
        open_requests.remove(request.prompt)
        return VALID_REPLY

    with gw.Engine(None, models=ScriptedModel(reply)) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(60), concurrency=60)
    assert {run.status for run in runs} == {"done"}
    assert max(open_counts) == 16


def test_batch_reports_call_bounds_before_iteration():
    with gw.Engine(None, models=ScriptedModel(echo_prompt)) as engine:
        batch = engine.stream(TWO_CALL_GRAPH, build_tickets(10))
        assert (batch.most_calls, batch.most_requests) == (20, 320)


def test_batch_stays_paused_until_call_budget_is_raised(db):
    model = ScriptedModel(echo_prompt)
    with gw.Engine(db, models=model) as engine:
        last_run = engine.run_many(TWO_CALL_GRAPH, build_tickets(20), budget=gw.Budget(calls=7))[-1]
        assert engine.dead_letters() == []
    assert len(model.requests) == 7
    assert (last_run.status, last_run.reason_code) == ("paused", "batch_calls_budget_exhausted")
    assert "7 calls" in last_run.reason
    with gw.Engine(db, models=model, graphs=[TWO_CALL_GRAPH]) as engine:
        engine.resume()
        assert len(model.requests) == 7
        runs = engine.resume(budget=gw.Budget(calls=40))
    assert {(run.status, run.reason_code) for run in runs} == {("done", None)}
    assert len(model.requests) == 40


def test_failed_attempts_exhaust_budget_of_only_their_run(db):
    model = ScriptedModel(lambda request: ModelError("transient", "busy") if "0" in request.prompt else VALID_REPLY)
    with gw.Engine(db, models=model, retry=NO_WAIT) as engine:
        runs = engine.run_many(TWO_CALL_GRAPH, build_tickets(3), run_budget=gw.Budget(calls=3), concurrency=1)
    assert [(run.status, run.calls) for run in runs] == [("paused", 3), ("done", 2), ("done", 2)]
    assert runs[0].reason_code == "run_calls_budget_exhausted"


@pytest.mark.parametrize(
    ("budget", "reason_code"),
    [(gw.Budget(tokens=1000), "batch_tokens_budget_exhausted"), (gw.Budget(cost=1.0), "batch_cost_budget_exhausted")],
)
def test_concurrent_runs_exceed_budget_by_less_than_one_call(db, budget, reason_code):
    with gw.Engine(db, models=PricedModel()) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(60), budget=budget)
    assert sum(run.calls for run in runs) == 12
    assert sum(run.cost for run in runs) == pytest.approx(1.08)
    assert {(run.status, run.reason_code) for run in runs} == {("done", None), ("paused", reason_code)}


def test_run_pauses_when_its_cost_budget_is_exhausted():
    with gw.Engine(None, models=PricedModel()) as engine:
        run = engine.run(TWO_CALL_GRAPH, Ticket(n=1), budget=gw.Budget(cost=0.05))
    assert (run.status, run.reason_code, run.calls) == ("paused", "run_cost_budget_exhausted", 1)


def test_cost_budget_requires_known_price():
    graph = build_answering_graph()
    with LoopbackServer(VALID_REPLY) as server, gw.Engine(None, models=server.build_settings()) as engine:
        with raises_code(gw.UsageError, "unknown_price", match="openai-chat:loopback"):
            engine.run_many(graph, build_tickets(2), budget=gw.Budget(cost=1))
        assert server.requests == []
        assert engine.run(graph, Ticket(n=1)).cost is None


def test_runs_that_need_no_further_call_finish_after_budget_is_exhausted(db):
    copy = gw.node(lambda value: value, name="copy", reads=[Answer], returns=Answer)
    with gw.Engine(db, models=ScriptedModel(echo_prompt)) as engine:
        runs = engine.run_many(build_chain(answer, copy), build_tickets(20), budget=gw.Budget(calls=7))
    assert [run.status for run in runs].count("done") == 7
