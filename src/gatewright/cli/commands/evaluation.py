"""`gatewright eval`, `ladder` and `calibrate`: measure graphs and gates against labelled rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from gatewright.cli.batch_runner import iterate_with_progress
from gatewright.cli.commands.evaluation_options import (
    DEFAULT_MEASUREMENT_OPTIONS,
    DEFAULT_SCORING_OPTIONS,
    MeasurementOptions,
    ScoringOptions,
)
from gatewright.cli.engine_factory import open_engine
from gatewright.cli.exit_status import FAILURE, SUCCESS
from gatewright.cli.options import (
    DEFAULT_BUDGET_OPTIONS,
    DEFAULT_FILE_OPTIONS,
    BudgetOptions,
    InputFileArgument,
    InputFileOptions,
    TargetArgument,
    build_batch_options,
    parse_assignments,
)
from gatewright.cli.output_files import validate_output_path
from gatewright.cli.rendering.evaluation_report import print_report
from gatewright.cli.rendering.formatting import format_call_bound
from gatewright.cli.rendering.output import print_json, print_note, print_warning
from gatewright.cli.roles import validate_roles
from gatewright.cli.targets import load_graph, load_node
from gatewright.engine.batch.batch import Batch
from gatewright.engine.engine import Engine
from gatewright.engine.results import Run
from gatewright.errors import UsageError
from gatewright.evals import Report, calibrate, evaluate, html_page, ladder
from gatewright.files import ReadOptions, write_table
from gatewright.files.writers.permissions import create_owner_only
from gatewright.patterns.retrieval import Retriever


def evaluate_graph(
    target: TargetArgument,
    golden: InputFileArgument,
    /,
    *,
    pass_rate: Annotated[
        float | None,
        Parameter(name=("--pass-rate", "--min-pass-rate"), help="Exit with status 1 below this rate, such as 0.9."),
    ] = None,
    expect: Annotated[
        list[str] | None,
        Parameter(json_list=False, metavar="NAME=COLUMN", help="Read expected_NAME from a column with another name."),
    ] = None,
    scoring_options: ScoringOptions = DEFAULT_SCORING_OPTIONS,
    options: MeasurementOptions = DEFAULT_MEASUREMENT_OPTIONS,
    file_options: InputFileOptions = DEFAULT_FILE_OPTIONS,
    budget_options: BudgetOptions = DEFAULT_BUDGET_OPTIONS,
) -> int:
    """Measure a graph's pass rate, calls and cost on a golden set."""
    graph = load_graph(target)
    scoring_arguments = scoring_options.load_arguments()
    expected_columns = parse_assignments(expect or (), "--expect", "NAME=COLUMN")
    _validate_options(options, [graph, *scoring_arguments["scorers"]], golden)
    with open_engine(options.db, options.model_specs, create=True) as engine:
        arguments = scoring_arguments | _build_runner_arguments(engine, options, file_options, budget_options)
        report = evaluate(engine, graph, golden, expect=expected_columns, pass_rate=pass_rate, **arguments)
    _write_report(report, options)
    has_passed = report.errors == 0 if pass_rate is None else report.meets_target
    return SUCCESS if has_passed and not report.unfinished else FAILURE


def compare_rungs(
    golden: InputFileArgument,
    /,
    *rungs: Annotated[
        str, Parameter(help="Your own graphs or built-in rungs, simplest first. Defaults to the four built-in rungs.")
    ],
    pass_rate: Annotated[float, Parameter(help="The fraction of cases that a rung must pass, such as 0.8.")],
    corpus: Annotated[
        str | None,
        Parameter(help="The documents for the built-in rungs: a directory of text or Markdown, or a JSON Lines file."),
    ] = None,
    scoring_options: ScoringOptions = DEFAULT_SCORING_OPTIONS,
    options: MeasurementOptions = DEFAULT_MEASUREMENT_OPTIONS,
    file_options: InputFileOptions = DEFAULT_FILE_OPTIONS,
    budget_options: BudgetOptions = DEFAULT_BUDGET_OPTIONS,
) -> int:
    """Find the simplest design that reaches a pass rate."""
    graphs_or_names = [load_graph(rung) if ":" in rung or rung.endswith(".py") else rung for rung in rungs]
    scoring_arguments = scoring_options.load_arguments()
    retriever = None if corpus is None else Retriever.load(corpus, options=ReadOptions(encoding=file_options.encoding))
    _validate_options(options, [*graphs_or_names, *scoring_arguments["scorers"]], golden, corpus)
    with open_engine(options.db, options.model_specs, create=True) as engine:
        arguments = scoring_arguments | _build_runner_arguments(engine, options, file_options, budget_options)
        report = ladder(engine, golden, pass_rate=pass_rate, corpus=retriever, rungs=graphs_or_names, **arguments)
    _write_report(report, options)
    return FAILURE if report.unfinished or report.errors else SUCCESS


