"""`SourceRun`: creates a run from the journal of another, for a fork, a redrive or a merge."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.lineage.retained_entries import get_dead_branches, select_effect_entries
from gatewright.engine.recorded_runs import load_reusable_entries, replace_run
from gatewright.errors import Refused
from gatewright.step_path import ROOT, StepPath
from gatewright.store.database import Connection, Database
from gatewright.store.tables import budgets, dead_letters, journal, lineage, runs
from gatewright.store.tables.effects import list_effect_nodes, narrow_effect_nodes
from gatewright.store.tables.files import attach_referenced_files, share_files
from gatewright.store.tables.journal import OUTCOME_KINDS, JournalEntry
from gatewright.store.tables.runs import DerivationKind, NewRun, RunRow
from gatewright.store.tables.versions import save_version
from gatewright.types import Budget, RunStatus


def require_unpruned(run: RunRow) -> None:
    if run.input is None:
        raise Refused(f"Run {run.id} was pruned, so it has no steps to fork from.", code="run_pruned")


class SourceRun:
    """A locked run from which one transaction derives other runs. Step paths use the names of `compiled_graph`."""

    def __init__(
        self,
        connection: Connection,
        database: Database,
        graphs: GraphRegistry,
        compiled_graph: CompiledGraph,
        run_key: int,
        now: float,
    ) -> None:
        self.connection = connection
        self.database = database
        self.compiled_graph = compiled_graph
        self.now = now
        self._graphs = graphs
        # The lock keeps an owner from recording the start of an effect between the journal read and the cancellation.
        lineage.lock_run(connection, database, run_key)
        self.run = runs.get_run(connection, run_key)
        require_unpruned(self.run)
        self.branch_path = compiled_graph.translate_path(self.run.branch_path or ROOT)

    @cached_property
    def entries(self) -> list[JournalEntry]:
        return load_reusable_entries(self.connection, self.run.key, self.compiled_graph)

    def get_effect_paths(self, entries: Iterable[JournalEntry]) -> set[StepPath]:
        """Return the step paths among `entries` at which an effect ran or may have run."""
        graph_effects = list_effect_nodes(self.connection, self.run.graph)
        effect_nodes = narrow_effect_nodes(self.connection, self.run.key, graph_effects)
        return {entry.step_path for entry in select_effect_entries(entries, effect_nodes)}

    def set_status(self, status: RunStatus, reason: str | None) -> None:
        reason_code = "cancelled" if status == "cancelled" else None
        if not runs.set_status(self.connection, self.run, status, reason, self.now, reason_code=reason_code):
            raise self._build_concurrent_update_error()
        self.run = runs.get_run(self.connection, self.run.key)

    def derive_run(
        self,
        retained_entries: Sequence[JournalEntry],
        run_id: str,
        derivation_kind: DerivationKind,
        branch_path: StepPath,
        superseded_keys: Iterable[int],
    ) -> RunRow:
        """Queue a run whose journal starts with `retained_entries`. With this run's id, it replaces this run.

        The new run closes the open dead letters of the runs in `superseded_keys`, so that only one run continues each
        piece of work.
        """
        connection, run = self.connection, self.run
        is_replacement = run_id == run.id
        inherits_input = derivation_kind != "fork" and bool(branch_path)
        batch_id = run.batch if is_replacement or derivation_kind == "redrive" else None
        input_json = lineage.INHERITED_INPUT if inherits_input else run.input or ""
        new_run = NewRun(
            run.graph,
            run_id,
            self._version_id,
            run.digest,
            input_json,
            self.now,
            batch_id,
            run.key,
            derivation_kind,
            branch_path or None,
        )
        # Read these first, because replacing a run closes its dead letters.
        open_dead_letters = self._dead_letters_by_branch.get(branch_path, [])
        if is_replacement:
            derived_run = replace_run(connection, run, new_run)
        else:
            derived_run = lineage.create_derived_run(connection, new_run)
        if derived_run is None:
            raise self._build_concurrent_update_error()

        if not (is_replacement or inherits_input):
            share_files(connection, run.key, derived_run.key)
        if derivation_kind != "fork":
            attach_referenced_files(connection, derived_run.key, (entry.data or "" for entry in retained_entries))
        journal.insert_entries(connection, derived_run.key, retained_entries)

        # The new run does not execute a retained outcome again, so its dead letter stays open and can be redriven.
        finished_paths = {entry.step_path for entry in retained_entries if entry.kind in OUTCOME_KINDS}
        has_effects = self.compiled_graph.has_effects
        for dead_letter_id, step_path in open_dead_letters:
            if step_path in finished_paths:
                if is_replacement or has_effects or run.status == "cancelled":
                    dead_letters.reassign_dead_letter(connection, dead_letter_id, derived_run.key)
            elif derivation_kind != "fork" or has_effects:
                dead_letters.close_dead_letter(connection, dead_letter_id, "redriven", run_id)
        dead_branches = get_dead_branches(retained_entries)
        for superseded_key in superseded_keys:
            for dead_letter_id, step_path in self._list_open_dead_letters(superseded_key):
                # The new run skips a dead branch, wherever in that branch the superseded run stopped.
                if dead_branches.isdisjoint(step_path.enclosing_branches) and step_path not in finished_paths:
                    dead_letters.close_dead_letter(connection, dead_letter_id, "redriven", run_id)

        if self._budget:
            budgets.set_budget(connection, derived_run.key, self._budget)
        runs.wake_run(connection, derived_run.key)
        return derived_run

    def _list_open_dead_letters(self, run_key: int) -> list[tuple[int, StepPath]]:
        return [
            (dead_letter_id, self.compiled_graph.translate_path(step_path))
            for dead_letter_id, step_path in dead_letters.list_open_paths(self.connection, run_key)
        ]

    @cached_property
    def _dead_letters_by_branch(self) -> dict[StepPath, list[tuple[int, StepPath]]]:
        """The id and the step path of each open dead letter, under every branch that contains it."""
        grouped_letters: dict[StepPath, list[tuple[int, StepPath]]] = {}
        for dead_letter_id, step_path in self._list_open_dead_letters(self.run.key):
            for branch in step_path.enclosing_branches:
                grouped_letters.setdefault(branch, []).append((dead_letter_id, step_path))
        return grouped_letters

    @cached_property
    def _version_id(self) -> str:
        """The version of the derived runs, which is saved on first use."""
        previous_version = self._graphs.load_version(self.connection, self.run.version)
        version = self._graphs.resolve_version(self.compiled_graph, previous_version, allow_model_change=True).version
        save_version(self.connection, version)
        return version.id

    @cached_property
    def _budget(self) -> Budget | None:
        return budgets.get_active_budgets(self.connection, self.run.key, None).get(
            budgets.get_budget_name(self.run.key)
        )

    def _build_concurrent_update_error(self) -> Refused:
        return Refused(
            f"Another process has just changed run {self.run.id}.", code="concurrent_update", hint="Try again."
        )
