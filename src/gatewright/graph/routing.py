"""Resolving a graph's edge declarations into one route for each outcome of each node."""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from types import NoneType
from typing import Any

from gatewright.graph.contracts import get_contract
from gatewright.graph.diagnostics import Diagnostic
from gatewright.graph.edges import (
    DEAD_LETTER,
    END,
    FAILURE_LABEL,
    START,
    Edge,
    EdgeDeclaration,
    EdgeTarget,
    Loop,
    NodeOrTerminal,
    Terminal,
)
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.signature import NONE_OUTCOME, STOP_OUTCOME
from gatewright.graph.source_location import SourceLocation
from gatewright.graph.verdicts import VERDICT_TYPES, Stop


@dataclass(frozen=True, eq=False, slots=True)
class Route:
    """The resolved form of one declaration. Outcomes that share a route share its attempt count.

    Attributes:
        label: The outcome, `"default"` or `"failure"`. Empty for a fixed edge.
        target: The next node or terminal. For a loop, the node to go back to.
        attempts: For a loop, its number of attempts.
        then: For a loop, the target after the last attempt.
    """

    label: str
    target: NodeOrTerminal
    attempts: int | None = None
    then: NodeOrTerminal | None = None

    def get_target(self, attempt: int) -> NodeOrTerminal:
        """Return where the route leads when it is taken for the `attempt`th time, counting from 1."""
        if self.then is not None and self.attempts and attempt >= self.attempts:
            return self.then
        return self.target


@dataclass
class RoutingTable:
    """The nodes and routes of one graph.

    Attributes:
        nodes: The nodes by name, in order of first mention.
        start: The route from `START`, or None if no edge leaves it.
        routes: The routes by node name and outcome label. `Stop` is present only if it has an explicit edge.
        on_failure: The failure routes by node name.
        diagnostics: The errors in the declarations.
    """

    nodes: dict[str, BaseNode] = field(default_factory=dict)
    start: Route | None = None
    routes: dict[str, dict[str, Route]] = field(default_factory=dict)
    on_failure: dict[str, Route] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def get_routes(self, node_name: str) -> list[Route]:
        """Return the distinct routes that leave a node, with its failure route last."""
        routes = list(dict.fromkeys(self.routes[node_name].values()))
        if node_name in self.on_failure:
            routes.append(self.on_failure[node_name])
        return routes

    def iterate_edges(self) -> Iterator[Edge]:
        if self.start:
            yield from _iterate_route_edges(START.name, self.start)
        for node_name in self.nodes:
            for route in self.get_routes(node_name):
                yield from _iterate_route_edges(node_name, route)


def _iterate_route_edges(origin: str, route: Route) -> Iterator[Edge]:
    if route.then is None:
        yield Edge(origin, route.target.name, route.label, conditional=bool(route.label))
    else:
        yield Edge(origin, route.target.name, route.label, conditional=True, loop="back", attempts=route.attempts)
        yield Edge(origin, route.then.name, route.label, conditional=True, loop="then", attempts=route.attempts)


def find_outcome_label(node: BaseNode, outcome: Any) -> str | None:
    """Return the label for `outcome`, which is a label, router value, verdict or type. None if `node` lacks it."""
    signature = node.signature
    if type(outcome) in VERDICT_TYPES.values() or outcome in VERDICT_TYPES.values():
        outcome = outcome.outcome
    if node.kind == "router":
        for value, label in signature.choices.items():
            if outcome in (value, label) or (isinstance(value, enum.Enum) and outcome == value.value):
                return label
        return None
    if outcome in (Stop, STOP_OUTCOME):
        return STOP_OUTCOME if signature.may_stop else None
    if outcome in (None, NoneType):
        outcome = NONE_OUTCOME
    if isinstance(outcome, str):
        return outcome if outcome in signature.outcomes else None
    contract = get_contract(outcome)
    return next((label for label, result in signature.outcomes.items() if result is contract), None)


def build_routing_table(graph: BaseNode, declarations: Sequence[EdgeDeclaration]) -> RoutingTable:
    """Resolve the `declarations` of `graph`. Errors become the table's `diagnostics`."""
    table = RoutingTable()
    declarations_by_origin: dict[str, list[EdgeDeclaration]] = {}
    for declaration in declarations:
        for node in declaration.nodes:
            _register_node(table, node, declaration.source)
        origin = declaration.origin
        if isinstance(origin, BaseNode):
            if table.nodes[origin.name] is origin:
                declarations_by_origin.setdefault(origin.name, []).append(declaration)
        elif table.start is None:
            table.start = _create_route("", declaration.target)
        else:
            fix = "Keep one. To run nodes concurrently, use gw.parallel(a, b)."
            table.diagnostics.append(
                Diagnostic("duplicate_start_edge", graph.name, declaration.source, "Two edges leave gw.START.", fix)
            )
    if table.start is None:
        fix = "Add chain(gw.START, node)."
        table.diagnostics.append(
            Diagnostic("missing_start_edge", graph.name, graph.source, "No edge leaves gw.START.", fix)
        )
    for name, node in table.nodes.items():
        _NodeRouteBuilder(table, node).add_declarations(declarations_by_origin.get(name, []))
    table.diagnostics = list(dict.fromkeys(table.diagnostics))
    return table


def _register_node(table: RoutingTable, node: BaseNode, declaration_source: SourceLocation) -> None:
    existing_node = table.nodes.setdefault(node.name, node)
    if existing_node is not node:
        code, problem = "duplicate_name", f"The name is already used by the node at {existing_node.source}."
    elif node.name in Terminal.__members__:
        code, problem = "reserved_name", "The name is reserved."
    else:
        return
    source = declaration_source if node.source == existing_node.source else node.source
    fix = 'Give it a distinct name with name="..." or .named("..."), and keep that node in a variable.'
    table.diagnostics.append(Diagnostic(code, node.name, source, problem, fix))


