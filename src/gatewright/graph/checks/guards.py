"""Finding the gates that guard each effect."""

from collections.abc import Hashable
from operator import and_, or_

from gatewright.graph.checks.algorithms import solve_dataflow
from gatewright.graph.checks.flattening import FlattenedEdge, FlattenedGraph, NodeOccurrence


def find_guards(flat_graph: FlattenedGraph) -> dict[str, tuple[str, ...]]:
    """Return the paths of the guards of each effect, by the effect's path.

    A gate guards an effect if, on every path to the effect, it or another gate on the same type has accepted.
    """
    effects = [occurrence for occurrence in flat_graph.occurrences.values() if occurrence.node.kind == "effect"]
    if not effects:
        return {}
    analysis = _GuardAnalysis(flat_graph)
    return {effect.path: tuple(gate.path for gate in analysis.get_guards(effect.vertex)) for effect in effects}


class _GuardAnalysis:
    """A data-flow analysis with one bit for each gate, each node that runs graphs, and each type that a gate judges.

    The bit of a gate or of a type is set while an acceptance holds. The bit of a node that runs graphs is set once that
    node has completed.
    """

    def __init__(self, flat_graph: FlattenedGraph) -> None:
        candidates = [
            occurrence
            for occurrence in flat_graph.occurrences.values()
            if occurrence.node.kind == "gate" or occurrence.node_index in occurrence.scope.child_scopes
        ]
        gates = [candidate for candidate in candidates if candidate.node.kind == "gate"]
        keys: list[Hashable] = [candidate.vertex for candidate in candidates]
        keys += [gate.node.signature.subject for gate in gates]
        self._bits = {key: 1 << index for index, key in enumerate(dict.fromkeys(keys))}
        self._subject_masks: dict[Hashable, int] = {}
        """For each type, its own bit and the bits of the gates on it."""
        for gate in gates:
            subject = gate.node.signature.subject
            mask = self._subject_masks.get(subject, self._bits[subject])
            self._subject_masks[subject] = mask | self._bits[gate.vertex]
        initial_masks = {flat_graph.start_vertex: 0}
        self._must_masks = solve_dataflow(flat_graph.out_edges, initial_masks, self._transfer_mask, and_)
        self._may_masks = solve_dataflow(flat_graph.out_edges, initial_masks, self._transfer_mask, or_)
        self._inner_guards: dict[int, list[NodeOccurrence]] = {}
        """For each node that runs graphs, the gates that guard the ends of those graphs."""
        for scope in reversed(flat_graph.scopes[1:]):  # An inner scope is needed before the scope around it.
            assert scope.parent
            node_vertices = range(scope.offset, scope.done_vertex)
            scope_candidates = [flat_graph.occurrences[vertex] for vertex in node_vertices if vertex in self._bits]
            owner_guards = self._inner_guards.setdefault(scope.parent.offset + scope.owner_index, [])
            owner_guards[:0] = self._select_guards(scope.done_vertex, scope_candidates)
        self._candidates = [
            candidate
            for candidate in candidates
            if candidate.node.kind == "gate" or self._inner_guards[candidate.vertex]
        ]

    def get_guards(self, vertex: int) -> list[NodeOccurrence]:
        return self._select_guards(vertex, self._candidates)

    def _transfer_mask(self, mask: int, edge: FlattenedEdge) -> int:
        local_edge, bits = edge.local_edge, self._bits
        if local_edge is None or local_edge.route is None or local_edge.is_failure or edge.origin not in bits:
            return mask
        subject = edge.scope.control_flow.get_verdict_subject(local_edge)
        if subject is None:
            return mask | bits[edge.origin]
        if local_edge.outcome == "accept":
            return mask | bits[edge.origin] | bits[subject]
        if local_edge.outcome == "reject":
            return mask & ~self._subject_masks[subject]
        return mask & ~(bits[edge.origin] | bits[subject])

    def _select_guards(self, vertex: int, candidates: list[NodeOccurrence]) -> list[NodeOccurrence]:
        must_mask, may_mask = self._must_masks.get(vertex, 0), self._may_masks.get(vertex, 0)
        guards = []
        for candidate in candidates:
            bit = self._bits[candidate.vertex]
            if candidate.node.kind != "gate":
                if must_mask & bit:
                    guards += self._inner_guards[candidate.vertex]
            elif may_mask & bit and must_mask & (bit | self._bits[candidate.node.signature.subject]):
                guards.append(candidate)
        return guards
