"""The writers of the text formats: JSON Lines, CSV and TSV."""

import csv
import json
import math
import shutil
from collections.abc import Mapping
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

from gatewright._text import dump_json
from gatewright.files.parsing.formulas import escape_formula
from gatewright.files.parsing.numbers import parse_number

_ESCAPED_SURROGATE_CHARS = len(r"\ud800")


class JsonLinesWriter:
    """Spools each row as its final line."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool

    def add_row(self, row: Mapping[str, Any]) -> None:
        self._spool.write(dump_json(dict(row)) + "\n")

    def save(self, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            shutil.copyfileobj(self._spool, file)


class CsvWriter:
    """Spools each row as its final line. A new column is added at the end, so earlier rows need only padding."""

    def __init__(self, spool: IO[str], separator: str) -> None:
        self._spool = spool
        self._separator = separator
        self._spool_writer = csv.writer(spool, delimiter=separator)
        self._column_names: dict[str, None] = {}
        self._row_count = 0
        self._short_row_count = 0
        """The number of rows that were spooled before the last column was added."""
        self._max_line_length = 0
        self._is_ascii = True

    def add_row(self, row: Mapping[str, Any]) -> None:
        if not row.keys() <= self._column_names.keys():
            self._column_names |= dict.fromkeys(row)
            self._short_row_count = self._row_count
        cells = [
            escape_formula(value) if type(value) is str else _format_cell(value)
            for value in map(row.get, self._column_names)
        ]
        self._max_line_length = max(self._max_line_length, self._spool_writer.writerow(cells))
        self._is_ascii = self._is_ascii and all(map(str.isascii, cells))
        self._row_count += 1

    def save(self, path: Path) -> None:
        names = [escape_formula(name if isinstance(name, str) else str(name)) for name in self._column_names]
        # Excel decodes a file as UTF-8 only if it has a byte-order mark.
        encoding = "utf-8" if self._is_ascii and all(map(str.isascii, names)) else "utf-8-sig"
        # The spool escapes each lone surrogate, which makes a cell longer than it was when it was measured.
        csv.field_size_limit(max(csv.field_size_limit(), _ESCAPED_SURROGATE_CHARS * self._max_line_length))
        with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            writer = csv.writer(file, delimiter=self._separator)
            if names:
                writer.writerow(names)
            short_rows = islice(csv.reader(self._spool, delimiter=self._separator), self._short_row_count)
            writer.writerows(cells + [""] * (len(names) - len(cells)) for cells in short_rows)
            shutil.copyfileobj(self._spool, file)


def _format_cell(value: Any) -> str:
    """Return the text of a cell that is not a plain `str`, based on its JSON representation."""
    if value is None:
        return ""
    if type(value) is int:
        return str(value)
    if isinstance(value, Decimal) or (type(value) is float and math.isfinite(value)):
        text = str(value)
        # 1.234 is ambiguous, because some locales group thousands with a point. 1.2340 is not.
        return text + "0" if text[-4:-3] == "." and len(parse_number(text)) > 1 else text
    json_text = dump_json(value)
    json_value = json.loads(json_text)
    if isinstance(json_value, bool | list | dict):
        return json_text
    return escape_formula(json_value) if type(json_value) is str else _format_cell(json_value)
