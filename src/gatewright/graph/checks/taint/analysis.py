"""Propagating taint through a graph, and reporting each effect that it reaches.

An effect is at fault if it reads a tainted slot (an explicit flow), or if a tainted decision controls whether it runs
(an implicit flow). A decision controls the vertices up to its immediate post-dominator.
"""

from collections import deque
from collections.abc import Container, Iterator
from operator import or_
from typing import NamedTuple

from gatewright.graph.checks.algorithms import (
    build_adjacency,
    compute_post_dominators,
    find_reachable,
    reverse_adjacency,
    solve_dataflow,
)
from gatewright.graph.checks.flattening import FlattenedGraph, NodeOccurrence
from gatewright.graph.checks.taint.data_flow import DataFlowEdge, DataFlowGraph
from gatewright.graph.checks.taint.state import (
    MODEL_ANSWER,
    Assign,
    Copy,
    Decision,
    TaintState,
    build_mask,
    merge_states,
)
from gatewright.graph.contracts import FAILURE, MISSED
from gatewright.graph.diagnostics import Diagnostic, Violation
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node

type _Taint = int | Decision
"""A tainted slot or a tainted decision."""

_UNGATED_FIX = "If that is intended, write @gw.effect(ungated=True)."


class _TaintTrace(NamedTuple):
    """The path along which a taint reaches `vertex`, as a linked list that ends at the model call `source_vertex`."""

    source_vertex: int
    vertex: int
    predecessor: _TaintTrace | None


def is_ungated(node: BaseNode) -> bool:
    return isinstance(node, Node) and node.ungated


def check_taint(flat_graph: FlattenedGraph) -> Iterator[Diagnostic]:
    """Yield a fault for each effect that unchecked model output can reach or select."""
    occurrences = flat_graph.occurrences.values()
    effects = [
        occurrence for occurrence in occurrences if occurrence.node.kind == "effect" and not is_ungated(occurrence.node)
    ]
    if effects and any(occurrence.node.taints_output for occurrence in occurrences):
        yield from _TaintAnalysis(flat_graph, effects).iterate_diagnostics()


