"""Acquires a run for this process, releases it, and notices when another process takes it."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from gatewright.clock import Clock
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.history import History
from gatewright.engine.lineage.merge import merge_redriven_branches
from gatewright.engine.lineage.rerun import cancel_if_superseded
from gatewright.engine.recorded_runs import load_history
from gatewright.engine.runtime.branch_replay import InheritedFiles
from gatewright.engine.runtime.executor import AcquiredRun
from gatewright.engine.runtime.recorder import StoreRecorder
from gatewright.errors import StoreError
from gatewright.store.batch_writes import ReleaseRun
from gatewright.store.database import Connection
from gatewright.store.errors import LeaseLostError
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import budgets, reviews, runs
from gatewright.store.tables.effects import record_started_effects
from gatewright.store.tables.files import attach_referenced_files, load_files
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import save_version
from gatewright.types import UNFINISHED_STATUSES

LEASE_POLL_INTERVAL_SECONDS = 0.25


class RunOwnership:
    def __init__(self, committer: GroupCommitter, graphs: GraphRegistry, clock: Clock) -> None:
        self._committer = committer
        self._database = committer.database
        self._graphs = graphs
        self._clock = clock

    def acquire_run(
        self, connection: Connection, graph: CompiledGraph, row: RunRow, *, take_over: bool
    ) -> AcquiredRun | RunRow | None:
        """In a transaction, become the owner of `row`, which raises its epoch, and load its record.

        Return `row` if the run has ended or has a live owner, and None if `row` is out of date.
        """
        database = self._database
        has_other_owner = row.owner not in (None, database.owner)
        if row.status not in UNFINISHED_STATUSES:
            return row
        if has_other_owner and not take_over and database.is_alive(row.owner or ""):
            return row
        previous = self._graphs.load_version(connection, row.version)
        was_redriven = row.status == "queued" and row.wake_at is not None
        resolved = self._graphs.resolve_version(
            graph, previous, allow_model_change=row.status == "paused" or was_redriven
        )
        active_budgets = budgets.get_active_budgets(connection, row.key, row.shared_scope) if graph.roles else {}
        if budgets.has_cost_cap(*active_budgets.values()):
            resolved.role_bindings.require_prices()
        if resolved.version.id != previous.id:
            save_version(connection, resolved.version)
            if previous.has_effects:
                record_started_effects(connection, row.key, row.graph)
        if cancel_if_superseded(connection, database, graph, row, previous, self._clock.now()):
            return None
        owned_row = runs.acquire_run(connection, row, database.owner, resolved.version.id)
        if owned_row is None:
            return None
        is_new = row.status == "queued" and row.epoch == 0 and row.derivation_kind is None
        history = History() if is_new else load_history(connection, row, graph)
        if graph.holds_files and history.decisions and not row.branch_path:  # An edit in a fork may have added a file.
            attach_referenced_files(connection, row.key, history.decisions.index.edits)
        files = load_files(connection, row.key) if graph.holds_files else {}
        if row.branch_path:
            files = InheritedFiles(files)
        return AcquiredRun(owned_row, resolved, previous, files, history, tuple(active_budgets))

    async def release_run(
        self, acquired: AcquiredRun, recorder: StoreRecorder, row: RunRow, final_entry: JournalEntry | None
    ) -> RunRow:
        """Store `row` as the run's new state, with its last step, and give up ownership. Return the stored row."""
        graph, history = acquired.resolved.graph, acquired.history
        release = ReleaseRun(row, final_entry, refresh=bool(graph.roles) or row.status != "done")
        # A branch that a timeout ended may have left a review open.
        withdraws_reviews = (graph.can_open_review or history.decisions) and row.status in ("done", "stopped")
        merges_branches = row.branch_path or history.has_dead_branch

        def release_and_clean_up(connection: Connection) -> RunRow | None:
            released_row = release(connection)
            if released_row is None:
                return None
            recorder.save_files(connection)
            if withdraws_reviews:
                reviews.withdraw_open_reviews(connection, row.key, row.updated)
            if merges_branches:
                merge_redriven_branches(connection, self._database, self._graphs, graph, released_row, row.updated)
                return runs.get_run(connection, row.key)
            return released_row

        needs_clean_up = recorder.has_unsaved_files or withdraws_reviews or merges_branches
        released_row = await self._committer.write(release_and_clean_up if needs_clean_up else release, row.key)
        if released_row is None:
            raise LeaseLostError
        return released_row


class OwnedTask:
    """The task that executes an owned run."""

    __slots__ = ("_task", "is_lease_lost")

    def __init__(self, task: asyncio.Task[Any]) -> None:
        self._task = task
        self.is_lease_lost = False

    def cancel(self) -> None:
        if not self.is_lease_lost:
            self.is_lease_lost = True
            self._task.cancel()

    def absorb_cancellation(self) -> bool:
        """Return whether the loss of the lease is the only reason for which the task was cancelled."""
        return self.is_lease_lost and self._task.uncancel() == 0


class LeaseMonitor:
    """Cancels the task of a run that this process no longer owns.

    The lease already stops such a run from recording or sending. This also ends its sleeps and its open requests.
    """

    def __init__(self, committer: GroupCommitter) -> None:
        self._committer = committer
        self._owned_tasks: dict[int, OwnedTask] = {}
        self._polling_task: asyncio.Task[None] | None = None

    def add_run(self, run_key: int) -> OwnedTask:
        """Register the current task as the one that executes the run."""
        task = asyncio.current_task()
        assert task is not None
        owned_task = self._owned_tasks[run_key] = OwnedTask(task)
        if self._polling_task is None and self._committer.database.is_shared:
            self._polling_task = asyncio.create_task(self._poll_leases())
        return owned_task

    def remove_run(self, run_key: int) -> None:
        del self._owned_tasks[run_key]

    def stop_run(self, run_key: int) -> None:
        if owned_task := self._owned_tasks.get(run_key):
            owned_task.cancel()

    async def _poll_leases(self) -> None:
        list_owned_keys = partial(runs.get_owned_keys, owner=self._committer.database.owner)
        try:
            while True:
                await asyncio.sleep(LEASE_POLL_INTERVAL_SECONDS)
                tasks_before_query = dict(self._owned_tasks)
                if not tasks_before_query:
                    return
                with suppress(StoreError):
                    for key in tasks_before_query.keys() - await self._committer.read(list_owned_keys):
                        if self._owned_tasks.get(key) is tasks_before_query[key]:
                            self.stop_run(key)
        finally:
            self._polling_task = None

    async def close(self) -> None:
        if self._polling_task:
            self._polling_task.cancel()
            await asyncio.wait([self._polling_task])
