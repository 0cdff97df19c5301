"""`gatewright dead`: lists, redrives, dismisses and exports dead letters."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import App, Group, Parameter

from gatewright._text import pluralize
from gatewright.cli.engine_factory import open_engine
from gatewright.cli.exit_status import SUCCESS
from gatewright.cli.options import (
    DEFAULT_BUDGET_OPTIONS,
    BatchConcurrencyOption,
    BudgetOptions,
    DbOption,
    ExportPathOption,
    GraphFilterOption,
    JsonOption,
    LimitOption,
    ModelOption,
    NodeFilterOption,
    RunFilterOption,
    TargetOption,
    TemporalOption,
    VerboseOption,
    build_batch_options,
    resolve_limit,
)
from gatewright.cli.output_files import export_rows
from gatewright.cli.rendering.formatting import format_command, serialize_record
from gatewright.cli.rendering.output import print_json, print_note, print_result
from gatewright.cli.rendering.queue_views import (
    print_dead_letter,
    print_dead_letter_group_table,
    print_dead_letter_table,
)
from gatewright.cli.rendering.tables import print_limit_note
from gatewright.cli.roles import validate_roles_for_runs
from gatewright.engine.engine import Engine
from gatewright.engine.operations.filters import DeadLetterFilters
from gatewright.engine.operations.queue_records import DeadLetter
from gatewright.engine.operations.run_inputs import omit_repeated_values
from gatewright.errors import UsageError
from gatewright.types import DeadLetterStatus, FailureCategory
lazy from gatewright.cli.batch_runner import execute_batch
lazy from gatewright.cli.rendering.advice import BatchAdvice
lazy from gatewright.cli.rendering.batch_report import BatchReport

_MIN_COUNT_TO_SUGGEST_GROUPING = 6

_IdArgument = Annotated[str, Parameter(help="The ids of the dead letters. Omit them to use --all or a filter.")]
_AllOption = Annotated[bool, Parameter(name="--all", help="Select every open dead letter that matches the filters.")]
_StatusOption = Annotated[DeadLetterStatus | Literal["all"], Parameter(help="Filter by status. Defaults to open.")]


@Parameter(name="*", group=Group("Filters", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """The flags that select dead letters."""

    graph: GraphFilterOption = None
    node: NodeFilterOption = None
    run: RunFilterOption = None
    category: Annotated[FailureCategory | None, Parameter(help="Filter by failure category.")] = None
    reason: Annotated[str | None, Parameter(metavar="TEXT", help="Filter by text that the reason contains.")] = None

    def build_filters(self, status: str = "open", limit: int | None = None) -> DeadLetterFilters:
        return DeadLetterFilters(
            graph=self.graph,
            node=self.node,
            run=self.run,
            category=self.category,
            reason=self.reason,
            status=None if status == "all" else status,
            limit=limit,
        )


_NO_FILTERS = FilterOptions()

app = App(name="dead")


@app.command(name="list", sort_key=1)
def list_dead_letters(
    *,
    is_grouped: Annotated[
        bool, Parameter(name="--group", help="Count the dead letters by node and reason, largest group first.")
    ] = False,
    status: _StatusOption = "open",
    limit: LimitOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    filter_options: FilterOptions = _NO_FILTERS,
) -> None:
    """List dead letters, oldest first."""
    limit = resolve_limit(limit, as_json=as_json)
    filters = filter_options.build_filters(status, limit)
    with open_engine(db) as engine:
        if as_json:
            _print_listing_as_json(engine, filters, is_grouped=is_grouped)
        elif is_grouped and (groups := engine.dead_letter_groups(**filters)):
            print_dead_letter_group_table(groups)
            print_limit_note(len(groups), limit, "largest")
            print_note(f"\nTo show one in full: {format_command('dead show', db, groups[0].ids[0])}")
        elif dead_letters := engine.dead_letters(**filters):
            print_dead_letter_table(dead_letters, show_status=status != "open")
            print_limit_note(len(dead_letters), limit, "oldest")
            print_note(f"\nTo show one in full: {format_command('dead show', db, dead_letters[0].id)}")
            if len(dead_letters) >= _MIN_COUNT_TO_SUGGEST_GROUPING:
                print_note(f"To group them by reason: {format_command('dead list --group', db)}")
        elif filter_options == _NO_FILTERS and status == "open":
            print_note("There are no open dead letters.")
        else:
            print_note("No dead letters match.")


def _print_listing_as_json(engine: Engine, filters: DeadLetterFilters, *, is_grouped: bool) -> None:
    if is_grouped:
        for group in engine.dead_letter_groups(**filters):
            print_json(serialize_record(group) | {"size": group.size})
    else:
        for dead_letter in omit_repeated_values(engine.iter_dead_letters(**filters)):
            print_json(serialize_record(dead_letter))


@app.command(name="show", sort_key=2)
def show_dead_letter(
    id: Annotated[str, Parameter(help="The dead letter's id.")], /, *, db: DbOption = None, as_json: JsonOption = False
) -> None:
    """Show a dead letter with its input, its value and the model's raw replies."""
    with open_engine(db) as engine:
        dead_letter = engine.dead_letter(id)
    if as_json:
        print_json(serialize_record(dead_letter))
        return
    print_dead_letter(dead_letter)
    if dead_letter.status == "open":
        print_note(f"\nTo retry it: {format_command('dead redrive', db, dead_letter.id)}")


