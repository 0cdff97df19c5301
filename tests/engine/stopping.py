"""A batch that signals its own process while three replies are in flight. This module also runs as a script."""

import asyncio
import signal
import sys
import time
from pathlib import Path

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import Answer, Ticket, answer, build_chain, build_tickets, echo_prompt, get_ticket_number
from tests.engine.synchronization import install_marker_handler, send_signal_and_wait

TICKETS = build_tickets(3)


@gw.effect(ungated=True)
async def publish(result: Answer, context: gw.Context) -> None:
    with open(context.resources["log_path"], "a") as log_file:
        print(result.text, file=log_file)


GRAPH = build_chain(answer, publish, id=get_ticket_number)


def open_engine(directory, signal_numbers=(), reply_count=3):
    """Return an engine whose model sends `signal_numbers` to this process once `reply_count` requests are in flight."""
    signals_handled = asyncio.Event()

    async def reply(request):
        if signal_numbers:
            if len(model.requests) == reply_count:
                for signal_number in signal_numbers:
                    send_signal_and_wait(signal_number)
                    await asyncio.sleep(0.02)
                signals_handled.set()
            await signals_handled.wait()
            await asyncio.sleep(0.05)  # A stop that did not wait for the replies would cancel them here.
        return echo_prompt(request)

    model = ScriptedModel(reply)
    return gw.Engine(directory / "store.db", models=model, resources={"log_path": directory / "effects.log"})


def assert_stopped_gracefully(directory, run_count=3):
    """Assert that no effect has run, and that resuming repeats no request and no effect."""
    assert not (directory / "effects.log").exists()
    with open_engine(directory) as engine:
        assert engine.counts().runs == {"queued": run_count}
        runs = engine.run_many(GRAPH, TICKETS[:run_count])
    assert [(run.status, run.calls) for run in runs] == [("done", 1)] * run_count
    assert len((directory / "effects.log").read_text().splitlines()) == run_count


def submit_and_watch(engine):
    for ticket in TICKETS:
        engine.submit(GRAPH, ticket)
    engine.watch()


def watch_and_sleep(engine):
    with engine:
        submit_and_watch(engine)
        for _ in range(6000):
            time.sleep(0.01)


async def watch_and_await(engine):
    submit_and_watch(engine)
    await asyncio.sleep(60)


async def iterate_stream(engine):
    return [run async for run in engine.stream(GRAPH, TICKETS)]


async def iterate_events(engine):
    return [event async for event in engine.aevents(GRAPH, Ticket(n=0))]


async def run_in_task_group(engine):
    async with asyncio.TaskGroup() as group:
        for ticket in TICKETS:
            group.create_task(engine.arun(GRAPH, ticket))


def wrap_in_async_with(call):
    """Return a blocking function of an engine that awaits `call(engine)` inside `async with engine`."""

    async def main(engine):
        async with engine:
            await call(engine)

    return lambda engine: asyncio.run(main(engine))


BATCH_CALLS = {
    "run_many": lambda engine: engine.run_many(GRAPH, TICKETS),
    "stream": lambda engine: list(engine.stream(GRAPH, TICKETS)),
    "watch": watch_and_sleep,
    "arun_many from another loop": lambda engine: asyncio.run(engine.arun_many(GRAPH, TICKETS)),
    "arun_many": wrap_in_async_with(lambda engine: engine.arun_many(GRAPH, TICKETS)),
    "gather": wrap_in_async_with(lambda engine: asyncio.gather(*(engine.arun(GRAPH, ticket) for ticket in TICKETS))),
    "async stream": wrap_in_async_with(iterate_stream),
    "async watch": wrap_in_async_with(watch_and_await),
}
SINGLE_RUN_CALLS = {
    "run": lambda engine: engine.run(GRAPH, Ticket(n=0)),
    "events": lambda engine: list(engine.events(GRAPH, Ticket(n=0))),
    "aevents": wrap_in_async_with(iterate_events),
}

if __name__ == "__main__":
    directory, call_name, *signal_names = sys.argv[1:]
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The suite itself may run under `nohup`.
    install_marker_handler()
    BATCH_CALLS[call_name](open_engine(Path(directory), [signal.Signals[name] for name in signal_names]))
    print("The script continued after the signal.", flush=True)
