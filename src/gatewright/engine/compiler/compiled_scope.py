"""The tree of a graph's scopes and nodes, with every lookup that a step needs done in advance."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from gatewright.graph.contracts import Contract
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.edges import DEAD_LETTER, END, NodeOrTerminal
from gatewright.graph.fan_out import Each, Parallel, wrap_in_graph
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.panel import Panel
from gatewright.graph.retry import RetryPolicy
from gatewright.step_path import Segment, StepPath


class CompiledNode:
    """A node at one position in a tree of nested graphs.

    Attributes:
        definition: The node as the user declared it.
        label: Its name after those of the nodes around it, such as `each_page/extract`.
        result_contracts: The contract of each result, by Python class.
        records_inner_steps: Whether its result is rebuilt from the steps inside it, and is not stored itself.
        is_plain_async: Whether it is an `async def` with no model, effect or timeout.
        is_plain_sync: The same for a `def`.
    """

    def __init__(self, definition: BaseNode, scope: CompiledScope) -> None:
        routing_table = scope.graph.routing_table
        self.definition = definition
        self.name = definition.name
        self.kind = definition.kind
        self.label = scope.label + definition.name
        self.scope = scope
        self.retry_policy = scope.retry_policy.with_overrides(definition.retry)
        self.signature = definition.signature
        self.params = self.signature.params
        self.has_injected_params = any(param.injected_type for param in self.params)
        self.routes = routing_table.routes[self.name]
        self.on_failure = routing_table.on_failure.get(self.name)
        self.has_dead_letter_edge = any(
            DEAD_LETTER in (route.target, route.then) for route in routing_table.get_routes(self.name)
        )
        self.result_contracts = {result.python_class: result for result in self.signature.outcomes.values() if result}
        self.records_inner_steps = isinstance(definition, Graph | Each | Parallel)
        self.function: Any = None
        self.is_plain_async = self.is_plain_sync = False
        if isinstance(definition, Node):
            self.function = definition.positional_fn
            if not definition.needs_store and definition.timeout is None:
                self.is_plain_async, self.is_plain_sync = definition.is_async, not definition.is_async

    @cached_property
    def inner_scopes(self) -> dict[str, CompiledScope]:
        """The graphs directly inside this node, by name."""
        definition = self.definition
        is_graph = isinstance(definition, Graph)
        graphs = [wrap_in_graph(child, None) for child in ([definition] if is_graph else definition.children)]
        scopes = {}
        for graph in graphs:
            is_named = self.has_named_branches and not graph.is_implicit
            label = f"{self.label}/{graph.name}/" if is_named else f"{self.label}/"
            scopes[graph.name] = CompiledScope(graph, label, self.retry_policy, self.scope)
        return scopes

    @cached_property
    def inner_scope(self) -> CompiledScope:
        """The single graph inside a nested graph or a `gw.each`."""
        return next(iter(self.inner_scopes.values()))

    @property
    def has_named_branches(self) -> bool:
        return isinstance(self.definition, Parallel | Panel)


class CompiledScope:
    """One graph at one position in a tree of nested graphs."""

    def __init__(
        self, graph: GraphDefinition, label: str, retry_policy: RetryPolicy, outer: CompiledScope | None = None
    ) -> None:
        self.graph = graph
        self.label = label
        self.retry_policy = retry_policy.with_overrides(graph.retry)
        self.renamed: Mapping[str, str] = {**outer.renamed, **graph.renamed} if outer else graph.renamed
        self.converters: Mapping[Contract, Any] = {**outer.converters, **graph.convert} if outer else graph.convert
        self.max_steps = graph.max_steps or float("inf")
        self.start: NodeOrTerminal = graph.routing_table.start.target if graph.routing_table.start else END
        self.nodes: dict[NodeOrTerminal, CompiledNode] = {child: CompiledNode(child, self) for child in graph.children}
        self.nodes_by_name = {node.name: node for node in self.nodes.values()}

    def iterate_scopes(self) -> Iterator[CompiledScope]:
        """Yield this scope and every scope inside it."""
        yield self
        for node in self.nodes.values():
            for inner_scope in node.inner_scopes.values():
                yield from inner_scope.iterate_scopes()

    def iterate_nodes(self) -> Iterator[CompiledNode]:
        """Yield the nodes of this scope and of every scope inside it."""
        for scope in self.iterate_scopes():
            yield from scope.nodes.values()

    def resolve_path(self, recorded: StepPath) -> list[tuple[Segment, CompiledNode | None]]:
        """Return each segment of `recorded` with its current names, and its node if the graph still has that."""
        scope: CompiledScope | None = self
        resolved: list[tuple[Segment, CompiledNode | None]] = []
        for segment in recorded.segments:
            if scope is None:
                resolved.append((segment, None))
                continue
            name, key = segment.node_name, segment.branch_key
            if name not in scope.nodes_by_name:
                name = scope.renamed.get(name, name)
            node = scope.nodes_by_name.get(name)
            if node and node.has_named_branches:
                key = key if key in node.inner_scopes else scope.renamed.get(key, key)
                scope = node.inner_scopes.get(key)
            else:
                scope = node.inner_scope if node and node.inner_scopes else None
            resolved.append((Segment(name, segment.visit, key), node))
        return resolved
