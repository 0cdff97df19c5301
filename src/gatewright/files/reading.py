"""The entry points for reading, which select the reader for a source."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from gatewright._text import escape_for_terminal
from gatewright.errors import UsageError
from gatewright.files.errors import AmbiguousFormatError, RowError
from gatewright.files.parsing.cells import CellParser
from gatewright.files.parsing.json_values import parse_json
from gatewright.files.readers.csv import open_csv_table
from gatewright.files.readers.data_frame import DataFrame, is_data_frame, open_frame_table
from gatewright.files.readers.directory import is_mail, is_media, read_documents, walk_directory
from gatewright.files.readers.json import JsonRowParser, read_json
from gatewright.files.readers.source import STDIN_PATH, FileSource, open_source
from gatewright.files.readers.table import read_table
from gatewright.files.readers.validation import RowValidator
from gatewright.files.rows import FORMATS, ReadOptions, Row
from gatewright.files.schema import RowSchema
lazy from gatewright.files.readers.xlsx import open_xlsx_table

_DEFAULT_OPTIONS = ReadOptions()
_FORMATS_BY_SUFFIX = {name: name for name in FORMATS} | {"ndjson": "jsonl", "tab": "tsv", "xlsm": "xlsx"}
_UNSUPPORTED_SUFFIXES = ("xls", "xlsb", "ods", "numbers", "parquet", "docx", "gz", "zip")
_ZIP_SIGNATURE = b"PK\x03\x04"


def read_rows[T](
    source: str | os.PathLike[str] | DataFrame, contract: type[T], *, options: ReadOptions = _DEFAULT_OPTIONS
) -> Iterator[Row[T]]:
    """Read each row of `source` as a value of `contract`.

    Args:
        source: The path of a CSV, TSV, JSON, JSON Lines or xlsx file, of a directory of documents, or of one image,
            PDF or .eml file. `"-"` reads standard input. A pandas or Polars data frame is read as a table.
        contract: The type of each value: a pydantic model, a dataclass or any other type that pydantic validates.
        options: Settings that cannot be inferred from the source, such as the order of day and month.

    Yields:
        One `Row` for each row, in order. An invalid row has an `error` and does not stop the iteration.

    Raises:
        UsageError: The source as a whole is invalid, for example because a column is missing or a date is ambiguous.
            This can happen after some rows were yielded, so read to the end before acting on any of them.
    """
    validator = RowValidator(contract, options.map)
    if is_data_frame(source):
        yield from read_table(open_frame_table(source, validator.schema), validator, options)
        return
    raw_path = os.fspath(source)
    path = Path(raw_path)
    try:
        if raw_path != STDIN_PATH and path.is_dir():
            yield from read_documents(path, partial(walk_directory, path), validator, options)
        elif (is_media(path) or is_mail(path)) and path.is_file():
            yield from read_documents(path.parent, lambda: [Path(path.name)], validator, options)
        else:
            with open_source(raw_path, options.encoding) as file_source:
                yield from _read_file(file_source, validator, options)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise UsageError(
                f"The rows piped from {raw_path} do not fit in a temporary file.",
                code="disk_full",
                hint="Free some disk space, or set TMPDIR.",
            ) from None
        raise UsageError(
            f"{error.filename or raw_path} cannot be read: {error.strerror}.",
            code="file_unreadable",
            hint="Check the path.",
        ) from None
    except MemoryError:
        raise UsageError(
            f"{raw_path} has a row that does not fit in the available memory.",
            code="out_of_memory",
            hint="Split the row.",
        ) from None


def read_value[T](text: str, contract: type[T], *, options: ReadOptions = _DEFAULT_OPTIONS) -> T:
    """Read one value of `contract` from text, such as a command-line argument.

    Args:
        text: A JSON object, or plain text if `contract` has exactly one required field.
        contract: The type of the value.
        options: Settings that cannot be inferred from `text`, such as the order of day and month.

    Returns:
        The validated value.

    Raises:
        UsageError: `text` is invalid or ambiguous.
    """
    validator = RowValidator(contract, options.map)
    # The user typed any path in `text`, so it is not confined to a directory.
    cell_parser = CellParser(options, base_directory=None, prefers_decimal_point=True)
    try:
        return cast("T", validator.validate(_parse_text(text, validator.schema, cell_parser)))
    except (RowError, AmbiguousFormatError) as error:
        raise UsageError(
            escape_for_terminal(f"Invalid input: {error.message}"),
            code=error.code,
            hint=error.hint and escape_for_terminal(error.hint),
        ) from None


def _parse_text(text: str, schema: RowSchema, cell_parser: CellParser) -> dict[str, Any]:
    fields = schema.required_fields or schema.fields
    prefix = "".join(text.split())[:2]
    if prefix in ('{"', "{}", "{'") or (prefix.startswith("{") and (len(fields) != 1 or ":" in text)):
        return JsonRowParser(schema, cell_parser).parse(parse_json(text))
    if len(fields) != 1:
        example = ", ".join(f'"{field.key}": ...' for field in fields)
        raise RowError(
            "plain text cannot fill several fields.", code="json_required", hint=f"Pass a JSON object: {{{example}}}"
        )
    cell: Any = text
    if schema.is_bare and prefix.startswith('"'):
        with suppress(RowError):
            cell = parse_json(text)
    return cell_parser.build_row_parser([(fields[0], 0)], is_table=True)([cell])


def _read_file(source: FileSource, validator: RowValidator, options: ReadOptions) -> Iterator[Row[Any]]:
    file_format = options.format or _detect_format(source)
    if file_format in ("json", "jsonl"):
        return read_json(source, file_format, validator, options)
    if file_format == "xlsx":
        table = open_xlsx_table(source, validator.schema, options.sheet)
    else:
        table = open_csv_table(source, validator.schema, prefers_tabs=file_format == "tsv")
    return read_table(table, validator, options)


def _detect_format(source: FileSource) -> str:
    suffix = Path(source.name).suffix.lower().removeprefix(".")
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise UsageError(
            f"{source.name} has the unsupported format {suffix!r}.",
            code="unsupported_format",
            hint=f"Save it as one of: {', '.join(FORMATS)}.",
        )
    if source.read_prefix().startswith(_ZIP_SIGNATURE):
        return "xlsx"
    if suffix in _FORMATS_BY_SUFFIX:
        return _FORMATS_BY_SUFFIX[suffix]
    with source.open_text() as file:
        return "jsonl" if file.read(4096).lstrip().startswith(("{", "[")) else "csv"
