"""The types of the arguments with which `Engine` selects runs, reviews and dead letters."""

from collections.abc import Sequence
from typing import Any, TypedDict

from gatewright.engine.results import Run

type RunRef = str | Run[Any]
"""A run or its id. Use `graph/id` where two graphs share an id."""


class RunFilters(TypedDict, total=False):
    graph: str | None
    status: str | None
    batch: str | None
    limit: int | None


class ReviewFilters(TypedDict, total=False):
    status: str | None
    """Defaults to "open". None matches any status."""
    graph: str | None
    run: RunRef | None
    node: str | None
    limit: int | None


class DeadLetterFilters(ReviewFilters, total=False):
    category: str | None
    reason: str | None
    """Text that the reason must contain, in any letter case."""


def normalize_ids(ids: object) -> Sequence[object] | None:
    """Wrap a single id in a list. Return None, a list or a tuple unchanged."""
    return ids if ids is None or isinstance(ids, list | tuple) else [ids]
