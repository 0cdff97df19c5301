"""Matching of a schema's fields to the columns of a source."""

from collections.abc import Mapping, Sequence
lazy from difflib import get_close_matches

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.files.column_names import deduplicate_names, normalize_name, remove_repeat_suffix
from gatewright.files.errors import AmbiguousColumnError
from gatewright.files.schema import RowSchema, SchemaField, get_fields, get_item_type, has_fields

type Binding = list[tuple[SchemaField, int | tuple[int, ...] | Binding]]
"""Each matched field with its column index, the indexes of a list's repeated columns, or a nested model's binding."""

_MAX_LISTED_COLUMNS = 40
# A result file has the input's `status` column as `input.status`, because `status` is that of the run.
_INPUT_PREFIX = "input."


def bind_columns(
    fields: Sequence[SchemaField], names: Sequence[str], column_map: Mapping[str, str], prefix: str = ""
) -> Binding:
    """Match `fields` to the column `names`. A field that matches no column is omitted.

    `prefix` is the path of a nested model, such as `"customer."`. Raise `AmbiguousColumnError` if several columns
    match a field that is not a list.
    """
    binding: Binding = []
    for field in fields:
        path = prefix + field.name
        if path in column_map:
            indexes = _find_mapped_columns(column_map[path], names)
        else:
            indexes = _find_columns(path, [prefix + alias for alias in field.aliases], names)
        if indexes and get_item_type(field.type):
            base_names = {names[index] for index in indexes}
            repeats = [index for index, name in enumerate(names) if remove_repeat_suffix(name) in base_names]
            indexes = sorted({*indexes, *repeats})
            binding.append((field, tuple(indexes) if len(indexes) > 1 else indexes[0]))
        elif len(indexes) > 1:
            raise _build_ambiguous_column_error(path, indexes, names)
        elif indexes:
            binding.append((field, indexes[0]))
        elif path in column_map and column_map[path] in (unique_names := deduplicate_names(names)):
            # A name such as "note (2)" selects exactly one of several columns.
            binding.append((field, unique_names.index(column_map[path])))
        elif has_fields(field.type) and _has_nested_columns(path, names, column_map):
            nested_binding = bind_columns(get_fields(field.type), names, column_map, f"{path}.")
            if nested_binding:
                binding.append((field, nested_binding))
    return binding


def _find_mapped_columns(column: str, names: Sequence[str]) -> list[int]:
    return [names.index(column)] if column in names else _find_normalized_matches(column, names)


def _find_columns(path: str, aliases: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the indexes of the columns that match exactly or, if there are none, after normalization."""
    candidates = [_INPUT_PREFIX + path, *aliases, path]
    for candidate in candidates:
        if candidate in names:
            return [index for index, name in enumerate(names) if name == candidate]
    for candidate in candidates:
        if not candidate.startswith(_INPUT_PREFIX) and (indexes := _find_normalized_matches(candidate, names)):
            return indexes
    return []


def _find_normalized_matches(candidate: str, names: Sequence[str]) -> list[int]:
    expected_name = normalize_name(candidate)
    return [index for index, name in enumerate(map(normalize_name, names)) if name == expected_name]


def _has_nested_columns(path: str, names: Sequence[str], column_map: Mapping[str, str]) -> bool:
    name_prefix = normalize_name(path)
    has_column = any(normalize_name(name).startswith(name_prefix) for name in names)
    return has_column or any(key.startswith(f"{path}.") for key in column_map)


def _build_ambiguous_column_error(path: str, indexes: list[int], names: Sequence[str]) -> AmbiguousColumnError:
    unique_names = deduplicate_names(names)
    columns = " and ".join(quote_value(unique_names[index]) for index in indexes[:5])
    return AmbiguousColumnError(
        f"the columns {columns} each match the field {path}.",
        code="ambiguous_column",
        hint=f"Select one with ReadOptions(map={{{path!r}: COLUMN}}).",
    )


def get_column_indexes(binding: Binding) -> list[int]:
    """Return the index of every column that `binding` reads, including those of nested models."""
    indexes: list[int] = []
    for _, columns in binding:
        if isinstance(columns, int):
            indexes.append(columns)
        elif isinstance(columns, tuple):
            indexes += columns
        else:
            indexes += get_column_indexes(columns)
    return indexes


def find_text_columns(binding: Binding) -> set[int]:
    """Return the indexes of the columns that are read as text."""
    indexes: set[int] = set()
    for field, columns in binding:
        if isinstance(columns, list):
            indexes |= find_text_columns(columns)
        elif str in (field.type, get_item_type(field.type)):
            indexes.update(get_column_indexes([(field, columns)]))
    return indexes


def find_extra_columns(fields: Sequence[SchemaField], binding: Binding, names: Sequence[str]) -> list[str]:
    """Return the `names` that `binding` does not read and that pydantic would not match to one of `fields`."""
    reserved_names = {names[index] for index in get_column_indexes(binding)}
    reserved_names.update(name for field in fields for name in (field.name, *field.aliases))
    return [name for name in names if name not in reserved_names]


def find_missing_fields(schema: RowSchema, binding: Binding) -> list[str]:
    """Return the names of the fields that need a column and have none in `binding`.

    A nullable field with no default accepts empty cells, but its column must exist.
    """
    bound_names = {field.name for field, _ in binding}
    return [
        field.name
        for field in schema.fields
        if (not field.has_default or field.name in schema.column_map) and field.name not in bound_names
    ]


def build_column_not_found_error(
    schema: RowSchema, source_name: str, missing_fields: Sequence[str], names: Sequence[str]
) -> UsageError:
    """Return the error for a source with the columns `names`. Empty `missing_fields` means that no field matched."""
    missing_fields = missing_fields or schema.field_names
    expected_names = [schema.column_map.get(name, name) for name in missing_fields]
    column_list = ", ".join(map(quote_value, names[:_MAX_LISTED_COLUMNS])) or "none"
    if len(names) > _MAX_LISTED_COLUMNS:
        column_list += ", ..."
    message = f"{source_name} has no column {' or '.join(map(quote_value, expected_names))}."
    message += f" Its columns are: {column_list}."
    field, column = "FIELD", "COLUMN"
    if missing_fields:
        field = repr(missing_fields[0])
        if close_matches := get_close_matches(expected_names[0], [name[:100] for name in names], 1):
            column = quote_value(close_matches[0])
            message += f" The closest match for the field {missing_fields[0]} is {column}."
    return UsageError(
        message,
        code="column_not_found",
        hint=f"Add the column, or name the column to read with ReadOptions(map={{{field}: {column}}}).",
    )
