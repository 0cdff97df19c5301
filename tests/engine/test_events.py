"""Event iterators and listeners."""

import asyncio

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import Done, Ticket, answer, build_chain, double, raises_code

GRAPH = build_chain(double, output=Done)


def test_events_are_yielded_in_order(db):
    with gw.Engine(db, models=ScriptedModel(["not JSON", {"text": "a"}])) as engine:
        events = list(engine.events(build_chain(answer, double, output=Done), Ticket(n=1)))
    answer_kinds = ["step_started", "call_started", "call_ended", "retry", "call_started", "call_ended", "step_ended"]
    double_kinds = ["step_started", "step_ended"]
    assert [event.kind for event in events] == ["run_started", *answer_kinds, *double_kinds, "run_ended"]
    assert events[-1].data["result"].output == Done(n=2)


def test_blocking_event_iterator_raises_on_engines_loop():
    async def main():
        async with gw.Engine(None) as engine:
            next(engine.events(GRAPH, Ticket(n=1)))

    with raises_code(gw.UsageError, "blocking_call_on_loop"):
        asyncio.run(main())


def test_exception_in_listener_does_not_fail_run():
    with gw.Engine(None) as engine:
        engine.subscribe(lambda event: 1 / 0)
        assert engine.run(GRAPH, Ticket(n=1)).status == "done"


def test_listener_receives_its_event_kinds_until_unsubscribed():
    events = []
    with gw.Engine(None) as engine:
        unsubscribe_first = engine.subscribe(events.append, "step_ended", "run_ended")
        unsubscribe_second = engine.subscribe(events.append, "run_started", "run_ended")
        # A repeated call must not remove the other subscription of the same listener.
        for unsubscribe in (unsubscribe_first, unsubscribe_first, unsubscribe_second):
            unsubscribe()
            engine.run(GRAPH, Ticket(n=1))
    assert [event.kind for event in events] == ["run_started", "run_ended"] * 2


def test_unknown_event_kind_error_lists_valid_kinds():
    with gw.Engine(None) as engine, raises_code(gw.UsageError, "unknown_event_kind", match="'step_end'.*step_ended"):
        engine.subscribe(print, "step_end")
