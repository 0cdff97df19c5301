"""Escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

_FORMULA_PATTERN = re.compile(r"'*\s*[-=+@＝＋－＠]")
_NEGATIVE_NUMBER_PATTERN = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def escape_formula(text: str) -> str:
    """Put an apostrophe before `text` if it starts like a formula and is not a negative number."""
    return f"'{text}" if _FORMULA_PATTERN.match(text) and not _NEGATIVE_NUMBER_PATTERN.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` added."""
    return text[1:] if text.startswith("'") and _FORMULA_PATTERN.match(text) else text
