"""Checks of signatures, edges, reachability, cycles and reducers."""

import dataclasses
from collections.abc import Iterator

from gatewright.graph.checks.algorithms import (
    build_adjacency,
    find_components,
    find_reachable,
    reverse_adjacency,
    trace_path,
)
from gatewright.graph.checks.control_flow import get_shared_outputs, is_fan_out
from gatewright.graph.checks.flattening import FlattenedGraph, Scope
from gatewright.graph.checks.serializability import check_serializability
from gatewright.graph.contracts import Contract
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.diagnostics import Diagnostic, Violation
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.panel import Panel


def check_structure(flat_graph: FlattenedGraph) -> Iterator[Diagnostic]:
    """Yield the faults that need no data-flow analysis. A graph with several uses is checked once."""
    root_graph = flat_graph.root.graph
    if root_graph.input is None:
        problem = "It has no input, so a run has nothing to start from."
        yield flat_graph.create_diagnostic(root_graph, Violation("missing_input", problem, "Pass input=YourType."))
    valid_contracts: set[Contract] = set()
    for violation in _check_node(root_graph, valid_contracts):
        yield flat_graph.create_diagnostic(root_graph, violation)
    for scope in flat_graph.distinct_scopes:
        vertices = {name: scope.offset + index for name, index in scope.control_flow.vertices_by_name.items()}
        for node in scope.control_flow.nodes:
            for member in [node, *_get_members(node)]:
                for violation in _check_node(member, valid_contracts):
                    yield flat_graph.create_diagnostic(member, violation, flat_graph.find_path_to(vertices[node.name]))
        for diagnostic in scope.graph.routing_table.diagnostics:
            path = flat_graph.find_path_to(vertices.get(diagnostic.node))
            yield dataclasses.replace(diagnostic, path=flat_graph.get_vertex_names(path))
        yield from _check_reachability(flat_graph, scope)
        yield from _check_cycles(flat_graph, scope)
        for violation in _check_reducers(scope):
            yield flat_graph.create_diagnostic(scope.graph, violation, flat_graph.find_path_to(scope.start_vertex)[:-1])


def _get_members(node: BaseNode) -> list[BaseNode]:
    """Return the nodes inside `node` that have no vertex in any scope: a panel's gates, or a fan-out's graphs."""
    if isinstance(node, Panel):
        return list(node.members)
    if is_fan_out(node):
        return [child for child in node.declared_children if isinstance(child, GraphDefinition)]
    return []


def _check_node(node: BaseNode, valid_contracts: set[Contract]) -> Iterator[Violation]:
    yield from node.signature.violations
    param_names: dict[Contract, str] = {}
    for param in node.signature.reads:
        assert param.contract
        if param.contract in param_names:
            names = f" (`{param_names[param.contract]}` and `{param.name}`)" if node.kind != "gate" else ""
            problem = f"It reads {param.contract.name} twice{names}, but the state holds one value of each type."
            fix = "Read it once, or give the second value a distinct type."
            yield Violation("duplicate_parameter_type", problem, fix)
        param_names.setdefault(param.contract, param.name)
    yield from check_serializability(node, valid_contracts)


def _check_reachability(flat_graph: FlattenedGraph, scope: Scope) -> Iterator[Diagnostic]:
    """Check that every node is reachable from the start, and can reach an end."""
    control_flow = scope.control_flow
    if not control_flow.out_edges[control_flow.start_vertex]:
        return
    # An outcome without an edge is already reported, and the missing edge might lead to an end.
    routes = scope.graph.routing_table.routes
    incomplete_vertices = [
        vertex
        for vertex, node in enumerate(control_flow.nodes)
        if node.signature.outcomes.keys() - routes[node.name].keys()
    ]
    end_vertices = [control_flow.done_vertex, control_flow.stopped_vertex, *incomplete_vertices]
    terminating_vertices = find_reachable(reverse_adjacency(control_flow.successors), end_vertices)
    for vertex, node in enumerate(control_flow.nodes):
        if vertex not in control_flow.reachable:
            problem = f"No path from gw.START of {scope.graph.name} leads to it."
            fix = "Add an edge to it, or remove its edges."
            yield flat_graph.create_diagnostic(node, Violation("unreachable_node", problem, fix))
        elif vertex not in terminating_vertices:
            fix = "Give it, or a node after it, an edge to gw.END or gw.DEAD_LETTER, or an outcome gw.Stop."
            violation = Violation("no_path_to_end", "No path from it reaches an end.", fix)
            yield flat_graph.create_diagnostic(node, violation, flat_graph.find_path_to(scope.offset + vertex))


def _check_cycles(flat_graph: FlattenedGraph, scope: Scope) -> Iterator[Diagnostic]:
    """Check that every cycle contains the back edge of a loop, unless the graph has `max_steps`."""
    if scope.graph.max_steps is not None:
        return
    control_flow = scope.control_flow
    successors = build_adjacency(control_flow.out_edges, lambda edge: edge.loop_part != "back")
    ranks = {vertex: rank for rank, vertex in enumerate(control_flow.reachable)}
    for component in find_components(successors):
        if len(component) == 1 and component[0] not in successors[component[0]]:
            continue
        entry = min(component, key=lambda vertex: ranks.get(vertex, len(ranks) + vertex))
        cycle = [entry, *trace_path(find_reachable(successors, successors[entry]), entry)]
        nodes = [control_flow.nodes[vertex] for vertex in cycle]
        first_node, last_node = nodes[0], nodes[-2]
        problem = f"The cycle {' -> '.join(node.name for node in nodes)} could repeat forever."
        fix = (
            f"Make the edge from {last_node.name} a gw.loop({first_node.name}, attempts=3, then=...) whose `then` "
            f"leaves the cycle, or give the graph {scope.graph.name} max_steps=N."
        )
        path = flat_graph.find_path_to(scope.offset + entry)[:-1] + [scope.offset + vertex for vertex in cycle]
        yield flat_graph.create_diagnostic(last_node, Violation("unbounded_cycle", problem, fix), path)


def _check_reducers(scope: Scope) -> Iterator[Violation]:
    if not scope.graph.reducers:
        return
    control_flow = scope.control_flow
    results = {result for edge in control_flow.iterate_edges() for result in control_flow.get_state_change(edge).writes}
    results.update(result for node in control_flow.nodes for result in node.signature.outcomes.values() if result)
    for contract, reducer in scope.graph.reducers.items():
        if contract.verdict_subject:
            problem = f"It has a reducer for {contract.name}, but a verdict applies to one value."
            fix = "Have a node convert each verdict to a type of your own, and reduce that."
            yield Violation("reducer_for_verdict", problem, fix)
        elif contract not in results:
            problem = f"It has a reducer for {contract.name}, which none of its nodes returns."
            fix = "Remove the reducer, or move it to the graph whose nodes return that type."
            yield Violation("unused_reducer", problem, fix)
        elif parallel := next((node for node in control_flow.nodes if contract in get_shared_outputs(node)), None):
            problem = f"It has a reducer for {contract.name}, whose total {parallel.name} would replace with a list."
            fix = f"Declare the reducer for list[{contract.name}], or give the branches another type."
            yield Violation("reducer_for_parallel_output", problem, fix)
        elif not callable(reducer):
            problem = f"Its reducer for {contract.name} is not a function."
            yield Violation("reducer_not_callable", problem, "Pass a pure `def add(old, new)`.")
