"""Runs a graph once for every combination of its gates' outcomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gatewright.engine.engine import Engine
from gatewright.engine.execution.interception import InterceptedResult, InterceptedStep, StepInterceptor
from gatewright.engine.results import Run
from gatewright.errors import UsageError
from gatewright.step_path import StepPath
from gatewright.testing.assertions import describe_run
from gatewright.testing.clock import FakeClock
from gatewright.testing.coverage import AnyGraph, EdgeCoverage
from gatewright.testing.placeholders import build_placeholder, placeholder_reply
from gatewright.testing.scripted import ScriptedModel


@dataclass(frozen=True)
class ForcedPath:
    """One run of `walk_paths`.

    Attributes:
        forced: The outcome at each gate, by step path: `check#2` is the second visit to `check`.
        run: The run with those outcomes.
        effects: The labels of the effects that it reached, in order.
    """

    forced: dict[str, str]
    run: Run[Any]
    effects: list[str]


@dataclass(frozen=True)
class PathReport:
    """The result of `walk_paths`. Iterating over it yields `paths`.

    Attributes:
        paths: One for each combination of outcomes.
        untaken: The edges that no path took. Those of routers and of `on_failure` need other inputs.
    """

    paths: list[ForcedPath]
    untaken: list[str]

    def __iter__(self) -> Iterator[ForcedPath]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


def walk_paths(
    graph: AnyGraph,
    value: Any,
    *,
    answers: Mapping[str, Any] | None = None,
    resources: Any = None,
    run_effects: bool = False,
    limit: int = 1000,
) -> PathReport:
    """Run one input under every combination of outcomes of the gates, judges and reviews. Models return placeholders.

    Args:
        graph: The graph to run.
        value: Its input.
        answers: By node name, a reply, a function from the request to a reply, or an effect's result, for where a
            placeholder is not good enough.
        resources: As for `Engine`.
        run_effects: Whether effects execute. By default they are skipped.
        limit: The maximum number of paths.

    Raises:
        AssertionError: A run fails.
        UsageError: `answers` names no node (`unknown_node`), or there are more paths than `limit` (`too_many_paths`).
    """
    __tracebackhide__ = True
    answers = answers or {}
    nodes = list(graph.iterate_descendants())
    if unknown_names := {name.rpartition("/")[2] for name in answers} - {node.name for node in nodes}:
        raise UsageError(f"answers names {min(unknown_names)}, which is no node of {graph.name}.", code="unknown_node")
    scripts = {name: reply if callable(reply) else lambda _, reply=reply: reply for name, reply in answers.items()}
    model = ScriptedModel(placeholder_reply, by_node=scripts)
    models = {node.role: model for node in nodes if node.role}
    paths: list[ForcedPath] = []
    pending_outcomes: list[dict[str, str]] = [{}]
    with EdgeCoverage() as coverage:
        while pending_outcomes:
            if len(paths) + len(pending_outcomes) > limit:
                raise UsageError(
                    f"{graph.name} has more than {limit:,} paths.",
                    code="too_many_paths",
                    hint="Walk the graphs inside it one by one, or raise limit.",
                )
            forcer = _OutcomeForcer(pending_outcomes.pop(), answers, run_effects)
            with Engine(None, models=models, resources=resources, clock=FakeClock(), interceptor=forcer) as engine:
                run = engine.run(graph, value)
            # A gate that is forced to reject in an unbounded cycle is meant to end at max_steps.
            if run.status not in ("done", "stopped") and run.reason_code != "max_steps":
                outcomes = ", ".join(f"{path} {outcome}" for path, outcome in forcer.outcomes.items()) or "nothing"
                raise AssertionError(
                    f"A path of {graph.name} fails.\n  Forced:   {outcomes}\n{describe_run(run)}\n"
                    "If the node relies on what a forced gate checks, give the gate a valid value with answers=."
                )
            paths.append(ForcedPath(forcer.outcomes, run, forcer.effects))
            pending_outcomes += reversed(forcer.alternatives)
    return PathReport(paths, coverage.untaken(graph))


class _OutcomeForcer(StepInterceptor):
    """Forces the outcomes of one run. A step that is not in `outcomes` takes its first, and adds `alternatives`."""

    def __init__(self, outcomes: dict[str, str], answers: Mapping[str, Any], run_effects: bool) -> None:
        self.outcomes = outcomes
        self.alternatives: list[dict[str, str]] = []
        self.effects: list[str] = []
        self._answers = answers
        self._run_effects = run_effects

    def intercept_step(self, step: InterceptedStep) -> InterceptedResult | None:
        if step.node.kind == "gate":
            outcome = self._choose_outcome(step)
            return step.build_verdict(outcome, f"Forced to {outcome} by walk_paths.")
        if step.node.kind == "effect":
            self.effects.append(step.label)
            return None if self._run_effects else self._skip_effect(step)
        return None

    def _choose_outcome(self, step: InterceptedStep) -> str:
        # The first item of a fan-out is forced alone and the others together, or each item would double the paths.
        segments = (
            segment._replace(branch_key="1+") if segment.branch_key.isdecimal() and int(segment.branch_key) else segment
            for segment in step.path.segments
        )
        path = str(StepPath.from_segments(segments))
        if path not in self.outcomes:
            first_outcome, *other_outcomes = step.node.signature.outcomes
            self.alternatives += [self.outcomes | {path: outcome} for outcome in other_outcomes]
            self.outcomes[path] = first_outcome
        return self.outcomes[path]

    def _skip_effect(self, step: InterceptedStep) -> InterceptedResult:
        for name in (step.label, step.node.name):
            if name in self._answers:
                return step.build_return(self._answers[name])
        contracts = step.node.signature.outcomes
        outcome = self._choose_outcome(step) if len(contracts) > 1 else next(iter(contracts))
        contract = contracts[outcome]
        return step.build_outcome(outcome, contract and build_placeholder(contract.adapter.json_schema()))
