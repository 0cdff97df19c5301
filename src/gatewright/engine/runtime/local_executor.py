"""Executes stored runs in this process: acquires a run, executes it, and releases it with its new status."""

import asyncio
import json
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.context import EngineServices, RunContext, create_run_context
from gatewright.engine.execution.interrupts import INTERRUPTED_CODE, INTERRUPTED_REASON, CodeChanged
from gatewright.engine.execution.outcome import create_root_frame, execute_to_outcome
from gatewright.engine.execution.reasons import format_error_reason
from gatewright.engine.execution.replay import require_same_reducers
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run, build_run, get_linked_runs
from gatewright.engine.runtime.branch_replay import PrefixReplayCache
from gatewright.engine.runtime.executor import AcquiredRun, RunRequest, StoredRunRequest, load_result
from gatewright.engine.runtime.ownership import LeaseMonitor, RunOwnership
from gatewright.engine.runtime.recorder import StoreRecorder
from gatewright.errors import StoreError
from gatewright.graph.serialization import diff_structures
from gatewright.store.errors import LeaseLostError, TransientStoreError
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import lineage, runs
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.leases import Lease
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES

_OWNER_POLL_INTERVAL_SECONDS = 0.05
_LOCAL_OWNER_POLL_INTERVAL_SECONDS = 0.01
_YIELD_INTERVAL_SECONDS = 0.005
_MAX_TRANSIENT_STORE_ERRORS = 10
_RELEASE_TIMEOUT_SECONDS = 5
"""A signal handler that raised on the user's loop may have interrupted a commit that then never finishes."""
_MAX_LISTED_CHANGES = 40


