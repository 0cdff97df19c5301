"""`ladder`: evaluates graphs in order of autonomy, and selects the lowest rung that meets a pass rate."""

import os
from collections.abc import Sequence
from typing import Any, Unpack

from gatewright.engine.engine import Engine
from gatewright.errors import UsageError
from gatewright.evals.datasets.cases import Case, read_cases
from gatewright.evals.datasets.dataset import CaseSource, Dataset, open_dataset
from gatewright.evals.datasets.questions import read_expected_answers
from gatewright.evals.measurement import measure_graph, prepare_cases, validate_pass_rate
from gatewright.evals.reports import Evaluation, Ladder, Rung, group_passes_by_case
from gatewright.evals.runner import EvaluationRunner, TrialOptions
from gatewright.evals.sandbox import ReviewPolicy, Sandbox, StandIns, validate_stand_in_names
from gatewright.evals.scoring.answers import build_answer_scorers
from gatewright.evals.scoring.samples import Sample
from gatewright.evals.scoring.scorers import Scorer, ScorerSpec, build_scorer
from gatewright.evals.statistics.rates import compute_paired_difference, compute_rate, estimate_required_cases
from gatewright.evals.storage import save_report
from gatewright.graph.graph import Graph
from gatewright.patterns.retrieval import Retriever
from gatewright.patterns.rungs import reflection_changed
from gatewright.patterns.rungs import rungs as build_default_rungs

type RungSpec = str | Graph[Any, Any]
"""A graph, or the name of a built-in rung."""


def ladder(
    engine: Engine,
    golden: CaseSource,
    *,
    pass_rate: float,
    corpus: Retriever | str | os.PathLike[str] | None = None,
    rungs: Sequence[RungSpec] = (),
    scorers: Sequence[ScorerSpec] = (),
    reviews: ReviewPolicy = "hold",
    stand_ins: StandIns | None = None,
    **options: Unpack[TrialOptions],
) -> Ladder:
    """Evaluate each rung on the questions in `golden`, and select the lowest rung that meets `pass_rate`.

    No effect runs and no review is opened. Repeating the call resumes an unfinished comparison.

    Args:
        engine: The engine that executes and records the runs.
        golden: The path of a file of questions, `"-"` for standard input, a list of dicts or a data frame.
        pass_rate: The pass rate that a rung must reach, from 0 to 1.
        corpus: A retriever or the path of a corpus. The built-in rungs require it.
        rungs: Graphs or names of built-in rungs, lowest first. Defaults to the four built-in rungs.
        scorers: Scorers to apply in addition to the checks of refusal, answer text and citations.
        reviews: `"hold"` ends a case at a review. `"accept"` and `"reject"` assume that decision.
        stand_ins: The function to run in place of an effect, by the name of the effect.
        **options: `repeats`, `concurrency`, `budget`, `run_budget`, `fresh`, `read` and `follow`. See `TrialOptions`.

    Returns:
        The report. A finished report is also saved in the engine's store.

    Raises:
        UsageError: An argument is invalid, a graph has no answer text in its output, or `golden` has no usable row.
        GraphError: A graph fails its checks.
    """
    validate_pass_rate(pass_rate)
    runner = EvaluationRunner(engine, options)
    retriever = corpus if corpus is None or isinstance(corpus, Retriever) else Retriever.load(corpus)
    graphs = _resolve_rungs(rungs, retriever)
    sandboxes = [
        Sandbox(engine, graph, name, reviews, stand_ins or {})
        for graph, name in zip(graphs, _build_unique_names(graphs), strict=True)
    ]
    validate_stand_in_names(stand_ins or {}, graphs)
    with open_dataset(golden, options.get("read")) as dataset:
        cases_and_scorers = [_prepare_rung(dataset, graph, scorers, retriever) for graph in graphs]
    rung_reports: list[Rung] = []
    for graph, sandbox, (cases, rung_scorers) in zip(graphs, sandboxes, cases_and_scorers, strict=True):
        evaluation, samples_by_case = measure_graph(runner, sandbox, dataset.name, cases, rung_scorers, pass_rate)
        lower_rung = rung_reports[-1] if rung_reports else None
        rung_reports.append(_build_rung_report(graph, evaluation, samples_by_case, lower_rung))
    choice = None if runner.unfinished_reason else next((rung for rung in rung_reports if rung.meets_target), None)
    uncertain_rungs = _find_uncertain_rungs(rung_reports, choice, pass_rate)
    report = Ladder(
        name="ladder",
        file=dataset.name,
        models=runner.model_names,
        cases=dataset.row_count,
        repeats=runner.repeats,
        unfinished=runner.unfinished_reason,
        errors=sum(rung.errors for rung in rung_reports),
        target=pass_rate,
        rungs=rung_reports,
        choice=choice.name if choice else None,
        too_small=bool(uncertain_rungs),
        cases_needed=_estimate_cases_needed(uncertain_rungs, pass_rate, dataset.row_count),
    )
    return save_report(engine, report)


