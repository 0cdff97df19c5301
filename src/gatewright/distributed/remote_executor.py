"""The caller's side of a distributed run: queues it in Temporal, and polls the store until it can go no further."""

import asyncio
import logging
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from gatewright._text import compute_hash
from gatewright.clock import Clock
from gatewright.distributed.connection import TemporalConnection
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.events import RunEvents
from gatewright.engine.execution.context import EngineServices
from gatewright.engine.execution.interrupts import CancellationToken, RunSuspended
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.lineage.rerun import cancel_if_superseded
from gatewright.engine.results import Run
from gatewright.engine.runtime.executor import AcquiredRun, RunRequest, load_result
from gatewright.errors import NotFound
from gatewright.store.database import Connection
from gatewright.store.distributed import dispatch, workers
from gatewright.store.errors import TransientStoreError
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import runs
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import save_version
from gatewright.types import UNFINISHED_STATUSES

_MAX_CONCURRENT_SUBMISSIONS = 16
_POLL_INTERVAL_SECONDS = 0.05
_FIRST_WARNING_SECONDS = 5
_WARNING_INTERVAL_SECONDS = 60
_logger = logging.getLogger("gatewright")


class RemoteRunExecutor:
    """Implements `RunExecutor`."""

    def __init__(
        self, temporal: TemporalConnection, services: EngineServices, graphs: GraphRegistry, committer: GroupCommitter
    ) -> None:
        self._temporal = temporal
        self._services = services
        self._clock = services.clock
        self._graphs = graphs
        self._committer = committer
        self._submission_limit = asyncio.Semaphore(_MAX_CONCURRENT_SUBMISSIONS)
        self._poller = _RunPoller(committer, services.clock)
        self._groups_by_call: dict[object, RunGroup] = {}

    @property
    def active_groups(self) -> Collection[RunGroup]:
        return self._groups_by_call.values()

    def stop_run(self, run_key: int) -> None:
        """The run's worker notices the lost lease by itself."""

    async def close(self) -> None:
        await self._poller.close()

    async def execute(self, request: RunRequest, group: RunGroup) -> Run[Any]:
        call_id = object()  # Two callers may await one run, and closing waits for each.
        self._groups_by_call[call_id] = group
        try:
            row = await self._submit_and_wait(request, group.token)
            run = await load_result(self._committer, request.graph, row)
            RunEvents(self._services.events, self._clock, row.graph, row.id).emit("run_ended", result=run)
            return run
        finally:
            del self._groups_by_call[call_id]

    async def _submit_and_wait(self, request: RunRequest, token: CancellationToken) -> RunRow:
        async with self._submission_limit:
            row = await self._queue_run(request)
            if dispatch.is_due(row, self._clock.now()) and not token.status:
                with suppress(RunSuspended):
                    await token.await_or_cancel(self._temporal.wake_run(row.graph, row.key))
        if row.status in UNFINISHED_STATUSES:
            try:
                row = await token.await_or_cancel(self._poller.wait_until_idle(row))
            except RunSuspended:
                row = await self._stop_waiting(row, token)
        if row.status == "paused" and await self._committer.read(partial(dispatch.is_paused_with_batch, run=row)):
            token.pause(row.reason or "", code=row.reason_code or "")
        return row

    async def _queue_run(self, request: RunRequest) -> RunRow:
        while True:
            with suppress(TransientStoreError):
                result = await request.acquire(self._committer, self._prepare_run)
                if not isinstance(result, AcquiredRun):
                    return result
                # A new run is created with this process as its owner.
                return await self._committer.write(partial(_release_as_queued, row=result.row))

    async def _stop_waiting(self, row: RunRow, token: CancellationToken) -> RunRow:
        """An interrupt leaves the run to the workers. A pause applies to them too, and they soon record it."""
        load_row = partial(runs.get_run, key=row.key)
        if token.status == "paused":
            reason, code, now = token.reason, token.reason_code, self._clock.now()
            row = await self._committer.read(load_row)
            if row.status == "queued":
                await self._committer.write(lambda connection: runs.pause_run(connection, row, reason, code, now))
            idle_row = self._poller.wait_until_idle(row)
            while not idle_row.done() and token.status == "paused":
                await asyncio.wait([idle_row], timeout=_POLL_INTERVAL_SECONDS)
            if not idle_row.cancel():
                return idle_row.result()
        return await self._committer.read(load_row)

    def _prepare_run(
        self, connection: Connection, graph: CompiledGraph, row: RunRow, *, take_over: bool
    ) -> RunRow | None:
        """Implements `AcquireRun` without acquiring: it makes the run ready for a worker."""
        if row.status not in UNFINISHED_STATUSES or (row.status == "running" and not take_over):
            return row
        previous = self._graphs.load_version(connection, row.version)
        if cancel_if_superseded(connection, self._committer.database, graph, row, previous, self._clock.now()):
            return None
        self._update_version(connection, graph, row)
        if row.status in ("queued", "waiting"):
            return row
        if not runs.set_status(connection, row, "queued", None, self._clock.now()):
            return None
        dispatch.clear_wake_time(connection, row.key)  # This process notifies Temporal, so no worker needs to.
        return runs.get_run(connection, row.key)

    def _update_version(self, connection: Connection, graph: CompiledGraph, row: RunRow) -> None:
        """A run that has not started gets the caller's code, and any run gets the models that the caller names."""
        graphs = self._graphs
        version = previous = graphs.load_version(connection, row.version)
        if previous.code != graph.code_hash and not dispatch.has_started(connection, row.key):
            version = graphs.resolve_version(graph).version
        elif graphs.models.has_assignments:
            models = graphs.resolve_version(graph, previous, allow_model_change=row.status == "paused").version.models
            if models != previous.models:
                version = previous._replace(id=compute_hash(previous.id, models), models=models)
        if version.id != previous.id:
            save_version(connection, version)
            dispatch.set_version(connection, row, version.id)


