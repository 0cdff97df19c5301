"""The options of the readers, and the rows and cells that they produce."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gatewright.errors import UsageError
from gatewright.files.errors import RowError

FORMATS = ("csv", "tsv", "json", "jsonl", "xlsx")

type Record = tuple[int, Any, RowError | None]
"""A row before conversion: its line number, its cells or JSON value, and its syntax error if it has one."""


@dataclass(frozen=True)
class ReadOptions:
    """Settings that cannot be inferred from a file. Each has a command-line flag of the same name.

    Attributes:
        map: The column to read for each field whose name differs from it, as in `{"text": "Body"}`.
        dates: The order of day and month in a date such as `03/04/2026`. By default, the column decides.
        decimal: The decimal mark in a number such as `1,234`. By default, the column decides.
        sheet: The worksheet to read. By default, the one visible sheet that has the contract's columns.
        encoding: The text encoding, such as `"cp1252"`. By default, UTF-8, UTF-16 or UTF-32.
        format: The file format. By default, the suffix or the content decides.

    Raises:
        UsageError: `dates`, `decimal`, `format` or `encoding` has an unsupported value.
    """

    map: Mapping[str, str] = field(default_factory=dict)
    dates: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    encoding: str | None = None
    format: Literal["csv", "tsv", "json", "jsonl", "xlsx"] | None = None

    def __post_init__(self) -> None:
        for name, choices in (("dates", ("dmy", "mdy")), ("decimal", (".", ",")), ("format", FORMATS)):
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise UsageError(
                    f"The option {name} must be one of {', '.join(map(repr, choices))}, got {value!r}.",
                    code="invalid_read_option",
                )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(
                f"The option encoding must name a text encoding, got {self.encoding!r}.",
                code="unknown_encoding",
                hint="Try utf-8, cp1252 or utf-16.",
            ) from None


@dataclass(slots=True)
class Row[T]:
    """One row of a source, with either a value or an error.

    Attributes:
        line: The number of the line, spreadsheet row or document, from 1.
        where: The location for messages, such as `sales.csv, line 4`.
        columns: The unconverted cells by column name.
        value: The validated value, or None if the row is invalid.
        error: The location, cause and fix if the row is invalid, or else None.
        error_code: A stable identifier of the cause, such as `"invalid_number"`. If several fields are invalid, it
            is the code of the first.
        read_unformatted: For a workbook row with number formats, a function that returns `value` as it would be
            without them, or None if that value is invalid.
    """

    line: int
    where: str
    columns: dict[str, Any]
    value: T | None = None
    error: str | None = None
    error_code: str | None = None
    read_unformatted: Callable[[], T | None] | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class FormattedCell:
    """A workbook cell whose displayed text may differ from its stored value, such as 7 displayed as 007."""

    value: Any
    get_text: Callable[[], str]
    is_identifier: bool = False
    """Whether the format pads or hyphenates the digits, as for 00501 or 555-0100."""

    def __str__(self) -> str:
        return self.get_text() or str(self.value)


class ErrorCell(str):
    """A workbook cell that holds a formula error, such as #DIV/0!."""
