"""An outage fails no row, a fault common to all rows pauses the batch, and one bad row stops no other."""

import asyncio
import random
import socket
import time
from collections import Counter

import pytest

import gatewright as gw
from gatewright.models.protocol import BilledUsage
from gatewright.models.settings import ModelSettings
from gatewright.testing import FakeClock, ModelError, Reply, ScriptedModel
from tests.engine.factories import (
    Answer,
    Done,
    Item,
    Ticket,
    answer,
    build_answering_graph,
    build_chain,
    build_fan_out,
    build_tickets,
    echo_prompt,
    get_ticket_number,
)
from tests.models import loopback
from tests.models.loopback import LoopbackServer

UNAVAILABLE = ModelError("transient", "HTTP 503", status=503)
SERVER_ERROR = ModelError("transient", "HTTP 500", status=500)
RATE_LIMITED = ModelError("rate_limit", "HTTP 429", status=429)
BAD_REQUEST = ModelError("invalid_request", "HTTP 400: unknown parameter", status=400)
FORBIDDEN = ModelError("blocked", "HTTP 403", status=403)
TRUNCATED = Reply('{"text": "cut', 10, 10, finish="truncated")
ask_item = gw.llm(Done, lambda item: f"Item {item.n}", name="ask_item", reads=[Item])


def count_statuses(runs):
    return dict(Counter(run.status for run in runs))


def get_row_number(request):
    return int(request.messages[0].parts[0].split()[-1])


def get_failed_indices(runs):
    return [index for index, run in enumerate(runs) if run.status != "done"]


def build_outage_model(clock, error, *, seconds, after_requests=0, reply=echo_prompt, name="scripted"):
    """Return a model that raises `error` for `seconds`, starting once it has had `after_requests` requests."""
    start_times = []

    def respond(request):
        if len(model.requests) > after_requests and not start_times:
            start_times.append(clock.now())
        return error if start_times and clock.now() - start_times[0] < seconds else reply(request)

    model = ScriptedModel(respond, name=name)
    return model


def build_bad_row_model(bad_rows, error):
    bad_prompts = {f"Answer {row}" for row in bad_rows}
    return ScriptedModel(lambda request: error if request.prompt in bad_prompts else echo_prompt(request))


@pytest.mark.parametrize(
    ("error", "row_count", "concurrency", "after_requests"),
    [
        (UNAVAILABLE, 80, 32, 20),
        (SERVER_ERROR, 40, 8, 20),
        (RATE_LIMITED, 40, 8, 20),
        (SERVER_ERROR, 8, 1, 5),
        (SERVER_ERROR, 3, 32, 0),
        (UNAVAILABLE, 10, 32, 9),
        (UNAVAILABLE, 1, 32, 0),
        (SERVER_ERROR, 10, 32, 9),
        (SERVER_ERROR, 10, 32, 7),
        (SERVER_ERROR, 10, 1, 9),
    ],
)
def test_ten_minute_outage_fails_no_row(error, row_count, concurrency, after_requests):
    clock = FakeClock()
    model = build_outage_model(clock, error, seconds=600, after_requests=after_requests)
    with gw.Engine(None, models=model, clock=clock) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(row_count), concurrency=concurrency)
        assert (count_statuses(runs), engine.dead_letters()) == ({"done": row_count}, [])
    assert len(model.requests) < row_count + 11 * concurrency + 200
    assert clock.elapsed > 600


@pytest.mark.parametrize("seconds", [3, 5, 7, 10])
def test_outage_that_ends_as_retries_run_out_fails_no_row(seconds):
    clock = FakeClock()
    with gw.Engine(None, models=build_outage_model(clock, SERVER_ERROR, seconds=seconds), clock=clock) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(50))) == {"done": 50}


def test_outage_that_ends_right_after_the_last_retry_fails_no_row():
    model = ScriptedModel(lambda request: SERVER_ERROR if len(model.requests) <= 5 else echo_prompt(request))
    with gw.Engine(None, models=model, clock=FakeClock()) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(3), concurrency=1)) == {"done": 3}


