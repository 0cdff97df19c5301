"""`Panel`: a gate that combines the verdicts of several gates."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self, Unpack

from gatewright.errors import UsageError
from gatewright.graph.diagnostics import Violation
from gatewright.graph.nodes.base import BaseNode, BaseOptions, NodeMapper, require_node
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.signature import Signature
from gatewright.graph.verdicts import VERDICT_TYPES, Verdict


class Panel(BaseNode):
    """The gate that `panel` creates. Its call counts and its `taints_output` cover its members.

    Attributes:
        members: The gates that run concurrently.
        decide: The node that wraps the function which combines their verdicts.
    """

    kind = "gate"

    def __init__(
        self,
        members: Sequence[BaseNode],
        decide: Node[[list[Verdict]], Verdict],
        name: str,
        **options: Unpack[BaseOptions],
    ) -> None:
        super().__init__(name, **options)
        self.members = tuple(members)
        self.decide = decide

    @property
    def min_model_calls(self) -> int:
        return sum(member.min_model_calls for member in self.members)

    @property
    def max_model_calls(self) -> int:
        return sum(member.max_model_calls for member in self.members)

    @property
    def taints_output(self) -> bool:
        return any(member.taints_output for member in self.members)

    @property
    def children(self) -> tuple[BaseNode, ...]:
        return self.members

    def with_mapped_references(self, mapper: NodeMapper) -> Self:
        members = tuple(map(mapper, self.members))
        if members == self.members:
            return self
        panel_copy = self._copy_without_caches()
        panel_copy.members = members
        return panel_copy

    def _build_signature(self) -> Signature:
        violations = tuple(self._check_members())
        # A type that several members read is required if any of them requires it.
        reads = [param for member in self.members for param in member.signature.reads]
        params = {param.contract: param for param in reads}
        params.update((param.contract, param) for param in reads if not param.is_optional)
        return Signature(tuple(params.values()), self.decide.signature.outcomes, violations=violations)

    def _check_members(self) -> Iterator[Violation]:
        if not all(isinstance(member, Node) and member.kind == "gate" for member in self.members):
            problem = "Its members must be @gw.gate functions or judges."
            yield Violation("invalid_panel_member", problem, "Put a review after the panel, not inside it.")
        if len({member.signature.subject for member in self.members}) > 1:
            fix = "Give each gate the same first parameter."
            yield Violation("panel_subject_mismatch", "Its gates judge different types.", fix)
        if len({member.name for member in self.members}) < len(self.members):
            fix = 'Rename the second use: gate.named("other").'
            yield Violation("duplicate_name", "Two of its gates have the same name.", fix)
        if self.decide.is_async or not self.decide.signature.outcomes.keys() <= VERDICT_TYPES.keys():
            fix = "Write `def ...() -> gw.Accept | gw.Reject`."
            yield Violation("invalid_panel_decide", "Its `decide` must be a plain `def` that returns a verdict.", fix)


def panel(
    *gates: BaseNode, decide: Callable[[list[Verdict]], Verdict], name: str, **options: Unpack[BaseOptions]
) -> Panel:
    """Create a gate that runs several gates concurrently on one value and combines their verdicts.

    Args:
        *gates: `@gw.gate` functions or judges with the same subject.
        decide: A pure function from their verdicts to one verdict. Its return annotation lists the panel's outcomes.
        name: The name of the node.
        **options: `timeout` in seconds, and `retry`.

    Returns:
        The combined gate.

    Raises:
        UsageError: `gates` is empty or contains something other than a node, or an option is invalid.
    """
    if not gates:
        raise UsageError("gw.panel needs at least one gate, got none.")
    members = [require_node(gate, "gw.panel") for gate in gates]
    return Panel(members, Node(decide, "gate", name=name, reads=[]), name, **options)
