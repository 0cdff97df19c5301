"""`gatewright run`: runs a graph on each row of a file."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter
from pydantic_core import to_jsonable_python

from gatewright._text import pluralize
from gatewright.cli.batch_runner import execute_batch
from gatewright.cli.engine_factory import open_engine
from gatewright.cli.exit_status import SUCCESS
from gatewright.cli.options import (
    DEFAULT_BUDGET_OPTIONS,
    DEFAULT_FILE_OPTIONS,
    BatchConcurrencyOption,
    BudgetOptions,
    DbOption,
    InputFileArgument,
    InputFileOptions,
    JsonOption,
    ModelOption,
    TargetArgument,
    TemporalOption,
    VerboseOption,
    build_batch_options,
)
from gatewright.cli.output_files import validate_output_path
from gatewright.cli.rendering.advice import REPEAT_COMMAND_INSTRUCTION, BatchAdvice
from gatewright.cli.rendering.batch_report import MAX_DETAILED_RUNS, BatchReport
from gatewright.cli.rendering.formatting import format_call_bound
from gatewright.cli.rendering.live_display import show_live_status
from gatewright.cli.rendering.output import make_text, print_note, print_warning
from gatewright.cli.roles import validate_roles
from gatewright.cli.row_spool import RowSpool
from gatewright.cli.targets import load_graph
from gatewright.engine.batch.batch import Batch
from gatewright.engine.results import Run
from gatewright.errors import Refused, UsageError
from gatewright.files import (
    AtomicTableWriter,
    ReadOptions,
    Row,
    build_result_row,
    build_run_columns,
    read_rows,
    read_value,
)
from gatewright.graph.graph import Graph


@Parameter(name="*", group=Group("Stored results", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class StoredResultOptions:
    """The flags for rows that already have a run. Each field is also a keyword argument of `Engine.stream`."""

    keep: Annotated[bool, Parameter(help="Use results that came from other code or models.")] = False
    again: Annotated[bool, Parameter(help="Run ended rows again, and reuse each reply whose request is unchanged.")] = (
        False
    )
    fresh: Annotated[bool, Parameter(help="Run ended rows again, and reuse no reply.")] = False
    corrected: Annotated[
        bool, Parameter(help="Let a changed row replace the run with its id, unless that run has started an effect.")
    ] = False
    repeat_effects: Annotated[
        bool, Parameter(help="With --again, --fresh or --corrected, also run the rows that have had an effect.")
    ] = False


_DEFAULT_STORED_RESULT_OPTIONS = StoredResultOptions()


def run_graph(
    target: TargetArgument,
    file: InputFileArgument | None = None,
    /,
    *,
    inline_inputs: Annotated[
        list[str] | None,
        Parameter(
            name="--input",
            json_list=False,
            metavar="TEXT",
            help="One row, instead of FILE: JSON, or plain text if the input type has one required field.",
        ),
    ] = None,
    output_path: Annotated[
        Path | None,
        Parameter(name=("--output", "-o"), help="Write the rows and their results to .csv, .tsv, .jsonl or .xlsx."),
    ] = None,
    model_specs: ModelOption = None,
    concurrency: BatchConcurrencyOption = None,
    temporal: TemporalOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
    verbose: VerboseOption = False,
    reuse_options: StoredResultOptions = _DEFAULT_STORED_RESULT_OPTIONS,
    file_options: InputFileOptions = DEFAULT_FILE_OPTIONS,
    budget_options: BudgetOptions = DEFAULT_BUDGET_OPTIONS,
) -> int:
    """Run a graph on each row of a file. Repeat the command to resume."""
    if (file is None) == (inline_inputs is None):
        raise UsageError("Pass either FILE or --input TEXT.")
    graph = load_graph(target)
    validate_roles(model_specs, [graph])
    for warning in graph.check().warnings:
        print_warning(str(warning))
    if output_path:
        validate_output_path(output_path, file)
    rows = _read_input_rows(graph, file, inline_inputs or (), file_options.build_read_options())
    # Read one row before the store is opened, so that an unreadable file creates no store.
    rows = chain(list(islice(rows, 1)), rows)
    batch_options = build_batch_options(concurrency, budget_options) | asdict(reuse_options)
    with (
        open_engine(db, model_specs, create=True, temporal=temporal) as engine,
        AtomicTableWriter(output_path) if output_path else nullcontext() as result_writer,
        RowSpool(store_columns=output_path is not None) as spool,
    ):
        models_by_role = engine.models(graph)
        with show_live_status(lambda: f"Reading {pluralize(spool.row_count, 'row')}"):
            batch = engine.stream(graph, spool.record_rows(rows), label=file, **batch_options)
        _print_batch_header(graph.name, batch, spool.invalid_row_count, models_by_role)
        resume_instruction = _build_resume_instruction(reuse_options, needs_same_command=bool(output_path or temporal))
        advice = BatchAdvice(
            engine, db, resume_instruction=resume_instruction, allows_corrections=reuse_options.corrected
        )
        report = BatchReport(engine, batch.size, advice, as_json=as_json, verbose=verbose)

        def record_run(run: Run[Any]) -> None:
            row_location, columns = spool.read_next_row()
            report.add_run(run, row_location)
            if result_writer:
                result_writer.add_row(build_result_row(columns, build_run_columns(run), run.output))

        exit_status = execute_batch(engine, batch, report, record_run)
        if batch.withheld:
            print_note(
                f"Not run again, because that could repeat an effect: {pluralize(batch.withheld, 'row')}. "
                "To run those rows too, add --repeat-effects."
            )
        if output_path and result_writer:
            _save_results(result_writer, output_path, report, advice)
        elif (
            batch.size > MAX_DETAILED_RUNS
            and exit_status == SUCCESS
            and not (as_json or verbose or advice.pruned_count)
        ):
            print_note("To save the results, repeat the command with `-o results.csv`. Ended rows do not run again.")
    return exit_status


def _read_input_rows(
    graph: Graph[Any, Any], file: str | None, inline_inputs: Sequence[str], options: ReadOptions
) -> Iterator[Row[Any]]:
    assert graph.input is not None  # `Graph.check` requires an input type.
    if file is not None:
        yield from read_rows(file, graph.input.type, options=options)
    for row_number, text in enumerate(inline_inputs, 1):
        value = read_value(text, graph.input.type, options=options)
        json_value = text if graph.input.has_files else to_jsonable_python(value)
        columns = json_value if isinstance(json_value, dict) else {"input": json_value}
        yield Row(row_number, "", columns, value)


def _print_batch_header(
    graph_name: str, batch: Batch[Any], invalid_row_count: int, models_by_role: dict[str, list[str]]
) -> None:
    counts = [pluralize(batch.size, "row")]
    if invalid_row_count:
        counts.append(f"{invalid_row_count:,} bad")
    if batch.pending != batch.size:
        counts.append(f"{batch.pending:,} to run")
    call_bound = f" {format_call_bound(batch)}" if batch.most_requests else ""
    print_note(make_text(graph_name, "bold"), f": {', '.join(counts)}.", call_bound)
    if models_by_role and batch.pending:
        print_note(_format_models(models_by_role), style="dim")
    print_note()


def _format_models(models_by_role: dict[str, list[str]]) -> str:
    """Return the model of each role with its fallbacks. The roles are omitted if they all use the same models."""
    labels_by_role = {role: " or else ".join(models) for role, models in models_by_role.items()}
    distinct_labels = set(labels_by_role.values())
    if len(distinct_labels) == 1:
        return f"Model: {distinct_labels.pop()}"
    return "Models: " + ", ".join(f"{role}={label}" for role, label in labels_by_role.items())


def _build_resume_instruction(options: StoredResultOptions, *, needs_same_command: bool) -> str | None:
    """Return how to continue the batch, or None if `gatewright resume` does so."""
    if options.again or options.fresh:
        # Repeating these flags would restart the rows that have ended in the meantime.
        flags = "--again, --fresh or --repeat-effects" if options.repeat_effects else "--again or --fresh"
        return f"{REPEAT_COMMAND_INSTRUCTION} without {flags}"
    return REPEAT_COMMAND_INSTRUCTION if needs_same_command else None


def _save_results(writer: AtomicTableWriter, output_path: Path, report: BatchReport, advice: BatchAdvice) -> None:
    if report.status_counts["queued"]:
        print_note(f"{output_path} was not written, because some rows have not finished.")
    elif advice.pruned_count and output_path.exists():
        raise Refused(
            f"{output_path} was not replaced, because it may hold the results of the pruned runs.",
            code="output_has_pruned_results",
            hint="Pass another name to -o.",
        )
    else:
        writer.save()
        print_note(f"Wrote {pluralize(writer.row_count, 'row')} to ", make_text(output_path, "bold"), ".")
