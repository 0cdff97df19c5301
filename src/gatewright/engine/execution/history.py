"""What a run has recorded, indexed for replay."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from gatewright.engine.execution.decisions import LineageDecisions
from gatewright.graph.edges import DEAD_LETTER
from gatewright.step_path import ROOT, StepPath
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.journal import OUTCOME_KINDS, JournalEntry
from gatewright.store.tables.reviews import ReviewRow
from gatewright.types import REOPENED

type ReplyKey = tuple[StepPath, str, str]
"""A step path, a question key and a request hash."""


@dataclass(slots=True)
class PendingStep:
    """What is recorded of a step that has not finished.

    Attributes:
        is_reopened: Whether its recorded failures paused the batch, so that those requests are to be sent again.
        effect_starts: One journal entry for each time that its effect was started.
        items_digest: The hash, as JSON, of the items that its fan-out started with.
        calls: By question key and request hash, in the order in which they were sent.
        unconfirmed_reason: Why its effect may or may not have happened.
    """

    redrive_count: int = 0
    is_reopened: bool = False
    retry_count: int = 0
    retry_at: float = 0.0
    effect_starts: list[JournalEntry] = field(default_factory=list)
    items_digest: str | None = None
    calls: dict[tuple[str, str], list[CallRow]] = field(default_factory=dict)
    reviews: list[ReviewRow] = field(default_factory=list)
    unconfirmed_reason: str = "It started and did not report success."


class History:
    """Belongs to one execution of a run, which consumes and updates it.

    Attributes:
        outcomes: By scope, the finished steps and the final failures that are still to be replayed, in order.
        started_steps: By scope, the steps that hold a reply, a review or an effect, which must not be repeated.
        pending_steps: By step path.
        has_recorded_progress: Whether the store held anything for `pending_steps`.
        unconfirmed_effects: By position, the steps whose effect has started since the node last reported success.
        reusable_replies: The replies of the runs that this one replaces.
        branch_path: The only branch that the run executes, with current node names. `ROOT` for a whole run.
        decisions: None unless the run has a lineage in which a reviewer has decided something.
        has_dead_branch: Whether a branch has ended with a dead letter.
        has_converted_values: Whether a `convert=` function has changed a recorded value, and so its hash.
    """

    has_recorded_progress = False
    branch_path = ROOT
    decisions: LineageDecisions | None = None
    has_dead_branch = False
    has_converted_values = False

    def __init__(self) -> None:
        self.outcomes: dict[StepPath, deque[JournalEntry]] = {}
        self.started_steps: dict[StepPath, set[StepPath]] = {}
        self.pending_steps: dict[StepPath, PendingStep] = {}
        self.unconfirmed_effects: dict[StepPath, set[StepPath]] = {}
        self.reusable_replies: dict[ReplyKey, CallRow] = {}

    @classmethod
    def from_entries(cls, entries: Iterable[JournalEntry]) -> Self:
        history = cls()
        pending_steps: dict[StepPath, PendingStep] = defaultdict(PendingStep)
        for entry in entries:
            step_path = entry.step_path
            if entry.kind in OUTCOME_KINDS:
                history._add_outcome(entry)
            elif entry.kind == "retry":
                pending_steps[step_path].retry_count += 1
                pending_steps[step_path].retry_at = entry.ended
            elif entry.kind == "start":
                pending_steps[step_path].effect_starts.append(entry)
                history.unconfirmed_effects.setdefault(step_path.position, set()).add(step_path)
                history.mark_started(step_path)
            elif entry.kind == "items":
                pending_steps[step_path].items_digest = entry.data
            else:
                pending_steps[step_path].is_reopened = entry.outcome == REOPENED
                pending_steps[step_path].redrive_count += entry.outcome != REOPENED
        history.set_pending_steps(pending_steps)
        return history

    def _add_outcome(self, entry: JournalEntry) -> None:
        step_path = entry.step_path
        scope_path = step_path.scope
        if entry.next_node == DEAD_LETTER.name and step_path.branch:
            self.has_dead_branch = True
        if scope_path not in self.outcomes:
            self.outcomes[scope_path] = deque()
            self.mark_started(scope_path.parent_step)
        self.outcomes[scope_path].append(entry)
        if entry.kind == "step" and self.unconfirmed_effects:
            self.unconfirmed_effects.pop(step_path.position, None)

    def set_pending_steps(self, pending_steps: Mapping[StepPath, PendingStep]) -> None:
        self.pending_steps = dict(pending_steps)
        self.has_recorded_progress = bool(pending_steps)

    def get_pending_step(self, step_path: StepPath) -> PendingStep:
        """Return the state of an unfinished step. The same object is returned until the step finishes."""
        pending_step = self.pending_steps.get(step_path)
        if pending_step is None:
            pending_step = self.pending_steps[step_path] = PendingStep()
        return pending_step

    def mark_started(self, step_path: StepPath) -> None:
        """Add `step_path` and every step around it to `started_steps`."""
        while step_path:
            scope_path = step_path.scope
            started_steps = self.started_steps.setdefault(scope_path, set())
            if step_path in started_steps:
                return
            started_steps.add(step_path)
            step_path = scope_path.parent_step

    def is_started(self, step_path: StepPath) -> bool:
        return step_path in self.started_steps.get(step_path.scope, ())

    def needs_replay(self, scope_path: StepPath) -> bool:
        """Return whether a new frame at `scope_path` must consult the record before it executes a step."""
        return bool(self.has_recorded_progress or self.outcomes.get(scope_path) or self.started_steps.get(scope_path))


def group_by_branch(entries: Iterable[JournalEntry]) -> dict[StepPath, list[JournalEntry]]:
    """Return, for `ROOT` and for each branch, the entries at any depth inside it."""
    entries_by_branch: dict[StepPath, list[JournalEntry]] = {}
    for entry in entries:
        for branch in entry.step_path.enclosing_branches:
            entries_by_branch.setdefault(branch, []).append(entry)
    return entries_by_branch
