"""The reader of Excel workbooks."""

import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, time, timedelta
from functools import partial
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.files.parsing.scalars import FLOAT_PRECISION_LIMIT, format_temporal
from gatewright.files.readers.header import Header, find_header, require_header
from gatewright.files.readers.source import FileSource
from gatewright.files.readers.table import TableSource
from gatewright.files.readers.xlsx_formats import (
    format_number,
    get_column_number,
    is_identifier_format,
    read_number_formats,
)
from gatewright.files.rows import ErrorCell, FormattedCell, Record
from gatewright.files.schema import RowSchema

MAX_UNPACKED_BYTES = 512 * 2**20
MAX_CELLS = 10_000_000
_CHUNK_BYTES = 2**20
_CHUNK_OVERLAP_BYTES = 200
_NON_EMPTY_CELL_PATTERN = re.compile(rb' r="([A-Z]{1,3})(\d{1,10})"[^<>/]*>')


class _SheetCandidate(NamedTuple):
    name: str
    header: Header
    sheet: Any
    """The loaded sheet. It is None if `header` does not match, so that its memory is freed."""


def open_xlsx_table(source: FileSource, schema: RowSchema, sheet_name: str | None) -> TableSource:
    """Open the sheet `sheet_name` or, if that is None, the one visible sheet that matches `schema`."""
    candidates = _load_candidates(source, schema, sheet_name)
    matching_names = [candidate.name for candidate in candidates if candidate.header.is_match]
    if len(matching_names) > 1:
        raise UsageError(
            f"{source.name} has matching columns on the sheets {', '.join(map(quote_value, matching_names))}.",
            code="ambiguous_sheet",
            hint="Select one with ReadOptions(sheet=NAME).",
        )
    name, header, sheet = min(candidates, key=lambda candidate: candidate.header.sort_key, default=("", None, None))
    table_name = f"{source.name}, sheet {quote_value(name)}" if len(candidates) > 1 else source.name
    header = require_header(header, schema, table_name)
    return TableSource(
        location_prefix=f"{table_name}, row",
        header=header,
        read_records=partial(_read_formatted_records, source, name, sheet, header.line_number),
        base_directory=source.base_directory,
        has_formats=True,
    )


def _load_candidates(source: FileSource, schema: RowSchema, sheet_name: str | None) -> list[_SheetCandidate]:
    candidates = []
    try:
        _check_size(source)
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for name in _select_sheet_names(workbook, source.name, sheet_name):
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
                if header := find_header(_read_unformatted_records(sheet), schema):
                    candidates.append(_SheetCandidate(name, header, sheet if header.is_match else None))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UsageError(
            f"{source.name} cannot be read as a workbook ({error}).",
            code="invalid_workbook",
            hint="Save it again as .xlsx with no password, or set ReadOptions(format=...) if it has another format.",
        ) from None
    return candidates


def _select_sheet_names(workbook: CalamineWorkbook, source_name: str, sheet_name: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if sheet_name is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if sheet.name.strip().casefold() == sheet_name.strip().casefold()]:
        return names
    sheet_list = ", ".join(quote_value(sheet.name) for sheet in sheets)
    raise UsageError(
        f"{source_name} has no sheet {quote_value(sheet_name)}. Its sheets are: {sheet_list}.",
        code="sheet_not_found",
        hint="Select one with ReadOptions(sheet=NAME).",
    )


def _check_size(source: FileSource) -> None:
    """Reject a workbook that is too large to load.

    Calamine allocates the full rectangle of a sheet, and aborts the process if that does not fit in memory.
    """
    with zipfile.ZipFile(source.path) as archive:
        parts = [part for part in archive.infolist() if part.filename.lower().endswith(".xml")]
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise UsageError(
                f"{source.name} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MB.",
                code="workbook_too_large",
                hint="Save it as CSV.",
            )
        if any(_has_too_many_cells(archive, part) for part in parts if "worksheets/" in part.filename):
            raise UsageError(
                f"{source.name} has a sheet that spans more than {MAX_CELLS:,} cells.",
                code="workbook_too_large",
                hint="Delete any stray cells far from the table, or save it as CSV.",
            )


def _has_too_many_cells(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> bool:
    column_count, row_count, overlap = 0, 0, b""
    with archive.open(part) as file:
        while chunk := file.read(_CHUNK_BYTES):
            if references := _NON_EMPTY_CELL_PATTERN.findall(overlap + chunk):
                column_letters, row_numbers = zip(*references, strict=True)
                column_count = max(column_count, *map(get_column_number, set(column_letters)))
                row_count = max(row_count, *map(int, set(row_numbers)))
            overlap = chunk[-_CHUNK_OVERLAP_BYTES:]
            if column_count * row_count > MAX_CELLS:
                return True
    return False


def _read_formatted_records(source: FileSource, sheet_name: str, sheet: Any, header_row: int) -> Iterator[Record]:
    """Yield the rows under the header, with a `FormattedCell` for each boolean and each number that has a format."""
    format_rows = read_number_formats(source.path, sheet_name)
    format_row_number = 0
    formats: dict[int, str] = {}
    first_column = sheet.start[1] + 1
    try:
        for row_number, raw_cells in _read_non_empty_rows(sheet, after_row=header_row):
            while format_row_number < row_number:
                format_row_number, formats = next(format_rows, (sys.maxsize, {}))
            format_codes = formats if format_row_number == row_number else {}
            cells = [
                cell if type(cell) is str else _attach_format(cell, format_codes.get(column_number))
                for column_number, cell in enumerate(raw_cells, first_column)
            ]
            yield row_number, cells, None
    except (ExpatError, ParseError, KeyError, ValueError) as error:
        raise UsageError(
            f"The number formats of {source.name} cannot be read ({error}).",
            code="invalid_number_formats",
            hint="Save it again as .xlsx.",
        ) from None


def _attach_format(cell: Any, format_code: str | None) -> Any:
    value = _convert_cell(cell)
    if isinstance(cell, bool):
        return FormattedCell(value, str(cell).upper)
    if not format_code:
        return value
    stored_value = cell / timedelta(days=1) if isinstance(cell, timedelta) else value
    # A larger number has lost digits, which its format would hide.
    if isinstance(stored_value, int | float) and abs(stored_value) < FLOAT_PRECISION_LIMIT:
        get_text = partial(format_number, stored_value, format_code)
        return FormattedCell(value, get_text, is_identifier_format(format_code))
    return value


def _read_unformatted_records(sheet: Any) -> Iterator[Record]:
    for row_number, cells in _read_non_empty_rows(sheet, after_row=0):
        yield row_number, list(map(_convert_cell, cells)), None


def _read_non_empty_rows(sheet: Any, after_row: int) -> Iterator[tuple[int, list[Any]]]:
    if sheet.start is None:
        return
    for row_number, cells in enumerate(sheet.iter_rows(preserve_errors=True), 1):
        if row_number > after_row and any(type(cell) is not str or cell.strip() for cell in cells):
            yield row_number, cells


def _convert_cell(cell: Any) -> Any:
    """Return `cell` as a JSON value. A workbook stores every number as a float with 15 significant digits."""
    if isinstance(cell, float):
        cell = float(f"{cell:.15g}")
        return int(cell) if cell.is_integer() and abs(cell) < FLOAT_PRECISION_LIMIT else cell
    if isinstance(cell, date | time):
        return format_temporal(cell)
    if isinstance(cell, timedelta):
        return str(cell)
    return ErrorCell(cell.value) if isinstance(cell, CellError) else cell
