"""Excerpts of arbitrary values for a report. The stored run has the complete value."""

import json
from itertools import islice
from typing import Any

from pydantic_core import to_jsonable_python

_MAX_FIELDS = 20
_MAX_FIELD_NAME_LENGTH = 60


def format_excerpt(value: Any, max_length: int = 400) -> str:
    """Return `value` as text or JSON of at most `max_length` characters. Line breaks are kept."""
    json_value = _convert_to_json_value(value)
    text = json_value if isinstance(json_value, str) else json.dumps(json_value, ensure_ascii=False)
    text = text[: max_length + 1].encode(errors="backslashreplace").decode()
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def format_fields(value: Any) -> str:
    """Return a line for each field of `value`. Each is truncated separately, so a long field hides no other field."""
    json_value = _convert_to_json_value(value)
    if not isinstance(json_value, dict):
        return format_excerpt(json_value)
    return "\n".join(
        f"{format_excerpt(name, _MAX_FIELD_NAME_LENGTH)}: {format_excerpt(field_value)}"
        for name, field_value in islice(json_value.items(), _MAX_FIELDS)
    )


def _convert_to_json_value(value: Any) -> Any:
    return value if type(value) is str else to_jsonable_python(value, context={"files": {}}, fallback=repr)
