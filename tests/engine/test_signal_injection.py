"""Raises a signal at successive function calls and returns inside the engine, by means of `sys.setprofile`."""

import asyncio
import gc
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest

import gatewright as gw
from tests.engine.factories import Ticket, build_chain, get_ticket_number
from tests.engine.synchronization import install_raising_handler

pytestmark = pytest.mark.usefixtures("isolated_signal_handlers")


@gw.node
async def duplicate(ticket: Ticket) -> list[Ticket]:
    return [ticket, ticket]


def schedule_signal(signal_number, event_index):
    """Raise the signal at this thread's profiler event `event_index`, or never for None. Return the event counter."""
    event_indexes = count()

    def profile(*_):
        if next(event_indexes) == event_index:
            signal.raise_signal(signal_number)

    sys.setprofile(profile)
    return event_indexes


def call_with_sigint(function, event_index):
    """Call `function`, raising SIGINT at profiler event `event_index`. Return the number of events."""
    gc.disable()  # Python discards an exception that a handler raises in a callback of the garbage collector.
    try:
        event_indexes = schedule_signal(signal.SIGINT, event_index)
        function()
    finally:
        sys.setprofile(None)
        gc.enable()
    return next(event_indexes)


def count_profiler_events(function):
    return call_with_sigint(function, None)


@pytest.mark.parametrize("error_type", [SystemExit, TimeoutError])
def test_exception_at_any_point_of_batch_on_callers_loop_fails_no_run(store_path, error_type):
    signal_number = install_raising_handler(error_type)
    pending_indexes = []

    @gw.node
    async def start_profiler(ticket: Ticket) -> None:
        if pending_indexes:
            schedule_signal(signal_number, pending_indexes.pop())

    async def main(tickets):
        async with gw.Engine(store_path) as engine:
            try:
                await engine.arun_many(graph, tickets)
            finally:
                sys.setprofile(None)

    graph = build_chain(start_profiler, start_profiler.named("second"), id=get_ticket_number)
    for event_index in range(0, 1000, 67):
        pending_indexes.append(event_index)
        tickets = [Ticket(n=10 * event_index + offset) for offset in range(4)]
        with pytest.raises(error_type):
            asyncio.run(main(tickets))
        with gw.Engine(store_path) as engine:
            assert set(engine.counts().runs) <= {"queued", "done"}
            assert [run.status for run in engine.run_many(graph, tickets)] == ["done"] * 4


def test_ctrl_c_at_any_point_of_store_write_releases_write_lock(db):
    errors = []
    with gw.Engine(db) as engine, ThreadPoolExecutor(1) as pool:
        submit = partial(engine.submit, build_chain(duplicate), Ticket(n=1))
        event_count = min(count_profiler_events(submit) for _ in range(3))
        for event_index in range(0, event_count, 1 + event_count // 200):
            try:
                call_with_sigint(submit, event_index)
            except KeyboardInterrupt as error:
                errors.append(error)  # Keeps the frames of the traceback alive, as a notebook does.
            assert pool.submit(submit).result(30).status == "queued"
    assert len(errors) > 50
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_ctrl_c_at_any_point_of_blocking_run_leaves_engine_usable(store_path):
    @gw.node
    async def yield_to_loop(ticket: Ticket) -> Ticket:
        await asyncio.sleep(0)
        return ticket

    graph = build_chain(yield_to_loop, duplicate, gw.each(yield_to_loop.named("branch"), limit=2))
    with gw.Engine(store_path) as engine:
        run_graph = partial(engine.run, graph, Ticket(n=1))
        run_graph()
        event_count = min(count_profiler_events(partial(run_graph, f"baseline-{index}")) for index in range(19))
        injection_count = event_count - 20  # The number of events varies with thread scheduling.
        assert injection_count > 0
        for event_index in range(injection_count):
            run_id = f"run-{event_index}"
            with pytest.raises(KeyboardInterrupt):
                call_with_sigint(partial(run_graph, run_id), event_index)
            assert run_graph(run_id).status == "done"
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert engine.dead_letters() == []