def _create_route(label: str, target: EdgeTarget) -> Route:
    if isinstance(target, Loop):
        return Route(label, target.back, target.attempts, target.then)
    return Route(label, target)


class _NodeRouteBuilder:
    """Adds the routes that leave one node to a routing table."""

    def __init__(self, table: RoutingTable, node: BaseNode) -> None:
        self._table = table
        self._node = node
        self._labels = list(node.signature.outcomes)
        self._routes = table.routes[node.name] = {}

    def add_declarations(self, declarations: Sequence[EdgeDeclaration]) -> None:
        # A default edge is resolved last, because it covers the outcomes that have no other edge.
        for declaration in sorted(declarations, key=lambda declaration: declaration.kind == "default"):
            match declaration.kind:
                case "fixed":
                    self._add_fixed_edge(declaration)
                case "outcome":
                    self._add_outcome_edge(declaration)
                case "default":
                    self._add_default_edge(declaration)
                case "failure":
                    self._add_failure_edge(declaration)
        self._report_missing_edges()

    def _add_fixed_edge(self, declaration: EdgeDeclaration) -> None:
        labels = self._labels
        if len(labels) > 1 and (self._node.kind in ("gate", "router") or NONE_OUTCOME in labels):
            problem = f"A fixed edge ignores which of its outcomes occurred: {', '.join(labels)}."
            fix = f"Give each an edge: {self._format_branch_call(labels)}."
            self._report_error("ambiguous_fixed_edge", declaration.source, problem, fix)
        self._add_route(labels or [STOP_OUTCOME], "", declaration)

    def _add_outcome_edge(self, declaration: EdgeDeclaration) -> None:
        label = find_outcome_label(self._node, declaration.outcome)
        if label is not None:
            self._add_route([label], label, declaration)
            return
        outcome_name = str(getattr(declaration.outcome, "__name__", declaration.outcome))
        problem = f"It has an edge for {outcome_name}, but its outcomes are {', '.join(self._labels)}."
        if suggestions := get_close_matches(outcome_name, self._labels, 1):
            fix = f"Did you mean {suggestions[0]}?"
        else:
            fix = "Remove the edge, or add the outcome to the node's return annotation."
        self._report_error("unknown_outcome", declaration.source, problem, fix)

    def _add_default_edge(self, declaration: EdgeDeclaration) -> None:
        labels = self._get_unrouted_labels()
        if not labels:
            problem = "Every outcome has an edge, so the default is never taken."
            self._report_error("unused_default_edge", declaration.source, problem, "Remove the default.")
        self._add_route(labels, "default", declaration)

    def _add_failure_edge(self, declaration: EdgeDeclaration) -> None:
        if self._node.name in self._table.on_failure:
            problem = "It has two on_failure edges."
            self._report_error("duplicate_failure_edge", declaration.source, problem, "Keep one.")
        self._table.on_failure[self._node.name] = _create_route(FAILURE_LABEL, declaration.target)

    def _add_route(self, outcome_labels: Sequence[str], route_label: str, declaration: EdgeDeclaration) -> None:
        route = _create_route(route_label, declaration.target)
        duplicate_labels = [label for label in outcome_labels if label in self._routes]
        if STOP_OUTCOME in outcome_labels and self._node.signature.may_stop and route.target not in (END, DEAD_LETTER):
            problem = "It returns gw.Stop, which ends the run."
            fix = "Send Stop to gw.END or gw.DEAD_LETTER."
            self._report_error("invalid_stop_edge", declaration.source, problem, fix)
        elif duplicate_labels:
            problem = f"Its outcome {duplicate_labels[0]} has two edges."
            fix = "Keep one. Use gw.parallel(a, b) to run nodes concurrently, or .named(...) for a second use."
            self._report_error("duplicate_edge", declaration.source, problem, fix)
        else:
            self._routes.update(dict.fromkeys(outcome_labels, route))

    def _get_unrouted_labels(self) -> list[str]:
        return [label for label in self._labels if label not in self._routes]

    def _report_missing_edges(self) -> None:
        labels = self._get_unrouted_labels()
        if not labels:
            return
        if len(self._labels) == 1:
            problem, fix = "No edge leaves it.", f"Add one, such as graph.chain({self._node.name}, gw.END)."
        else:
            problem, fix = f"No edge takes its outcome {', '.join(labels)}.", self._format_branch_call(labels)
        self._report_error("missing_edge", self._node.source, problem, fix)

    def _report_error(self, code: str, source: SourceLocation, problem: str, fix: str) -> None:
        # The outcomes of a node with an invalid signature are unreliable, so only the signature is reported.
        if not self._node.signature.violations:
            self._table.diagnostics.append(Diagnostic(code, self._node.name, source, problem, fix))

    def _format_branch_call(self, labels: Sequence[str]) -> str:
        """Return an example call of `Graph.branch` that adds an edge for each of `labels`."""
        node = self._node
        if node.kind == "gate":
            keywords = ", ".join(f"{label}=..." for label in labels)
            return f"graph.branch({node.name}, {keywords})"
        literals = {
            label: str(value) if isinstance(value, enum.Enum) else repr(value)
            for value, label in node.signature.choices.items()
        }
        entries = ", ".join(f"{literals.get(label, label)}: ..." for label in labels)
        return f"graph.branch({node.name}, {{{entries}}})"
