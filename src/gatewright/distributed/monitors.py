"""A worker's view of the batches that it has runs of: their fault monitors, and the propagation of a pause."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.runtime.fault_monitor import FaultMonitor
from gatewright.store.distributed import dispatch
from gatewright.store.tables.runs import RunRow


class BatchMonitors:
    """On a worker, each run has its own `RunGroup`."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._monitors: dict[str, FaultMonitor] = {}
        self._batch_ids: dict[RunGroup, str | None] = {}

    @contextmanager
    def track_group(self, row: RunRow, group: RunGroup) -> Iterator[None]:
        """While the block lasts, pause `group` when another run of the batch of `row` pauses it."""
        self._batch_ids[group] = row.batch
        try:
            yield
        finally:
            self._batch_ids.pop(group, None)

    def create_monitor(self) -> FaultMonitor:
        return FaultMonitor(self._runtime.committer, self._runtime.services.clock)

    async def execute_run(self, row: RunRow, group: RunGroup, job: Callable[[], Awaitable[Run[Any]]]) -> None:
        if row.batch is None:
            await job()
            return
        if row.batch not in self._monitors:
            self._monitors[row.batch] = self.create_monitor()
        monitor = group.fault_monitor = self._monitors[row.batch]
        with self.track_group(row, group):
            try:
                await monitor.execute_run(row.key, group, job)
            finally:
                if monitor.is_idle and not monitor.pause_reason and self._monitors.get(row.batch) is monitor:
                    del self._monitors[row.batch]
            # A run that was paused by another propagates nothing: by the time it ends, the batch may be resumed.
            if group.token.status == "paused" and group in self._batch_ids:
                await self._pause_batch(row.batch, group)

    async def _pause_batch(self, batch_id: str, paused_group: RunGroup) -> None:
        token, runtime = paused_group.token, self._runtime
        for group in [group for group, other_batch_id in self._batch_ids.items() if other_batch_id == batch_id]:
            group.token.pause(token.reason, code=token.reason_code, only_requests=token.pauses_only_requests)
            del self._batch_ids[group]
        now = runtime.services.clock.now()
        pause = partial(
            dispatch.pause_batch, batch=batch_id, reason=token.reason, reason_code=token.reason_code, now=now
        )
        await runtime.services.threads.run(runtime.committer.database.run_transaction, pause)
        self._monitors.pop(batch_id, None)  # The pause is stored, so any run that comes later has been resumed.
