"""Prints runs, with their steps and model calls, and usage statistics."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from rich.text import Text

from gatewright._text import format_cost, format_duration, format_timestamp, pluralize, truncate_value
from gatewright.cli.rendering.formatting import (
    format_inline_value,
    format_spend,
    format_status,
    format_value,
    print_heading,
)
from gatewright.cli.rendering.output import make_text, print_note, print_result
from gatewright.cli.rendering.tables import Field, print_fields, print_table
from gatewright.engine.operations.run_records import Call, Step
from gatewright.engine.operations.usage_records import Stats, Usage
from gatewright.engine.results import Run

# The limits of an abridged run, as a batch prints it.
_MAX_VALUE_LENGTH = 2000
_MAX_INPUT_LENGTH = 500
_MAX_INLINE_INPUT_LENGTH = 59
_MAX_PATH_NODES = 40
_MAX_VERDICTS = 10
_MAX_MISSED_BRANCHES = 5

_MAX_STEP_RESULT_LENGTH = 160
_USAGE_HEADERS = (">Calls", ">Tokens", ">Cost", ">Mean time", ">Rejected", "Errors*")


def print_run_table(runs: Iterable[Run[Any]]) -> None:
    print_table(["Run", "Graph", "Status", ">Calls", ">Cost", "Result*"], map(_build_run_row, runs))


def _build_run_row(run: Run[Any]) -> list[object]:
    result = ""
    if run.reason:
        result = truncate_value(run.reason)
    elif run.output_json:
        result = format_inline_value(run.output)
    return [run.id, run.graph, format_status(run.status), f"{run.calls:,}", _format_cost_cell(run), result]


def _format_cost_cell(usage: Run[Any] | Usage) -> str:
    """Return the known cost, with `?` for the calls that have no price."""
    if not usage.unpriced_calls:
        return format_cost(usage.known_cost)
    return f"{format_cost(usage.known_cost)} + ?" if usage.known_cost else "?"


def print_abridged_run(run: Run[Any], run_input: Any, row_location: str) -> None:
    """Print one run of a batch, with its long values and lists truncated."""
    spend = format_spend(run.calls, run.known_cost, run.unpriced_calls) if run.calls else ""
    print_heading(run.status, run.id, " · ".join(filter(None, [row_location, spend])))
    print_fields(_iterate_run_fields(run, run_input, is_abridged=True), indent=2)
    print_result()


def print_run(run: Run[Any], run_input: Any, steps: Sequence[Step]) -> None:
    """Print a run in full, followed by a table of its steps."""
    print_heading(run.status, run.id, run.graph)
    spend = format_spend(run.calls, run.known_cost, run.unpriced_calls)
    if run.calls:
        spend += f", {run.input_tokens:,} tokens in and {run.output_tokens:,} out"
    fields = _iterate_run_fields(run, run_input, is_abridged=False)
    print_fields([("Started", format_timestamp(run.created)), ("Spent", spend), *fields], indent=2)
    if steps:
        print_result()
        print_table(["Step", "Outcome", ">Duration", "Result*"], map(_build_step_row, steps))


def _iterate_run_fields(run: Run[Any], run_input: Any, *, is_abridged: bool) -> Iterator[Field]:
    max_length = _MAX_VALUE_LENGTH if is_abridged else None
    if run_input is not None:
        yield "Input", _format_abridged_input(run_input) if is_abridged else format_value(run_input)
    yield "Path", _format_path(run.path, is_abridged=is_abridged)
    for verdict in run.verdicts[-_MAX_VERDICTS:] if is_abridged else run.verdicts:
        reason = f": {format_value(verdict.reason, max_length)}" if verdict.reason else ""
        yield "Verdict", Text.assemble(make_text(f"{verdict.node} "), format_status(verdict.outcome), make_text(reason))
    missed_branches = run.missed[:_MAX_MISSED_BRANCHES] if is_abridged else run.missed
    for branch in missed_branches:
        yield "Missed", f"branch {branch.index} at {branch.node}: {format_value(branch.reason, max_length)}"
    if omitted_count := len(run.missed) - len(missed_branches):
        yield "Missed", f"{omitted_count:,} more"
    for note in run.notes:
        yield "Note", note
    if run.reason:
        yield "Reason", format_value(run.reason, max_length)
    if run.output_json:
        yield "Output", format_value(json.loads(run.output_json), max_length)


def _format_abridged_input(run_input: Any) -> str:
    line = format_inline_value(run_input)
    return line if len(line) <= _MAX_INLINE_INPUT_LENGTH else format_value(run_input, _MAX_INPUT_LENGTH)


def _format_path(path: Sequence[str], *, is_abridged: bool) -> str:
    """Return the nodes of `path` joined by arrows, with consecutive visits to one node shown as a count."""
    labels = []
    for node, visits in groupby(path):
        visit_count = len(list(visits))
        labels.append(node if visit_count == 1 else f"{node} ×{visit_count}")
    if is_abridged and len(labels) > _MAX_PATH_NODES:
        end_length = _MAX_PATH_NODES // 2
        labels[end_length:-end_length] = [f"({len(labels) - _MAX_PATH_NODES:,} more)"]
    return " → ".join(labels)


def _build_step_row(step: Step) -> list[object]:
    outcome = step.outcome if step.kind in ("step", "decision") else step.kind
    result = ""
    if step.data is not None:
        is_verdict = isinstance(step.data, dict) and {"judged", "reason"} <= step.data.keys()
        result = format_inline_value(step.data["reason"] if is_verdict else step.data, _MAX_STEP_RESULT_LENGTH)
    return [step.place, format_status(outcome), format_duration(step.ended - step.started), result]


def print_call(call: Call) -> None:
    """Print the prompt and the reply of one model call."""
    if call.reused:
        duration = "reused"
    elif call.ended is None:
        duration = "no reply recorded"
    else:
        duration = format_duration(call.ended - call.started)
    tokens = f"{call.input_tokens:,} in, {call.output_tokens:,} out"
    subtitle = " · ".join([call.model, tokens, format_cost(call.cost), duration])
    print_result("\n", make_text(call.place, "bold"), "  ", make_text(subtitle, "dim"))
    fields: list[Field] = [("System", call.system)]
    for message in call.messages:
        content = "\n".join(part if isinstance(part, str) else "(a file)" for part in message["parts"])
        fields.append((message["role"].capitalize(), content))
    fields.append(("Reply", call.reply))
    if call.category:
        fields.append(("Error", make_text(f"{call.category}: {call.error}", "red")))
    print_fields(fields, indent=2)


def print_stats(stats: Stats) -> None:
    """Print the totals, then a table of usage by node and a table of usage by model."""
    status_counts = [Text.assemble(f"{count:,} ", format_status(status)) for status, count in stats.runs.items()]
    total = make_text(pluralize(sum(stats.runs.values()), "run"), "bold")
    print_result(total, ": " if status_counts else "", Text(", ").join(status_counts))
    if stats.models:
        spend = format_spend(sum(usage.calls for usage in stats.models), stats.known_cost, stats.unpriced_calls)
        if stats.cost_per_done_run:
            spend += f"; {format_cost(stats.cost_per_done_run)} for each run that is done"
        print_result(spend)
    if stats.nodes:
        print_result()
        _print_node_usage(stats.nodes)
    if stats.models:
        print_result()
        print_table(["Model", *_USAGE_HEADERS], ([usage.name, *_build_usage_cells(usage)] for usage in stats.models))
        if any(usage.rejections for usage in stats.models):
            print_note("\nFor a model, Rejected counts its outputs that a gate rejected.", style="dim")


def _print_node_usage(node_usages: Sequence[Usage]) -> None:
    # Each name is `graph/node`. The graph is omitted if all nodes share it.
    has_one_graph = len({usage.name.partition("/")[0] for usage in node_usages}) == 1
    rows = [
        [usage.name.partition("/")[2] if has_one_graph else usage.name, f"{usage.steps:,}", *_build_usage_cells(usage)]
        for usage in node_usages
    ]
    print_table(["Node", ">Steps", *_USAGE_HEADERS], rows)


def _build_usage_cells(usage: Usage) -> list[str]:
    spend_cells = ["", "", ""]
    if usage.calls:
        spend_cells = [f"{usage.calls:,}", f"{usage.input_tokens + usage.output_tokens:,}", _format_cost_cell(usage)]
    error_counts = usage.errors | ({"failed": usage.failures} if usage.failures else {})
    return [
        *spend_cells,
        format_duration(usage.seconds),
        f"{usage.rejections:,}" if usage.rejections else "",
        ", ".join(f"{count:,} {category}" for category, count in error_counts.items()),
    ]
