"""The warning for a retry loop that sends the same prompt at temperature 0 on every attempt."""

from collections.abc import Iterator
from operator import or_

from gatewright.graph.checks.algorithms import solve_dataflow
from gatewright.graph.checks.control_flow import ControlFlowEdge, ControlFlowGraph
from gatewright.graph.checks.flattening import FlattenedGraph, Scope
from gatewright.graph.contracts import Contract
from gatewright.graph.diagnostics import Diagnostic, Violation
from gatewright.graph.injection import Context
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node


def check_retry_loops(flat_graph: FlattenedGraph, scope: Scope) -> Iterator[Diagnostic]:
    """Yield a warning for each deterministic model call in a retry loop that reads nothing produced in that loop."""
    control_flow = scope.control_flow
    candidates = {vertex: node for vertex, node in enumerate(control_flow.nodes) if _is_deterministic_call(node)}
    if not candidates:
        return
    # Each set of vertices is a bit mask.
    edges = list(control_flow.iterate_edges())
    producers: dict[Contract, int] = {}
    for edge in edges:
        for contract in control_flow.get_produced_contracts(edge):
            producers[contract] = producers.get(contract, 0) | 1 << edge.origin
    input_producers = dict.fromkeys(candidates, 0)
    for vertex, node in candidates.items():
        for contract in node.signature.read_contracts:
            input_producers[vertex] |= producers.get(contract, 0)
    forward_edges = [edge for edge in edges if edge.loop_part != "back"]
    reversed_edges = [ControlFlowEdge(edge.target, edge.origin) for edge in forward_edges]
    ancestors = _compute_ancestor_masks(forward_edges, len(control_flow.out_edges))
    descendants = _compute_ancestor_masks(reversed_edges, len(control_flow.out_edges))
    for edge in edges:
        if not _is_retry_edge(control_flow, edge):
            continue
        loop_body = descendants[edge.target] & ancestors[edge.origin]
        for vertex in list(candidates):
            if loop_body >> vertex & 1 and not input_producers[vertex] & loop_body:
                path = flat_graph.find_path_to(scope.offset + vertex)
                yield flat_graph.create_diagnostic(candidates.pop(vertex), _create_violation(control_flow, edge), path)


def _is_deterministic_call(node: BaseNode) -> bool:
    """Return whether the answer of `node` depends only on the state. With a `Context`, its prompt can vary by visit."""
    if not isinstance(node, Node) or node.kind != "llm" or node.request_template is None:
        return False
    return node.request_template.temperature == 0 and not node.signature.has_injected(Context)


def _is_retry_edge(control_flow: ControlFlowGraph, edge: ControlFlowEdge) -> bool:
    """Return whether `edge` is a loop's back edge, or a plain `reject` edge, which `max_steps` lets lead backwards."""
    if edge.loop_part == "back":
        return edge.attempts > 1 and not edge.is_failure
    return edge.loop_part is None and edge.outcome == "reject" and control_flow.get_verdict_subject(edge) is not None


def _create_violation(control_flow: ControlFlowGraph, retry_edge: ControlFlowEdge) -> Violation:
    subject = control_flow.get_verdict_subject(retry_edge)
    feedback = f"a parameter `last: gw.{subject.as_rejected.name} | None`" if subject else "the reason for the retry"
    problem = (
        f"{control_flow.nodes[retry_edge.origin].name} sends the run back to it, but it is at temperature 0 and reads "
        "nothing that has changed, so every attempt will most likely return the same answer."
    )
    fix = f"Give it {feedback} to put in its prompt, or raise its temperature."
    return Violation("retry_without_feedback", problem, fix)


def _compute_ancestor_masks(edges: list[ControlFlowEdge], vertex_count: int) -> dict[int, int]:
    """Return, for each vertex, the bit mask of that vertex and of every vertex with a path to it."""
    out_edges: list[list[ControlFlowEdge]] = [[] for _ in range(vertex_count)]
    for edge in edges:
        out_edges[edge.origin].append(edge)
    initial_masks = {vertex: 1 << vertex for vertex in range(vertex_count)}
    return solve_dataflow(out_edges, initial_masks, lambda mask, _: mask, or_)
