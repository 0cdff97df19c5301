"""The data-flow graph of the taint analysis: nested graphs and branches inlined, with slot operations on each edge."""

from typing import NamedTuple

from gatewright.graph.checks.control_flow import ControlFlowEdge, get_shared_outputs, is_fan_out
from gatewright.graph.checks.flattening import FlattenedGraph, NodeOccurrence, Scope
from gatewright.graph.checks.taint.state import Assign, Clear, Copy, Operation, Sanitize, build_mask
from gatewright.graph.contracts import FAILURE, MISSED, Contract
from gatewright.graph.fan_out import Each


class DataFlowEdge(NamedTuple):
    origin: int
    target: int
    operations: tuple[Operation, ...] = ()
    is_failure: bool = False
    is_conditional: bool = False
    """Whether the origin's inputs or its model's answer select this edge instead of another."""
    result_slots: int = 0
    """The slots that hold the origin's own result after this edge."""


class _BranchSlots(NamedTuple):
    """The slots through which a branch of a fan-out reports its end."""

    result: int
    status: int
    """Tainted if model output can determine whether or why the branch stops."""


class DataFlowGraph:
    """The vertices of a `FlattenedGraph`, and one more vertex for each fan-out at which its branches join.

    Attributes:
        slot_contracts: The type of each slot. None for a `_BranchSlots` slot, which is not a value of the state.
        out_edges: For each vertex, the edges that leave it.
        read_slots: For the vertex of each node, the slots that it reads and that can be tainted.
        branch_done_vertices: The vertices at which a branch ends with its result.
        branch_stopped_vertices: The vertices at which a branch ends without its result.
    """

    def __init__(self, flat_graph: FlattenedGraph) -> None:
        self.slot_contracts: list[Contract | None] = []
        self.out_edges: list[list[DataFlowEdge]] = [[] for _ in flat_graph.out_edges]
        self.read_slots: dict[int, list[int]] = {}
        self.branch_done_vertices: list[int] = []
        self.branch_stopped_vertices: set[int] = set()
        self._local_slots: dict[Scope, dict[Contract, int]] = {}
        self._branch_slots: dict[Scope, _BranchSlots] = {}
        self._allocate_slots(flat_graph)
        for scope in flat_graph.scopes:
            for edge in flat_graph.out_edges[scope.start_vertex]:
                self._add_edge(DataFlowEdge(edge.origin, edge.target))
        for occurrence in flat_graph.occurrences.values():
            if is_fan_out(occurrence.node):
                self._add_fan_out_edges(occurrence)
            elif occurrence.node.kind == "graph":
                self._add_nested_graph_edges(occurrence)
            else:
                self._add_leaf_edges(occurrence)
            self._add_failure_edges(occurrence)

    def _allocate_slots(self, flat_graph: FlattenedGraph) -> None:
        for scope in flat_graph.scopes:
            self._local_slots[scope] = {
                contract: self._allocate_slot(contract) for contract in _get_written_contracts(scope)
            }
        for vertex, scope, node_index, node in flat_graph.occurrences.values():
            self.read_slots[vertex] = [
                self._get_slot(scope, contract) for contract in node.signature.read_contracts if _is_taintable(contract)
            ]
            if is_fan_out(node):
                for body in scope.child_scopes[node_index]:
                    self._branch_slots[body] = _BranchSlots(self._allocate_slot(None), self._allocate_slot(None))

    def _allocate_slot(self, contract: Contract | None) -> int:
        self.slot_contracts.append(contract)
        return len(self.slot_contracts) - 1

    def _get_slot(self, scope: Scope, contract: Contract) -> int:
        """Return the slot of `contract` in the nearest scope that writes it, or else in the root scope."""
        while scope.parent and contract not in self._local_slots[scope]:
            scope = scope.parent
        if contract not in self._local_slots[scope]:
            self._local_slots[scope][contract] = self._allocate_slot(contract)
        return self._local_slots[scope][contract]

    def _add_edge(self, edge: DataFlowEdge) -> None:
        self.out_edges[edge.origin].append(edge)

    def _create_write(self, scope: Scope, contract: Contract, sources: int, is_model_output: bool = False) -> Assign:
        slot = self._get_slot(scope, contract)
        if contract in scope.graph.reducers:
            sources |= 1 << slot
        return Assign(slot, sources, is_model_output, cleared_slots=1 << self._get_slot(scope, contract.as_rejected))

    def _create_status_writes(self, scope: Scope, sources: int, is_model_output: bool) -> list[Operation]:
        """Return the write to the status slot of the nearest enclosing branch. It is empty outside a fan-out."""
        while scope.parent and scope not in self._branch_slots:
            scope = scope.parent
        if scope not in self._branch_slots:
            return []
        status_slot = self._branch_slots[scope].status
        return [Assign(status_slot, sources | 1 << status_slot, is_model_output, is_control_dependent=False)]

    def _add_leaf_edges(self, occurrence: NodeOccurrence) -> None:
        vertex, scope, _, node = occurrence
        control_flow = scope.control_flow
        sources, is_model_output = build_mask(self.read_slots[vertex]), node.taints_output
        edges = _get_success_edges(occurrence)
        # The attempt count, not the node, selects between the two edges of one loop.
        has_choice = len({edge.route if edge.loop_part else edge.target for edge in edges}) > 1
        for edge in edges:
            writes = [
                self._create_write(scope, contract, sources, is_model_output)
                for contract in control_flow.get_state_change(edge).writes
            ]
            operations: list[Operation] = []
            if has_choice or edge.target == control_flow.stopped_vertex:
                operations += self._create_status_writes(scope, sources, is_model_output)
            if subject := control_flow.get_verdict_subject(edge):
                rejected_slot = self._get_slot(scope, subject.as_rejected)
                if edge.outcome == "accept":
                    operations.append(Sanitize(self._get_slot(scope, subject), 1 << rejected_slot))
                elif edge.outcome == "reject":
                    operations.append(Assign(rejected_slot, sources, is_model_output))
                else:
                    operations.append(_create_reset(rejected_slot))
            self._add_edge(
                DataFlowEdge(
                    vertex,
                    scope.offset + edge.target,
                    (*operations, *writes),
                    is_conditional=has_choice and node.kind != "gate",
                    result_slots=build_mask(write.slot for write in writes),
                )
            )

    def _add_failure_edges(self, occurrence: NodeOccurrence) -> None:
        """Add the nearest `on_failure` edges, which may belong to a graph or fan-out that encloses the node."""
        vertex, handler_scope, handler_index, node = occurrence
        while not (edges := [edge for edge in handler_scope.control_flow.out_edges[handler_index] if edge.is_failure]):
            if handler_scope.parent is None:
                return
            handler_scope, handler_index = handler_scope.parent, handler_scope.owner_index
        # A nested graph does not inspect its input. Its nodes do, and they get their own failure edges.
        sources = 0 if node.kind == "graph" else build_mask(self.read_slots[vertex])
        failure_write = self._create_write(handler_scope, FAILURE, sources, node.taints_output)
        result_slots = 1 << failure_write.slot
        if node.kind == "gate" and (subject := node.signature.subject):
            result_slots |= 1 << self._get_slot(occurrence.scope, subject)
        operations = (*self._create_status_writes(handler_scope, sources, node.taints_output), failure_write)
        for edge in edges:
            target = handler_scope.offset + edge.target
            self._add_edge(
                DataFlowEdge(
                    vertex, target, operations, is_failure=True, is_conditional=True, result_slots=result_slots
                )
            )

    def _create_entry_operations(self, body: Scope, item_sources: int = 0) -> list[Operation]:
        """Return the operations that initialize the local slots of `body` when a run enters it."""
        assert body.parent
        reset_contracts = set(body.reset_contracts)
        operations: list[Operation] = []
        for contract, slot in self._local_slots[body].items():
            if (contract.verdict_subject or contract) in reset_contracts:
                operations.append(_create_reset(slot))
            else:
                operations.append(Copy(slot, self._get_slot(body.parent, contract)))
        if body.item:
            operations.append(Assign(self._get_slot(body, body.item), item_sources, is_control_dependent=False))
        return operations

    def _add_nested_graph_edges(self, occurrence: NodeOccurrence) -> None:
        vertex, scope, node_index, _ = occurrence
        (body,) = scope.child_scopes[node_index]
        self._add_edge(DataFlowEdge(vertex, body.start_vertex, tuple(self._create_entry_operations(body))))
        self._add_edge(DataFlowEdge(body.stopped_vertex, scope.stopped_vertex))
        output = body.graph.output
        writes = (self._create_write(scope, output, 1 << self._get_slot(body, output)),) if output else ()
        for edge in _get_success_edges(occurrence):
            if edge.route:
                self._add_edge(DataFlowEdge(body.done_vertex, scope.offset + edge.target, writes))

    def _add_fan_out_edges(self, occurrence: NodeOccurrence) -> None:
        vertex, scope, node_index, node = occurrence
        bodies = scope.child_scopes[node_index]
        join_vertex = len(self.out_edges)
        self.out_edges.append([])
        clear_branches = Clear(build_mask(slot for body in bodies for slot in self._branch_slots[body]))
        if isinstance(node, Each):  # With no items, no branch runs.
            self._add_edge(DataFlowEdge(vertex, join_vertex, (clear_branches,)))
        shared_outputs = get_shared_outputs(node)
        result_sources: dict[Contract, int] = {}
        for body in bodies:
            self._add_branch_edges(occurrence, body, join_vertex, clear_branches)
            if output := body.graph.output:
                result = output.as_list if isinstance(node, Each) or output in shared_outputs else output
                result_sources[result] = result_sources.get(result, 0) | 1 << self._branch_slots[body].result
        status_slots = build_mask(self._branch_slots[body].status for body in bodies)
        result_sources[MISSED] = result_sources.get(MISSED, 0) | status_slots
        # The list of a shared output replaces any earlier single value of that type.
        removals = [
            self._create_write(scope, output, 0)._replace(sources=0, is_control_dependent=False)
            for output in shared_outputs
        ]
        writes = [self._create_write(scope, result, sources) for result, sources in result_sources.items()]
        for edge in _get_success_edges(occurrence):
            self._add_edge(DataFlowEdge(join_vertex, scope.offset + edge.target, (*removals, *writes)))

    def _add_branch_edges(self, fan_out: NodeOccurrence, body: Scope, join_vertex: int, clear_branches: Clear) -> None:
        result_slot, status_slot = self._branch_slots[body]
        item_sources = build_mask(self.read_slots[fan_out.vertex])
        operations = (clear_branches, _create_reset(status_slot), *self._create_entry_operations(body, item_sources))
        is_conditional = isinstance(fan_out.node, Each)
        self._add_edge(DataFlowEdge(fan_out.vertex, body.start_vertex, operations, is_conditional=is_conditional))
        output = body.graph.output
        result_writes = (Assign(result_slot, 1 << self._get_slot(body, output)),) if output else ()
        # Only a branch that stops appears in `list[Missed]`, so the status of a branch that is done is cleared.
        self._add_edge(DataFlowEdge(body.done_vertex, join_vertex, (*result_writes, Clear(1 << status_slot))))
        self._add_edge(DataFlowEdge(body.stopped_vertex, join_vertex, (Assign(status_slot, 1 << status_slot),)))
        self.branch_done_vertices.append(body.done_vertex)
        self.branch_stopped_vertices.add(body.stopped_vertex)


def _create_reset(slot: int) -> Assign:
    """Return the operation that makes `slot` untainted and derived from nothing."""
    return Assign(slot, sources=0, is_control_dependent=False)


def _get_success_edges(occurrence: NodeOccurrence) -> list[ControlFlowEdge]:
    return [edge for edge in occurrence.scope.control_flow.out_edges[occurrence.node_index] if not edge.is_failure]


def _is_taintable(contract: Contract) -> bool:
    """Return False for `Accepted[T]`, and True for every other type."""
    return contract.verdict_subject is None or contract is contract.verdict_subject.as_rejected


def _get_written_contracts(scope: Scope) -> list[Contract]:
    """Return the types that need a local slot in `scope`, because it changes their values or verdicts."""
    control_flow = scope.control_flow
    contracts = list(scope.reset_contracts)
    for edge in control_flow.iterate_edges():
        writes, removals = control_flow.get_state_change(edge)
        contracts += [*writes, *removals]
    gate_subjects = [node.signature.subject for node in control_flow.nodes if node.kind == "gate"]
    rejections = [contract.as_rejected for contract in [*contracts, *gate_subjects] if contract]
    return list(dict.fromkeys([*contracts, *rejections]))
