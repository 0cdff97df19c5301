"""Algorithms on directed graphs whose vertices are the integers from 0. None of them is recursive."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

type Adjacency = Sequence[Sequence[int]]
"""The successors of each vertex."""
type SearchTree = dict[int, int | None]
"""The parent of each vertex that a search reached, in order of discovery. A root has the parent None."""


class DirectedEdge(Protocol):
    @property
    def target(self) -> int: ...


def build_adjacency[EdgeT: DirectedEdge](
    out_edges: Iterable[Iterable[EdgeT]], predicate: Callable[[EdgeT], object] = lambda _: True
) -> list[list[int]]:
    """Return the targets of the edges that leave each vertex and satisfy `predicate`."""
    return [[edge.target for edge in edges if predicate(edge)] for edges in out_edges]


def reverse_adjacency(successors: Adjacency) -> list[list[int]]:
    """Return the predecessors of each vertex."""
    predecessors: list[list[int]] = [[] for _ in successors]
    for origin, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(origin)
    return predecessors


def find_reachable(successors: Adjacency | Mapping[int, Sequence[int]], roots: Iterable[int]) -> SearchTree:
    """Return the breadth-first search tree of the vertices that are reachable from `roots`."""
    parents: SearchTree = dict.fromkeys(roots)
    queue = list(parents)
    for vertex in queue:
        for target in successors[vertex]:
            if target not in parents:
                parents[target] = vertex
                queue.append(target)
    return parents


def trace_path(parents: SearchTree, vertex: int | None) -> list[int]:
    """Return the path from a root of `parents` to `vertex`, or an empty list if the search did not reach it."""
    path = []
    while vertex is not None and vertex in parents:
        path.append(vertex)
        vertex = parents[vertex]
    return path[::-1]


def compute_postorder(successors: Adjacency, roots: Iterable[int], visited: set[int] | None = None) -> list[int]:
    """Return the depth-first postorder from `roots`. Skip the vertices in `visited`, and add the others to it."""
    visited = set() if visited is None else visited
    order = []
    stack: list[tuple[int, Iterator[int]]] = [(-1, iter(roots))]  # Vertex -1 is a virtual parent of the roots.
    while stack:
        for target in stack[-1][1]:
            if target not in visited:
                visited.add(target)
                stack.append((target, iter(successors[target])))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def find_components(successors: Adjacency) -> list[list[int]]:
    """Return the strongly connected components in topological order, by Kosaraju's algorithm."""
    predecessors = reverse_adjacency(successors)
    visited: set[int] = set()
    order = compute_postorder(successors, range(len(successors)))
    return [compute_postorder(predecessors, [root], visited) for root in reversed(order) if root not in visited]


def index_components(components: Iterable[Iterable[int]]) -> dict[int, int]:
    """Return the index of the component of each vertex."""
    return {vertex: index for index, component in enumerate(components) for vertex in component}


def compute_post_dominators(successors: Adjacency) -> dict[int, int]:
    """Return the immediate post-dominator of each vertex, by the algorithm of Cooper, Harvey and Kennedy.

    The virtual vertex `len(successors)` is the common exit, which follows each vertex that has no successor.
    """
    exit_vertex = len(successors)
    successors = [*(targets or [exit_vertex] for targets in successors), []]
    order = compute_postorder(reverse_adjacency(successors), [exit_vertex])
    ranks = {vertex: rank for rank, vertex in enumerate(order)}
    post_dominators = {exit_vertex: exit_vertex}

    def find_common_post_dominator(first: int, second: int) -> int:
        if exit_vertex in (first, second):
            return exit_vertex
        while first != second:
            if ranks[first] < ranks[second]:
                first = post_dominators[first]
            else:
                second = post_dominators[second]
        return first

    has_changed = True
    while has_changed:
        has_changed = False
        for vertex in reversed(order[:-1]):
            post_dominator, *other_targets = (target for target in successors[vertex] if target in post_dominators)
            for target in other_targets:
                post_dominator = find_common_post_dominator(post_dominator, target)
            has_changed |= post_dominators.get(vertex) != post_dominator
            post_dominators[vertex] = post_dominator
    return post_dominators


def solve_dataflow[EdgeT: DirectedEdge, State](
    out_edges: Sequence[Sequence[EdgeT]],
    initial_states: dict[int, State],
    transfer: Callable[[State, EdgeT], State],
    merge: Callable[[State, State], State],
) -> dict[int, State]:
    """Propagate `initial_states` along the edges to a fixed point, and return the state at each reachable vertex.

    `transfer` maps the state before an edge to the state after it. `merge` joins the states that meet at a vertex.
    """
    successors = build_adjacency(out_edges)
    states = dict(initial_states)
    worklist = set(initial_states)
    order = compute_postorder(successors, initial_states)[::-1]
    ranks = {vertex: rank for rank, vertex in enumerate(order)}
    is_reversed = False
    while worklist:
        for vertex in order:
            if vertex not in worklist:
                continue
            worklist.remove(vertex)
            for edge in out_edges[vertex]:
                old_state = states.get(edge.target)
                new_state = transfer(states[vertex], edge)
                if old_state is not None:
                    new_state = merge(old_state, new_state)
                if old_state is None or new_state != old_state:
                    states[edge.target] = new_state
                    worklist.add(edge.target)
        # With alternating root orders, a chain of overlapping loops needs one pass instead of one pass for each loop.
        is_reversed = not is_reversed
        order = compute_postorder(successors, sorted(worklist, key=ranks.__getitem__, reverse=is_reversed))[::-1]
    return states
