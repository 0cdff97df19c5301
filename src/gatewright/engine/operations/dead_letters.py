"""`DeadLetterService`: lists, groups, redrives and dismisses dead letters."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice

from gatewright.clock import Clock
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.lineage.redrive import redrive_dead_letters
from gatewright.engine.operations.base import StoreService, format_id, parse_row_id, require_choice
from gatewright.engine.operations.paging import DEFAULT_PAGE_SIZE, ResultPage, build_page, iter_pages
from gatewright.engine.operations.queue_records import DeadLetter, DeadLetterGroup, QueueItem
from gatewright.engine.operations.run_inputs import RawJson, RunInputCache
from gatewright.engine.operations.run_records import load_json
from gatewright.engine.operations.runs import RunService
from gatewright.errors import NotFound, Refused
from gatewright.graph.nodes.judge import UNMET_CRITERIA_PREFIX
from gatewright.step_path import StepPath
from gatewright.store.database import Connection, Database
from gatewright.store.queries import queues, run_search
from gatewright.store.queries.queues import DeadLetterReason, QueueFilter
from gatewright.store.tables import dead_letters, runs
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.runs import RunRow
from gatewright.types import DeadLetterStatus, FailureCategory

_QUOTATION_OR_NUMBER_PATTERN = re.compile(
    r"""(?<!\w)(?:"[^"]{0,500}"|'[^']{0,500}'|“[^”]{0,500}”)(?!\w)|\d++(?:[.,:/-]\d++)*+"""
)

type _DeadLetterWithRun = tuple[DeadLetterRow, RunRow]
type _RepliesByBranch = dict[StepPath, list[str]]


