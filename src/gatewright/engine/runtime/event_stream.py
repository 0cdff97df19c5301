"""Runs one input and delivers its events as an iterator, for `Engine.events` and `Engine.aevents`."""

import asyncio
import queue
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gatewright.clock import Clock
from gatewright.engine.events import Event
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run
from gatewright.engine.runtime.event_loop import EventLoopThread


class EventStream:
    """The last event is a single `run_ended`, even if the run was executed several times or not at all."""

    def __init__(
        self, event_loop: EventLoopThread, clock: Clock, execute: Callable[[RunGroup], Awaitable[Run[Any]]]
    ) -> None:
        self._event_loop = event_loop
        self._clock = clock
        self._execute = execute
        self._group = RunGroup()

    def _start(self, deliver: Callable[[Event | None], None]) -> Future[None]:
        """Start the run. `deliver` receives each event, and then None."""

        async def execute_and_deliver() -> None:
            run = await self._execute(self._group)
            deliver(Event("run_ended", run.graph, run.id, self._clock.now(), "", "", {"result": run}))

        self._group.listener = lambda event: None if event.kind == "run_ended" else deliver(event)
        future = self._event_loop.submit(execute_and_deliver())
        future.add_done_callback(lambda _: deliver(None))
        return future

    def __iter__(self) -> Iterator[Event]:
        self._event_loop.require_off_loop()
        events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        future = self._start(events.put)
        try:
            yield from iter(events.get, None)
        except GeneratorExit:
            raise
        except BaseException:  # From a signal handler. Record the step in flight before the program can exit.
            self._event_loop.interrupt(self._group.token)
            self._event_loop.run_blocking(_wait_for_future(future))
            raise
        finally:
            self._event_loop.interrupt(self._group.token)
        future.result()

    async def __aiter__(self) -> AsyncIterator[Event]:
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(event: Event | None) -> None:
            with suppress(RuntimeError):  # The consumer's loop has closed.
                loop.call_soon_threadsafe(events.put_nowait, event)

        future = self._start(deliver)
        try:
            while event := await events.get():
                yield event
        finally:
            self._event_loop.interrupt(self._group.token)
        await asyncio.wrap_future(future)


async def _wait_for_future(future: Future[None]) -> None:
    with suppress(Exception):
        await asyncio.wrap_future(future)
