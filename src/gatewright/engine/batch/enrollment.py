"""Stores every row of a batch before its first model call, and refuses stale results unless the caller chose to."""

from collections import Counter
from collections.abc import Iterator

from gatewright._text import compute_hash
from gatewright.engine.batch.budget import BatchBudget
from gatewright.engine.batch.input_spool import InputSpool, SpooledRow
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.lineage.rerun import REPEAT_EFFECTS_HINT
from gatewright.engine.reuse import StaleResults
from gatewright.engine.submission.create import ExistingRunAction, RunFactory
from gatewright.engine.submission.inputs import find_id_conflict
from gatewright.errors import Refused
from gatewright.store.database import Connection, Database
from gatewright.store.tables import budgets, lineage, runs
from gatewright.store.tables.batches import move_to_batch, save_batch
from gatewright.store.tables.files import save_files
from gatewright.store.tables.runs import RERUN_KINDS, DerivationKind, NewRun, RunRow
from gatewright.store.tables.versions import save_version
from gatewright.types import UNFINISHED_STATUSES, Budget
lazy from gatewright.engine.staleness.check import RequestCheck


class Enrollment:
    """Call `check_existing_runs`, then `queue_runs`.

    Attributes:
        pending_count: The number of rows that have work left.
        is_withheld: By position, whether the row was to run again and did not, because that could repeat an effect.
        request_check: The part of the staleness check that must run on the engine's loop.
    """

    def __init__(self, database: Database, graphs: GraphRegistry, factory: RunFactory, spool: InputSpool) -> None:
        self._database = database
        self._graphs = graphs
        self._factory = factory
        self._spool = spool
        self._graph = factory.resolved.graph
        self._reuse = factory.reuse
        self._budget = BatchBudget(factory.resolved, factory.reuse)
        self._is_rerun_in_progress = False
        self._pages_with_work: set[int] = set()
        self.batch_id = spool.identity
        self.pending_count = 0
        self.is_withheld = bytearray(spool.size + 1)
        self.request_check = RequestCheck(graphs, self._graph)

    def _match_stored_runs(
        self, connection: Connection, page: list[SpooledRow], *, has_conflict: bool = False
    ) -> Iterator[tuple[SpooledRow, RunRow | None]]:
        """Yield the rows that can be run, or else those whose id has another input, each with the run of its id."""
        valid_rows = [row for row in page if row.error is None and row.duplicate_of is None]
        rows_by_id = runs.get_runs_by_id(connection, self._graph.name, [row.id for row in valid_rows])
        for spooled_row in valid_rows:
            row = rows_by_id.get(spooled_row.id)
            if has_conflict == bool(row and find_id_conflict(self._graph, row, spooled_row.digest)):
                yield spooled_row, row

    def _assign_ids_to_unnamed_runs(self, page: list[SpooledRow]) -> None:
        """Give the graph's ids to the runs that were known by their input's digest while it had no `id` function.

        An effect requires that function, so the two are often added together, after a trial without either.
        """
        ids_by_digest = {row.digest: row.id for row in page if row.error is None}
        with self._database.read_only_connection() as connection:
            digests = lineage.list_unnamed_runs(connection, self._graph.name, list(ids_by_digest))
        if digests:
            with self._database.transaction() as connection:
                lineage.rename_runs(connection, self._graph.name, {digest: ids_by_digest[digest] for digest in digests})

    def check_existing_runs(self) -> None:
        """Choose the batch's id. Raise `StaleResults`, or `Refused` if a rerun could only repeat effects."""
        reuse = self._reuse
        stale_counts: Counter[str] = Counter()
        rerun_batch_ids: set[str] = set()
        obstacle, has_runnable_row = None, reuse.corrected or not reuse.is_rerun
        for page_index, page in enumerate(self._spool.iterate_pages()):
            if self._graph.definition.id:
                self._assign_ids_to_unnamed_runs(page)
            with self._database.read_only_connection() as connection:
                policy = self._factory.get_policy(connection)
                rows = [row for _, row in self._match_stored_runs(connection, page)]
                stored_rows = [row for row in rows if row]
                if not (reuse.keep or reuse.is_rerun):
                    self.request_check.add_rows(connection, stored_rows)
                if len(rows) < len(page):  # A changed row may have the id of a pruned run.
                    self._pages_with_work.add(page_index)
                for row in rows:
                    if row is None or row.status in UNFINISHED_STATUSES or policy.is_restartable(connection, row):
                        self._pages_with_work.add(page_index)
                        has_runnable_row = True
                    elif not has_runnable_row:
                        obstacle = policy.find_effect_conflict(connection, row)
                        has_runnable_row = obstacle is None
                for row in stored_rows:
                    self._budget.observe_run(row)
                    if cause := self._graphs.find_stale_cause(connection, row, self._factory.resolved):
                        stale_counts[cause] += 1
                    if row.status in UNFINISHED_STATUSES and row.derivation_kind in RERUN_KINDS:
                        self._is_rerun_in_progress = True
                    if row.batch and row.batch.startswith(f"{self.batch_id}-"):
                        rerun_batch_ids.add(row.batch)
        if obstacle and not has_runnable_row:
            raise Refused(
                f"No row can run again without repeating an effect. {obstacle}",
                code="effect_would_repeat",
                hint=f"{REPEAT_EFFECTS_HINT} To use the old results, give keep=True instead.",
            )
        with self._database.read_only_connection() as connection:
            self._is_rerun_in_progress |= self._budget.continues_rerun(connection)
        if stale_counts and not (reuse.keep or reuse.is_rerun):
            causes = " and ".join(sorted(stale_counts))
            raise StaleResults(stale_counts.total(), causes, has_effects=self._graph.has_effects)
        # Starting a rerun creates a batch with its own budget. Continuing one does not.
        if reuse.is_rerun and (stale_counts or not self._is_rerun_in_progress):
            self.batch_id += f"-{compute_hash(repr(self._factory.now), *rerun_batch_ids)[:6]}"
        elif rerun_batch_ids:
            self.batch_id = max(rerun_batch_ids)

    def queue_runs(self, label: str | None, budget: Budget | None, run_budget: Budget | None) -> None:
        with self._database.transaction() as connection:
            save_version(connection, self._factory.resolved.version)
            save_batch(connection, self.batch_id, self._graph.name, label, self._spool.size, self._factory.now)
            self._budget.choose_scope(connection, self.batch_id, budget)
        for page_index, page in enumerate(self._spool.iterate_pages()):
            has_work = page_index in self._pages_with_work or self._reuse.is_rerun or self._reuse.corrected
            if has_work or self._budget.needs_assignment:
                with self._database.transaction() as connection:
                    if has_work:
                        self._replace_changed_rows(connection, page)
                        self._queue_page(connection, page, run_budget)
                    self._budget.assign_runs(connection, page)
        self._database.run_transaction(self._budget.recount_spend)

    def _build_new_run(self, spooled_row: SpooledRow) -> NewRun:
        return self._factory.build_new_run(spooled_row.id, spooled_row.digest, spooled_row.input, self.batch_id)

    def _replace_run(
        self, connection: Connection, spooled_row: SpooledRow, row: RunRow, derivation_kind: DerivationKind
    ) -> RunRow | None:
        files = self._spool.load_files(spooled_row.position) if self._graph.holds_files else {}
        return self._factory.replace_run(connection, row, self._build_new_run(spooled_row), files, derivation_kind)

    def _replace_changed_rows(self, connection: Connection, page: list[SpooledRow]) -> None:
        policy = self._factory.get_policy(connection)
        for spooled_row, row in self._match_stored_runs(connection, page, has_conflict=True):
            assert row is not None
            may_replace = self._reuse.corrected or policy.is_restartable(connection, row)
            # Where two rows of the batch disagree about an id, neither is a correction.
            if not may_replace or self._spool.has_conflicting_row(spooled_row):
                continue
            is_running = row.owner and self._database.is_alive(row.owner)
            if not is_running and not policy.find_effect_conflict(connection, row):
                self._replace_run(connection, spooled_row, row, "corrected")

    def _queue_page(self, connection: Connection, page: list[SpooledRow], run_budget: Budget | None) -> None:
        factory = self._factory
        new_runs: dict[str, NewRun] = {}
        unfinished_rows: list[RunRow] = []
        for spooled_row, row in self._match_stored_runs(connection, page):
            if row is None:
                new_runs.setdefault(spooled_row.id, self._build_new_run(spooled_row))
                continue
            may_rerun = not self._is_rerun_in_progress or row.version != factory.resolved.version.id
            action = factory.choose_action(connection, row, may_rerun=may_rerun)
            derivation_kind = factory.get_derivation_kind(action)
            if action is ExistingRunAction.RESUME:
                unfinished_rows.append(row)
            elif action is ExistingRunAction.WITHHOLD:
                self.is_withheld[spooled_row.position] = True
            elif derivation_kind and (new_row := self._replace_run(connection, spooled_row, row, derivation_kind)):
                unfinished_rows.append(new_row)
        runs.queue_runs(connection, list(new_runs.values()))
        move_to_batch(connection, [row.key for row in unfinished_rows if row.batch != self.batch_id], self.batch_id)
        self.pending_count += len(new_runs) + len(unfinished_rows)
        if self._graph.holds_files or run_budget:
            for spooled_row, row in self._match_stored_runs(connection, page):
                if row and row.id in new_runs:
                    save_files(connection, row.key, self._spool.load_files(spooled_row.position))
                    unfinished_rows.append(row)
        if self._graph.roles:
            for row in unfinished_rows:
                budgets.set_budget(connection, row.key, run_budget)
