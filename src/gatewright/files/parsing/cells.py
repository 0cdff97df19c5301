"""Conversion of a row's cells or a JSON object's members to the values that pydantic then validates."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache, partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import pydantic

from gatewright.files.binding import Binding, bind_columns, find_extra_columns, get_column_indexes
from gatewright.files.errors import (
    AmbiguousColumnError,
    FieldsError,
    RowError,
    combine_field_errors,
    convert_to_row_error,
    prefix_row_error,
)
from gatewright.files.parsing.attachments import load_file
from gatewright.files.parsing.conventions import ColumnConventions
from gatewright.files.parsing.dates import build_date_converter
from gatewright.files.parsing.json_values import parse_embedded_json, parse_json
from gatewright.files.parsing.numbers import build_number_converter
from gatewright.files.parsing.scalars import (
    Converter,
    build_choice_converter,
    convert_boolean,
    convert_text,
    convert_time,
    split_list,
)
from gatewright.files.rows import ErrorCell, FormattedCell, ReadOptions
from gatewright.files.schema import SchemaField, get_fields, get_item_type, has_fields
from gatewright.graph.aliases import iterate_literal_values
from gatewright.graph.file import File

type RowParser = Callable[[Sequence[Any]], dict[str, Any]]
"""Converts the cells of a row to values by field key, or raises `RowError`."""
type ObjectParser = Callable[[dict[str, Any]], dict[str, Any]]
"""Converts the members of a JSON object to values by field key, or raises `RowError`."""

_DATE_TYPES = (date, pydantic.PastDate, pydantic.FutureDate)
_DATETIME_TYPES = (
    datetime,
    pydantic.AwareDatetime,
    pydantic.NaiveDatetime,
    pydantic.PastDatetime,
    pydantic.FutureDatetime,
)
_WORKBOOK_CELL_TYPES = frozenset({ErrorCell, FormattedCell})


class CellParser:
    """Builds the parsers for one source. A converter is selected once for each field, and not for each row.

    Args:
        options: The date order and decimal mark that the caller set.
        base_directory: The directory in which the path of a `File` field starts and must stay. None allows any path.
        prefers_decimal_point: Whether "1.234" is a fraction unless its column shows otherwise, as in JSON and in
            comma-separated files.
    """

    def __init__(self, options: ReadOptions, base_directory: Path | None, *, prefers_decimal_point: bool) -> None:
        self.conventions = ColumnConventions()
        self._options = options
        self._base_directory = base_directory
        self._prefers_decimal_point = prefers_decimal_point

    def build_row_parser(self, binding: Binding, *, is_table: bool, prefix: str = "") -> RowParser:
        """Return a parser for rows with the columns of `binding`. It reports all invalid fields in one error.

        If `is_table` is true, text is trimmed and an empty cell selects the field's default, whereas JSON has an
        explicit null. `prefix` is the path of a nested model, such as `"customer."`.
        """
        cell_fields: list[tuple[SchemaField, Callable[[Sequence[Any]], Any], Converter]] = []
        nested_fields: list[tuple[SchemaField, list[int], RowParser]] = []
        for field, columns in binding:
            path = prefix + field.name
            if isinstance(columns, int):
                cell_fields.append((field, itemgetter(columns), self._build_converter(field.type, path)))
            elif isinstance(columns, tuple):
                collect_cells = partial(_collect_cells, columns, get_item_type(field.type))
                cell_fields.append((field, collect_cells, self._build_converter(field.type, path)))
            else:
                nested_parser = self.build_row_parser(columns, is_table=is_table, prefix=f"{path}.")
                nested_fields.append((field, get_column_indexes(columns), nested_parser))

        def parse_row(cells: Sequence[Any]) -> dict[str, Any]:
            values: dict[str, Any] = {}
            errors: list[RowError] = []
            for field, get_cell, convert in cell_fields:
                try:
                    cell = get_cell(cells)
                    if type(cell) is str:
                        if is_table:
                            cell = _clean_text(cell)
                        elif not cell.strip() and field.type not in (str, Any):
                            cell = None
                    elif type(cell) in _WORKBOOK_CELL_TYPES:
                        cell = _resolve_workbook_cell(cell, field.type)
                    if cell is not None:
                        values[field.key] = convert(cell)
                    elif field.is_nullable and not (is_table and field.has_default):
                        values[field.key] = None
                    elif not field.has_default:
                        values[field.key] = _get_empty_value(field)
                except FieldsError as error:
                    errors.append(error)
                except RowError as error:
                    errors.append(prefix_row_error(prefix + field.name, error))
            for field, indexes, parse_nested_row in nested_fields:
                try:
                    if field.is_required or any(cells[index] not in (None, "") for index in indexes):
                        values[field.key] = parse_nested_row(cells)
                    elif not field.has_default:
                        values[field.key] = None
                except FieldsError as error:
                    errors.append(error)
            if errors:
                raise combine_field_errors(errors)
            return values

        return parse_row

    def build_object_binder(
        self, fields: Sequence[SchemaField], column_map: Mapping[str, str], *, keep_extra_keys: bool, prefix: str = ""
    ) -> Callable[[tuple[str, ...]], tuple[Binding, ObjectParser]]:
        """Return a cached function from the keys of a JSON object to their binding and their parser."""

        @lru_cache(maxsize=256)
        def bind_keys(keys: tuple[str, ...]) -> tuple[Binding, ObjectParser]:
            try:
                binding = bind_columns(fields, keys, column_map)
            except AmbiguousColumnError as error:
                raise convert_to_row_error(error) from None
            parse_row = self.build_row_parser(binding, is_table=False, prefix=prefix)
            extra_keys = find_extra_columns(fields, binding, keys) if keep_extra_keys else []

            def parse_object(members: dict[str, Any]) -> dict[str, Any]:
                values = parse_row(list(members.values()))
                return {key: members[key] for key in extra_keys} | values if extra_keys else values

            return binding, parse_object

        return bind_keys

    def _build_converter(self, field_type: Any, path: str) -> Converter:
        origin = get_origin(field_type)
        if field_type is Any:
            return lambda cell: cell
        if field_type is str:
            return convert_text
        if field_type is bool:
            return convert_boolean
        if field_type in (int, float, Decimal):
            return build_number_converter(
                field_type,
                path,
                self.conventions,
                decimal_mark=self._options.decimal,
                prefers_decimal_point=self._prefers_decimal_point,
            )
        if field_type in _DATE_TYPES or field_type in _DATETIME_TYPES:
            has_time = field_type in _DATETIME_TYPES
            return build_date_converter(path, self.conventions, order=self._options.dates, has_time=has_time)
        if field_type is time:
            return convert_time
        if field_type is File:
            return self._convert_file
        if _is_choice(field_type):
            return build_choice_converter(list(iterate_literal_values(field_type) if origin else field_type))
        if origin and (item_type := get_item_type(field_type)):
            return self._build_list_converter(item_type, path)
        if has_fields(field_type):
            return self._build_model_converter(field_type, path)
        return partial(parse_embedded_json, allow_text=str in get_args(field_type) and origin is not dict)

    def _convert_file(self, cell: Any) -> Any:
        cell = parse_embedded_json(cell, allow_text=True)
        if not isinstance(cell, str) or self.conventions.is_scanning:
            return cell
        return load_file(Path(cell.replace("\\", "/")), self._base_directory)

    def _build_list_converter(self, item_type: Any, path: str) -> Converter:
        # The item converter is built on first use, because a recursive type would otherwise never terminate.
        get_item_converter = cache(lambda: self._build_converter(item_type, path))

        def convert_list(cell: Any) -> list[Any]:
            if isinstance(cell, str):
                cell = parse_json(cell) if cell.startswith(("[", "{")) else split_list(cell, item_type)
            convert_item = get_item_converter()
            values = []
            for item_number, item in enumerate(cell if isinstance(cell, list) else [cell], 1):
                try:
                    values.append(None if item is None else convert_item(item))
                except RowError as error:
                    raise prefix_row_error(f"item {item_number}", error) from None
            return values

        return convert_list

    def _build_model_converter(self, model: Any, path: str) -> Converter:
        bind_keys = self.build_object_binder(get_fields(model), {}, keep_extra_keys=True, prefix=f"{path}.")

        def convert_model(cell: Any) -> Any:
            value = parse_embedded_json(cell, allow_text=False)
            if not isinstance(value, dict):
                return value
            _, parse_object = bind_keys(tuple(value))
            return parse_object(value)

        return convert_model


def _clean_text(text: str) -> str | None:
    """Return `text` trimmed and in Unicode form NFC, or None if it is blank."""
    return (text.strip() if text.isascii() else unicodedata.normalize("NFC", text.strip())) or None


def _get_empty_value(field: SchemaField) -> list[Any]:
    """Return the value of an empty cell for a required field. Only a collection has one."""
    if get_item_type(field.type):
        return []
    raise RowError("the value is empty.", code="empty_value", hint="Fill it in, or make the field optional.")


def _resolve_workbook_cell(cell: ErrorCell | FormattedCell, field_type: Any) -> Any:
    """Return the displayed text for a `field_type` that takes text, and the stored value for any other."""
    if isinstance(cell, ErrorCell):
        raise RowError(f"the cell contains the error {cell}.", code="formula_error", hint="Correct its formula.")
    if item_type := get_item_type(field_type):
        return [_resolve_workbook_cell(cell, item_type)]
    is_text = field_type is str or (_is_choice(field_type) and str(cell) in _get_choice_values(field_type))
    accepts_text = field_type is Any or str in get_args(field_type)
    return str(cell) if is_text or (accepts_text and cell.is_identifier) else cell.value


def _is_choice(field_type: Any) -> bool:
    origin = get_origin(field_type)
    return origin is Literal or (origin is None and isinstance(field_type, type) and issubclass(field_type, Enum))


def _get_choice_values(field_type: Any) -> list[Any]:
    return (
        list(iterate_literal_values(field_type)) if get_origin(field_type) else [member.value for member in field_type]
    )


def _collect_cells(indexes: tuple[int, ...], item_type: Any, cells: Sequence[Any]) -> list[Any] | None:
    """Return the cells of repeated columns, each as one item, or None if all of them are empty."""
    items = []
    for index in indexes:
        cell = cells[index]
        if type(cell) is str:
            cell = _clean_text(cell)
        elif type(cell) in _WORKBOOK_CELL_TYPES:
            cell = _resolve_workbook_cell(cell, item_type)
        if cell is not None:
            items.append(cell)
    return items or None
