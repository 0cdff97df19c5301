"""Lists and searches runs, and loads their inputs."""

import json
import re
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from gatewright._text import escape_for_database
from gatewright.store.database import LIMIT_CLAUSE, Connection, Database, build_placeholders, suppress_index
from gatewright.store.queries.conditions import build_equality_condition
from gatewright.store.tables import runs
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES

_SEARCHED_COLUMNS = ("id", "reason", runs.INPUT_EXPRESSION, "output")
_LIKE_SPECIAL_PATTERN = re.compile(r"[!%_]")
_MAX_KEY = 2**63 - 1


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """Selects runs that have not been replaced. A field that is None matches any value."""

    graph: str | None = None
    status: str | None = None
    batch: str | None = None


def list_run_keys(
    connection: Connection, run_filter: RunFilter, *, before_key: int, limit: int, use_graph_index: bool
) -> list[int]:
    """Return the keys below `before_key` that match, newest first. A `before_key` of 0 starts at the newest run.

    The index on `graph` finds a rare graph quickly, but sorts all of that graph's keys for each page. A caller that
    reads every page passes `use_graph_index=False`, which keeps the total time linear.
    """
    condition, params = _build_condition(run_filter, use_graph_index=use_graph_index)
    return _select_keys(connection, "gw_runs", f"{condition} AND key < ?", [*params, before_key or _MAX_KEY], limit)


def find_keys_by_id(connection: Connection, run_filter: RunFilter, run_id: str, limit: int) -> list[int]:
    """Return the keys of the matching runs that have `run_id`. Graphs may share an id."""
    condition, params = _build_condition(run_filter)
    return _select_keys(connection, "gw_runs", f"{condition} AND id = ?", [*params, escape_for_database(run_id)], limit)


def search_run_keys(
    connection: Connection,
    database: Database,
    run_filter: RunFilter,
    text: str,
    *,
    before_key: int,
    limit: int,
    window_size: int,
    timeout_seconds: float,
) -> tuple[list[int], int | None]:
    """Return the keys, newest first, of the runs whose id, reason, input or output contains `text`.

    A run whose id equals `text` is left out. The second value is the `before_key` of the next page, or None after the
    oldest run. A text index would slow down every run for the sake of a rare search, so this scans `window_size` keys
    at a time, and returns a short page after `timeout_seconds`.
    """
    text = escape_for_database(text)
    filter_condition, filter_params = _build_condition(run_filter)
    text_condition, patterns = _build_text_condition(text, database.ilike_operator)
    condition, params = f"{filter_condition} AND id <> ? AND {text_condition}", [*filter_params, text, *patterns]
    # The inner LIMIT holds the planner to the range of keys, whichever index the filter could use.
    window = f"(SELECT * FROM gw_runs WHERE key >= ? AND key < ? ORDER BY key DESC LIMIT {window_size:d}) AS scanned"
    upper_key = before_key or connection.execute("SELECT COALESCE(MAX(key), 0) + 1 FROM gw_runs").fetchall()[0][0]
    deadline = time.monotonic() + timeout_seconds
    keys: list[int] = []
    while True:
        lower_key = upper_key - window_size
        keys += _select_keys(connection, window, condition, [lower_key, upper_key, *params], limit + 1 - len(keys))
        if len(keys) > limit:
            return keys[:limit], keys[limit - 1]
        if lower_key <= 1:
            return keys, None
        if time.monotonic() >= deadline:
            return keys, lower_key
        upper_key = lower_key


def load_runs(connection: Connection, keys: Collection[int], *, max_input_length: int | None = 0) -> dict[int, RunRow]:
    """Return runs by key, with each input cut to `max_input_length` characters, or whole if that is None.

    An input may be a whole document, so the default loads none of it.
    """
    if not keys:
        return {}
    selected_runs = _select_runs(connection, f"key IN ({build_placeholders(list(keys))})", list(keys), max_input_length)
    return {run.key: run for run in selected_runs}


def list_child_runs(connection: Connection, parent_key: int, limit: int) -> list[RunRow]:
    """Return the newest runs that derive directly from the run `parent_key`, without their inputs."""
    return _select_runs(connection, f"parent = ? ORDER BY key DESC {LIMIT_CLAUSE}", [parent_key, limit], 0)


def list_unfinished_runs(connection: Connection, graph: str) -> list[RunRow]:
    """Return the unfinished runs of `graph`, without their inputs."""
    return _select_runs(connection, f"graph = ? AND status IN {UNFINISHED_STATUSES}", [graph], 0)


def load_inputs(connection: Connection, keys: Sequence[int]) -> dict[int, str]:
    """Return the stored JSON input of each run in `keys` that is not pruned."""
    query = f"SELECT run, input FROM gw_inputs WHERE run IN ({build_placeholders(keys)})"
    return dict(connection.execute(query, keys).fetchall()) if keys else {}


def _build_condition(run_filter: RunFilter, *, use_graph_index: bool = True) -> tuple[str, list[Any]]:
    graph_column = "graph" if use_graph_index else suppress_index("graph")
    return build_equality_condition(
        {graph_column: run_filter.graph, "status": run_filter.status, "batch": run_filter.batch, "replaced": 0}
    )


def _build_text_condition(text: str, operator: str) -> tuple[str, list[str]]:
    # SQLite folds the case of ASCII letters only. Inputs and outputs are JSON, which escapes some characters.
    case_variants = [text] if text.isascii() else [text, text.lower(), text.upper(), text.title()]
    variants = dict.fromkeys(
        encoding for variant in case_variants for encoding in (variant, json.dumps(variant, ensure_ascii=False)[1:-1])
    )
    patterns = ["%" + _LIKE_SPECIAL_PATTERN.sub(r"!\g<0>", variant) + "%" for variant in variants]
    comparisons = [f"{column} {operator} ? ESCAPE '!'" for column in _SEARCHED_COLUMNS for _ in patterns]
    return f"({' OR '.join(comparisons)})", patterns * len(_SEARCHED_COLUMNS)


def _select_keys(connection: Connection, table: str, condition: str, params: Sequence[Any], limit: int) -> list[int]:
    query = f"SELECT key FROM {table} WHERE {condition} ORDER BY key DESC {LIMIT_CLAUSE}"
    return [key for (key,) in connection.execute(query, [*params, limit]).fetchall()]


def _select_runs(
    connection: Connection, condition: str, params: Sequence[Any], max_input_length: int | None
) -> list[RunRow]:
    if max_input_length is None:
        return runs.select(connection, condition, params)
    input_column = f"substr({runs.INPUT_EXPRESSION}, 1, {max_input_length:d})" if max_input_length else "NULL"
    query = f"SELECT {runs.COLUMNS_WITHOUT_INPUT}, {input_column} FROM gw_runs WHERE {condition}"
    return list(map(runs.parse_row, connection.execute(query, params).fetchall()))
