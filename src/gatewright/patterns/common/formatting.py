"""The default formatting of a value in a prompt."""

from pydantic_core import to_json


def format_for_prompt(value: object) -> str:
    """Return a string unchanged, and any other value as compact JSON."""
    return value if isinstance(value, str) else to_json(value).decode()
