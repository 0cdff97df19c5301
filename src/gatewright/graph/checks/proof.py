"""The result of checking a valid graph."""

from collections.abc import Mapping
from dataclasses import dataclass

from gatewright.graph.diagnostics import Diagnostic
from gatewright.graph.edges import Edge


@dataclass(frozen=True)
class Calls:
    """Bounds on the number of model calls in one run.

    Attributes:
        min: The minimum for a run that ends as `done` or `stopped` without a failure.
        max: The maximum for a run without a failure, including one that `max_steps` ends.
        max_with_retries: The maximum number of requests that the retry policy allows, including `on_failure` edges.
        exact: Whether some run attains each bound. If False, the search limit was reached, but the bounds still hold.
    """

    min: int
    max: int
    max_with_retries: int
    exact: bool = True


@dataclass(frozen=True)
class Proof:
    """The facts that `Graph.check` establishes. A nested node is named by its path, such as `each_page/check_page`.

    Attributes:
        nodes: The names of the graph's own nodes.
        edges: The graph's own edges.
        calls: The bounds on model calls.
        earliest_exits: For each gate and router, the minimum number of calls that a run has made when it leaves it.
        guards: For each effect, the gates that guard it.
        ungated: The effects that are declared with `ungated=True`.
        warnings: Findings that are legal but probably unintended.
        refuses_early: Whether a run can end as `stopped` before any model call.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    calls: Calls
    earliest_exits: Mapping[str, int]
    guards: Mapping[str, tuple[str, ...]]
    ungated: tuple[str, ...]
    warnings: tuple[Diagnostic, ...]
    refuses_early: bool
