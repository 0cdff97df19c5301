"""The check that each node's preconditions hold on every path to it.

A precondition is a fact of one of three kinds:

- a `Contract`: the state has a value of that type;
- a gate: that gate has accepted the current value of its subject, as `after=` requires;
- `MISSED_READ`: no `list[Missed]` is waiting to be read.

This is a gen/kill data-flow analysis with one bit for each fact.
"""

import heapq
from collections.abc import Hashable, Iterator
from itertools import count
from operator import or_
from typing import NamedTuple

from gatewright.graph.checks.algorithms import build_adjacency, find_reachable, solve_dataflow
from gatewright.graph.checks.availability_messages import AvailabilityMessages
from gatewright.graph.checks.control_flow import ControlFlowGraph, is_fan_out
from gatewright.graph.checks.flattening import FlattenedEdge, FlattenedGraph, Scope
from gatewright.graph.contracts import MISSED, Contract
from gatewright.graph.diagnostics import Diagnostic
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.review import ReviewGate
from gatewright.graph.nodes.signature import NONE_OUTCOME
from gatewright.graph.routing import Route

MISSED_READ = "missed read"
_MAX_SEARCH_STATES = 20_000


class _Precondition(NamedTuple):
    vertex: int
    scope: Scope
    node: BaseNode | None
    """None if `vertex` is the end of the scope's graph."""
    fact: Hashable


class _Transition(NamedTuple):
    """An edge with its transfer function: it clears the facts in `kill_mask`, then sets those in `gen_mask`."""

    target: int
    kill_mask: int
    gen_mask: int
    edge: FlattenedEdge


class _Counterexample(NamedTuple):
    path: list[int]
    killing_edge: FlattenedEdge | None
    """The edge on `path` that invalidates the fact, or None if the fact never holds on it."""


class _SearchState(NamedTuple):
    """A suffix of a counterexample. The first two fields are its priority in the backward search."""

    pending_loop_count: int
    sequence_number: int
    vertex: int
    pending_loops: frozenset[Route]
    """The loops whose `then` edge is in the suffix, and whose back edge the rest of the path must therefore contain."""
    killing_edge: FlattenedEdge | None
    successor: _SearchState | None


def check_availability(flat_graph: FlattenedGraph) -> Iterator[Diagnostic]:
    """Yield a fault, with a path that shows it, for each precondition that some run can violate."""
    return _AvailabilityAnalysis(flat_graph).iterate_diagnostics()


