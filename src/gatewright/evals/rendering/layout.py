"""The content and the order of the blocks in each kind of report."""

from collections.abc import Iterator, Sequence

from gatewright._text import format_cost, format_duration, format_total_cost, pluralize
from gatewright.evals.rendering.blocks import Block, CodeBlock, Paragraph, RatePlot, ScorePlot, Table
from gatewright.evals.rendering.percentages import format_interval, format_percent, format_rate
from gatewright.evals.reports import (
    Calibration,
    CalibrationResult,
    ConfusionMatrix,
    Evaluation,
    Ladder,
    Report,
    UsageSummary,
)
from gatewright.evals.statistics.rates import PairedDifference, Rate
from gatewright.evals.statistics.thresholds import Thresholds, compute_required_labels

_MAX_MATRIX_LABELS = 14


def build_blocks(report: Report) -> Iterator[Block]:
    """Yield the body of `report`, which follows its title, subtitle and summary."""
    if report.unfinished:
        yield Paragraph(
            f"Not finished. {report.unfinished} To resume, run it again without fresh=True (--fresh).", is_warning=True
        )
    if isinstance(report, Calibration):
        yield from _build_calibration_blocks(report)
    elif isinstance(report, Ladder):
        yield from _build_ladder_blocks(report)
    else:
        yield from _build_evaluation_blocks(report)


def _build_evaluation_blocks(report: Evaluation) -> Iterator[Block]:
    if report.target is not None:
        yield Paragraph(_format_target_status(report, report.target), is_warning=not report.meets_target)
    if report.unsteady:
        yield Paragraph(f"{pluralize(report.unsteady, 'case')} passed in some repeats and failed in others.")
    yield from _build_replacement_note([report])
    yield RatePlot([report], report.target, None)
    if len(report.scorers) > 1:
        scorer_rows = [_build_rate_row(name, rate) for name, rate in report.scorers.items()]
        yield Table("Scorers", ["Scorer", ">Passed", ">95% interval"], scorer_rows)
    if kind_rows := _build_kind_rows([report]):
        yield Table("Runs that did not pass", ["Kind", ">Runs"], kind_rows)
    yield _build_usage_table(report)
    yield from map(_build_confusion_table, report.confusion)
    yield from _build_case_table(report, "Cases that did not pass")


def _build_ladder_blocks(report: Ladder) -> Iterator[Block]:
    rungs = report.rungs
    if any(rung.unscored for rung in rungs):
        yield Paragraph("Pass rates cover the scored runs. For the target, an unscored run counts as not passed.")
    yield from _build_replacement_note(rungs)
    yield RatePlot(rungs, report.target, report.choice)
    rows = [
        ["Passed", *(f"{rung.passed:,} of {rung.scored:,}" for rung in rungs)],
        ["Pass rate", *(format_percent(rung.pass_rate) for rung in rungs)],
        ["95% interval", *(format_interval(rung.low, rung.high) for rung in rungs)],
        ["Points over the rung below", *(_format_difference(rung.difference) for rung in rungs)],
        ["95% interval, paired", *(_format_difference_interval(rung.difference) for rung in rungs)],
        *_build_usage_rows([rung.usage for rung in rungs]),
        ["Can refuse before a call", *("yes" if rung.refuses_early else "no" for rung in rungs)],
        ["Reflection changed nothing", *(format_rate(rung.unchanged) if rung.unchanged else "n/a" for rung in rungs)],
        *_build_kind_rows(rungs),
    ]
    yield Table("Rungs, lowest first", ["", *(f">{rung.name}" for rung in rungs)], rows)
    for rung in rungs:
        yield from _build_case_table(rung, f"Cases that {rung.name} did not pass")


def _build_calibration_blocks(report: Calibration) -> Iterator[Block]:
    rate_rows = [
        _build_rate_row("False passes, of the items to reject", report.false_pass),
        _build_rate_row("False rejects, of the items to accept", report.false_reject),
    ]
    if report.unsure.count:
        rate_rows.append(_build_rate_row("Unsure", report.unsure))
    if report.agreement:
        rate_rows.append(_build_rate_row("Same outcome in every repeat", report.agreement))
    yield Table("Verdicts of the gate", ["", ">Observed", ">95% interval"], rate_rows)
    if report.thresholds:
        yield from _build_threshold_blocks(report.name, report.thresholds)
    yield ScorePlot(report)
    if report.usage.calls:
        yield _build_usage_table(report)
    for title, label in (("Worst false passes", False), ("Worst false rejects", True)):
        if mistake_rows := [_build_mistake_row(result) for result in report.worst if result.label is label]:
            yield Table(title, [">Line", ">Score", "Reason", "Value"], mistake_rows, is_case_list=True)
    if unscored_rows := [[str(result.line), result.reason] for result in report.results if result.outcome is None]:
        yield Table("Unscored", [">Line", "Reason"], unscored_rows, is_case_list=True)


def _format_target_status(report: Evaluation, target: float) -> str:
    text = f"The target of {format_percent(target)} is {'met' if report.meets_target else 'not met'}."
    if report.unscored:
        text += f" Unscored runs count against it: {report.passed:,} of {report.n:,} passed."
    if report.low < target <= report.high:
        text += " The sample is too small to be sure: the 95% interval includes the target."
    return text


def _build_replacement_note(reports: Sequence[Evaluation]) -> Iterator[Paragraph]:
    replacements = {name: description for report in reports for name, description in report.stood_in.items()}
    if replacements:
        details = "; ".join(f"{name}: {description}" for name, description in replacements.items())
        yield Paragraph(f"No effect ran and no review was opened ({details}).")


