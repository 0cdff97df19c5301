"""`RunLineage`: the runs that derive from one first run, and the effects that each of them has performed."""

from collections.abc import Iterator, Sequence
from itertools import chain

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.history import group_by_branch
from gatewright.engine.lineage.retained_entries import (
    get_dead_branches,
    replace_branches,
    select_effect_entries,
    select_retained_entries,
)
from gatewright.engine.recorded_runs import load_reusable_entries
from gatewright.step_path import ROOT, StepPath
from gatewright.store.database import Connection
from gatewright.store.tables import lineage
from gatewright.store.tables.effects import list_effect_nodes
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.lineage import LineageEntry
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES


class RunLineage:
    """The lineage of a run as one transaction sees it. Step paths use the node names of `compiled_graph`.

    A `branch` parameter may be `ROOT`, which stands for the whole run. A run's ancestry is the run and its ancestors.
    """

    def __init__(self, connection: Connection, run: RunRow, compiled_graph: CompiledGraph) -> None:
        self.members: dict[int, LineageEntry] = {}
        self._connection = connection
        self._compiled_graph = compiled_graph
        self._effect_nodes = list_effect_nodes(connection, run.graph)
        self._keys_at_branch: dict[StepPath, list[int]] = {}
        self._keys_within_branch: dict[StepPath, list[int]] = {}
        self._child_keys: dict[int | None, list[int]] = {}
        self._entries_by_run: dict[int, dict[StepPath, list[JournalEntry]]] = {}
        for member in lineage.list_lineage(connection, run.key):
            self._add_member(member)

    def refresh_member(self, run_key: int) -> None:
        """Reload a run that the transaction has created or changed."""
        if member := lineage.get_entry(self._connection, run_key):
            self._add_member(member)
            self._entries_by_run.pop(run_key, None)

    def get_branch_path(self, member: LineageEntry) -> StepPath:
        """Return the one branch that `member` executes, or `ROOT` if it executes the whole graph."""
        return self._compiled_graph.translate_path(member.branch_path or ROOT)

    def get_entries(self, run_key: int, branch: StepPath) -> list[JournalEntry]:
        """Return the run's journal entries within `branch`."""
        if run_key not in self._entries_by_run:
            self._entries_by_run[run_key] = group_by_branch(
                load_reusable_entries(self._connection, run_key, self._compiled_graph)
            )
        return self._entries_by_run[run_key].get(branch, [])

    def get_retained_entries(
        self, run_key: int, branch: StepPath, declined_effect: StepPath | None = None
    ) -> list[JournalEntry]:
        """Return the entries that a redrive of `branch` keeps, with the effects of its redriven inner branches."""
        entries = self.get_entries(run_key, branch)
        retained_entries = select_retained_entries(entries, self._effect_nodes, declined_effect)
        dead_branches, ancestry = get_dead_branches(retained_entries), self._get_ancestry(run_key)
        redriven_entries: dict[StepPath, list[JournalEntry]] = {}
        for child in self._get_members(self._keys_within_branch.get(branch, [])):
            child_branch = self.get_branch_path(child)
            if child.parent is None or child.parent not in ancestry or child_branch == branch:
                continue
            if not dead_branches.isdisjoint(child_branch.enclosing_branches):
                continue
            # Only identical entries prove that the child's gates judged the same item.
            branch_entries = self.get_entries(run_key, child_branch)
            if branch_entries and branch_entries == self.get_entries(child.parent, child_branch):
                latest_run = self._find_latest_descendant(child)
                if latest_run.inherits_input or latest_run is child:
                    redriven_entries[child_branch] = self.get_retained_entries(latest_run.key, child_branch)
        if not redriven_entries:
            return retained_entries
        return select_retained_entries(replace_branches(entries, redriven_entries), self._effect_nodes, declined_effect)

    def find_effect_conflict(
        self, run: RunRow, branch: StepPath, retained_entries: Sequence[JournalEntry]
    ) -> str | None:
        """Return the reason why continuing `branch` from `retained_entries` could repeat an effect, or None."""
        ancestry = self._get_ancestry(run.key)
        enclosing_keys = [
            key
            for outer_branch in branch.enclosing_branches[:-1]
            for key in self._keys_at_branch.get(outer_branch, [])
            if key not in ancestry and not self._has_same_dead_branch(key, ancestry, branch)
        ]
        other_keys = sorted([*enclosing_keys, *self.get_superseded_runs(run, branch, retained_entries)], reverse=True)
        retained_effects = set(select_effect_entries(retained_entries, self._effect_nodes))
        # The effects of the run's ancestry were checked when it was created, so copies of them are no conflict.
        allowed_effects = set(retained_effects)
        if other_keys:
            allowed_effects.update(*(self._get_effect_entries(key, branch) for key in ancestry))
        conflicts = chain(
            (member for member in self._get_members(enclosing_keys) if self._is_responsible_for(member, branch)),
            (
                member
                for member in self._get_members(other_keys)
                if self._may_have_other_effects(member, branch, allowed_effects)
            ),
            self._iter_diverged_ancestors(run.key, branch, retained_effects),
        )
        conflict = next(conflicts, None)
        if conflict is None:
            return None
        return f"Run {run.id} has continued as {conflict.id}, whose effects would be repeated."

    def get_superseded_runs(self, run: RunRow, branch: StepPath, retained_entries: Sequence[JournalEntry]) -> list[int]:
        """Return the keys of the members whose whole work is done by continuing `branch` from `retained_entries`."""
        ancestry, dead_branches = self._get_ancestry(run.key), get_dead_branches(retained_entries)
        return [
            member.key
            for member in self._get_members(self._keys_within_branch.get(branch, []))
            if member.key not in ancestry and dead_branches.isdisjoint(self.get_branch_path(member).enclosing_branches)
        ]

    def _add_member(self, member: LineageEntry) -> None:
        if member.key not in self.members:
            branch_path = self.get_branch_path(member)
            self._child_keys.setdefault(member.parent, []).append(member.key)
            self._keys_at_branch.setdefault(branch_path, []).append(member.key)
            for branch in branch_path.enclosing_branches:
                self._keys_within_branch.setdefault(branch, []).append(member.key)
        self.members[member.key] = member

    def _get_members(self, run_keys: Sequence[int]) -> list[LineageEntry]:
        return [self.members[key] for key in run_keys]

    def _get_ancestry(self, run_key: int) -> set[int]:
        ancestry = set()
        member = self.members.get(run_key)
        while member:
            ancestry.add(member.key)
            member = self.members.get(member.parent or 0)
        return ancestry

    def _get_effect_entries(self, run_key: int, branch: StepPath) -> list[JournalEntry]:
        return select_effect_entries(self.get_entries(run_key, branch), self._effect_nodes)

    def _find_latest_descendant(self, member: LineageEntry) -> LineageEntry:
        """Return the newest among `member` and its descendants that execute the same branch."""
        branch_path, descendants = self.get_branch_path(member), [member]
        for descendant in descendants:
            children = self._get_members(self._child_keys.get(descendant.key, []))
            descendants.extend(child for child in children if self.get_branch_path(child) == branch_path)
        return max(descendants, key=lambda descendant: descendant.key)

    def _may_have_other_effects(
        self, member: LineageEntry, branch: StepPath, allowed_effects: set[JournalEntry]
    ) -> bool:
        """Return whether `member` has performed, or may still perform, an effect outside `allowed_effects`."""
        if member.is_pruned:
            # The effects of a replaced run are in the journal of the run that replaced it.
            return member.had_effects != 0 and not member.is_replaced
        # A run whose last version had no effect is checked later, when it is claimed under a graph that has one.
        if member.status in UNFINISHED_STATUSES and member.has_effects:
            return True
        return not allowed_effects.issuperset(self._get_effect_entries(member.key, branch))

    def _iter_diverged_ancestors(
        self, run_key: int, branch: StepPath, retained_effects: set[JournalEntry]
    ) -> Iterator[LineageEntry]:
        """Yield the ancestors that continued after they were forked, which is allowed while the graph has no effect."""
        child = self.members[run_key]
        while parent := self.members.get(child.parent or 0):
            if child.derivation_kind == "fork" and not parent.is_replaced:
                parent_effects = self._get_effect_entries(parent.key, branch)
                earlier_effects = {entry for entry in parent_effects if entry.started <= child.created}
                may_have_continued = parent.updated > child.created or not parent.is_pruned
                allowed_effects = retained_effects | earlier_effects
                if may_have_continued and self._may_have_other_effects(parent, branch, allowed_effects):
                    yield parent
            child = parent

    def _is_responsible_for(self, member: LineageEntry, branch: StepPath) -> bool:
        """Return whether `member` holds the current result of `branch`, as it does after a merge."""
        entries = self.get_entries(member.key, branch)
        is_current = not member.is_replaced and member.status != "cancelled"
        return is_current and bool(entries) and branch not in get_dead_branches(entries)

    def _has_same_dead_branch(self, run_key: int, ancestry: set[int], branch: StepPath) -> bool:
        """Return whether the run holds a copy of `branch` as it died in `ancestry`, and so will not execute it."""
        entries = self.get_entries(run_key, branch)
        is_dead = branch in get_dead_branches(entries)
        return is_dead and any(entries == self.get_entries(ancestor_key, branch) for ancestor_key in ancestry)
