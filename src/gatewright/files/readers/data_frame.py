"""The reader of data frames, such as those of pandas and Polars."""

import math
from collections.abc import Iterator
from datetime import date, time
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeIs

lazy import narwhals as nw
lazy from narwhals.dependencies import is_numpy_array, is_numpy_scalar, is_pandas_like_dataframe

from gatewright.errors import UsageError
from gatewright.files.column_names import deduplicate_names
from gatewright.files.limits import MAX_COLUMNS
from gatewright.files.parsing.scalars import format_temporal
from gatewright.files.readers.header import find_header, require_header
from gatewright.files.readers.table import TableSource
from gatewright.files.rows import Record
from gatewright.files.schema import RowSchema

_SOURCE_NAME = "the data frame"
_CELLS_PER_SLICE = 50_000


class DataFrame(Protocol):
    """A data frame of any library that narwhals supports."""

    @property
    def columns(self) -> Any: ...


def is_data_frame(value: object) -> TypeIs[DataFrame]:
    if "columns" not in dir(type(value)):
        return False  # Narwhals is not imported for an ordinary iterable.
    candidate: Any = value
    return is_pandas_like_dataframe(candidate) or isinstance(
        nw.from_native(candidate, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


def open_frame_table(native_frame: DataFrame, schema: RowSchema) -> TableSource:
    names, frame = _open_frame(native_frame)
    return TableSource(
        location_prefix=f"{_SOURCE_NAME}, row",
        header=require_header(find_header([(0, names, None)], schema), schema, _SOURCE_NAME),
        read_records=partial(_read_records, frame),
        base_directory=Path(),
        prefers_decimal_point=True,
    )


def read_frame_dicts(native_frame: DataFrame) -> Iterator[dict[str, Any]]:
    """Yield each row by column name, with None for a missing value."""
    names, frame = _open_frame(native_frame)
    names = deduplicate_names(names)
    for _, cells, _ in _read_records(frame):
        yield {name: None if cell == "" else cell for name, cell in zip(names, cells, strict=True)}


def _open_frame(native_frame: Any) -> tuple[list[str], nw.DataFrame[Any]]:
    """Return the column names, which may repeat, and the frame. A named pandas index counts as a column."""
    names = None
    if is_pandas_like_dataframe(native_frame):
        levels = [name for name in native_frame.index.names if name is not None and name not in native_frame.columns]
        native_frame = native_frame.reset_index(level=levels) if levels else native_frame
        names = [
            ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
            for label in native_frame.columns
        ]
        # Narwhals rejects repeated names.
        native_frame = native_frame.set_axis(deduplicate_names(names), axis="columns")
    frame = nw.from_native(native_frame)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if len(frame.columns) > MAX_COLUMNS:
        raise UsageError(
            f"The data frame has {len(frame.columns):,} columns.",
            code="too_many_columns",
            hint=f"Select at most {MAX_COLUMNS:,}.",
        )
    return names or frame.columns, frame


def _read_records(frame: nw.DataFrame[Any]) -> Iterator[Record]:
    rows_per_slice = _CELLS_PER_SLICE // max(len(frame.columns), 1)
    for start in range(0, len(frame), rows_per_slice):
        columns = map(_read_column, frame[start : start + rows_per_slice].iter_columns())
        for row_number, cells in enumerate(zip(*columns, strict=True), start + 1):
            yield row_number, list(cells), None


def _read_column(column: nw.Series[Any]) -> list[Any]:
    cells = [
        None if is_null else cell for cell, is_null in zip(column.to_list(), column.is_null().to_list(), strict=True)
    ]
    if column.dtype == nw.Float32:
        # A direct conversion to a 64-bit float would turn 0.1 into 0.10000000149.
        texts = column.cast(nw.String).to_list()
        cells = [cell and float(text) for cell, text in zip(cells, texts, strict=True)]
    return ["" if value is None else value for value in map(_convert_cell, cells)]


def _convert_cell(cell: Any) -> Any:
    """Return `cell` as the value that a file reader would produce, or None if it is missing."""
    if type(cell) in (str, int, bool):
        return cell
    if isinstance(cell, float):
        if math.isnan(cell):
            return None
        # Pandas stores an integer column as floats once it has a missing value.
        return int(cell) if cell.is_integer() and abs(cell) < 2**53 else float(cell)
    if isinstance(cell, date | time):
        return format_temporal(cell)
    if isinstance(cell, Enum):
        return cell.value
    if isinstance(cell, dict):
        return {str(key): _convert_cell(item) for key, item in cell.items()}
    if isinstance(cell, list | tuple):
        return [_convert_cell(item) for item in cell]
    if is_numpy_array(cell) or is_numpy_scalar(cell):
        # `tolist` returns a timestamp in nanoseconds as an integer, and one in microseconds as a `datetime`.
        return _convert_cell((cell.astype("datetime64[us]") if cell.dtype.kind == "M" else cell).tolist())
    return cell
