"""Read models of reviews and dead letters."""

from dataclasses import dataclass, field
from typing import Any

from gatewright.engine.operations.run_inputs import parse_source_lazily
from gatewright.types import DeadLetterStatus, FailureCategory, ReviewStatus


@parse_source_lazily
@dataclass(frozen=True)
class Review:
    """A question for a reviewer, and the decision once there is one. All values are JSON-compatible data.

    Attributes:
        id: The review's id.
        run: The id of the run that waits for it.
        graph: The name of that run's graph.
        node: The label of the node that opened it.
        place: The step path.
        kind: `"gate"`, or `"effect"` for an effect that started and did not report success.
        type: The name of the value's type.
        value: The value to judge.
        reason: Why the value needs a review.
        given: The other values that the reviewer is shown, by type name.
        source: The run's input.
        status: `"open"`, or how the review was closed.
        created: The time at which it was opened, in seconds since the epoch.
        deadline: The time at which it expires, if any.
        decided_by: The reviewer's name.
        decided_at: The time at which it was closed.
        note: The reviewer's note or reason.
        edit: The whole value as the reviewer corrected it, or None.
        input_type: The name of the type of `source`.
    """

    id: int
    run: str
    graph: str
    node: str
    place: str
    kind: str
    type: str | None
    value: Any
    reason: str
    given: dict[str, Any]
    source: Any
    status: ReviewStatus
    created: float
    deadline: float | None
    decided_by: str | None
    decided_at: float | None
    note: str | None
    edit: Any
    input_type: str | None = field(default=None, compare=False)

    def as_label(self) -> dict[str, Any]:
        """Return a row for `calibrate`.

        Returns:
            The value as the reviewer saw it, and `label`, which is true only if it was accepted with no edit. The
            column `review_edit` holds the whole corrected value, or None.
        """
        review_columns = {
            "label": self.status == "accepted" and self.edit in (None, self.value),
            "review_id": self.id,
            "review_run": self.run,
            "review_node": self.node,
            "review_note": self.note,
            "review_by": self.decided_by,
            "review_edit": self.edit,
        }
        # A gate may read the run's input as well as the value that it judges.
        input_columns = {} if self.input_type in (None, self.type) else {str(self.input_type): self.source}
        return _merge_columns(self.value, "value", input_columns | (self.given or {}) | review_columns)


@parse_source_lazily
@dataclass(frozen=True)
class DeadLetter:
    """Work that failed or was rejected, kept so that it can be redriven. All values are JSON-compatible data.

    Attributes:
        id: The dead letter's id.
        run: The id of its run.
        graph: The name of that run's graph.
        node: The label of the node that filed it.
        place: The step path.
        category: The failure category, or `"rejected"`.
        reason: The error message or the gate's reason.
        type: The name of the value's type.
        value: The node's first argument.
        source: The run's input.
        replies: The raw model replies of its own branch, or else those of the steps before the fan-out.
        status: `"open"`, `"redriven"` or `"dismissed"`.
        created: The time at which it was filed, in seconds since the epoch.
        redriven_as: The id of the run that took over its work, if any.
    """

    id: int
    run: str
    graph: str
    node: str
    place: str
    category: FailureCategory
    reason: str
    type: str | None
    value: Any
    source: Any
    replies: list[str]
    status: DeadLetterStatus
    created: float
    redriven_as: str | None

    def as_label(self) -> dict[str, Any]:
        """Return a row that `run` and `eval` can read.

        Returns:
            The run's input, an empty column `expected` for the right answer, and the failure in `dead_*` columns.
        """
        field_names = ("id", "run", "node", "category", "reason", "value", "replies")
        failure_columns = {f"dead_{name}": getattr(self, name) for name in field_names}
        return _merge_columns(self.source, "input", {"expected": None} | failure_columns)


@dataclass(frozen=True, slots=True)
class DeadLetterGroup:
    """Dead letters of one node whose reasons differ only in their numbers and quotations.

    Attributes:
        graph: The graph's name.
        node: The node's label.
        category: The failure category.
        reason: The common reason, with `…` for each part that differs.
        ids: The ids of the dead letters, oldest first.
    """

    graph: str
    node: str
    category: FailureCategory
    reason: str
    ids: list[int]

    @property
    def size(self) -> int:
        """The number of dead letters in the group."""
        return len(self.ids)


@dataclass(frozen=True)
class QueueItem:
    """A review or a dead letter in a list, without its run's input and replies."""

    id: int
    graph: str
    run: str
    node: str
    place: str
    kind: str
    """A review's kind, or a dead letter's category."""
    status: str
    reason: str
    value: Any
    created: float


def _merge_columns(user_value: Any, default_column: str, added_columns: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `user_value`, or one `default_column`, followed by `added_columns`.

    Where names clash, the user's field keeps its name, and the added column gets the prefix `gatewright_`.
    """
    user_columns = user_value if isinstance(user_value, dict) else {default_column: user_value}
    return user_columns | {
        f"gatewright_{name}" if name in user_columns else name: value for name, value in added_columns.items()
    }
