"""An exception from a signal handler reaches the caller of the engine. It fails no node, and runs stay resumable."""

import asyncio
import gc
import inspect
import os
import signal
import sqlite3
import sys
import threading
import time
from contextlib import closing
from functools import partial

import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import (
    Ticket,
    build_answering_graph,
    build_chain,
    build_tickets,
    echo_prompt,
    get_ticket_number,
)
from tests.engine.synchronization import CloseObserver, install_raising_handler, send_signal, send_signal_and_wait

pytestmark = pytest.mark.usefixtures("isolated_signal_handlers")
parametrize_error_type = pytest.mark.parametrize("error_type", [KeyboardInterrupt, SystemExit, TimeoutError])
parametrize_scope = pytest.mark.parametrize("scope", ["root", "branch", "nested_graph"])


@gw.node
async def duplicate(ticket: Ticket) -> list[Ticket]:
    return [ticket, ticket]


@gw.node
async def sleep(ticket: Ticket) -> None:
    await asyncio.sleep(0.2)


def build_signaling_graph(send, scope="root"):
    """Return a graph that calls `send` once, from an `async def` node in `scope`, and has a slow step after that."""
    pending_calls = [send]

    @gw.node
    async def signal_once(ticket: Ticket) -> Ticket:
        if pending_calls:
            time.sleep(0.05)  # Lets the caller begin to wait for the result.
            pending_calls.pop()()
        return ticket

    first_nodes = {
        "root": [signal_once],
        "branch": [duplicate, gw.each(signal_once, limit=2)],
        "nested_graph": [build_chain(signal_once, name="inner", output=Ticket)],
    }
    return build_chain(*first_nodes[scope], sleep)


def assert_resumable(store_path, graph):
    with gw.Engine(store_path) as engine:
        assert engine.dead_letters() == []
        run = engine.get("a")
        assert (run.status, run.reason_code) == ("queued", "interrupted")
        assert engine.run(graph, Ticket(n=1), "a").status == "done"


@parametrize_error_type
def test_running_def_node_finishes_before_the_exception_reaches_the_caller(error_type):
    signal_number = install_raising_handler(error_type)
    statuses, finished_steps = [], []

    @gw.node
    def work(ticket: Ticket) -> None:
        if ticket.n:
            send_signal_and_wait(signal_number)
            time.sleep(0.1)  # A caller that did not wait for this step would return meanwhile.
        finished_steps.append(ticket.n)

    graph = build_chain(work, work.named("second"))
    with gw.Engine(None) as engine:
        engine.subscribe(lambda event: statuses.append(event.data["result"].status), "run_ended")
        with pytest.raises(error_type):
            engine.run(graph, Ticket(n=1))
        assert finished_steps == [1]
        engine.run(graph, Ticket(n=0))
    assert statuses == ["queued", "done"]


@parametrize_error_type
@parametrize_scope
def test_exception_during_async_node_leaves_run_resumable(store_path, error_type, scope):
    graph = build_signaling_graph(partial(send_signal_and_wait, install_raising_handler(error_type)), scope)
    with pytest.raises(error_type), gw.Engine(store_path) as engine:
        engine.run(graph, Ticket(n=1), "a")
    assert_resumable(store_path, graph)


def exit_after_deleting_arguments(signal_number, frame):
    del signal_number, frame
    sys.exit(3)


def exit_after_uninstalling_handler(*_):
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    sys.exit(3)


@parametrize_scope
@pytest.mark.parametrize(
    "handler", [exit_after_deleting_arguments, partial(exit_after_deleting_arguments), exit_after_uninstalling_handler]
)
def test_exit_from_handler_on_callers_loop_leaves_run_resumable(store_path, handler, scope):
    signal.signal(signal.SIGUSR1, handler)
    graph = build_signaling_graph(partial(send_signal, signal.SIGUSR1), scope)

    async def main():
        async with gw.Engine(store_path) as engine:
            await engine.arun(graph, Ticket(n=1), "a")

    with pytest.raises(SystemExit):
        asyncio.run(main())
    assert_resumable(store_path, graph)


def test_engine_resumes_run_after_ctrl_c(engine):
    pending_signals = [signal.SIGINT]

    @gw.node
    async def signal_from_loop(ticket: Ticket) -> None:
        if pending_signals:
            asyncio.get_running_loop().call_soon(signal.raise_signal, pending_signals.pop())
            await asyncio.sleep(0.2)

    with pytest.raises(KeyboardInterrupt):
        engine.run(build_chain(signal_from_loop, duplicate, output=list[Ticket]), Ticket(n=1), id="a")
    assert engine.resume("a").output == [Ticket(n=1)] * 2


