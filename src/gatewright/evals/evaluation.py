"""`evaluate`: the pass rate of a graph on a golden file."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from gatewright.engine.engine import Engine
from gatewright.evals.datasets.cases import read_cases
from gatewright.evals.datasets.dataset import CaseSource, open_dataset
from gatewright.evals.datasets.expectations import ExpectationReader
from gatewright.evals.measurement import measure_graph, prepare_cases, validate_pass_rate
from gatewright.evals.reports import Evaluation
from gatewright.evals.runner import EvaluationRunner, TrialOptions
from gatewright.evals.sandbox import ReviewPolicy, Sandbox, StandIns, validate_stand_in_names
from gatewright.evals.scoring.matching import MATCHERS
from gatewright.evals.scoring.scorers import PATH_SCORER, ScorerSpec, build_scorer
from gatewright.evals.storage import save_report
from gatewright.graph.graph import Graph


def evaluate(
    engine: Engine,
    graph: Graph[Any, Any],
    golden: CaseSource,
    *,
    scorers: Sequence[ScorerSpec] = (),
    expect: Mapping[str, str] | None = None,
    pass_rate: float | None = None,
    reviews: ReviewPolicy = "hold",
    stand_ins: StandIns | None = None,
    **options: Unpack[TrialOptions],
) -> Evaluation:
    """Run `graph` on each row of `golden` and score the runs.

    No effect runs and no review is opened. Repeating the call resumes an unfinished evaluation.

    Args:
        engine: The engine that executes and records the runs.
        graph: The graph to evaluate.
        golden: The path of a file of cases, `"-"` for standard input, a list of dicts or a data frame.
        scorers: Names of built-in scorers, functions or gates. Defaults to `["exact"]`.
        expect: The column that holds each expected value, by name, if it is not `expected_<name>`.
        pass_rate: The target pass rate, from 0 to 1.
        reviews: `"hold"` ends a case at a review. `"accept"` and `"reject"` assume that decision.
        stand_ins: The function to run in place of an effect, by the name of the effect.
        **options: `repeats`, `concurrency`, `budget`, `run_budget`, `fresh`, `read` and `follow`. See `TrialOptions`.

    Returns:
        The report. A finished report is also saved in the engine's store.

    Raises:
        UsageError: An argument is invalid, or `golden` has no usable row or no expected values.
        GraphError: `graph` fails its checks.
    """
    validate_pass_rate(pass_rate)
    runner = EvaluationRunner(engine, options)
    sandbox = Sandbox(engine, graph, getattr(graph, "name", ""), reviews, stand_ins or {})
    validate_stand_in_names(stand_ins or {}, [graph])
    scorer_specs = [scorers] if isinstance(scorers, str) else scorers or ["exact"]
    all_scorers = [PATH_SCORER, *(build_scorer(spec, graph) for spec in scorer_specs)]
    with open_dataset(golden, options.get("read")) as dataset:
        cases = read_cases(dataset, graph)
        expectations = ExpectationReader(dataset, graph, cases, expect or {})
        if all(spec in MATCHERS for spec in scorer_specs):
            expectations.require_expected_columns()
        expectations.populate_cases()
        prepare_cases(dataset, graph, cases, all_scorers)
    report, _ = measure_graph(runner, sandbox, dataset.name, cases, all_scorers, pass_rate)
    return save_report(engine, report)
