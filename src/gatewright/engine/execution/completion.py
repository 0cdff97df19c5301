"""Applies a step's result: updates the state, follows the edge, and builds the journal entry."""

import json
from typing import Any

from gatewright.engine.events import edge_listeners
from gatewright.engine.execution.context import RunContext, StepRecord
from gatewright.engine.execution.frame import Failed, Frame, Stopped
from gatewright.engine.execution.reasons import format_error_reason, truncate_reason
from gatewright.engine.execution.state import Accumulator, SerializedValue
from gatewright.engine.execution.step_result import (
    FailureNote,
    FailureResult,
    OutcomeResult,
    StepResult,
    StopResult,
    ValueResult,
    VerdictResult,
)
from gatewright.engine.results import GateResult
from gatewright.graph.contracts import FAILURE, ContractError
from gatewright.graph.edges import DEAD_LETTER, END
from gatewright.graph.nodes.signature import STOP_OUTCOME
from gatewright.graph.routing import Route
from gatewright.graph.verdicts import Accept, Failure
from gatewright.redaction import redact_environment_secrets
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.journal import EntryKind, JournalEntry

_REPEATED_NOTE = "repeated"
"""The journal's note on a step whose result equals the one that was just rejected."""


def begin_step(context: RunContext, frame: Frame) -> None:
    events = context.events
    if context.recorder.is_persistent or events.listeners:
        frame.started_at = context.services.clock.now()
        if "step_started" in events.listeners:
            events.emit("step_started", frame.node.label, frame.step_path, node_kind=frame.node.kind)


def complete_step(context: RunContext, frame: Frame, result: StepResult) -> StepRecord | None:
    """Apply `result` and advance `frame`. Return the record to commit, or None if nothing would store or observe it."""
    match result:
        case ValueResult():
            return _apply_value(context, frame, result)
        case OutcomeResult():
            return _follow_edge(context, frame, result.outcome)
        case VerdictResult():
            return _apply_verdict(context, frame, result)
        case StopResult():
            return _apply_stop(context, frame, result)
        case FailureResult():
            return _apply_failure(context, frame, result)


def build_entry(
    context: RunContext,
    frame: Frame,
    kind: EntryKind,
    outcome: str,
    data: Any = None,
    next_node: str | None = None,
    note: str | None = None,
) -> JournalEntry:
    """Return a journal entry for the current step. `data` is JSON as bytes, or a value to serialize."""
    if data is not None:
        data = data.decode() if type(data) is bytes else json.dumps(data)
    now = context.services.clock.now()
    return JournalEntry(
        kind, frame.step_path, frame.node.label, outcome, next_node, note, frame.started_at or now, now, data
    )


def compute_subject_digest(frame: Frame) -> str:
    subject = frame.subject
    assert subject is not None
    return subject.contract.compute_digest(subject.contract.decode(subject.data, frame.state.files))


def _apply_value(context: RunContext, frame: Frame, result: ValueResult) -> StepRecord | None:
    value = result.value
    subject = frame.subject if frame.node.has_dead_letter_edge else None
    if type(subject) is Accumulator and not frame.is_replaying:
        subject = subject.copy()  # A dead letter shows the total as the node saw it, without this result.
    note = None
    if frame.state.add_result(value):
        note = _REPEATED_NOTE
        context.summary.notes.append(
            f"{frame.node.label} repeated its rejected {value.contract.name} (visit {frame.visit})"
        )
    data = value.data if result.is_stored else None
    return _follow_edge(context, frame, value.contract.name, data, note=note, subject=subject)


def _apply_verdict(context: RunContext, frame: Frame, result: VerdictResult) -> StepRecord | None:
    subject_contract, verdict = frame.node.signature.subject, result.verdict
    assert subject_contract is not None
    score = None if verdict.score is None else float(verdict.score)
    reason = str(verdict.reason)
    if reason and type(verdict) is not Accept:  # It may quote an exception that the gate caught.
        reason = redact_environment_secrets(reason)
    reason = truncate_reason(reason)
    details = {"judged": subject_contract.name, "reason": reason, "score": score, "edit": _get_text(result.edit)}
    if context.graph.rebuilds_values and context.recorder.is_persistent and not frame.is_replaying:
        details["digest"] = compute_subject_digest(frame)
    if result.edit:
        frame.state.replace_value(result.edit)
    frame.state.verdicts[subject_contract] = type(verdict)(reason, score=score)
    if not frame.is_in_branch:
        context.summary.verdicts.append(GateResult(frame.node.label, result.outcome, reason, score))
    return _follow_edge(context, frame, result.outcome, details, note=result.note, reason=reason)


