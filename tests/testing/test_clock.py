"""`FakeClock`, alone and as the clock of an engine."""

import asyncio
from datetime import timedelta

import pytest

import gatewright as gw
from gatewright.testing import FakeClock, ModelError, ScriptedModel, assert_path
from tests.testing.factories import Refund, Ticket, approve, build_chain, build_refund_graph, build_retry_model


def test_sleeps_end_in_order_of_wake_time():
    clock, wake_times = FakeClock(0), []

    async def sleep_in_sequence(*durations):
        for seconds in durations:
            await clock.sleep(seconds)
            wake_times.append(clock.now())

    async def sleep_concurrently():
        await asyncio.gather(sleep_in_sequence(3600), sleep_in_sequence(1, 1, 1), sleep_in_sequence(2.5))

    asyncio.run(sleep_concurrently())
    assert wake_times == [1, 2, 2.5, 3, 3600]


def test_sleep_without_auto_lasts_until_clock_is_advanced():
    async def advance_during_sleep():
        clock = FakeClock(auto=False)
        sleep_task = asyncio.create_task(clock.sleep(10))
        await asyncio.sleep(0)
        clock.advance(9)
        await asyncio.sleep(0.01)
        assert (sleep_task.done(), clock.sleepers) == (False, 1)
        clock.advance(1)
        await sleep_task
        assert (clock.elapsed, clock.sleepers) == (10, 0)

    asyncio.run(advance_during_sleep())


def test_negative_advance_is_rejected():
    with pytest.raises(gw.UsageError, match="by=-1") as exception_info:
        FakeClock().advance(-1)
    assert exception_info.value.code == "invalid_argument"


def test_retry_after_delay_uses_engine_clock():
    clock = FakeClock()
    model = ScriptedModel([ModelError("transient", "busy", retry_after=600), Refund(cents=1)])
    ask = gw.llm(Refund, lambda ticket: "Refund?", name="ask", reads=[Ticket])
    with gw.Engine(None, models=model, clock=clock) as engine:
        assert engine.run(build_chain(ask), Ticket(id=1)).status == "done"
    assert clock.sleeps == [600]
    assert clock.elapsed == 600


def test_review_expires_when_clock_reaches_its_deadline():
    clock = FakeClock()
    with gw.Engine(None, models=build_retry_model(), clock=clock) as engine:
        run = engine.run(build_refund_graph(), Ticket(id=1))
        clock.advance(timedelta(minutes=59))
        assert_path(engine.resume(run), ..., approve, status="waiting")
        clock.advance(timedelta(minutes=1))
        assert engine.resume(run).verdicts[-1].outcome == "expired"