class _AvailabilityAnalysis:
    def __init__(self, flat_graph: FlattenedGraph) -> None:
        self._flat_graph = flat_graph
        self._messages = AvailabilityMessages(flat_graph)
        self._missed_read_cache: dict[ControlFlowGraph, bool] = {}
        self._preconditions = list(self._iterate_preconditions())
        facts = dict.fromkeys(precondition.fact for precondition in self._preconditions)
        self._bits = {fact: 1 << index for index, fact in enumerate(facts)}
        self._full_mask = (1 << len(self._bits)) - 1
        self._gate_masks: dict[Contract | None, int] = {}
        """For each type, the facts of the gates on it."""
        for fact, bit in self._bits.items():
            if isinstance(fact, BaseNode):
                subject = fact.signature.subject
                self._gate_masks[subject] = self._gate_masks.get(subject, 0) | bit
        self._out_transitions = [
            [_Transition(edge.target, *self._get_kill_and_gen_masks(edge), edge) for edge in edges]
            for edges in flat_graph.out_edges
        ]
        self._initial_mask = self._get_mask(flat_graph.root.graph.input, MISSED_READ)
        self._attainable_mask = self._initial_mask
        """The facts that hold somewhere on some path."""
        self._in_transitions: list[list[_Transition]] = [[] for _ in self._out_transitions]
        for transitions in self._out_transitions:
            for transition in transitions:
                if transition.edge.origin in flat_graph.reachable:
                    self._in_transitions[transition.target].append(transition)
                    self._attainable_mask |= transition.gen_mask

    def _iterate_preconditions(self) -> Iterator[_Precondition]:
        for vertex, scope, node_index, node in self._flat_graph.occurrences.values():
            facts: list[Hashable] = [param.contract for param in node.signature.reads if not param.is_optional]
            if node.kind == "parallel":
                facts += [body.graph.input for body in scope.control_flow.bodies[node_index] if body.graph.input]
            if isinstance(node, Node) and isinstance(node.after, BaseNode) and node.after.kind == "gate":
                facts.append(node.after)
            if is_fan_out(node) and not self._is_missed_read_by_node(scope.control_flow, node_index):
                facts.append(MISSED_READ)
            for fact in dict.fromkeys(facts):
                # An unnamed type has its own diagnostic, and naming the type fixes both.
                if not isinstance(fact, Contract) or fact.is_named:
                    yield _Precondition(vertex, scope, node, fact)
        for scope in self._flat_graph.scopes:
            output = scope.graph.output
            if output and output.is_named and not scope.graph.is_implicit:
                yield _Precondition(scope.done_vertex, scope, None, output)
            if output is not MISSED:
                yield _Precondition(scope.done_vertex, scope, None, MISSED_READ)

    def _is_missed_read_by_node(self, control_flow: ControlFlowGraph, node_index: int) -> bool:
        node = control_flow.nodes[node_index]
        if MISSED in node.signature.read_contracts:
            return True
        # A `gw.each` may have no items, so its body may never run.
        return node.kind != "each" and any(map(self._is_missed_read_by_graph, control_flow.bodies[node_index]))

    def _is_missed_read_by_graph(self, control_flow: ControlFlowGraph) -> bool:
        """Return whether every run of a graph that ends as `done` reads the `list[Missed]` of the enclosing state."""
        if control_flow not in self._missed_read_cache:
            node_vertices = range(len(control_flow.nodes))
            readers = {vertex for vertex in node_vertices if self._is_missed_read_by_node(control_flow, vertex)}
            successors = build_adjacency(
                control_flow.out_edges, lambda edge: edge.is_failure or edge.origin not in readers
            )
            unread_vertices = find_reachable(successors, [control_flow.start_vertex]).keys() - readers
            is_overwritten = any(
                vertex in unread_vertices and is_fan_out(node) for vertex, node in enumerate(control_flow.nodes)
            )
            self._missed_read_cache[control_flow] = (
                bool(readers) and control_flow.done_vertex not in unread_vertices and not is_overwritten
            )
        return self._missed_read_cache[control_flow]

    def _get_mask(self, *facts: Hashable) -> int:
        mask = 0
        for fact in facts:
            mask |= self._bits.get(fact, 0)
        return mask

    def _get_dependent_mask(self, *contracts: Contract) -> int:
        """Return the facts that stop holding when the values of `contracts` are replaced."""
        mask = 0
        for contract in contracts:
            mask |= self._get_mask(contract, contract.as_accepted, contract.as_rejected)
            mask |= self._gate_masks.get(contract, 0)
        return mask

    def _get_kill_and_gen_masks(self, edge: FlattenedEdge) -> tuple[int, int]:
        scope, local_edge, control_flow = edge.scope, edge.local_edge, edge.scope.control_flow
        if local_edge is None:
            # A missing input is reported at the node that runs this graph, so it counts as present inside the graph.
            return self._get_dependent_mask(*scope.reset_contracts), self._get_mask(scope.graph.input, MISSED_READ)
        if local_edge.route is None:
            return 0, 0
        node = control_flow.nodes[local_edge.origin]
        if node.signature.violations and node.signature.outcomes.keys() == {NONE_OUTCOME}:
            return 0, self._full_mask  # The result type is unknown until the signature is fixed.
        writes, removals = control_flow.get_state_change(local_edge)
        kill_mask = self._get_dependent_mask(*writes, *removals)
        gen_mask = self._get_mask(*control_flow.get_produced_contracts(local_edge)) & ~self._get_mask(*removals)
        if subject := control_flow.get_verdict_subject(local_edge):
            kill_mask |= self._get_mask(subject.as_accepted, subject.as_rejected, node)
            is_accepted = local_edge.outcome == "accept"
            # A reviewer can edit the value, which invalidates the acceptance of every other gate.
            if local_edge.outcome == "reject" or (is_accepted and isinstance(node, ReviewGate)):
                kill_mask |= self._gate_masks.get(subject, 0)
            if is_accepted:
                gen_mask |= self._get_mask(node)
        if not local_edge.is_failure:
            if control_flow.can_miss_branch(local_edge.origin):
                kill_mask |= self._get_mask(MISSED_READ)
            elif is_fan_out(node) or self._is_missed_read_by_node(control_flow, local_edge.origin):
                gen_mask |= self._get_mask(MISSED_READ)
        return kill_mask, gen_mask

    def iterate_diagnostics(self) -> Iterator[Diagnostic]:
        # For each vertex, the facts that fail to hold on at least one path, when attempt counts are ignored.
        missing_masks = solve_dataflow(
            self._out_transitions,
            {self._flat_graph.start_vertex: self._full_mask & ~self._initial_mask},
            lambda mask, transition: (mask | transition.kill_mask) & ~transition.gen_mask,
            or_,
        )
        for precondition in self._preconditions:
            bit = self._bits[precondition.fact]
            if not missing_masks.get(precondition.vertex, 0) & bit:
                continue
            if counterexample := self._find_counterexample(precondition.vertex, bit, missing_masks):
                yield self._create_diagnostic(precondition, counterexample)

    def _find_counterexample(
        self, vertex: int, bit: int, missing_masks: dict[int, int], *, respects_loops: bool = True
    ) -> _Counterexample | None:
        """Search backwards from `vertex` for a path after which the fact `bit` does not hold.

        With `respects_loops`, a path takes a loop's `then` edge only after its back edge. The node at `then` can
        therefore read what the loop body produces. That rule is dropped after `_MAX_SEARCH_STATES` states.
        """
        sequence_numbers = count()
        queue = [_SearchState(0, next(sequence_numbers), vertex, frozenset(), None, None)]
        visited_loop_sets: dict[tuple[int, bool], list[frozenset[Route]]] = {}
        while queue:
            state = heapq.heappop(queue)
            if respects_loops and state.sequence_number > _MAX_SEARCH_STATES:
                return self._find_counterexample(vertex, bit, missing_masks, respects_loops=False)
            is_killed = state.killing_edge is not None
            loop_sets = visited_loop_sets.setdefault((state.vertex, is_killed), [])
            is_dominated = any(loops <= state.pending_loops for loops in loop_sets)
            if is_dominated or not (is_killed or missing_masks[state.vertex] & bit):
                continue
            loop_sets.append(state.pending_loops)
            fits_any_prefix = (
                is_killed or state.vertex == self._flat_graph.start_vertex or not bit & self._attainable_mask
            )
            if fits_any_prefix and not state.pending_loops:
                return _Counterexample(self._build_path(state), state.killing_edge)
            for transition in self._in_transitions[state.vertex]:
                edge = transition.edge
                loops = _get_pending_loops_before(edge, state.pending_loops) if respects_loops else state.pending_loops
                if loops is None or (transition.gen_mask & bit and not is_killed):
                    continue
                killing_edge = state.killing_edge or (edge if transition.kill_mask & bit else None)
                heapq.heappush(
                    queue, _SearchState(len(loops), next(sequence_numbers), edge.origin, loops, killing_edge, state)
                )
        return None

    def _build_path(self, state: _SearchState) -> list[int]:
        path = self._flat_graph.find_path_to(state.vertex)
        while state.successor:
            state = state.successor
            path.append(state.vertex)
        return path

    def _create_diagnostic(self, precondition: _Precondition, counterexample: _Counterexample) -> Diagnostic:
        _, scope, node, fact = precondition
        path, killing_edge = counterexample
        is_attainable = bool(self._bits[fact] & self._attainable_mask)
        if isinstance(fact, Contract):
            violation = self._messages.describe_missing_value(node, fact, killing_edge, is_attainable=is_attainable)
        elif isinstance(fact, BaseNode):
            violation = self._messages.describe_missing_acceptance(fact, killing_edge, is_attainable=is_attainable)
        else:
            assert killing_edge
            fan_out = self._flat_graph.occurrences[killing_edge.origin].node
            violation = self._messages.describe_unread_missed(fan_out, node, scope)
            return self._flat_graph.create_diagnostic(fan_out, violation, path)
        return self._flat_graph.create_diagnostic(node or scope.graph, violation, path)


def _get_pending_loops_before(edge: FlattenedEdge, pending_loops: frozenset[Route]) -> frozenset[Route] | None:
    """Return the loops whose back edge a path must take before `edge`, or None if no run can take `edge` here."""
    local_edge = edge.local_edge
    if local_edge is None:
        return None if pending_loops else pending_loops
    components = edge.scope.control_flow.component_indexes
    if pending_loops and components[local_edge.origin] != components[local_edge.target]:
        return None
    if local_edge.loop_part == "back" and local_edge.attempts == 1:
        return None
    if local_edge.route is None or local_edge.attempts == 1:
        return pending_loops
    if local_edge.loop_part == "then":
        return pending_loops | {local_edge.route}
    return pending_loops - {local_edge.route}
