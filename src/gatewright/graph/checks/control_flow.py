"""The control-flow graph of one graph, and the change that each of its edges makes to the state."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from gatewright.graph.checks.algorithms import build_adjacency, find_components, find_reachable, index_components
from gatewright.graph.contracts import FAILURE, MISSED, Contract
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.edges import DEAD_LETTER, END, FAILURE_LABEL, NodeOrTerminal
from gatewright.graph.fan_out import Each, Parallel
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.signature import STOP_OUTCOME
from gatewright.graph.routing import Route


class ControlFlowEdge(NamedTuple):
    """An edge for one outcome of a node. A loop has two edges for each outcome."""

    origin: int
    target: int
    outcome: str = ""
    route: Route | None = None
    """None for the edge from the start vertex, and for the edge of a `gw.Stop`."""
    loop_part: Literal["back", "then"] | None = None
    is_failure: bool = False

    @property
    def attempts(self) -> int:
        return self.route.attempts if self.route and self.route.attempts else 1


class StateChange(NamedTuple):
    """The values that an edge writes to the state and may remove from it. Verdicts are not included."""

    writes: tuple[Contract, ...] = ()
    removals: tuple[Contract, ...] = ()


def is_fan_out(node: BaseNode) -> bool:
    return isinstance(node, Each | Parallel)


def get_shared_outputs(node: BaseNode) -> frozenset[Contract]:
    """Return the types that `node` collects into lists because several of its parallel branches produce them."""
    return node.shared_outputs if isinstance(node, Parallel) else frozenset()


def _get_bodies(node: BaseNode) -> tuple[GraphDefinition, ...]:
    """Return the graphs that a step of `node` runs."""
    if isinstance(node, Each):
        return (node.body,)
    if isinstance(node, Parallel):
        return node.bodies
    return (node,) if isinstance(node, GraphDefinition) else ()


class ControlFlowGraph:
    """One graph as integer vertices. Vertex `i` is `nodes[i]`, and three vertices for the terminals follow the nodes.

    Args:
        graph: The graph to convert.
        cache: The instance for each graph that is already converted. The new instance adds itself.

    Attributes:
        bodies: For each node, the control-flow graphs of the graphs that it runs.
        out_edges: For each vertex, the edges that leave it.
        reachable: The search tree from `start_vertex`.
        can_stop: Whether a run of the graph can end as `stopped`.
    """

    def __init__(self, graph: GraphDefinition, cache: dict[GraphDefinition, ControlFlowGraph]) -> None:
        cache[graph] = self
        self.graph = graph
        self.nodes = list(graph.routing_table.nodes.values())
        self.done_vertex, self.stopped_vertex, self.start_vertex = range(len(self.nodes), len(self.nodes) + 3)
        self.bodies: list[list[ControlFlowGraph]] = [
            [cache.get(body) or ControlFlowGraph(body, cache) for body in _get_bodies(node)] for node in self.nodes
        ]
        self.vertices_by_name = {node.name: vertex for vertex, node in enumerate(self.nodes)}
        self.out_edges = [list(self._iterate_node_edges(vertex)) for vertex in range(len(self.nodes))]
        self.out_edges += [[], [], []]
        if start_route := graph.routing_table.start:
            start_edge = ControlFlowEdge(self.start_vertex, self._get_vertex(start_route.target))
            self.out_edges[self.start_vertex].append(start_edge)
        self.successors = build_adjacency(self.out_edges)
        self.reachable = find_reachable(self.successors, [self.start_vertex])
        self.can_stop: bool = self.stopped_vertex in self.reachable

    def _get_vertex(self, target: NodeOrTerminal) -> int:
        if isinstance(target, BaseNode):
            return self.vertices_by_name[target.name]
        return {END: self.done_vertex, DEAD_LETTER: self.stopped_vertex}[target]

    def _iterate_node_edges(self, vertex: int) -> Iterator[ControlFlowEdge]:
        node, table = self.nodes[vertex], self.graph.routing_table
        for outcome, route in table.routes[node.name].items():
            if outcome in node.signature.outcomes:
                yield from self._iterate_route_edges(vertex, outcome, route, is_failure=False)
        if failure_route := table.on_failure.get(node.name):
            yield from self._iterate_route_edges(vertex, FAILURE_LABEL, failure_route, is_failure=True)
        if node.signature.may_stop or (isinstance(node, GraphDefinition) and self.bodies[vertex][0].can_stop):
            yield ControlFlowEdge(vertex, self.stopped_vertex, STOP_OUTCOME)

    def _iterate_route_edges(
        self, origin: int, outcome: str, route: Route, *, is_failure: bool
    ) -> Iterator[ControlFlowEdge]:
        target = self._get_vertex(route.target)
        if route.then is None:
            yield ControlFlowEdge(origin, target, outcome, route, None, is_failure)
        else:
            yield ControlFlowEdge(origin, target, outcome, route, "back", is_failure)
            yield ControlFlowEdge(origin, self._get_vertex(route.then), outcome, route, "then", is_failure)

    def iterate_edges(self) -> Iterator[ControlFlowEdge]:
        return (edge for edges in self.out_edges for edge in edges)

    @cached_property
    def component_indexes(self) -> dict[int, int]:
        """The index of the strongly connected component of each vertex."""
        return index_components(find_components(self.successors))

    def can_miss_branch(self, vertex: int) -> bool:
        """Return whether the node at `vertex` is a fan-out with a branch that can stop."""
        return is_fan_out(self.nodes[vertex]) and any(body.can_stop for body in self.bodies[vertex])

    def get_verdict_subject(self, edge: ControlFlowEdge) -> Contract | None:
        """Return the type that receives a new verdict on `edge`, if any does."""
        if edge.route is None or edge.is_failure or self.nodes[edge.origin].kind != "gate":
            return None
        return self.nodes[edge.origin].signature.subject

    def get_state_change(self, edge: ControlFlowEdge) -> StateChange:
        if edge.route is None:
            return StateChange()
        if edge.is_failure:
            return StateChange((FAILURE,))
        node = self.nodes[edge.origin]
        if isinstance(node, Parallel):
            return _get_parallel_state_change(node, self.bodies[edge.origin])
        result = node.signature.outcomes.get(edge.outcome)
        writes = (result,) if result else ()
        return StateChange((*writes, MISSED) if isinstance(node, Each) else writes)

    def get_produced_contracts(self, edge: ControlFlowEdge) -> list[Contract]:
        """Return each type that may have a new value in the state after `edge`, including verdicts."""
        if subject := self.get_verdict_subject(edge):
            return {"accept": [subject.as_accepted], "reject": [subject.as_rejected]}.get(edge.outcome, [])
        return list(self.get_state_change(edge).writes)


def _get_parallel_state_change(node: Parallel, bodies: list[ControlFlowGraph]) -> StateChange:
    writes = [MISSED, *(output.as_list for output in node.shared_outputs)]
    removals = list(node.shared_outputs)
    for body in bodies:
        output = body.graph.output
        if output and output not in node.shared_outputs:
            writes.append(output)
            if body.can_stop:
                removals.append(output)
    return StateChange(tuple(writes), tuple(removals))
