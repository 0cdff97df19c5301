"""Polls the store for runs that a decision, a deadline or a redrive has made due, and executes them."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.runtime.lineage_executor import LineageExecutor
from gatewright.errors import GatewrightError, StoreError
from gatewright.store.database import Connection
from gatewright.store.queries.scheduling import list_due_runs
from gatewright.store.tables.runs import RunRow

DEFAULT_CONCURRENCY = 32
_POLL_INTERVAL_SECONDS = 0.25
_logger = logging.getLogger("gatewright")


async def load_run_graph(runtime: Runtime, row: RunRow) -> CompiledGraph:
    """Return the graph of a stored run, importing it in a worker thread if the engine does not have it."""
    graphs = runtime.graphs
    if graph := graphs.find_graph(row.graph):
        graph.require_loaded_code()
        return graph
    version = await runtime.committer.read(lambda connection: graphs.load_version(connection, row.version))
    return await runtime.services.threads.run(graphs.load_graph, row, version)


class Scheduler:
    """Watches the runs of `batch_id`, or of the whole store. `on_result` receives each run that it has executed."""

    def __init__(
        self,
        runtime: Runtime,
        group: RunGroup,
        batch_id: str | None = None,
        on_result: Callable[[Run[Any]], None] | None = None,
    ) -> None:
        self._runtime = runtime
        self._group = group
        self._batch_id = batch_id
        self._on_result = on_result
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._child_groups: dict[int, RunGroup] = {}
        self._unrunnable: set[tuple[int, int]] = set()
        """The key and the epoch of each run that raised an error, which would only raise it again."""

    async def watch(self) -> None:
        """Execute due runs until cancelled."""
        tasks = self._tasks
        try:
            while True:
                try:
                    rows = await self._runtime.committer.read(self._list_due_runs)
                except StoreError:
                    rows = []
                for row in () if self._group.token.is_interrupted else rows:
                    is_new = row.key not in tasks and (row.key, row.epoch) not in self._unrunnable
                    if is_new and len(tasks) < DEFAULT_CONCURRENCY:
                        tasks[row.key] = asyncio.create_task(self._resume_run(row))
                if len(tasks) >= DEFAULT_CONCURRENCY:
                    await asyncio.wait(tasks.values(), timeout=_POLL_INTERVAL_SECONDS, return_when="FIRST_COMPLETED")
                else:
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        finally:
            for group in self._child_groups.values():
                group.token.interrupt()
            await asyncio.gather(*tasks.values(), return_exceptions=True)

    def _list_due_runs(self, connection: Connection) -> list[RunRow]:
        database, now = self._runtime.committer.database, self._runtime.services.clock.now()
        limit = DEFAULT_CONCURRENCY + len(self._tasks) + len(self._unrunnable)
        return list_due_runs(connection, database, now=now, batch=self._batch_id, limit=limit)

    async def _resume_run(self, row: RunRow) -> None:
        group = self._group
        try:
            graph = await load_run_graph(self._runtime, row)
            if not self._batch_id:  # Outside a batch, a run that pauses must not pause the others.
                group = self._child_groups[row.key] = group.create_child()
            run = await LineageExecutor(self._runtime, graph, group, wait_for_owner=False, sync=True).execute_run(row)
            if self._on_result:
                self._on_result(run)
        except GatewrightError as error:
            if not isinstance(error, StoreError):
                self._unrunnable.add((row.key, row.epoch))
            _logger.warning("Run %s cannot continue: %s", row.id, error)
        finally:
            del self._tasks[row.key]
            if child_group := self._child_groups.pop(row.key, None):
                self._group.token.remove_child(child_group.token)