def test_outage_that_outlasts_the_timeout_pauses_and_resume_finishes(db):
    clock = FakeClock()
    error = ModelError("transient", "HTTP 503", status=503, retry_after=60)
    model = build_outage_model(clock, error, seconds=5000, after_requests=5)
    with gw.Engine(db, models=model, clock=clock) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(15), concurrency=4)
        assert (count_statuses(runs), engine.dead_letters()) == ({"done": 5, "paused": 10}, [])
        assert 1800 <= clock.elapsed < 2200 and "HTTP 503" in runs[-1].reason
        clock.advance(5000)
        assert count_statuses(engine.resume()) == {"done": 10}


def test_resume_during_a_500_outage_pauses_again():
    clock = SkippingClock()
    model = build_outage_model(clock, SERVER_ERROR, seconds=10**6, after_requests=2)
    with gw.Engine(None, models=model, clock=clock) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(3))) == {"done": 2, "paused": 1}
        assert count_statuses(engine.resume()) == {"paused": 1}
        clock.advance(10**6)
        assert count_statuses(engine.resume()) == {"done": 1}


def test_health_checks_are_recorded_and_charged():
    clock, graph = FakeClock(), build_answering_graph()
    model = build_outage_model(clock, SERVER_ERROR, seconds=3000, after_requests=2)
    with gw.Engine(None, models=model, clock=clock) as engine:
        runs = engine.run_many(graph, build_tickets(3), budget=gw.Budget(calls=10))
        assert (count_statuses(runs), len(model.requests)) == ({"done": 2, "paused": 1}, 10)
        assert sum(len(engine.calls(run)) for run in runs) == 10
        assert sum(request.max_tokens == 16 for request in model.requests) == 2


def test_outage_of_connection_resets_fails_no_row():
    def respond(seen):
        return loopback.RESET if len(server.requests) > 4 and clock.elapsed < 15 else {"text": "fine"}

    clock = FakeClock()
    with LoopbackServer(respond) as server, gw.Engine(None, models=server.build_settings(), clock=clock) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(6))) == {"done": 6}


def test_row_that_finishes_after_a_health_check_is_not_stale():
    model, graph = (
        ScriptedModel([{"text": "a"}, *[SERVER_ERROR] * 5, "OK", {"text": "b"}]),
        build_answering_graph(id=get_ticket_number),
    )
    with gw.Engine(None, models=model, clock=FakeClock()) as engine:
        for _ in range(2):
            assert [run.output.text for run in engine.run_many(graph, build_tickets(2), concurrency=1)] == ["a", "b"]


@gw.node(max_calls=1, timeout=0.3)
async def ask_with_timeout(ticket: Ticket, llm: gw.LLM) -> Done:
    return await llm.ask("Which?", Done)


@pytest.mark.parametrize(
    "graph",
    [build_chain(ask_with_timeout), build_fan_out(ask_item, timeout=0.3), build_chain(ask_with_timeout, timeout=0.3)],
    ids=["node", "fan-out", "graph"],
)
def test_timeout_does_not_count_an_outage(graph):
    start_times = []

    def respond(request):
        start_times.append(time.monotonic())
        return UNAVAILABLE if start_times[-1] - start_times[0] < 0.35 else {"n": 1}

    with gw.Engine(None, models=ScriptedModel(respond), retry=gw.Retry(transient=1, backoff=0.01)) as engine:
        [run] = engine.run_many(graph, [Ticket(n=1)])
        assert (run.status, [step.kind for step in engine.steps(run) if step.kind == "retry"]) == ("done", [])


