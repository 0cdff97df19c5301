"""The writer of Excel workbooks."""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

lazy from xlsxwriter import Workbook  # type: ignore[import-untyped,unused-ignore]
lazy from xlsxwriter.exceptions import FileCreateError  # type: ignore[import-untyped,unused-ignore]

from gatewright._text import dump_json, quote_value
from gatewright.errors import UsageError
from gatewright.files.parsing.scalars import FLOAT_PRECISION_LIMIT

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_CHARS = 32_767


class XlsxWriter:
    """Spools each row as JSON, with the names of its `Decimal` cells, which JSON represents as text."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self._column_names: dict[str, None] = {}

    def add_row(self, row: Mapping[str, Any]) -> None:
        self._column_names |= dict.fromkeys(row)
        decimal_names = [name for name, cell in row.items() if isinstance(cell, Decimal)]
        self._spool.write(dump_json([dict(row), decimal_names]) + "\n")

    def save(self, path: Path) -> None:
        if len(self._column_names) > MAX_SHEET_COLUMNS:
            raise _build_limit_error(f"{MAX_SHEET_COLUMNS:,} columns")
        with TemporaryDirectory(prefix=".gatewright-", dir=path.parent) as temporary_directory:
            options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
            try:
                with Workbook(str(path), options) as workbook:
                    self._write_sheet(workbook.add_worksheet("Results"))
            except FileCreateError as error:
                raise OSError(str(error)) from None

    def _write_sheet(self, sheet: Any) -> None:
        names = list(self._column_names)
        sheet.freeze_panes(1, 0)
        for row_index, cells in enumerate(chain([names], self._read_spooled_rows())):
            if row_index >= MAX_SHEET_ROWS:
                raise _build_limit_error(f"{MAX_SHEET_ROWS - 1:,} rows")
            for column_index, cell in enumerate(cells):
                if isinstance(cell, bool):
                    sheet.write_boolean(row_index, column_index, cell)
                elif isinstance(cell, int | float) and abs(cell) < FLOAT_PRECISION_LIMIT:
                    sheet.write_number(row_index, column_index, cell)
                elif isinstance(cell, Decimal) and _is_exact_as_float(cell):
                    sheet.write_number(row_index, column_index, float(cell))
                elif cell is not None:
                    _write_text(sheet, row_index, column_index, cell, names[column_index])

    def _read_spooled_rows(self) -> Iterator[list[Any]]:
        for row, decimal_names in map(json.loads, self._spool):
            for name in decimal_names:
                row[name] = Decimal(row[name])
            yield [row.get(name) for name in self._column_names]


def _is_exact_as_float(value: Decimal) -> bool:
    """Return whether the 15 significant digits of a workbook's number represent `value` exactly."""
    return value.is_finite() and abs(value.adjusted()) < 15 and Decimal(f"{float(value):.15g}") == value


def _write_text(sheet: Any, row_index: int, column_index: int, cell: Any, column_name: str) -> None:
    text = str(cell) if isinstance(cell, str | Decimal) else dump_json(cell)
    text = text.encode(errors="backslashreplace").decode()
    # Excel counts UTF-16 code units, and a character has at most two.
    if len(text) > MAX_CELL_CHARS // 2 and len(text.encode("utf-16-le")) > 2 * MAX_CELL_CHARS:
        location = f"row {row_index + 1}, column {quote_value(column_name)}"
        raise _build_limit_error(f"{MAX_CELL_CHARS:,} characters in a cell ({location})")
    if text.startswith("<r>") and text.endswith("</r>"):
        # `write_string` treats such text as rich-text markup and writes it unescaped.
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
    else:
        sheet.write_string(row_index, column_index, text)


def _build_limit_error(limit: str) -> UsageError:
    return UsageError(
        f"A workbook cannot hold more than {limit}.",
        code="workbook_limit_exceeded",
        hint="Write a .csv or .jsonl file instead.",
    )
