"""The maximum cost of a walk through a `WeightedGraph`."""

from collections.abc import Iterable

from gatewright.graph.checks.algorithms import find_reachable
from gatewright.graph.checks.call_bounds.min_cost_flow import FlowEdge, compute_max_gain_flow
from gatewright.graph.checks.call_bounds.weighted_graph import Walk, WeightedEdge, WeightedGraph


def find_max_cost(graph: WeightedGraph, goal: int) -> int | None:
    """Return the maximum cost of a walk to `goal`, or None if there is no such walk.

    If the search limit is reached, return an upper bound and clear `graph.search_limit.is_exact`.
    """
    relaxed_walk = None
    if not graph.has_unbounded_cycle:
        relaxed_walk = _find_max_walk_without_step_limit(graph, goal)
        if relaxed_walk is None:
            return None
        if relaxed_walk.is_exact and (graph.max_steps is None or relaxed_walk.step_count <= graph.max_steps):
            return relaxed_walk.cost
    if graph.max_steps is None:
        assert relaxed_walk
        return _record_inexact_bound(graph, relaxed_walk.cost)
    upper_bound = graph.max_steps * max((edge.cost for edge in graph.iterate_edges()), default=0)
    if relaxed_walk:
        upper_bound = min(upper_bound, relaxed_walk.cost)
    return _find_max_cost_within_step_limit(graph, goal, upper_bound)


def _find_max_cost_within_step_limit(graph: WeightedGraph, goal: int, upper_bound: int) -> int | None:
    start, vertices, max_steps = graph.start, graph.vertices, graph.max_steps
    if any(edge.is_back for edge in graph.iterate_edges()):
        # The graph without loop counts gives a tighter upper bound. It is exact if a greedy walk attains it.
        relaxed_edges = [[edge.without_loop() for edge in edges] for edges in graph.out_edges]
        relaxed_graph = WeightedGraph(relaxed_edges, start, max_steps, graph.search_limit)
        if relaxed_walks := relaxed_graph.search_walks(start, vertices, max_steps, maximize=True):
            upper_bound = min(upper_bound, relaxed_walks[goal].cost) if goal in relaxed_walks else 0
            greedy_walks = graph.search_walks(start, vertices, max_steps, maximize=True, is_greedy=True) or {}
            if goal in greedy_walks and greedy_walks[goal].cost == upper_bound:
                return upper_bound
    if walks := graph.search_walks(start, vertices, max_steps, maximize=True):
        return walks[goal].cost if goal in walks else None
    return _record_inexact_bound(graph, upper_bound)


def _record_inexact_bound(graph: WeightedGraph, upper_bound: int) -> int:
    if upper_bound > 0:  # No cost is negative, so an upper bound of 0 is exact.
        graph.search_limit.is_exact = False
    return upper_bound


def _find_max_walk_without_step_limit(graph: WeightedGraph, goal: int) -> Walk | None:
    # A loop count is irrelevant outside its component, so the components are solved singly in reverse order.
    entries = {graph.start, *(edge.target for edge in graph.iterate_edges() if graph.is_exit(edge))}
    suffixes = {goal: Walk(0, 0)}  # The best walk to `goal` from each entry of a solved component.
    for component in reversed(graph.components):
        edges = [
            edge
            for vertex in component
            for edge in graph.out_edges[vertex]
            if edge.target in suffixes or not graph.is_exit(edge)
        ]
        if not any(map(graph.is_exit, edges)):
            continue
        if all(map(graph.is_exit, edges)):
            suffixes[component[0]] = _select_max_walk((Walk(edge.cost, 1), suffixes[edge.target]) for edge in edges)
            continue
        for entry in entries.intersection(component):
            if walk := _find_max_walk_from_entry(graph, component, edges, entry, suffixes):
                suffixes[entry] = walk
    return suffixes.get(graph.start)


def _find_max_walk_from_entry(
    graph: WeightedGraph, component: list[int], edges: list[WeightedEdge], entry: int, suffixes: dict[int, Walk]
) -> Walk | None:
    relaxed_walk = _solve_flow_relaxation(graph, edges, entry, suffixes)
    if relaxed_walk.is_exact:
        return relaxed_walk
    component_vertices = set(component)
    prefixes = graph.search_walks(entry, component_vertices, None, maximize=True)
    if prefixes is None:
        return relaxed_walk
    candidates = [
        (prefix, suffixes[vertex])
        for vertex, prefix in prefixes.items()
        if vertex in suffixes and vertex not in component_vertices
    ]
    return _select_max_walk(candidates) if candidates else None


def _solve_flow_relaxation(
    graph: WeightedGraph, edges: list[WeightedEdge], entry: int, suffixes: dict[int, Walk]
) -> Walk:
    """Choose only how often each edge of a component is taken. The result is exact if those counts form a walk."""
    sink = len(graph.out_edges)
    edge_suffixes = [suffixes[edge.target] if graph.is_exit(edge) else Walk(0, 0) for edge in edges]
    # The scaled gains break ties in favour of the longest flow, which is the most likely to be connected.
    scale = len(edges) * (1 + sum(edge.repeat_count for edge in edges)) + 1
    flow_edges = [
        FlowEdge(
            edge.origin,
            sink if graph.is_exit(edge) else edge.target,
            gain=(edge.cost + suffix.cost) * scale + 1,
            capacity=edge.repeat_count if edge.is_back else None,
        )
        for edge, suffix in zip(edges, edge_suffixes, strict=True)
    ]
    flows = compute_max_gain_flow(flow_edges, entry, sink)
    cost = step_count = 0
    has_exact_suffixes = True
    used_edges: list[tuple[WeightedEdge, int]] = []
    for edge, suffix, flow in zip(edges, edge_suffixes, flows, strict=True):
        if flow:
            cost += (edge.cost + suffix.cost) * flow
            step_count += (1 + suffix.step_count) * flow
            has_exact_suffixes &= suffix.is_exact
            used_edges.append((edge, flow))
    return Walk(cost, step_count, has_exact_suffixes and _is_single_walk(graph, used_edges, sink))


def _is_single_walk(graph: WeightedGraph, used_edges: list[tuple[WeightedEdge, int]], sink: int) -> bool:
    """Return whether one walk can take each of `used_edges` as often as its flow, in an order that the loops allow."""
    exhausted_loops = {edge.loop_id for edge, flow in used_edges if edge.is_back and flow == edge.repeat_count}
    exited_loops = {edge.loop_id for edge, _ in used_edges if edge.loop_id is not None and not edge.is_back}
    if not exited_loops <= exhausted_loops:
        return False
    # By the BEST theorem, the edges form one walk exactly if the last edges out of the vertices can form a tree that is
    # rooted at `sink`. A back edge cannot be a last edge if the walk later takes the other edge of its loop.
    predecessors: dict[int, list[int]] = {sink: [], **{edge.origin: [] for edge, _ in used_edges}}
    for edge, _ in used_edges:
        if not (edge.is_back and edge.loop_id in exited_loops):
            predecessors[sink if graph.is_exit(edge) else edge.target].append(edge.origin)
    return len(find_reachable(predecessors, [sink])) == len(predecessors)


def _select_max_walk(candidates: Iterable[tuple[Walk, Walk]]) -> Walk:
    """Join each prefix to its suffix, and return the walk with the maximum cost. Ties go to exact, then short walks."""
    walks = (
        Walk(prefix.cost + suffix.cost, prefix.step_count + suffix.step_count, prefix.is_exact and suffix.is_exact)
        for prefix, suffix in candidates
    )
    return max(walks, key=lambda walk: (walk.cost, walk.is_exact, -walk.step_count))
