"""A case is one row of a golden file: an input, and what is expected of its run."""

from dataclasses import dataclass, field
from typing import Any

from gatewright.evals.datasets.dataset import Dataset
from gatewright.graph.contracts import Contract
from gatewright.graph.graph import Graph

WHOLE_OUTPUT = "output"
"""The key in `Case.expected_fields` for an output type that has no fields."""


@dataclass
class Case:
    """One row of a golden file.

    Attributes:
        line: The line of the row in the file.
        input: The input of the graph, or None if the row is invalid.
        row: The cells of the row, by column.
        error: Why the row is invalid, or None.
        expected_fields: The expected value of each output field.
        expected_outcomes: The expected outcome of each router or gate, by node name.
        expected_status: The expected status of the run.
        expected_node: The name of a node that the run must reach.
        expected: The `expected` argument of a custom scorer: the column `expected`, or else `expected_fields`.
        scorer_inputs: The additional values that gate scorers read from the row.
    """

    line: int
    input: Any
    row: dict[str, Any]
    error: str | None = None
    expected_fields: dict[str, Any] = field(default_factory=dict)
    expected_outcomes: dict[str, str] = field(default_factory=dict)
    expected_status: str | None = None
    expected_node: str | None = None
    expected: Any = None
    scorer_inputs: dict[Contract, Any] = field(default_factory=dict)


def read_cases(dataset: Dataset, graph: Graph[Any, Any]) -> list[Case]:
    """Return a case for each row of `dataset`, with the input of `graph` read and the expectations still unset."""
    assert graph.input is not None
    rows = dataset.read_values(graph.input, container_columns=("input",))
    return [Case(row.line, row.value, row.columns, row.error, expected=row.columns.get("expected")) for row in rows]
