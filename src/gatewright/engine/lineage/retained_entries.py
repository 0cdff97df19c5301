"""Selects the journal entries that a derived run keeps, so that it repeats no effect."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise

from gatewright.graph.edges import DEAD_LETTER
from gatewright.step_path import ROOT, StepPath
from gatewright.store.tables.journal import JournalEntry


def select_effect_entries(entries: Iterable[JournalEntry], effect_nodes: Collection[str]) -> list[JournalEntry]:
    """Return the entries that record the start or the result of one of `effect_nodes`."""
    return [entry for entry in entries if entry.node in effect_nodes and entry.kind in ("step", "start")]


def get_dead_branches(entries: Iterable[JournalEntry]) -> set[StepPath]:
    """Return the branches that end in a dead letter. A run that holds `entries` does not execute them again."""
    return {entry.step_path.branch for entry in entries if entry.next_node == DEAD_LETTER.name} - {ROOT}


def select_retained_entries(
    entries: Sequence[JournalEntry], effect_nodes: Collection[str], declined_effect: StepPath | None = None
) -> list[JournalEntry]:
    """Return the entries that a redrive keeps: each effect, and the steps that led to it.

    An unfinished effect is attempted again. Its start is retained, so the attempt either reuses the idempotency key or
    opens a review. `declined_effect` is the path of an effect whose result says that its work is not done.
    """
    effect_indexes: dict[tuple[str, StepPath], int] = {}
    for index, entry in enumerate(entries):
        is_finished = entry.kind == "step" and entry.step_path != declined_effect
        if entry.node in effect_nodes and (entry.kind == "start" or is_finished):
            effect_indexes.setdefault((entry.kind, entry.step_path), index)
    last_effect_indexes = {
        branch: index for (_, step_path), index in effect_indexes.items() for branch in step_path.enclosing_branches
    }

    def is_retained(index: int) -> bool:
        branches = entries[index].step_path.enclosing_branches
        if index <= last_effect_indexes.get(branches[-1], -1):
            return True
        # An effect in a sibling branch of the same fan-out does not depend on this entry.
        return any(
            index <= last_effect_indexes.get(outer_branch, -1)
            and not entries[last_effect_indexes[outer_branch]].step_path.is_inside(inner_branch.parent_step)
            for outer_branch, inner_branch in pairwise(branches)
        )

    return [entry for index, entry in enumerate(entries) if is_retained(index)]


def replace_branches(
    entries: Sequence[JournalEntry], replacements: Mapping[StepPath, Sequence[JournalEntry]]
) -> list[JournalEntry]:
    """Return `entries` with the entries of each branch in `replacements` replaced, at the branch's first index."""
    pending_replacements = dict(replacements)
    result: list[JournalEntry] = []
    for entry in entries:
        branch = next((branch for branch in entry.step_path.enclosing_branches if branch in replacements), None)
        if branch is None:
            result.append(entry)
        else:
            result.extend(pending_replacements.pop(branch, ()))
    return result
