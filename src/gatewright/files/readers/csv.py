"""The reader of CSV and TSV files, with separator detection and recovery from unbalanced quotes."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, islice

from gatewright.files.errors import RowError, convert_to_usage_error
from gatewright.files.limits import MAX_COLUMNS, MAX_PREVIEW_CHARS, MAX_ROW_CHARS, build_row_too_long_error
from gatewright.files.parsing.formulas import unescape_formula
from gatewright.files.readers.header import (
    Header,
    find_header_below_title,
    read_candidates,
    require_header,
    select_first_match,
)
from gatewright.files.readers.source import FileSource
from gatewright.files.readers.table import TableSource
from gatewright.files.rows import Record
from gatewright.files.schema import RowSchema

_UNUSED_SEPARATOR = "\x1f"
_MAX_LINES_PER_ROW = 1_000_000
_MAX_PREVIEW_CELLS = 10
# Recovery from an unclosed quote parses lines again. These limits keep the total time linear in the file's length.
_MAX_REPARSED_LINES = 3_000_000
_MAX_REPARSES_PER_LINE = 10


def open_csv_table(source: FileSource, schema: RowSchema, *, prefers_tabs: bool) -> TableSource:
    """Open `source` with the separator under which a row best matches `schema`."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARS))
    separator, best_header = _detect_layout(source, schema, "\t,;|" if prefers_tabs else ",;\t|")
    header = require_header(best_header, schema, source.name)
    if len(header.names) == 1:
        separator = _UNUSED_SEPARATOR  # In a single column, a comma is part of the text.

    def read_data_records() -> Iterator[Record]:
        records = _read_records(source, separator, len(header.names))
        return dropwhile(lambda record: record[0] <= header.line_number, records)

    return TableSource(
        location_prefix=f"{source.name}, line",
        header=header,
        read_records=read_data_records,
        base_directory=source.base_directory,
        prefers_decimal_point=separator == ",",
    )


def _detect_layout(source: FileSource, schema: RowSchema, separators: str) -> tuple[str, Header | None]:
    """Return the separator and the header. An earlier one of `separators` wins a tie."""
    candidates = {separator: read_candidates(_read_records(source, separator), schema) for separator in separators}
    matches = {separator: header for separator in separators if (header := select_first_match(candidates[separator]))}
    if not matches:
        return separators[0], None
    first_separator = min(matches, key=lambda separator: (matches[separator].sort_key, -len(matches[separator].names)))
    first_match = matches[first_separator]

    # A title does not show the separator of its table, so the rows below it are examined under each separator.
    # Under another separator, a line cannot be the header if it is inside a quoted cell or fits `first_match`.
    unsplit_match = replace(first_match, names=[first_separator.join(first_match.names)])
    eligible_lines = {
        row.line_number for row in candidates[first_separator] if 1 in (len(row.names), first_match.name_count)
    }
    layouts: list[tuple[str, Header]] = []
    for separator, rows in candidates.items():
        if separator == first_separator:
            header = find_header_below_title(first_match, rows)
        else:
            eligible_rows = [
                row if row.line_number in eligible_lines else replace(row, binding=[], error=None) for row in rows
            ]
            header = find_header_below_title(unsplit_match, eligible_rows)
        if header:
            layouts.append((separator, header))
    return min(
        layouts,
        key=lambda layout: (layout[1].error is not None, layout[1].sort_key),
        default=(first_separator, first_match),
    )