class DeadLetterService(StoreService):
    """Operations on dead letters. An id may also be an object that has one, such as a `DeadLetter`."""

    def __init__(
        self,
        get_database: Callable[[], Database],
        graphs: GraphRegistry,
        clock: Clock,
        run_service: RunService,
        input_cache: RunInputCache,
    ) -> None:
        super().__init__(get_database, graphs, clock)
        self._run_service = run_service
        self._input_cache = input_cache

    def get_dead_letter(self, dead_letter_id: object) -> DeadLetter:
        page = self._fetch_page(QueueFilter(ids=[parse_row_id(dead_letter_id)]), 0, 1)
        if not page.items:
            raise _build_not_found_error(dead_letter_id)
        return next(self._build_dead_letters([page.items]))

    def iter_dead_letters(
        self,
        *,
        status: str | None = "open",
        graph: str | None = None,
        run: object | None = None,
        node: str | None = None,
        category: str | None = None,
        reason: str | None = None,
        limit: int | None = None,
    ) -> Iterator[DeadLetter]:
        """Yield the matching dead letters, oldest first. `reason` is a substring, in any letter case."""
        fetch_page = partial(self._fetch_page, self._build_filter(status, graph, run, node, category))
        # SQLite folds the case of ASCII letters only, so reasons are matched here and `limit` is applied afterwards.
        pages = (
            [(row, run) for row, run in rows if _has_substring(row.reason, reason)]
            for rows in iter_pages(fetch_page, None if reason else limit)
        )
        return islice(self._build_dead_letters(pages), None if limit is None else max(limit, 0))

    def list_page(
        self,
        *,
        status: str | None = "open",
        graph: str | None = None,
        node: str | None = None,
        run_key: int | None = None,
        ids: Collection[int] | None = None,
        cursor: int = 0,
        page_size: int = DEFAULT_PAGE_SIZE,
    ) -> ResultPage[QueueItem]:
        """Return a page of the matching dead letters, oldest first."""
        queue_filter = QueueFilter(status=status, graph=graph, node=node, run_key=run_key, ids=ids)
        page = self._fetch_page(queue_filter, cursor, page_size)
        return ResultPage([_build_queue_item(row, run) for row, run in page.items], page.next_cursor)

    def count_open(self) -> int:
        with self._database.read_only_connection() as connection:
            return queues.count_open_dead_letters(connection)

    def list_groups(
        self,
        *,
        status: str | None = "open",
        graph: str | None = None,
        run: object | None = None,
        node: str | None = None,
        category: str | None = None,
        reason: str | None = None,
        limit: int | None = None,
    ) -> list[DeadLetterGroup]:
        """Group the matching dead letters by node and normalized reason. Return the `limit` largest groups."""
        queue_filter = self._build_filter(status, graph, run, node, category)
        with self._database.read_only_connection() as connection:
            rows = queues.list_dead_letter_reasons(connection, queue_filter)
        return _group_by_reason(row for row in rows if _has_substring(row.reason, reason))[:limit]

    def get_group(self, dead_letter_id: int) -> DeadLetterGroup:
        """Return the group of open dead letters that contains `dead_letter_id`."""
        for item in self.list_page(ids=[dead_letter_id]).items:
            for group in self.list_groups(graph=item.graph, node=item.node, category=item.kind):
                if dead_letter_id in group.ids:
                    return group
        raise NotFound(f"No open dead letter has the id {dead_letter_id}.", code="dead_letter_not_open")

    def iter_group(self, dead_letter_id: int) -> Iterator[DeadLetter]:
        """Yield the open dead letters of the group that contains `dead_letter_id`, oldest first."""
        group = self.get_group(dead_letter_id)
        member_ids = set(group.ids)
        candidates = self.iter_dead_letters(graph=group.graph, node=group.node)
        return (dead_letter for dead_letter in candidates if dead_letter.id in member_ids)

    def queue_redrives(self, ids: Sequence[object] | None, *, is_bulk: bool) -> list[RunRow]:
        """Queue the work of the dead letters `ids`, or of all open ones for None. Return the runs that will do it.

        If one cannot be redriven, raise `Refused` and queue nothing. With `is_bulk`, skip it instead, and skip work
        that a reviewer rejected.
        """
        database, rows = self._database, self._load_open_rows(ids)
        with database.read_only_connection() as connection:
            source_runs = [runs.get_run(connection, run_key) for run_key in {row.run_key for row in rows}]
        compiled_graphs = {run.key: self._run_service.load_graph(run) for run in source_runs}
        with database.transaction() as connection:
            queued_keys = redrive_dead_letters(
                connection, database, self._graphs, compiled_graphs, rows, self._clock.now(), is_bulk=is_bulk
            )
            queued_runs = [runs.get_run(connection, run_key) for run_key in queued_keys]
        database.sync()
        return queued_runs

    def dismiss_dead_letters(self, ids: Sequence[object]) -> int:
        """Close the dead letters `ids` without redriving them. Return the number closed."""
        database, rows = self._database, self._load_open_rows(ids)
        with database.transaction() as connection:
            dismissed_count = sum(dead_letters.close_dead_letter(connection, row.id, "dismissed") for row in rows)
        database.sync()
        return dismissed_count

    def _build_filter(
        self, status: str | None, graph: str | None, run: object | None, node: str | None, category: str | None
    ) -> QueueFilter:
        require_choice("category", category, FailureCategory)
        require_choice("status", status, DeadLetterStatus)
        run_key = None if run is None else self._run_service.find_run(run).key
        return QueueFilter(status=status, graph=graph, node=node, run_key=run_key, category=category)

    def _load_open_rows(self, ids: Sequence[object] | None) -> list[DeadLetterRow]:
        """Return the dead letters `ids` without duplicates, or all open ones for None. Each must be open."""
        if ids is None:
            fetch_page = partial(self._fetch_page, QueueFilter(status="open"))
            return [row for rows in iter_pages(fetch_page, None) for row, _ in rows]
        rows_by_id = {}
        with self._database.read_only_connection() as connection:
            for dead_letter_id in ids:
                row = queues.find_dead_letter(connection, parse_row_id(dead_letter_id))
                if row is None:
                    raise _build_not_found_error(dead_letter_id)
                if row.status != "open":
                    raise Refused(f"Dead letter {row.id} was already {row.status}.", code="dead_letter_not_open")
                rows_by_id[row.id] = row
        return list(rows_by_id.values())

    def _fetch_page(self, queue_filter: QueueFilter, cursor: int, page_size: int) -> ResultPage[_DeadLetterWithRun]:
        with self._database.read_only_connection() as connection:
            rows = queues.list_dead_letters(connection, queue_filter, after_id=cursor, limit=page_size + 1)
            page = build_page(rows, page_size, lambda row: row.id)
            runs_by_key = run_search.load_runs(connection, {row.run_key for row in page.items})
        items = [(row, runs_by_key[row.run_key]) for row in page.items if row.run_key in runs_by_key]
        return ResultPage(items, page.next_cursor)

    def _build_dead_letters(self, pages: Iterable[list[_DeadLetterWithRun]]) -> Iterator[DeadLetter]:
        # The dead letters of a wide run fill many pages. Its replies are read once, unless the run changes meanwhile.
        replies_by_run: dict[RunRow, _RepliesByBranch] = {}
        for rows in pages:
            page_runs = {run.key: run for _, run in rows}.values()
            with self._database.read_only_connection() as connection:
                inputs = self._input_cache.load_inputs(connection, page_runs)
                replies_by_run = {
                    run: replies_by_run[run]
                    if run in replies_by_run and run.status != "running"
                    else _load_replies(connection, run)
                    for run in page_runs
                }
            for row, run in rows:
                yield _build_dead_letter(row, run, inputs[run.key], replies_by_run[run])


