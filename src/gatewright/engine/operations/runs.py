"""`RunService`: reads, lists, cancels, forks, wakes and prunes stored runs."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from gatewright.clock import Clock
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.lineage.cancellation import cancel_in_transaction
from gatewright.engine.lineage.fork import create_fork
from gatewright.engine.lineage.merge import merge_redriven_branches
from gatewright.engine.lineage.pruning import prune_ended_runs
from gatewright.engine.lineage.source_run import SourceRun, require_unpruned
from gatewright.engine.operations.base import StoreService, require_choice
from gatewright.engine.operations.paging import (
    DEFAULT_LIMITS,
    DEFAULT_PAGE_SIZE,
    QueryLimits,
    ResultPage,
    build_page,
    iter_pages,
)
from gatewright.engine.operations.run_records import Call, RunRecord, Step, build_call, build_step
from gatewright.engine.operations.timeline import Timeline, find_first_call, load_timeline
from gatewright.engine.results import Run, build_run
from gatewright.errors import NotFound, Refused
from gatewright.store.database import Connection, Database
from gatewright.store.queries import run_search
from gatewright.store.queries.run_search import RunFilter
from gatewright.store.queries.scheduling import list_started_runs
from gatewright.store.queries.timeline import StepFilter, StepSelection
from gatewright.store.tables import budgets, calls, journal, lineage, runs
from gatewright.store.tables.budgets import Spend
from gatewright.store.tables.calls import CallRow, get_last_call_id
from gatewright.store.tables.files import find_file, load_files
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES, RunStatus

_MAX_LISTED_CHILDREN = 10


class RunService(StoreService):
    """Operations on stored runs.

    A `reference` is a run's id, `graph/id`, or an object with a `reference` attribute, such as a `Run`.
    """

    def __init__(
        self,
        get_database: Callable[[], Database],
        graphs: GraphRegistry,
        clock: Clock,
        on_cancel: Callable[[int], None],
    ) -> None:
        super().__init__(get_database, graphs, clock)
        self._on_cancel = on_cancel

    # One run

    def find_run(self, reference: object) -> RunRow:
        """Return the run's row, with an inherited input filled in. Raise `NotFound` if there is no such run."""
        with self._database.read_only_connection() as connection:
            run = runs.find_run(connection, str(getattr(reference, "reference", reference)))
            return lineage.resolve_inherited_inputs(connection, {run.key: run})[run.key]

    def load_graph(self, row: RunRow) -> CompiledGraph:
        """Return the graph that the run continues with. Raise `Refused` if it cannot be loaded."""
        with self._database.read_only_connection() as connection:
            version = self._graphs.load_version(connection, row.version)
        return self._graphs.load_graph(row, version)

    def build_result(self, row: RunRow) -> Run[Any]:
        """Return the public form of `row`. The output is typed if the engine knows the graph."""
        compiled_graph = self._graphs.find_graph(row.graph)
        if compiled_graph is None or not compiled_graph.holds_files:
            return build_run(row, compiled_graph)
        with self._database.read_only_connection() as connection:
            return build_run(row, compiled_graph, load_files(connection, row.key))

    def get_run(self, reference: object) -> Run[Any]:
        return self.build_result(self.find_run(reference))

    def get_record(self, reference: object) -> RunRecord:
        return RunRecord(self.find_run(reference))

    def reload_record(self, record: RunRecord) -> RunRecord:
        """Return the current state of the same run, even if another run has taken over its id."""
        with self._database.read_only_connection() as connection:
            return RunRecord(runs.get_run(connection, record.key))

    def get_input(self, reference: object) -> Any:
        return json.loads(self.find_run(reference).input or "null")

    def has_live_owner(self, run: RunRecord | RunRow) -> bool:
        return bool(run.owner and self._database.is_alive(run.owner))

    def list_steps(self, reference: object) -> list[Step]:
        run_key = self.find_run(reference).key
        with self._database.read_only_connection() as connection:
            entries = journal.list_entries(connection, run_key)
        return [build_step(entry) for entry in entries if entry.kind != "items"]

    def list_calls(self, reference: object) -> list[Call]:
        run_key = self.find_run(reference).key
        with self._database.read_only_connection() as connection:
            rows = calls.list_calls(connection, run_key)
            prefixes = {
                prefix_id: json.loads(text) for prefix_id, text in calls.load_prefixes(connection, run_key).items()
            }
        return [build_call(row, prefixes[row.prefix_id]) for row in rows]

    def get_timeline(
        self,
        record: RunRecord,
        *,
        node: str | None = None,
        path_prefix: str | None = None,
        selection: StepSelection | None = None,
        include_unfinished: bool = False,
        cursor: int = 0,
        page_size: int = DEFAULT_PAGE_SIZE,
    ) -> Timeline:
        """Return a page of the run's steps in journal order. `path_prefix` selects, for example, one branch."""
        step_filter = StepFilter(run_key=record.key, node=node, path_prefix=path_prefix, selection=selection)
        include_unfinished = include_unfinished and record.status not in ("done", "stopped")
        with self._database.read_only_connection() as connection:
            return load_timeline(connection, step_filter, cursor, page_size, include_unfinished=include_unfinished)

    def find_first_call(self, record: RunRecord, path_prefix: str) -> Call | None:
        with self._database.read_only_connection() as connection:
            return find_first_call(connection, StepFilter(run_key=record.key, path_prefix=path_prefix))

    def find_parent(self, record: RunRecord) -> RunRecord | None:
        """Return the run that `record` derives from, without its input."""
        if record.parent_key is None:
            return None
        with self._database.read_only_connection() as connection:
            parent = run_search.load_runs(connection, [record.parent_key]).get(record.parent_key)
        return None if parent is None else RunRecord(parent)

    def list_children(self, record: RunRecord) -> list[RunRecord]:
        """Return the newest runs that derive directly from `record`, without their inputs."""
        with self._database.read_only_connection() as connection:
            return list(map(RunRecord, run_search.list_child_runs(connection, record.key, _MAX_LISTED_CHILDREN)))

    def list_source_run_ids(self, record: RunRecord) -> list[str]:
        """Return the ids of the earlier runs of the lineage from which `record` may have copied steps, oldest first."""
        if record.derivation_kind not in ("fork", "redrive", "merge"):
            return []
        with self._database.read_only_connection() as connection:
            return [member.id for member in lineage.list_lineage(connection, record.key) if member.key < record.key]

    def load_files(self, record: RunRecord) -> dict[str, bytes]:
        """Return the bytes of each `gw.File` that the run holds, by SHA-256."""
        with self._database.read_only_connection() as connection:
            return load_files(connection, record.key)

    def get_file(self, sha256: str) -> bytes:
        with self._database.read_only_connection() as connection:
            data = find_file(connection, sha256)
        if data is None:
            raise NotFound(f"The store has no file with the SHA-256 {sha256}.", code="stored_file_not_found")
        return data

    # Listing

    def iter_runs(
        self,
        *,
        graph: str | None = None,
        status: str | None = None,
        batch: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Run[Any]]:
        """Yield the matching runs, newest first."""
        run_filter = _build_run_filter(graph, status, batch)

        def fetch_page(cursor: int, page_size: int) -> ResultPage[RunRow]:
            with self._database.read_only_connection() as connection:
                key_page = _list_keys(connection, run_filter, cursor, page_size, use_graph_index=False)
                return _load_page(connection, key_page, 0)

        return (self.build_result(row) for rows in iter_pages(fetch_page, limit) for row in rows)

    def list_page(
        self,
        *,
        graph: str | None = None,
        status: str | None = None,
        batch: str | None = None,
        text: str | None = None,
        cursor: int = 0,
        page_size: int = DEFAULT_PAGE_SIZE,
        max_input_length: int | None = None,
        limits: QueryLimits = DEFAULT_LIMITS,
    ) -> ResultPage[RunRecord]:
        """Return a page of runs, newest first, with each input whole or at least `max_input_length` characters of it.

        `text` is searched for in ids, reasons, inputs and outputs, and a run with exactly that id comes first. A search
        that reaches its timeout returns a short or empty page with a cursor.
        """
        database, run_filter = self._database, _build_run_filter(graph, status, batch)
        with database.read_only_connection() as connection:
            if text:
                exact_keys = [] if cursor else run_search.find_keys_by_id(connection, run_filter, text, page_size)
                keys, next_cursor = run_search.search_run_keys(
                    connection,
                    database,
                    run_filter,
                    text,
                    before_key=cursor,
                    limit=page_size,
                    window_size=limits.search_window_size,
                    timeout_seconds=limits.search_timeout_seconds,
                )
                key_page = ResultPage(exact_keys + keys, next_cursor)
            else:
                key_page = _list_keys(connection, run_filter, cursor, page_size, use_graph_index=True)
            page = _load_page(connection, key_page, max_input_length)
        return ResultPage(list(map(RunRecord, page.items)), page.next_cursor)

    # Updates

    def cancel_run(self, reference: object) -> Run[Any]:
        """Cancel an unfinished run, in whichever process it executes. Raise `Refused` if it has ended otherwise."""
        database, run, now = self._database, self.find_run(reference), self._clock.now()
        compiled_graph = None
        if run.branch_path:
            # The other branch runs of the lineage may have left their merge to this run.
            with suppress(Refused):
                compiled_graph = self.load_graph(run)
        with database.transaction() as connection:
            while (run := runs.get_run(connection, run.key)).status in UNFINISHED_STATUSES:
                cancel_in_transaction(connection, run, "Cancelled.", now)
            if compiled_graph:
                merge_redriven_branches(connection, database, self._graphs, compiled_graph, run, now)
        if run.status != "cancelled":
            raise Refused(f"Run {run.id} has already ended as {run.status}.", code="run_already_ended")
        database.sync()
        self._on_cancel(run.key)
        return self.build_result(run)

    def fork_run(self, reference: object, at: str | None, *, replace: bool, repeat_effects: bool) -> RunRow:
        """Queue a run that keeps the steps before `at`: a step path, a node's name, or None for the start."""
        database, run = self._database, self.find_run(reference)
        require_unpruned(run)
        compiled_graph = self.load_graph(run)
        with database.transaction() as connection:
            source = SourceRun(connection, database, self._graphs, compiled_graph, run.key, self._clock.now())
            fork = create_fork(source, at, replace=replace, repeat_effects=repeat_effects)
        database.sync()
        if source.run.status == "cancelled":
            self._on_cancel(run.key)
        return fork

    def wake_run(self, reference: object) -> None:
        """Make a run due that is paused, was interrupted, or whose owner has died. A watching engine resumes it."""
        run = self.find_run(reference)
        if run.status not in UNFINISHED_STATUSES:
            action = "Redrive its dead letter" if run.status == "failed" else "Fork it"
            raise Refused(
                f"Run {run.id} has already ended as {run.status}.",
                code="run_already_ended",
                hint=f"{action} to run it again.",
            )
        if self.has_live_owner(run):
            raise Refused(f"Run {run.id} is already running.", code="run_still_running")
        # A graph that cannot be loaded is reported to this caller, and not only to the watching engine's log.
        self.load_graph(run)
        with self._database.transaction() as connection:
            runs.wake_run(connection, run.key)

    def wake_interrupted_runs(self, served_graphs: Sequence[str]) -> None:
        """Make the runs due that a watching engine left unfinished when its process ended.

        Those are the single runs of `served_graphs`, and any run that was decided, forked or redriven. The other rows
        of an interrupted batch are not woken, because a user may have stopped the batch for its cost.
        """
        database = self._database
        with database.read_only_connection() as connection:
            started_runs = list_started_runs(connection, served_graphs)
        live_owners = set(filter(database.is_alive, {owner for _, _, owner in started_runs if owner}))
        if orphaned_runs := [(key, epoch) for key, epoch, owner in started_runs if owner not in live_owners]:
            with database.transaction() as connection:
                runs.wake_unchanged_runs(connection, orphaned_runs)

    def prune_runs(self, older_than: timedelta, graph: str | None = None) -> int:
        return prune_ended_runs(self._database, self._clock.now() - older_than.total_seconds(), graph)

    # Evaluations

    def cancel_outdated_runs(self, compiled_graph: CompiledGraph, reason: str, *, is_fresh: bool) -> bool:
        """Cancel the graph's unfinished runs whose steps cannot be kept. Return whether it had any unfinished run.

        Steps cannot be kept if other code produced them, or if `is_fresh` forbids reuse. Running runs are left alone.
        """
        with self._database.transaction() as connection:
            unfinished_runs = run_search.list_unfinished_runs(connection, compiled_graph.definition.name)
            for run in unfinished_runs:
                if is_fresh:
                    # A run with no parent, call or step has nothing to discard, and keeps its batch's budget.
                    has_work = bool(run.derivation_kind or run.calls or journal.list_entries(connection, run.key))
                    is_outdated = run.derivation_kind != "fresh" and has_work
                else:
                    has_other_code = self._graphs.load_version(connection, run.version).code != compiled_graph.code_hash
                    is_outdated = has_other_code and bool(journal.list_entries(connection, run.key))
                if is_outdated and not self.has_live_owner(run):
                    cancel_in_transaction(connection, run, reason, self._clock.now())
        return bool(unfinished_runs)

    def list_original_calls(self, record: RunRecord) -> list[CallRow]:
        """Return the run's calls, with each reused call replaced by the ancestor's call that paid for its reply."""
        with self._database.read_only_connection() as connection:
            run_calls = calls.list_calls(connection, record.key)
            reused_indexes = {
                (call.step_path, call.question_key, call.request_hash): index
                for index, call in enumerate(run_calls)
                if call.is_reused
            }
            ancestor_key = record.parent_key
            while reused_indexes and (ancestor := lineage.get_entry(connection, ancestor_key)):
                for call in reversed(calls.list_calls(connection, ancestor.key)):
                    identity = (call.step_path, call.question_key, call.request_hash)
                    if call.reply is not None and not call.is_reused and identity in reused_indexes:
                        run_calls[reused_indexes.pop(identity)] = call
                ancestor_key = ancestor.parent
        return run_calls

    def get_spend(self, record: RunRecord) -> Spend:
        """Return what the run was charged to budgets, with estimates for its unpriced calls."""
        with self._database.read_only_connection() as connection:
            return budgets.get_spend(connection, record.key)

    def get_last_call_id(self) -> int:
        """Return the id of the newest call in the store, or 0."""
        with self._database.read_only_connection() as connection:
            return get_last_call_id(connection)


def _build_run_filter(graph: str | None, status: str | None, batch: str | None) -> RunFilter:
    require_choice("status", status, RunStatus)
    return RunFilter(graph=graph, status=status, batch=batch)


def _list_keys(
    connection: Connection, run_filter: RunFilter, cursor: int, page_size: int, *, use_graph_index: bool
) -> ResultPage[int]:
    keys = run_search.list_run_keys(
        connection, run_filter, before_key=cursor, limit=page_size + 1, use_graph_index=use_graph_index
    )
    return build_page(keys, page_size, lambda key: key)


def _load_page(connection: Connection, key_page: ResultPage[int], max_input_length: int | None) -> ResultPage[RunRow]:
    rows = run_search.load_runs(connection, key_page.items, max_input_length=max_input_length)
    rows = lineage.resolve_inherited_inputs(connection, rows)
    # A concurrent prune may have deleted a run since its key was read.
    return ResultPage([rows[key] for key in key_page.items if key in rows], key_page.next_cursor)
