"""Creates a batch from input values."""

import dataclasses
import os
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any, TypedDict

from gatewright.clock import Clock
from gatewright.engine.batch.batch import Batch, require_concurrency
from gatewright.engine.batch.enrollment import Enrollment
from gatewright.engine.batch.input_spool import InputSpool, SpooledRow
from gatewright.engine.batch.jobs import create_job
from gatewright.engine.batch.ordered_results import Job
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run
from gatewright.engine.reuse import ReuseOptions
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.runtime.lifecycle import EngineLifecycle
from gatewright.engine.submission.create import RunFactory
from gatewright.engine.submission.inputs import find_id_conflict
from gatewright.errors import UsageError
from gatewright.graph.graph import Graph
from gatewright.store.tables import budgets, runs
from gatewright.store.tables.runs import RunRow
from gatewright.types import Budget
lazy from gatewright.files.inputs import BatchInputs

_WITHHELD_NOTE = "Not run again, because that could repeat an effect. This is the earlier result."


class BatchOptions(TypedDict, total=False):
    """The options of `Engine.stream`, which describes them."""

    concurrency: int
    budget: Budget | None
    run_budget: Budget | None
    keep: bool
    again: bool
    fresh: bool
    corrected: bool
    repeat_effects: bool
    label: str | None


def create_batch[Out](
    lifecycle: EngineLifecycle,
    graphs: GraphRegistry,
    clock: Clock,
    definition: Graph[Any, Out],
    values: BatchInputs[Any],
    options: BatchOptions,
) -> Batch[Out]:
    """Read `values`, check their stored runs, and queue a run for each new row. It blocks."""
    graph = graphs.compile_graph(definition)
    _validate_arguments(graph, values, options)
    reuse = ReuseOptions(**{field.name: bool(options.get(field.name)) for field in dataclasses.fields(ReuseOptions)})
    resolved, budget, run_budget = graphs.resolve_version(graph), options.get("budget"), options.get("run_budget")
    if budgets.has_cost_cap(budget, run_budget):
        resolved.role_bindings.require_prices()
    database = lifecycle.get_database()
    spool = InputSpool(graph, values, "" if lifecycle.is_persistent else os.urandom(4).hex(), database)

    async def check_requests() -> None:
        await enrollment.request_check.require_current(lifecycle.get_runtime())

    try:
        enrollment = Enrollment(database, graphs, RunFactory(resolved, reuse, clock.now()), spool)
        enrollment.check_existing_runs()
        # A caller on the engine's loop cannot block, so its check runs when the iteration starts.
        if enrollment.request_check.is_needed and not lifecycle.event_loop.is_on_loop:
            lifecycle.event_loop.run_blocking(check_requests())
        enrollment.queue_runs(options.get("label"), budget, run_budget)
    except BaseException:
        spool.close()
        raise
    job_source = partial(_iterate_jobs, graph, spool, enrollment)
    batch: Batch[Out] = Batch(lifecycle, job_source, spool.size, options["concurrency"])
    batch.id, batch.pending = enrollment.batch_id, enrollment.pending_count
    batch.withheld = enrollment.is_withheld.count(True)
    bounds = graphs.check_graph(definition).calls
    batch.most_calls, batch.most_requests = batch.pending * bounds.max, batch.pending * bounds.max_with_retries
    return batch


def _validate_arguments(graph: CompiledGraph, values: object, options: BatchOptions) -> None:
    if unknown_options := options.keys() - BatchOptions.__annotations__.keys():
        known_options = ", ".join(BatchOptions.__annotations__)
        raise TypeError(f"A batch has no option {min(unknown_options)!r}. It has {known_options}.")
    require_concurrency(options["concurrency"])
    if isinstance(values, str | bytes | os.PathLike):
        raise UsageError(
            f"values must be an iterable of inputs, got the {type(values).__name__} {values!r:.80}.",
            code="path_as_values",
            hint="To read a file, give gatewright.files.read_rows(path, InputType).",
        )
    if graph.has_effects and graph.definition.id is None:
        raise UsageError(
            f"{graph.name} has an effect, so a batch must know which rows are the same piece of work.",
            code="id_function_required",
            hint="Give the graph an id, such as gw.Graph(..., id=lambda ticket: ticket.number).",
        )


async def _iterate_jobs(
    graph: CompiledGraph, spool: InputSpool, enrollment: Enrollment, runtime: Runtime, group: RunGroup
) -> AsyncGenerator[list[Job]]:
    def create_row_job(spooled_row: SpooledRow, row: RunRow | None) -> Job:
        fail = partial(Run[Any], spooled_row.id, graph.name, "failed")
        if spooled_row.error is not None:
            return fail(reason=spooled_row.error, reason_code=spooled_row.error_code)
        if row is None:
            return fail(reason="Its run was pruned while the batch was running.", reason_code="run_pruned")
        if conflict := find_id_conflict(graph, row, spooled_row.digest):
            return fail(reason=str(conflict), reason_code=conflict.code)
        job = create_job(runtime, graph, row, group)
        if enrollment.is_withheld[spooled_row.position]:
            job = _map_result(job, _mark_withheld)
        if spooled_row.duplicate_of:
            job = _map_result(job, partial(_mark_duplicate, first_position=spooled_row.duplicate_of))
        return job

    try:
        await enrollment.request_check.require_current(runtime)
        for page in spool.iterate_pages():
            run_ids = [spooled_row.id for spooled_row in page]
            rows_by_id = await runtime.committer.read(partial(runs.get_runs_by_id, graph=graph.name, ids=run_ids))
            yield [create_row_job(spooled_row, rows_by_id.get(spooled_row.id)) for spooled_row in page]
    finally:
        spool.close()


def _map_result(job: Job, transform: Callable[[Run[Any]], Run[Any]]) -> Job:
    if isinstance(job, Run):
        return transform(job)

    async def execute() -> Run[Any]:
        return transform(await job())

    return execute


def _mark_withheld(run: Run[Any]) -> Run[Any]:
    return dataclasses.replace(run, notes=[*run.notes, _WITHHELD_NOTE])


def _mark_duplicate(run: Run[Any], first_position: int) -> Run[Any]:
    """The usage belongs to the first row, so that a sum over the rows is what the batch spent."""
    notes = [*run.notes, f"The same as row {first_position}, and run once."]
    run = dataclasses.replace(run, notes=notes, duplicate_of=first_position, calls=0, input_tokens=0, output_tokens=0)
    return dataclasses.replace(run, cost=0.0, known_cost=0.0, unpriced_calls=0)
