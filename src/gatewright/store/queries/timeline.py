"""Reads one run's journal by the page, with the model calls of those steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gatewright.step_path import BRANCH_LIKE_PATTERN, StepPath
from gatewright.store.database import LIMIT_CLAUSE, Connection, build_placeholders
from gatewright.store.tables import calls, journal
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.journal import JournalEntry

StepSelection = Literal["outer", "problems"]
"""The steps outside any branch, or the failures, retries, rejections and dead letters."""

_IS_PROBLEM = "(kind IN ('failure', 'retry') OR outcome IN ('reject', 'unsure', 'Stop') OR next = 'DEAD_LETTER')"


@dataclass(frozen=True, kw_only=True)
class StepFilter:
    """Selects steps of the run `run_key`. A field that is None matches any value."""

    run_key: int
    node: str | None = None
    path_prefix: str | None = None
    selection: StepSelection | None = None
    """Applies to journal entries, and not to calls."""


class CallWithPrefix(NamedTuple):
    call: CallRow
    prefix_json: str
    """The request's stored system prompt and options."""


class RedriveMarker(NamedTuple):
    id: int
    step_path: StepPath
    outcome: str


def list_entries(
    connection: Connection, step_filter: StepFilter, *, after_id: int, limit: int
) -> list[tuple[int, JournalEntry]]:
    """Return the first `limit` matching entries after `after_id`, each with its id. Fan-out item lists are left out."""
    condition, params = _build_condition(step_filter)
    if step_filter.selection == "outer":
        condition += " AND place NOT LIKE ?"
        params.append(BRANCH_LIKE_PATTERN)
    elif step_filter.selection == "problems":
        condition += f" AND {_IS_PROBLEM}"
    return list(journal.select_page(connection, f"{condition} AND kind <> 'items'", params, after_id, limit).items())


def list_redrive_markers(connection: Connection, run_key: int, step_paths: Sequence[str]) -> list[RedriveMarker]:
    rows = connection.execute(
        "SELECT id, place, outcome FROM gw_journal "
        f"WHERE run = ? AND kind = 'redrive' AND place IN ({build_placeholders(step_paths)}) ORDER BY id",
        [run_key, *step_paths],
    )
    return [RedriveMarker(entry_id, StepPath(path), outcome) for entry_id, path, outcome in rows.fetchall()]


def list_step_calls(connection: Connection, run_key: int, step_paths: Sequence[str]) -> list[CallWithPrefix]:
    """Return the calls of the steps at `step_paths`, oldest first."""
    clause = f"run = ? AND place IN ({build_placeholders(step_paths)}) ORDER BY id"
    return _select_calls(connection, clause, [run_key, *step_paths])


def list_first_calls(connection: Connection, step_filter: StepFilter, limit: int) -> list[CallWithPrefix]:
    condition, params = _build_condition(step_filter)
    return _select_calls(connection, f"{condition} ORDER BY id {LIMIT_CLAUSE}", [*params, limit])


def list_unfinished_calls(connection: Connection, step_filter: StepFilter, limit: int) -> list[CallWithPrefix]:
    """Return the first calls that have no recorded outcome, or whose step has not ended."""
    condition, params = _build_condition(step_filter)
    ended_steps = "SELECT place FROM gw_journal WHERE run = ? AND kind IN ('step', 'failure')"
    clause = f"{condition} AND (ended IS NULL OR place NOT IN ({ended_steps})) ORDER BY id {LIMIT_CLAUSE}"
    return _select_calls(connection, clause, [*params, step_filter.run_key, limit])


def _build_condition(step_filter: StepFilter) -> tuple[str, list[Any]]:
    condition = "run = ?"
    params: list[Any] = [step_filter.run_key]
    if step_filter.node:
        condition += " AND node = ?"
        params.append(step_filter.node)
    if step_filter.path_prefix:
        condition += f" AND substr(place, 1, {len(step_filter.path_prefix)}) = ?"
        params.append(step_filter.path_prefix)
    return condition, params


def _select_calls(connection: Connection, clause: str, params: Sequence[Any]) -> list[CallWithPrefix]:
    prefix_column = "(SELECT data FROM gw_preambles p WHERE p.id = preamble)"
    rows = connection.execute(f"SELECT {prefix_column}, {calls.COLUMNS} FROM gw_calls WHERE {clause}", params)
    return [CallWithPrefix(calls.parse_row(fields), prefix_json) for prefix_json, *fields in rows.fetchall()]
