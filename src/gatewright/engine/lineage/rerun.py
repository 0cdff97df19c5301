"""Runs an input again from the start, unless that would repeat an effect of a run in its lineage."""

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.lineage.cancellation import cancel_in_transaction
from gatewright.engine.lineage.run_lineage import RunLineage
from gatewright.engine.recorded_runs import load_reusable_entries, replace_run
from gatewright.engine.reuse import ReuseOptions
from gatewright.step_path import ROOT
from gatewright.store.database import Connection, Database
from gatewright.store.tables import dead_letters, lineage, runs
from gatewright.store.tables.effects import has_started_effect, list_effect_nodes
from gatewright.store.tables.lineage import LineageEntry
from gatewright.store.tables.runs import DerivationKind, NewRun, RunRow
from gatewright.store.tables.versions import VersionRow
from gatewright.types import UNFINISHED_STATUSES

REPEAT_EFFECTS_HINT = "To run it again and repeat its effects, pass repeat_effects=True."


class RerunPolicy:
    """Decides which stored runs of one graph may be replaced under the options `reuse`, and replaces them."""

    def __init__(self, connection: Connection, compiled_graph: CompiledGraph, reuse: ReuseOptions) -> None:
        self._reuse = reuse
        self._effect_nodes = list_effect_nodes(connection, compiled_graph.definition.name)

    @property
    def derivation_kind(self) -> DerivationKind:
        return "fresh" if self._reuse.fresh else "again"

    def find_effect_conflict(self, connection: Connection, run: RunRow) -> str | None:
        """Return the reason why a run that replaces `run` could repeat an effect, or None."""
        if not self._effect_nodes or self._reuse.repeat_effects:
            return None
        for member in lineage.list_lineage(connection, run.key):
            is_other_run = member.key != run.key
            if is_other_run and member.status in UNFINISHED_STATUSES and member.has_effects:
                return f"Run {run.id} is continuing as {member.id}, which may have an effect."
            if self._has_started_effect(connection, member):
                location = f", in {member.id}" if is_other_run else ""
                return f"Run {run.id} has had an effect{location}."
        return None

    def is_restartable(self, connection: Connection, run: RunRow) -> bool:
        """Return whether `run` is pruned and its id is free, because only its decisions or its lineage retain it.

        The id of a run that ended under a graph with effects stays reserved, unless the run was cancelled.
        """
        member = lineage.get_entry(connection, run.key) if run.input is None else None
        if member is None or (member.has_effects and member.status != "cancelled"):
            return False
        return self.find_effect_conflict(connection, run) is None

    def replace_run(self, connection: Connection, run: RunRow, new_run: NewRun) -> RunRow | None:
        """Queue `new_run` under the id of `run`. Return None if the stored epoch differs from `run.epoch`."""
        if run.status in UNFINISHED_STATUSES:
            if not cancel_in_transaction(connection, run, "Replaced by a corrected row.", new_run.created):
                return None
            run = runs.get_run(connection, run.key)
        replacement = replace_run(connection, run, new_run)
        if replacement:
            # The replacement does the work of every dead letter in the lineage.
            dead_letters.mark_lineage_redriven(connection, lineage.get_root(connection, run.key), run.id)
        return replacement

    def _has_started_effect(self, connection: Connection, member: LineageEntry) -> bool:
        if member.is_pruned:
            return member.had_effects != 0
        return has_started_effect(connection, member.key, self._effect_nodes)


def cancel_if_superseded(
    connection: Connection,
    database: Database,
    compiled_graph: CompiledGraph,
    run: RunRow,
    version: VersionRow,
    now: float,
) -> bool:
    """Cancel `run` if its graph has gained an effect since `version` and another run is doing the same work.

    While a graph has no effect, a run and its forks may all continue. Return True if `run` must be read again.
    """
    if version.has_effects or not compiled_graph.has_effects:
        return False
    root_key = lineage.get_root(connection, run.key)
    if not lineage.has_derived_runs(connection, root_key):
        return False
    lineage.lock_run(connection, database, root_key)
    branch_path = compiled_graph.translate_path(run.branch_path or ROOT)
    entries = load_reusable_entries(connection, run.key, compiled_graph)
    conflict = RunLineage(connection, run, compiled_graph).find_effect_conflict(run, branch_path, entries)
    if conflict:
        cancel_in_transaction(connection, run, conflict, now)
    return conflict is not None
