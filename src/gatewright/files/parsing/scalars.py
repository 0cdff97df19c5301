"""Converters for the cells whose meaning does not depend on the rest of their column."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from gatewright._text import quote_value
from gatewright.files.errors import RowError
from gatewright.files.parsing.dates import parse_date
from gatewright.files.parsing.json_values import FloatWithText

type Converter = Callable[[Any], Any]
"""Converts a non-empty cell for one field, or raises `RowError`."""

FLOAT_PRECISION_LIMIT = 1e15
"""The magnitude from which a float, and so a workbook, may have lost digits of an integer."""

_MAX_LISTED_CHOICES = 30
_MAX_SPACES_IN_LIST_ITEM = 2
_BOOLEANS_BY_TEXT = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True)
_BOOLEANS_BY_TEXT |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False)
_FULL_WIDTH_TO_ASCII = {code_point: code_point - 0xFEE0 for code_point in range(0xFF01, 0xFF5F)}
_WORD_SEPARATOR_PATTERN = re.compile(r"(?<=[^\W\d_])(?![\s_]+-\d)[\s_/-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d_])")


def convert_text(cell: Any) -> Any:
    """Return a scalar `cell` as text. Any other value is returned unchanged, for pydantic to reject."""
    if type(cell) is str:
        if not cell.isascii() and re.search(r"[\ud800-\udfff]", cell):
            raise RowError(
                f"the text {quote_value(cell)} contains a lone surrogate.",
                code="invalid_unicode",
                hint="Remove the surrogate.",
            )
        return cell
    if isinstance(cell, Decimal | UUID):
        return str(cell)
    if isinstance(cell, FloatWithText):
        return cell.text
    if isinstance(cell, float) and not abs(cell) < FLOAT_PRECISION_LIMIT:
        raise RowError(
            f"the number {cell} has lost digits, so it cannot be used as text.",
            code="precision_lost",
            hint="Store it as text.",
        )
    return str(cell).lower() if isinstance(cell, int | float) else cell


def convert_boolean(cell: Any) -> bool:
    value = _BOOLEANS_BY_TEXT.get(str(cell).strip().lower())
    if value is None:
        raise RowError(
            f"{quote_value(cell)} is not a boolean.", code="invalid_boolean", hint="Write true, false, yes, no, 1 or 0."
        )
    return value


def convert_time(cell: Any) -> time:
    parsed_date = parse_date(f"2000-01-01 {cell}")
    if parsed_date is None or parsed_date.time_of_day is None:
        raise RowError(f"{quote_value(cell)} is not a time of day.", code="invalid_time", hint="Write it like 14:30.")
    return parsed_date.time_of_day


def format_temporal(value: date | time) -> str:
    """Return `value` in ISO 8601. A datetime at midnight with no time zone is formatted as a date."""
    return value.isoformat().removesuffix("T00:00:00")


def normalize_label(text: str) -> str:
    """Remove case and word separators from `text`. Signs and symbols stay, so "A-" differs from "A"."""
    text = unicodedata.normalize("NFC", text.translate(_FULL_WIDTH_TO_ASCII)).strip().casefold().removesuffix(".")
    return re.sub(r"[\s_]+", " ", _WORD_SEPARATOR_PATTERN.sub("", text))


def build_choice_converter(choices: Sequence[Any]) -> Converter:
    """Return a converter to one of `choices`. It tries exact values, then normalized values, then enum names."""
    choices_by_value = {str(choice.value if isinstance(choice, Enum) else choice): choice for choice in choices}
    choices_by_name = [(choice.name, choice) for choice in choices if isinstance(choice, Enum)]

    def convert_choice(cell: Any) -> Any:
        text = str(cell)
        if text in choices_by_value:
            return choices_by_value[text]
        label = normalize_label(text)
        for candidates in (choices_by_value.items(), choices_by_name):
            matches = [choice for candidate, choice in candidates if normalize_label(candidate) == label]
            if len(matches) == 1:
                return matches[0]
        raise RowError(
            f"{quote_value(cell)} is not an allowed value.",
            code="invalid_choice",
            hint=f"Write one of: {', '.join(list(choices_by_value)[:_MAX_LISTED_CHOICES])}.",
        )

    return convert_choice


def split_list(text: str, item_type: Any) -> list[str]:
    """Split `text` at newlines, semicolons, pipes or commas: the first of these that it contains.

    Raise `RowError` if a comma could instead be part of a number or of a sentence.
    """
    separator = next((separator for separator in "\n;|" if separator in text), ",")
    items = [item.strip() for item in text.split(separator) if item.strip()]
    if separator == "," and len(items) > 1:
        may_be_number = item_type in (int, float, Decimal) and re.search(r"\d,\d", text)
        if may_be_number or any(item.count(" ") > _MAX_SPACES_IN_LIST_ITEM for item in items):
            raise RowError(
                f"{quote_value(text)} could be one item or several.",
                code="ambiguous_list",
                hint='Separate the items with semicolons, or write ["a", "b"].',
            )
    return items
