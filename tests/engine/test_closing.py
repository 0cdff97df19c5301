"""Closing an engine while threads, tasks or steps are still using it."""

import asyncio
import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from itertools import count

import pytest

import gatewright as gw
from tests.engine.factories import Ticket, build_chain, build_tickets, raises_code
from tests.engine.synchronization import CloseObserver
from tests.helpers import wait_until

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@gw.node
async def sleep(ticket: Ticket) -> None:
    await asyncio.sleep(0.001 * (1 + ticket.n % 20))


@gw.node
def do_nothing(ticket: Ticket) -> None:
    pass


async def get_last_result(events):
    return [event async for event in events][-1].data["result"]


GRAPH = build_chain(sleep, name="sleeping")
RUN_METHODS = {
    "run": lambda engine, graph, ticket: engine.run(graph, ticket),
    "arun": lambda engine, graph, ticket: asyncio.run(engine.arun(graph, ticket)),
    "run_many": lambda engine, graph, ticket: engine.run_many(graph, [ticket])[0],
    "arun_many": lambda engine, graph, ticket: asyncio.run(engine.arun_many(graph, [ticket]))[0],
    "events": lambda engine, graph, ticket: list(engine.events(graph, ticket))[-1].data["result"],
    "aevents": lambda engine, graph, ticket: asyncio.run(get_last_result(engine.aevents(graph, ticket))),
}
ALL_METHODS = RUN_METHODS | {"watch": lambda engine, graph, ticket: engine.watch()}


def run_until_closed(engine, method, ticket_numbers):
    with pytest.raises(gw.GatewrightError) as error_info:
        for ticket_number in ticket_numbers:
            RUN_METHODS[method](engine, GRAPH, Ticket(n=ticket_number))
    assert error_info.value.code in ("engine_closed", "store_closed")


def is_closed(engine):
    try:
        engine.counts()
    except gw.UsageError as error:
        return error.code == "engine_closed"
    return False


def call_in_forked_process(function):
    """Assert that `function` returns without an exception in a forked copy of this process."""
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join()
    assert process.exitcode == 0


def close_during_step(db, start_run):
    """Call `start_run(engine, wait_for_close)` in a thread, and return its future.

    The engine is closed as soon as a step calls `wait_for_close`, which returns once closing has begun.
    """
    step_started = threading.Event()

    def wait_for_close():
        step_started.set()
        close_observer.wait()

    with ThreadPoolExecutor() as pool, gw.Engine(db) as engine:
        close_observer = CloseObserver(engine)
        future = pool.submit(start_run, engine, wait_for_close)
        assert step_started.wait(30)
    return future


@pytest.mark.parametrize("first_node", [do_nothing, sleep], ids=["def", "async"])
def test_close_from_another_thread_stops_run_after_current_step(optional_store_path, first_node):
    started_steps = []

    def start_run(engine, wait_for_close):
        @gw.node
        def wait(ticket: Ticket) -> None:
            started_steps.append(ticket.n)
            wait_for_close()

        return engine.run(build_chain(first_node, wait, wait.named("second")), Ticket(n=1))

    run = close_during_step(optional_store_path, start_run).result()
    assert (run.status, run.reason_code) == ("queued", "interrupted")
    assert started_steps == [1]


@pytest.mark.parametrize("method", RUN_METHODS)
def test_call_that_races_with_close_raises_closed_error(store_path, method):
    ticket_numbers = count(step=20)
    for delay_index in range(40):
        engine = gw.Engine(store_path)
        close_timer = threading.Timer(delay_index * 0.0005, engine.close)
        close_timer.start()
        run_until_closed(engine, method, ticket_numbers)
        close_timer.join()


@pytest.mark.parametrize("method", RUN_METHODS)
def test_continuous_calls_do_not_block_close(store_path, method):
    ticket_numbers = count()
    with ThreadPoolExecutor(12) as pool, gw.Engine(store_path) as engine:
        futures = [pool.submit(run_until_closed, engine, method, ticket_numbers) for _ in range(12)]
        wait_until(lambda: engine.counts().runs.get("done", 0) > 30, description="more than 30 finished runs")
    for future in futures:
        future.result()
    with gw.Engine(store_path, graphs=[GRAPH]) as engine:
        engine.resume()
        assert set(engine.counts().runs) == {"done"}
        assert engine.dead_letters() == []