def _resolve_rungs(specs: Sequence[RungSpec], retriever: Retriever | None) -> list[Graph[Any, Any]]:
    names = [spec for spec in specs if isinstance(spec, str)]
    if retriever is None and (names or not specs):
        raise UsageError(
            "The built-in rungs require a corpus.",
            code="corpus_required",
            hint="Pass corpus=, or pass only your own graphs in rungs=.",
        )
    default_rungs = {} if retriever is None else {graph.name: graph for graph in build_default_rungs(retriever)}
    for name in names:
        if name not in default_rungs:
            raise UsageError(
                f"Unknown rung {name!r}. The built-in rungs are {', '.join(default_rungs)}.",
                code="rung_not_found",
                hint="Pass one of those names, or a gw.Graph.",
            )
    return [default_rungs[spec] if isinstance(spec, str) else spec for spec in specs or list(default_rungs)]


def _build_unique_names(graphs: Sequence[Graph[Any, Any]]) -> list[str]:
    """Return the names of `graphs`, with a position added to each duplicate so that no two rungs share runs."""
    names = [getattr(graph, "name", "") for graph in graphs]
    return [f"{name} ({index + 1})" if name in names[:index] else name for index, name in enumerate(names)]


def _prepare_rung(
    dataset: Dataset, graph: Graph[Any, Any], scorer_specs: Sequence[ScorerSpec], retriever: Retriever | None
) -> tuple[list[Case], list[Scorer]]:
    cases = read_cases(dataset, graph)
    scorers = build_answer_scorers(graph, retriever)
    read_expected_answers(dataset, cases, retriever)
    scorers += [build_scorer(spec, graph) for spec in scorer_specs]
    prepare_cases(dataset, graph, cases, scorers)
    return cases, scorers


def _build_rung_report(
    graph: Graph[Any, Any], evaluation: Evaluation, samples_by_case: list[list[Sample]], lower_rung: Rung | None
) -> Rung:
    difference = None
    if lower_rung is not None:
        difference = compute_paired_difference(
            group_passes_by_case(evaluation.results), group_passes_by_case(lower_rung.results)
        )
    unchanged_rate = compute_rate(map(_get_unchanged_flags, samples_by_case))
    return Rung(
        **dict(evaluation),
        difference=difference,
        refuses_early=graph.check().refuses_early,
        unchanged=unchanged_rate if unchanged_rate.of else None,
    )


def _get_unchanged_flags(samples: list[Sample]) -> list[bool]:
    """Return, for each sample that reflected on a draft, whether it returned that draft unchanged."""
    change_flags = (reflection_changed(sample.trial.run) for sample in samples)
    return [not has_changed for has_changed in change_flags if has_changed is not None]


def _find_uncertain_rungs(rungs: list[Rung], choice: Rung | None, target: float) -> list[Rung]:
    """Return the rungs, up to and including `choice`, whose true pass rate could be on the other side of `target`."""
    lower_rungs = rungs[: rungs.index(choice)] if choice else rungs
    uncertain_rungs = [rung for rung in lower_rungs if rung.high >= target]
    if choice and choice.low < target:
        uncertain_rungs.append(choice)
    return uncertain_rungs


def _estimate_cases_needed(uncertain_rungs: list[Rung], target: float, case_count: int) -> int | None:
    """Return the number of cases that would decide every uncertain rung, if it is known and exceeds `case_count`."""
    max_estimate = 0
    for rung in uncertain_rungs:
        estimate = None if rung.pass_rate is None else estimate_required_cases(rung.pass_rate, target)
        if estimate is None:
            return None
        max_estimate = max(max_estimate, estimate)
    return max_estimate if max_estimate > case_count else None
