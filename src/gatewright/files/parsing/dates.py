"""Parsing of dates in the formats that people write.

An ambiguous date is reported and never guessed. No result depends on the current date or the local time zone.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache
from typing import Any, Literal

from gatewright._text import quote_value
from gatewright.files.errors import AmbiguousFormatError, RowError
from gatewright.files.parsing.conventions import ColumnConventions, describe_ambiguity
from gatewright.files.parsing.date_translation import MONTH_NAMES, translate_date

DateOrder = Literal["dmy", "mdy"]
DatePrecision = Literal["year", "month", "day"]

_MAX_DATE_CHARS = 100
# Each month by its first three letters, its first four letters and its full name.
_MONTH_NUMBERS = {name[:length]: month for month, name in enumerate(MONTH_NAMES, 1) for length in (3, 4, None)}
_SYMBOLS_BY_DIGIT_COUNT = {1: "n", 2: "n", 4: "Y", 8: "8"}
_TIME_PATTERN = re.compile(
    r"(?:,? (?:at )?|(?<=\d)t)(\d{1,2})(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?|(?= ?[ap]\.?m))"
    r"(?: ?([ap])\.?m\.?)? ?(z|utc|gmt)? ?([+-]\d\d(?::?\d\d)?)?$"
)
_ISO_DATE_PATTERN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ISO_DATETIME_PATTERN = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?))?", re.ASCII
)
_UNIX_TIME_PATTERN = re.compile(r"\d{10}(\d{3}|\.\d+)?")
_SERIAL_NUMBER_PATTERN = re.compile(r"\d{5}(\.\d+)?")
_WEEKDAY_PATTERN = re.compile(r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? ")
_IGNORED_WORD_PATTERN = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|\b(?:the|of)\b")
_TOKEN_SEPARATOR_PATTERN = re.compile(r"[-\u2010-\u2015/., ]+|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)")
_LABELED_MONTH_PATTERN = re.compile(r"(?<!\d)(1[0-2]|0?[1-9]) ?[月월]|\b(?:tháng|thg) ?(1[0-2]|0?[1-9])(?!\d)")
_LABELED_YEAR_PATTERN = re.compile(r"(?<!\d)(\d\d|\d{4}) ?[年년]")


@dataclass(frozen=True)
class ParsedDate:
    """The dates that one text can denote.

    Attributes:
        candidates: One date, or the day-first and then the month-first date if the text is ambiguous. A year or a
            month is represented by its first day.
        precision: The smallest calendar unit that the text has.
        order: The order that the text implies, such as "dmy" for 25/12/2026.
        time_of_day: The time and its zone, if the text has them.
    """

    candidates: tuple[date, ...]
    precision: DatePrecision = "day"
    order: DateOrder | None = None
    time_of_day: time | None = None

    @property
    def is_ambiguous(self) -> bool:
        return len(self.candidates) > 1

    @property
    def day(self) -> date:
        """The only candidate. Raises `ValueError` if the text is ambiguous."""
        if self.is_ambiguous:
            raise ValueError(f"The date is {self.candidates[0]} or {self.candidates[1]}. Check `is_ambiguous` first.")
        return self.candidates[0]

    @property
    def date_time(self) -> datetime:
        """`day` at `time_of_day`, or at midnight if the text has no time."""
        return datetime.combine(self.day, self.time_of_day or time())


@lru_cache(maxsize=4096)
def parse_date(text: str, order: DateOrder | None = None) -> ParsedDate | None:
    """Parse `text` if it is exactly one date with a year. Return None otherwise, as for "last month" or "3 May".

    `order` resolves 03/04/2026. A date that is valid only in the other order then returns None.
    """
    if len(text) > _MAX_DATE_CHARS:
        return None
    try:
        if match := _ISO_DATETIME_PATTERN.fullmatch(text):
            time_of_day = time.fromisoformat(match[2]) if match[2] else None
            return ParsedDate((date.fromisoformat(match[1]),), time_of_day=time_of_day)
        text = _replace_unit_labels(unicodedata.normalize("NFKC", text).lower())
        parsed_date = _parse_english(text, order)
        if parsed_date or not re.search(r"\d\d", text):
            return parsed_date
        english_text = translate_date(text)
        return _parse_english(english_text, order) if english_text else None
    except ValueError, OverflowError:
        return None


def _replace_unit_labels(text: str) -> str:
    """Rewrite "26년 10월 17일" as "2026 october 17", so that the labels decide the order and not the positions."""
    text = _LABELED_YEAR_PATTERN.sub(lambda match: f" {_expand_year(int(match[1]))} ", text)
    text = _LABELED_MONTH_PATTERN.sub(lambda match: f" {MONTH_NAMES[int(match[1] or match[2]) - 1]} ", text)
    return " ".join(re.sub(r"(?<=\d) ?[日일](?![曜요])", " ", text).split())


def _expand_year(year: int) -> int:
    """Map a two-digit year to the range 1969 to 2068, as POSIX does."""
    return year if year > 99 else year + (2000 if year < 69 else 1900)


def _parse_english(text: str, order: DateOrder | None) -> ParsedDate | None:
    if match := _TIME_PATTERN.search(text):
        return _parse_calendar_date(text[: match.start()], order, _parse_time(match))
    return _parse_calendar_date(text, order, None)


def _parse_time(match: re.Match[str]) -> time:
    hour_text, minute, second, meridiem, utc_label, offset = match.groups()
    hour = int(hour_text)
    if meridiem:
        if not 1 <= hour <= 12:
            raise ValueError(f"hour must be from 1 to 12 before AM or PM, got {hour}.")
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    zone = offset or ("Z" if utc_label else "")
    return time.fromisoformat(f"{hour:02}:{minute or '00'}:{second or '00'}{zone}")


def _classify_token(token: str) -> str:
    """Return "M" for a month name, "Y" for four digits, "n" for one or two, "8" for eight, or else "?"."""
    if token in _MONTH_NUMBERS:
        return "M"
    return _SYMBOLS_BY_DIGIT_COUNT.get(len(token), "?") if token.isdecimal() else "?"


def _parse_calendar_date(text: str, order: DateOrder | None, time_of_day: time | None) -> ParsedDate | None:
    date_text = _IGNORED_WORD_PATTERN.sub("", _WEEKDAY_PATTERN.sub("", text))
    tokens = [token for token in _TOKEN_SEPARATOR_PATTERN.split(date_text) if token]
    layout = "".join(map(_classify_token, tokens))
    if "?" in layout:
        return None
    values = [_MONTH_NUMBERS.get(token) or int(token) for token in tokens]
    if layout in ("nnn", "nMn", "Mnn") and len(tokens[2]) == 2:
        layout = layout[:2] + "Y"
        values[2] = _expand_year(values[2])
    match layout, values:
        case "8", _:
            return ParsedDate((date.fromisoformat(tokens[0]),), time_of_day=time_of_day)
        case "Y", [year] if not time_of_day and text.isdecimal():
            return ParsedDate((date(year, 1, 1),), "year")
        case ("Yn" | "YM", [year, month]) | ("nY" | "MY", [month, year]) if not time_of_day:
            return ParsedDate((date(year, month, 1),), "month")
        case (
            ("Ynn" | "YMn", [year, month, day])
            | ("YnM", [year, day, month])
            | ("nMY", [day, month, year])
            | ("MnY", [month, day, year])
        ):
            return ParsedDate((date(year, month, day),), time_of_day=time_of_day)
        case "nnY", [first, second, year]:
            return _parse_numeric_date(first, second, year, order, time_of_day)
    return None


def _parse_numeric_date(
    first: int, second: int, year: int, order: DateOrder | None, time_of_day: time | None
) -> ParsedDate:
    implied_order: DateOrder | None = None
    if first > 12:
        implied_order = "dmy"
    elif second > 12:
        implied_order = "mdy"
    order = order or implied_order
    candidates: tuple[date, ...]
    if order == "mdy":
        candidates = (date(year, first, second),)
    elif order == "dmy" or first == second:
        candidates = (date(year, second, first),)
    else:
        candidates = (date(year, second, first), date(year, first, second))
    return ParsedDate(candidates, order=implied_order, time_of_day=time_of_day)


def build_date_converter(
    field_path: str, conventions: ColumnConventions, *, order: DateOrder | None, has_time: bool
) -> Callable[[Any], Any]:
    """Return a converter from a cell to a `datetime` if `has_time` is true, or else to a `date`.

    An ambiguous cell is read in `order`, or else in the order that its column uses.
    """

    def convert_date(cell: Any) -> Any:
        text = str(cell)
        if has_time:
            if _UNIX_TIME_PATTERN.fullmatch(text):
                return text  # Pydantic converts Unix time.
        elif _ISO_DATE_PATTERN.fullmatch(text):
            try:
                return date.fromisoformat(text)
            except ValueError:
                raise RowError(
                    f"{quote_value(text)} is not a valid calendar date.", code="invalid_date", hint="Correct it."
                ) from None
        parsed_date = parse_date(text, order)
        if parsed_date is None or parsed_date.precision != "day":
            raise _build_invalid_date_error(text, parsed_date, order)
        if parsed_date.order:
            conventions.record(field_path, parsed_date.order)
        day = parsed_date.candidates[0]
        if parsed_date.is_ambiguous and not conventions.is_scanning:
            day = _select_candidate(parsed_date, text, field_path, conventions.infer(field_path))
        return datetime.combine(day, parsed_date.time_of_day or time()) if has_time else day

    return convert_date


def _select_candidate(parsed_date: ParsedDate, text: str, field_path: str, column_orders: set[str]) -> date:
    day_first, month_first = parsed_date.candidates
    if len(column_orders) != 1:
        raise AmbiguousFormatError(
            f"{field_path}: {quote_value(text)} could be {day_first.day} {day_first:%B} or "
            f"{month_first.day} {month_first:%B}, and {describe_ambiguity(column_orders)}.",
            code="ambiguous_date_order",
            hint='Set the order with ReadOptions(dates="dmy") or ReadOptions(dates="mdy").',
        )
    return month_first if "mdy" in column_orders else day_first


def _build_invalid_date_error(text: str, parsed_date: ParsedDate | None, order: DateOrder | None) -> RowError:
    if _SERIAL_NUMBER_PATTERN.fullmatch(text):
        code, cause = "date_serial_number", "is a spreadsheet serial number from a column with no date format"
    elif parsed_date:
        code, cause = "incomplete_date", "has no day"
    else:
        code, cause = "invalid_date", f"is not a date in the order {order}" if order else "is not a date"
    return RowError(f"{quote_value(text)} {cause}.", code=code, hint="Write it like 2026-03-14.")
