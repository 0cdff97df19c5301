"""Builds the `WHERE` conditions of the queries in this package."""

from collections.abc import Mapping
from typing import Any


def build_equality_condition(values_by_column: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """Return a condition, and its parameters, that compares each column with its value. None matches any value."""
    required_values = {column: value for column, value in values_by_column.items() if value is not None}
    return " AND ".join(f"{column} = ?" for column in required_values) or "TRUE", list(required_values.values())
