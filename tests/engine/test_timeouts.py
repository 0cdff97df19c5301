"""Timeouts of graphs, nodes and effects, and the state of a run after one."""

import asyncio
import threading
import time

import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import Answer, Done, Item, Ticket, answer, build_chain


@gw.node
async def hang(ticket: Ticket) -> Answer:
    await asyncio.sleep(60)


def test_graph_timeout_fails_run():
    with gw.Engine(None) as engine:
        run = engine.run(build_chain(hang, timeout=0.02), Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "timeout")
    assert "0.02 s" in run.reason


def test_late_result_of_timed_out_def_node_is_discarded(engine):
    attempts, may_return, has_returned = [], threading.Event(), threading.Event()

    @gw.node(timeout=0.3, retry=gw.Retry(transient=50))
    def block_once(ticket: Ticket) -> Done:
        attempts.append(ticket.n)
        if len(attempts) == 1:
            may_return.wait(30)
            has_returned.set()
            return Done(n=-1)
        return Done(n=1)

    @gw.node
    def release_first_attempt(ticket: Ticket) -> None:
        may_return.set()
        has_returned.wait(30)

    run = engine.run(build_chain(block_once, release_first_attempt, output=Done), Ticket(n=1))
    assert run.output == Done(n=1)
    assert [step.data for step in engine.steps(run) if step.kind == "step"] == [{"n": 1}, None]


def test_timeout_during_replay_does_not_bypass_rejection(engine):
    selector_delay_seconds = 0.0

    def select_items(ticket: Ticket) -> list[Item]:
        time.sleep(selector_delay_seconds)  # Simulates an overloaded process.
        return [Item(n=1)]

    @gw.node
    def work(item: Item) -> Done:
        return Done(n=item.n)

    @gw.node
    def draft(ticket: Ticket) -> Answer:
        return Answer(text="not reviewed")

    review = gw.review(Answer, name="review")
    graph = gw.Graph("timed", input=Ticket, output=Answer, timeout=0.5)
    graph.chain(gw.START, draft, gw.each(work, limit=5, over=select_items), review)
    graph.branch(review, accept=gw.END, reject=gw.DEAD_LETTER)
    run = engine.run(graph, Ticket(n=1))
    engine.reject(engine.reviews()[0].id, "wrong")
    selector_delay_seconds = 0.8
    run = engine.resume(run)
    assert (run.status, run.reason_code) == ("stopped", "dead_letter")


def test_review_of_timed_out_branch_is_withdrawn_when_run_ends(engine):
    review = gw.review(Ticket, name="review")
    review_graph = gw.Graph("reviewing", input=Ticket, output=None)
    review_graph.chain(gw.START, review)
    review_graph.branch(review, accept=gw.END, reject=gw.END)
    fan_out = gw.parallel(review_graph, hang, timeout=0.2)
    graph = build_chain(fan_out)
    graph.on_failure(fan_out, gw.END)
    assert engine.run(graph, Ticket(n=1)).status == "done"
    assert engine.reviews() == []


def test_budget_does_not_wait_for_request_cancelled_by_timeout(store_path):
    async def never_reply(request):
        await asyncio.sleep(60)

    inner_graph, fallback = build_chain(answer, name="inner", output=Answer, timeout=0.2), answer.named("fallback")
    graph = build_chain(inner_graph, output=Answer)
    graph.on_failure(inner_graph, fallback)
    graph.chain(fallback, gw.END)

    async def main():
        async with gw.Engine(store_path, models=ScriptedModel(never_reply)) as engine:
            return await asyncio.wait_for(engine.arun(graph, Ticket(n=1), budget=gw.Budget(tokens=1000)), 60)

    run = asyncio.run(main())
    assert (run.status, run.reason_code) == ("paused", "run_tokens_budget_exhausted")


def build_effect(function, *, has_key, **options):
    def send(ticket: Ticket) -> Done:
        return function()

    def send_with_key(ticket: Ticket, key: gw.Key) -> Done:
        return function()

    return gw.effect(send_with_key if has_key else send, **options)


@pytest.mark.parametrize("has_key", [False, True])
def test_def_effect_that_returns_just_after_its_timeout_runs_once(engine, has_key):
    calls = []

    def send():
        time.sleep(0.1)
        calls.append("send")
        return Done(n=7)

    run = engine.run(build_chain(build_effect(send, has_key=has_key, timeout=0.01), output=Done), Ticket(n=1))
    assert (run.status, run.output) == ("done", Done(n=7))
    assert calls == ["send"]
    assert engine.reviews() == []


@pytest.mark.parametrize(("has_key", "final_status", "final_call_count"), [(False, "waiting", 1), (True, "done", 2)])
def test_def_effect_is_neither_retried_nor_reviewed_while_its_thread_runs(
    store_path, monkeypatch, has_key, final_status, final_call_count
):
    calls, may_return = [], threading.Event()

    def send():
        calls.append("send")
        may_return.wait(60)
        return Done(n=7)

    graph = build_chain(build_effect(send, has_key=has_key, timeout=0.05), output=Done)
    with monkeypatch.context() as patch:
        # No option sets the grace period, and its default would make this test wait for 10 s.
        patch.setattr("gatewright.engine.execution.steps.effect_threads._MIN_GRACE_SECONDS", 0.05)
        for _ in range(2):
            with gw.Engine(store_path) as engine:
                run = engine.run(graph, Ticket(n=1), "a")
                assert (run.status, run.reason_code) == ("paused", "effect_still_running")
                assert engine.reviews() == []
    assert len(calls) == 1
    may_return.set()
    with gw.Engine(store_path) as engine:
        assert engine.run(graph, Ticket(n=1), "a").status == final_status
    assert len(calls) == final_call_count


def test_redrive_waits_for_def_effect_that_outlived_graph_timeout(engine):
    events, may_return = [], threading.Event()

    def send():
        events.append("start")
        may_return.wait(60)
        events.append("end")
        return Done(n=7)

    run = engine.run(build_chain(build_effect(send, has_key=True), output=Done, timeout=0.5), Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "timeout")
    threading.Timer(0.1, may_return.set).start()
    engine.redrive()
    assert events[:2] == ["start", "end"]
