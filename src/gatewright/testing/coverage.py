"""Edge coverage: which edges of a graph the runs in this process take."""

from typing import Any, Self

from gatewright.engine import events
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.edges import START, Edge, NodeOrTerminal
from gatewright.graph.graph import Graph
from gatewright.graph.routing import Route

type AnyGraph = Graph[Any, Any]


class EdgeCoverage:
    """Records the edges that every engine in the process follows, for as long as its `with` block lasts."""

    def __init__(self) -> None:
        self._taken_edges: dict[GraphDefinition, set[tuple[str, Route, NodeOrTerminal]]] = {}

    def __enter__(self) -> Self:
        events.edge_listeners.append(self._record_edge)
        return self

    def __exit__(self, *_: object) -> None:
        events.edge_listeners.remove(self._record_edge)

    def _record_edge(self, graph: GraphDefinition, origin: str, route: Route, target: NodeOrTerminal) -> None:
        self._taken_edges.setdefault(graph, set()).add((origin, route, target))

    @property
    def graphs(self) -> list[GraphDefinition]:
        """The graphs in which a step has ended."""
        return [graph for graph in list(self._taken_edges) if not graph.is_implicit]

    def edges(self, graph: GraphDefinition) -> dict[str, bool]:
        """Return each of a graph's own edges, with whether a run took it.

        Args:
            graph: The graph to report on.
        """
        wiring = graph.routing_table
        taken_edges = {
            (origin, route.label, target.name)
            for origin, route, target in list(self._taken_edges.get(graph, ()))
            if route in wiring.get_routes(origin)  # A gw.Stop may have no edge of its own.
        }
        return {
            _format_edge(edge): graph in self._taken_edges
            if edge.origin == START.name
            else (edge.origin, edge.label, edge.target) in taken_edges
            for edge in wiring.iterate_edges()
            if not (edge.loop == "back" and edge.attempts == 1)  # No run can take it.
        }

    def untaken(self, graph: GraphDefinition) -> list[str]:
        """Return the edges that no run took, in a graph and in the graphs inside it.

        Args:
            graph: The graph to report on.
        """
        return [
            edge if inner is graph else f"{inner.name}: {edge}"
            for inner in list_nested_graphs(graph)
            for edge, is_taken in self.edges(inner).items()
            if not is_taken
        ]


def list_nested_graphs(graph: GraphDefinition) -> list[GraphDefinition]:
    return [node for node in graph.iterate_descendants() if isinstance(node, GraphDefinition) and not node.is_implicit]


def _format_edge(edge: Edge) -> str:
    arrow = f"-{edge.label}->" if edge.label else "->"
    loop_suffix = {None: "", "back": " (again)", "then": f" (attempt {edge.attempts})"}[edge.loop]
    return f"{edge.origin} {arrow} {edge.target}{loop_suffix}"