def test_ctrl_c_ends_wait_for_write_lock(store_path):
    graph = build_chain(duplicate)
    with gw.Engine(store_path) as engine, closing(sqlite3.connect(store_path)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, send_signal, [signal.SIGINT]).start()
            engine.submit(graph, Ticket(n=1))
        connection.rollback()
        assert engine.run(graph, Ticket(n=1)).status == "done"


def test_first_ctrl_c_does_not_interrupt_batch_started_by_step(tmp_path, store_path):
    def reply(request):
        if len(model.requests) == 3:
            send_signal_and_wait(signal.SIGINT)
        return echo_prompt(request)

    @gw.node
    async def run_inner_batch(ticket: Ticket) -> None:
        inner_engine.run_many(build_answering_graph(), build_tickets(5), concurrency=1)

    model = ScriptedModel(reply)
    with gw.Engine(tmp_path / "inner.db", models=model) as inner_engine, gw.Engine(store_path) as engine:
        with pytest.raises(KeyboardInterrupt):
            engine.run(build_chain(run_inner_batch), Ticket(n=1), "a")
        assert engine.get("a").status == "done"
        assert inner_engine.counts().runs == {"done": 5}


def test_exit_raised_by_node_fails_run():
    """The traceback resembles that of a signal handler: it has a function whose argument is its caller's frame."""

    class Namespace:
        def __getitem__(self, name):
            return lambda: exit_with_frame(inspect.currentframe())

    def exit_with_frame(frame):
        sys.exit(3)

    @gw.node
    async def call_exit(ticket: Ticket) -> None:
        eval("function()", {}, Namespace())

    with gw.Engine(None) as engine:
        run = engine.run(build_chain(call_exit), Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "bug")
    assert "SystemExit" in run.reason


@parametrize_error_type
@pytest.mark.parametrize("is_awaited", [False, True])
def test_second_exception_cancels_step_in_flight(store_path, error_type, is_awaited):
    signal_number = install_raising_handler(error_type)

    @gw.node
    async def hang(ticket: Ticket) -> None:
        send_signal_and_wait(signal_number)
        await asyncio.sleep(0.01)
        send_signal(signal_number)
        await asyncio.Event().wait()

    async def main():
        async with engine:
            await engine.arun(graph, Ticket(n=1), "a")

    graph = build_chain(hang)
    with pytest.raises(error_type), gw.Engine(store_path) as engine:
        if is_awaited:
            asyncio.run(main())
        else:
            engine.run(graph, Ticket(n=1), "a")
    with gw.Engine(store_path) as engine:
        run = engine.get("a")
    assert (run.status, run.reason_code) == ("queued", "interrupted")