class _TaintAnalysis:
    def __init__(self, flat_graph: FlattenedGraph, effects: list[NodeOccurrence]) -> None:
        self._flat_graph = flat_graph
        self._effects = effects
        self._data_flow = DataFlowGraph(flat_graph)
        relevant_vertices = self._find_relevant_vertices()
        self._out_edges = [self._classify_edges(edges, relevant_vertices) for edges in self._data_flow.out_edges]
        post_dominators = compute_post_dominators(
            build_adjacency(self._out_edges, lambda edge: edge.is_conditional or not edge.is_failure)
        )
        self._decision_vertices = {
            vertex for vertex, edges in enumerate(self._out_edges) if any(edge.is_conditional for edge in edges)
        }
        self._joining_decisions: dict[int, set[int]] = {}
        """For each vertex, the decision vertices of which it is the immediate post-dominator."""
        for vertex in self._decision_vertices & post_dominators.keys():
            self._joining_decisions.setdefault(post_dominators[vertex], set()).add(vertex)
        self._live_slots = self._compute_live_slots()
        initial_states = {flat_graph.start_vertex: TaintState(0, {}, {})}
        self._states = solve_dataflow(self._out_edges, initial_states, self._transfer_state, merge_states)
        self._in_edges: dict[int, list[DataFlowEdge]] = {}
        for vertex in self._states:
            for edge in self._out_edges[vertex]:
                self._in_edges.setdefault(edge.target, []).append(edge)
        self._traces: dict[tuple[int, _Taint], _TaintTrace] = {}

    def _get_node(self, vertex: int) -> BaseNode:
        return self._flat_graph.occurrences[vertex].node

    def _find_relevant_vertices(self) -> Container[int]:
        """Return the vertices from which a run can reach an effect or the result of a branch."""
        data_flow = self._data_flow
        successors = build_adjacency(
            data_flow.out_edges, lambda edge: edge.origin not in data_flow.branch_stopped_vertices
        )
        goals = [*(effect.vertex for effect in self._effects), *data_flow.branch_done_vertices]
        return find_reachable(reverse_adjacency(successors), goals)

    def _classify_edges(self, edges: list[DataFlowEdge], relevant_vertices: Container[int]) -> list[DataFlowEdge]:
        """Return the edges that leave one vertex, with `is_conditional` adjusted for its failure edges.

        A failure edge to an irrelevant vertex only ends the run, like a failure without an edge, so it is no decision.
        Any other failure edge makes success one arm of a decision. The verdicts of a gate are never such arms.
        """
        if not any(edge.is_failure and edge.target in relevant_vertices for edge in edges):
            return [edge._replace(is_conditional=False) if edge.is_failure else edge for edge in edges]
        kind = self._get_node(edges[0].origin).kind
        if kind == "graph":
            return [edge._replace(is_conditional=edge.is_failure) for edge in edges]
        if kind in ("gate", "each"):
            return edges
        return [edge._replace(is_conditional=True) for edge in edges]

    def _compute_live_slots(self) -> dict[int, int]:
        """Return, for each vertex, the slots that a later decision may read. Only those need `derived_slots`."""
        reversed_edges: list[list[DataFlowEdge]] = [[] for _ in self._out_edges]
        for edges in self._out_edges:
            for edge in edges:
                reversed_edges[edge.target].append(edge._replace(target=edge.origin))
        initial_masks = dict.fromkeys(range(len(self._out_edges)), 0)
        for vertex in self._decision_vertices:
            initial_masks[vertex] = build_mask(self._data_flow.read_slots[vertex])

        def transfer_mask(live_slots: int, edge: DataFlowEdge) -> int:
            copies = [operation for operation in edge.operations if isinstance(operation, Copy)]
            return live_slots | build_mask(copy.source for copy in copies if live_slots >> copy.slot & 1)

        return solve_dataflow(reversed_edges, initial_masks, transfer_mask, or_)

    def _apply_decision(self, state: TaintState, edge: DataFlowEdge) -> TaintState:
        """Return `state` with the decisions that the origin of `edge` makes on its inputs, replacing earlier ones."""
        vertex = edge.origin
        if vertex not in self._decision_vertices:
            return state
        decisions = {decision: mask for decision, mask in state.decisions.items() if decision.vertex != vertex}
        kind = self._get_node(vertex).kind
        if edge.is_conditional and kind != "graph":
            # The failure of a gate is sanitized by any gate that later accepts its subject.
            subject_slots = edge.result_slots if kind == "gate" else 0
            for slot in self._data_flow.read_slots[vertex]:
                if slot in state.derived_slots and state.tainted_slots >> slot & 1:
                    decisions[Decision(vertex, slot)] = state.derived_slots[slot] | subject_slots
        return state._replace(decisions=decisions)

    def _transfer_state(self, state: TaintState, edge: DataFlowEdge) -> TaintState:
        state = self._apply_decision(state, edge)
        for operation in edge.operations:
            state = operation.apply(state)
        decisions = state.decisions
        if edge.is_conditional and self._get_node(edge.origin).taints_output:
            decisions = {**decisions, Decision(edge.origin, MODEL_ANSWER): edge.result_slots}
        if joining_vertices := self._joining_decisions.get(edge.target):
            decisions = {
                decision: mask for decision, mask in decisions.items() if decision.vertex not in joining_vertices
            }
        live_slots = self._live_slots[edge.target]
        derived_slots = {slot: mask for slot, mask in state.derived_slots.items() if live_slots >> slot & 1}
        return TaintState(state.tainted_slots, derived_slots, decisions)

    def iterate_diagnostics(self) -> Iterator[Diagnostic]:
        for effect in self._effects:
            state = self._states.get(effect.vertex)
            if state is None:
                continue
            read_slots = self._data_flow.read_slots[effect.vertex]
            taints: list[_Taint] = [slot for slot in read_slots if state.tainted_slots >> slot & 1]
            # The gate that a tainted read needs often sanitizes the decision too, so a decision is reported only alone.
            if not taints and state.decisions:
                taints = [list(state.decisions)[-1]]
            for taint in taints:
                trace = self._trace_taint(effect.vertex, taint)
                source_name = self._get_node(trace.source_vertex).name
                if isinstance(taint, Decision):
                    violation = self._describe_tainted_decision(taint, source_name)
                else:
                    violation = self._describe_tainted_read(taint, source_name)
                yield self._flat_graph.create_diagnostic(effect.node, violation, self._build_path(trace))

    def _describe_tainted_read(self, slot: int, source_name: str) -> Violation:
        contract = self._data_flow.slot_contracts[slot]
        assert contract
        problem = (
            f"This effect reads {contract.name}, which can hold or depend on unchecked output of the model in "
            f"{source_name}."
        )
        if contract.verdict_subject:
            fix = "A rejected value has passed no gate. Send it to gw.DEAD_LETTER, or read only checked values."
        elif contract is MISSED or contract is FAILURE:
            fix = f"A model's output can determine it. Put a gate on it and read gw.{contract.as_accepted.name}."
        else:
            fix = f"Put a gate on {contract.name} before it, and have it read gw.{contract.as_accepted.name}."
        return Violation("unchecked_effect_input", problem, f"{fix} {_UNGATED_FIX}")

    def _describe_tainted_decision(self, decision: Decision, source_name: str) -> Violation:
        node = self._get_node(decision.vertex)
        if node.kind == "each":
            condition = f"the items of {node.name}"
        elif any(edge.is_failure and edge.is_conditional for edge in self._out_edges[decision.vertex]):
            condition = f"the edge taken from {node.name} (its on_failure edge, or not)"
        else:
            condition = f"the edge taken from {node.name}"
        contract = None if decision.slot == MODEL_ANSWER else self._data_flow.slot_contracts[decision.slot]
        if contract:
            cause = f"{contract.name}, which is unchecked output of the model in {source_name} or depends on it"
            value_name = contract.name
        else:
            cause = "the answer of its model"
            value_name = "its subject" if node.kind == "gate" else "its result"
        problem = f"Whether this effect runs depends on {condition}, and so on {cause}."
        fix = f"Before the effect, have a gate accept {value_name} or a value derived from it. {_UNGATED_FIX}"
        return Violation("unchecked_effect_condition", problem, fix)

    def _build_path(self, trace: _TaintTrace) -> list[int]:
        reversed_suffix = []
        while trace.predecessor:
            reversed_suffix.append(trace.vertex)
            trace = trace.predecessor
        return self._flat_graph.find_path_to(trace.vertex) + reversed_suffix[::-1]

    def _trace_taint(self, vertex: int, taint: _Taint) -> _TaintTrace:
        """Search backwards from `vertex` for the model call that causes `taint`. Earlier results are reused."""
        successors: dict[tuple[int, _Taint], tuple[int, _Taint] | None] = {(vertex, taint): None}
        queue = deque(successors)
        while (key := queue.popleft()) not in self._traces:
            current_vertex, current_taint = key
            for edge in self._in_edges.get(current_vertex, ()):
                causes = self._find_causes(edge, current_taint)
                if causes is None:
                    source_trace = _TaintTrace(edge.origin, edge.origin, None)
                    self._traces[key] = _TaintTrace(edge.origin, current_vertex, source_trace)
                    queue.appendleft(key)
                    break
                for cause in causes:
                    if (edge.origin, cause) not in successors:
                        successors[edge.origin, cause] = key
                        queue.append((edge.origin, cause))
        trace = self._traces[key]
        while next_key := successors[key]:
            key = next_key
            trace = self._traces[key] = _TaintTrace(trace.source_vertex, key[0], trace)
        return trace

    def _find_causes(self, edge: DataFlowEdge, taint: _Taint) -> list[_Taint] | None:
        """Return the taints before `edge` that cause `taint` after it, or None if the origin's own model call does."""
        if not isinstance(taint, Decision):
            return self._find_slot_causes(edge, taint)
        if taint not in self._transfer_state(self._states[edge.origin], edge).decisions:
            return []
        if taint.vertex != edge.origin:
            return [taint]
        return None if taint.slot == MODEL_ANSWER else [taint.slot]

    def _find_slot_causes(self, edge: DataFlowEdge, slot: int) -> list[_Taint] | None:
        source_slots, is_control_dependent = 1 << slot, False
        for operation in reversed(edge.operations):
            if isinstance(operation, Copy):
                operation = operation.to_assign()
            if isinstance(operation, Assign) and source_slots >> operation.slot & 1:
                if operation.is_model_output:
                    return None
                source_slots = source_slots & ~(1 << operation.slot) | operation.sources
                is_control_dependent |= operation.is_control_dependent
            else:
                source_slots &= ~operation.cleared_slots
        state = self._states[edge.origin]
        causes: list[_Taint] = list(_iterate_slots(source_slots & state.tainted_slots))
        if is_control_dependent:
            for decision in self._apply_decision(state, edge).decisions:
                causes.append(decision.slot if decision.vertex == edge.origin else decision)
        return causes


def _iterate_slots(mask: int) -> Iterator[int]:
    """Yield the slots in `mask`, highest first."""
    while mask:
        slot = mask.bit_length() - 1
        yield slot
        mask ^= 1 << slot
