"""The gated chain: a fixed sequence of steps, with an optional gate after each."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Unpack

import gatewright as gw
from gatewright.patterns.common.types import PatternOptions, Step


@dataclass(frozen=True)
class Gated:
    """A gate in a `gated_chain`, with the targets of its outcomes other than `accept`.

    Attributes:
        gate: The gate. A rejection runs the preceding step again.
        attempts: The number of rejections after which the run goes to `then`.
        then: The node that ends the run after the last rejection. The default stops the run with the gate's reason.
        unsure: The target of any other outcome. It is a node that ends the run, or a second gate, such as a review,
            whose acceptance continues the chain. The default is a dead letter.
    """

    gate: Step
    _: KW_ONLY
    attempts: int = 3
    then: Step | None = None
    unsure: Step | None = None


def gated_chain[In, Out](
    name: str, *steps: Step | Gated, input: type[In], output: type[Out] | None, **options: Unpack[PatternOptions]
) -> gw.Graph[In, Out]:
    """Build a graph that runs `steps` in order.

    Args:
        name: The name of the graph.
        *steps: Nodes, graphs and `Gated` gates. A plain gate is treated as `Gated(gate)`.
        input: The input type of the graph.
        output: The output type of the graph, or None if it has no output.
        **options: Further arguments of `gw.Graph`.

    Returns:
        The graph.

    Raises:
        UsageError: `steps` is empty, `attempts` is below 1, or a gate with no `then` has no typed first parameter.
    """
    if not steps:
        raise gw.UsageError(
            f"steps is empty for the chain {name}.", code="too_few_steps", hint="Pass at least one node or graph."
        )
    graph: gw.Graph[In, Any] = gw.Graph(name, input=input, output=output, **options)
    nodes = [step.gate if isinstance(step, Gated) else step for step in steps]
    graph.chain(gw.START, nodes[0])
    producer: Step | None = None
    terminal_nodes: list[Step] = []
    successors: list[Any] = [*nodes[1:], gw.END]
    for step, node, successor in zip(steps, nodes, successors, strict=True):
        if isinstance(step, Gated) or node.kind == "gate":
            gate_config = step if isinstance(step, Gated) else Gated(node)
            terminal_nodes += _add_gate_edges(graph, gate_config, producer, successor)
        else:
            graph.chain(node, successor)
            producer = node
    for node in dict.fromkeys(terminal_nodes):
        graph.chain(node, gw.END)
    return graph


def _add_gate_edges(graph: gw.Graph[Any, Any], config: Gated, producer: Step | None, successor: Any) -> list[Step]:
    """Add the outgoing edges of `config.gate`, and return the nodes that need an edge to `gw.END`.

    `producer` is the step to retry. It is None for a gate on the input of the graph.
    """
    if config.attempts < 1:
        raise gw.UsageError(f"attempts must be at least 1 for the gate {config.gate.name}, got {config.attempts!r}.")
    fallback = config.then or _create_stop_node(config.gate)
    retry = gw.loop(producer, attempts=config.attempts, then=fallback) if producer and config.attempts > 1 else fallback
    terminal_nodes = []

    def add_branch(gate: Step, *, reject_target: Any, default_target: Any) -> None:
        targets = {"accept": successor, "reject": reject_target}
        graph.branch(gate, {outcome: targets.get(outcome, default_target) for outcome in gate.signature.outcomes})
        if "reject" in gate.signature.outcomes:
            terminal_nodes.append(fallback)

    if config.unsure and config.unsure.kind != "gate":
        terminal_nodes.append(config.unsure)
    add_branch(config.gate, reject_target=retry, default_target=config.unsure or gw.DEAD_LETTER)
    if config.unsure and config.unsure.kind == "gate":
        add_branch(config.unsure, reject_target=fallback, default_target=gw.DEAD_LETTER)
    return terminal_nodes


def _create_stop_node(gate: Step) -> Step:
    """Return a node that stops the run with the reason of the last rejection by `gate`."""
    if not (subject := gate.signature.subject):
        raise gw.UsageError(
            f"The gate {gate.name} has no value to judge.",
            code="gate_subject_missing",
            hint="Annotate its first parameter with a type.",
        )

    def stop(rejection: gw.Rejected[Any]) -> gw.Stop:
        return gw.Stop(rejection.reason)

    return gw.node(stop, name=f"stop_{gate.name}", reads=[subject.as_rejected.type])
