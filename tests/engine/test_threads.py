"""The threads that run `def` nodes, and their interaction with the engine's event loop."""

import asyncio
import gc
import os
import threading
from contextvars import ContextVar
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import NO_WAIT, Ticket, build_answering_graph, build_chain, build_tickets, echo_prompt
from tests.helpers import wait_until


def build_barrier_graph(party_count):
    """Return a graph whose only node returns when `party_count` runs are in it at the same time."""
    barrier = threading.Barrier(party_count, timeout=30)

    @gw.node
    def wait_at_barrier(ticket: Ticket) -> None:
        barrier.wait()

    return build_chain(wait_at_barrier)


def test_blocking_nodes_of_batch_run_in_separate_threads():
    with gw.Engine(None) as engine:
        runs = engine.run_many(build_barrier_graph(100), build_tickets(100), concurrency=100)
    assert {run.status for run in runs} == {"done"}


def test_blocking_nodes_of_separately_awaited_runs_overlap():
    graph = build_barrier_graph(20)

    async def main():
        async with gw.Engine(None) as engine:
            return await asyncio.gather(*(engine.arun(graph, ticket) for ticket in build_tickets(20)))

    assert [run.status for run in asyncio.run(main())] == ["done"] * 20


def test_idle_thread_is_reused_until_engine_closes():
    threads = set()

    @gw.node
    def record_thread(ticket: Ticket) -> None:
        threads.add(threading.current_thread())

    with gw.Engine(None) as engine:
        for ticket in build_tickets(100):
            engine.run(build_chain(record_thread), ticket)
    [thread] = threads
    thread.join(30)
    assert not thread.is_alive()


@pytest.mark.parametrize("blocked_index", range(4))
def test_blocked_node_does_not_delay_results_of_other_runs(blocked_index):
    ended_run_ids, other_runs_ended = [], threading.Event()

    @gw.node
    def work(ticket: Ticket) -> None:
        if ticket.n == blocked_index:
            assert other_runs_ended.wait(30)

    def record_end(event):
        ended_run_ids.append(event.run)
        if len(ended_run_ids) == 3:
            other_runs_ended.set()

    with gw.Engine(None) as engine:
        engine.subscribe(record_end, "run_ended")
        assert [run.status for run in engine.run_many(build_chain(work), build_tickets(4))] == ["done"] * 4


def test_garbage_collected_engine_ends_its_threads():
    threads = []

    @gw.node
    def record_worker_thread(ticket: Ticket) -> None:
        threads.append(threading.current_thread())

    @gw.node
    async def record_loop_thread(ticket: Ticket) -> None:
        threads.append(threading.current_thread())

    def have_threads_ended():
        gc.collect()
        return not any(thread.is_alive() for thread in threads)

    assert gw.Engine(None).run(build_chain(record_worker_thread, record_loop_thread), Ticket(n=1)).status == "done"
    wait_until(have_threads_ended, description="the engine's threads to end")


@pytest.mark.parametrize("run_count", [1, 16])
@pytest.mark.parametrize("uses_callers_loop", [False, True])
def test_disk_sync_never_blocks_event_loop(store_path, monkeypatch, uses_callers_loop, run_count):
    loops, loop_responses = [], []
    graph, tickets = build_answering_graph(), build_tickets(run_count)

    async def reply(request):
        loops.append(asyncio.get_running_loop())
        return echo_prompt(request)

    def ping_loop(_):
        if loops:
            callback_ran = threading.Event()
            loops[0].call_soon_threadsafe(callback_ran.set)
            loop_responses.append(callback_ran.wait(10))

    async def main():
        async with engine:
            await engine.arun_many(graph, tickets)

    monkeypatch.setattr(os, "fdatasync", ping_loop, raising=False)
    with gw.Engine(store_path, models=ScriptedModel(reply)) as engine:
        if uses_callers_loop:
            asyncio.run(main())
        else:
            engine.run_many(graph, tickets)
    assert set(loop_responses) == {True}


