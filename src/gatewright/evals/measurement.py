"""The steps that `evaluate` and `ladder` share: run a graph on its cases, score the runs and build the report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Literal

from gatewright.errors import UsageError
from gatewright.evals.datasets.cases import Case
from gatewright.evals.datasets.dataset import Dataset, require_usable_row
from gatewright.evals.rendering.excerpts import format_excerpt, format_fields
from gatewright.evals.reports import CaseResult, Evaluation, group_passes_by_case
from gatewright.evals.runner import EvaluationRunner
from gatewright.evals.sandbox import Sandbox
from gatewright.evals.scoring.confusion import build_confusion_matrices
from gatewright.evals.scoring.samples import Sample, Score
from gatewright.evals.scoring.scorers import GateScorer, Scorer
from gatewright.evals.statistics.rates import Rate, compute_rate
from gatewright.evals.trials import Trial, summarize_usage
from gatewright.graph.graph import Graph
from gatewright.types import OUTAGE_CATEGORIES

_MAX_REASON_LENGTH = 1000
_ERROR_KINDS = ("bad row", "scorer error", "no verdict")
# The order is the precedence: one failed score fails a run, and otherwise one undecided score leaves it unscored.
_OUTCOMES: dict[bool | None, Literal["pass", "fail", "unscored"]] = {False: "fail", None: "unscored", True: "pass"}


def validate_pass_rate(pass_rate: float | None) -> None:
    if pass_rate is not None and not 0 <= pass_rate <= 1:
        raise UsageError(f"pass_rate must be from 0 to 1, such as 0.9, got {pass_rate:g}.", code="invalid_pass_rate")


def prepare_cases(dataset: Dataset, graph: Graph[Any, Any], cases: list[Case], scorers: Sequence[Scorer]) -> None:
    """Read the values that gate scorers need into `cases`, then validate the column map and the rows.

    Call this after every other read of `dataset` for `graph`.
    """
    assert graph.input is not None
    for scorer in scorers:
        if not isinstance(scorer, GateScorer):
            continue
        for contract, is_required in scorer.row_contracts.items():
            values = dataset.read_extra_values(contract, [graph.input], is_required=is_required)
            for case, (value, error) in zip(cases, values, strict=True):
                case.scorer_inputs[contract] = value
                case.error = case.error or error
    dataset.require_map_used()
    require_usable_row([case.error for case in cases])


def measure_graph(
    runner: EvaluationRunner,
    sandbox: Sandbox,
    dataset_name: str,
    cases: list[Case],
    scorers: Sequence[Scorer],
    target: float | None,
) -> tuple[Evaluation, list[list[Sample]]]:
    """Run and score `cases`. Return the report, and the samples of each valid case."""
    valid_cases = [case for case in cases if not case.error]
    trials_by_case = runner.run_repeats(sandbox.graph, [case.input for case in valid_cases])
    samples_by_case = [
        [_build_sample(sandbox, case, trial) for trial in trials]
        for case, trials in zip(valid_cases, trials_by_case, strict=True)
    ]
    scorer_rates = _apply_scorers(runner, scorers, samples_by_case)
    samples = list(chain.from_iterable(samples_by_case))
    results = list(_build_results(cases, samples_by_case, runner.repeats))
    passes_by_case = group_passes_by_case(results)
    rate = compute_rate(passes_by_case)
    error_count = sum(result.kind in _ERROR_KINDS for result in results)
    error_count += sum(sample.has_unexpected_failure for sample in samples)
    report = Evaluation(
        name=sandbox.name,
        file=dataset_name,
        models=runner.model_names,
        cases=len(cases),
        repeats=runner.repeats,
        unfinished=runner.unfinished_reason,
        errors=error_count,
        n=len(results),
        passed=rate.count,
        failed=rate.of - rate.count,
        unscored=len(results) - rate.of,
        scored=rate.of,
        pass_rate=rate.rate,
        low=rate.low,
        high=rate.high,
        target=target,
        meets_target=None if target is None else rate.count / len(results) >= target,
        unsteady=sum(len(set(passes)) > 1 for passes in passes_by_case),
        scorers=scorer_rates,
        failures=_count_by_kind(results, "fail"),
        unscored_by=_count_by_kind(results, "unscored"),
        confusion=build_confusion_matrices([sample for sample in samples if sample.trial.is_finished]),
        stood_in=sandbox.replacements,
        usage=summarize_usage(sample.trial for sample in samples),
        results=results,
    )
    return report, samples_by_case


def _build_sample(sandbox: Sandbox, case: Case, trial: Trial) -> Sample:
    hold = sandbox.find_hold(trial)
    if hold is None:
        return Sample(case, trial, trial.run.status, trial.steps)
    return Sample(case, trial, hold.status, trial.steps[: hold.step_index + 1])


def _apply_scorers(
    runner: EvaluationRunner, scorers: Sequence[Scorer], samples_by_case: list[list[Sample]]
) -> dict[str, Rate]:
    """Add the score of each scorer to `Sample.scores`, and return the pass rate of each scorer that gave a score."""
    # The samples are ordered by repeat, so that a judge's stored verdicts keep their samples when repeats are added.
    samples_by_repeat = zip(*samples_by_case, strict=True)
    samples = [sample for sample in chain.from_iterable(samples_by_repeat) if _score_aborted_run(sample) is None]
    rates = {}
    for index, scorer in enumerate(scorers):
        is_duplicate_name = any(earlier_scorer.name == scorer.name for earlier_scorer in scorers[:index])
        name = f"{scorer.name} ({index})" if is_duplicate_name else scorer.name
        for sample, score in zip(samples, scorer.score_samples(runner, samples), strict=True):
            if score is not None:
                sample.scores[name] = score
        if any(name in sample.scores for sample in samples):
            rates[name] = compute_rate(_get_passes(name, case_samples) for case_samples in samples_by_case)
    return rates


def _get_passes(scorer_name: str, samples: list[Sample]) -> list[bool]:
    scores = (sample.scores.get(scorer_name) for sample in samples)
    return [score.passed for score in scores if score is not None and score.passed is not None]


def _score_aborted_run(sample: Sample) -> Score | None:
    """Return the score of a run that is unfinished or failed unexpectedly, or None if the scorers must decide."""
    trial = sample.trial
    reason = trial.run.reason or ""
    if not trial.is_finished:
        return Score(None, trial.run.status, reason)
    if not sample.has_unexpected_failure:
        return None
    # A provider outage is no evidence about the graph. Every other failure counts against the graph.
    is_outage = trial.failure_category in OUTAGE_CATEGORIES
    return Score(None if is_outage else False, trial.failure_category, reason)


def _get_overall_score(sample: Sample) -> Score:
    precedence = list(_OUTCOMES)
    return _score_aborted_run(sample) or min(
        sample.scores.values(),
        key=lambda score: precedence.index(score.passed),
        default=Score(None, "nothing expected", "The row has no expected value."),
    )


def _build_results(cases: list[Case], samples_by_case: list[list[Sample]], repeats: int) -> Iterator[CaseResult]:
    """Yield a result for each repeat of each case. `samples_by_case` has an item only for each valid case."""
    remaining_samples = iter(samples_by_case)
    for case_number, case in enumerate(cases, 1):
        case_fields: dict[str, Any] = {
            "case": case_number,
            "line": case.line,
            "input": format_fields(case.input or case.row),
        }
        if case.error:
            for repeat in range(1, repeats + 1):
                yield CaseResult(**case_fields, repeat=repeat, outcome="unscored", kind="bad row", reason=case.error)
            continue
        for repeat, sample in enumerate(next(remaining_samples), 1):
            score = _get_overall_score(sample)
            yield CaseResult(
                **case_fields,
                repeat=repeat,
                outcome=_OUTCOMES[score.passed],
                kind=score.kind,
                reason=format_excerpt(score.reason, _MAX_REASON_LENGTH),
                output="" if sample.output is None else format_fields(sample.output),
                run=sample.trial.run.reference,
            )


def _count_by_kind(results: list[CaseResult], outcome: str) -> dict[str, int]:
    return dict(Counter(result.kind for result in results if result.outcome == outcome).most_common())
