"""The check that some path produces a value for each optional parameter."""

from collections.abc import Iterator
from operator import or_
from typing import NamedTuple

from gatewright.graph.checks.algorithms import solve_dataflow
from gatewright.graph.checks.flattening import FlattenedEdge, FlattenedGraph, NodeOccurrence
from gatewright.graph.contracts import Contract
from gatewright.graph.diagnostics import Diagnostic, Violation
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.panel import Panel


class _OptionalRead(NamedTuple):
    vertex: int
    node: BaseNode
    param_name: str
    contract: Contract

    @property
    def function_key(self) -> tuple[int, Contract]:
        """A key that is equal for every use of the same parameter of the same function."""
        return id(self.node.fn if isinstance(self.node, Node) else self.node), self.contract


def check_optional_parameters(flat_graph: FlattenedGraph) -> Iterator[Diagnostic]:
    """Yield a fault for each `T | None` parameter that would be None in every run."""
    occurrences = flat_graph.occurrences.values()
    reads = [read for occurrence in occurrences for read in _iterate_optional_reads(occurrence)]
    if not reads or any(occurrence.node.signature.violations for occurrence in occurrences):
        return
    bits = {contract: 1 << index for index, contract in enumerate(dict.fromkeys(read.contract for read in reads))}

    def transfer_mask(mask: int, edge: FlattenedEdge) -> int:
        for contract in edge.produced_contracts:
            mask |= bits.get(contract, 0)
        return mask

    graph_input = flat_graph.root.graph.input
    initial_masks = {flat_graph.start_vertex: bits.get(graph_input, 0) if graph_input else 0}
    possible_masks = solve_dataflow(flat_graph.out_edges, initial_masks, transfer_mask, or_)
    # One function may be both the first attempt and the retry, so one use that can receive the value is enough.
    # An unreachable node is reported elsewhere.
    satisfied_keys = {
        read.function_key
        for read in reads
        if read.vertex not in possible_masks or possible_masks[read.vertex] & bits[read.contract]
    }
    for read in reads:
        if read.function_key not in satisfied_keys:
            problem = (
                f"Its parameter `{read.param_name}` would always be None: "
                f"nothing that can run before it produces {read.contract.name}."
            )
            fix = f"Remove the parameter, or add the edge that brings {read.contract.name} to it."
            violation = Violation("parameter_always_none", problem, fix)
            yield flat_graph.create_diagnostic(read.node, violation, flat_graph.find_path_to(read.vertex))


def _iterate_optional_reads(occurrence: NodeOccurrence) -> Iterator[_OptionalRead]:
    nodes = occurrence.node.members if isinstance(occurrence.node, Panel) else (occurrence.node,)
    for node in nodes:
        for param in node.signature.reads:
            if param.contract and param.contract.is_named and param.is_optional and param.default is None:
                yield _OptionalRead(occurrence.vertex, node, param.name, param.contract)
