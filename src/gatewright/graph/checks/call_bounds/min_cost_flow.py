"""The maximum-gain flow of one unit through a network, in which each cycle with a positive gain is also saturated.

This is min-cost flow with the gains negated, solved by successive shortest paths.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple


class FlowEdge(NamedTuple):
    origin: int
    target: int
    gain: int
    capacity: int | None
    """None for no limit. The edges without a limit must form no cycle."""


def compute_max_gain_flow(edges: Sequence[FlowEdge], source: int, sink: int) -> list[int]:
    """Return the flow through each of `edges` that sends one unit from `source` to `sink` with the maximum gain."""
    network = _ResidualNetwork(edges, source, sink)
    for root in sorted(network.excesses, key=network.potentials.__getitem__):
        while network.excesses[root] > 0:
            network.augment_from(root)
    return network.capacities[1::2]


class _ResidualNetwork:
    """A pseudoflow with no negative reduced cost. Residual edge `2 * i` is `edges[i]`, and `2 * i + 1` its reverse.

    Attributes:
        capacities: The remaining capacity of each residual edge. That of a reverse edge equals the flow.
        excesses: For each vertex, its supply and inflow minus its outflow.
        potentials: The vertex potentials that make the reduced costs non-negative.
    """

    def __init__(self, edges: Sequence[FlowEdge], source: int, sink: int) -> None:
        self.potentials = _compute_initial_potentials(edges)
        self.capacities: list[int] = []
        self.excesses: dict[int, int] = defaultdict(int, {source: 1, sink: -1})
        self._out_edges: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        """For each vertex, the index, target and cost of each residual edge that leaves it."""
        unlimited_capacity = 2 + sum(edge.capacity or 0 for edge in edges)
        for origin, target, gain, capacity in edges:
            edge_index = len(self.capacities)
            self._out_edges[origin].append((edge_index, target, -gain))
            self._out_edges[target].append((edge_index + 1, origin, gain))
            has_negative_cost = self.potentials[origin] - gain < self.potentials[target]
            flow = capacity if capacity and has_negative_cost else 0
            self.capacities += [(capacity or unlimited_capacity) - flow, flow]
            self.excesses[target] += flow
            self.excesses[origin] -= flow

    def augment_from(self, root: int) -> None:
        """Send the excess of `root` along shortest paths to the nearest deficits.

        All loops back to one node leave their excess at that node, so one search serves as many deficits as it can.
        """
        deficit_vertices, parents = self._find_nearest_deficits(root)
        capacities, excesses = self.capacities, self.excesses
        for deficit_vertex in deficit_vertices:
            edge_indexes, vertex = [], deficit_vertex
            while vertex != root:
                edge_index, vertex = parents[vertex]
                edge_indexes.append(edge_index)
            amount = min(excesses[root], -excesses[deficit_vertex], *(capacities[index] for index in edge_indexes))
            for edge_index in edge_indexes:
                capacities[edge_index] -= amount
                capacities[edge_index ^ 1] += amount
            excesses[root] -= amount
            excesses[deficit_vertex] += amount

    def _find_nearest_deficits(self, root: int) -> tuple[list[int], dict[int, tuple[int, int]]]:
        """Run Dijkstra's algorithm until the deficits reached cover the excess of `root`, and update the potentials.

        Return those vertices, and for each reached vertex the index and origin of the edge that leads to it.
        """
        capacities, excesses, potentials = self.capacities, self.excesses, self.potentials
        final_distances: dict[int, int] = {}
        tentative_distances = {root: 0}
        parents: dict[int, tuple[int, int]] = {}
        deficit_vertices = []
        queue = [(0, 0, root)]
        remaining_excess, max_distance = excesses[root], 0
        while queue and remaining_excess > 0:
            distance, hop_count, vertex = heapq.heappop(queue)
            if vertex in final_distances:
                continue
            final_distances[vertex] = max_distance = distance
            if excesses[vertex] < 0:
                deficit_vertices.append(vertex)
                remaining_excess += excesses[vertex]
            base_distance = distance + potentials[vertex]
            for edge_index, target, cost in self._out_edges[vertex]:
                if capacities[edge_index]:
                    new_distance = base_distance + cost - potentials[target]
                    if target not in tentative_distances or new_distance < tentative_distances[target]:
                        tentative_distances[target] = new_distance
                        parents[target] = edge_index, vertex
                        heapq.heappush(queue, (new_distance, hop_count + 1, target))
        for vertex, distance in final_distances.items():
            potentials[vertex] += distance - max_distance
        return deficit_vertices, parents


def _compute_initial_potentials(edges: Sequence[FlowEdge]) -> dict[int, int]:
    """Return potentials under which no unlimited edge has a negative reduced cost."""
    in_edges: dict[int, list[FlowEdge]] = {vertex: [] for edge in edges for vertex in (edge.origin, edge.target)}
    for edge in edges:
        if edge.capacity is None:
            in_edges[edge.target].append(edge)
    predecessors = {vertex: [edge.origin for edge in in_edges[vertex]] for vertex in in_edges}
    potentials: dict[int, int] = {}
    for vertex in TopologicalSorter(predecessors).static_order():
        potentials[vertex] = min((potentials[edge.origin] - edge.gain for edge in in_edges[vertex]), default=0)
    return potentials