def _build_not_found_error(dead_letter_id: object) -> NotFound:
    return NotFound(
        f"No dead letter has the id {format_id(dead_letter_id)}.",
        code="dead_letter_not_found",
        hint="engine.dead_letters() lists the open dead letters.",
    )


def _has_substring(text: str, substring: str | None) -> bool:
    return not substring or substring.casefold() in text.casefold()


def _group_by_reason(rows: Iterable[DeadLetterReason]) -> list[DeadLetterGroup]:
    """Return the groups, largest first. A group whose reasons are all equal shows that reason in full."""
    normalize_reason = cache(_normalize_reason)
    members_by_key: dict[tuple[str, str, FailureCategory, str], list[DeadLetterReason]] = {}
    for row in rows:
        members_by_key.setdefault((row.graph, row.node, row.category, normalize_reason(row.reason)), []).append(row)
    groups = []
    for (graph, node, category, normalized_reason), members in members_by_key.items():
        reasons = {member.reason for member in members}
        reason = reasons.pop() if len(reasons) == 1 else normalized_reason
        groups.append(DeadLetterGroup(graph, node, category, reason, [member.id for member in members]))
    return sorted(groups, key=lambda group: -group.size)


def _normalize_reason(reason: str) -> str:
    # A judge's explanation differs on every call. The list of failed criteria, which ends the stored reason, does not.
    _, separator, failed_criteria = reason.rpartition(f"({UNMET_CRITERIA_PREFIX}")
    if separator:
        return UNMET_CRITERIA_PREFIX + failed_criteria.removesuffix(")")
    return _QUOTATION_OR_NUMBER_PATTERN.sub("…", reason)


def _load_replies(connection: Connection, run: RunRow) -> _RepliesByBranch:
    """Return the stored JSON of the run's replies, by branch."""
    replies: _RepliesByBranch = {}
    for step_path, reply in queues.list_replies(connection, run.key):
        replies.setdefault(step_path.branch, []).append(reply)
    # The replies of the steps that a run copied are recorded under its parent.
    has_copied_steps = run.derivation_kind in ("fork", "redrive", "merge") and run.branch_path is None
    if has_copied_steps and run.parent and (parent := run_search.load_runs(connection, [run.parent]).get(run.parent)):
        return _load_replies(connection, parent) | replies
    return replies


def _build_dead_letter(row: DeadLetterRow, run: RunRow, source: RawJson, replies: _RepliesByBranch) -> DeadLetter:
    nearest_replies = next(
        (replies[branch] for branch in reversed(row.step_path.enclosing_branches) if branch in replies), []
    )
    return DeadLetter(
        id=row.id,
        run=run.id,
        graph=run.graph,
        node=row.node,
        place=row.step_path,
        category=row.category,
        reason=row.reason,
        type=row.type,
        value=load_json(row.value),
        source=source,
        replies=list(map(load_json, nearest_replies)),
        status=row.status,
        created=row.created,
        redriven_as=row.redriven_as,
    )


def _build_queue_item(row: DeadLetterRow, run: RunRow) -> QueueItem:
    return QueueItem(
        id=row.id,
        graph=run.graph,
        run=run.id,
        node=row.node,
        place=row.step_path,
        kind=row.category,
        status=row.status,
        reason=row.reason,
        value=load_json(row.value),
        created=row.created,
    )