class LocalRunExecutor:
    def __init__(self, services: EngineServices, graphs: GraphRegistry, committer: GroupCommitter) -> None:
        self._services = services
        self._committer = committer
        self._ownership = RunOwnership(committer, graphs, services.clock)
        self._lease_monitor = LeaseMonitor(committer)
        self._prefix_replays = PrefixReplayCache(committer)
        self._active_groups: dict[tuple[str, str], RunGroup] = {}
        self._next_yield_time = 0.0

    @property
    def active_groups(self) -> Collection[RunGroup]:
        return self._active_groups.values()

    def stop_run(self, run_key: int) -> None:
        self._lease_monitor.stop_run(run_key)

    async def close(self) -> None:
        await self._lease_monitor.close()

    async def execute(self, request: RunRequest, group: RunGroup) -> Run[Any]:
        committer, identity = self._committer, (request.graph.name, request.run_id)
        while identity in self._active_groups:
            await asyncio.sleep(_LOCAL_OWNER_POLL_INTERVAL_SECONDS)
        self._active_groups[identity] = group
        committer.active_writer_count += 1
        store_error_count = 0
        try:
            if committer.is_uncontended and (now := time.monotonic()) > self._next_yield_time:
                self._next_yield_time = now + _YIELD_INTERVAL_SECONDS
                await asyncio.sleep(0)  # Runs that start together then see each other, and share their commits.
            # Another iteration follows a transient store error, a decision that came meanwhile, or a take-over.
            while True:
                try:
                    acquired = await request.acquire(committer, self._ownership.acquire_run)
                    if isinstance(acquired, AcquiredRun):
                        key, options = (
                            acquired.row.key,
                            {"wait_for_owner": request.wait_for_owner, "sync": request.sync},
                        )
                        request = StoredRunRequest(request.graph, request.run_id, key, None, False, **options)
                        row, run = await self._execute_acquired_run(acquired, group, request.sync)
                        if row.status != "running" and row.wake_at != 0:
                            return run
                        continue
                except TransientStoreError:
                    store_error_count += 1
                    if store_error_count > _MAX_TRANSIENT_STORE_ERRORS:
                        raise
                    continue
                if acquired.status not in UNFINISHED_STATUSES or group.token.status or not request.wait_for_owner:
                    if request.sync:
                        await committer.sync()  # A batch may have ended the run and not yet synced it.
                    return await load_result(committer, request.graph, acquired)
                await asyncio.sleep(_OWNER_POLL_INTERVAL_SECONDS)
        finally:
            committer.active_writer_count -= 1
            del self._active_groups[identity]

    async def _execute_acquired_run(
        self, acquired: AcquiredRun, group: RunGroup, sync: bool
    ) -> tuple[RunRow, Run[Any]]:
        committer, row = self._committer, acquired.row
        recorder = StoreRecorder(
            committer, Lease(committer.database, row.key, row.epoch), acquired, self._services.clock
        )
        context = create_acquired_context(self._services, acquired, group, recorder)
        events, owned_task = context.events, self._lease_monitor.add_run(row.key)
        try:
            try:
                events.trigger_fault_point("run_claimed")
                events.emit("run_started")
                row, final_entry = await self._execute_steps(context, acquired)
            finally:
                self._lease_monitor.remove_run(row.key)
            if final_entry is None:
                events.trigger_fault_point("run_walked")
            row = await self._ownership.release_run(acquired, recorder, row, final_entry)
            if final_entry:
                context.publish_record(final_entry)
            if sync:
                await committer.sync()
            events.trigger_fault_point("run_recorded")
        except BaseException as error:
            if not (owned_task.absorb_cancellation() or isinstance(error, LeaseLostError)):
                interrupted_row = acquired.row._replace(
                    version=row.version, status="queued", reason=INTERRUPTED_REASON, reason_code=INTERRUPTED_CODE
                )
                events.emit("run_ended", result=build_run(interrupted_row))
                await self._release_interrupted_run(interrupted_row)
                raise
            row = await committer.read(partial(runs.get_run, key=row.key))
        run = build_run(row, context.graph, acquired.files)
        events.emit("run_ended", result=run)
        return row, run

    async def _execute_steps(self, context: RunContext, acquired: AcquiredRun) -> tuple[RunRow, JournalEntry | None]:
        """Return the run's new state, and its last step if that is still to be recorded."""
        row, previous_structure, frame = acquired.row, None, None
        if acquired.previous_version.graph_structure != acquired.resolved.version.graph_structure:
            previous_structure = json.loads(acquired.previous_version.graph_structure)
        try:
            if previous_structure and context.history.outcomes:
                require_same_reducers(previous_structure, context.graph)
            if lineage.inherits_input(row):
                frame = await self._prefix_replays.create_branch_frame(context, row)
            else:
                frame = create_root_frame(context, acquired.input or row.input or "")
            outcome = await execute_to_outcome(context, frame)
        except CodeChanged as error:
            changes = diff_structures(previous_structure, context.graph.structure) if previous_structure else []
            reason = _format_code_change(error, changes, is_before_branch=lineage.inherits_input(row) and frame is None)
            version_id = acquired.previous_version.id
            return row._replace(status="paused", reason=reason, reason_code=error.code, version=version_id), None
        context.summary.path.extend(frame.visited_names)
        context.summary.linked.extend(get_linked_runs(row))
        row = row._replace(
            status=outcome.status,
            wake_at=outcome.wake_at,
            updated=context.now(),
            node=frame.visited_names[-1] if frame.visited_names else None,
            reason=outcome.reason,
            reason_code=outcome.reason_code,
            summary=context.summary.to_json(),
            output=outcome.output.text if outcome.output else None,
        )
        return row, outcome.final_entry

    async def _release_interrupted_run(self, row: RunRow) -> None:
        # If the store cannot be written, the run is free anyway once this process ends.
        with suppress(StoreError, TimeoutError):
            release = self._committer.enqueue(lambda connection: runs.release_run(connection, row))
            await asyncio.wait_for(asyncio.shield(release), _RELEASE_TIMEOUT_SECONDS)


def create_acquired_context(
    services: EngineServices, acquired: AcquiredRun, group: RunGroup, recorder: StoreRecorder
) -> RunContext:
    graph, role_bindings = acquired.resolved.graph, acquired.resolved.role_bindings
    run_id, files, history = acquired.row.id, acquired.files, acquired.history
    return create_run_context(services, graph, run_id, group, recorder, files, history, role_bindings)


def _format_code_change(error: CodeChanged, changes: list[str], *, is_before_branch: bool) -> str:
    # A fork of a redriven branch would read the same steps before its fan-out.
    last_resort = "cancel this run and fork the one that it was made from" if is_before_branch else "fork the run"
    hint = f"Nothing is lost. Restore the old code, declare the change with renamed= or convert=, or {last_resort}."
    return format_error_reason(
        "\n".join([f"The code has changed. {error.reason}", *changes[:_MAX_LISTED_CHANGES], hint])
    )
