"""A file of cases, read once for each of the values that a row holds: its inputs and its expected values."""

import dataclasses
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import create_model
from pydantic_core import to_json

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.evals.datasets.references import resolve_references
from gatewright.files import ReadOptions, Row, read_rows
from gatewright.files.column_names import normalize_name
from gatewright.files.inputs import iterate_dicts
from gatewright.files.schema import RowSchema as RowSchema
from gatewright.graph.contracts import Contract

type CaseSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
"""The path of a file, `"-"` for standard input, or the rows themselves."""

_MAX_PROBED_ROWS = 50
_MAX_LISTED_COLUMNS = 40


class Dataset:
    """A file of cases that can be read as several types.

    Attributes:
        name: The name of the source in messages and reports. It differs from the path for a temporary copy.
        options: The options for reading the file.
        columns: The names of the columns. The first call of `read_values` sets them.
        row_count: The number of rows. `read_values` sets it.
    """

    def __init__(self, path: str, name: str, options: ReadOptions) -> None:
        self.name = name
        self.options = options
        self.columns: list[str] = []
        self.row_count = 0
        self._path = path
        self._unused_map_fields = set(options.map)

    def read_rows(self, annotation: Any, column_map: Mapping[str, str], limit: int | None = None) -> list[Row[Any]]:
        """Return the rows as values of `annotation`. `column_map` replaces `options.map`."""
        options = dataclasses.replace(self.options, map=column_map)
        try:
            rows: list[Row[Any]] = list(islice(read_rows(self._path, annotation, options=options), limit))
        except UsageError as error:
            hint = error.hint and self._replace_path(error.hint)
            raise UsageError(self._replace_path(error.message), code=error.code, hint=hint) from None
        if self.row_count and limit is None:
            # In a file with title lines, a type that needs fewer columns can mistake an earlier line for the header.
            rows = rows[-self.row_count :]
            if len(rows) < self.row_count:
                raise UsageError(
                    f"{self.name} had {self.row_count:,} rows in one read and {len(rows):,} in the next.",
                    code="inconsistent_row_count",
                    hint="Check that the file has one header, and that nothing changes it during the evaluation.",
                )
        if self._path != self.name:
            for row in rows:
                row.where = self._replace_path(row.where)
                row.error = row.error and self._replace_path(row.error)
        return rows

    def read_values(
        self, contract: Contract, *, container_columns: Sequence[str] = (), other_contracts: Collection[Contract] = ()
    ) -> list[Row[Any]]:
        """Return the rows as values of `contract`.

        Args:
            contract: The type of the values.
            container_columns: Columns that may hold a whole value. A column named after the type may also hold it.
                If no such column is readable, each field is read from its own column.
            other_contracts: The other types in the row. A column is ambiguous if two types have a field of its name.
        """
        schema = RowSchema(contract.type, {})
        field_names = {normalize_name(name) for field in schema.fields for name in (field.name, *field.aliases)}
        rows = None
        if not schema.is_bare:
            columns = [*container_columns, _convert_to_snake_case(contract.name)]
            rows = self._read_container(
                contract, [column for column in columns if normalize_name(column) not in field_names]
            )
        if rows is None:
            _require_distinct_fields(contract, other_contracts)
            column_map = self.consume_map(field_names)
            required_names = [field.name for field in schema.fields if field.is_required]
            if len(required_names) == 1 and not column_map and not self._can_read(contract.type, {}):
                # A container column may hold just the value of the only required field.
                candidate_maps = ({required_names[0]: column} for column in container_columns)
                column_map = next((mapping for mapping in candidate_maps if self._can_read(contract.type, mapping)), {})
            rows = self.read_rows(contract.type, column_map)
        if not rows:
            raise UsageError(f"There are no rows in {self.name}.", code="no_cases", hint="Add a row for each case.")
        self.row_count = len(rows)
        self.columns = self.columns or list(dict.fromkeys(column for row in rows for column in row.columns))
        return resolve_references(rows, contract.name)

    def read_extra_values(
        self, contract: Contract, other_contracts: Collection[Contract], *, is_required: bool
    ) -> list[tuple[Any, str | None]]:
        """Return the value and the error of each row for a type that rows hold in addition to their main value.

        Unless `is_required` is true, a row or the whole file may omit the value.
        """
        try:
            rows = self.read_values(contract, other_contracts=other_contracts)
        except UsageError:
            if is_required or any(
                normalize_name(column).startswith(normalize_name(contract.name)) for column in self.columns
            ):
                raise
            return [(None, None)] * self.row_count
        column_prefixes = {normalize_name(name) for name in (contract.name, *contract.field_names)}

        def has_value(row: Row[Any]) -> bool:
            return any(
                not is_blank(cell) and normalize_name(column.split(".")[0]) in column_prefixes
                for column, cell in row.columns.items()
            )

        return [(row.value, row.error if is_required or has_value(row) else None) for row in rows]

    def find_column(self, name: str, *, parameter: str, code: str) -> str:
        """Return the column that matches `name`, ignoring case and spacing.

        Args:
            name: The name to look for.
            parameter: The parameter that supplied `name`, for the hint of the error.
            code: The code of the error if no column matches.
        """
        if name in self.columns:
            return name
        matches = [column for column in self.columns if normalize_name(column) == normalize_name(name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise UsageError(
                f"{quote_value(name)} matches the columns {' and '.join(map(quote_value, matches))}.",
                code="ambiguous_column_name",
                hint="Use the exact name of one of them.",
            )
        column_list = ", ".join(map(quote_value, self.columns[:_MAX_LISTED_COLUMNS]))
        message = f"There is no column {quote_value(name)} in {self.name}. The columns are {column_list}."
        if suggestions := get_close_matches(name, self.columns, 1):
            message += f" Did you mean {quote_value(suggestions[0])}?"
        raise UsageError(message, code=code, hint=f"Name an existing column in {parameter}=.")

    def consume_map(self, field_names: Iterable[str]) -> dict[str, str]:
        """Return the entries of `options.map` for `field_names`, and record that they are used."""
        column_map = self._filter_map(field_names)
        self._unused_map_fields -= column_map.keys()
        return column_map

    def require_map_used(self) -> None:
        """Raise `UsageError` if `options.map` has an entry that no read has used."""
        if self._unused_map_fields:
            raise UsageError(
                f"The column map has the key {min(self._unused_map_fields)!r}, "
                f"which is not a field of any type that is read from {self.name}.",
                code="unused_map_field",
                hint="Correct or remove that key in ReadOptions(map=...).",
            )

    def _read_container(self, contract: Contract, columns: Sequence[str]) -> list[Row[Any]] | None:
        """Return the rows from the first of `columns` that holds whole values of `contract`, or None."""
        for column in columns:
            fields: dict[str, Any] = {column: (contract.type, ...)}
            wrapper_model = create_model("Row", **fields)
            if self._can_read(wrapper_model, self._filter_map([column])):
                rows = self.read_rows(wrapper_model, self.consume_map([column]))
                return [dataclasses.replace(row, value=row.value and getattr(row.value, column)) for row in rows]
        return None

    def _filter_map(self, field_names: Iterable[str]) -> dict[str, str]:
        normalized_names = {normalize_name(name) for name in field_names}
        return {
            field_path: column
            for field_path, column in self.options.map.items()
            if normalize_name(field_path.split(".")[0]) in normalized_names
        }

    def _can_read(self, annotation: Any, column_map: Mapping[str, str]) -> bool:
        """Return whether any of the first rows is a valid value of `annotation`."""
        try:
            return any(row.error is None for row in self.read_rows(annotation, column_map, _MAX_PROBED_ROWS))
        except UsageError:
            return False

    def _replace_path(self, text: str) -> str:
        return text.replace(self._path, self.name)


@contextmanager
def open_dataset(source: CaseSource, options: ReadOptions | None) -> Iterator[Dataset]:
    """Yield `source` as a dataset. A source that can be read only once is first copied to a temporary file."""
    options = options or ReadOptions()
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if path and path != "-" and not Path(path).is_fifo():
        yield Dataset(path, path, options)
        return
    with tempfile.TemporaryDirectory() as directory:
        copy_path = Path(directory, "cases.jsonl" if path is None else "cases")
        with copy_path.open("wb") as file:
            if path is None:
                file.writelines(to_json(row) + b"\n" for row in iterate_dicts(source, "cases"))
            elif path == "-":
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                file.write(Path(path).read_bytes())
        name = "standard input" if path == "-" else path or "the cases"
        yield Dataset(str(copy_path), name, options)


def is_blank(cell: Any) -> bool:
    return cell in (None, "")


def remove_extra_fields(value: Any, columns: Iterable[str]) -> None:
    """Remove `columns` from the extra fields of `value`, so that no prompt can include the expected answer."""
    extra_fields = getattr(value, "model_extra", None) or {}
    for column in columns:
        extra_fields.pop(column, None)


def require_usable_row(row_errors: Sequence[str | None]) -> None:
    """Raise `UsageError` if every row has an error."""
    if all(row_errors):
        raise UsageError(f"Every row is invalid. {row_errors[0]}", code="no_usable_cases")


def _require_distinct_fields(contract: Contract, other_contracts: Iterable[Contract]) -> None:
    for other_contract in other_contracts:
        if shared_names := [name for name in contract.field_names if name in other_contract.field_names]:
            field_path = f"{_convert_to_snake_case(contract.name)}.{shared_names[0]}"
            raise UsageError(
                f"{contract.name} and {other_contract.name} both have the field {shared_names[0]!r}, "
                f"so each column of {contract.name} needs a qualified name, such as {field_path!r}.",
                code="ambiguous_field_name",
                hint=f"Rename the columns, or map each field with ReadOptions(map={{{field_path!r}: COLUMN}}).",
            )


def _convert_to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
