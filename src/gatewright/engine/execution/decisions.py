"""Which earlier decisions of reviewers apply to a branch of a run.

A decision belongs to the piece of work, so a run sees those of its whole lineage: the runs that it replaces, its forks
and its redriven branches. A branch is identified by the hash of its items and by its position, since a corrected input
may move an item to another index or change it at the same index.
"""

import json
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gatewright._text import compute_hash
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.state import BranchItems, SerializedValue
from gatewright.graph.contracts import ContractError, FileContents
from gatewright.step_path import ROOT, StepPath
from gatewright.store.tables.decisions import DecisionRow, hash_value
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.reviews import ReviewRow


class DecisionScope(NamedTuple):
    """The run itself, whose `branch` is `ROOT`, or one of its branches."""

    branch: StepPath
    item_hash: str | None
    """None where the items are not known."""


def build_decision_scopes(step_path: StepPath, items: BranchItems | None) -> list[DecisionScope]:
    """Return the scopes around `step_path`, outermost first."""
    scopes, item_hash, item_by_branch = [DecisionScope(ROOT, "")], "", dict(items or ())
    for branch in step_path.enclosing_branches[1:]:
        # A branch of `gw.parallel` has no item, and its key is its graph's name. Stores hold these hashes.
        item = item_by_branch[branch].decode() if branch in item_by_branch else branch.removeprefix(branch.parent_step)
        item_hash = compute_hash(item_hash, item)
        scopes.append(DecisionScope(branch, None if items is None else item_hash))
    return scopes


def format_review_note(review_id: int) -> str:
    """Return the note by which the journal entry of a review step names the decision that it took."""
    return f"review {review_id}"


class DecisionIndex:
    """The decisions of one lineage by scope, with step paths and type names as `graph` has them."""

    def __init__(self, graph: CompiledGraph, rows: Iterable[DecisionRow]) -> None:
        self._by_position: dict[StepPath, list[DecisionRow]] = defaultdict(list)
        self._by_item: dict[str | None, list[DecisionRow]] = defaultdict(list)
        self._parallel_branches: dict[StepPath, dict[StepPath, StepPath]] = defaultdict(dict)
        """By the position of a scope, each `gw.parallel` branch within it and the scope's step that contains it."""
        self.times_by_note: dict[str | None, float] = {}
        self.edits: list[str] = []
        for row in rows:
            self._add_row(
                graph,
                row._replace(step_path=graph.translate_path(row.step_path), type=graph.translate_type_name(row.type)),
            )

    def _add_row(self, graph: CompiledGraph, row: DecisionRow) -> None:
        if row.edit:
            self.edits.append(row.edit)
        branch = row.step_path.branch
        while branch and graph.find_node(branch.parent_step) is None:  # The fan-out was removed or renamed.
            branch = branch.parent_step.branch
        position = enclosing_position = branch.position
        self._by_position[position].append(row)
        while enclosing_position and not enclosing_position.branch_key.isdecimal():
            fan_out = enclosing_position.parent_step
            enclosing_position = fan_out.branch
            self._parallel_branches[enclosing_position][position] = fan_out
        self._by_item[row.scope].append(row)
        self.times_by_note[format_review_note(row.id)] = row.decided_at

    def get_related(self, scope: DecisionScope) -> list[DecisionRow]:
        """Return the decisions that may concern `scope`, oldest first."""
        return sorted({*self._by_position.get(scope.branch.position, ()), *self.get_exact(scope)})

    def get_exact(self, scope: DecisionScope) -> list[DecisionRow]:
        """Return the decisions that were made on the items of `scope`, oldest first."""
        position = scope.branch.position
        rows_at_position = [
            row
            for row in self._by_position.get(position, ())
            if row.scope in (None, scope.item_hash) and row.step_path.branch.position == position
        ]
        # Equal items at two indexes each have their own decisions.
        return rows_at_position or (self._by_item.get(scope.item_hash, []) if scope.item_hash else [])

    def select_in_parallel(
        self, scope: DecisionScope, related_rows: Iterable[DecisionRow], except_fan_outs: Container[str] = ()
    ) -> list[DecisionRow]:
        """Return the current decisions in the `gw.parallel` branches of `scope`, which work on the scope's own values.

        A later confirmation among `related_rows`, the scope's own decisions, supersedes them.
        """
        confirmations = [row for row in related_rows if row.is_confirmation]
        return [
            row
            for position, fan_out in self._parallel_branches.get(scope.branch.position, {}).items()
            if fan_out not in except_fan_outs
            for row in select_current(sorted([*self._by_position[position], *confirmations]))
            if row not in confirmations
        ]

    def find_rejection(self, scopes: Sequence[DecisionScope]) -> DecisionRow | None:
        """Return a rejection in one of `scopes` that no later decision has superseded."""
        current_rows = [row for scope in scopes for row in select_current(self.get_related(scope))]
        current_rows += self.select_in_parallel(scopes[-1], self.get_related(scopes[-1]))
        return next((row for row in current_rows if row.status == "rejected"), None)


