"""A worker's Temporal activities, which advance a run or a chunk. They execute on the engine's loop."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from gatewright.distributed.monitors import BatchMonitors
from gatewright.distributed.partitioning import ChunkPlanner, ChunkSelector
from gatewright.distributed.workflows import AdvanceRunRequest, AdvanceRunResult, Chunk, ChunkOutcome
from gatewright.engine.compiler.compiled_graph import CompiledGraph, ReplacedCodeError
from gatewright.engine.events import RunEvents
from gatewright.engine.execution.interrupts import RunSuspended
from gatewright.engine.execution.outcome import create_root_frame, execute_to_outcome
from gatewright.engine.execution.reasons import format_error_reason
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.recorded_runs import load_history
from gatewright.engine.results import build_run
from gatewright.engine.runtime.executor import AcquiredRun, AcquireRun, RunRequest, Runtime
from gatewright.engine.runtime.lineage_executor import may_have_branches
from gatewright.engine.runtime.local_executor import create_acquired_context
from gatewright.engine.runtime.recorder import StoreRecorder
from gatewright.errors import NotFound, UsageError
from gatewright.step_path import StepPath
from gatewright.store.database import Connection
from gatewright.store.distributed import chunks, dispatch, workers
from gatewright.store.distributed.chunks import ChunkLease
from gatewright.store.errors import LeaseLostError
from gatewright.store.tables import budgets, lineage, runs
from gatewright.store.tables.files import load_files
from gatewright.store.tables.journal import BranchRange
from gatewright.store.tables.runs import RunRow

_NO_DEADLINE_SECONDS = 1e9
_MIN_WAIT_SECONDS = 0.01
_logger = logging.getLogger("gatewright")


class RetryLaterError(Exception):
    """Returns the activity to Temporal's queue, for another worker or a later time."""


@dataclass(slots=True)
class _DueRunRequest(RunRequest):
    """Acquires the run only if it is still due. `held_epoch` allows taking it from the worker that spread it."""

    key: int
    held_epoch: int | None
    runtime: Runtime
    group: RunGroup

    def acquire_in_transaction(self, connection: Connection, acquire_run: AcquireRun) -> AcquiredRun | RunRow:
        row = runs.get_run(connection, self.key)
        if self.group.token.status or not dispatch.is_due(row, self.runtime.services.clock.now()):
            return row
        if may_have_branches(self.graph, row) and lineage.has_active_branch(
            connection, lineage.get_root(connection, row.key)
        ):
            return row  # Its later steps need the result of a redriven branch.
        # As for a redriven run, this worker's settings choose the models that the caller left open.
        due_row = row._replace(wake_at=0) if row.status == "queued" else row
        return acquire_run(connection, self.graph, due_row, take_over=row.epoch == self.held_epoch) or row


