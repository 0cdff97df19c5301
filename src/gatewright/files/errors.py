"""The errors that the readers raise internally.

A message starts in lowercase when the reader puts a location before it, as in `sales.csv, line 4: `.
"""

from collections.abc import Sequence

from gatewright.errors import GatewrightError, UsageError

# The command-line flag for the `ReadOptions` field that the hint of each error code names.
_FLAGS_BY_CODE = {
    "ambiguous_column": "--map",
    "ambiguous_date_order": "--dates",
    "ambiguous_decimal_mark": "--decimal",
    "invalid_encoding": "--encoding",
}


class RowError(GatewrightError):
    """One row is invalid. The reader stores the error in `Row.error` and continues with the next row."""

    code = "invalid_value"


class FieldsError(RowError):
    """One or more fields of a row are invalid. The message already names each field."""


class AmbiguousFormatError(UsageError):
    """A date or a number has two interpretations, and neither `ReadOptions` nor its column selects one."""


class AmbiguousColumnError(UsageError):
    """Several columns match one field."""

    code = "ambiguous_column"


def prefix_row_error(prefix: str, error: RowError) -> RowError:
    """Return `error` with `prefix`, such as a field name, before its message."""
    return RowError(f"{prefix}: {error.message}", code=error.code, hint=error.hint)


def combine_field_errors(errors: Sequence[RowError]) -> FieldsError:
    """Return one error that has the text of all `errors` and the code of the first."""
    *leading_errors, last_error = errors
    message = " ".join([*map(str, leading_errors), last_error.message])
    return FieldsError(message, code=errors[0].code, hint=last_error.hint)


def convert_to_row_error(error: UsageError) -> RowError:
    """Return `error` as the error of one row.

    Python callers and command-line users read the same `Row.error`, so the hint names the flag as well.
    """
    flag = _FLAGS_BY_CODE.get(error.code)
    hint = f"{error.hint} On the command line, use {flag}." if flag else error.hint
    return RowError(error.message, code=error.code, hint=hint)


def convert_to_usage_error(location: str, error: GatewrightError) -> UsageError:
    """Return `error` as an error of the whole source, with `location` before its message."""
    return UsageError(f"{location}: {error.message}", code=error.code, hint=error.hint)
