"""The base class of the services, and their shared argument checks."""

import re
from collections.abc import Callable
from typing import Any, get_args

from gatewright._text import escape_for_database, quote_value
from gatewright.clock import Clock
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.errors import UsageError
from gatewright.store.database import Database

# A leading zero marks a run's id: 007 must not select review 7.
_ROW_ID_PATTERN = re.compile(r"[1-9][0-9]{0,16}")


class StoreService:
    """A service that uses only the store, the graphs and the clock. Safe to call from any thread."""

    def __init__(self, get_database: Callable[[], Database], graphs: GraphRegistry, clock: Clock) -> None:
        self._get_database = get_database
        self._graphs = graphs
        self._clock = clock

    @property
    def _database(self) -> Database:
        return self._get_database()


def require_choice(parameter: str, value: str | None, literal_type: Any) -> None:
    """Raise `UsageError` unless `value` is None or one of the values of `literal_type`."""
    choices = get_args(literal_type)
    if value is not None and value not in choices:
        raise UsageError(
            f"{parameter} must be one of {', '.join(choices)}, got {quote_value(value)}.", code="invalid_filter"
        )


def format_id(reference: object) -> str:
    """Return the id of `reference` as text. `reference` is an id, or an object that has one."""
    return escape_for_database(str(getattr(reference, "id", reference)))


def parse_row_id(reference: object) -> int:
    """Return the id of a review or a dead letter, or 0, which no row has, if `reference` is not a valid id."""
    text = format_id(reference)
    return int(text) if _ROW_ID_PATTERN.fullmatch(text) else 0
