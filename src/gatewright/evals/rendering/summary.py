"""The title, the subtitle and the summary of a report, which the terminal, HTML and the console share."""

from pathlib import Path

from gatewright._text import pluralize
from gatewright.evals.rendering.percentages import format_interval, format_percent, format_rate
from gatewright.evals.reports import Calibration, Evaluation, Ladder, Report


def format_title(report: Report) -> str:
    file_name = Path(report.file).name
    if isinstance(report, Ladder):
        return f"Ladder on {file_name}"
    report_kind = "Calibration" if isinstance(report, Calibration) else "Evaluation"
    return f"{report_kind} of {report.name} on {file_name}"


def format_subtitle(report: Report) -> str:
    """Return one line with the number of cases, the models and the number of reused replies."""
    has_repeats = report.repeats > 1
    parts = [pluralize(report.cases, "case") + (f", {report.repeats} runs of each" if has_repeats else "")]
    if report.models:
        parts.append(", ".join(report.models))
    usages = [rung.usage for rung in report.rungs] if isinstance(report, Ladder) else [report.usage]
    if call_count := sum(usage.calls for usage in usages):
        parts.append(f"replies reused: {sum(usage.reused_replies for usage in usages):,} of {call_count:,}")
    if has_repeats:
        parts.append("intervals count each case once, because its repeats are correlated")
    return "; ".join(parts) + "."


def format_summary(report: Report) -> str:
    """Return the main result of `report` in a few sentences."""
    if isinstance(report, Calibration):
        return _summarize_calibration(report)
    if isinstance(report, Ladder):
        return _summarize_ladder(report)
    return _summarize_evaluation(report)


def _summarize_evaluation(report: Evaluation) -> str:
    counts = f"{report.passed:,} passed, {report.failed:,} failed, {report.unscored:,} unscored."
    if not report.scored:
        return f"{counts} There is no pass rate."
    return (
        f"{counts} Pass rate {format_percent(report.pass_rate)} of {report.scored:,} scored "
        f"(95% interval {format_interval(report.low, report.high)})."
    )


def _summarize_ladder(report: Ladder) -> str:
    if report.unfinished:
        return "No rung is chosen until every run has finished."
    target = format_percent(report.target)
    if report.choice:
        summary = f"The lowest rung that reaches {target} is {report.choice}."
    else:
        summary = f"No rung reaches {target}."
    if report.too_small:
        summary += " The sample is too small to tell: the 95% intervals also allow a different result."
        if report.cases_needed:
            summary += f" About {report.cases_needed:,} cases would be enough at these rates."
    return summary


def _summarize_calibration(report: Calibration) -> str:
    summary = f"False passes: {format_rate(report.false_pass)}. False rejects: {format_rate(report.false_reject)}."
    if report.unscored:
        summary += f" {report.unscored:,} of {report.n:,} unscored."
    return summary