def _release_as_queued(connection: Connection, row: RunRow) -> RunRow:
    return runs.release_run(connection, row._replace(status="queued")) or row


class _RunPoller:
    """Polls for all awaited runs with one query."""

    def __init__(self, committer: GroupCommitter, clock: Clock) -> None:
        self._committer = committer
        self._clock = clock
        self._futures_by_key: dict[int, list[asyncio.Future[RunRow]]] = {}
        self._graph_names: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    def wait_until_idle(self, row: RunRow) -> asyncio.Future[RunRow]:
        """Return a future for the run's row once no worker has work on it."""
        future: asyncio.Future[RunRow] = asyncio.get_running_loop().create_future()
        self._futures_by_key.setdefault(row.key, []).append(future)
        if self._task is None or self._task.done():
            self._graph_names, self._task = set(), asyncio.create_task(self._poll())
        self._graph_names.add(row.graph)
        return future

    async def _poll(self) -> None:
        warning_time = time.monotonic() + _FIRST_WARNING_SECONDS
        while self._futures_by_key:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            # A caller that arrives during the query may have just made its run due, and so waits for the next query.
            futures_by_key, self._futures_by_key = self._futures_by_key, {}
            error: Exception = NotFound("The run was pruned while it was awaited.", code="run_not_found")
            try:
                poll_runs = partial(dispatch.poll_runs, keys=list(futures_by_key), now=self._clock.now())
                due_keys, idle_rows = await self._committer.read(poll_runs)
                if time.monotonic() > warning_time:
                    warning_time = time.monotonic() + _WARNING_INTERVAL_SECONDS
                    await self._committer.read(partial(_warn_if_unserved, graph_names=set(self._graph_names)))
            except Exception as query_error:
                due_keys, idle_rows, error = set(), {}, query_error
            for key, futures in futures_by_key.items():
                for future in (future for future in futures if not future.done()):
                    if key in due_keys:
                        self._futures_by_key.setdefault(key, []).append(future)
                    elif key in idle_rows:
                        future.set_result(idle_rows[key])
                    else:
                        future.set_exception(error)

    async def close(self) -> None:
        if self._task:
            await asyncio.wait([self._task])


def _warn_if_unserved(connection: Connection, graph_names: set[str]) -> None:
    for name in graph_names:
        if not any(workers.count_workers_by_code(connection, name).values()):
            _logger.warning("No worker serves %s on this store, so its runs wait. Start `gatewright worker`.", name)
