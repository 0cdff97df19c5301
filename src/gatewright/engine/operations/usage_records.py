"""Read models of counts, usage and traffic."""

from collections import Counter
from dataclasses import dataclass, field

from gatewright.graph.serialization import GraphStructure
from gatewright.types import UNFINISHED_STATUSES


@dataclass(frozen=True, slots=True)
class Counts:
    """The numbers of runs and of open queue items.

    Attributes:
        runs: The number of runs with each status. Replaced runs are not counted.
        open_reviews: The number of open reviews.
        open_dead_letters: The number of open dead letters.
    """

    runs: dict[str, int]
    open_reviews: int
    open_dead_letters: int


@dataclass
class Usage:
    """The usage of one node or one model. Copied steps and reused replies are not counted.

    Attributes:
        name: `graph/node` for a node, or the model's name.
        steps: The number of the node's steps, failed ones included.
        rejections: For a node, the rejections that it gave as a gate. For a model, the rejections that the next gate
            gave to its output.
        failures: The number of the node's steps that failed after all retries.
        calls: The number of requests sent, failed ones included.
        input_tokens: The total of input tokens.
        output_tokens: The total of output tokens.
        cost: The cost in US dollars, or None if `unpriced_calls` is not 0.
        seconds: The mean duration of a node's step or of a model's request, or None if there was none.
        errors: The number of failed requests by category. For a node, `"transient"` includes its own retries.
        known_cost: The cost in US dollars of the calls whose cost is known.
        unpriced_calls: The number of calls whose cost is unknown.
    """

    name: str
    steps: int = 0
    rejections: int = 0
    failures: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    seconds: float | None = None
    errors: dict[str, int] = field(default_factory=dict)
    known_cost: float = 0.0
    unpriced_calls: int = 0


@dataclass
class Stats:
    """Usage by node and by model.

    Attributes:
        runs: The number of runs with each status. Replaced runs are not counted, but their usage is.
        nodes: The usage of each node, in the order of their first steps.
        models: The usage of each model, in the order of their first calls.
    """

    runs: dict[str, int]
    nodes: list[Usage]
    models: list[Usage]

    @property
    def cost(self) -> float | None:
        """The total cost in US dollars, or None if the cost of any call is unknown."""
        return None if self.unpriced_calls else self.known_cost

    @property
    def known_cost(self) -> float:
        """The total cost in US dollars of the calls whose cost is known."""
        return sum((model.known_cost for model in self.models), 0.0)

    @property
    def unpriced_calls(self) -> int:
        """The number of calls whose cost is unknown."""
        return sum(model.unpriced_calls for model in self.models)

    @property
    def cost_per_done_run(self) -> float | None:
        """`cost` divided by the number of done runs, or None if the cost is unknown or no run is done."""
        return self.cost / self.runs["done"] if self.cost is not None and self.runs.get("done") else None


@dataclass
class RunTotals:
    """The counts and the spend of a set of runs. A replaced run is not counted, but its spend is."""

    runs: Counter[str] = field(default_factory=Counter)
    """By status."""
    calls: int = 0
    known_cost: float = 0.0
    unpriced_calls: int = 0

    @property
    def cost(self) -> float | None:
        return None if self.unpriced_calls else self.known_cost

    @property
    def run_count(self) -> int:
        return self.runs.total()

    @property
    def ended_count(self) -> int:
        return self.run_count - sum(self.runs[status] for status in UNFINISHED_STATUSES)


@dataclass(frozen=True)
class BatchSummary:
    id: str
    graph: str
    label: str | None
    created: float
    totals: RunTotals


@dataclass(frozen=True)
class Overview:
    totals: RunTotals
    """Of the runs that match the filter."""
    graphs: dict[str, RunTotals]
    """Of every graph, whatever the filter."""
    batches: list[BatchSummary]
    """The newest batches that match the filter."""


@dataclass(frozen=True)
class Traffic:
    """How often each node ran and each edge was taken, in one run or across the runs of a graph."""

    structure: GraphStructure
    run_count: int
    nodes: dict[str, Usage]
    """By node label."""
    edges: Counter[tuple[str, str, str]]
    """By origin, label and target, as `structure` names them."""
    is_complete: bool = True
    """False if only the newest runs were counted."""
