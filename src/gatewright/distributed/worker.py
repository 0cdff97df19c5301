"""A process that takes runs and chunks from Temporal's queues."""

import asyncio
import logging
import signal
import threading
from collections.abc import Awaitable, Callable, Iterable
from datetime import timedelta
from functools import partial
from typing import Any

import temporalio.worker
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from gatewright.distributed.activities import GraphActivities, RetryLaterError
from gatewright.distributed.connection import TemporalConnection
from gatewright.distributed.rate_limiter import SharedRateLimiter
from gatewright.distributed.relay import relay_due_runs
from gatewright.distributed.remote_executor import RemoteRunExecutor
from gatewright.distributed.workflows import (
    ADVANCE_CHUNK,
    ADVANCE_RUN,
    AdvanceRunRequest,
    AdvanceRunResult,
    Chunk,
    ChunkWorkflow,
    RunWorkflow,
)
from gatewright.engine.batch.batch import require_concurrency
from gatewright.engine.engine import Engine
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.runtime.scheduler import DEFAULT_CONCURRENCY
from gatewright.errors import StoreError, UsageError
from gatewright.graph.graph import Graph
from gatewright.output_streams import discard_output, get_disconnected_descriptors
from gatewright.signal_handlers import HANGUP_SIGNALS, STOP_SIGNALS, is_main_thread
from gatewright.store.database import Connection
from gatewright.store.distributed import workers

_HEARTBEAT_INTERVAL = timedelta(seconds=1)
_logger = logging.getLogger("gatewright")