def _read_records(source: FileSource, separator: str, column_count: int | None = None) -> Iterator[Record]:
    """Yield each non-empty row.

    A row with an unclosed quote consists of its first line only. The other lines that it consumed are parsed again.
    """
    lines = source.read_lines()
    requeued_lines: deque[str] = deque()
    row_lines: list[str] = []

    def feed_lines() -> Iterator[str]:
        """Yield lines to `csv.reader`, and collect those of the current row in `row_lines`."""
        row_length = 0
        while (line := requeued_lines.popleft() if requeued_lines else next(lines, None)) is not None:
            row_length = row_length + len(line) if row_lines else len(line)
            row_lines.append(line)
            if row_length > MAX_COLUMNS:  # A shorter row cannot exceed any limit.
                _check_row_size(row_lines, row_length, separator)
            yield line

    line_number, reparsed_line_count = 1, 0
    while True:
        try:
            for cells in csv.reader(feed_lines(), delimiter=separator, strict=True, skipinitialspace=True):
                line_count = len(row_lines)
                if len(cells) > MAX_COLUMNS:
                    yield line_number, cells[:_MAX_PREVIEW_CELLS], _build_too_many_cells_error()
                elif cells and (cells[0].strip() or "".join(cells).strip()):
                    if line_count == 1:
                        text, row_error = row_lines[0], None
                    else:
                        text, row_error = "".join(row_lines), _detect_merged_rows(row_lines, separator, column_count)
                    yield line_number, list(map(unescape_formula, cells)) if "'" in text else cells, row_error
                line_number += line_count
                row_lines.clear()
            return
        except RowError as error:
            yield line_number, [row_lines[0][:MAX_PREVIEW_CHARS]], error
        except csv.Error:
            yield _split_malformed_line(line_number, row_lines[0], separator)
        reparsed_line_count += len(row_lines) - 1
        if reparsed_line_count > _MAX_REPARSED_LINES + _MAX_REPARSES_PER_LINE * line_number:
            location = f"{source.name} has too many unbalanced quotes to recover from. Line {line_number}"
            raise convert_to_usage_error(location, _build_unclosed_quote_error())
        requeued_lines.extendleft(reversed(row_lines[1:]))
        row_lines.clear()
        line_number += 1


def _check_row_size(row_lines: list[str], row_length: int, separator: str) -> None:
    is_single_line = len(row_lines) == 1
    if row_length > MAX_ROW_CHARS or len(row_lines) > _MAX_LINES_PER_ROW:
        if is_single_line:
            raise build_row_too_long_error()
        raise RowError(
            f'a quote (") is not closed, or the row exceeds {MAX_ROW_CHARS:,} characters or '
            f"{_MAX_LINES_PER_ROW:,} lines.",
            code="unclosed_quote",
            hint="Close the quote and double any quote inside the text, or split the row.",
        )
    if is_single_line and row_lines[0].count(separator) > MAX_COLUMNS and '"' not in row_lines[0]:
        raise _build_too_many_cells_error()


def _split_malformed_line(line_number: int, line: str, separator: str) -> Record:
    """Split a line that `csv.reader` rejected. Balanced quotes are part of the text, as in `"Urgent" she said`."""
    cells = [cell.strip() for cell in line.split(separator, MAX_COLUMNS)]
    is_balanced = all(cell.count('"') % 2 == 0 for cell in cells)
    unquoted_cells = [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in cells]
    return line_number, unquoted_cells, None if is_balanced else _build_unclosed_quote_error()


def _detect_merged_rows(row_lines: list[str], separator: str, column_count: int | None) -> RowError | None:
    """Return an error if the lines of one multi-line row look like separate rows.

    Two stray quotes turn the rows between them into one valid quoted cell. Each such line still has `column_count`
    cells, and its first cell is an id that differs from the row's only in its digits.
    """

    def mask_first_cell(line: str) -> str:
        return re.sub(r"\d+", "0", line.partition(separator)[0])

    if column_count in (None, 1):
        return None
    id_mask = mask_first_cell(row_lines[0])
    if "0" in id_mask and all(
        mask_first_cell(line) == id_mask and line.count(separator) + 1 == column_count
        for line in islice(row_lines, 1, None)
    ):
        return _build_unclosed_quote_error(f", so the row includes {len(row_lines) - 1} more lines that look like rows")
    return None


def _build_unclosed_quote_error(consequence: str = "") -> RowError:
    return RowError(
        f'a quote (") is not closed{consequence}.',
        code="unclosed_quote",
        hint="Close it, and double any quote inside the text.",
    )


def _build_too_many_cells_error() -> RowError:
    return RowError(
        f"the row has more than {MAX_COLUMNS:,} cells.", code="too_many_cells", hint="Check its separators."
    )
