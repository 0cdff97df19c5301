"""`gatewright resume`: continues the runs that have not ended."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from gatewright._text import pluralize
from gatewright.cli.batch_runner import execute_batch
from gatewright.cli.engine_factory import open_engine
from gatewright.cli.exit_status import SUCCESS
from gatewright.cli.options import (
    DEFAULT_BUDGET_OPTIONS,
    BatchConcurrencyOption,
    BudgetOptions,
    DbOption,
    GraphFilterOption,
    JsonOption,
    ModelOption,
    TargetOption,
    TemporalOption,
    VerboseOption,
    build_batch_options,
)
from gatewright.cli.rendering.advice import BatchAdvice
from gatewright.cli.rendering.batch_report import BatchReport
from gatewright.cli.rendering.output import print_note
from gatewright.cli.roles import validate_roles_for_runs
from gatewright.engine.engine import Engine
from gatewright.engine.results import Run
from gatewright.types import UNFINISHED_STATUSES


def resume_runs(
    *run_ids: Annotated[str, Parameter(help="The ids of the runs. Defaults to every run that has not ended.")],
    graph: GraphFilterOption = None,
    targets: TargetOption = None,
    model_specs: ModelOption = None,
    concurrency: BatchConcurrencyOption = None,
    temporal: TemporalOption = None,
    take_over: Annotated[bool, Parameter(help="Take over the runs of a process that is alive but frozen.")] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
    budget_options: BudgetOptions = DEFAULT_BUDGET_OPTIONS,
) -> int:
    """Continue the runs that have not ended."""
    with open_engine(db, model_specs, targets=targets, temporal=temporal) as engine:
        selected_runs = _iterate_selected_runs(engine, run_ids, graph)
        validate_roles_for_runs(engine, model_specs, ((run.graph, run.id) for run in selected_runs))
        batch_options = build_batch_options(concurrency, budget_options)
        batch = engine.unfinished(*run_ids, graph=graph, take_over=take_over, **batch_options)
        if not batch.size:
            print_note("Every run has ended, so there is nothing to resume.")
            return SUCCESS
        print_note(f"Resuming {pluralize(batch.size, 'run')}.\n")
        report = BatchReport(engine, batch.size, BatchAdvice(engine, db), as_json=as_json, verbose=verbose)
        return execute_batch(engine, batch, report)


def _iterate_selected_runs(engine: Engine, run_ids: Sequence[str], graph: str | None) -> Iterator[Run[Any]]:
    if run_ids:
        yield from map(engine.get, run_ids)
    else:
        for status in UNFINISHED_STATUSES:
            yield from engine.iter_runs(graph=graph, status=status)
