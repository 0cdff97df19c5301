"""Merges the results of redriven branches into the run that they came from.

The run is replaced, under its id, by a run that has the new branches and executes the steps after their fan-out again.
If one of those steps is an effect that has started, the run is not replaced, and its result links to the branch runs.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.execution.history import group_by_branch
from gatewright.engine.lineage.retained_entries import get_dead_branches, replace_branches
from gatewright.engine.lineage.run_lineage import RunLineage
from gatewright.engine.lineage.source_run import SourceRun
from gatewright.engine.recorded_runs import add_linked_runs
from gatewright.engine.results import get_linked_runs
from gatewright.step_path import StepPath
from gatewright.store.database import Connection, Database
from gatewright.store.tables import dead_letters, lineage, reviews, runs
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.lineage import LineageEntry
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES


class _PendingMerge(NamedTuple):
    """A run with dead branches that other runs have finished."""

    target: LineageEntry
    branch_run_ids: list[str]
    mergeable_runs: dict[StepPath, LineageEntry]
    """By branch, the runs whose results `target` may take."""


def merge_redriven_branches(
    connection: Connection,
    database: Database,
    graphs: GraphRegistry,
    compiled_graph: CompiledGraph,
    released_run: RunRow,
    now: float,
) -> None:
    """Merge the finished branch runs of a lineage. Call this in the transaction that releases `released_run`.

    Nothing is merged while another branch run is active, so the last run to be released merges for all of them.
    """
    root_key = lineage.get_root(connection, released_run.key)
    lineage.lock_run(connection, database, root_key)
    if lineage.has_active_branch(connection, root_key):
        return

    def try_merge(run_lineage: RunLineage, merge: _PendingMerge) -> bool:
        owner = runs.get_run(connection, merge.target.key).owner
        # A live owner merges when it releases the run.
        if not merge.mergeable_runs or (owner and database.is_alive(owner)):
            return False
        source = SourceRun(connection, database, graphs, compiled_graph, merge.target.key, now)
        return _replace_with_merged_run(source, run_lineage, merge.mergeable_runs)

    # A merge moves the inner branches of a branch run to the target, so the lineage is reloaded after each merge.
    while True:
        run_lineage = RunLineage(connection, released_run, compiled_graph)
        pending_merges = _list_pending_merges(run_lineage, has_effects=compiled_graph.has_effects)
        if not any(try_merge(run_lineage, merge) for merge in pending_merges):
            break
    for merge in pending_merges:
        add_linked_runs(connection, merge.target.key, merge.branch_run_ids)


def _list_pending_merges(run_lineage: RunLineage, *, has_effects: bool) -> list[_PendingMerge]:
    """Return the pending merges, outermost target first."""
    current_runs = [run for run in run_lineage.members.values() if not (run.is_replaced or run.is_pruned)]
    targets_by_branch: dict[StepPath, list[LineageEntry]] = defaultdict(list)
    for run in current_runs:
        if run.status != "cancelled":
            targets_by_branch[run_lineage.get_branch_path(run)].append(run)
    merges: dict[int, _PendingMerge] = {}
    for branch_run in current_runs:
        branch = run_lineage.get_branch_path(branch_run)
        if branch_run.status != "done" or not branch:
            continue
        has_target = False
        for outer_branch in branch.enclosing_branches[:-1]:
            targets = targets_by_branch[outer_branch]
            for target in targets:
                entries = run_lineage.get_entries(target.key, branch)
                if branch not in get_dead_branches(entries) or target.digest != branch_run.digest:
                    continue
                origin = _find_origin(run_lineage, branch_run)
                # Only identical entries prove that the branch still has the item that was redriven.
                has_same_item = origin is not None and entries == run_lineage.get_entries(origin.key, branch)
                if not has_same_item and branch_run.updated < target.created:
                    continue
                merge = merges.setdefault(target.key, _PendingMerge(target, [], {}))
                merge.branch_run_ids.append(branch_run.id)
                if origin is None or not has_same_item or has_target:
                    continue
                # With effects, the latest fork has taken over the work, and no other run may continue it.
                has_target = target is targets[-1] if has_effects else _is_successor(target, origin)
                if has_target:
                    merge.mergeable_runs.setdefault(branch, branch_run)
    return sorted(merges.values(), key=lambda merge: len(merge.target.branch_path or ""))


def _is_successor(run: LineageEntry, earlier_run: LineageEntry) -> bool:
    """Return whether `run` is `earlier_run` or has replaced it."""
    return earlier_run.id in (run.id, f"{run.id}~{earlier_run.key}")


def _find_origin(run_lineage: RunLineage, branch_run: LineageEntry) -> LineageEntry | None:
    """Return the run in which the branch died, or None if `branch_run` derives from an independent fork."""
    run, branch = branch_run, run_lineage.get_branch_path(branch_run)
    while run_lineage.get_branch_path(run) == branch:
        parent = run_lineage.members.get(run.parent or 0)
        # Without effects, a fork that replaces nothing is independent, and the dead letter stays with its parent.
        if parent is None or (run.derivation_kind == "fork" and not parent.is_replaced and not run.has_effects):
            return None
        run = parent
    return run


def _replace_with_merged_run(
    source: SourceRun, run_lineage: RunLineage, branch_runs: dict[StepPath, LineageEntry]
) -> bool:
    """Replace `source` by a run that has the results of `branch_runs`. Return False if that would repeat an effect."""
    connection, run, compiled_graph = source.connection, source.run, source.compiled_graph
    dependent_steps = _DependentSteps(source.entries, branch_runs)
    retained_entries: list[JournalEntry] = []
    dropped_entries: list[JournalEntry] = []
    for entry in source.entries:
        is_dependent = dependent_steps.has_step(entry.step_path, is_start=entry.kind in ("decision", "items"))
        (dropped_entries if is_dependent else retained_entries).append(entry)
    retained_branches = group_by_branch(retained_entries)
    new_entries = {branch: run_lineage.get_entries(member.key, branch) for branch, member in branch_runs.items()}
    merged_runs = {branch: member for branch, member in branch_runs.items() if branch in retained_branches}
    dropped_entries += [entry for branch in branch_runs.keys() - merged_runs for entry in new_entries[branch]]
    entries = replace_branches(retained_entries, new_entries)
    if source.get_effect_paths(dropped_entries):
        return False
    if compiled_graph.has_effects and run_lineage.find_effect_conflict(run, source.branch_path, entries):
        return False

    retained_review_ids = []
    for review in reviews.list_for_run(connection, run.key):
        step_path = compiled_graph.translate_path(review.step_path)
        is_in_merged_branch = not merged_runs.keys().isdisjoint(step_path.enclosing_branches)
        if not is_in_merged_branch and not dependent_steps.has_step(step_path, is_start=True):
            retained_review_ids.append(review.id)
    if run.status in UNFINISHED_STATUSES:
        source.set_status("cancelled", "Replaced by a run that has the results of its redriven branches.")
    # The dead letters of the branches inside a branch run stay open under the new run.
    inner_dead_letter_ids = [
        dead_letter_id
        for member in merged_runs.values()
        for dead_letter_id, _ in dead_letters.list_open_paths(connection, member.key)
    ]
    superseded_keys = []
    if compiled_graph.has_effects:
        superseded_keys = run_lineage.get_superseded_runs(run, source.branch_path, entries)
    successor = source.derive_run(entries, run.id, "merge", source.branch_path, superseded_keys)
    for dead_letter_id in inner_dead_letter_ids:
        dead_letters.reassign_dead_letter(connection, dead_letter_id, successor.key)
    reviews.reassign_reviews(connection, retained_review_ids, successor.key)
    reviews.withdraw_open_reviews(connection, run.key, source.now)
    merged_ids = {member.id for member in merged_runs.values()}
    add_linked_runs(connection, successor.key, (run_id for run_id in get_linked_runs(run) if run_id not in merged_ids))
    return True


class _DependentSteps:
    """The steps that depend on the results of `branches`: in each scope, those after the first of their fan-outs."""

    def __init__(self, entries: Sequence[JournalEntry], branches: Collection[StepPath]) -> None:
        fan_outs = {outer.parent_step for branch in branches for outer in branch.enclosing_branches[1:]}
        self._fan_out_by_scope: dict[StepPath, StepPath] = {}
        self._earlier_steps: set[StepPath] = set()
        for entry in entries:
            for scope, step in _list_enclosing_steps(entry.step_path):
                if step in fan_outs:
                    self._fan_out_by_scope.setdefault(scope, step)
                elif scope not in self._fan_out_by_scope:
                    self._earlier_steps.add(step)

    def has_step(self, step_path: StepPath, *, is_start: bool) -> bool:
        """Return whether the entry at `step_path` depends on the branches.

        The end of their fan-out, or of a nested graph around it, depends on them. Its start (`is_start`) does not.
        """
        for scope, step in _list_enclosing_steps(step_path):
            fan_out = self._fan_out_by_scope.get(scope)
            if fan_out is None:
                continue
            if fan_out == step or fan_out.is_inside(step):
                if step == step_path and not is_start:
                    return True
            elif step not in self._earlier_steps:
                return True
        return False


def _list_enclosing_steps(step_path: StepPath) -> list[tuple[StepPath, StepPath]]:
    """Return each branch around `step_path`, with the step of that branch that is or contains `step_path`."""
    branches = step_path.enclosing_branches
    steps = [*(branch.parent_step for branch in branches[1:]), step_path]
    return list(zip(branches, steps, strict=True))
