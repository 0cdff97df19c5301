"""A fault common to all rows pauses the batch. A bad row, whose request always fails, stops no other row."""

import asyncio

import pytest

import gatewright as gw
from gatewright.models.protocol import BilledUsage
from gatewright.testing import FakeClock, ModelError, ScriptedModel
from tests.engine.factories import (
    Answer,
    Ticket,
    answer,
    build_answering_graph,
    build_chain,
    build_fan_out,
    build_tickets,
    echo_prompt,
    get_ticket_number,
)
from tests.engine.model_faults import (
    BAD_REQUEST,
    FORBIDDEN,
    SERVER_ERROR,
    TRUNCATED_REPLY,
    UNAVAILABLE,
    ask_item,
    count_statuses,
    get_pause_codes,
)
from tests.models.loopback import LoopbackServer, MockResponse


def get_row_number(request):
    return int(request.messages[0].parts[0].split()[-1])


def get_failed_indexes(runs):
    return [index for index, run in enumerate(runs) if run.status != "done"]


def build_bad_row_model(bad_rows, error):
    bad_prompts = {f"Answer {row}" for row in bad_rows}
    return ScriptedModel(lambda request: error if request.prompt in bad_prompts else echo_prompt(request))


@pytest.mark.parametrize("error", [SERVER_ERROR, BAD_REQUEST, FORBIDDEN], ids=["500", "400", "403"])
@pytest.mark.parametrize(
    ("bad_rows", "concurrency"),
    [([0], 32), ([49], 32), ([47, 48, 49], 32), (range(0, 50, 3), 32), ([5, 6, 49], 1)],
    ids=["first", "last", "last three", "every third", "one at a time"],
)
def test_bad_rows_become_dead_letters_without_stopping_other_rows(error, bad_rows, concurrency):
    clock = FakeClock()
    with gw.Engine(None, models=build_bad_row_model(bad_rows, error), clock=clock) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(50), concurrency=concurrency)
        assert get_failed_indexes(runs) == list(bad_rows)
        assert len(engine.dead_letters()) == count_statuses(runs)["failed"] == len(bad_rows)
        assert {runs[index].reason_code for index in bad_rows} == {error.category}
    assert clock.elapsed < 300


@pytest.mark.parametrize(
    ("error", "bad_rows"),
    [(SERVER_ERROR, range(30, 40)), (SERVER_ERROR, range(16, 40)), (UNAVAILABLE, [39]), (UNAVAILABLE, [3, 38])],
)
def test_bad_rows_at_the_end_do_not_wait_for_the_outage_timeout(error, bad_rows):
    clock = FakeClock()
    with gw.Engine(None, models=build_bad_row_model(bad_rows, error), clock=clock) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(40), concurrency=8)
        assert (get_failed_indexes(runs), len(engine.dead_letters())) == (list(bad_rows), len(bad_rows))
    assert clock.elapsed < 300


@pytest.mark.parametrize(
    ("row_count", "expected_state"), [(3, ("failed", "transient")), (60, ("paused", "common_fault"))]
)
def test_billed_incomplete_replies_are_not_probed_as_an_outage(row_count, expected_state):
    clock = FakeClock()
    billed_error = ModelError("transient", "finish reason 'error'", status=200, usage=BilledUsage(100, 10))
    with gw.Engine(None, models=ScriptedModel(lambda request: billed_error), clock=clock) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(row_count))
    assert [(run.status, run.reason_code) for run in runs] == [expected_state] * row_count
    assert clock.elapsed < 300


def test_redriven_bad_rows_fail_again_without_an_outage_wait():
    clock = FakeClock()
    with gw.Engine(None, models=build_bad_row_model(range(0, 40, 4), SERVER_ERROR), clock=clock) as engine:
        engine.run_many(build_answering_graph(), build_tickets(40))
        assert count_statuses(engine.redrive()) == {"failed": 10}
    assert clock.elapsed < 300


def test_http_403_from_a_firewall_fails_only_the_blocked_row(db):
    def respond(request):
        return MockResponse(403, "<html>Request blocked</html>") if request.prompt == "Answer 7" else {"text": "fine"}

    with LoopbackServer(respond) as server, gw.Engine(db, models=server.build_settings()) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(20), concurrency=4)
        assert (get_failed_indexes(runs), len(engine.dead_letters())) == ([7], 1)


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
def test_repeated_resumes_finish_a_batch_with_adjacent_bad_rows(error, bad_rows):
    graph = build_answering_graph(id=get_ticket_number)
    with gw.Engine(None, models=build_bad_row_model(bad_rows, error), clock=FakeClock()) as engine:
        engine.run_many(graph, build_tickets(150))
        for _ in range(3):
            engine.resume()
        assert engine.stats().runs == {"done": 150 - len(bad_rows), "failed": len(bad_rows)}
        assert get_failed_indexes(engine.run_many(graph, build_tickets(150))) == list(bad_rows)


