"""Validation of records against a contract, which is the last stage of every reader."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from gatewright._text import escape_for_terminal, quote_value
from gatewright.files.errors import AmbiguousFormatError, RowError, combine_field_errors, convert_to_usage_error
from gatewright.files.parsing.conventions import ColumnConventions
from gatewright.files.rows import FormattedCell, Record, Row
from gatewright.files.schema import BARE_VALUE_KEY, RowSchema
from gatewright.redaction import redact_secrets

_MAX_REPORTED_ERRORS = 5


class RowValidator:
    """Validates converted values with pydantic, and reports each failure as a `RowError`."""

    def __init__(self, contract: Any, column_map: Mapping[str, str]) -> None:
        self._validate_python = TypeAdapter(contract).validator.validate_python
        self.schema = RowSchema(contract, column_map)

    def validate(self, values: dict[str, Any]) -> Any:
        """Return the contract's value for `values`, which holds the converted cells by field key."""
        try:
            raw_value = values[BARE_VALUE_KEY] if self.schema.is_bare else values
            return self._validate_python(raw_value, strict=False, by_name=True)
        except ValidationError as error:
            details = error.errors(include_url=False)[:_MAX_REPORTED_ERRORS]
            raise combine_field_errors([self._convert_error(detail) for detail in details]) from None
        except Exception as error:
            # Pydantic propagates any other exception from a validator of the contract.
            raise RowError(
                f"the input's validator raised {redact_secrets(repr(error))}.",
                code="validator_error",
                hint="Correct the row or the validator.",
            ) from None

    def _convert_error(self, detail: ErrorDetails) -> RowError:
        path = [str(part) for part in detail["loc"]]
        if self.schema.is_bare:
            path.insert(0, self.schema.fields[0].name)
        prefix = f"{'.'.join(path)}: " if path else ""
        if detail["type"] == "missing":
            cause, code, hint = "the value is missing", "missing_value", "Add it, or make the field optional."
        else:
            cause, code, hint = detail["msg"].removeprefix("Value error, ").rstrip("."), "invalid_value", "Correct it."
            if path:
                cause += f" (got {quote_value(detail['input'])})"
        return RowError(redact_secrets(f"{prefix}{cause}."), code=code, hint=hint)


def validate_records(
    read_records: Callable[[], Iterator[Record]],
    validator: RowValidator,
    conventions: ColumnConventions,
    *,
    location_prefix: str,
    parse: Callable[[Any], dict[str, Any]],
    get_columns: Callable[[Any], dict[str, Any]],
    has_formats: bool = False,
) -> Iterator[Row[Any]]:
    """Yield a `Row` for each record.

    Args:
        read_records: Returns the records from the start, on each call.
        validator: The validator of the contract.
        conventions: The conventions that `parse` uses. They scan `read_records` if a value is ambiguous.
        location_prefix: The text before the line number in `Row.where`, such as `sales.csv, line`.
        parse: Converts the data of a record to values by field key.
        get_columns: Returns `Row.columns` for the data of a record.
        has_formats: Whether the data can contain a `FormattedCell`.
    """
    validate = validator.validate

    def read_unformatted(cells: list[Any]) -> Any:
        with suppress(RowError, AmbiguousFormatError):
            return validate(parse([cell.value if type(cell) is FormattedCell else cell for cell in cells]))
        return None

    def scan_source() -> None:
        for _, data, syntax_error in read_records():
            if syntax_error is None:
                with suppress(RowError):
                    parse(data)

    conventions.scan_source = scan_source
    for line_number, data, syntax_error in read_records():
        row: Row[Any] = Row(line_number, f"{location_prefix} {line_number}", get_columns(data))
        if syntax_error is not None:
            set_row_error(row, syntax_error)
        else:
            try:
                row.value = validate(parse(data))
            except RowError as error:
                set_row_error(row, error)
            except AmbiguousFormatError as error:
                raise convert_to_usage_error(row.where, error) from None
            else:
                if has_formats and FormattedCell in map(type, data):
                    row.read_unformatted = partial(read_unformatted, data)
        yield row


def set_row_error(row: Row[Any], error: RowError) -> None:
    row.error = escape_for_terminal(f"{row.where}: {error}")
    row.error_code = error.code
