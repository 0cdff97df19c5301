"""The minimum cost of a walk through a `WeightedGraph`."""

import heapq
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from gatewright.graph.checks.call_bounds.weighted_graph import WeightedEdge, WeightedGraph

type _IterationCosts = dict[int | None, int]
"""By loop id, a lower bound on the cost that each repetition of the loop adds."""


class _ShortestPaths(NamedTuple):
    costs: dict[int, int]
    parent_edges: dict[int, WeightedEdge]


def find_min_costs(graph: WeightedGraph, goals: Collection[int]) -> dict[int, int]:
    """Return the minimum cost of a walk to each reachable goal. A goal that is a node needs one step left to run.

    If the search limit is reached, return lower bounds and clear `graph.search_limit.is_exact`.
    """
    relaxation = _ShortestPathRelaxation(graph)
    costs = relaxation.paths.costs
    if not all(relaxation.is_attained(goal) for goal in goals if goal in costs):
        walks = graph.search_walks(graph.start, graph.vertices, graph.max_steps, maximize=False)
        if walks is not None:
            return {goal: walks[goal].cost for goal in goals if goal in walks}
        graph.search_limit.is_exact = False
    return {goal: costs[goal] for goal in goals if goal in costs}


class _ShortestPathRelaxation:
    """Shortest paths on which the `then` edge of a loop also costs a lower bound for the repetitions before it."""

    def __init__(self, graph: WeightedGraph) -> None:
        self._graph = graph
        self._in_degrees = Counter(edge.target for edge in graph.iterate_edges())
        self._in_degrees[graph.start] += 1
        self.paths = _find_shortest_paths(graph, graph.start, {})
        self._iteration_costs: _IterationCosts = {
            edge.loop_id: self._compute_iteration_cost(edge, self.paths.costs)
            for edge in graph.iterate_edges()
            if edge.is_back and edge.origin in self.paths.costs
        }
        if self._iteration_costs:
            self.paths = _find_shortest_paths(graph, graph.start, self._iteration_costs)
        self._step_counts: dict[int, int | None] = {graph.start: 0}
        """For each vertex, the length of a walk that attains its cost, or None if no such walk is known."""

    def _compute_iteration_cost(self, back_edge: WeightedEdge, distances: dict[int, int]) -> int:
        """Return the cost of the detour along the edges that only this loop uses. No two loops share such an edge."""
        cost, vertex = distances[back_edge.origin] + back_edge.cost, back_edge.target
        while self._in_degrees[vertex] == 1:
            inner_edges = [edge for edge in self._graph.out_edges[vertex] if not self._graph.is_exit(edge)]
            if len(inner_edges) != 1 or inner_edges[0].loop_id is not None:
                break
            cost, vertex = cost + inner_edges[0].cost, inner_edges[0].target
        return cost - distances[vertex]

    def is_attained(self, goal: int) -> bool:
        """Return whether a walk that obeys the loop counts and `max_steps` is known to reach `goal` at its cost."""
        reversed_path, vertex = [], goal
        while vertex not in self._step_counts:
            reversed_path.append(self.paths.parent_edges[vertex])
            vertex = reversed_path[-1].origin
        step_count = self._step_counts[vertex]
        for edge in reversed(reversed_path):
            if step_count is not None:
                repeat_steps = self._count_repeat_steps(edge)
                step_count = None if repeat_steps is None else step_count + repeat_steps + 1
            self._step_counts[edge.target] = step_count
        if step_count is None:
            return False
        required_steps = step_count + 1 if self._graph.out_edges[goal] else step_count
        return self._graph.max_steps is None or required_steps <= self._graph.max_steps

    def _count_repeat_steps(self, edge: WeightedEdge) -> int | None:
        """Return the steps of the repetitions that must precede `edge`, or None if they may exceed their cost bound."""
        if edge.loop_id is None or edge.is_back:
            return 0
        siblings = self._graph.out_edges[edge.origin]
        back_edge = next(sibling for sibling in siblings if sibling.is_back and sibling.loop_id == edge.loop_id)
        body_paths = _find_shortest_paths(self._graph, back_edge.target, {}, loop_body_end=edge.origin)
        if body_paths.costs.get(edge.origin) != self._iteration_costs[edge.loop_id] - back_edge.cost:
            return None
        vertex, iteration_steps = edge.origin, 1
        while vertex != back_edge.target:
            vertex = body_paths.parent_edges[vertex].origin
            iteration_steps += 1
        return iteration_steps * edge.repeat_count


def _find_shortest_paths(
    graph: WeightedGraph, root: int, iteration_costs: _IterationCosts, *, loop_body_end: int | None = None
) -> _ShortestPaths:
    """Run Dijkstra's algorithm from `root`. Of two paths with equal cost, the one with fewer steps wins.

    With `loop_body_end`, stop at that vertex, stay in the component of `root`, and take no edge of any loop.
    """
    costs: dict[int, int] = {}
    parent_edges: dict[int, WeightedEdge] = {}
    priorities = {root: (0, 0)}
    queue = [(0, 0, root)]
    while queue and loop_body_end not in costs:
        cost, step_count, vertex = heapq.heappop(queue)
        if vertex in costs:
            continue
        costs[vertex] = cost
        for edge in graph.out_edges[vertex]:
            if loop_body_end is not None and (edge.loop_id is not None or graph.is_exit(edge)):
                continue
            repeat_cost = 0 if edge.is_back else edge.repeat_count * iteration_costs.get(edge.loop_id, 0)
            priority = cost + edge.cost + repeat_cost, step_count + 1
            if edge.target not in priorities or priority < priorities[edge.target]:
                priorities[edge.target] = priority
                parent_edges[edge.target] = edge
                heapq.heappush(queue, (*priority, edge.target))
    return _ShortestPaths(costs, parent_edges)
