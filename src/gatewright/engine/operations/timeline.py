"""Builds a page of a run's timeline: its steps, each with its model calls."""

import json
from collections import defaultdict
from dataclasses import dataclass

from gatewright.engine.operations.paging import DEFAULT_PAGE_SIZE, build_page
from gatewright.engine.operations.run_records import Call, Step, build_call, build_step
from gatewright.store.database import Connection
from gatewright.store.queries import timeline
from gatewright.store.queries.timeline import CallWithPrefix, RedriveMarker, StepFilter
from gatewright.store.tables.journal import JournalEntry
from gatewright.types import REOPENED

StepSelection = timeline.StepSelection
"""Exported for the console, which imports nothing from the store."""


@dataclass(frozen=True)
class TimelineEntry:
    id: int
    """The id of the journal entry, which is also the cursor of the entries after it."""
    step: Step
    calls: list[Call]

    @property
    def known_cost(self) -> float:
        return sum(call.cost or 0.0 for call in self.calls)

    @property
    def unpriced_calls(self) -> int:
        return sum(call.cost is None for call in self.calls)


@dataclass(frozen=True)
class Timeline:
    entries: list[TimelineEntry]
    next_cursor: int | None
    unfinished_calls: list[Call]
    """The calls of the steps that have not ended. Only the last page has them."""


def load_timeline(
    connection: Connection, step_filter: StepFilter, cursor: int, page_size: int, *, include_unfinished: bool
) -> Timeline:
    rows = timeline.list_entries(connection, step_filter, after_id=cursor, limit=page_size + 1)
    page = build_page(rows, page_size, lambda row: row[0])
    unfinished_calls = []
    if include_unfinished and page.next_cursor is None:
        unfinished_calls = timeline.list_unfinished_calls(connection, step_filter, DEFAULT_PAGE_SIZE)
    entries = _attach_calls(connection, step_filter.run_key, page.items)
    return Timeline(entries, page.next_cursor, list(map(_parse_call, unfinished_calls)))


def find_first_call(connection: Connection, step_filter: StepFilter) -> Call | None:
    return next(map(_parse_call, timeline.list_first_calls(connection, step_filter, 1)), None)


def _attach_calls(connection: Connection, run_key: int, entries: list[tuple[int, JournalEntry]]) -> list[TimelineEntry]:
    step_paths = list({entry.step_path for _, entry in entries})
    if not step_paths:
        return []
    calls_by_attempt: dict[tuple[str, int], list[Call]] = defaultdict(list)
    for row in timeline.list_step_calls(connection, run_key, step_paths):
        calls_by_attempt[row.call.step_path, row.call.redrive_count].append(_parse_call(row))
    markers_by_path: dict[str, list[RedriveMarker]] = defaultdict(list)
    # Finding the markers scans the run's journal, so it is skipped where no step can have been redriven.
    has_redriven_call = any(redrive_count for _, redrive_count in calls_by_attempt)
    if has_redriven_call or any(entry.kind == "failure" for _, entry in entries):
        for marker in timeline.list_redrive_markers(connection, run_key, step_paths):
            markers_by_path[marker.step_path].append(marker)
    timeline_entries = []
    for entry_id, entry in entries:
        markers = markers_by_path[entry.step_path]
        redrive_count = sum(marker.id < entry_id and marker.outcome != REOPENED for marker in markers)
        # Reopening a step does not raise its redrive count, so its calls are listed with its later outcome.
        is_reopened = next((marker.outcome for marker in markers if marker.id > entry_id), None) == REOPENED
        is_outcome = entry.kind in ("step", "failure") and not is_reopened
        calls = calls_by_attempt[entry.step_path, redrive_count] if is_outcome else []
        timeline_entries.append(TimelineEntry(entry_id, build_step(entry), calls))
    return timeline_entries


def _parse_call(row: CallWithPrefix) -> Call:
    return build_call(row.call, json.loads(row.prefix_json))
