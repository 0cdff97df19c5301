"""The built-in scorers, and the adapters that use a function or a gate as a scorer."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from gatewright._text import format_exception
from gatewright.errors import UsageError
from gatewright.evals.gate_harness import GateHarness
from gatewright.evals.rendering.excerpts import format_excerpt
from gatewright.evals.runner import EvaluationRunner
from gatewright.evals.scoring.matching import MATCHERS, Matcher
from gatewright.evals.scoring.samples import PASS, Sample, Score
from gatewright.evals.trials import Trial
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.introspection import inspect_function
from gatewright.graph.verdicts import Accept, Reject, Unsure
from gatewright.redaction import redact_environment_secrets

type ScorerSpec = str | Callable[..., Any] | BaseNode
"""The name of a built-in scorer, a function, or a gate."""

_ARGUMENT_GETTERS: dict[str, Callable[[Sample], Any]] = {
    "input": lambda sample: sample.case.input,
    "output": lambda sample: sample.output,
    "expected": lambda sample: sample.case.expected,
    "row": lambda sample: sample.case.row,
    "run": lambda sample: sample.trial.run,
}


class Scorer(Protocol):
    """Scores all the samples of an evaluation in one call."""

    name: str

    def score_samples(self, runner: EvaluationRunner, samples: Sequence[Sample]) -> list[Score | None]:
        """Return a score for each sample, or None where the scorer does not apply to the sample."""


@dataclass
class SampleScorer:
    """A scorer that calls `score_sample` on each sample independently."""

    name: str
    score_sample: Callable[[Sample], Score | None]

    def score_samples(self, runner: EvaluationRunner, samples: Sequence[Sample]) -> list[Score | None]:
        return [self.score_sample(sample) for sample in samples]


class FunctionScorer:
    """A scorer that calls a user's function with the arguments that its parameters name."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        self._function = function
        self._parameter_names = []
        for parameter in inspect_function(function).parameters.values():
            is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if parameter.name in _ARGUMENT_GETTERS:
                self._parameter_names.append(parameter.name)
            elif parameter.default is parameter.empty and not is_variadic:
                raise UsageError(
                    f"The scorer {self.name} has the unknown parameter {parameter.name!r}.",
                    code="unknown_scorer_parameter",
                    hint=f"Use any of these names: {', '.join(_ARGUMENT_GETTERS)}.",
                )

    def score_samples(self, runner: EvaluationRunner, samples: Sequence[Sample]) -> list[Score | None]:
        return [self._score_sample(sample) for sample in samples]

    def _score_sample(self, sample: Sample) -> Score | None:
        if "output" in self._parameter_names and not sample.has_result:
            return _score_missing_output(sample)
        if sample.is_held:
            return None if sample.status == sample.case.expected_status else sample.score_missing("end")
        try:
            result = self._call_function(sample)
        except AssertionError as error:
            return Score(False, self.name, format_exception(error))
        except Exception as error:
            return Score(None, "scorer error", f"{self.name} raised {format_exception(error)}")
        if isinstance(result, Accept | Reject | Unsure):
            return _score_verdict(self.name, result.outcome, result.reason)
        if type(result).__name__ == "bool":  # The name also matches NumPy's bool.
            return PASS if result else Score(False, self.name, f"{self.name} returned False.")
        if result is None:
            return Score(None, "unsure", f"{self.name} returned None.")
        return Score(
            None, "scorer error", f"{self.name} returned {result!r:.80}. Return True, False, None or a verdict."
        )

    def _call_function(self, sample: Sample) -> Any:
        result = self._function(**{name: _ARGUMENT_GETTERS[name](sample) for name in self._parameter_names})
        if not inspect.iscoroutine(result):
            return result
        # The calling thread may already run an event loop, as in a notebook.
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(asyncio.run, result).result()


