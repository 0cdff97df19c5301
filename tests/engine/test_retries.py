"""The handling and the retry limit of each failure category."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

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
)
from tests.models import loopback
from tests.models.loopback import LoopbackServer, MockReply

VALID_REPLY = {"text": "fine"}


class HttpRun(NamedTuple):
    run: gw.Run
    requests: list
    calls: list
    dead_letters: list


def run_over_http(*script, api="chat", retry=NO_WAIT, **settings):
    """Run a graph with one model call against a server that responds with the items of `script`."""
    with (
        LoopbackServer(*script) as server,
        gw.Engine(None, models=server.build_settings(api, **settings), retry=retry) as engine,
    ):
        run = engine.run(build_answering_graph(), Ticket(n=1))
        return HttpRun(run, server.requests, engine.calls(run), engine.dead_letters())


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_malformed_reply_and_rate_limit_have_separate_retry_limits(api):
    script = {"wrong": 1}, loopback.build_rate_limit_error(0), VALID_REPLY
    run, requests, calls, _ = run_over_http(*script, api=api, retry=gw.Retry(malformed=1, rate_limit=1, backoff=0))
    assert (run.status, run.calls, run.tokens) == ("done", 3, 30)
    assert [call.category for call in calls] == ["malformed", "rate_limit", None]
    assert "cannot be used" in requests[1].prompt
    assert requests[2].body == requests[1].body


@pytest.mark.parametrize(
    ("response", "request_count", "category"),
    [
        (loopback.build_error(400), 1, "invalid_request"),
        (MockReply('{"text": "cut"}', finish="truncated"), 1, "truncated"),
        (MockReply("No.", finish="refused"), 1, "refused"),
        ("not JSON", 2, "malformed"),
        (loopback.build_error(503), 5, "transient"),
        (loopback.RESET, 5, "transient"),
    ],
)
def test_failure_is_retried_up_to_limit_of_its_category(response, request_count, category):
    run, requests, _, [dead_letter] = run_over_http(response)
    assert (run.status, run.reason_code) == ("failed", category)
    assert run.calls == len(requests) == request_count
    assert dead_letter.category == category
    assert dead_letter.value == dead_letter.source == {"n": 1, "text": ""}


def test_request_timeout_is_retried_as_transient():
    run, _, calls, _ = run_over_http(loopback.HANG, timeout=0.05, retry=gw.Retry(transient=1, backoff=0))
    assert (run.status, run.reason_code) == ("failed", "transient")
    assert [call.category for call in calls] == ["transient"] * 2


def test_http_200_without_usable_reply_is_retried():
    run = run_over_http(loopback.ERROR_IN_200, loopback.NO_CHOICES, VALID_REPLY).run
    assert (run.status, run.calls) == ("done", 3)


@pytest.mark.parametrize(
    ("reply", "expected_text"),
    [
        ('<think>{"text": "draft"}</think>\n```json\n{"text": "final"}\n```', "final"),
        ('As [1] says: {"text": "use ```py\\nx = {}\\n```"}', "use ```py\nx = {}\n```"),
    ],
)
def test_json_is_extracted_from_thinking_and_prose_without_retry(reply, expected_text):
    with gw.Engine(None, models=ScriptedModel([reply])) as engine:
        run = engine.run(build_answering_graph(), Ticket(n=1))
    assert (run.output, run.calls) == (Answer(text=expected_text), 1)


def test_echoed_schema_is_recorded_as_malformed_reply():
    class OptionalAnswer(Answer):
        text: str = ""

    find = gw.llm(OptionalAnswer, lambda: "Find it", name="find", reads=[])
    replies = iter([OptionalAnswer.model_json_schema(), VALID_REPLY])
    with gw.Engine(None, models=ScriptedModel(lambda request: next(replies))) as engine:
        run = engine.run(build_chain(find, output=OptionalAnswer), Ticket(n=1))
        first_call, second_call = engine.calls(run)
    assert run.output.text == "fine"
    assert first_call.category == "malformed"
    assert "properties" in first_call.reply
    assert "fine" in second_call.reply


@pytest.mark.parametrize("reply", ['{"reason": "Looks good"}', "I cannot pass judgement on this."])
def test_judge_reply_without_verdict_is_retried_as_malformed(reply):
    judge = gw.judge(Answer, "It is polite.", name="judge")
    graph = gw.Graph("judged", input=Ticket, output=Answer)
    graph.chain(gw.START, answer, judge)
    graph.branch(judge, accept=gw.END, reject=gw.loop(answer, attempts=3, then=gw.DEAD_LETTER))
    model = ScriptedModel(by_node={"answer": echo_prompt, "judge": lambda request: reply})
    with gw.Engine(None, models=model) as engine:
        run = engine.run(graph, Ticket(n=1))
    assert (run.status, run.reason_code, run.verdicts) == ("failed", "malformed", [])
    assert [request.node for request in model.requests] == ["answer", "judge", "judge"]


@pytest.mark.parametrize("response", [loopback.QUOTA_EXHAUSTED, loopback.BAD_KEY])
def test_exhausted_quota_or_invalid_key_pauses_batch_without_retries(db, response):
    with (
        LoopbackServer(VALID_REPLY, VALID_REPLY, response) as server,
        gw.Engine(db, models=server.build_settings()) as engine,
    ):
        runs = engine.run_many(build_answering_graph(), build_tickets(100), concurrency=4)
        outcomes = Counter((run.status, run.reason_code) for run in runs)
        assert outcomes == {("done", None): 2, ("paused", "model_blocked"): 98}
        assert all(run.reason for run in runs if run.status == "paused")
        assert len(server.requests) <= 6
        assert engine.dead_letters() == []
        server.set_script(VALID_REPLY)
        assert {run.status for run in engine.resume()} == {"done"}
        assert [request.status for request in server.requests].count(200) == 100


def test_retry_waits_for_retry_after_or_capped_backoff_except_after_last_attempt():
    plain_error = ModelError("transient", "busy")
    error_with_delay = ModelError("transient", "busy", retry_after=500)
    model = ScriptedModel([error_with_delay, plain_error, plain_error, plain_error, error_with_delay])
    clock, retry = FakeClock(), gw.Retry(transient=4, backoff=4, max_backoff=10)
    with gw.Engine(None, models=model, clock=clock, retry=retry) as engine:
        calls = engine.calls(engine.run(build_answering_graph(), Ticket(n=1)))
    wait_seconds = [next_call.started - call.ended for call, next_call in pairwise(calls)]
    assert wait_seconds[0] == pytest.approx(500)
    assert 4 <= wait_seconds[1] <= 8
    assert 5 <= wait_seconds[2] <= 10
    assert 5 <= wait_seconds[3] <= 10
    assert clock.now() == calls[-1].ended


def test_retry_after_is_honored_across_restart(db):
    graph = build_answering_graph()
    model = ScriptedModel([ModelError("rate_limit", "later", retry_after=3000), VALID_REPLY])
    with gw.Engine(db, models=model) as engine:
        retry_event = next(event for event in engine.events(graph, Ticket(n=1), id="a") if event.kind == "retry")
    with gw.Engine(db, models=model, graphs=[graph], clock=FakeClock(retry_event.at + 1000)) as engine:
        assert engine.resume("a").status == "done"
        first_call, second_call = engine.calls("a")
    assert second_call.started - first_call.ended == pytest.approx(3000, abs=1)


@pytest.mark.parametrize(
    ("error", "category", "attempt_count", "expected_text"),
    [
        (KeyError("total"), "bug", 1, "KeyError: 'total' (test_retries.py:"),
        (gw.Transient("busy"), "transient", 3, "busy"),
    ],
)
def test_node_exception_is_retried_only_if_transient(error, category, attempt_count, expected_text):
    attempts = []

    @gw.node
    def fail(ticket: Ticket) -> None:
        attempts.append(ticket.n)
        raise error

    with gw.Engine(None, retry=NO_WAIT) as engine:
        [run] = engine.run_many(build_chain(fail, retry=gw.Retry(transient=2)), build_tickets(1))
        assert [dead_letter.category for dead_letter in engine.dead_letters()] == [category]
    assert (run.status, run.reason_code) == ("failed", category)
    assert expected_text in run.reason
    assert len(attempts) == attempt_count


@pytest.mark.parametrize("error_type", [RuntimeError, gw.Transient, gw.Blocked])
def test_api_key_in_node_exception_is_redacted(store_path, monkeypatch, error_type):
    api_key, events = "hunter2-hunter2-hunter2", []
    monkeypatch.setenv("BILLING_API_KEY", api_key)

    @gw.node
    def charge(ticket: Ticket) -> None:
        raise error_type(f"GET /charge?key={api_key} failed")

    with gw.Engine(store_path, retry=NO_WAIT) as engine:
        engine.subscribe(events.append)
        run = engine.run(build_chain(charge), Ticket(n=1))
    assert "key=[key] failed" in run.reason
    assert api_key not in repr(events)
    assert api_key.encode() not in store_path.read_bytes()


def test_on_failure_edge_handles_final_failure(db):
    @gw.node
    def describe_failure(failure: gw.Failure) -> Answer:
        return Answer(text=f"{failure.node} {failure.category}")

    graph = build_answering_graph()
    graph.on_failure(answer, describe_failure)
    graph.chain(describe_failure, gw.END)
    with gw.Engine(db, models=ScriptedModel([Reply("", finish="refused")])) as engine:
        run = engine.run(graph, Ticket(n=1))
        assert engine.dead_letters() == []
    assert (run.status, run.reason_code, run.output.text) == ("done", None, "answer refused")


@pytest.mark.parametrize(("category", "attempt_count"), [("transient", 5), ("blocked", 1)])
def test_fallback_model_answers_when_primary_fails(category, attempt_count):
    primary = ScriptedModel(lambda request: ModelError(category, "down"), name="primary")
    graph, fallback = build_answering_graph(), ScriptedModel(echo_prompt, name="fallback")
    with gw.Engine(None, models=[primary, fallback], retry=NO_WAIT) as engine:
        run = engine.run(graph, Ticket(n=1))
        assert [call.model for call in engine.calls(run)] == ["primary"] * attempt_count + ["fallback"]
        assert engine.check(graph).calls.max_with_retries == 32
    assert run.status == "done"


def test_retried_node_reuses_separate_reply_for_each_identical_request():
    pending_errors = [gw.Transient()]

    @gw.node(max_calls=2)
    async def ask_twice(ticket: Ticket, llm: gw.LLM) -> Answer:
        answers = [await llm.ask("Pick one", Answer) for _ in range(2)]
        if pending_errors:
            raise pending_errors.pop()
        return Answer(text=answers[0].text + answers[1].text)

    with gw.Engine(None, models=ScriptedModel([{"text": "a"}, {"text": "b"}]), retry=NO_WAIT) as engine:
        run = engine.run(build_chain(ask_twice, output=Answer), Ticket(n=1))
    assert (run.output.text, run.calls) == ("ab", 2)