def _build_rate_row(name: str, rate: Rate) -> list[str]:
    return [name, format_rate(rate), format_interval(rate.low, rate.high)]


def _build_usage_table(report: Evaluation | Calibration) -> Table:
    return Table("Usage", ["", f">{report.name}"], _build_usage_rows([report.usage]))


def _build_usage_rows(usages: Sequence[UsageSummary]) -> list[list[str]]:
    """Return a row for each measure, with a cell for each of `usages`."""
    return [
        ["Calls: min, mean, max", *map(_format_call_counts, usages)],
        ["Tokens per run", *(f"{usage.tokens_mean:,.0f}" for usage in usages)],
        ["Cost per run", *(format_cost(usage.cost_mean) for usage in usages)],
        ["Total cost", *map(_format_usage_cost, usages)],
        ["Latency: median", *(format_duration(usage.latency_median) for usage in usages)],
        ["Latency: 95th percentile", *(format_duration(usage.latency_p95) for usage in usages)],
    ]


def _format_call_counts(usage: UsageSummary) -> str:
    return f"{usage.calls_min}, {usage.calls_mean:.1f}, {usage.calls_max}"


def _format_usage_cost(usage: UsageSummary) -> str:
    if usage.unpriced_calls:
        return format_total_cost(usage.known_cost, usage.unpriced_calls)
    return format_cost(usage.cost)  # A stored report may have `cost` without `known_cost`.


def _build_kind_rows(reports: Sequence[Evaluation]) -> list[list[str]]:
    """Return a row for each kind of failed run and then of unscored run, with its count in each of `reports`."""
    rows = []
    for prefix, counts_by_report in (
        ("Failed", [report.failures for report in reports]),
        ("Unscored", [report.unscored_by for report in reports]),
    ):
        for kind in dict.fromkeys(kind for counts in counts_by_report for kind in counts):
            rows.append([f"{prefix}: {kind}", *(f"{counts.get(kind, 0):,}" for counts in counts_by_report)])
    return rows


def _build_confusion_table(matrix: ConfusionMatrix) -> Table:
    """Return `matrix` as a grid or, if it has too many labels, as a list of its errors by frequency."""
    actual_labels = sorted(label for counts in matrix.counts.values() for label in counts)
    labels = list(dict.fromkeys([*matrix.counts, *actual_labels]))
    if len(labels) > _MAX_MATRIX_LABELS:
        errors = [
            (count, expected, actual)
            for expected, counts in matrix.counts.items()
            for actual, count in counts.items()
            if actual != expected
        ]
        rows = [[expected, actual, f"{count:,}"] for count, expected, actual in sorted(errors, reverse=True)]
        return Table(f"Confusions of {matrix.of}", ["Expected", "Actual", ">Runs"], rows, is_case_list=True)
    rows = []
    for expected, counts in matrix.counts.items():
        recall = counts.get(expected, 0) / sum(counts.values())
        rows.append([expected, *(f"{counts.get(label, 0):,}" for label in labels), format_percent(recall)])
    columns = ["Expected \\ actual", *(f">{label}" for label in labels), ">Correct"]
    return Table(f"Confusion matrix of {matrix.of}", columns, rows)


def _build_case_table(report: Evaluation, title: str) -> Iterator[Table]:
    """Yield a table of the runs that did not pass, if there are any."""
    rows = []
    for result in report.results:
        if result.outcome != "pass":
            kind = result.kind if result.outcome == "fail" else f"unscored: {result.kind}"
            rows.append([str(result.line), kind, result.reason, result.input, result.output])
    if rows:
        yield Table(title, [">Line", "Kind", "Reason", "Input", "Output"], rows, is_case_list=True)


def _format_difference(difference: PairedDifference | None) -> str:
    return "" if difference is None else f"{difference.mean * 100:+.1f}"


def _format_difference_interval(difference: PairedDifference | None) -> str:
    return "" if difference is None else f"{difference.low * 100:+.1f} to {difference.high * 100:+.1f}"


def _build_mistake_row(result: CalibrationResult) -> list[str]:
    return [str(result.line), "" if result.score is None else f"{result.score:.3g}", result.reason, result.value]


def _build_threshold_blocks(gate_name: str, thresholds: Thresholds) -> Iterator[Block]:
    accept_above, reject_below, review = thresholds.accept_above, thresholds.reject_below, thresholds.review
    yield _describe_threshold(accept_above, thresholds.max_false_pass, thresholds.false_pass, is_accept=True)
    yield _describe_threshold(reject_below, thresholds.max_false_reject, thresholds.false_reject, is_accept=False)
    yield Paragraph(
        f"The rest go to review: {format_rate(review)}, 95% interval {format_interval(review.low, review.high)}."
    )
    yield CodeBlock(f"evals.banded({gate_name}, accept_above={accept_above!r}, reject_below={reject_below!r})")


def _describe_threshold(threshold: float | None, error_limit: float, error_rate: Rate, *, is_accept: bool) -> Paragraph:
    if is_accept:
        action, direction, error_name, label = "Accept", "over", "false passes", "false"
    else:
        action, direction, error_name, label = "Reject", "under", "false rejects", "true"
    if threshold is None:
        return Paragraph(
            f"{action} nothing without review: a bound of {format_percent(error_limit)} on {error_name} requires "
            f"{compute_required_labels(error_limit):,} scored items labelled {label}, and there are {error_rate.of:,}.",
            is_warning=True,
        )
    return Paragraph(
        f"{action} scores {direction} {threshold!r}: at 95% confidence, {error_name} are at most "
        f"{format_percent(error_limit)}. Here they are {format_rate(error_rate)}."
    )
