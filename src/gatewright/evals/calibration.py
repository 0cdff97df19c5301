"""`calibrate`: the error rates of a gate on labelled rows."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from gatewright.engine.engine import Engine
from gatewright.engine.results import GateResult
from gatewright.errors import UsageError
from gatewright.evals.datasets.dataset import CaseSource, Dataset, open_dataset, remove_extra_fields, require_usable_row
from gatewright.evals.datasets.labels import find_label_column, parse_label, validate_accept_labels
from gatewright.evals.gate_harness import GateHarness
from gatewright.evals.rendering.excerpts import format_excerpt, format_fields
from gatewright.evals.reports import Calibration, CalibrationResult
from gatewright.evals.runner import EvaluationRunner, TrialOptions
from gatewright.evals.statistics.rates import Rate, compute_rate
from gatewright.evals.statistics.thresholds import Thresholds, choose_thresholds, validate_error_limits
from gatewright.evals.storage import save_report
from gatewright.evals.trials import Trial, summarize_usage
from gatewright.graph.contracts import Contract
from gatewright.graph.nodes.base import BaseNode

MAX_WORST_MISTAKES = 10
"""The number of false passes, and of false rejects, in `Calibration.worst`."""


@dataclass
class _LabelledItem:
    """A row of the label file, with the trials and the verdicts of the gate on it."""

    line: int
    values: dict[Contract, Any]
    error: str | None
    label: bool | None = None
    trials: list[Trial] = field(default_factory=list)
    verdicts: list[GateResult] = field(default_factory=list)


def calibrate(
    engine: Engine,
    gate: BaseNode,
    cases: CaseSource,
    *,
    label: str = "label",
    accept_labels: Collection[str] = (),
    max_false_pass: float | None = None,
    max_false_reject: float | None = None,
    **options: Unpack[TrialOptions],
) -> Calibration:
    """Run `gate` on each row of `cases` and compare its verdicts with the labels.

    Repeating the call resumes an unfinished calibration.

    Args:
        engine: The engine that executes and records the runs.
        gate: A gate, a judge or a panel. It cannot be a review.
        cases: The path of a file of labelled rows, `"-"` for standard input, a list of dicts or a data frame.
        label: The column that is true where the gate should accept.
        accept_labels: The labels that mean accept, if the labels are not true and false. Other labels mean reject.
        max_false_pass: If set, also choose score thresholds that bound the false pass rate at this value.
        max_false_reject: The bound on the false reject rate. Defaults to `max_false_pass`, and requires it.
        **options: `repeats`, `concurrency`, `budget`, `run_budget`, `fresh`, `read` and `follow`. See `TrialOptions`.

    Returns:
        The report. A finished report is also saved in the engine's store.

    Raises:
        UsageError: An argument is invalid, `cases` has no usable row, or thresholds are requested for a gate that
            gives no score.
    """
    validate_error_limits(max_false_pass, max_false_reject)
    runner = EvaluationRunner(engine, options)
    harness = GateHarness(gate, "labels")
    accept_labels = [accept_labels] if isinstance(accept_labels, str) else accept_labels
    with open_dataset(cases, options.get("read")) as dataset:
        items = _read_items(dataset, harness, label, accept_labels)
    valid_items = [item for item in items if not item.error]
    trials_by_item = runner.run_repeats(harness.graph, [harness.build_input(item.values) for item in valid_items])
    for item, trials in zip(valid_items, trials_by_item, strict=True):
        item.trials = trials
        item.verdicts = [verdict for verdict in map(harness.get_verdict, trials) if verdict is not None]
    results = list(_build_results(items, harness, runner.repeats))
    unscored_count = sum(result.outcome is None for result in results)
    thresholds = None
    if max_false_pass is not None and not runner.unfinished_reason:
        thresholds = _choose_item_thresholds(items, max_false_pass, max_false_reject)
    report = Calibration(
        name=gate.name,
        file=dataset.name,
        models=runner.model_names,
        cases=len(items),
        repeats=runner.repeats,
        unfinished=runner.unfinished_reason,
        errors=unscored_count,
        n=len(results),
        unscored=unscored_count,
        false_pass=_compute_outcome_rate("accept", [item for item in items if item.label is False]),
        false_reject=_compute_outcome_rate("reject", [item for item in items if item.label]),
        unsure=_compute_outcome_rate("unsure", items),
        agreement=_compute_agreement(items),
        thresholds=thresholds,
        worst=[*_find_worst_mistakes(results, label=False), *_find_worst_mistakes(results, label=True)],
        usage=summarize_usage(trial for item in items for trial in item.trials),
        results=results,
    )
    return save_report(engine, report)


def _read_items(
    dataset: Dataset, harness: GateHarness, label: str, accept_labels: Collection[str]
) -> list[_LabelledItem]:
    subject, *extra_contracts = harness.contracts
    rows = dataset.read_values(subject, container_columns=("value", "input"))
    items = [_LabelledItem(row.line, {subject: row.value}, row.error) for row in rows]
    for index, contract in enumerate(extra_contracts):
        earlier_contracts = [subject, *extra_contracts[:index]]
        values = dataset.read_extra_values(contract, earlier_contracts, is_required=harness.contracts[contract])
        for item, (value, error) in zip(items, values, strict=True):
            item.values[contract] = value
            item.error = item.error or error
    dataset.require_map_used()
    label_column = find_label_column(dataset, label)
    validate_accept_labels(accept_labels, [row.columns.get(label_column) for row in rows], dataset.name)
    for item, row in zip(items, rows, strict=True):
        for value in item.values.values():
            remove_extra_fields(value, [label_column])
        try:
            item.label = parse_label(row.columns.get(label_column), accept_labels)
        except ValueError as label_error:
            item.error = item.error or f"{row.where}: {label_error}"
    require_usable_row([item.error for item in items])
    return items


def _build_results(items: Sequence[_LabelledItem], harness: GateHarness, repeats: int) -> Iterator[CalibrationResult]:
    for case_number, item in enumerate(items, 1):
        case_fields: dict[str, Any] = {
            "case": case_number,
            "line": item.line,
            "label": item.label,
            "value": "\n".join(format_fields(value) for value in item.values.values() if value is not None),
        }
        if item.error:
            for repeat in range(1, repeats + 1):
                yield CalibrationResult(**case_fields, repeat=repeat, reason=item.error)
        for repeat, trial in enumerate(item.trials, 1):
            verdict = harness.get_verdict(trial)
            reason = format_excerpt(verdict.reason if verdict else trial.run.reason or "")
            result = CalibrationResult(**case_fields, repeat=repeat, run=trial.run.reference, reason=reason)
            if verdict:
                result.outcome = verdict.outcome
                result.score = verdict.score if verdict.score is not None and math.isfinite(verdict.score) else None
            yield result


def _compute_outcome_rate(outcome: str, items: Sequence[_LabelledItem]) -> Rate:
    return compute_rate([verdict.outcome == outcome for verdict in item.verdicts] for item in items)


def _compute_agreement(items: Sequence[_LabelledItem]) -> Rate | None:
    """Return the fraction of the items with several verdicts whose verdicts all have the same outcome."""
    outcome_sets = [{verdict.outcome for verdict in item.verdicts} for item in items if len(item.verdicts) > 1]
    return compute_rate([len(outcomes) == 1] for outcomes in outcome_sets) if outcome_sets else None


def _choose_item_thresholds(
    items: Sequence[_LabelledItem], max_false_pass: float, max_false_reject: float | None
) -> Thresholds:
    # Only the first verdict on each item is used, because the guarantee requires independent scores.
    labelled_scores = [(item.verdicts[0].score, bool(item.label)) for item in items if item.verdicts]
    if labelled_scores and all(score is None for score, _ in labelled_scores):
        raise UsageError(
            "Thresholds require scores, and no verdict of the gate has a score.",
            code="gate_has_no_score",
            hint="Return a score with each verdict, such as gw.Accept(score=0.9), or omit max_false_pass.",
        )
    return choose_thresholds(labelled_scores, max_false_pass, max_false_reject)


def _find_worst_mistakes(results: Sequence[CalibrationResult], *, label: bool) -> list[CalibrationResult]:
    """Return the worst wrong verdict on each item that has `label`, ordered by confidence and then by frequency."""
    wrong_outcome = "reject" if label else "accept"
    mistakes = [result for result in results if result.label is label and result.outcome == wrong_outcome]
    mistake_counts = Counter(mistake.case for mistake in mistakes)

    def get_sort_key(mistake: CalibrationResult) -> tuple[bool, float, int]:
        # The most confident false reject has the lowest score, and the most confident false pass has the highest.
        score = mistake.score or 0
        return mistake.score is None, score if label else -score, -mistake_counts[mistake.case]

    worst_by_case: dict[int, CalibrationResult] = {}
    for mistake in sorted(mistakes, key=get_sort_key):
        worst_by_case.setdefault(mistake.case, mistake)
    return list(worst_by_case.values())[:MAX_WORST_MISTAKES]