def test_timeout_runs_again_after_an_outage():
    @gw.node
    async def hang(ticket: Ticket) -> None:
        await asyncio.Event().wait()

    model = ScriptedModel([UNAVAILABLE, {"text": "fine"}])
    with gw.Engine(None, models=model, clock=FakeClock()) as engine:
        [run] = engine.run_many(build_chain(answer, hang, timeout=0.1), build_tickets(1))
    assert run.status == "failed" and "timed out" in run.reason


def test_interrupt_during_outage_loses_no_row():
    clock = FakeClock()
    model = build_outage_model(clock, SERVER_ERROR, seconds=1500, after_requests=2)
    with gw.Engine(None, models=model, clock=clock) as engine:
        batch = engine.stream(build_answering_graph(), build_tickets(20), concurrency=4)
        unsubscribe = engine.subscribe(lambda event: clock.elapsed > 60 and batch.interrupt(), "retry")
        assert set(count_statuses(batch)) == {"done", "queued"}
        unsubscribe()
        clock.advance(1500)
        assert count_statuses(engine.resume()) == {"done": 18}


def test_outage_in_fan_out_takes_no_failure_edge():
    clock = FakeClock()
    model = build_outage_model(clock, UNAVAILABLE, seconds=300, after_requests=10, reply=lambda request: {"n": 1})
    with gw.Engine(None, models=model, clock=clock) as engine:
        run = engine.run(build_fan_out(ask_item), Ticket(n=30))
        assert (run.status, len(run.output.done), engine.dead_letters()) == ("done", 30, [])


class SkippingClock(FakeClock):
    """Each sleep lasts at least five minutes, so that an outage reaches its timeout after a few probes."""

    async def sleep(self, seconds):
        await super().sleep(max(seconds, 300))


def test_refused_connection_pauses_a_small_batch():
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        settings = ModelSettings(model="openai-chat:m", base_url=f"http://127.0.0.1:{unlistened.getsockname()[1]}/v1")
        with gw.Engine(None, models=settings, clock=SkippingClock()) as engine:
            runs = engine.run_many(build_answering_graph(), build_tickets(3))
            assert (count_statuses(runs), engine.dead_letters()) == ({"paused": 3}, [])


def test_requests_that_time_out_fail_no_row():
    async def respond(request):
        if len(model.requests) <= 40:
            await asyncio.Event().wait()
        return echo_prompt(request)

    model, slow = (
        ScriptedModel(respond),
        gw.llm(Answer, lambda t: f"Row {t.n}", name="slow", reads=[Ticket], timeout=0.01),
    )
    with gw.Engine(None, models=model, clock=FakeClock()) as engine:
        assert count_statuses(engine.run_many(build_chain(slow), build_tickets(10), concurrency=4)) == {"done": 10}


def test_provider_that_fails_most_requests_fails_no_row():
    chance = random.Random(1)
    model = ScriptedModel(lambda request: UNAVAILABLE if chance.random() < 0.6 else echo_prompt(request))
    with gw.Engine(None, models=model, clock=FakeClock()) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(150))) == {"done": 150}


def test_model_in_outage_is_bypassed_for_its_fallback():
    primary, fallback = (
        ScriptedModel(lambda request: UNAVAILABLE, name="primary"),
        ScriptedModel(echo_prompt, name="fallback"),
    )
    with gw.Engine(None, models=[primary, fallback], retry=gw.Retry(backoff=0), clock=FakeClock()) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(200), concurrency=8)) == {
            "done": 200
        }
    assert len(primary.requests) < 200


def test_batch_continues_when_only_the_first_of_two_failing_models_recovers():
    clock = FakeClock()
    models = [build_outage_model(clock, UNAVAILABLE, seconds=60, name="a"), ScriptedModel(lambda request: UNAVAILABLE)]
    with gw.Engine(None, models=models, clock=clock) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(30), concurrency=8)) == {
            "done": 30
        }
    assert clock.elapsed < 600


