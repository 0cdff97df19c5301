"""The reader of JSON and JSON Lines files."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.files.binding import bind_columns, build_column_not_found_error, find_missing_fields
from gatewright.files.errors import AmbiguousColumnError, RowError
from gatewright.files.limits import MAX_PREVIEW_CHARS, MAX_ROW_CHARS, build_row_too_long_error
from gatewright.files.parsing.cells import CellParser
from gatewright.files.parsing.json_values import parse_json
from gatewright.files.readers.json_document import read_document_records
from gatewright.files.readers.source import FileSource
from gatewright.files.readers.validation import RowValidator, validate_records
from gatewright.files.rows import ReadOptions, Record, Row
from gatewright.files.schema import BARE_VALUE_KEY, RowSchema

_MAX_OBSERVED_KEYS = 100


def read_json(
    source: FileSource, file_format: str, validator: RowValidator, options: ReadOptions
) -> Iterator[Row[Any]]:
    """Yield the rows of `source`. `file_format` is "json" or "jsonl", but the content takes precedence over it."""
    schema = validator.schema
    cell_parser = CellParser(options, source.base_directory, prefers_decimal_point=True)
    row_parser = JsonRowParser(schema, cell_parser)
    first_lines = [line.strip() for line in islice(filter(str.strip, source.read_lines()), 2)]
    if file_format == "json" and not first_lines:
        raise UsageError(f"{source.name} is empty.", code="empty_file", hint="Add an array of rows.")
    if len(first_lines) == 1:
        # One line is valid in both formats. As JSON Lines, a syntax error invalidates the row and not the source.
        is_array_of_rows = first_lines[0].startswith("[") and not schema.is_list
        is_json_lines = file_format == "jsonl" and not is_array_of_rows and not source.is_stdin
    else:
        is_json_lines = not first_lines or _is_json_lines(first_lines[0], first_lines[1], is_list_row=schema.is_list)
    if is_json_lines:
        read_records = partial(_read_line_records, source)
    else:
        read_records = partial(read_document_records, source, row_parser.has_row_keys, is_list_row=schema.is_list)
    yield from validate_records(
        read_records,
        validator,
        cell_parser.conventions,
        location_prefix=f"{source.name}, line",
        parse=row_parser.parse,
        get_columns=_get_columns,
    )
    row_parser.check_columns(source.name)


def _is_json_lines(first_line: str, second_line: str, *, is_list_row: bool) -> bool:
    """Return whether a file that starts with these non-blank lines has one whole value on each line."""
    if first_line in ("[", "{"):
        return False
    if second_line in ("[", "{"):
        return False  # Text precedes a document, which is rejected as a whole and not line by line.
    if first_line.startswith("[") and not is_list_row and not first_line.endswith("]"):
        return False
    is_truncated_row = first_line.endswith(",") and second_line.startswith("{") and "[" not in first_line
    return is_truncated_row or first_line.endswith("},") or not first_line.endswith(("[", "{", ","))


def _read_line_records(source: FileSource) -> Iterator[Record]:
    for line_number, line in enumerate(source.read_lines(), 1):
        if len(line) > MAX_ROW_CHARS:
            yield line_number, line[:MAX_PREVIEW_CHARS], build_row_too_long_error()
        elif text := line.strip().removeprefix("\ufeff"):
            try:
                yield line_number, parse_json(text.removesuffix(",")), None
            except RowError as error:
                yield line_number, text, error


def _get_columns(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {BARE_VALUE_KEY: value}


class JsonRowParser:
    """Converts JSON values to values by field key.

    Each object has its own keys, so a column counts as missing only if no object has it.
    """

    def __init__(self, schema: RowSchema, cell_parser: CellParser) -> None:
        self._schema = schema
        self._missing_fields: set[str] | None = None
        """The fields that every row so far lacks. None before the first row."""
        self._observed_keys: dict[str, None] = {}
        self._bind_keys = cell_parser.build_object_binder(
            schema.fields, schema.column_map, keep_extra_keys=schema.extra != "forbid"
        )
        self._parse_single_field = None
        if len(schema.required_fields) == 1:
            self._parse_single_field = cell_parser.build_row_parser([(schema.required_fields[0], 0)], is_table=False)

    def has_row_keys(self, keys: list[str]) -> bool:
        """Return whether an object with `keys` is a row, and not a wrapper around the rows."""
        try:
            binding = bind_columns(self._schema.fields, keys, self._schema.column_map)
        except AmbiguousColumnError:
            return True
        return bool(binding) and not find_missing_fields(self._schema, binding)

    def parse(self, value: Any) -> dict[str, Any]:
        schema = self._schema
        if not isinstance(value, dict):
            return self._parse_non_object(value)
        binding, parse_object = self._bind_keys(tuple(value))
        if self._missing_fields is None or self._missing_fields:
            self._track_missing_fields(find_missing_fields(schema, binding) if binding else schema.field_names, value)
        if not binding and schema.extra != "allow" and (schema.is_bare or (value and not self._parse_single_field)):
            raise RowError(
                f"the object has none of the fields: {', '.join(schema.field_names)}.",
                code="no_matching_fields",
                hint="Check its keys.",
            )
        return parse_object(value)

    def check_columns(self, source_name: str) -> None:
        """Raise `UsageError` if a field was missing from every row that was parsed."""
        if self._missing_fields:
            missing_fields = [name for name in self._schema.field_names if name in self._missing_fields]
            raise build_column_not_found_error(self._schema, source_name, missing_fields, list(self._observed_keys))

    def _parse_non_object(self, value: Any) -> dict[str, Any]:
        if self._parse_single_field and (self._schema.is_bare or isinstance(value, str)):
            self._missing_fields = set()
            return self._parse_single_field([value])
        raise RowError(
            f"{quote_value(value)} is not a JSON object.", code="not_an_object", hint='Write {"field": value, ...}.'
        )

    def _track_missing_fields(self, missing_fields: list[str], members: dict[str, Any]) -> None:
        if self._missing_fields is None:
            self._missing_fields = set(missing_fields)
        else:
            self._missing_fields.intersection_update(missing_fields)
        if len(self._observed_keys) < _MAX_OBSERVED_KEYS:
            self._observed_keys |= dict.fromkeys(members)
