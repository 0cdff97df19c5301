"""Converting graphs to weighted graphs whose costs are model calls.

A nested graph or a fan-out is a single step, whose cost is computed first.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from gatewright.graph.checks.call_bounds.max_cost import find_max_cost
from gatewright.graph.checks.call_bounds.min_cost import find_min_costs
from gatewright.graph.checks.call_bounds.weighted_graph import SearchLimit, WeightedEdge, WeightedGraph
from gatewright.graph.checks.control_flow import ControlFlowEdge, ControlFlowGraph
from gatewright.graph.checks.flattening import FlattenedGraph, Scope
from gatewright.graph.fan_out import Each, Parallel
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.panel import Panel
from gatewright.graph.retry import RetryPolicy

type EndStatus = Literal["done", "stopped", "any"]
"""How a run or a step ends. `"any"` includes a failure partway through, such as at `max_steps`."""

_DECISION_KINDS = ("gate", "router")


class CallBoundCalculator:
    """Computes and caches the call bounds for one check.

    With a retry `policy`, a cost is a number of requests and failure edges count. With None, a cost is a number of
    calls and failure edges do not count.

    Args:
        request_factors: For each model role, the factor by which fallbacks multiply its requests.
    """

    def __init__(self, request_factors: Mapping[str, int]) -> None:
        self._request_factors = request_factors
        self._search_limit = SearchLimit()
        self._max_costs: dict[tuple[ControlFlowGraph, EndStatus, RetryPolicy | None], int | None] = {}
        self._min_calls: dict[tuple[ControlFlowGraph, bool], dict[int, int]] = {}

    @property
    def is_exact(self) -> bool:
        """Whether some run attains each bound that was computed so far."""
        return self._search_limit.is_exact

    def get_max_cost(self, control_flow: ControlFlowGraph, status: EndStatus, policy: RetryPolicy | None) -> int | None:
        """Return the maximum cost of a run that ends with `status`, or None if no run can."""
        key = control_flow, status, policy
        if key not in self._max_costs:
            self._max_costs[key] = self._compute_max_cost(
                control_flow, status, _apply_retry(policy, control_flow.graph)
            )
        return self._max_costs[key]

    def _compute_max_cost(
        self, control_flow: ControlFlowGraph, status: EndStatus, policy: RetryPolicy | None
    ) -> int | None:
        if status == "stopped" and not control_flow.can_stop:
            return None
        goal = control_flow.stopped_vertex if status == "stopped" else control_flow.done_vertex

        def get_edge_cost(edge: ControlFlowEdge) -> int | None:
            if edge.is_failure and policy is None:
                return None
            return self._get_max_step_cost(control_flow, edge.origin, _get_step_status(edge), policy)

        out_edges = _build_weighted_edges(control_flow, get_edge_cost)
        if status == "any":  # Any step can be the last.
            for vertex in range(len(control_flow.nodes)):
                cost = self._get_max_step_cost(control_flow, vertex, status, policy) or 0
                out_edges[vertex].append(WeightedEdge(vertex, goal, cost))
        return find_max_cost(self._create_weighted_graph(control_flow, out_edges), goal)

    def _get_max_step_cost(
        self, control_flow: ControlFlowGraph, vertex: int, status: EndStatus, policy: RetryPolicy | None
    ) -> int | None:
        node, bodies = control_flow.nodes[vertex], control_flow.bodies[vertex]
        if not bodies:
            return self._get_max_leaf_cost(node, policy)
        if not isinstance(node, Each | Parallel):
            return self.get_max_cost(bodies[0], status, policy)
        policy = _apply_retry(policy, node)
        branch_statuses: list[EndStatus] = ["any"] if status == "any" else ["done", "stopped"]
        branch_costs = [
            _select_cost(max, [self.get_max_cost(body, branch_status, policy) for branch_status in branch_statuses])
            for body in bodies
        ]
        return node.limit * (branch_costs[0] or 0) if isinstance(node, Each) else _sum_costs(branch_costs)

    def _get_max_leaf_cost(self, node: BaseNode, policy: RetryPolicy | None) -> int:
        if policy is None or not node.max_model_calls:
            return node.max_model_calls
        policy = policy.with_overrides(node.retry)
        if isinstance(node, Panel):
            return sum(self._get_max_leaf_cost(member, policy) for member in node.members)
        # A function that takes `gw.LLM` can raise `Transient`, and then runs again with all of its calls.
        is_rerun = isinstance(node, Node) and node.request_template is None
        attempt_count = 1 + policy.transient if is_rerun else 1
        request_factor = self._request_factors.get(node.role, 1) if node.role else 1
        return attempt_count * node.max_model_calls * policy.requests_per_call * request_factor

    def get_min_calls(self, control_flow: ControlFlowGraph, include_failures: bool = False) -> dict[int, int]:
        """Return the minimum calls before each end, and before each node that is or may contain a gate or router."""
        key = control_flow, include_failures
        if key not in self._min_calls:
            self._min_calls[key] = self._compute_min_calls(control_flow, include_failures)
        return self._min_calls[key]

    def _compute_min_calls(self, control_flow: ControlFlowGraph, include_failures: bool) -> dict[int, int]:
        def get_edge_cost(edge: ControlFlowEdge) -> int | None:
            if edge.is_failure:
                return 0 if include_failures else None
            return self._get_min_step_calls(control_flow, edge.origin, _get_step_status(edge), include_failures)

        weighted_graph = self._create_weighted_graph(control_flow, _build_weighted_edges(control_flow, get_edge_cost))
        goals = [
            vertex
            for vertex, node in enumerate(control_flow.nodes)
            if node.kind in _DECISION_KINDS or control_flow.bodies[vertex]
        ]
        return find_min_costs(weighted_graph, [*goals, control_flow.done_vertex, control_flow.stopped_vertex])

    def get_min_calls_to_end(self, control_flow: ControlFlowGraph, include_failures: bool = False) -> int | None:
        """Return the minimum calls of a run that ends as `done` or `stopped`, or None if no run can."""
        min_calls = self.get_min_calls(control_flow, include_failures)
        return _select_cost(min, [min_calls.get(control_flow.done_vertex), min_calls.get(control_flow.stopped_vertex)])

    def _get_min_step_calls(
        self, control_flow: ControlFlowGraph, vertex: int, status: EndStatus, include_failures: bool
    ) -> int | None:
        node, bodies = control_flow.nodes[vertex], control_flow.bodies[vertex]
        if isinstance(node, Each):  # It may have no items.
            return 0
        if isinstance(node, Parallel):
            return _sum_costs([self.get_min_calls_to_end(body, include_failures) for body in bodies])
        if not bodies:
            return node.min_model_calls
        (body,) = bodies
        end_vertex = body.done_vertex if status == "done" else body.stopped_vertex
        return self.get_min_calls(body, include_failures).get(end_vertex)

    def compute_earliest_exits(self, flat_graph: FlattenedGraph) -> dict[str, int]:
        """Return, by the path of each gate and router, the minimum calls that a run has made when it leaves it."""
        earliest_exits = {}
        for occurrence in flat_graph.occurrences.values():
            _, scope, node_index, node = occurrence
            if node.kind not in _DECISION_KINDS:
                continue
            calls_before = self._get_min_calls_before(scope, node_index, include_failures=False)
            if calls_before is None:  # Failure edges count only for a node that no other path reaches.
                calls_before = self._get_min_calls_before(scope, node_index, include_failures=True)
            if calls_before is not None:
                earliest_exits[occurrence.path] = calls_before + node.min_model_calls
        return earliest_exits

    def _get_min_calls_before(self, scope: Scope, node_index: int, include_failures: bool) -> int | None:
        outer_calls = (
            self._get_min_calls_before(scope.parent, scope.owner_index, include_failures) if scope.parent else 0
        )
        return _sum_costs([outer_calls, self.get_min_calls(scope.control_flow, include_failures).get(node_index)])

    def _create_weighted_graph(
        self, control_flow: ControlFlowGraph, out_edges: list[list[WeightedEdge]]
    ) -> WeightedGraph:
        (start_edge,) = control_flow.out_edges[control_flow.start_vertex]
        return WeightedGraph(out_edges, start_edge.target, control_flow.graph.max_steps, self._search_limit)


def _apply_retry(policy: RetryPolicy | None, node: BaseNode) -> RetryPolicy | None:
    return None if policy is None else policy.with_overrides(node.retry)


def _get_step_status(edge: ControlFlowEdge) -> EndStatus:
    """Return how the step at the origin of `edge` ends when a run takes that edge."""
    if edge.is_failure:
        return "any"
    return "done" if edge.route else "stopped"


def _build_weighted_edges(
    control_flow: ControlFlowGraph, get_edge_cost: Callable[[ControlFlowEdge], int | None]
) -> list[list[WeightedEdge]]:
    """Return the weighted edges that leave each vertex. An edge whose cost is None cannot be taken, and is omitted."""
    out_edges: list[list[WeightedEdge]] = [[] for _ in control_flow.out_edges]
    loop_ids: dict[object, int] = {}
    for vertex in range(len(control_flow.nodes)):
        edges = []
        for edge in control_flow.out_edges[vertex]:
            cost, is_back = get_edge_cost(edge), edge.loop_part == "back"
            if cost is None or (is_back and edge.attempts == 1):
                continue
            loop_id = loop_ids.setdefault(edge.route, len(loop_ids)) if edge.attempts > 1 else None
            edges.append(WeightedEdge(vertex, edge.target, cost, loop_id, edge.attempts - 1, is_back))
        out_edges[vertex] = list(dict.fromkeys(edges))
    return out_edges


def _select_cost(select: Callable[[list[int]], int], costs: Iterable[int | None]) -> int | None:
    """Apply `select` to the costs that are not None. Return None if there is no such cost."""
    feasible_costs = [cost for cost in costs if cost is not None]
    return select(feasible_costs) if feasible_costs else None


def _sum_costs(costs: list[int | None]) -> int | None:
    """Return the sum of `costs`, or None if any of them is None."""
    return None if None in costs else sum(filter(None, costs))
