"""Opens an engine's store, loop and threads, tracks the calls in progress, and closes everything in order."""

import asyncio
import os
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext, suppress
from os import PathLike
from typing import Any

from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.context import EngineServices, list_enclosing_engines
from gatewright.engine.execution.interrupts import CancellationToken
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.runtime import process_exit
from gatewright.engine.runtime.event_loop import EventLoopThread, build_closed_error
from gatewright.engine.runtime.executor import RunExecutor, Runtime
from gatewright.errors import UsageError
from gatewright.signal_handlers import CriticalSection
from gatewright.store.database import Database
from gatewright.store.factory import open_database
from gatewright.store.group_commit import GroupCommitter

_POLL_INTERVAL_SECONDS = 0.005

type ExecutorFactory = Callable[[EngineServices, GraphRegistry, GroupCommitter], RunExecutor]


class EngineLifecycle:
    """With no `location`, the engine persists nothing."""

    def __init__(
        self,
        location: str | PathLike[str] | None,
        services: EngineServices,
        graphs: GraphRegistry,
        create_executor: ExecutorFactory,
        *,
        create_store: bool,
    ) -> None:
        self.is_persistent = location is not None
        self.is_closing = False
        self.event_loop = EventLoopThread()
        self._services = services
        self._graphs = graphs
        self._create_executor = create_executor
        self._are_resources_released = False
        self._process_id = os.getpid()
        self._database = open_database(location, create=create_store) if self.is_persistent else None
        self._database_lock = threading.Lock()
        self._runtime: Runtime | None = None
        self._background_tasks: set[asyncio.Task[None]] = set()
        self._groups: set[RunGroup] = set()
        """The calls in progress, which closing interrupts."""
        self.awaited_groups: set[RunGroup] = set()
        """Those whose caller is waiting for a result. Closing lets them deliver it."""
        process_exit.register_engine(self)
        # An engine that is garbage collected without `close` must not keep its threads.
        weakref.finalize(self, self.event_loop.close, wait=False).atexit = False
        weakref.finalize(self, services.threads.close).atexit = False

    def get_database(self) -> Database:
        """An engine that persists nothing still needs a store for calls, reviews and `gw.Tx`, until it closes."""
        self.require_open()
        if self._database is None:
            with CriticalSection(self._database_lock):
                self._database = self._database or open_database(None)
        return self._database

    def get_runtime(self) -> Runtime:
        """Call this on the engine's loop."""
        if self._runtime is None:
            database = self.get_database()
            database.register_owner()
            committer = GroupCommitter(database, self._services.threads)
            executor = self._create_executor(self._services, self._graphs, committer)
            self._runtime = Runtime(self._services, self._graphs, committer, executor)
        return self._runtime

    @property
    def is_closed(self) -> bool:
        """A forked process has none of the engine's threads, and must neither use nor close its connections."""
        return self._are_resources_released or os.getpid() != self._process_id

    def require_open(self) -> None:
        if self._are_resources_released:
            raise build_closed_error()
        if self.is_closed:
            raise UsageError(
                "This engine was created before its process forked.",
                code="engine_forked",
                hint="Create engines only after the fork, one in each process.",
            )

    def register_group(self, group: RunGroup) -> None:
        """A closing engine refuses new work, or it might never finish. Only a step in flight may add some."""
        enclosing_engines = list_enclosing_engines()
        group.is_nested = bool(enclosing_engines)
        group.serves_step = self._services in enclosing_engines
        self._groups.add(group)  # First, so that a closing thread either sees the group or is seen here.
        is_process_ending = process_exit.is_terminating() and not group.is_nested
        if self._are_resources_released or (self.is_closing and not group.serves_step) or is_process_ending:
            self._groups.discard(group)
            raise build_closed_error()

    def unregister_group(self, group: RunGroup) -> None:
        self._groups.discard(group)

    def start_background_task(self, create_coroutine: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Run a task on the engine's loop until the engine closes. Any thread may call this."""

        def start() -> None:
            if not self.is_closing:
                self._background_tasks.add(asyncio.create_task(create_coroutine()))

        self.event_loop.loop.call_soon_threadsafe(start)

    def stop_run(self, run_key: int) -> None:
        """Stop this process's work on a run that has been cancelled. Any thread may call this."""
        if self._runtime:
            self.event_loop.call_soon_threadsafe(self._runtime.executor.stop_run, run_key)

    def interrupt_top_level_work(self) -> None:
        """Any thread may call this. Work that a step of any engine started continues, since that step is in flight."""
        for group in self._groups.copy():
            if not group.is_nested:
                self.event_loop.interrupt(group.token)

    def is_busy(self) -> bool:
        return bool(self.awaited_groups or (self._runtime and self._runtime.executor.active_groups))

    def close(self) -> None:
        if self._begin_closing() and not self.event_loop.is_on_loop:
            with self._release_resources_afterwards():
                if self.event_loop.is_started:
                    self.event_loop.run_blocking(self._drain(), _create_closing_token())

    async def aclose(self) -> None:
        if self._begin_closing():
            with self._release_resources_afterwards():
                await self.event_loop.run_with_graceful_interrupt(self._drain(), _create_closing_token())

    def _begin_closing(self) -> bool:
        """Return whether the caller is to finish closing. A step cannot, since closing waits for steps in flight."""
        if self.is_closed:
            return False
        self.is_closing = True
        for group in self._groups.copy():  # Blocking callers add to the set from their own threads.
            if not group.serves_step:
                self.event_loop.interrupt(group.token)
        return self._services not in list_enclosing_engines()

    async def _drain(self) -> None:
        for task in self._background_tasks:
            task.cancel()
        await asyncio.gather(*self._background_tasks, return_exceptions=True)
        try:
            while any(group.token.is_interrupted for group in self._list_busy_groups()):
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            for group in self._groups.copy():  # Work that steps started and no longer wait for.
                group.token.interrupt()
            while self.is_busy():
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        finally:
            if self._runtime:
                await self._runtime.executor.close()
                await self._graphs.models.close()

    def _list_busy_groups(self) -> list[RunGroup]:
        return [*self.awaited_groups, *(self._runtime.executor.active_groups if self._runtime else ())]

    @contextmanager
    def _release_resources_afterwards(self) -> Iterator[None]:
        try:
            with suppress(UsageError):  # Another caller has closed the engine meanwhile.
                yield
        finally:
            with CriticalSection(nullcontext()):
                self._are_resources_released = True
                self.event_loop.close()
                self._services.threads.close()
                if self._database:
                    self._database.close()
            process_exit.unregister_engine(self)


def _create_closing_token() -> CancellationToken:
    """If the engine is closing because of Ctrl-C or an exit, the next signal is a second one and forces the stop."""
    token = CancellationToken()
    if isinstance(sys.exception(), KeyboardInterrupt | SystemExit | asyncio.CancelledError):
        token.request_interrupt()
    return token
