"""A copy of a graph that is safe to evaluate: it runs no effect and opens no review."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn, get_args

from gatewright.engine.engine import Engine
from gatewright.errors import UsageError
from gatewright.evals.engine_access import compute_code_hash, get_nodes_by_label
from gatewright.evals.trials import Trial
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node, create_stand_in
from gatewright.graph.nodes.review import ReviewGate
from gatewright.graph.nodes.signature import NONE_OUTCOME, NodeKind
from gatewright.graph.retry import StepFailed
from gatewright.graph.verdicts import Accept, Reject
from gatewright.types import EVALUATION_PREFIX

type ReviewPolicy = Literal["hold", "accept", "reject"]
type StandIns = Mapping[str, Callable[..., Any]]
type HoldStatus = Literal["waiting", "held"]


class Hold(NamedTuple):
    """The step at which the sandbox ended a run.

    Attributes:
        step_index: The index of the step in `Trial.steps`.
        status: `"waiting"` at a review, or `"held"` at an effect whose result the graph needs.
    """

    step_index: int
    status: HoldStatus


class Sandbox:
    """A copy of a graph in which every effect and every review is replaced.

    Attributes:
        name: The name of the graph in the report.
        graph: The copy, named `eval:<name>`.
        replacements: A description of what replaces each effect and review, by node name.
    """

    def __init__(
        self, engine: Engine, graph: Graph[Any, Any], name: str, reviews: ReviewPolicy, stand_ins: StandIns
    ) -> None:
        if not isinstance(graph, Graph):
            raise UsageError(
                f"graph must be a gw.Graph, got {graph!r}.",
                code="evaluation_needs_graph",
                hint="To measure a gate, use evals.calibrate.",
            )
        if reviews not in get_args(ReviewPolicy.__value__):
            raise UsageError(f"reviews must be 'hold', 'accept' or 'reject', got {reviews!r}.")
        # This also checks the original graph, whose faults the replacements could hide.
        code_hash = compute_code_hash(graph)
        self.name = name
        self.replacements: dict[str, str] = {}
        self._engine = engine
        self._review_policy = reviews
        self._stand_ins = stand_ins
        self.graph = graph.map_nodes(self._replace_node).named(EVALUATION_PREFIX + name)
        # Without an id function, a run is identified by its input, and the repeats of a case are separate runs.
        self.graph.id = None
        self.graph.version = f"{code_hash} {self.replacements}"

    def find_hold(self, trial: Trial) -> Hold | None:
        """Return the first review or effect that `trial` could not pass, or None."""
        for index, step in enumerate(trial.steps):
            if step.kind == "failure" and step.outcome == "blocked" and step.node in self._hold_statuses:
                return Hold(index, self._hold_statuses[step.node])
        return None

    @cached_property
    def _hold_statuses(self) -> dict[str, HoldStatus]:
        """The status of a run that reaches each holding node, by the label of that node."""
        return {
            label: "waiting" if node.fn is _hold_at_review else "held"
            for label, node in get_nodes_by_label(self._engine, self.graph).items()
            if isinstance(node, Node) and node.fn in (_hold_at_review, _hold_at_effect)
        }

    def _replace_node(self, node: BaseNode) -> BaseNode:
        if isinstance(node, ReviewGate):
            return self._replace_review(node)
        return self._replace_effect(node) if node.kind == "effect" else node

    def _replace_review(self, review: ReviewGate) -> BaseNode:
        if self._review_policy == "hold":
            return self._build_stub(review, "gate", _hold_at_review, "cases end here, as waiting")
        verdict_type = Accept if self._review_policy == "accept" else Reject
        verdict = verdict_type("Assumed for the evaluation.")
        return self._build_stub(review, "gate", lambda *_: verdict, f"taken to {self._review_policy}")

    def _replace_effect(self, effect: BaseNode) -> BaseNode:
        stand_in = self._stand_ins.get(effect.name)
        if stand_in is None and list(effect.signature.outcomes) == [NONE_OUTCOME]:
            return self._build_stub(effect, "node", lambda *_: None, "skipped")
        if stand_in is None:
            return self._build_stub(effect, "node", _hold_at_effect, "cases end here, since its result is needed")
        if isinstance(stand_in, BaseNode) and stand_in.kind != "node":
            raise UsageError(
                f"The stand-in for {effect.name!r} must be a plain function or node, got {stand_in!r}.",
                code="invalid_stand_in",
                hint="Use a function that has no side effects.",
            )
        node = stand_in if isinstance(stand_in, BaseNode) else Node(stand_in, "node")
        self.replacements[effect.name] = f"replaced by {node.name}"
        return node.named(effect.name)

    def _build_stub(
        self, original: BaseNode, kind: NodeKind, function: Callable[..., Any], description: str
    ) -> BaseNode:
        """Return a node that calls `function`, with the name, the inputs and the outcomes of `original`."""
        self.replacements[original.name] = description
        return create_stand_in(original, kind, function)


def validate_stand_in_names(stand_ins: StandIns, graphs: Sequence[Graph[Any, Any]]) -> None:
    """Raise `UsageError` unless each key of `stand_ins` names an effect in one of `graphs`."""
    effect_names = {node.name for graph in graphs for node in graph.iterate_descendants() if node.kind == "effect"}
    if unknown_names := stand_ins.keys() - effect_names:
        choices = f"The effects are {', '.join(sorted(effect_names))}." if effect_names else "There are no effects."
        raise UsageError(
            f"A stand-in is set for {min(unknown_names)!r}, which is not an effect. {choices}", code="effect_not_found"
        )


def _hold_at_effect(*_: object) -> NoReturn:
    raise StepFailed(
        "blocked",
        "An evaluation runs no effects, and the graph needs the result of this effect. "
        "To continue past it, pass stand_ins= (--stand-in on the command line).",
    )


def _hold_at_review(*_: object) -> NoReturn:
    raise StepFailed(
        "blocked",
        "An evaluation opens no reviews. "
        'To continue past this review, pass reviews="accept" or "reject" (--reviews on the command line).',
    )
