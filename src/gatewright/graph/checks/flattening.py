"""A graph and every use of its nested graphs in one vertex space, so that one search covers them all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gatewright.graph.checks.algorithms import SearchTree, build_adjacency, find_reachable, trace_path
from gatewright.graph.checks.control_flow import ControlFlowEdge, ControlFlowGraph
from gatewright.graph.contracts import Contract
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.diagnostics import Diagnostic, Violation
from gatewright.graph.fan_out import Each, Parallel
from gatewright.graph.nodes.base import BaseNode


@dataclass(eq=False)
class Scope:
    """One use of a graph.

    Attributes:
        control_flow: The control-flow graph, which all uses of the graph share.
        offset: The number to add to a vertex of `control_flow` to get its vertex in the flattened graph.
        path_prefix: The start of the path of each of its nodes.
        parent: The enclosing scope, or None for the root.
        owner_index: The index in `parent` of the node that runs this scope.
        child_scopes: By node index, the scopes that the node runs.
    """

    control_flow: ControlFlowGraph
    offset: int
    path_prefix: str = ""
    parent: Scope | None = None
    owner_index: int = 0
    child_scopes: dict[int, list[Scope]] = field(default_factory=dict)

    @property
    def graph(self) -> GraphDefinition:
        return self.control_flow.graph

    @property
    def start_vertex(self) -> int:
        return self.offset + self.control_flow.start_vertex

    @property
    def done_vertex(self) -> int:
        return self.offset + self.control_flow.done_vertex

    @property
    def stopped_vertex(self) -> int:
        return self.offset + self.control_flow.stopped_vertex

    @property
    def item(self) -> Contract | None:
        """The item type, if this scope is the body of a `gw.each`."""
        if self.parent and isinstance(self.parent.control_flow.nodes[self.owner_index], Each):
            return self.graph.input
        return None

    @property
    def reset_contracts(self) -> list[Contract]:
        """The types that this scope does not inherit from the enclosing state: those it reduces, and its item."""
        contracts = [contract for contract in self.graph.reducers if contract is not self.graph.input]
        return [*contracts, self.item] if self.item else contracts


class FlattenedEdge(NamedTuple):
    """An edge inside `scope`, or the edge that enters `scope`. No edge leaves a scope."""

    origin: int
    target: int
    scope: Scope
    local_edge: ControlFlowEdge | None
    """The edge of `scope.control_flow`, or None for the edge that enters the scope."""

    @property
    def produced_contracts(self) -> list[Contract]:
        """Each type that may have a new value in the state after this edge."""
        if self.local_edge is None:
            return [self.scope.item] if self.scope.item else []
        return self.scope.control_flow.get_produced_contracts(self.local_edge)


class NodeOccurrence(NamedTuple):
    """A node in one scope."""

    vertex: int
    scope: Scope
    node_index: int
    """The vertex of the node in `scope.control_flow`."""
    node: BaseNode

    @property
    def path(self) -> str:
        return self.scope.path_prefix + self.node.name


class FlattenedGraph:
    """The scopes of a graph and of all graphs inside it.

    Attributes:
        root: The scope of the graph itself.
        scopes: Every scope, each before the scopes inside it.
        out_edges: For each vertex, the edges that leave it.
        occurrences: The node at each vertex that is not a terminal.
    """

    def __init__(self, graph: GraphDefinition) -> None:
        self.scopes: list[Scope] = []
        self.out_edges: list[list[FlattenedEdge]] = []
        self.occurrences: dict[int, NodeOccurrence] = {}
        self._vertex_names: dict[int, str] = {}
        self.root = Scope(ControlFlowGraph(graph, {}), offset=0)
        self._add_scope(self.root)
        self.start_vertex = self.root.start_vertex
        self._vertex_names |= {self.start_vertex: "START", self.root.done_vertex: "END"}

    def _add_scope(self, scope: Scope) -> None:
        self.scopes.append(scope)
        control_flow, offset = scope.control_flow, scope.offset
        for edges in control_flow.out_edges:
            self.out_edges.append(
                [FlattenedEdge(offset + edge.origin, offset + edge.target, scope, edge) for edge in edges]
            )
        if not scope.graph.is_implicit:
            self._vertex_names[scope.done_vertex] = f"{scope.path_prefix}END"
        for node_index, node in enumerate(control_flow.nodes):
            vertex = offset + node_index
            occurrence = self.occurrences[vertex] = NodeOccurrence(vertex, scope, node_index, node)
            self._vertex_names[vertex] = occurrence.path
            for body in control_flow.bodies[node_index]:
                is_named_branch = isinstance(node, Parallel) and not body.graph.is_implicit
                prefix = f"{occurrence.path}/{body.graph.name}/" if is_named_branch else f"{occurrence.path}/"
                child_scope = Scope(body, len(self.out_edges), prefix, scope, node_index)
                self._add_scope(child_scope)
                scope.child_scopes.setdefault(node_index, []).append(child_scope)
                self.out_edges[vertex].append(FlattenedEdge(vertex, child_scope.start_vertex, child_scope, None))

    @cached_property
    def distinct_scopes(self) -> list[Scope]:
        """The first scope of each graph."""
        first_scopes: dict[ControlFlowGraph, Scope] = {}
        for scope in self.scopes:
            first_scopes.setdefault(scope.control_flow, scope)
        return list(first_scopes.values())

    def iterate_edges(self) -> Iterator[FlattenedEdge]:
        return (edge for edges in self.out_edges for edge in edges)

    @cached_property
    def reachable(self) -> SearchTree:
        """The search tree from `start_vertex`."""
        return find_reachable(build_adjacency(self.out_edges), [self.start_vertex])

    def find_path_to(self, vertex: int | None) -> list[int]:
        """Return a shortest path from the start to `vertex`, or an empty list if there is none."""
        return trace_path(self.reachable, vertex)

    def get_vertex_names(self, path: Iterable[int]) -> tuple[str, ...]:
        """Return the names along `path`. A vertex that has no name for the user, such as an inner start, is omitted."""
        return tuple(self._vertex_names[vertex] for vertex in path if vertex in self._vertex_names)

    def create_diagnostic(self, node: BaseNode, violation: Violation, path: Iterable[int] = ()) -> Diagnostic:
        return violation.to_diagnostic(node.name, node.source, self.get_vertex_names(path))