def calibrate_gate(
    gate: Annotated[str, Parameter(help="The gate: file.py:name or module:name.")],
    file: InputFileArgument,
    /,
    *,
    label: Annotated[
        str, Parameter(help="The column that is true where the gate should accept.", show_default=True)
    ] = "label",
    accept_labels: Annotated[
        list[str] | None,
        Parameter(
            name="--accept-label",
            json_list=False,
            help="A label that means accept, if the labels are not booleans. Every other label means reject.",
        ),
    ] = None,
    max_false_pass: Annotated[
        float | None,
        Parameter(help="Choose score thresholds that keep the false pass rate below this, at 95% confidence."),
    ] = None,
    max_false_reject: Annotated[
        float | None, Parameter(help="The same limit for the false reject rate. Defaults to --max-false-pass.")
    ] = None,
    options: MeasurementOptions = DEFAULT_MEASUREMENT_OPTIONS,
    file_options: InputFileOptions = DEFAULT_FILE_OPTIONS,
    budget_options: BudgetOptions = DEFAULT_BUDGET_OPTIONS,
) -> int:
    """Measure a gate's error rates against labels."""
    gate_node = load_node(gate)
    _validate_options(options, [gate_node], file)
    with open_engine(options.db, options.model_specs, create=True) as engine:
        report = calibrate(
            engine,
            gate_node,
            file,
            label=label,
            accept_labels=accept_labels or (),
            max_false_pass=max_false_pass,
            max_false_reject=max_false_reject,
            **_build_runner_arguments(engine, options, file_options, budget_options),
        )
    _write_report(report, options)
    return FAILURE if report.unfinished or report.errors else SUCCESS


def _validate_options(options: MeasurementOptions, nodes: Sequence[object], *input_locations: str | None) -> None:
    """Raise `UsageError` for an invalid role or output path now, before any model call is billed."""
    validate_roles(options.model_specs, nodes)
    if html_path := options.html_path:
        if html_path.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"--html must end in .html, got {html_path}.", code="unsupported_format")
        if html_path.is_dir() or not html_path.resolve().parent.is_dir():
            raise UsageError(
                f"{html_path} cannot be written.", code="file_unwritable", hint="Name a file in an existing directory."
            )
    if options.output_path:
        validate_output_path(options.output_path, *input_locations)


def _build_runner_arguments(
    engine: Engine, options: MeasurementOptions, file_options: InputFileOptions, budget_options: BudgetOptions
) -> dict[str, Any]:
    """Return the keyword arguments that `evaluate`, `ladder` and `calibrate` all accept."""

    def follow_batch(batch: Batch[Any], title: str) -> Iterator[Run[Any]]:
        if batch.most_requests:
            print_note(f"{title}: {batch.pending:,} of {batch.size:,} to run. {format_call_bound(batch)}")
        return iterate_with_progress(engine, batch, title)

    return {
        "fresh": options.fresh,
        "repeats": options.repeats,
        "read": file_options.build_read_options(),
        "follow": follow_batch,
        **build_batch_options(options.concurrency, budget_options),
    }


def _write_report(report: Report, options: MeasurementOptions) -> None:
    if options.as_json:
        print_json(report.to_json())
        if report.unfinished:
            print_warning(f"Not finished. {report.unfinished}")
    else:
        print_report(report)
    if options.output_path:
        with create_owner_only(options.output_path):
            write_table(options.output_path, report.rows())
        print_note(f"Wrote {options.output_path}.")
    if options.html_path:
        _write_html_page(report, options.html_path)
        print_note(f"Wrote {options.html_path}.")


def _write_html_page(report: Report, path: Path) -> None:
    try:
        with create_owner_only(path):
            path.write_text(html_page(report), "utf-8")
    except OSError as error:
        raise UsageError(
            f"{path} cannot be written: {error.strerror}.",
            code="file_unwritable",
            hint="Repeat the command with another --html. It reuses the stored replies.",
        ) from None
