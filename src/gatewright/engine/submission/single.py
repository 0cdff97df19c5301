"""Runs or queues one input."""

from dataclasses import dataclass, field
from typing import Any

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.context import EngineServices
from gatewright.engine.execution.history import History
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.lineage.rerun import REPEAT_EFFECTS_HINT
from gatewright.engine.results import Run
from gatewright.engine.reuse import ReuseOptions, StaleResults
from gatewright.engine.runtime.executor import AcquiredRun, AcquireRun, RunRequest, Runtime, StoredRunRequest
from gatewright.engine.runtime.in_memory import execute_in_memory
from gatewright.engine.runtime.lineage_executor import LineageExecutor
from gatewright.engine.submission.create import ExistingRunAction, RunFactory
from gatewright.engine.submission.inputs import RunInput, find_id_conflict, generate_run_id, read_input, serialize_input
from gatewright.errors import Refused
from gatewright.graph.contracts import FileContents
from gatewright.store.batch_writes import CreateRun
from gatewright.store.database import Connection, Database
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import budgets, runs
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import save_version
from gatewright.types import UNFINISHED_STATUSES, Budget
lazy from gatewright.engine.staleness.check import RequestCheck


async def execute_input(
    runtime: Runtime,
    graph: CompiledGraph,
    value: Any,
    run_id: str | None,
    group: RunGroup,
    reuse: ReuseOptions,
    budget: Budget | None,
) -> Run[Any]:
    """Create or find the run of `value`, and execute it as far as it can go."""
    run_input, resolved = read_input(graph, value, run_id), runtime.graphs.resolve_version(graph)
    if budget is not None and budgets.has_cost_cap(budget):
        resolved.role_bindings.require_prices()
    run_id = run_input.id or generate_run_id()
    if graph.has_fan_outs and run_input.id and not reuse.is_rerun:
        row = (
            await runtime.committer.read(lambda connection: runs.get_runs_by_id(connection, graph.name, [run_id]))
        ).get(run_id)
        if row and row.digest == run_input.digest:
            await LineageExecutor(runtime, graph, group, wait_for_owner=True, sync=False).execute_branches(row)
    factory = RunFactory(resolved, reuse, runtime.services.clock.now())
    request = _InputRequest(graph, run_id, runtime, factory, run_input, budget)
    run = await runtime.executor.execute(request, group)
    if request.request_check:
        await request.request_check.require_current(runtime)
    return run


async def execute_input_in_memory(
    services: EngineServices, graph: CompiledGraph, value: Any, run_id: str | None, group: RunGroup
) -> Run[Any]:
    """Like `execute_input`, for a run that is not stored and so needs no digest."""
    files: FileContents = {}
    _, serialized = serialize_input(graph, value, files)
    return await execute_in_memory(services, graph, run_id or generate_run_id(), serialized, files, group)


def queue_input(
    database: Database, graphs: GraphRegistry, graph: CompiledGraph, value: Any, run_id: str | None, now: float
) -> tuple[RunRow, bool]:
    """Create or find the run of `value`, and make it due. Return it, and whether this call created it."""
    run_input = read_input(graph, value, run_id)
    factory = RunFactory(graphs.resolve_version(graph), ReuseOptions(), now)
    with database.transaction() as connection:
        save_version(connection, factory.resolved.version)
        row, action = _create_or_find_run(connection, factory, run_input, run_input.id or generate_run_id(), None)
        if not (row.owner and database.is_alive(row.owner)):
            runs.wake_run(connection, row.key)
    database.sync()
    return row, action in (None, ExistingRunAction.RESTART)


def _create_or_find_run(
    connection: Connection, factory: RunFactory, run_input: RunInput, run_id: str, owner: str | None
) -> tuple[RunRow, ExistingRunAction | None]:
    """Return the run that has `run_id` afterwards, and what was done about an earlier one (None if there was none)."""
    new_run = factory.build_new_run(run_id, run_input.digest, run_input.value.text)
    if created_row := factory.create_run(connection, new_run, run_input.files, owner):
        return created_row, None
    row = runs.get_runs_by_id(connection, new_run.graph, [run_id])[run_id]
    action = factory.choose_action(connection, row)
    conflict = find_id_conflict(factory.resolved.graph, row, run_input.digest)
    if conflict and action is not ExistingRunAction.RESTART:
        raise conflict
    if action is ExistingRunAction.WITHHOLD:
        obstacle = factory.get_policy(connection).find_effect_conflict(connection, row)
        raise Refused(obstacle or "", code="effect_would_repeat", hint=REPEAT_EFFECTS_HINT)
    if derivation_kind := factory.get_derivation_kind(action):
        row = factory.replace_run(connection, row, new_run, run_input.files, derivation_kind) or row
    return row, action


@dataclass(slots=True)
class _InputRequest(RunRequest):
    runtime: Runtime
    factory: RunFactory
    run_input: RunInput
    budget: Budget | None
    request_check: RequestCheck | None = field(default=None, init=False)
    """Set if a stored result is returned, to check after the transaction that it is not stale."""
    existing_key: int | None = field(default=None, init=False)
    is_attempted: bool = field(default=False, init=False)

    async def acquire(self, committer: GroupCommitter, acquire_run: AcquireRun) -> AcquiredRun | RunRow:
        is_first_attempt, self.is_attempted = not self.is_attempted, True
        if is_first_attempt:
            await self.runtime.save_version(self.factory.resolved.version)
            if not (self.run_input.files or self.budget):  # Then the write can share a statement with other runs.
                new_run = self.factory.build_new_run(self.run_id, self.run_input.digest, self.run_input.value.text)
                if row := await committer.write(CreateRun(new_run, committer.database.owner)):
                    return self._build_created_run(row)
        return await RunRequest.acquire(self, committer, acquire_run)

    def acquire_in_transaction(self, connection: Connection, acquire_run: AcquireRun) -> AcquiredRun | RunRow:
        if self.existing_key is None:
            save_version(connection, self.factory.resolved.version)  # The first attempt may have failed at that.
            owner = self.runtime.committer.database.owner
            row, action = _create_or_find_run(connection, self.factory, self.run_input, self.run_id, owner)
            if action is ExistingRunAction.RETURN and not self.factory.reuse.keep:
                self._check_staleness(connection, row)
            if row.status in UNFINISHED_STATUSES:
                budgets.set_budget(connection, row.key, self.budget)
            if action is None:
                return self._build_created_run(row)
            self.existing_key = row.key
        request = StoredRunRequest(self.graph, self.run_id, self.existing_key)
        return request.acquire_in_transaction(connection, acquire_run)

    def _build_created_run(self, row: RunRow) -> AcquiredRun:
        resolved, files, value = self.factory.resolved, self.run_input.files, self.run_input.value
        budget_names = (budgets.get_budget_name(row.key),) if self.budget else ()
        return AcquiredRun(row, resolved, resolved.version, files, History(), budget_names, value)

    def _check_staleness(self, connection: Connection, row: RunRow) -> None:
        graphs = self.runtime.graphs
        if cause := graphs.find_stale_cause(connection, row, self.factory.resolved):
            raise StaleResults(1, cause, has_effects=self.graph.has_effects)
        self.request_check = RequestCheck(graphs, self.graph)
        self.request_check.add_rows(connection, [row])