class GateScorer:
    """A scorer that runs a gate, such as a judge, on each output. Its calls are recorded, so it can resume.

    Attributes:
        name: The name of the gate.
        row_contracts: The contracts that the gate reads from the row, and whether each is required.
    """

    def __init__(self, gate: BaseNode, graph: Graph[Any, Any]) -> None:
        self.name = gate.name
        self._graph = graph
        self._harness = GateHarness(gate, graph.name)
        subject = next(iter(self._harness.contracts))
        if subject is not graph.output:
            raise UsageError(
                f"The scorer {gate.name} judges {subject.name}, but the output of {graph.name} is {graph.output}.",
                code="scorer_type_mismatch",
                hint="Use a gate whose first parameter has the graph's output type.",
            )
        self.row_contracts = {
            contract: is_required
            for contract, is_required in self._harness.contracts.items()
            if contract not in (graph.input, graph.output)
        }

    def score_samples(self, runner: EvaluationRunner, samples: Sequence[Sample]) -> list[Score | None]:
        inputs = [self._build_input(sample) for sample in samples if sample.has_result]
        trials = iter(runner.run_once(self._harness.graph, inputs))
        return [
            self._score_trial(next(trials)) if sample.has_result else _score_missing_output(sample)
            for sample in samples
        ]

    def _build_input(self, sample: Sample) -> Any:
        assert self._graph.input is not None
        assert self._graph.output is not None
        run_values = {self._graph.input: sample.case.input, self._graph.output: sample.output}
        return self._harness.build_input(sample.case.scorer_inputs | run_values)

    def _score_trial(self, trial: Trial) -> Score:
        if verdict := self._harness.get_verdict(trial):
            return _score_verdict(self.name, verdict.outcome, verdict.reason)
        kind = "no verdict" if trial.is_finished else trial.run.status
        return Score(None, kind, f"{self.name}: {trial.run.reason}")


def build_scorer(spec: ScorerSpec, graph: Graph[Any, Any]) -> Scorer:
    """Return the scorer that `spec` names or implements, for the runs of `graph`."""
    if isinstance(spec, BaseNode):
        return GateScorer(spec, graph)
    if callable(spec):
        return FunctionScorer(spec)
    if spec == "done":
        return SampleScorer(spec, _score_completion)
    if spec not in MATCHERS:
        raise UsageError(
            f"Unknown scorer {spec!r}. The built-in scorers are {', '.join(MATCHERS)}, done.",
            code="scorer_not_found",
            hint="Pass one of those names, a function or a gate.",
        )
    return SampleScorer(spec, partial(_score_fields, MATCHERS[spec]))


def _score_path(sample: Sample) -> Score | None:
    """Compare the outcomes, the visited nodes and the status of the run with those that the case expects."""
    case = sample.case
    for node_name, expected_outcome in case.expected_outcomes.items():
        outcome = sample.get_outcome(node_name)
        if not outcome:
            return sample.score_missing(f"step of {node_name}")
        if outcome != expected_outcome:
            return Score(False, "wrong route", f"{node_name} returned {outcome}, expected {expected_outcome}.")
    if case.expected_node and not any(case.expected_node in step.node.split("/") for step in sample.steps):
        score = sample.score_missing(case.expected_node)
        if score.passed is None:
            return score
        return Score(False, "wrong route", f"The run did not reach {case.expected_node}.")
    if case.expected_status and case.expected_status != sample.status:
        if sample.status == "held":
            return sample.score_missing("end")
        return Score(False, "wrong status", f"The status is {sample.status}, expected {case.expected_status}.")
    return PASS if case.expected_outcomes or case.expected_node or case.expected_status else None


PATH_SCORER = SampleScorer("path", _score_path)


def _score_completion(sample: Sample) -> Score:
    return PASS if sample.status == (sample.case.expected_status or "done") else sample.score_missing("end")


def _score_fields(is_match: Matcher, sample: Sample) -> Score | None:
    if not sample.case.expected_fields:
        return None
    if not sample.has_result:
        return sample.score_missing("output")
    for name, expected in sample.case.expected_fields.items():
        actual = sample.get_field(name)
        if not is_match(actual, expected):
            reason = f"{name} is {format_excerpt(actual)!r}, expected {format_excerpt(expected)!r}."
            return Score(False, f"wrong {name}", reason)
    return PASS


def _score_missing_output(sample: Sample) -> Score | None:
    return None if sample.has_expected_early_exit else sample.score_missing("output")


def _score_verdict(scorer_name: str, outcome: str, reason: str) -> Score:
    if outcome == "accept":
        return PASS
    reason = reason and redact_environment_secrets(reason)
    return Score(False, scorer_name, reason) if outcome == "reject" else Score(None, "unsure", reason)
