"""Parsing of numbers with either decimal mark, digit grouping, currency symbols and accounting signs."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from gatewright._text import quote_value
from gatewright.files.errors import AmbiguousFormatError, RowError
from gatewright.files.parsing.conventions import ColumnConventions, describe_ambiguity
from gatewright.files.parsing.json_values import FloatWithText

_MAX_NUMBER_CHARS = 400
_CURRENCY_REGEX = r"(?:[$€£¥₹₩₽₺₪] ?)?"
_NUMBER_PATTERN = re.compile(
    rf"([-+]?) ?{_CURRENCY_REGEX}([-+]?)([\d.,' ]*\d[.,]?)(e[-+]?\d{{1,3}})? ?{_CURRENCY_REGEX}(-?)", re.IGNORECASE
)
_DIGIT_PATTERNS_BY_DECIMAL_MARK = {
    mark: re.compile(
        # The integer part is ungrouped, in groups of three, or in the Indian groups of two and then three.
        rf"(\d*|[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})(?:[{mark}](\d*))?"
    )
    for mark, group in ((".", ","), (",", "."))
}
_TYPOGRAPHIC_TO_ASCII = str.maketrans("−–’", "--'")
_PLAIN_INTEGER_PATTERN = re.compile(r"-?[0-9]{1,100}")
# Exactly three digits after the point are excluded, because they could be a group of thousands.
_PLAIN_DECIMAL_PATTERN = re.compile(r"-?[0-9]{1,100}\.(?:[0-9]{1,2}|[0-9]{4,100})")


def parse_number(text: str) -> dict[str, str]:
    """Return `text` in Python's number syntax, for each decimal mark under which it is valid.

    "1,234.5" has one candidate, "12" has two that are equal, and "1,234" has two that differ.
    """
    # This check precedes normalization, which would turn 10² into 102.
    if len(text) > _MAX_NUMBER_CHARS or any(char.isnumeric() and not char.isdecimal() for char in text):
        return {}
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHIC_TO_ASCII).strip()
    accounting_sign = ""
    if text.startswith("(") and text.endswith(")"):
        text, accounting_sign = text[1:-1].strip(), "-"
    match = _NUMBER_PATTERN.fullmatch(text)
    if not match:
        return {}
    leading_sign, sign_after_currency, digits, exponent, trailing_sign = match.groups("")
    sign = leading_sign + sign_after_currency + trailing_sign + accounting_sign
    if len(sign) > 1:
        return {}
    candidates = {}
    for mark, pattern in _DIGIT_PATTERNS_BY_DECIMAL_MARK.items():
        if parts := pattern.fullmatch(digits):
            integer_part = re.sub(r"\D", "", parts[1]) or "0"
            fraction = f".{parts[2]}" if parts[2] else ""
            candidates[mark] = sign + integer_part + fraction + exponent
    return candidates


def build_number_converter(
    number_type: type,
    field_path: str,
    conventions: ColumnConventions,
    *,
    decimal_mark: str | None,
    prefers_decimal_point: bool,
) -> Callable[[Any], Any]:
    """Return a converter from a cell to `number_type`, which is `int`, `float` or `Decimal`.

    The decimal mark of an ambiguous cell is `decimal_mark`, or else the mark that its column uses. If the column
    shows none, `prefers_decimal_point` reads "1.234" as a fraction, and "1,234" in an `int` field as 1234.
    """

    def resolve_text(text: str) -> str:
        candidates = parse_number(text)
        if not candidates or (decimal_mark and decimal_mark not in candidates):
            condition = f" with the decimal mark {decimal_mark!r}" if candidates else ""
            raise _build_invalid_number_error(text, condition, decimal_mark or ".")
        if decimal_mark:
            return candidates[decimal_mark]
        if len(candidates) == 1:
            conventions.record(field_path, *candidates)
        if len(set(candidates.values())) == 1 or conventions.is_scanning:
            return next(iter(candidates.values()))
        marks = conventions.infer(field_path)
        if not marks and prefers_decimal_point and ("." in text or number_type is int):
            return candidates["."]
        if len(marks) == 1:
            return candidates[next(iter(marks))]
        raise AmbiguousFormatError(
            f"{field_path}: {quote_value(text)} could be {candidates['.']} or {candidates[',']}, "
            f"and {describe_ambiguity(marks)}.",
            code="ambiguous_decimal_mark",
            hint='Set the decimal mark with ReadOptions(decimal=".") or ReadOptions(decimal=",").',
        )

    def convert_number(cell: Any) -> Any:
        if type(cell) is str:
            if _PLAIN_INTEGER_PATTERN.fullmatch(cell):
                return number_type(cell)
            if number_type is not int and decimal_mark != "," and _PLAIN_DECIMAL_PATTERN.fullmatch(cell):
                conventions.record(field_path, ".")
                return number_type(cell)
            text = resolve_text(cell)
        elif isinstance(cell, Decimal):
            text = str(cell)
        elif isinstance(cell, (int, float)) and not isinstance(cell, bool):
            text = cell.text if isinstance(cell, FloatWithText) else repr(cell)
        else:
            raise _build_invalid_number_error(cell)
        value = Decimal(text)
        if not math.isfinite(value):
            raise RowError(
                f"{quote_value(text)} is not a finite number.",
                code="non_finite_number",
                hint="Correct it, or leave it empty.",
            )
        if number_type is int and value != value.to_integral_value():
            raise RowError(f"{quote_value(cell)} is not an integer.", code="invalid_integer", hint="Correct it.")
        return number_type(value)

    return convert_number


def _build_invalid_number_error(cell: Any, condition: str = "", decimal_mark: str = ".") -> RowError:
    return RowError(
        f"{quote_value(cell)} is not a number{condition}.",
        code="invalid_number",
        hint=f"Write it like 1234{decimal_mark}5, with no unit.",
    )