def test_node_whose_thread_cannot_start_is_not_executed_later(monkeypatch):
    executed_rows = []

    @gw.node
    def record_row(ticket: Ticket) -> None:
        executed_rows.append(ticket.n)

    def fail_to_start(thread):
        raise RuntimeError("can't start new thread")

    async def main():
        async with gw.Engine(None) as engine:
            with monkeypatch.context() as patch:
                patch.setattr(threading.Thread, "start", fail_to_start)
                first_run = await engine.arun(build_chain(record_row), Ticket(n=1))
            return first_run, await engine.arun(build_chain(record_row), Ticket(n=2))

    assert [run.status for run in asyncio.run(main())] == ["failed", "done"]
    assert executed_rows == [2]


def test_node_runs_in_copy_of_callers_context():
    values_in_node, variable = [], ContextVar("variable", default="")

    @gw.node
    def read_and_set(ticket: Ticket) -> None:
        values_in_node.append(variable.get())
        variable.set("node")

    variable.set("caller")
    with gw.Engine(None) as engine:
        engine.run(build_chain(read_and_set), Ticket(n=1))
    assert values_in_node == ["caller"]
    assert variable.get() == "caller"


NODE_BEHAVIOURS = ["def", "def", "async", "transient_once", "stop", "bug", "transient", "blocked", "wrong_type"]


def build_node(name, behaviour):
    attempt_count = 0

    def call(ticket: Ticket) -> Ticket | gw.Stop:
        nonlocal attempt_count
        attempt_count += 1
        if behaviour == "stop":
            return gw.Stop("Stopped.")
        if behaviour == "bug":
            raise ValueError("Invalid.")
        if behaviour == "transient" or (behaviour == "transient_once" and attempt_count == 1):
            raise gw.Transient("Unavailable.")
        if behaviour == "blocked":
            raise gw.Blocked("No key.")
        return "text" if behaviour == "wrong_type" else Ticket(n=ticket.n + attempt_count)

    async def call_async(ticket: Ticket) -> Ticket | gw.Stop:
        return call(ticket)

    return gw.node(call_async if behaviour == "async" else call, name=name)


@given(st.lists(st.sampled_from(NODE_BEHAVIOURS), min_size=1, max_size=4))
def test_blocking_awaited_and_stored_runs_have_equal_results_and_events(tmp_path_factory, behaviours):
    def execute(db, *, is_awaited=False):
        nodes = [build_node(f"node_{index}", behaviour) for index, behaviour in enumerate(behaviours)]
        events, graph = [], build_chain(*nodes, output=Ticket)
        with gw.Engine(db, retry=NO_WAIT) as engine:
            engine.subscribe(lambda event: events.append((event.kind, event.place)))
            run = asyncio.run(engine.arun(graph, Ticket(n=0))) if is_awaited else engine.run(graph, Ticket(n=0))
        return replace(run, id=""), events

    expected = execute(None)
    assert execute(None, is_awaited=True) == expected
    assert execute(tmp_path_factory.mktemp("store") / "store.db") == expected


def test_callbacks_and_tasks_scheduled_by_node_run_while_engine_is_idle(optional_store_path):
    completions, background_tasks = [], []

    async def complete_later():
        await asyncio.sleep(0.05)
        completions.append("task")

    @gw.node
    async def schedule(ticket: Ticket) -> None:
        if ticket.n:
            background_tasks.append(asyncio.create_task(complete_later()))
        else:
            asyncio.get_running_loop().call_soon(completions.append, "callback")

    with gw.Engine(optional_store_path) as engine:
        engine.run(build_chain(schedule), Ticket(n=0))
        wait_until(lambda: completions == ["callback"], description="the callback")
        engine.run(build_chain(schedule), Ticket(n=1))
        wait_until(lambda: completions == ["callback", "task"], description="the task")
