"""A weighted graph with counted loops, and the exhaustive search of its walks.

Finding the minimum or maximum cost of a walk is in general as hard as the travelling salesman problem. `min_cost.py`
and `max_cost.py` therefore first solve a relaxation of the loop counts, and keep that bound if some walk attains it.
Otherwise they search every walk, up to a `SearchLimit`. Beyond the limit they keep the relaxed bound, which is safe but
may be inexact.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from gatewright.graph.checks.algorithms import build_adjacency, find_components, index_components

MAX_WORK_PER_CHECK = 500_000
MAX_WORK_PER_SEARCH = 200_000
FREE_WORK_PER_VERTEX = 20
"""Each search may do this much work for each vertex, in addition to its share of `MAX_WORK_PER_CHECK`."""

type _Layer = dict[tuple[int, int], int]
"""The best score of the walks with one number of steps, by final vertex and packed loop counters."""


class WeightedEdge(NamedTuple):
    """One step of a run.

    Attributes:
        loop_id: The id that the two edges of a loop share, or None.
        repeat_count: How many times a walk takes the loop's back edge before it takes the other edge.
        is_back: Whether this is the back edge of the loop.
    """

    origin: int
    target: int
    cost: int
    loop_id: int | None = None
    repeat_count: int = 0
    is_back: bool = False

    def without_loop(self) -> WeightedEdge:
        return WeightedEdge(self.origin, self.target, self.cost)


class Walk(NamedTuple):
    cost: int
    step_count: int
    is_exact: bool = True
    """False if the values come from a relaxation that no walk is known to attain."""


@dataclass
class SearchLimit:
    """The search work that one check has left. Work is counted in edges, so every machine gives the same proof."""

    remaining_work: int = MAX_WORK_PER_CHECK
    is_exact: bool = True
    """False once a search that reached the limit has left a bound inexact."""

    def get_max_work(self, vertex_count: int) -> int:
        return FREE_WORK_PER_VERTEX * vertex_count + max(0, min(self.remaining_work, MAX_WORK_PER_SEARCH))

    def record_work(self, work: int, vertex_count: int) -> None:
        self.remaining_work -= max(0, work - FREE_WORK_PER_VERTEX * vertex_count)


class WeightedGraph:
    """A graph whose walks begin at `start` and have at most `max_steps` edges. A vertex without edges is an end."""

    def __init__(
        self, out_edges: Sequence[Sequence[WeightedEdge]], start: int, max_steps: int | None, search_limit: SearchLimit
    ) -> None:
        self.start = start
        self.max_steps = max_steps
        self.search_limit = search_limit
        self.components = find_components(build_adjacency(out_edges))
        self.component_indexes = index_components(self.components)
        self.out_edges = out_edges
        # A walk reaches a loop only once if no path returns from its back edge. That edge is then an ordinary edge, and
        # the loop's other edge is never taken.
        if acyclic_loops := {edge.loop_id for edge in self.iterate_edges() if edge.is_back and self.is_exit(edge)}:
            self.out_edges = [
                [
                    edge.without_loop() if edge.loop_id in acyclic_loops else edge
                    for edge in edges
                    if edge.is_back or edge.loop_id not in acyclic_loops
                ]
                for edges in out_edges
            ]

    @property
    def vertices(self) -> range:
        return range(len(self.out_edges))

    def iterate_edges(self) -> Iterator[WeightedEdge]:
        return (edge for edges in self.out_edges for edge in edges)

    def is_exit(self, edge: WeightedEdge) -> bool:
        """Return whether `edge` leaves its strongly connected component."""
        return self.component_indexes[edge.origin] != self.component_indexes[edge.target]

    @cached_property
    def has_unbounded_cycle(self) -> bool:
        """Whether some cycle contains no back edge, so that only `max_steps` ends a walk."""
        if self.max_steps is None:  # The structure check has already rejected any such cycle.
            return False
        successors = build_adjacency(self.out_edges, lambda edge: not edge.is_back)
        has_self_loop = any(vertex in targets for vertex, targets in enumerate(successors))
        return has_self_loop or len(find_components(successors)) < len(successors)

    @cached_property
    def _packed_edges(self) -> list[list[tuple[int, int, int, int, bool, bool]]]:
        """Each edge as a plain tuple, which the search unpacks faster.

        The loop counters of a component are the digits of one mixed-radix integer. The third element is the place value
        of the edge's loop, or 0 for an edge that is not part of a loop.
        """
        place_values: dict[int | None, int] = {None: 0}
        for component in self.components:
            place_value = 1
            for edge in (edge for vertex in component for edge in self.out_edges[vertex] if edge.is_back):
                place_values[edge.loop_id] = place_value
                place_value *= edge.repeat_count + 1
        return [
            [
                (
                    edge.target,
                    edge.cost,
                    place_values[edge.loop_id],
                    edge.repeat_count,
                    edge.is_back,
                    self.is_exit(edge),
                )
                for edge in edges
            ]
            for edges in self.out_edges
        ]

    def search_walks(
        self, root: int, vertices: Collection[int], max_steps: int | None, *, maximize: bool, is_greedy: bool = False
    ) -> dict[int, Walk] | None:
        """Return the best walk from `root` to each vertex, or None if the search exceeds its limit.

        Args:
            root: The first vertex of each walk.
            vertices: The vertices from which a walk may continue.
            max_steps: The maximum number of edges in a walk.
            maximize: Whether the best walk has the maximum cost instead of the minimum.
            is_greedy: Whether to continue only the best walk to each vertex at each step. The result is then a feasible
                walk that may not be the best.
        """
        sign = 1 if maximize else -1
        max_work = self.search_limit.get_max_work(len(vertices))
        # Around an unbounded cycle the cost can grow at each step, so states are compared only within one layer.
        is_unbounded = maximize and self.has_unbounded_cycle
        best_walks: dict[int, Walk] = {}
        best_scores: _Layer = {}
        layer: _Layer = {(root, 0): 0}
        checkpoint_layer, checkpoint_step = layer, 0
        step = work = 0
        while layer:
            next_layer: _Layer = {}
            competing_scores = next_layer if is_unbounded else best_scores
            for (vertex, counters), score in layer.items():
                edges = self._packed_edges[vertex] if vertex in vertices else ()
                if step == max_steps and edges:
                    continue
                if vertex not in best_walks or score > best_walks[vertex].cost * sign:
                    best_walks[vertex] = Walk(score * sign, step)
                work += len(edges)
                for target, cost, place_value, repeat_count, is_back, is_exit in edges:
                    if place_value:
                        has_repeats_left = counters // place_value % (repeat_count + 1) < repeat_count
                        if has_repeats_left != is_back:
                            continue
                    new_counters = counters + place_value if is_back else counters
                    state = target, 0 if is_exit else new_counters
                    new_score = score + cost * sign
                    if state not in competing_scores or new_score > competing_scores[state]:
                        next_layer[state] = competing_scores[state] = new_score
            layer = _select_best_states(next_layer) if is_greedy else next_layer
            step += 1
            if work > max_work:
                break
            if is_unbounded and max_steps and layer:
                layer, step = _skip_periods(layer, step, checkpoint_layer, checkpoint_step, max_steps)
                if step >= 2 * checkpoint_step:  # Brent's cycle detection moves the checkpoint at doubling intervals.
                    checkpoint_layer, checkpoint_step = layer, step
        self.search_limit.record_work(work, len(vertices))
        return None if layer else best_walks


def _select_best_states(layer: _Layer) -> _Layer:
    """Return `layer` with only the highest-scoring state of each vertex."""
    best_items = {state[0]: (state, score) for state, score in sorted(layer.items(), key=itemgetter(1))}
    return dict(best_items.values())


def _skip_periods(
    layer: _Layer, step: int, checkpoint_layer: _Layer, checkpoint_step: int, max_steps: int
) -> tuple[_Layer, int]:
    """If `layer` is `checkpoint_layer` plus a constant, advance it by whole periods to shortly before `max_steps`."""
    if layer.keys() != checkpoint_layer.keys():
        return layer, step
    gains = {layer[state] - checkpoint_layer[state] for state in layer}
    if len(gains) > 1:
        return layer, step
    period, gain = step - checkpoint_step, gains.pop()
    period_count = max(0, (max_steps - step) // period - 1)
    return {state: score + gain * period_count for state, score in layer.items()}, step + period * period_count