def _apply_stop(context: RunContext, frame: Frame, result: StopResult) -> StepRecord | None:
    reason = truncate_reason(redact_environment_secrets(str(result.reason)))
    route = frame.node.routes.get(STOP_OUTCOME) or Route("", END)
    frame.termination = Stopped(frame.node.label, reason, result.output, "stop_requested")
    details = {"reason": reason, "output": _get_text(result.output)}
    return _follow_edge(context, frame, STOP_OUTCOME, details, route=route, reason=reason)


def _apply_failure(context: RunContext, frame: Frame, result: FailureResult) -> StepRecord | None:
    """Follow the node's `on_failure` edge, or terminate the frame."""
    node, subject = frame.node, frame.subject
    failure = Failure(result.inner_node or node.label, result.category, format_error_reason(result.reason))
    details = {"node": failure.node, "reason": failure.reason}
    if node.on_failure and result.note is None:
        frame.state.replace_value(SerializedValue.encode(FAILURE, failure, {}))
        route, reason = node.on_failure, failure.reason
        return _follow_edge(
            context, frame, result.category, details, kind="failure", route=route, reason=reason, subject=subject
        )
    note = result.note and str(result.note)
    record = None
    if not frame.is_replaying:
        entry = build_entry(context, frame, "failure", result.category, details, None, note)
        dead_letter = None
        if not frame.has_outer_handler:
            dead_letter = _build_dead_letter(context, frame, result.category, "failed", failure.reason, subject)
        record = StepRecord(entry, dead_letter)
    if note == FailureNote.MAX_STEPS:
        frame.visited_names.pop()
    frame.terminate(Failed(failure.node, result.category, failure.reason, note or result.category))
    return record


def _follow_edge(
    context: RunContext,
    frame: Frame,
    outcome: str,
    data: bytes | dict[str, Any] | None = None,
    *,
    kind: EntryKind = "step",
    route: Route | None = None,
    note: str | None = None,
    reason: str = "",
    subject: SerializedValue | None = None,
) -> StepRecord | None:
    """Move `frame` along the edge of `outcome`. `reason` and `subject` are for a dead letter, if the edge files one."""
    node = frame.node
    route = route or node.routes[outcome]
    target = frame.select_target(route)
    if target is END and frame.state.reducers and not frame.termination and (output := frame.output):
        _ = output.data  # A total that breaks its contract raises here, while there is still a step to fail.
    if target is DEAD_LETTER:
        reason = reason or _get_rejection_reason(frame) or f"{node.name} gave {outcome}"
        frame.termination = frame.termination or Stopped(node.label, reason)
    record = None
    if not frame.is_replaying:
        for listener in edge_listeners:
            listener(frame.scope.graph, node.name, route, target)
        if context.recorder.is_persistent or context.events.is_observed:
            dead_letter = None
            if target is DEAD_LETTER:
                category = outcome if kind == "failure" else "rejected"
                dead_letter = _build_dead_letter(context, frame, category, "stopped", reason, subject or frame.subject)
            record = StepRecord(build_entry(context, frame, kind, outcome, data, target.name, note), dead_letter)
    if context.history.pending_steps:
        context.history.pending_steps.pop(frame.step_path, None)
    if node.kind == "effect" and kind == "step" and not frame.is_replaying:
        context.history.unconfirmed_effects.pop(frame.step_path.position, None)
    frame.enter_node(target)
    return record


def _get_rejection_reason(frame: Frame) -> str:
    contract = frame.node.signature.subject
    verdict = frame.state.verdicts.get(contract.verdict_subject or contract) if contract else None
    return verdict.reason if verdict and type(verdict) is not Accept else ""


def _build_dead_letter(
    context: RunContext, frame: Frame, category: Any, termination_kind: Any, reason: str, value: SerializedValue | None
) -> DeadLetterRow:
    try:
        text = _get_text(value)
    except ContractError:  # A reducer's total that cannot be stored is itself the failure.
        text = None
    type_name = value.contract.name if value else None
    step_path, label = frame.step_path, frame.node.label
    return DeadLetterRow(0, 0, step_path, label, category, termination_kind, context.now(), type_name, reason, text)


def _get_text(value: SerializedValue | None) -> str | None:
    return value.text if value else None
