"""The blocks that make up the body of a report. The terminal and the HTML page each render them."""

from collections.abc import Sequence
from typing import NamedTuple

from gatewright.evals.reports import Calibration, Evaluation


class Paragraph(NamedTuple):
    text: str
    is_warning: bool = False


class CodeBlock(NamedTuple):
    text: str


class Table(NamedTuple):
    """A table of formatted cells.

    Attributes:
        title: The heading of the table.
        columns: The column names. The prefix `>` marks a numeric column, which is aligned to the right.
        rows: The cells of each row.
        is_case_list: Whether the table can have a row for each case. The terminal shows only its first rows.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    is_case_list: bool = False


class RatePlot(NamedTuple):
    """A plot of pass rate against cost, with a point for each report. `choice` names the point to highlight."""

    reports: Sequence[Evaluation]
    target: float | None
    choice: str | None


class ScorePlot(NamedTuple):
    """A histogram of a gate's scores for each label."""

    report: Calibration


type Block = Paragraph | CodeBlock | Table | RatePlot | ScorePlot
