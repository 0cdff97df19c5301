"""Forks a run: creates a new run that keeps the steps before a chosen step."""

import secrets

from gatewright.engine.lineage.run_lineage import RunLineage
from gatewright.engine.lineage.source_run import SourceRun
from gatewright.engine.recorded_runs import add_linked_runs
from gatewright.errors import NotFound, Refused
from gatewright.step_path import StepPath
from gatewright.store.tables import dead_letters, lineage, reviews
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES


def create_fork(source: SourceRun, at: str | None, *, replace: bool, repeat_effects: bool) -> RunRow:
    """Queue a run that keeps the steps of `source` before `at`. With `replace`, it takes over the id of `source`.

    An unfinished `source` is cancelled if it is replaced, or if the graph has an effect that both runs would perform.
    """
    connection, run, compiled_graph = source.connection, source.run, source.compiled_graph
    fork_index = _find_fork_index(source, at)
    retained_entries = source.entries[:fork_index]
    if not repeat_effects and (effect_paths := source.get_effect_paths(source.entries[fork_index:])):
        fork_point = "the start" if at is None else f"step {at}"
        raise Refused(
            f"A fork of run {run.id} from {fork_point} would repeat the effect {min(effect_paths).node_name}.",
            code="fork_repeats_effect",
            hint="Fork from a later step, or pass repeat_effects=True.",
        )
    if replace and run.is_replaced:
        raise Refused(
            f"Run {run.id} has already been replaced.",
            code="run_already_replaced",
            hint="Fork the run that replaced it, or pass replace=False.",
        )
    fork_id = run.id if replace else f"{run.id}~fork-{secrets.token_hex(3)}"
    if (replace or compiled_graph.has_effects) and run.status in UNFINISHED_STATUSES:
        source.set_status("cancelled", f"Forked as {fork_id}.")
        reviews.withdraw_open_reviews(connection, run.key, source.now)
    superseded_keys: list[int] = []
    if compiled_graph.has_effects and not repeat_effects:
        run_lineage = RunLineage(connection, run, compiled_graph)
        if conflict := run_lineage.find_effect_conflict(run, source.branch_path, retained_entries):
            raise Refused(
                conflict, code="fork_effect_conflict", hint="Continue with that run, or pass repeat_effects=True."
            )
        superseded_keys = run_lineage.get_superseded_runs(run, source.branch_path, retained_entries)
    retained_entries = _drop_unhandled_failures(source, retained_entries)
    fork = source.derive_run(retained_entries, fork_id, "fork", source.branch_path, superseded_keys)
    if not replace:
        add_linked_runs(connection, run.key, [fork_id])
    return fork


def _find_fork_index(source: SourceRun, at: str | None) -> int:
    """Return the index in `source.entries` of the step `at`: a step path, a node (its first visit), or the start."""
    if at is None:
        return 0
    run, translate_path = source.run, source.compiled_graph.translate_path
    selector = StepPath(at)
    if selector.visit:
        selector = translate_path(selector)
    steps = [(entry.step_path, entry.node) for entry in source.entries]
    steps += [
        (translate_path(review.step_path), review.node) for review in reviews.list_for_run(source.connection, run.key)
    ]
    for index, (step_path, node) in enumerate(steps):
        if node == at or step_path.is_selected_by(selector):
            return min(index, len(source.entries))
    inherits_steps = lineage.inherits_input(run)
    if at == run.node and not inherits_steps:
        return len(source.entries)
    reached_nodes = dict.fromkeys(node for _, node in steps)
    if run.node:
        reached_nodes[run.node] = None
    raise NotFound(
        f"Run {run.id} has no step {at}. It has reached: {', '.join(reached_nodes) or 'no node yet'}.",
        code="step_not_found",
        hint="The steps before its branch belong to the run that it derives from." if inherits_steps else None,
    )


def _drop_unhandled_failures(source: SourceRun, entries: list[JournalEntry]) -> list[JournalEntry]:
    """Drop the failures that ended `source`. A fork that replayed one would fail with no dead letter of its own."""
    recorded_paths = dead_letters.list_failure_paths(source.connection, source.run.key)
    failed_paths = {source.compiled_graph.translate_path(step_path) for step_path in recorded_paths}
    return [
        entry
        for entry in entries
        if not (entry.step_path in failed_paths and entry.kind in ("failure", "retry") and not entry.next_node)
    ]
