"""Prints tables and lists of named fields.

The layout is computed here because `rich.table.Table` takes about 0.25 ms per row.
"""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segments
from rich.text import Text

from gatewright._text import truncate_value
from gatewright.cli.rendering.output import get_console, make_text, print_note, print_result

type Field = tuple[str, object]
"""A name and its value."""

_COLUMN_GAP = 2
_MIN_WRAPPED_COLUMN_WIDTH = 12
_MIN_FIELD_NAME_WIDTH = 7
_MAX_WRAPPED_VALUE_LENGTH = 10_000
"""A longer value is printed unwrapped, because wrapping a whole document takes seconds."""


@dataclass
class _ColumnLayout:
    width: int
    can_wrap: bool = False
    is_right_aligned: bool = False

    @property
    def min_width(self) -> int:
        return min(self.width, _MIN_WRAPPED_COLUMN_WIDTH) if self.can_wrap else self.width


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None) -> None:
    """Print a table, omitting its empty columns.

    If the columns do not fit the terminal, each row is printed as a list of fields, so that no id is truncated.

    Args:
        headers: The column names. The prefix `>` aligns a column to the right, and the suffix `*` lets it wrap.
        rows: The cells of each row. None and missing trailing cells are empty.
        title: A heading to print above the table.
    """
    cell_rows = [_build_cells(row, len(headers)) for row in rows]
    used_indexes = [index for index in range(len(headers)) if any(cells[index].plain for cells in cell_rows)]
    headers = [headers[index] for index in used_indexes]
    cell_rows = [[cells[index] for index in used_indexes] for cells in cell_rows]
    header_cells = [Text(header.strip(">*"), "dim") for header in headers]
    columns = [
        _ColumnLayout(
            width=max(_measure_width(cells[index]) for cells in [header_cells, *cell_rows]),
            can_wrap=header.endswith("*"),
            is_right_aligned=header.startswith(">"),
        )
        for index, header in enumerate(headers)
    ]
    if title:
        print_result(title, style="bold")
    if _compute_total_width([column.min_width for column in columns]) > get_console().width:
        for cells in cell_rows:
            print_fields((name.plain, cell) for name, cell in zip(header_cells, cells, strict=True) if cell.plain)
            print_result()
    elif cell_rows:
        _print_grid([header_cells, *cell_rows], columns)


def print_limit_note(row_count: int, limit: int | None, ordering: str) -> None:
    """Print a note if `limit` may have truncated a listing. `ordering` is a word such as `newest`."""
    if limit is not None and row_count >= limit:
        print_note(f"Showing the {ordering} {limit:,}. Raise --limit for more, or pass --json for all.", style="dim")


def print_fields(fields: Iterable[Field], *, indent: int = 0) -> None:
    """Print each name beside its value, omitting the fields whose value is None or an empty string."""
    max_name_length = max(get_console().width // 3, _MIN_FIELD_NAME_WIDTH + 1)
    rows = [
        (make_text(" " * indent + truncate_value(name, max_name_length), "dim"), make_text(value))
        for name, value in fields
        if value not in (None, "")
    ]
    for is_too_long, group in groupby(rows, lambda row: len(row[1]) > _MAX_WRAPPED_VALUE_LENGTH):
        group_rows = list(group)
        if is_too_long:
            for name, value in group_rows:
                print_result(name)
                print(textwrap.indent(value.plain, " " * (indent + _COLUMN_GAP)))
        else:
            name_width = max(indent + _MIN_FIELD_NAME_WIDTH, *(_measure_width(name) for name, _ in group_rows))
            value_width = max(_measure_width(value) for _, value in group_rows)
            _print_grid(group_rows, [_ColumnLayout(name_width), _ColumnLayout(value_width, can_wrap=True)])


def _build_cells(row: Sequence[object], column_count: int) -> list[Text]:
    cells = [make_text("" if value is None else value) for value in row]
    return cells + [Text()] * (column_count - len(cells))


def _measure_width(cell: Text) -> int:
    return max(map(cell_len, cell.plain.expandtabs().split("\n")))


def _compute_total_width(widths: Sequence[int]) -> int:
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1)


def _print_grid(rows: Iterable[Sequence[Text]], columns: Sequence[_ColumnLayout]) -> None:
    console = get_console()
    _shrink_columns(columns, console.width)
    grid, empty_cell = Text(), Text()
    for row in rows:
        wrapped_cells = [
            _wrap_cell(console, cell, max(column.width, 1)) for cell, column in zip(row, columns, strict=True)
        ]
        for line_cells in zip_longest(*wrapped_cells, fillvalue=empty_cell):
            _append_line(grid, line_cells, columns)
    console.print(Segments(grid.render(console)), crop=False)


def _shrink_columns(columns: Sequence[_ColumnLayout], available_width: int) -> None:
    """Narrow the widest of the columns that can wrap, until all columns fit in `available_width`."""
    if wrapping_columns := [column for column in columns if column.can_wrap]:
        for _ in range(_compute_total_width([column.width for column in columns]) - available_width):
            max(wrapping_columns, key=lambda column: column.width).width -= 1


def _append_line(grid: Text, cells: Sequence[Text], columns: Sequence[_ColumnLayout]) -> None:
    """Append one line to `grid`. Padding is written only before a cell, so that the line has no trailing spaces."""
    pending_spaces = 0
    for cell, column in zip(cells, columns, strict=True):
        padding = column.width - cell.cell_len
        if not cell:
            pending_spaces += column.width
        elif column.is_right_aligned:
            grid.append(" " * (pending_spaces + padding)).append_text(cell)
            pending_spaces = 0
        else:
            grid.append(" " * pending_spaces).append_text(cell)
            pending_spaces = padding
        pending_spaces += _COLUMN_GAP
    grid.append("\n")


def _wrap_cell(console: Console, cell: Text, width: int) -> Sequence[Text]:
    if cell.cell_len <= width and cell.plain.isprintable() and not cell.plain.endswith(" "):
        return [cell]
    lines = list(cell.wrap(console, width, overflow="fold"))
    for line in lines:
        line.rstrip()
    return lines