def test_batch_interrupted_by_close_raises_and_is_resumable(store_path):
    started_rows = []

    @gw.node
    def wait(ticket: Ticket) -> None:
        started_rows.append(ticket.n)
        if len(started_rows) == 1:
            close_observer.wait()

    graph = build_chain(wait)
    with ThreadPoolExecutor() as pool, gw.Engine(store_path) as engine:
        close_observer = CloseObserver(engine)
        future = pool.submit(engine.run_many, graph, build_tickets(10), concurrency=1)
        wait_until(lambda: started_rows, description="the first row to start")
    with raises_code(gw.UsageError, "engine_closed"):
        future.result()
    with gw.Engine(store_path) as engine:
        assert [run.status for run in engine.run_many(graph, build_tickets(10))] == ["done"] * 10
    assert len(started_rows) == 10


@pytest.mark.parametrize("method", ALL_METHODS)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_cannot_use_parents_engine(store_path, method):
    def use_inherited_engine():
        with raises_code(gw.UsageError, "engine_forked"), engine:
            ALL_METHODS[method](engine, GRAPH, Ticket(n=2))

    with gw.Engine(store_path) as engine:
        ALL_METHODS[method](engine, GRAPH, Ticket(n=1))
        call_in_forked_process(use_inherited_engine)
        assert engine.run(GRAPH, Ticket(n=3)).status == "done"


@pytest.mark.parametrize("method", ALL_METHODS)
def test_call_after_close_raises(store_path, method):
    with gw.Engine(store_path) as engine:
        ALL_METHODS[method](engine, GRAPH, Ticket(n=1))
    with raises_code(gw.UsageError, "engine_closed"):
        ALL_METHODS[method](engine, GRAPH, Ticket(n=2))


def test_run_after_closing_unused_engine_raises():
    with gw.Engine(None) as engine:
        pass
    with raises_code(gw.UsageError, "engine_closed"):
        engine.run(GRAPH, Ticket(n=1))


@pytest.fixture
def store_symlink(tmp_path, store_path):
    path = tmp_path / "link.db"
    path.symlink_to(store_path)
    return path


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_cannot_open_store_that_parent_has_open(store_path, store_symlink):
    def open_store():
        with raises_code(gw.StoreError, "store_inherited"):
            gw.Engine(store_symlink).run(GRAPH, Ticket(n=2))

    with gw.Engine(store_path) as engine:
        engine.run(GRAPH, Ticket(n=1))
        call_in_forked_process(open_store)
    with gw.Engine(store_path) as engine:
        assert engine.counts().runs == {"done": 1}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_process_can_open_store_that_parent_has_closed(store_path, store_symlink):
    with gw.Engine(store_path) as engine:
        engine.run(GRAPH, Ticket(n=1))
    call_in_forked_process(lambda: gw.Engine(store_symlink).run(GRAPH, Ticket(n=2)))
    with gw.Engine(store_path) as engine:
        assert engine.counts().runs == {"done": 2}


def test_step_in_flight_can_start_run_on_closing_engine(store_path):
    inner_runs = []

    def start_run(engine, wait_for_close):
        @gw.node
        def run_inner_graph(ticket: Ticket) -> None:
            wait_for_close()
            inner_runs.append(engine.run(GRAPH, ticket))

        return engine.run(build_chain(run_inner_graph), Ticket(n=1))

    assert close_during_step(store_path, start_run).result().status == "done"
    assert [run.status for run in inner_runs] == ["done"]


def test_step_in_flight_can_use_closing_engine_through_another_engine(store_path):
    inner_runs = []

    def start_run(engine, wait_for_close):
        @gw.node
        def call_closing_engine(ticket: Ticket) -> None:
            inner_runs.append(engine.run(GRAPH, ticket))

        @gw.node
        def call_other_engine(ticket: Ticket) -> None:
            wait_for_close()
            with gw.Engine(None) as other_engine:
                inner_runs.append(other_engine.run(build_chain(call_closing_engine), ticket))

        return engine.run(build_chain(call_other_engine), Ticket(n=1))

    assert close_during_step(store_path, start_run).result().status == "done"
    assert [run.status for run in inner_runs] == ["done"] * 2


@pytest.mark.parametrize("method", ["run", "run_many", "arun_many"])
def test_close_does_not_interrupt_runs_that_step_is_waiting_for(store_path, method):
    inner_runs = []

    def start_run(engine, wait_for_close):
        @gw.node
        def wait(ticket: Ticket) -> None:
            wait_for_close()

        @gw.node
        def run_inner_graph(ticket: Ticket) -> None:
            inner_graph, tickets = build_chain(wait, sleep, name="inner"), build_tickets(2)
            if method == "run":
                inner_runs.extend(engine.run(inner_graph, inner_ticket) for inner_ticket in tickets)
            elif method == "run_many":
                inner_runs.extend(engine.run_many(inner_graph, tickets, concurrency=1))
            else:
                inner_runs.extend(asyncio.run(engine.arun_many(inner_graph, tickets, concurrency=1)))

        return engine.run(build_chain(run_inner_graph), Ticket(n=1))

    assert close_during_step(store_path, start_run).result().status == "done"
    assert [run.status for run in inner_runs] == ["done"] * 2