class Worker:
    """Executes the runs that distributed engines submit.

    Temporal is served on another thread than the engine's loop, so a node that blocks misses no heartbeat.

    Args:
        engine: A `gw.Engine` on the shared PostgreSQL store. It provides the models and the resources.
        graphs: The graphs to serve. Their names must differ.
        temporal: Temporal's address as HOST:PORT. Defaults to that of Temporal's own settings.
        concurrency: The number of runs or chunks at once, for each graph.

    Raises:
        UsageError: `graphs` is empty or repeats a name (`invalid_worker_graphs`), or `concurrency` is less than 1.
    """

    def __init__(
        self,
        engine: Engine,
        graphs: Iterable[Graph[Any, Any]],
        *,
        temporal: str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
    ) -> None:
        compiled_graphs = [engine.graphs.compile_graph(graph) for graph in dict.fromkeys(graphs)]
        self._graphs = {graph.name: graph for graph in compiled_graphs}
        if not compiled_graphs or len(self._graphs) < len(compiled_graphs):
            names = [graph.name for graph in compiled_graphs]
            raise UsageError(
                f"graphs must hold at least one graph, each with its own name, got {names}.",
                code="invalid_worker_graphs",
            )
        require_concurrency(concurrency)
        self._engine = engine
        self._event_loop = engine.lifecycle.event_loop
        self._address = temporal
        self._concurrency = concurrency
        self._groups: set[RunGroup] = set()
        self._is_draining = threading.Event()

    def run(self, on_ready: Callable[[], object] | None = None) -> None:
        """Work until `drain` is called. On the main thread SIGTERM or Ctrl-C drains, and a second ends the process.

        Args:
            on_ready: Called once the worker is polling for work.

        Raises:
            UsageError: The store is not PostgreSQL, Temporal cannot be used, or the engine is a distributed one.
        """
        temporal = TemporalConnection(self._engine.database, self._address)
        previous_handlers = {
            signal_number: signal.getsignal(signal_number)
            for signal_number in (STOP_SIGNALS if is_main_thread() else ())
            if not (signal_number in HANGUP_SIGNALS and signal.getsignal(signal_number) is signal.SIG_IGN)
        }

        def handle_signal(*_: object) -> None:
            discard_output(get_disconnected_descriptors())
            for signal_number in previous_handlers.keys() - HANGUP_SIGNALS:
                signal.signal(signal_number, signal.SIG_DFL)
            self.drain()

        try:
            for signal_number in previous_handlers:
                signal.signal(signal_number, handle_signal)
            asyncio.run(self._serve(temporal, on_ready))
        finally:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

    def drain(self) -> None:
        """Take no more work, let the steps in flight finish, and release the runs. Any thread may call this."""
        self._is_draining.set()
        for group in self._groups.copy():
            self._event_loop.interrupt(group.token)

    async def _serve(self, temporal: TemporalConnection, on_ready: Callable[[], object] | None) -> None:
        runtime = await self._event_loop.run_async(self._register())
        pollers = [
            self._create_poller(temporal, name, GraphActivities(runtime, graph)) for name, graph in self._graphs.items()
        ]
        relay = relay_due_runs(runtime.committer, temporal, list(self._graphs))
        relay_task = asyncio.create_task(self._event_loop.run_async(relay))
        tasks = [*(asyncio.create_task(poller.run()) for poller in pollers), relay_task]
        try:
            if on_ready:
                on_ready()
            while not self._is_draining.is_set() and not any(task.done() for task in tasks):
                await asyncio.sleep(0.1)
        finally:
            self.drain()
            relay_task.cancel()
            await asyncio.gather(*(poller.shutdown() for poller in pollers))
            for result in await asyncio.gather(*tasks, return_exceptions=True):
                if isinstance(result, Exception):
                    raise result
            database = self._engine.database
            with database.row_transaction() as connection:
                workers.unregister_worker(connection, database.owner)

    async def _register(self) -> Runtime:
        """On the engine's loop, record in the store which graphs and code this worker serves."""
        runtime = self._engine.lifecycle.get_runtime()
        if isinstance(runtime.executor, RemoteRunExecutor):
            raise UsageError(
                "A worker runs the nodes itself, and engine is a distributed one.",
                code="invalid_worker_engine",
                hint="Give it a gw.Engine.",
            )
        runtime.graphs.models.share_rate_limits(partial(SharedRateLimiter, runtime.committer))

        def register_graphs(connection: Connection) -> None:
            for name, graph in self._graphs.items():
                workers.register_worker(connection, runtime.committer.database.owner, name, graph.code_hash)

        await runtime.committer.write(register_graphs)
        return runtime

    def _create_poller(
        self, temporal: TemporalConnection, graph_name: str, activities: GraphActivities
    ) -> temporalio.worker.Worker:
        @activity.defn(name=ADVANCE_RUN)
        async def advance_run(request: AdvanceRunRequest) -> AdvanceRunResult:
            return await self._run_with_heartbeat(partial(activities.advance_run, request))

        @activity.defn(name=ADVANCE_CHUNK)
        async def advance_chunk(chunk: Chunk) -> str:
            return await self._run_with_heartbeat(partial(activities.advance_chunk, chunk))

        return temporalio.worker.Worker(
            temporal.client,
            task_queue=temporal.get_task_queue(graph_name),
            workflows=[RunWorkflow, ChunkWorkflow],
            activities=[advance_run, advance_chunk],
            max_concurrent_activities=self._concurrency,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_heartbeat_throttle_interval=_HEARTBEAT_INTERVAL,
            graceful_shutdown_timeout=timedelta(days=1),
            # Otherwise a node that keeps the interpreter busy is reported as a deadlock in a workflow.
            debug_mode=True,
        )

    async def _run_with_heartbeat[T](self, advance: Callable[[RunGroup], Awaitable[T]]) -> T:
        if self._is_draining.is_set():
            raise _build_retry_error(RetryLaterError, 0.1)
        group = RunGroup()

        async def advance_on_engine_loop() -> T:
            return await advance(group)

        self._groups.add(group)
        task = asyncio.create_task(self._event_loop.run_async(advance_on_engine_loop()))
        try:
            while not task.done():
                try:
                    await asyncio.wait([task], timeout=_HEARTBEAT_INTERVAL.total_seconds())
                except asyncio.CancelledError:
                    # Temporal has reassigned the activity. Requests in flight have been paid for, so they finish.
                    self._event_loop.interrupt(group.token)
                if not task.done():
                    activity.heartbeat()
            return task.result()
        except RetryLaterError:
            raise _build_retry_error(RetryLaterError, 0.5) from None
        except StoreError as error:
            _logger.warning("%s", error)
            raise _build_retry_error(StoreError, 1) from None
        except Exception as error:
            # Its text may hold a user's data, which stays out of Temporal.
            _logger.exception("An activity failed, and will be retried.")
            raise _build_retry_error(type(error), 10) from None
        finally:
            self._groups.discard(group)


def _build_retry_error(cause: type[Exception], delay_seconds: float) -> ApplicationError:
    return ApplicationError(
        "The activity will be retried.",
        type=cause.__name__,
        next_retry_delay=timedelta(seconds=delay_seconds),
        category=ApplicationErrorCategory.BENIGN,
    )