@pytest.mark.parametrize("error", [SERVER_ERROR, BAD_REQUEST, FORBIDDEN], ids=["500", "400", "403"])
@pytest.mark.parametrize(
    ("bad_rows", "concurrency"),
    [([0], 32), ([49], 32), ([47, 48, 49], 32), (range(0, 50, 3), 32), ([5, 6, 49], 1)],
    ids=["first", "last", "last three", "every third", "one at a time"],
)
def test_bad_rows_are_dead_letters_and_stop_no_other_row(error, bad_rows, concurrency):
    clock = FakeClock()
    with gw.Engine(None, models=build_bad_row_model(bad_rows, error), clock=clock) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(50), concurrency=concurrency)
        assert get_failed_indices(runs) == list(bad_rows)
        assert len(engine.dead_letters()) == count_statuses(runs)["failed"] == len(bad_rows)
    assert clock.elapsed < 300


@pytest.mark.parametrize(
    ("error", "bad_rows"),
    [(SERVER_ERROR, range(30, 40)), (SERVER_ERROR, range(16, 40)), (UNAVAILABLE, [39]), (UNAVAILABLE, [3, 38])],
)
def test_bad_rows_at_the_end_do_not_wait_for_the_outage_timeout(error, bad_rows):
    clock = FakeClock()
    with gw.Engine(None, models=build_bad_row_model(bad_rows, error), clock=clock) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(40), concurrency=8)
        assert (get_failed_indices(runs), len(engine.dead_letters())) == (list(bad_rows), len(bad_rows))
    assert clock.elapsed < 300


@pytest.mark.parametrize(("row_count", "status"), [(3, "failed"), (60, "paused")])
def test_billed_incomplete_replies_are_not_probed_as_an_outage(row_count, status):
    clock = FakeClock()
    incomplete = ModelError("transient", "finish reason 'error'", status=200, usage=BilledUsage(100, 10))
    with gw.Engine(None, models=ScriptedModel(lambda request: incomplete), clock=clock) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(row_count))) == {status: row_count}
    assert clock.elapsed < 300


def test_redriven_bad_rows_fail_again_without_an_outage_wait():
    clock = FakeClock()
    with gw.Engine(None, models=build_bad_row_model(range(0, 40, 4), SERVER_ERROR), clock=clock) as engine:
        engine.run_many(build_answering_graph(), build_tickets(40))
        assert count_statuses(engine.redrive()) == {"failed": 10}
    assert clock.elapsed < 300


def test_firewall_403_for_one_row_over_http(db):
    def respond(seen):
        return (
            loopback.MockResponse(403, "<html>Request blocked</html>")
            if seen.prompt == "Answer 7"
            else {"text": "fine"}
        )

    with LoopbackServer(respond) as server, gw.Engine(db, models=server.build_settings()) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(20), concurrency=4)
        assert (get_failed_indices(runs), len(engine.dead_letters())) == ([7], 1)


@pytest.mark.parametrize(
    ("error", "bad_rows"),
    [
        (BAD_REQUEST, range(80)),
        (BAD_REQUEST, range(30, 110)),
        (FORBIDDEN, range(30, 110)),
        (FORBIDDEN, range(90, 150)),
        (SERVER_ERROR, range(30, 70)),
        (SERVER_ERROR, range(120, 150)),
    ],
)
def test_resuming_gets_past_adjacent_bad_rows(error, bad_rows):
    with gw.Engine(None, models=build_bad_row_model(bad_rows, error), clock=FakeClock()) as engine:
        engine.run_many(graph := build_answering_graph(id=get_ticket_number), build_tickets(150))
        for _ in range(3):
            engine.resume()
        assert engine.stats().runs == {"done": 150 - len(bad_rows), "failed": len(bad_rows)}
        assert get_failed_indices(engine.run_many(graph, build_tickets(150))) == list(bad_rows)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(BAD_REQUEST, "unknown parameter"), (TRUNCATED, "cut off"), ("not JSON", "malformed"), (FORBIDDEN, "HTTP 403")],
)
def test_fault_common_to_all_rows_pauses_with_no_dead_letters(fault, cause):
    replies = [lambda request: fault]
    model = ScriptedModel(lambda request: replies[-1](request))
    with gw.Engine(None, models=model) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(80))
        assert (count_statuses(runs), engine.dead_letters()) == ({"paused": 80}, [])
        assert len({get_row_number(request) for request in model.requests}) <= 60
        assert all(cause in run.reason for run in runs)
        replies.append(echo_prompt)
        assert count_statuses(engine.resume()) == {"done": 80}


