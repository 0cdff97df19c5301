"""Reading of rows under a header, which CSV files, workbooks and data frames share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatewright.files.binding import find_extra_columns, find_text_columns
from gatewright.files.column_names import deduplicate_names
from gatewright.files.errors import RowError
from gatewright.files.parsing.cells import CellParser
from gatewright.files.readers.header import Header
from gatewright.files.readers.validation import RowValidator, validate_records
from gatewright.files.rows import FormattedCell, ReadOptions, Record, Row


@dataclass(frozen=True, kw_only=True)
class TableSource:
    """A table whose header matches the schema.

    Attributes:
        location_prefix: The text before the line number in `Row.where`, such as `sales.csv, line`.
        header: The header row.
        read_records: Returns the non-empty rows under the header, from the start on each call.
        base_directory: The directory from which the paths in rows start.
        prefers_decimal_point: Whether "1.234" is a fraction unless its column shows otherwise.
        has_formats: Whether a cell can be a `FormattedCell`.
    """

    location_prefix: str
    header: Header
    read_records: Callable[[], Iterator[Record]]
    base_directory: Path
    prefers_decimal_point: bool = False
    has_formats: bool = False


def read_table(table: TableSource, validator: RowValidator, options: ReadOptions) -> Iterator[Row[Any]]:
    header, schema = table.header, validator.schema
    names, column_count = deduplicate_names(header.names), len(header.names)
    generated_names = [name for name, raw_name in zip(names, header.names, strict=True) if not raw_name]
    extra_names = find_extra_columns(schema.fields, header.binding, names) if schema.extra == "allow" else []
    text_indexes = find_text_columns(header.binding)
    cell_parser = CellParser(options, table.base_directory, prefers_decimal_point=table.prefers_decimal_point)
    parse_fields = cell_parser.build_row_parser(header.binding, is_table=True)

    def get_columns(cells: list[Any]) -> dict[str, Any]:
        """Return `cells` by column name, without the empty cells of unnamed columns."""
        if table.has_formats:
            cells = [
                _get_column_value(cell, index in text_indexes) if type(cell) is FormattedCell else cell
                for index, cell in enumerate(cells)
            ]
        if len(cells) == column_count and not generated_names:
            return dict(zip(names, cells))  # noqa: B905 (`strict=True` adds a tenth to the time of a row)
        row_names = deduplicate_names(_pad_with_empty_text(names, len(cells)))
        unnamed_columns = {*generated_names, *row_names[column_count:]}
        columns = zip(row_names, _pad_with_empty_text(cells, column_count), strict=True)
        return {name: cell for name, cell in columns if cell != "" or name not in unnamed_columns}

    def parse_row(cells: list[Any]) -> dict[str, Any]:
        if len(cells) < column_count:
            cells = _pad_with_empty_text(cells, column_count)
        elif len(cells) > column_count and any(cell.strip() for cell in cells[column_count:]):
            raise RowError(
                f"the row has {len(cells)} cells and the header has {column_count}.",
                code="too_many_cells",
                hint="Quote any text that contains the separator.",
            )
        elif cells == header.names and column_count > 1:
            raise RowError("the row repeats the header.", code="repeated_header", hint="Delete the row.")
        if extra_names:
            extra_values = {name: cell for name, cell in get_columns(cells).items() if name in extra_names}
            return extra_values | parse_fields(cells)
        return parse_fields(cells)

    return validate_records(
        table.read_records,
        validator,
        cell_parser.conventions,
        location_prefix=table.location_prefix,
        parse=parse_row,
        get_columns=get_columns,
        has_formats=table.has_formats,
    )


def _pad_with_empty_text(items: list[Any], length: int) -> list[Any]:
    return items + [""] * (length - len(items))


def _get_column_value(cell: FormattedCell, is_text_column: bool) -> Any:
    """Return the value for `Row.columns`, so that a result file has quantities as numbers and identifiers as text."""
    return str(cell) if is_text_column or cell.is_identifier else cell.value
