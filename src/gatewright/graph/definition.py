"""`GraphDefinition`: the nodes and edges of a graph, with its input and output types."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from types import FrameType
from typing import Any, Self, Unpack

from gatewright.errors import UsageError
from gatewright.graph.contracts import Contract, get_contract
from gatewright.graph.diagnostics import Violation
from gatewright.graph.edges import (
    DEAD_LETTER,
    END,
    FAILURE_LABEL,
    START,
    DeclarationKind,
    EdgeDeclaration,
    EdgeTarget,
    Loop,
    NodeOrTerminal,
)
from gatewright.graph.nodes.base import BaseNode, BaseOptions, NodeMapper, require_node
from gatewright.graph.nodes.introspection import check_named_contract
from gatewright.graph.nodes.signature import NONE_OUTCOME, STOP_OUTCOME, Param, Signature
from gatewright.graph.routing import RoutingTable, build_routing_table, find_outcome_label
from gatewright.graph.source_location import get_caller_frame, get_caller_location


class GraphDefinition(BaseNode):
    """A graph without the `check` method. The checks import this class, and `Graph` imports the checks.

    `Graph` describes the arguments. The implicit graph of a fan-out's branch is a `GraphDefinition` but not a `Graph`.
    """

    kind = "graph"
    is_implicit = False
    """Whether a fan-out created this graph to wrap a single node."""

    def __init__(
        self,
        name: str,
        *,
        input: Any,
        output: Any = None,
        id: Callable[[Any], object] | None = None,
        max_steps: int | None = None,
        reducers: Mapping[Any, Callable[[Any, Any], Any]] | None = None,
        version: str = "",
        renamed: Mapping[str, str] | None = None,
        convert: Mapping[Any, Callable[[Any], Any]] | None = None,
        **options: Unpack[BaseOptions],
    ) -> None:
        super().__init__(name, **options)
        if id is not None and not callable(id):
            raise UsageError(
                f"id of the graph {name} must be a function of its input, got {id!r}.",
                hint=f"Write, for example, id=lambda row: row.{id}.",
            )
        if max_steps is not None and max_steps < 1:
            raise UsageError(f"max_steps of the graph {name} must be at least 1, got {max_steps!r}.")
        self.input: Contract | None = None if input is None else get_contract(input)
        self.output: Contract | None = None if output is None else get_contract(output)
        self.id = id
        self.max_steps = max_steps
        self.reducers = _index_by_contract(reducers or {})
        self.convert = _index_by_contract(convert or {})
        self.version = str(version)
        self.renamed = dict(renamed or {})
        self.edge_declarations: list[EdgeDeclaration] = []
        self.defining_globals = _get_executing_module_globals()
        """The globals of each module that was being executed, innermost first. One may hold the graph by name."""
        self._routing_table: RoutingTable | None = None
        self._resolved_edge_count = 0

    def chain(self, *nodes: EdgeTarget) -> None:
        """Add a fixed edge from each of `nodes` to the next.

        Args:
            *nodes: Two or more nodes. The first may be `gw.START`, and the last `gw.END`, `gw.DEAD_LETTER` or a loop.

        Raises:
            UsageError: There are fewer than two arguments, or one is not allowed in its position.
        """
        if len(nodes) < 2:
            raise UsageError(
                f"chain needs at least two nodes, got {len(nodes)}.",
                code="invalid_edge",
                hint="Write, for example, chain(gw.START, first).",
            )
        for origin, target in pairwise(nodes):
            self._add_edge(origin, "fixed", None, target)

    def branch(
        self,
        node: BaseNode,
        outcomes: Mapping[Any, EdgeTarget] | None = None,
        /,
        *,
        default: EdgeTarget | None = None,
        **targets: EdgeTarget,
    ) -> None:
        """Add an edge for each outcome of `node`.

        Args:
            node: A gate, a router, or a node that returns a union.
            outcomes: The target for each verdict, router value or result type.
            default: The target for the outcomes that have no other edge.
            **targets: Targets by outcome name, such as `accept=send`.

        Raises:
            UsageError: `node` is not a node, or a target is invalid.
        """
        require_node(node, "branch")
        for outcome, target in [*(outcomes or {}).items(), *targets.items()]:
            self._add_edge(node, "outcome", outcome, target)
        if default is not None:
            self._add_edge(node, "default", None, default)

    def on_failure(self, node: BaseNode, target: EdgeTarget) -> None:
        """Add the edge that a run takes when the retries of `node` are exhausted.

        Args:
            node: The node that may fail.
            target: Where the run continues. A node there can read `gw.Failure`.

        Raises:
            UsageError: `node` is not a node, or `target` is invalid.
        """
        self._add_edge(require_node(node, "on_failure"), "failure", None, target)

    def _add_edge(self, origin: EdgeTarget, kind: DeclarationKind, outcome: Any, target: EdgeTarget) -> None:
        if origin in (END, DEAD_LETTER) or isinstance(origin, Loop) or target is START:
            raise UsageError(
                f"An edge cannot lead from {origin!r} to {target!r}.",
                code="invalid_edge",
                hint="gw.START can only begin a chain; gw.END, gw.DEAD_LETTER and a loop can only end one.",
            )
        if origin is START and (target is DEAD_LETTER or isinstance(target, Loop)):
            raise UsageError(f"gw.START must lead to a node, got {target!r}.", code="invalid_edge")
        if origin is not START:
            require_node(origin, "An edge")
        if target not in (END, DEAD_LETTER) and not isinstance(target, Loop):
            require_node(target, "An edge")
        self.edge_declarations.append(EdgeDeclaration(origin, kind, outcome, target, get_caller_location()))

    @property
    def routing_table(self) -> RoutingTable:
        """The resolved edges. The table is rebuilt after an edge is added."""
        # Copies made by `named` share `edge_declarations`, so `_add_edge` cannot invalidate every cached table.
        if self._routing_table is None or self._resolved_edge_count != len(self.edge_declarations):
            self._routing_table = build_routing_table(self, self.edge_declarations)
            self._resolved_edge_count = len(self.edge_declarations)
        return self._routing_table

    @property
    def children(self) -> tuple[BaseNode, ...]:
        return tuple(self.routing_table.nodes.values())

    @property
    def declared_children(self) -> tuple[BaseNode, ...]:
        return tuple(dict.fromkeys(node for declaration in self.edge_declarations for node in declaration.nodes))

    def next(self, node: BaseNode | str, outcome: Any = None, attempt: int = 1) -> NodeOrTerminal:
        """Return where a run goes after an outcome of `node`, without running anything.

        Args:
            node: A node of this graph, or its name.
            outcome: A verdict, router value, result type, label or `"failure"`. Optional if `node` has one edge.
            attempt: How many times the outcome has occurred, including this time. It matters only for a loop.

        Returns:
            The next node, `gw.END` or `gw.DEAD_LETTER`.

        Raises:
            UsageError: The graph has no such node, or the node has no edge for `outcome`.
        """
        table = self.routing_table
        name = node if isinstance(node, str) else node.name
        if name not in table.nodes:
            raise UsageError(
                f"The graph {self.name} has no node {name}.",
                code="node_not_found",
                hint=f"Its nodes are {', '.join(table.nodes)}.",
            )
        routes = table.routes[name]
        label = find_outcome_label(table.nodes[name], outcome)
        if label in routes:
            return routes[label].get_target(attempt)
        if label == STOP_OUTCOME:
            return END
        if outcome == FAILURE_LABEL and name in table.on_failure:
            return table.on_failure[name].get_target(attempt)
        distinct_routes = set(routes.values())
        if outcome is None and len(distinct_routes) == 1:
            return distinct_routes.pop().get_target(attempt)
        raise UsageError(
            f"The node {name} has no edge for {outcome!r}.",
            code="edge_not_found",
            hint=f"It has edges for {', '.join(routes)}.",
        )

    def map_nodes(self, mapper: NodeMapper) -> Self:
        """Return a copy of this graph with nodes replaced, at any depth. This graph and its nodes do not change.

        A nested graph, fan-out or panel is copied if a node inside it is replaced, and is otherwise shared with this
        graph. An effect whose `after` gate is replaced is copied to refer to the replacement.

        Args:
            mapper: A function that is called once for each distinct node, outer nodes first. It returns a replacement,
                which is used as it is, or its argument to keep that node and visit the nodes inside it.

        Raises:
            UsageError: `mapper` returns something other than a node.
        """
        replacements: dict[BaseNode, BaseNode] = {self: self}

        def map_node(node: BaseNode) -> BaseNode:
            if node not in replacements:
                # Storing the entry before the recursion ends it for a graph that contains itself.
                replacements[node] = require_node(mapper(node), "map_nodes")
                if replacements[node] is node:
                    replacements[node] = node.with_mapped_references(map_node)
            return replacements[node]

        return self._copy_with_mapped_nodes(map_node)

    def with_mapped_references(self, mapper: NodeMapper) -> Self:
        graph_copy = self._copy_with_mapped_nodes(mapper)
        return self if graph_copy.declared_children == self.declared_children else graph_copy

    def _copy_with_mapped_nodes(self, mapper: NodeMapper) -> Self:
        graph_copy = self._copy_without_caches()
        graph_copy.edge_declarations = [declaration.with_mapped_nodes(mapper) for declaration in self.edge_declarations]
        graph_copy._routing_table = None
        return graph_copy

    def _build_signature(self) -> Signature:
        violations: list[Violation] = []
        for description, contract in (("Its input", self.input), ("Its output", self.output)):
            if contract and not self.is_implicit:
                check_named_contract(contract.type, description, violations)
        params = (Param("input", self.input),) if self.input else ()
        label = self.output.name if self.output else NONE_OUTCOME
        return Signature(params, {label: self.output}, violations=tuple(violations))


def _index_by_contract[T](values_by_type: Mapping[Any, T]) -> dict[Contract, T]:
    return {get_contract(annotation): value for annotation, value in values_by_type.items()}


def _get_executing_module_globals() -> list[dict[str, Any]]:
    module_globals = []
    frame: FrameType | None = get_caller_frame()
    while frame:
        if frame.f_code.co_name == "<module>":
            module_globals.append(frame.f_globals)
        frame = frame.f_back
    return module_globals
