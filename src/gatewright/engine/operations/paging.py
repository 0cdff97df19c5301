"""Cursor pagination, and the limits that keep a query on a large store fast."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gatewright.errors import UsageError

DEFAULT_PAGE_SIZE = 50
_ITERATION_PAGE_SIZE = 100


@dataclass(frozen=True, kw_only=True)
class QueryLimits:
    """Limits on the work of one search or traffic query, which bound its time however large the store is.

    Args:
        search_timeout_seconds: The time after which a text search returns a short page and a cursor.
        search_window_size: The number of runs that a text search scans between two checks of the time.
        max_traffic_runs: The maximum number of recent runs over which a graph's traffic is counted.
        max_traffic_steps: The maximum number of steps in those runs. The newest run is always counted.

    Raises:
        UsageError: A size or a maximum is less than 1.
    """

    search_timeout_seconds: float = 0.04
    search_window_size: int = 2_000
    max_traffic_runs: int = 2_000
    max_traffic_steps: int = 20_000

    def __post_init__(self) -> None:
        for name in ("search_window_size", "max_traffic_runs", "max_traffic_steps"):
            if (value := getattr(self, name)) < 1:
                raise UsageError(f"{name} must be at least 1, got {value!r}.")


DEFAULT_LIMITS = QueryLimits()


@dataclass(frozen=True)
class ResultPage[T]:
    items: list[T]
    next_cursor: int | None
    """The cursor of the next page, or None on the last page. The first page has the cursor 0."""


def build_page[T](rows: list[T], page_size: int, get_cursor: Callable[[T], int]) -> ResultPage[T]:
    """Return a page from a query for `page_size + 1` rows. The extra row shows that another page follows."""
    return ResultPage(rows[:page_size], get_cursor(rows[page_size - 1]) if len(rows) > page_size else None)


def iter_pages[T](fetch_page: Callable[[int, int], ResultPage[T]], limit: int | None) -> Iterator[list[T]]:
    """Yield at most `limit` items in pages, so that a long listing holds neither memory nor a connection.

    `fetch_page` takes a cursor and a page size.
    """
    cursor: int | None = 0
    remaining_count = sys.maxsize if limit is None else limit
    while cursor is not None and remaining_count > 0:
        page = fetch_page(cursor, min(remaining_count, _ITERATION_PAGE_SIZE))
        yield page.items
        cursor = page.next_cursor
        remaining_count -= len(page.items)