def test_node_bug_common_to_all_rows_pauses_and_keeps_paid_replies(db):
    is_fixed, model = False, ScriptedModel(echo_prompt)

    @gw.node(max_calls=1)
    async def convert(ticket: Ticket, llm: gw.LLM) -> Answer:
        reply = await llm.ask(f"Row {ticket.n}", Answer)
        return reply if is_fixed else reply.missing

    with gw.Engine(db, models=model) as engine:
        runs = engine.run_many(build_chain(convert, output=Answer), build_tickets(45), concurrency=4)
        assert (count_statuses(runs), engine.dead_letters()) == ({"paused": 45}, [])
        assert len(model.requests) < 30 and "AttributeError" in runs[0].reason
        is_fixed = True
        assert (count_statuses(engine.resume()), len(model.requests)) == ({"done": 45}, 45)


def test_rows_stopped_by_a_filter_do_not_hide_a_common_node_bug():
    @gw.node
    async def skip_some(ticket: Ticket) -> gw.Stop | None:
        return None if ticket.n % 5 else gw.Stop("Filtered out.")

    @gw.node
    async def crash(ticket: Ticket) -> None:
        raise KeyError(ticket.n)

    with gw.Engine(None) as engine:
        runs = engine.run_many(build_chain(skip_some, crash), build_tickets(200))
        assert (set(count_statuses(runs)), engine.dead_letters()) == ({"stopped", "paused"}, [])


def test_403_for_every_row_of_a_small_batch_pauses():
    with gw.Engine(None, models=ScriptedModel(lambda request: FORBIDDEN)) as engine:
        assert count_statuses(engine.run_many(build_answering_graph(), build_tickets(3))) == {"paused": 3}
        assert (count_statuses(engine.resume()), engine.dead_letters()) == ({"paused": 3}, [])
        assert engine.run(build_answering_graph(), Ticket(n=9)).status == "paused"


def test_common_fault_stops_a_fan_out_before_its_row_ends():
    replies = [TRUNCATED]
    model = ScriptedModel(lambda request: replies[-1])
    with gw.Engine(None, models=model) as engine:
        [run] = engine.run_many(build_fan_out(ask_item), [Ticket(n=300)])
        assert (run.status, engine.dead_letters()) == ("paused", []) and run.calls <= 100
        replies.append({"n": 1})
        assert len(engine.resume(run).output.done) == 300


def test_quick_failures_among_slow_successes_do_not_pause():
    async def respond(request):
        if get_row_number(request) % 4:
            return BAD_REQUEST
        await asyncio.sleep(0.1)
        return echo_prompt(request)

    with gw.Engine(None, models=ScriptedModel(respond)) as engine:
        assert count_statuses(engine.run_many(build_chain(answer), build_tickets(120))) == {"done": 30, "failed": 90}


def test_quota_429_with_a_short_wait_is_a_rate_limit():
    limited = loopback.build_error(
        429, "Too many tokens processed.", code="token_quota_exceeded", headers={"Retry-After": "60"}
    )
    clock = FakeClock()
    with (
        LoopbackServer(limited, {"text": "fine"}) as server,
        gw.Engine(None, models=server.build_settings(), clock=clock) as engine,
    ):
        run = engine.run(build_answering_graph(), Ticket(n=1))
        assert (run.status, [call.category for call in engine.calls(run)]) == ("done", ["rate_limit", None])
    assert clock.elapsed >= 60
