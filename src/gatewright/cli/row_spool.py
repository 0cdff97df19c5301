"""Holds the location and the cells of each input row on disk while its batch runs, so that memory stays constant."""

import json
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import Any, Self

from gatewright.files import Row


class RowSpool:
    """A first-in, first-out queue in a temporary file. Consume `record_rows`, then call `read_next_row` for each run.

    Args:
        store_columns: Whether to store the cells of each row, which only a result file needs.
    """

    def __init__(self, *, store_columns: bool) -> None:
        self.row_count = 0
        self.invalid_row_count = 0
        self._store_columns = store_columns
        self._file = TemporaryFile("w+", encoding="ascii")  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def record_rows(self, rows: Iterable[Row[Any]]) -> Iterator[Row[Any]]:
        """Yield `rows` unchanged, and record each one."""
        for row in rows:
            self.row_count += 1
            if row.error is not None:
                self.invalid_row_count += 1
            self._file.write(json.dumps([row.where, row.columns if self._store_columns else {}]) + "\n")
            yield row
        self._file.seek(0)

    def read_next_row(self) -> tuple[str, dict[str, Any]]:
        """Return the next row's location, such as `orders.csv, line 6`, and its cells by column name."""
        location, columns = json.loads(self._file.readline())
        return location, columns