def test_close_returns_while_abandoned_effect_holds_write_lock(store_path, monkeypatch):
    # No option sets these timeouts, and their defaults would make this test wait for 8 s.
    monkeypatch.setattr("gatewright.store.backends.sqlite._CLOSE_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("gatewright.engine.runtime.local_executor._RELEASE_TIMEOUT_SECONDS", 0.1)
    may_return, has_returned = threading.Event(), threading.Event()

    @gw.effect
    def hang(ticket: Ticket, tx: gw.Tx) -> None:
        send_signal_and_wait(signal.SIGINT)
        send_signal(signal.SIGINT)
        may_return.wait(60)
        has_returned.set()

    with pytest.raises(KeyboardInterrupt), gw.Engine(store_path) as engine:
        engine.run(build_chain(hang), Ticket(n=1), "a")
    assert not has_returned.is_set()
    may_return.set()
    with gw.Engine(store_path) as engine:
        assert engine.steps("a") == []


@pytest.mark.filterwarnings("ignore:.*fork")
def test_first_ctrl_c_raises_in_process_forked_by_node():
    interrupted_exit_code = 7

    @gw.node
    async def fork(ticket: Ticket) -> Ticket:
        child_pid = os.fork()
        if child_pid == 0:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                os._exit(interrupted_exit_code)
            os._exit(0)
        _, wait_status = os.waitpid(child_pid, 0)
        return Ticket(n=os.waitstatus_to_exitcode(wait_status))

    with gw.Engine(None) as engine:
        assert engine.run(build_chain(fork, output=Ticket), Ticket(n=1)).output.n == interrupted_exit_code


def test_handler_can_start_run(store_path):
    with gw.Engine(store_path) as engine:
        signal.signal(signal.SIGUSR1, lambda *_: engine.run(build_chain(sleep, name="other"), Ticket(n=2)))
        run = engine.run(build_signaling_graph(partial(send_signal, signal.SIGUSR1)), Ticket(n=1))
        assert run.status == "done"
        assert engine.counts().runs == {"done": 2}


def test_handler_can_close_engine(store_path):
    def send_and_wait_for_close():
        send_signal(signal.SIGUSR1)
        close_observer.wait()

    with gw.Engine(store_path) as engine:
        close_observer = CloseObserver(engine)
        signal.signal(signal.SIGUSR1, lambda *_: engine.close())
        assert engine.run(build_signaling_graph(send_and_wait_for_close), Ticket(n=1)).status == "queued"
    with gw.Engine(store_path) as engine:
        assert engine.counts().runs == {"queued": 1}


async def call_arun(engine, graph):
    await asyncio.gather(*(engine.arun(graph, ticket) for ticket in build_tickets(3)))


async def call_arun_many(engine, graph):
    await engine.arun_many(graph, build_tickets(3))


async def call_aresume(engine, graph):
    engine.stream(graph, build_tickets(3))  # Queues the runs without executing them.
    await engine.aresume(graph)


async def iterate_stream(engine, graph):
    async for _ in engine.stream(graph, build_tickets(3)):
        pass


parametrize_async_call = pytest.mark.parametrize("call", [call_arun, call_arun_many, call_aresume, iterate_stream])


@parametrize_async_call
def test_first_ctrl_c_under_asyncio_run_records_replies_in_flight(store_path, call):
    signal_sent = asyncio.Event()

    async def reply(request):
        if len(model.requests) == 3:
            signal.raise_signal(signal.SIGINT)
            signal_sent.set()
        await signal_sent.wait()
        await asyncio.sleep(0.02)  # The cancellation of the main task reaches the engine meanwhile.
        return echo_prompt(request)

    async def main():
        async with gw.Engine(store_path, models=model) as engine:
            await call(engine, graph)

    model, graph = ScriptedModel(reply), build_answering_graph(id=get_ticket_number)
    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    with gw.Engine(store_path, models=model) as engine:
        runs = engine.run_many(graph, build_tickets(3))
    assert [(run.status, run.calls) for run in runs] == [("done", 1)] * 3


@parametrize_async_call
@pytest.mark.parametrize("is_after_ctrl_c", [False, True])
def test_cancellation_without_signal_does_not_wait_for_replies(store_path, call, is_after_ctrl_c):
    timeouts = []

    async def reply(request):
        if len(model.requests) == 3:
            timeouts[0].reschedule(0)
        await asyncio.Event().wait()

    async def main():
        if is_after_ctrl_c:
            signal.raise_signal(signal.SIGINT)
            with pytest.raises(asyncio.CancelledError):
                await asyncio.sleep(60)
            asyncio.current_task().uncancel()
        async with gw.Engine(store_path, models=model) as engine, asyncio.timeout(None) as timeout:
            timeouts.append(timeout)
            await call(engine, build_answering_graph())

    model = ScriptedModel(reply)
    with pytest.raises(TimeoutError):
        asyncio.run(main())
    with gw.Engine(store_path) as engine:
        assert engine.counts().runs == {"queued": 3}


def test_exit_from_handler_during_effect_is_raised_after_effect_is_recorded(store_path):
    signal_number = install_raising_handler(SystemExit)

    @gw.effect
    async def raise_signal(ticket: Ticket) -> None:
        signal.raise_signal(signal_number)

    async def main():
        async with gw.Engine(store_path) as engine:
            with pytest.raises(SystemExit):
                await engine.arun(build_chain(raise_signal), Ticket(n=1), "a")
            return engine.get("a").status

    assert asyncio.run(main()) == "done"


def test_keyboard_interrupt_in_first_step_is_raised_without_being_logged(caplog):
    @gw.node
    async def interrupt(ticket: Ticket) -> Ticket:
        raise KeyboardInterrupt

    gc.collect()  # Finalizing the tasks of earlier tests may log.
    caplog.clear()
    with gw.Engine(None) as engine, pytest.raises(KeyboardInterrupt):
        engine.run(build_chain(interrupt), Ticket(n=1))
    gc.collect()
    assert caplog.records == []
