"""Decoding of one JSON value, with limits on its size and depth."""

import json
import re
from typing import Any

from gatewright._text import quote_value
from gatewright.files.errors import RowError

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
_STRING_PATTERN = re.compile(r'"(?:[^"\\]++|\\.)*+"?')


class FloatWithText(float):
    """A float with its source text, such as 12.50, which a `Decimal` or `str` field receives unchanged."""

    text: str


def _parse_float(text: str) -> float:
    value = float(text)
    if repr(value) == text and "e" not in text:
        return value
    value_with_text = FloatWithText(text)
    value_with_text.text = text
    return value_with_text


JSON_DECODER = json.JSONDecoder(parse_float=_parse_float, strict=False)


def parse_json(text: str) -> Any:
    """Decode `text`, or raise `RowError` if it is invalid or exceeds a limit."""
    check_value_count(text)
    try:
        value = JSON_DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise convert_decode_error(error) from None
    check_depth(value, text)
    return value


def parse_embedded_json(cell: Any, *, allow_text: bool) -> Any:
    """Decode `cell` if it is text that starts like a JSON array or object, or else return it unchanged.

    Invalid JSON is returned as text if `allow_text` is true, and raises `RowError` otherwise.
    """
    if not (isinstance(cell, str) and cell.startswith(("[", "{"))):
        return cell
    try:
        return parse_json(cell)
    except RowError:
        if allow_text:
            return cell
        raise


def convert_decode_error(error: ValueError | RecursionError) -> RowError:
    if isinstance(error, RecursionError):
        return _build_depth_error()
    if isinstance(error, json.JSONDecodeError):
        excerpt = quote_value(error.doc[max(error.pos - 15, 0) : error.pos + 25].strip())
        return build_syntax_error(f"{error.msg.removesuffix(' at')} near {excerpt}")
    # The only other `ValueError` comes from Python's limit on the digits of an `int`.
    return RowError("a number has thousands of digits.", code="number_too_long", hint="Put it in quotes.")


def build_syntax_error(cause: str) -> RowError:
    return RowError(f"invalid JSON: {cause}.", code="invalid_json", hint="Correct the syntax.")


def check_value_count(text: str) -> None:
    """Raise `RowError` if `text` has more than `MAX_VALUES` commas outside strings.

    A small value needs about 30 times its length in memory, so `MAX_ROW_CHARS` alone does not bound memory.
    """
    if (
        len(text) > MAX_VALUES
        and text.count(",") > MAX_VALUES
        and _STRING_PATTERN.sub("", text).count(",") > MAX_VALUES
    ):
        raise RowError(f"the row has more than {MAX_VALUES:,} values.", code="too_many_values", hint="Split the row.")


def check_depth(value: Any, text: str) -> None:
    """Raise `RowError` if `value`, which was decoded from `text`, is nested more than `MAX_DEPTH` levels deep."""
    if len(text) < 2 * MAX_DEPTH or text.count("[") + text.count("{") <= MAX_DEPTH:
        return
    containers = [value]
    for _ in range(MAX_DEPTH):
        containers = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
            if isinstance(child, dict | list)
        ]
        if not containers:
            return
    raise _build_depth_error()


def _build_depth_error() -> RowError:
    return RowError(
        f"the value is nested more than {MAX_DEPTH} levels deep.", code="nesting_too_deep", hint="Flatten the value."
    )
