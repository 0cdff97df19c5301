"""Parse and format timestamps. A date means its first instant, in UTC unless it has an offset.

A tick is one microsecond. The first instant of the year 1 is tick 1, so 0 precedes every timestamp.
"""

import time
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from gatewright.errors import UsageError
from gatewright.files.parsing.dates import DateOrder, parse_date

type DateLike = str | int | date | datetime
"""A date or a time as text or as an object, a year, or `"now"`."""

INFINITY = 2**62
"""The end of an open interval, in ticks."""
ISO_LENGTH_BY_PRECISION = {"year": 4, "month": 7, "day": 10}
_FIRST_INSTANT = datetime.min.replace(tzinfo=UTC)
_TICK = timedelta(microseconds=1)


class InvalidDateError(UsageError):
    """A text is not exactly one date. The message starts with that text, so a caller can prefix a field name."""

    code = "invalid_date"


class Timestamp(NamedTuple):
    ticks: int
    text: str
    """ISO 8601 at the precision of the input: 2024, 2024-03, 2024-03-15 or 2024-03-15T09:00:00Z."""


def _convert_to_ticks(value: datetime) -> int:
    return (value - _FIRST_INSTANT) // _TICK + 1


def convert_to_datetime(ticks: int) -> datetime:
    return _FIRST_INSTANT + (ticks - 1) * _TICK


_UNIX_EPOCH_TICKS = _convert_to_ticks(datetime.fromtimestamp(0, UTC))


def get_current_ticks() -> int:
    return _UNIX_EPOCH_TICKS + time.time_ns() // 1000


def build_timestamp(ticks: int) -> Timestamp:
    return Timestamp(ticks, convert_to_datetime(ticks).isoformat().replace("+00:00", "Z"))


@lru_cache(maxsize=2**16)
def parse_timestamp(text: str, order: DateOrder | None = None) -> Timestamp:
    """Parse `text`. `order` is the order of the day and the month in a date such as 03/04/2024.

    Raise `InvalidDateError` if `text` is not a date with a year, or is ambiguous.
    """
    parsed_date = parse_date(text, order)
    if parsed_date is None:
        raise InvalidDateError(
            f"{text[:60]!r} is not a real date with a year.",
            code="invalid_date",
            hint="Write it as 2024, 2024-03 or 2024-03-15.",
        )
    if parsed_date.is_ambiguous:
        raise InvalidDateError(
            f"{text!r} could be {parsed_date.candidates[0]} or {parsed_date.candidates[1]}.",
            code="ambiguous_date",
            hint="Write it as YYYY-MM-DD.",
        )
    value = parsed_date.date_time
    ticks = _convert_to_ticks(value if value.tzinfo else value.replace(tzinfo=UTC))
    if parsed_date.time_of_day is None:
        return Timestamp(ticks, parsed_date.day.isoformat()[: ISO_LENGTH_BY_PRECISION[parsed_date.precision]])
    try:
        return build_timestamp(ticks)
    except OverflowError:
        raise InvalidDateError(
            f"{text!r} is outside the years 1 to 9999 in UTC.", code="invalid_date", hint="Use a time in that range."
        ) from None


def parse_time_argument(value: DateLike, parameter: str) -> Timestamp:
    """Parse the argument `value`. Raise `UsageError`, naming `parameter`, if it is not a date or `"now"`."""
    if value == "now":
        return build_timestamp(get_current_ticks())
    try:
        return parse_timestamp(str(coerce_date_to_text(value)))
    except InvalidDateError as error:
        raise UsageError(f"{parameter}: {error.message}", code=error.code, hint=error.hint) from None


def format_local_time(text: str, order: DateOrder | None = None) -> str:
    """Return `text` in ISO 8601 with its original UTC offset, which determines the writer's calendar day.

    Raise `InvalidDateError` as `parse_timestamp` does.
    """
    timestamp = parse_timestamp(text, order)
    parsed_date = parse_date(text, order)
    return parsed_date.date_time.isoformat() if parsed_date and parsed_date.date_time.utcoffset() else timestamp.text


def coerce_date_to_text(value: object) -> object:
    """Return a date, a datetime or a year as text, and any other value unchanged for validation to reject."""
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if type(value) is int else value
