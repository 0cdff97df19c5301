"""The size limits that all readers share, which bound the memory that one row can use."""

from gatewright.files.errors import RowError

MAX_ROW_CHARS = 16 * 2**20
MAX_COLUMNS = 16_384
MAX_PREVIEW_CHARS = 200
"""The length of the prefix that `Row.columns` keeps of a row that exceeds a limit."""


def build_row_too_long_error() -> RowError:
    return RowError(
        f"the row exceeds the limit of {MAX_ROW_CHARS:,} characters.", code="row_too_long", hint="Split the row."
    )