@dataclass(slots=True)
class LineageDecisions:
    """What reviewers have decided in a run's lineage, and which of it the run has taken into account."""

    index: DecisionIndex
    run_key: int
    input_digest: str
    reopens_rejections: bool
    """Whether the run redrives work that a reviewer rejected, which asks for a new decision."""
    confirmations: dict[StepPath, ReviewRow]
    """By branch, the run's own latest confirmation, with current node names."""
    step_times: dict[str, float] = field(default_factory=dict)
    """By step path, when the step ended or, for a review, when it was decided. An expired review has none."""
    confirmation_ranks: dict[StepPath, tuple[float, int]] = field(default_factory=dict)
    """By branch, the time and the id of the latest decision that the run applied at an effect or at its end."""
    confirmed_paths: set[StepPath] = field(default_factory=set)
    entered_fan_outs: set[StepPath] = field(default_factory=set)
    """The positions of the fan-outs that the run has started."""

    def add_confirmation(self, entry: JournalEntry) -> None:
        branch, details = entry.step_path.branch, json.loads(entry.data or "")
        rank = details["decided_at"], details["review"]
        self.confirmation_ranks[branch] = max(self.confirmation_ranks.get(branch, rank), rank)
        self.confirmed_paths.add(entry.step_path)

    def has_passed_review(self, decision: DecisionRow, branch: StepPath) -> bool:
        """Return whether `branch` has passed the review of `decision` since it was made, and followed its edges."""
        if decision.is_confirmation:  # It has no edges. `confirmation_ranks` says whether it was applied.
            return False
        ended_at = self.step_times.get(branch + decision.step_path.relative_to_branch)
        return decision.run_key == self.run_key or (ended_at is not None and ended_at >= decision.decided_at)


def select_current(rows: Iterable[DecisionRow]) -> list[DecisionRow]:
    """Return the latest decision on each type. A confirmation supersedes every earlier decision.

    An edit stays current when a second reviewer accepts the edited value.
    """
    latest_rows: dict[tuple[str, str | None], DecisionRow] = {}
    for row in rows:
        if row.is_confirmation:
            latest_rows.clear()
        previous = latest_rows.get((row.kind, row.type))
        if row.is_objection or not (previous and previous.edit_hash and previous.edit_hash == row.value_hash):
            latest_rows[row.kind, row.type] = row
    return list(latest_rows.values())


def is_same_value(value: SerializedValue, text: str | None, text_hash: str | None, files: FileContents) -> bool:
    """Return whether `value` equals a stored one, which may predate a change to its contract or have been pruned."""
    if text_hash == hash_value(value.text):
        return True
    if text is None:
        return False
    contract = value.contract
    try:
        return contract.compute_digest(contract.decode(text, files)) == contract.compute_digest(
            contract.decode(value.data, files)
        )
    except ContractError:
        return False
