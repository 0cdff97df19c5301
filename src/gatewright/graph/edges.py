"""The targets of edges, and edges as the user declares them."""

import enum
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from gatewright.errors import UsageError
from gatewright.graph.nodes.base import BaseNode, NodeMapper, require_node
from gatewright.graph.source_location import SourceLocation

FAILURE_LABEL = "failure"
"""The label of an `on_failure` edge."""


class Terminal(enum.Enum):
    """The entry and the exits of a graph.

    Attributes:
        START: The origin of the first edge.
        END: The target at which a run or branch is `done`.
        DEAD_LETTER: The target at which a run or branch is `stopped` and a dead letter is filed.
    """

    START = "START"
    END = "END"
    DEAD_LETTER = "DEAD_LETTER"

    def __repr__(self) -> str:
        return f"gw.{self.name}"


START, END, DEAD_LETTER = Terminal.START, Terminal.END, Terminal.DEAD_LETTER
type NodeOrTerminal = BaseNode | Terminal


@dataclass(frozen=True)
class Loop:
    """The edge target that `loop` creates. The fields are its arguments, with `back` for `node`."""

    back: BaseNode
    attempts: int
    then: NodeOrTerminal


type EdgeTarget = NodeOrTerminal | Loop
type DeclarationKind = Literal["fixed", "outcome", "default", "failure"]


if TYPE_CHECKING:
    # Type checkers require both keywords. At run time they are optional, so that the error can show the fix.
    def loop(node: BaseNode, *, attempts: int, then: NodeOrTerminal) -> Loop:
        """Create an edge target that leads back to `node`, and to `then` once the edge is taken `attempts` times."""
else:

    def loop(node: BaseNode, *, attempts: int | None = None, then: NodeOrTerminal | None = None) -> Loop:
        """Create an edge target that leads back to `node`, and to `then` once the edge is taken `attempts` times.

        The count lasts for one invocation of the graph.

        Args:
            node: The node to go back to.
            attempts: The total number of attempts, including the first. Required.
            then: The node, `gw.END` or `gw.DEAD_LETTER` to go to after the last attempt. Required.

        Returns:
            A target for `Graph.chain`, `Graph.branch` or `Graph.on_failure`.

        Raises:
            UsageError: An argument is missing or invalid.
        """
        return _create_loop(require_node(node, "gw.loop"), attempts, then)


def _create_loop(node: BaseNode, attempts: int | None, then: NodeOrTerminal | None) -> Loop:
    if attempts is None or then is None:
        missing_argument = (
            "attempts=, the number of attempts" if attempts is None else "then=, the target after its last attempt"
        )
        raise UsageError(
            f"The loop back to {node.name} lacks {missing_argument}.",
            code="missing_loop_argument",
            hint=f"Write gw.loop({node.name}, attempts={attempts or 3}, then=gw.DEAD_LETTER), "
            "or pass a node or gw.END as then.",
        )
    if not isinstance(attempts, int) or attempts < 1:
        raise UsageError(f"attempts of gw.loop must be an integer of at least 1, got {attempts!r}.")
    if then not in (END, DEAD_LETTER):
        require_node(then, "gw.loop(then=...)")
    return Loop(node, attempts, then)


@dataclass(frozen=True)
class EdgeDeclaration:
    """One edge as it was passed to `chain`, `branch` or `on_failure`.

    Attributes:
        origin: The node that the edge leaves, or `START`.
        kind: `"fixed"` from `chain`, `"outcome"` or `"default"` from `branch`, and `"failure"` from `on_failure`.
        outcome: For the kind `"outcome"`, the label, router value, verdict or type that selects the edge.
        target: Where the edge leads.
        source: The location of the call.
    """

    origin: NodeOrTerminal
    kind: DeclarationKind
    outcome: Any
    target: EdgeTarget
    source: SourceLocation

    @property
    def nodes(self) -> list[BaseNode]:
        """The origin and the targets, except terminals."""
        targets = (self.target.back, self.target.then) if isinstance(self.target, Loop) else (self.target,)
        return [endpoint for endpoint in (self.origin, *targets) if isinstance(endpoint, BaseNode)]

    def with_mapped_nodes(self, mapper: NodeMapper) -> EdgeDeclaration:
        """Return a copy in which `mapper` has replaced each of `nodes`."""

        def map_endpoint(endpoint: NodeOrTerminal) -> NodeOrTerminal:
            return mapper(endpoint) if isinstance(endpoint, BaseNode) else endpoint

        origin = map_endpoint(self.origin)
        if isinstance(self.target, Loop):
            target = Loop(mapper(self.target.back), self.target.attempts, map_endpoint(self.target.then))
            return replace(self, origin=origin, target=target)
        return replace(self, origin=origin, target=map_endpoint(self.target))


@dataclass(frozen=True)
class Edge:
    """One element of `Proof.edges`. A `gw.loop` is two edges. Stored graph structures use these field names.

    Attributes:
        origin: The name of the node that the edge leaves, or `"START"`.
        target: The name of the node that it leads to, `"END"` or `"DEAD_LETTER"`.
        label: The outcome, `"default"` or `"failure"`. Empty for a fixed edge.
        conditional: Whether the edge has a label or is part of a loop.
        loop: Which of a loop's two edges this is, or None.
        attempts: The `attempts` of that loop, or None.
    """

    origin: str
    target: str
    label: str = ""
    conditional: bool = False
    loop: Literal["back", "then"] | None = None
    attempts: int | None = None
