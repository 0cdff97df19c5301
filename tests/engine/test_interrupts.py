"""An interrupt prevents further steps as soon as it is requested, even while the engine's loop is blocked."""

import signal
import subprocess
import threading
import time

import pytest

import gatewright as gw
from tests.engine.factories import Ticket, build_chain, build_tickets, get_ticket_number, raises_code
from tests.engine.synchronization import CloseObserver

parametrize_is_async = pytest.mark.parametrize("is_async", [False, True])


def build_callback_graph(*callbacks, is_async=False):
    """Return a chain whose nodes `step_1`, `step_2` and so on each call one of `callbacks` with the ticket.

    `step_0` does nothing. The engine may yield to its loop at the first step, which would deliver a late interrupt.
    """

    def build_node(index, callback):
        def call(ticket: Ticket) -> None:
            callback(ticket)

        async def call_async(ticket: Ticket) -> None:
            callback(ticket)

        return gw.node(call_async if is_async else call, name=f"step_{index}")

    return build_chain(*(build_node(index, callback) for index, callback in enumerate([lambda _: None, *callbacks])))


def assert_interrupted(run):
    assert (run.status, run.reason_code) == ("queued", "interrupted")


@parametrize_is_async
def test_no_step_starts_after_batch_is_interrupted(engine, is_async):
    later_steps = []
    graph = build_callback_graph(lambda _: batch.interrupt(), later_steps.append, is_async=is_async)
    batch = engine.stream(graph, build_tickets(3), concurrency=1)
    assert not batch.is_interrupted
    [run] = batch
    assert batch.is_interrupted
    assert_interrupted(run)
    assert later_steps == []
    assert [run.status for run in engine.run_many(graph, build_tickets(3))] == ["done"] * 3


def test_batch_interrupted_before_iteration_runs_nothing(engine):
    steps = []
    batch = engine.stream(build_callback_graph(steps.append), build_tickets(3))
    batch.interrupt()
    assert list(batch) == []
    assert steps == []


@parametrize_is_async
def test_no_step_starts_after_event_iterator_is_closed(engine, is_async):
    later_steps, iterator_closed, run_ended = [], threading.Event(), threading.Event()
    graph = build_callback_graph(lambda _: iterator_closed.wait(60), later_steps.append, is_async=is_async)
    engine.subscribe(lambda _: run_ended.set(), "run_ended")
    events = engine.events(graph, Ticket(n=1), "a")
    next(event for event in events if event.node == "step_1")
    events.close()
    iterator_closed.set()
    assert run_ended.wait(60)
    assert_interrupted(engine.get("a"))
    assert later_steps == []


@parametrize_is_async
def test_no_step_starts_after_engine_begins_closing(db, is_async):
    later_steps, engine = [], gw.Engine(db)
    close_observer, close_thread = CloseObserver(engine), threading.Thread(target=engine.close)

    def begin_closing(_):
        close_thread.start()
        close_observer.wait()

    run = engine.run(build_callback_graph(begin_closing, later_steps.append, is_async=is_async), Ticket(n=1))
    close_thread.join()
    assert_interrupted(run)
    assert later_steps == []


@parametrize_is_async
def test_no_step_of_watched_run_starts_after_engine_begins_closing(db, is_async):
    later_steps, step_started = [], threading.Event()

    def wait_for_close(_):
        step_started.set()
        close_observer.wait()

    with gw.Engine(db) as engine:
        close_observer = CloseObserver(engine)
        run = engine.submit(build_callback_graph(wait_for_close, later_steps.append, is_async=is_async), Ticket(n=1))
        engine.watch()
        assert step_started.wait(60)
    with gw.Engine(db) as engine:
        assert_interrupted(engine.get(run))
    assert later_steps == []


@parametrize_is_async
def test_close_called_by_node_stops_run_after_that_step(db, is_async):
    later_steps = []
    with gw.Engine(db) as engine:
        graph = build_callback_graph(lambda _: engine.close(), later_steps.append, is_async=is_async)
        assert_interrupted(engine.run(graph, Ticket(n=1)))
        assert later_steps == []
        with raises_code(gw.UsageError, "engine_closed"):
            engine.run(build_callback_graph(), Ticket(n=2))


@parametrize_is_async
def test_error_after_interrupt_fails_run_only_if_it_recurs_on_resume(engine, is_async):
    def interrupt_and_raise(_):
        batch.interrupt()
        raise BrokenPipeError

    graph = build_callback_graph(interrupt_and_raise, is_async=is_async)
    batch = engine.stream(graph, build_tickets(1))
    [run] = batch
    assert_interrupted(run)
    assert "step_1" in run.reason
    assert "BrokenPipeError" in run.reason
    assert engine.dead_letters() == []
    [run] = engine.run_many(graph, build_tickets(1))
    assert (run.status, run.reason_code) == ("failed", "bug")


def test_unrepeatable_effect_that_raises_after_interrupt_opens_review_with_its_error(engine):
    @gw.effect
    def charge(ticket: Ticket) -> None:
        batch.interrupt()
        raise ValueError("card declined")

    graph = build_chain(charge, id=get_ticket_number)
    graph.on_failure(charge, gw.END)
    batch = engine.stream(graph, build_tickets(1))
    assert [(run.status, run.reason_code) for run in batch] == [("waiting", "review_pending")]
    [review] = engine.reviews()
    assert review.kind == "effect"
    assert "card declined" in review.reason
    assert engine.dead_letters() == []
    engine.accept(review, happened=True)
    assert engine.resume(review.run).status == "done"


def test_child_process_killed_by_sigint_just_before_interrupt_fails_no_run(engine):
    def raise_child_error(_):
        threading.Timer(0.02, batch.interrupt).start()
        raise subprocess.CalledProcessError(-signal.SIGINT, "convert")

    batch = engine.stream(build_callback_graph(raise_child_error), build_tickets(1))
    [run] = batch
    assert_interrupted(run)
    assert engine.dead_letters() == []


def test_transactional_effects_waiting_for_write_lock_do_not_start_after_interrupt(engine):
    started_effects = []

    @gw.effect
    def save(ticket: Ticket, tx: gw.Tx) -> None:
        started_effects.append(ticket.n)
        time.sleep(0.1)  # The other runs reach the store's write lock meanwhile.
        batch.interrupt()

    batch = engine.stream(build_chain(save, id=get_ticket_number), build_tickets(8))
    assert [run.status for run in batch].count("done") == 1
    assert len(started_effects) == 1
