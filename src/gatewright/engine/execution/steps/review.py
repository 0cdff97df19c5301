"""Executes `gw.review`: takes a person's decision as the verdict of a gate."""

from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.decisions import build_decision_scopes, format_review_note, is_same_value
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.replay import require_same_type, require_same_value, restore_value
from gatewright.engine.execution.reviews import describe_decision, is_reusable, require_decision
from gatewright.engine.execution.step_result import VerdictResult
from gatewright.graph.nodes.review import EXPIRED_OUTCOME, ReviewGate
from gatewright.graph.verdicts import Accept, Reject, Unsure
from gatewright.store.tables.decisions import DecisionRow


async def execute_review(context: RunContext, frame: Frame) -> VerdictResult:
    gate, subject = frame.node.definition, frame.node.signature.subject
    assert isinstance(gate, ReviewGate) and subject is not None
    for opened_review in context.get_pending_step(frame).reviews:
        require_same_type(frame, opened_review.type)
        if context.graph.rebuilds_values and opened_review.value:
            shown_value = restore_value(context, frame.scope, subject, opened_review.value)
            require_same_value(context, frame, subject.compute_digest(shown_value.read(context.files)))
    last_verdict = frame.state.verdicts.get(subject)
    review = _find_earlier_decision(context, frame) or await require_decision(
        context, frame, "gate", last_verdict.reason if last_verdict else "", deadline_seconds=gate.deadline
    )
    if context.history.decisions and review.status != "expired":
        context.history.decisions.step_times[frame.step_path] = review.decided_at or 0.0
    note = format_review_note(review.id)
    if review.status == "accepted":
        edit = restore_value(context, frame.scope, subject, review.edit) if review.edit else None
        return VerdictResult("accept", Accept(describe_decision(review)), edit, note)
    if review.status == "expired" and gate.deadline:
        return VerdictResult(EXPIRED_OUTCOME, Unsure("Nobody decided before the deadline."), note=note)
    return VerdictResult("reject", Reject(describe_decision(review)), note=note)


def _find_earlier_decision(context: RunContext, frame: Frame) -> DecisionRow | None:
    """Return the decision that this node got on the same values in a related run, unless a later one contradicts it."""
    decisions = context.history.decisions
    if decisions is None or context.get_pending_step(frame).reviews:
        return None
    values = frame.state.get_values(frame.node.params)
    position = frame.step_path.relative_to_branch.position
    scope = build_decision_scopes(frame.step_path, frame.state.branch_items)[-1]
    for row in reversed(decisions.index.get_exact(scope)):
        is_this_node = row.step_path.relative_to_branch.position == position
        is_same_type = row.kind == "gate" and row.type == values[0].contract.name
        if not (is_same_type and (is_this_node or row.is_confirmation)):
            continue
        if is_same_value(values[0], row.value, row.value_hash, context.files):
            # A confirmation may have come from someone with no authority at this node, so only its rejection counts.
            is_valid = is_this_node or row.status == "rejected"
            return row if is_valid and is_reusable(context, row, values, compares_context=is_this_node) else None
    return None