def test_close_interrupts_background_run_started_by_finished_step(store_path):
    background_tasks, has_looped = [], asyncio.Event()

    @gw.node
    async def repeat(ticket: Ticket) -> None:
        await asyncio.sleep(0.01)
        has_looped.set()

    @gw.node
    async def start_background_run(ticket: Ticket) -> None:
        background_tasks.append(asyncio.create_task(engine.arun(endless_graph, ticket)))

    async def main():
        async with engine:
            await engine.arun(build_chain(start_background_run), Ticket(n=1))
            await has_looped.wait()
        return await background_tasks[0]

    endless_graph = gw.Graph("endless", input=Ticket)
    endless_graph.chain(gw.START, repeat, gw.loop(repeat, attempts=100_000, then=gw.END))
    engine = gw.Engine(store_path)
    assert asyncio.run(main()).status == "queued"


@pytest.mark.parametrize("method", RUN_METHODS)
def test_close_without_store_delivers_result_of_run_in_flight(method):
    finished_steps = []

    def start_run(engine, wait_for_close):
        @gw.node
        async def wait(ticket: Ticket) -> None:
            await asyncio.to_thread(wait_for_close)
            await asyncio.sleep(0.03)
            finished_steps.append(ticket.n)

        return RUN_METHODS[method](engine, build_chain(wait), Ticket(n=1))

    assert close_during_step(None, start_run).result().status == "done"
    assert finished_steps == [1]


def test_close_on_engines_loop_records_effect_in_flight(store_path):
    @gw.effect
    async def send(ticket: Ticket) -> None:
        asyncio.get_running_loop().call_soon(engine.close, context=Context())
        await asyncio.sleep(0.01)

    async def main():
        async with engine:
            return await engine.arun(graph, Ticket(n=1), "a")

    graph, engine = build_chain(send, sleep), gw.Engine(store_path)
    assert asyncio.run(main()).status == "queued"
    with gw.Engine(store_path) as other_engine:
        assert other_engine.run(graph, Ticket(n=1), "a").status == "done"


def test_concurrent_close_calls_all_return(store_path):
    with ThreadPoolExecutor(4) as pool:
        for index in range(60):
            engine = gw.Engine(store_path)
            engine.run_many(GRAPH, [Ticket(n=20 * index)])
            assert list(pool.map(gw.Engine.close, [engine] * 4)) == [None] * 4


@pytest.mark.parametrize("is_closed_by_task", [False, True])
def test_task_that_outlives_its_run_cannot_use_closing_engine(optional_store_path, is_closed_by_task):
    background_tasks, run_ended, task_resumed = [], asyncio.Event(), asyncio.Event()

    async def run_repeatedly():
        await run_ended.wait()
        if is_closed_by_task:
            await engine.aclose()
        task_resumed.set()
        with raises_code(gw.UsageError, "engine_closed"):
            while True:
                await engine.arun(GRAPH, Ticket(n=2))

    @gw.node
    async def start_task(ticket: Ticket) -> None:
        background_tasks.append(asyncio.create_task(run_repeatedly()))

    async def main():
        async with engine:
            await engine.arun(build_chain(start_task), Ticket(n=1))
            run_ended.set()
            await task_resumed.wait()
            assert is_closed(engine) == is_closed_by_task
        await background_tasks[0]

    engine = gw.Engine(optional_store_path)
    asyncio.run(main())


def test_close_immediately_after_watch_logs_nothing(store_path, caplog):
    async def main():
        async with gw.Engine(store_path) as engine:
            engine.watch()
        await asyncio.sleep(0.01)

    gc.collect()  # Finalizing the tasks of earlier tests may log.
    caplog.clear()
    asyncio.run(main())
    gc.collect()
    assert caplog.records == []


def test_task_on_engines_thread_can_close_engine(store_path):
    background_tasks, run_ended = [], threading.Event()

    async def close_after_run():
        await asyncio.to_thread(run_ended.wait, 60)
        await engine.aclose()

    @gw.node
    async def start_task(ticket: Ticket) -> None:
        background_tasks.append(asyncio.create_task(close_after_run()))

    engine = gw.Engine(store_path)
    engine.run(build_chain(start_task), Ticket(n=1))
    run_ended.set()
    wait_until(background_tasks[0].done, description="the task to close the engine")
    assert background_tasks[0].result() is None
    assert is_closed(engine)
