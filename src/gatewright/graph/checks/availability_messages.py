"""The problem and fix texts of the availability check."""

from functools import cached_property

from gatewright.graph.checks.control_flow import get_shared_outputs
from gatewright.graph.checks.flattening import FlattenedEdge, FlattenedGraph, Scope
from gatewright.graph.contracts import FAILURE, MISSED, Contract
from gatewright.graph.diagnostics import Violation
from gatewright.graph.nodes.base import BaseNode


class AvailabilityMessages:
    """Describes violated preconditions in one graph.

    In each method, `killing_edge` is the edge that invalidated the fact, or None if it never held on the path.
    `is_attainable` is whether the fact holds on any path at all.
    """

    def __init__(self, flat_graph: FlattenedGraph) -> None:
        self._flat_graph = flat_graph

    def describe_missing_value(
        self, reader: BaseNode | None, contract: Contract, killing_edge: FlattenedEdge | None, *, is_attainable: bool
    ) -> Violation:
        """Describe a value that `reader` lacks. `reader` is None for a graph's output at `gw.END`."""
        name = contract.name
        code = "missing_value" if reader else "missing_output"
        requirement = f"It needs {name}" if reader else f"It reaches gw.END without its output {name}"
        alternative = f"take `{name} | None`" if reader and reader.kind != "graph" else "end this path with gw.Stop"
        if killing_edge:
            problem = f"{requirement}, which is no longer in the state: {self._explain_kill(killing_edge, contract)}."
            return Violation(code, problem, self._get_kill_fix(killing_edge, contract, alternative))
        fix = _get_producer_fix(contract, "it" if reader else "gw.END")
        if is_attainable:
            problem = f"{requirement}, which nothing on this path produces."
            return Violation(code, problem, f"{fix} on this path too, or {alternative}.")
        has_namesake = name in self._available_type_names and contract not in self._produced_contracts
        note = f" Another type is also named {name}: use the same class in both places." if has_namesake else ""
        return Violation(code, f"{requirement}, which nothing produces.", f"{fix}.{note}")

    def describe_missing_acceptance(
        self, gate: BaseNode, killing_edge: FlattenedEdge | None, *, is_attainable: bool
    ) -> Violation:
        """Describe an effect with `after=gate` that a run can reach without a current acceptance from `gate`."""
        subject = gate.signature.subject
        requirement = f"It must come after {gate.name} has accepted"
        fix = f"Lead every path to it through the `accept` edge of {gate.name}, after the last change to {subject}."
        if killing_edge and subject:
            problem = f"{requirement}, but {self._explain_kill(killing_edge, subject.as_accepted)}."
            return Violation("missing_acceptance", problem, fix)
        if is_attainable:
            return Violation("missing_acceptance", f"{requirement}, and on this path it has not.", fix)
        problem = f"{requirement}, but no `accept` edge of that gate is in the graph."
        fix = "Pass the gate that is in the graph as after=. A .named(...) copy, or a panel's member, is another gate."
        return Violation("after_gate_not_in_graph", problem, fix)

    def describe_unread_missed(self, fan_out: BaseNode, next_fan_out: BaseNode | None, scope: Scope) -> Violation:
        """Describe a `list[Missed]` from `fan_out` that is unread at `next_fan_out`, or else at the end of `scope`."""
        destination = f"the next fan-out, {next_fan_out.name}," if next_fan_out else "gw.END"
        problem = f"Its branches can stop, and a run can reach {destination} before any node reads which of them did."
        if scope.graph.is_implicit:
            fix = f"Put {fan_out.name} in a gw.Graph, followed by a node that reads `list[gw.Missed]`."
        else:
            fix = "Give a node after it a parameter `missed: list[gw.Missed]`, and handle the missing results there."
        return Violation("missed_not_read", problem, fix)

    @cached_property
    def _produced_contracts(self) -> set[Contract]:
        return {contract for edge in self._flat_graph.iterate_edges() for contract in edge.produced_contracts}

    @cached_property
    def _available_type_names(self) -> set[str]:
        contracts = [self._flat_graph.root.graph.input, *self._produced_contracts]
        return {contract.name for contract in contracts if contract}

    def _explain_kill(self, edge: FlattenedEdge, contract: Contract) -> str:
        """Return a clause that says how `edge` removes `contract` from the state."""
        node = self._flat_graph.occurrences[edge.origin].node
        subject = contract.verdict_subject or contract
        if edge.local_edge is None:
            if subject is edge.scope.item:
                return f"each branch of {node.name} starts with a new {subject.name}, which no gate has judged"
            return f"{edge.scope.graph.name} has a reducer for {subject.name}, and so starts without one"
        if edge.scope.control_flow.get_verdict_subject(edge.local_edge):
            if edge.local_edge.outcome == "accept" and contract is subject.as_accepted:
                return f"a person can edit {subject.name} at {node.name}"
            return f"the last verdict on {subject.name} is `{edge.local_edge.outcome}`, from {node.name}"
        if subject in get_shared_outputs(node):
            return f"{node.name} produces {subject.as_list.name} instead of {subject.name}"
        if contract is subject:
            return f"the branch of {node.name} that produces it can stop"
        return f"{node.name} produces a new {subject.name}, which drops the verdict on the old one"

    def _get_kill_fix(self, edge: FlattenedEdge, contract: Contract, alternative: str) -> str:
        if contract.verdict_subject:
            return f"Read it earlier, put a gate on {contract.verdict_subject.name} in between, or {alternative}."
        if edge.local_edge is None:
            return f"Put a node that returns {contract.name} first in {edge.scope.graph.name}, or {alternative}."
        if contract in get_shared_outputs(self._flat_graph.occurrences[edge.origin].node):
            return f"Read `{contract.as_list.name}`."
        return f"{alternative[0].upper()}{alternative[1:]}."


def _get_producer_fix(contract: Contract, reader_name: str) -> str:
    if subject := contract.verdict_subject:
        outcome = "accept" if contract is subject.as_accepted else "reject"
        return f"Put it after the `{outcome}` edge of a gate on {subject.name}"
    if contract is FAILURE:
        return "Reach it only by graph.on_failure(...)"
    if contract is MISSED:
        return "Put it after gw.each or gw.parallel"
    return f"Put a node that returns {contract.name} before {reader_name}"