@pytest.mark.parametrize(
    ("fault", "expected_cause"),
    [
        (BAD_REQUEST, "unknown parameter"),
        (TRUNCATED_REPLY, "truncated"),
        ("not JSON", "malformed"),
        (FORBIDDEN, "HTTP 403"),
    ],
)
def test_fault_common_to_all_rows_pauses_with_no_dead_letters(fault, expected_cause):
    is_fixed = False
    model = ScriptedModel(lambda request: echo_prompt(request) if is_fixed else fault)
    with gw.Engine(None, models=model) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(80))
        assert count_statuses(runs) == {"paused": 80}
        assert engine.dead_letters() == []
        assert len({get_row_number(request) for request in model.requests}) <= 60
        assert get_pause_codes(runs) == {"common_fault"}
        assert all(expected_cause in run.reason for run in runs)
        is_fixed = True
        assert count_statuses(engine.resume()) == {"done": 80}


def test_node_bug_common_to_all_rows_pauses_without_losing_paid_replies(db):
    is_fixed, model = False, ScriptedModel(echo_prompt)

    @gw.node(max_calls=1)
    async def convert(ticket: Ticket, llm: gw.LLM) -> Answer:
        reply = await llm.ask(f"Row {ticket.n}", Answer)
        return reply if is_fixed else reply.missing

    with gw.Engine(db, models=model) as engine:
        runs = engine.run_many(build_chain(convert, output=Answer), build_tickets(45), concurrency=4)
        assert count_statuses(runs) == {"paused": 45}
        assert engine.dead_letters() == []
        assert get_pause_codes(runs) == {"common_fault"}
        assert "AttributeError" in runs[0].reason
        assert len(model.requests) < 30
        is_fixed = True
        assert (count_statuses(engine.resume()), len(model.requests)) == ({"done": 45}, 45)


def test_rows_stopped_by_a_filter_do_not_hide_a_common_node_bug():
    @gw.node
    async def filter_rows(ticket: Ticket) -> gw.Stop | None:
        return None if ticket.n % 5 else gw.Stop("Filtered out.")

    @gw.node
    async def crash(ticket: Ticket) -> None:
        raise KeyError(ticket.n)

    with gw.Engine(None) as engine:
        runs = engine.run_many(build_chain(filter_rows, crash), build_tickets(200))
        assert set(count_statuses(runs)) == {"stopped", "paused"}
        assert engine.dead_letters() == []
    assert {run.reason_code for run in runs} == {"stop_requested", "common_fault"}


def test_403_for_every_row_of_a_small_batch_pauses():
    with gw.Engine(None, models=ScriptedModel(lambda request: FORBIDDEN)) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(3))
        assert [(run.status, run.reason_code) for run in runs] == [("paused", "model_blocked")] * 3
        assert count_statuses(engine.resume()) == {"paused": 3}
        assert engine.dead_letters() == []
        run = engine.run(build_answering_graph(), Ticket(n=9))
        assert (run.status, run.reason_code) == ("paused", "model_blocked")


def test_common_fault_stops_a_fan_out_before_its_row_ends():
    is_fixed = False
    model = ScriptedModel(lambda request: {"n": 1} if is_fixed else TRUNCATED_REPLY)
    with gw.Engine(None, models=model) as engine:
        (run,) = engine.run_many(build_fan_out(ask_item), [Ticket(n=300)])
        assert (run.status, run.reason_code) == ("paused", "common_fault")
        assert engine.dead_letters() == []
        assert run.calls <= 100
        is_fixed = True
        assert len(engine.resume(run).output.done) == 300


def test_fast_failures_among_slow_successes_do_not_pause():
    async def respond(request):
        if get_row_number(request) % 4:
            return BAD_REQUEST
        await asyncio.sleep(0.1)
        return echo_prompt(request)

    with gw.Engine(None, models=ScriptedModel(respond)) as engine:
        assert count_statuses(engine.run_many(build_chain(answer), build_tickets(120))) == {"done": 30, "failed": 90}
