"""Turns a stored run into a job of a batch."""

from functools import partial
from typing import Any

from gatewright.engine.batch.ordered_results import Job
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run, build_run
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.runtime.fault_monitor import FaultMonitor
from gatewright.engine.runtime.lineage_executor import LineageExecutor, may_have_branches
from gatewright.store.tables import runs
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES


def create_job(
    runtime: Runtime,
    graph: CompiledGraph,
    row: RunRow,
    group: RunGroup,
    *,
    take_over: bool = False,
    wait_for_owner: bool = True,
) -> Job:
    """The job does not sync its result: the batch syncs once for all the results that it delivers together."""
    is_unfinished = row.status in UNFINISHED_STATUSES
    if not (is_unfinished or graph.holds_files or may_have_branches(graph, row)):
        return build_run(row, graph)
    job = partial(_resume_run, LineageExecutor(runtime, graph, group, wait_for_owner, sync=False), row, take_over)
    if not is_unfinished or row.batch is None:
        return job
    if not isinstance(group.fault_monitor, FaultMonitor):
        group.fault_monitor = FaultMonitor(runtime.committer, runtime.services.clock)
    return partial(group.fault_monitor.execute_run, row.key, group, job)


async def _resume_run(executor: LineageExecutor, row: RunRow, take_over: bool) -> Run[Any]:
    token, runtime = executor.group.token, executor.runtime
    if token.status == "paused" and row.status in ("queued", "paused"):
        reason, code, now = token.reason, token.reason_code, runtime.services.clock.now()
        if await runtime.committer.enqueue(lambda connection: runs.pause_run(connection, row, reason, code, now)):
            return build_run(row._replace(status="paused", reason=reason, reason_code=code))
    return await executor.execute_run(row, take_over=take_over)