class GraphActivities:
    """Advances the runs of one graph, with the same executor as on one machine."""

    def __init__(self, runtime: Runtime, graph: CompiledGraph) -> None:
        self._runtime = runtime
        self._graph = graph
        self._committer = runtime.committer
        self._database = runtime.committer.database
        self._clock = runtime.services.clock
        self._started_at = time.time()
        self._replaced_code_error: ReplacedCodeError | None = None
        self._matching_version_ids: set[str] = set()
        self._monitors = BatchMonitors(runtime)
        self._active_chunks: set[tuple[int, str, int]] = set()

    async def advance_run(self, request: AdvanceRunRequest, group: RunGroup) -> AdvanceRunResult:
        load_row = partial(runs.get_run, key=request.run)
        try:
            row = await self._committer.read(load_row)
            if dispatch.is_due(row, self._clock.now()):
                planner = group.partitioner = ChunkPlanner(row.key, request.gather)
                await self._execute_run(row, request, group)
                if planner.fan_out and not group.token.status:
                    return await self._committer.write(partial(self._hold_run_for_chunks, planner=planner))
                row = await self._committer.read(load_row)
        except NotFound:
            return AdvanceRunResult()
        now = self._clock.now()
        if dispatch.is_due(row, now):
            raise RetryLaterError
        if row.status != "waiting":
            return AdvanceRunResult()
        return AdvanceRunResult(max(row.wake_at - now, _MIN_WAIT_SECONDS) if row.wake_at else _NO_DEADLINE_SECONDS)

    async def _execute_run(self, row: RunRow, request: AdvanceRunRequest, group: RunGroup) -> None:
        runtime = self._runtime
        try:
            await self._require_loaded_code()
            if row.version not in self._matching_version_ids:
                await self._committer.read(partial(self._require_suitable_code, row=row))
            run_request = _DueRunRequest(
                self._graph, row.id, row.key, request.held_at, runtime, group, wait_for_owner=False
            )
            await self._monitors.execute_run(row, group, partial(runtime.executor.execute, run_request, group))
        except (UsageError, ReplacedCodeError) as error:
            reason, code, now = format_error_reason(error), error.code, self._clock.now()
            await self._committer.write(lambda connection: runs.pause_run(connection, row, reason, code, now))

    async def _require_loaded_code(self) -> None:
        """Once this worker's files were edited, leave its work to another worker, or else raise that error."""
        if self._replaced_code_error is None:
            try:
                return self._graph.require_loaded_code()
            except ReplacedCodeError as error:
                self._replaced_code_error = error
                _logger.warning("%s", error)

        def count_other_workers(connection: Connection) -> int:
            workers.unregister_worker(connection, self._database.owner, self._graph.name)
            return sum(workers.count_workers_by_code(connection, self._graph.name).values())

        if await self._committer.write(count_other_workers):
            raise RetryLaterError
        raise self._replaced_code_error.with_traceback(None)

    def _require_suitable_code(self, connection: Connection, row: RunRow) -> None:
        """A run stays with its own code while some worker has that. After that it continues as on one machine."""
        code_hash = self._runtime.graphs.load_version(connection, row.version).code
        if code_hash == self._graph.code_hash:
            self._matching_version_ids.add(row.version)
            return
        worker_counts = workers.count_workers_by_code(connection, row.graph)
        if worker_counts.get(code_hash):
            raise RetryLaterError
        is_newer = code_hash not in worker_counts and row.created > self._started_at
        if is_newer and row.owner is None and not dispatch.has_started(connection, row.key):
            raise UsageError(
                "The workers have other code than this run was started with.",
                code="workers_outdated",
                hint="Restart them with that code, then resume.",
            )

    def _hold_run_for_chunks(self, connection: Connection, planner: ChunkPlanner) -> AdvanceRunResult:
        """This worker stays the run's owner, so that no other process takes it, but the run occupies no slot."""
        row = runs.get_run(connection, planner.run_key)
        held_row = row.status == "queued" and runs.acquire_run(connection, row, self._database.owner, row.version)
        if not held_row:
            return AdvanceRunResult(wait=_MIN_WAIT_SECONDS)
        worker_count = workers.count_workers_by_code(connection, row.graph).get(self._graph.code_hash, 0)
        return AdvanceRunResult(None, *planner.build_chunks(held_row.epoch, worker_count))

    async def advance_chunk(self, chunk: Chunk, group: RunGroup) -> ChunkOutcome:
        try:
            await self._require_loaded_code()
        except ReplacedCodeError:
            return "paused"  # The next activity of the run itself records the reason.
        chunk_id = (chunk.run, chunk.place, chunk.first)
        if chunk_id in self._active_chunks:
            raise RetryLaterError
        self._active_chunks.add(chunk_id)
        try:
            result = await self._committer.write(partial(self._acquire_chunk, chunk=chunk))
            if isinstance(result, RetryLaterError):
                raise result
            if result is None:
                return "lost"
            row, fencing_token = result
            try:
                with self._monitors.track_group(row, group):
                    return await self._execute_chunk(row, chunk, fencing_token, group)
            except LeaseLostError:
                return "lost"
            finally:
                await self._committer.write(lambda connection: chunks.release_chunk(connection, row.key, fencing_token))
        finally:
            self._active_chunks.discard(chunk_id)

    def _acquire_chunk(self, connection: Connection, chunk: Chunk) -> tuple[RunRow, int] | RetryLaterError | None:
        """Return the run and a fencing token, or None if the run has changed owner or no worker has its code."""
        row = dispatch.lock_run_at_epoch(connection, chunk.run, chunk.epoch)
        if row is None:
            return None
        # Other code might not reach the fan-out by recorded steps alone.
        code_hash = self._runtime.graphs.load_version(connection, row.version).code
        if code_hash != self._graph.code_hash:
            return RetryLaterError() if workers.count_workers_by_code(connection, row.graph).get(code_hash) else None
        branches, owner = _get_branch_range(chunk), self._database.owner
        chunk_owner = chunks.get_chunk_owner(connection, row.key, branches)
        if chunk_owner and chunk_owner != owner and self._database.is_alive(chunk_owner):
            return RetryLaterError()
        return row, chunks.acquire_chunk(connection, row.key, branches, owner)

    def _load_chunk(self, connection: Connection, row: RunRow, chunk: Chunk) -> AcquiredRun:
        graphs, graph = self._runtime.graphs, self._graph
        version = graphs.load_version(connection, row.version)
        files = load_files(connection, row.key) if graph.holds_files else {}
        history = load_history(connection, row, graph, _get_branch_range(chunk))
        budget_names = tuple(budgets.get_active_budgets(connection, row.key, row.shared_scope))
        return AcquiredRun(row, graphs.resolve_version(graph, version), version, files, history, budget_names)

    async def _execute_chunk(self, row: RunRow, chunk: Chunk, fencing_token: int, group: RunGroup) -> ChunkOutcome:
        services = self._runtime.services
        try:
            acquired = await self._committer.read(partial(self._load_chunk, row=row, chunk=chunk))
        except UsageError:  # Here and below, the next activity of the run meets the same error and records it.
            return "paused"
        group.partitioner = ChunkSelector(chunk)
        group.fault_monitor = self._monitors.create_monitor() if row.batch else None
        lease = ChunkLease(self._database, chunk.run, chunk.epoch, fencing_token)
        recorder = StoreRecorder(self._committer, lease, acquired, self._clock)
        # Several chunks of one run may be on this worker at once, so each has its own id in events and traces.
        events = RunEvents(services.events, self._clock, row.graph, f"{row.id}[{chunk.first}:{chunk.end}]")
        context = replace(create_acquired_context(services, acquired, group, recorder), events=events)
        status = "paused"
        events.emit("run_started")
        try:
            with suppress(RunSuspended, UsageError):
                outcome = await execute_to_outcome(context, create_root_frame(context, row.input or ""))
                status = outcome.status
                if outcome.final_entry:
                    await context.record(outcome.final_entry)
        finally:
            events.emit("run_ended", result=build_run(row))
        if group.token.is_interrupted:
            raise RetryLaterError
        return "paused" if status == "paused" else "walked"


def _get_branch_range(chunk: Chunk) -> BranchRange:
    return BranchRange(StepPath(chunk.place), range(chunk.first, chunk.end))
