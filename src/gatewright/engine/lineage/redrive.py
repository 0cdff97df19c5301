"""Redrives dead letters: queues their work again, in the same run or in a derived run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.decisions import DecisionIndex, build_decision_scopes
from gatewright.engine.execution.history import History, group_by_branch
from gatewright.engine.lineage.run_lineage import RunLineage
from gatewright.engine.lineage.source_run import SourceRun
from gatewright.engine.recorded_runs import load_decision_index
from gatewright.errors import Refused
from gatewright.graph.nodes.signature import STOP_OUTCOME
from gatewright.step_path import StepPath
from gatewright.store.database import Connection, Database
from gatewright.store.queries import queues
from gatewright.store.tables import dead_letters, journal, lineage
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.journal import JournalEntry


def redrive_dead_letters(
    connection: Connection,
    database: Database,
    graphs: GraphRegistry,
    compiled_graphs: Mapping[int, CompiledGraph],
    requested_dead_letters: Sequence[DeadLetterRow],
    now: float,
    *,
    is_bulk: bool,
) -> list[int]:
    """Queue the work of `requested_dead_letters`, and return the keys of the runs that will do it.

    `compiled_graphs` maps each dead letter's run key to its graph. A dead letter that cannot be redriven raises
    `Refused`. With `is_bulk` it is skipped instead, unless nothing is queued, as is work that a reviewer rejected.
    """
    queued_keys: dict[int, None] = {}
    shared_lineages: dict[int, RunLineage] = {}
    last_refusal = None
    # The redrive of a run or a branch includes the dead letters inside it, so outer ones come first.
    ordered_dead_letters = sorted(requested_dead_letters, key=lambda row: (row.run_key, row.step_path.branch_depth))
    for run_key, run_dead_letters in groupby(ordered_dead_letters, lambda row: row.run_key):
        redrivers: dict[int, _RunRedriver] = {}
        run_lineage = shared_lineage = shared_lineages.pop(run_key, None)
        for requested_dead_letter in run_dead_letters:
            # An earlier redrive may have closed this dead letter or reassigned it to another run.
            dead_letter = queues.find_dead_letter(connection, requested_dead_letter.id)
            if dead_letter is None or dead_letter.status != "open":
                continue
            if dead_letter.run_key not in redrivers:
                source = SourceRun(connection, database, graphs, compiled_graphs[run_key], dead_letter.run_key, now)
                redrivers[dead_letter.run_key] = _RunRedriver(source, run_lineage)
            redriver = redrivers[dead_letter.run_key]
            run_lineage = redriver.run_lineage
            if is_bulk and redriver.is_rejected_by_reviewer(dead_letter):
                continue
            if refusal := redriver.find_refusal(dead_letter):
                if not is_bulk:
                    raise refusal
                last_refusal = refusal
            else:
                queued_keys[redriver.queue_redrive(dead_letter)] = None
        if run_lineage and not shared_lineage:
            later_keys = (key for key in run_lineage.members if key > run_key and key in compiled_graphs)
            shared_lineages |= dict.fromkeys(later_keys, run_lineage)
    if last_refusal and not queued_keys:
        raise last_refusal
    return list(queued_keys)


class _RunRedriver:
    """Redrives the dead letters of one run. Each takes time in proportion to its own branch, not to the run."""

    def __init__(self, source: SourceRun, run_lineage: RunLineage | None) -> None:
        self._source = source
        self._connection = source.connection
        self._compiled_graph = source.compiled_graph
        self._is_requeued = False
        self._retained_entries_cache: dict[int, list[JournalEntry]] = {}
        if run_lineage is None and (source.compiled_graph.has_effects or self._effect_paths):
            run_lineage = RunLineage(source.connection, source.run, source.compiled_graph)
        self.run_lineage = run_lineage
        """None if the run has no effect that could be repeated."""

    def is_rejected_by_reviewer(self, dead_letter: DeadLetterRow) -> bool:
        """Return whether a redrive of `dead_letter` would repeat work whose latest decision is a rejection."""
        if dead_letter.termination_kind == "failed" or self._decisions is None:
            return False
        return self._decisions.find_rejection(build_decision_scopes(self._get_step_path(dead_letter), None)) is not None

    def find_refusal(self, dead_letter: DeadLetterRow) -> Refused | None:
        """Return the error that says why `dead_letter` cannot be redriven, or None if it can be."""
        run = self._source.run
        if self._is_running:
            return Refused(
                f"Run {run.id} of dead letter {dead_letter.id} is still running.",
                code="run_still_running",
                hint="Redrive the dead letter after the run has ended.",
            )
        if run.status == "cancelled":
            return Refused(
                f"Run {run.id} was cancelled.",
                code="run_cancelled",
                hint=f"Dismiss dead letter {dead_letter.id}, or fork the run.",
            )
        if conflict := self._find_effect_conflict(dead_letter):
            return Refused(
                conflict,
                code="redrive_effect_conflict",
                hint=f"Continue with that run, and dismiss dead letter {dead_letter.id}.",
            )
        if dead_letter.category == "rejected" and self._is_finished_effect(self._get_step_path(dead_letter)):
            return Refused(
                f"Dead letter {dead_letter.id} of run {run.id} was filed by {dead_letter.node}, a finished effect, "
                "which is never repeated.",
                code="redrive_repeats_effect",
                hint="Dismiss it, or fork the run with repeat_effects=True.",
            )
        return None

    def queue_redrive(self, dead_letter: DeadLetterRow) -> int:
        """Close `dead_letter`, and return the key of the queued run that will do its work."""
        if dead_letter.termination_kind == "failed":
            return self._retry_failed_step(dead_letter)
        return self._derive_branch_run(dead_letter)

    def _retry_failed_step(self, dead_letter: DeadLetterRow) -> int:
        run, now = self._source.run, self._source.now
        dead_letters.close_dead_letter(self._connection, dead_letter.id, "redriven", run.id)
        marker = JournalEntry("redrive", dead_letter.step_path, dead_letter.node, "", None, None, now, now, None)
        journal.insert_entries(self._connection, run.key, [marker])
        if not self._is_requeued:
            self._source.set_status("queued", None)
            self._is_requeued = True
            self._refresh_lineage(run.key)
        return run.key

    def _derive_branch_run(self, dead_letter: DeadLetterRow) -> int:
        source, branch = self._source, self._get_step_path(dead_letter).branch
        run_id = source.run.id if branch == source.branch_path else f"{source.run.id}~redrive-{dead_letter.id}"
        dead_letters.close_dead_letter(self._connection, dead_letter.id, "redriven", run_id)
        earlier_starts = [
            entry
            for entry in self._unconfirmed_starts.get(branch.position, [])
            if not entry.step_path.is_in_scope(branch)
        ]
        retained_entries = self._get_retained_entries(dead_letter)
        superseded_keys = []
        if self.run_lineage:
            superseded_keys = self.run_lineage.get_superseded_runs(source.run, branch, retained_entries)
        derived_run = source.derive_run(earlier_starts + retained_entries, run_id, "redrive", branch, superseded_keys)
        self._refresh_lineage(derived_run.key)
        return derived_run.key

    def _get_step_path(self, dead_letter: DeadLetterRow) -> StepPath:
        return self._compiled_graph.translate_path(dead_letter.step_path)

    def _refresh_lineage(self, run_key: int) -> None:
        if self.run_lineage:
            self.run_lineage.refresh_member(run_key)

    def _get_retained_entries(self, dead_letter: DeadLetterRow) -> list[JournalEntry]:
        if self.run_lineage is None:
            return []
        if dead_letter.id not in self._retained_entries_cache:
            step_path = self._get_step_path(dead_letter)
            entries = self.run_lineage.get_retained_entries(self._source.run.key, step_path.branch, step_path)
            self._retained_entries_cache = {dead_letter.id: entries}
        return self._retained_entries_cache[dead_letter.id]

    def _find_effect_conflict(self, dead_letter: DeadLetterRow) -> str | None:
        if dead_letter.termination_kind == "failed":
            return self._retry_conflict
        if self.run_lineage is None:
            return None
        branch = self._get_step_path(dead_letter).branch
        return self.run_lineage.find_effect_conflict(self._source.run, branch, self._get_retained_entries(dead_letter))

    def _is_finished_effect(self, step_path: StepPath) -> bool:
        """Return whether the step is an effect that did its work.

        An effect that selected the dead letter among several routes has reported that its work is not done.
        """
        if step_path not in self._effect_paths:
            return False
        node = self._compiled_graph.find_node(step_path)
        if node is None:
            return True
        branch_entries = self._entries_by_branch[step_path.branch]
        outcome = next(entry.outcome for entry in reversed(branch_entries) if entry.step_path == step_path)
        destinations = {(route.target, route.then) for label, route in node.routes.items() if label != STOP_OUTCOME}
        return outcome != STOP_OUTCOME and len(destinations) < 2

    @cached_property
    def _retry_conflict(self) -> str | None:
        source = self._source
        if self.run_lineage is None:
            return None
        return self.run_lineage.find_effect_conflict(source.run, source.branch_path, source.entries)

    @cached_property
    def _is_running(self) -> bool:
        owner = self._source.run.owner
        return bool(owner and self._source.database.is_alive(owner))

    @cached_property
    def _decisions(self) -> DecisionIndex | None:
        root_key = lineage.get_root(self._connection, self._source.run.key)
        return load_decision_index(self._connection, self._compiled_graph, root_key)

    @cached_property
    def _effect_paths(self) -> set[StepPath]:
        return self._source.get_effect_paths(self._source.entries)

    @cached_property
    def _entries_by_branch(self) -> dict[StepPath, list[JournalEntry]]:
        return group_by_branch(self._source.entries)

    @cached_property
    def _unconfirmed_starts(self) -> dict[StepPath, list[JournalEntry]]:
        """By branch position, the start entries of the effects that have reported no success in any iteration since."""
        history = History.from_entries(self._source.entries)
        starts: dict[StepPath, list[JournalEntry]] = {}
        for position, step_paths in history.unconfirmed_effects.items():
            first_starts = [history.pending_steps[step_path].effect_starts[0] for step_path in sorted(step_paths)]
            for branch in position.enclosing_branches:
                starts.setdefault(branch, []).extend(first_starts)
        return starts
