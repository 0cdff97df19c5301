"""Running every check on a graph, and assembling its `Proof`."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from gatewright.graph.checks.availability import check_availability
from gatewright.graph.checks.call_bounds.calculator import CallBoundCalculator
from gatewright.graph.checks.flattening import FlattenedGraph
from gatewright.graph.checks.guards import find_guards
from gatewright.graph.checks.nesting import check_nesting
from gatewright.graph.checks.optional_parameters import check_optional_parameters
from gatewright.graph.checks.proof import Calls, Proof
from gatewright.graph.checks.retry_loops import check_retry_loops
from gatewright.graph.checks.structure import check_structure
from gatewright.graph.checks.taint.analysis import check_taint, is_ungated
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.diagnostics import Diagnostic, GraphError, Violation
from gatewright.graph.retry import Retry, RetryPolicy

_CHECKS = (check_structure, check_availability, check_optional_parameters, check_taint)


def check_graph(graph: GraphDefinition, retry: Retry | None, request_factors: Mapping[str, int]) -> Proof:
    """Return the proof of `graph`, or raise `GraphError`. `Graph.check` describes the other arguments."""
    if nesting_fault := check_nesting(graph):
        raise GraphError(graph.name, [nesting_fault])
    flat_graph = FlattenedGraph(graph)
    if faults := _deduplicate_diagnostics(chain.from_iterable(check(flat_graph) for check in _CHECKS)):
        raise GraphError(graph.name, faults)

    control_flow = flat_graph.root.control_flow
    bounds = CallBoundCalculator(request_factors)
    min_calls = bounds.get_min_calls_to_end(control_flow) or 0
    max_calls = bounds.get_max_cost(control_flow, "any", None) or 0
    max_requests = bounds.get_max_cost(control_flow, "any", RetryPolicy().with_overrides(retry)) or 0
    earliest_exits = bounds.compute_earliest_exits(flat_graph)
    return Proof(
        nodes=tuple(graph.routing_table.nodes),
        edges=tuple(graph.routing_table.iterate_edges()),
        calls=Calls(min_calls, max_calls, max_requests, exact=bounds.is_exact),
        earliest_exits=earliest_exits,
        guards=find_guards(flat_graph),
        ungated=tuple(occurrence.path for occurrence in flat_graph.occurrences.values() if is_ungated(occurrence.node)),
        warnings=tuple(_deduplicate_diagnostics(_iterate_warnings(flat_graph, bounds))),
        refuses_early=bounds.get_min_calls(control_flow).get(control_flow.stopped_vertex) == 0,
    )


def _iterate_warnings(flat_graph: FlattenedGraph, bounds: CallBoundCalculator) -> Iterator[Diagnostic]:
    for scope in flat_graph.distinct_scopes:
        yield from check_retry_loops(flat_graph, scope)
        if scope.graph.max_steps and bounds.get_min_calls_to_end(scope.control_flow) is None:
            problem = f"No path reaches an end within max_steps={scope.graph.max_steps}, so every run of it fails."
            yield flat_graph.create_diagnostic(scope.graph, Violation("max_steps_too_low", problem, "Raise max_steps."))
    if not bounds.is_exact:
        problem = "Its loops are too complex to search exhaustively. The bounds hold, but may be wider than any run."
        fix = "For exact bounds, move inner loops into nested graphs."
        yield flat_graph.create_diagnostic(flat_graph.root.graph, Violation("inexact_bounds", problem, fix))


def _deduplicate_diagnostics(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Keep the first of the diagnostics that differ only in their path, as those of a node with several uses do."""
    first_diagnostics: dict[object, Diagnostic] = {}
    for diagnostic in diagnostics:
        first_diagnostics.setdefault((diagnostic.node, diagnostic.source, diagnostic.problem), diagnostic)
    return list(first_diagnostics.values())
