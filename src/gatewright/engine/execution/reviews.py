"""Opens a review once, suspends the run while it is open, and checks whether an earlier decision can be reused."""

import json
from typing import Literal

from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.decisions import build_decision_scopes, is_same_value
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.interrupts import RunSuspended
from gatewright.engine.execution.reasons import truncate_reason
from gatewright.engine.execution.state import SerializedValue
from gatewright.graph.contracts import ContractError
from gatewright.store.tables.decisions import DecisionRow
from gatewright.store.tables.reviews import ReviewRow

type ReviewKind = Literal["gate", "effect"]


async def require_decision(
    context: RunContext,
    frame: Frame,
    kind: ReviewKind,
    reason: str,
    *,
    index: int = 0,
    deadline_seconds: float | None = None,
) -> ReviewRow:
    """Return the step's review at `index` once it is decided. Until then, open it and raise `RunSuspended`."""
    step_reviews = context.get_pending_step(frame).reviews
    if index < len(step_reviews):
        review = step_reviews[index]
    else:
        review = build_review(context, frame, kind, reason, frame.state.get_values(frame.node.params))
        deadline = context.now() + deadline_seconds if deadline_seconds else None
        review = await open_review(context, review._replace(deadline=deadline))
    if review.status != "open":
        return review
    if review.deadline is not None and review.deadline <= context.now():
        return await context.durable_recorder.close_review(review._replace(status="expired", decided_at=context.now()))
    raise build_review_suspension(review.node, review.id, review.deadline)


def build_review_suspension(node_label: str, review_id: int, deadline: float | None = None) -> RunSuspended:
    reason = f"{node_label} waits for review {review_id}."
    return RunSuspended("waiting", reason, code="review_pending", wake_at=deadline)


def build_review(
    context: RunContext, frame: Frame, kind: ReviewKind, reason: str, values: list[SerializedValue]
) -> ReviewRow:
    """Return an unsaved review. `values` holds the value to decide on, then those to show beside it."""
    return ReviewRow(
        id=0,
        run_key=context.durable_recorder.run_key,
        step_path=frame.step_path,
        node=frame.node.label,
        kind=kind,
        created=context.now(),
        type=values[0].contract.name if values else None,
        reason=truncate_reason(reason),
        value=values[0].text if values else None,
        context_values=json.dumps({value.contract.name: json.loads(value.data) for value in values[1:]}),
        scope=build_decision_scopes(frame.scope_path, frame.state.branch_items)[-1].item_hash,
    )


async def open_review(context: RunContext, review: ReviewRow) -> ReviewRow:
    review = await context.durable_recorder.open_review(review)
    context.events.trigger_fault_point("review_opened", review.step_path)
    context.events.emit("review_opened", review.node, review.step_path, review=review.id, reason=review.reason)
    return review


def describe_decision(review: ReviewRow | DecisionRow) -> str:
    """Return the reason of the verdict. A reused decision gives the same text, since prompts may quote it."""
    verb = "Rejected" if review.status != "accepted" else "Accepted with an edit" if review.edit else "Accepted"
    return review.note or f"{verb} by {review.decided_by}."


def is_reusable(
    context: RunContext, row: DecisionRow, values: list[SerializedValue], *, compares_context: bool = True
) -> bool:
    """Return whether the reviewer of `row` saw this run's input and `values`: the subject, then those beside it."""
    decisions, files = context.history.decisions, context.files
    assert decisions is not None
    is_own_run = row.run_key == decisions.run_key
    if not values or (is_own_run and not row.is_confirmation) or row.input_digest != decisions.input_digest:
        return False
    if row.status == "rejected" and decisions.reopens_rejections and not is_own_run:
        return False
    subject, *context_values = values
    if row.type != subject.contract.name or not is_same_value(subject, row.value, row.value_hash, files):
        return False
    if row.value is None:  # It was pruned, with any edit and the values shown beside it.
        return row.status == "rejected"
    try:
        if row.edit:
            subject.contract.decode(row.edit, files)
    except ContractError:
        return False
    return not compares_context or has_shown_context(context, row, context_values)


def has_shown_context(context: RunContext, review: ReviewRow | DecisionRow, values: list[SerializedValue]) -> bool:
    """Return whether `review` showed `values` beside its subject. Every review shows the run's input."""
    shown_values = json.loads(review.context_values or "{}")
    return all(
        is_same_value(value, json.dumps(shown_values[value.contract.name]), None, context.files)
        if value.contract.name in shown_values
        else value.contract is context.graph.input
        for value in values
    )
