"""The errors and warnings that checking a graph reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from gatewright._text import pluralize
from gatewright.errors import UsageError
from gatewright.graph.source_location import SourceLocation


@dataclass(frozen=True)
class Diagnostic:
    """One element of `GraphError.faults` or of `Proof.warnings`.

    Attributes:
        code: A stable identifier of the broken rule, such as `"missing_value"`. The wording of `problem` may change.
        node: The name of the node or graph at fault.
        source: The file and line that declare that node, or the edge at fault.
        problem: What is wrong.
        fix: How to correct it.
        path: The node names of a run that shows the problem. Empty if no run is needed or none reaches the node.
    """

    code: str
    node: str
    source: SourceLocation
    problem: str
    fix: str
    path: tuple[str, ...] = ()

    def __str__(self) -> str:
        path = f"\n  Path: {' -> '.join(self.path)}" if self.path else ""
        return f"{self.node} ({self.source}): {self.problem}{path}\n  Fix: {self.fix}"


@dataclass(frozen=True)
class Violation:
    """A broken rule that is not yet attached to a node. The fields are those of `Diagnostic`."""

    code: str
    problem: str
    fix: str

    def __str__(self) -> str:
        return f"{self.problem} {self.fix}"

    def to_diagnostic(self, node_name: str, source: SourceLocation, path: tuple[str, ...] = ()) -> Diagnostic:
        return Diagnostic(self.code, node_name, source, self.problem, self.fix, path)


class GraphError(UsageError):
    """A graph failed its checks. The message lists every fault.

    Args:
        graph: The name of the graph.
        faults: The diagnostics to report.

    Attributes:
        faults: One `Diagnostic` for each fault.
    """

    code = "invalid_graph"

    def __init__(self, graph: str, faults: Sequence[Diagnostic]) -> None:
        summary = f"The graph {graph} has {pluralize(len(faults), 'fault')}."
        super().__init__("\n\n".join([summary, *map(str, faults)]))
        self.faults = tuple(faults)