@app.command(name="redrive", sort_key=3)
def redrive_dead_letters(
    *ids: _IdArgument,
    select_all: _AllOption = False,
    targets: TargetOption = None,
    model_specs: ModelOption = None,
    concurrency: BatchConcurrencyOption = None,
    temporal: TemporalOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
    filter_options: FilterOptions = _NO_FILTERS,
    budget_options: BudgetOptions = DEFAULT_BUDGET_OPTIONS,
) -> int:
    """Retry the work of dead letters, with the current code and new replies.

    Work that a reviewer rejected is redriven only if you pass its id, and it is then reviewed again.
    """
    with open_engine(db, model_specs, targets=targets, temporal=temporal) as engine:
        selected_ids = _select_ids(engine, ids, filter_options, select_all=select_all)
        if not selected_ids:
            print_note("There is nothing to redrive.")
            return SUCCESS
        dead_letters = map(engine.dead_letter, selected_ids)
        validate_roles_for_runs(
            engine, model_specs, ((dead_letter.graph, dead_letter.run) for dead_letter in dead_letters)
        )
        is_bulk = not ids
        batch = engine.requeue(selected_ids, bulk=is_bulk, **build_batch_options(concurrency, budget_options))
        # A bulk redrive leaves open the dead letters that it skips.
        skipped_ids = sorted(set(_list_open_ids(engine, filter_options)).intersection(selected_ids)) if is_bulk else []
        exit_status = SUCCESS
        if batch.size:
            report = BatchReport(engine, batch.size, BatchAdvice(engine, db), as_json=as_json, verbose=verbose)
            exit_status = execute_batch(engine, batch, report)
        if skipped_ids:
            redrive_command = format_command("dead redrive", db, skipped_ids[0])
            print_note(
                f"Skipped {pluralize(len(skipped_ids), 'dead letter')} that a reviewer rejected or that cannot be "
                f"redriven. To request another review, or to see why: {redrive_command}"
            )
        return exit_status


@app.command(name="dismiss", sort_key=4)
def dismiss_dead_letters(
    *ids: _IdArgument,
    select_all: _AllOption = False,
    db: DbOption = None,
    as_json: JsonOption = False,
    filter_options: FilterOptions = _NO_FILTERS,
) -> None:
    """Close dead letters without retrying their work."""
    with open_engine(db) as engine:
        dismissed_count = engine.dismiss(_select_ids(engine, ids, filter_options, select_all=select_all))
    if as_json:
        print_json({"dismissed": dismissed_count})
    else:
        print_result(f"Dismissed {pluralize(dismissed_count, 'dead letter')}.")


def _select_ids(
    engine: Engine, ids: Sequence[str], filter_options: FilterOptions, *, select_all: bool
) -> Sequence[int | str]:
    """Return `ids`, or the ids that the filters match. An empty filter is refused, because it would match all."""
    for name, value in dataclasses.asdict(filter_options).items():
        if value == "":
            raise UsageError(f"--{name} is empty.", hint="Pass a value, or omit the option.")
    uses_filters = select_all or filter_options != _NO_FILTERS
    if bool(ids) == uses_filters:
        raise UsageError("Pass either the ids of dead letters, or --all or a filter such as --category.")
    return ids or _list_open_ids(engine, filter_options)


def _list_open_ids(engine: Engine, filter_options: FilterOptions) -> list[int]:
    groups = engine.dead_letter_groups(**filter_options.build_filters())
    return sorted(dead_letter_id for group in groups for dead_letter_id in group.ids)


@app.command(name="export", sort_key=5)
def export_dead_letters(
    *,
    output_path: ExportPathOption = None,
    status: _StatusOption = "open",
    db: DbOption = None,
    filter_options: FilterOptions = _NO_FILTERS,
) -> None:
    """Export the input and the failure of each dead letter. Fill in the column expected to make a golden set."""
    with open_engine(db) as engine:
        dead_letters = omit_repeated_values(engine.iter_dead_letters(**filter_options.build_filters(status)))
        export_rows(map(DeadLetter.as_label, dead_letters), output_path, "dead letter")
