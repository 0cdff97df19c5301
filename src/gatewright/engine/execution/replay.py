"""Restores steps from the journal, and raises `CodeChanged` where the current code no longer fits the record."""

import json
from collections import deque
from typing import Any

from gatewright._text import format_exception
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.compiled_scope import CompiledScope
from gatewright.engine.execution.completion import complete_step, compute_subject_digest
from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.frame import Frame, Stopped
from gatewright.engine.execution.interrupts import CodeChanged
from gatewright.engine.execution.state import SerializedValue
from gatewright.engine.execution.step_result import (
    FailureResult,
    OutcomeResult,
    StepResult,
    StopResult,
    ValueResult,
    VerdictResult,
)
from gatewright.graph.contracts import Contract, ContractError
from gatewright.graph.edges import DEAD_LETTER
from gatewright.graph.nodes.signature import NONE_OUTCOME, STOP_OUTCOME
from gatewright.graph.serialization import GraphStructure
from gatewright.graph.verdicts import VERDICT_TYPES, Unsure
from gatewright.store.tables.journal import JournalEntry


class ScopeReplay:
    """Consumes the recorded entries of one frame."""

    def __init__(self, context: RunContext, frame: Frame) -> None:
        self._context = context
        self._frame = frame
        self._entries = context.history.outcomes.get(frame.scope_path) or deque()
        self._started_steps = context.history.started_steps.get(frame.scope_path) or set()

    def pop_entry(self) -> JournalEntry | None:
        """Return the current step's entry, or None if the frame has finished or its record ends before this step."""
        frame, entries = self._frame, self._entries
        self._apply_pending_decision()
        if frame.is_finished:
            return None
        step_path = frame.step_path
        while len(entries) > 1 and entries[0].step_path != step_path and self._is_obsolete(entries[0]):
            self._started_steps.discard(entries.popleft().step_path)
        if entries and entries[0].step_path == step_path:
            self._started_steps.discard(step_path)
            return entries.popleft()
        if other_path := entries[0].step_path if entries else min(self._started_steps - {step_path}, default=None):
            raise CodeChanged(
                f"{frame.node.name} has no record, and would run where the run has {other_path.node_name}."
            )
        if frame.is_recorded_complete:
            raise CodeChanged(f"{frame.node.label} has no record, and would run inside a step that has finished.")
        return None

    def require_exhausted(self) -> None:
        """Check, once the frame has finished, that it has skipped nothing in its record."""
        self._apply_pending_decision()
        skipped_paths = [entry.step_path for entry in self._entries if not self._is_obsolete(entry)]
        skipped_paths += sorted(self._started_steps - {entry.step_path for entry in self._entries})
        if skipped_paths:
            raise CodeChanged(f"The graph would end before {skipped_paths[0].node_name}, which the run has reached.")

    def _apply_pending_decision(self) -> None:
        frame, entries = self._frame, self._entries
        if entries and entries[0].kind == "decision" and entries[0].step_path == frame.exit_path:
            entry = entries.popleft()
            apply_decision(self._context, frame, entry)
            if frame.termination:  # An earlier attempt at the effect may be recorded.
                self._started_steps.discard(entry.step_path)

    def _is_obsolete(self, entry: JournalEntry) -> bool:
        """Return whether `entry` is a step of a removed node that produced nothing that the graph still uses."""
        is_removed = entry.kind == "step" and entry.step_path.node_name not in self._frame.scope.nodes_by_name
        has_edit = entry.outcome == "accept" and _parse_details(entry).get("edit") is not None
        return is_removed and not has_edit and entry.outcome not in self._context.graph.type_names


def apply_decision(context: RunContext, frame: Frame, entry: JournalEntry) -> None:
    """Apply a "decision" entry: terminate `frame` if it is a rejection, and otherwise apply any edit."""
    details, state = _parse_details(entry), frame.state
    if entry.outcome == "reject":
        frame.terminate(Stopped(entry.node, details["reason"]))
    elif details["edit"] is not None:
        type_names = (details["judged"], frame.scope.renamed.get(details["judged"]))
        contract = next((contract for contract in state.values if contract.name in type_names), None)
        if contract is None:
            raise CodeChanged(f"A reviewer edited a {details['judged']}, which {entry.node} no longer has.")
        state.values[contract] = restore_value(context, frame.scope, contract, details["edit"])


def replay_step(context: RunContext, frame: Frame, entry: JournalEntry) -> None:
    """Advance `frame` by the recorded step `entry`."""
    node = frame.node
    complete_step(context, frame, restore_step_result(context, frame, entry))
    # A replay neither files nor closes a dead letter, so the current edges must not change whether there is one.
    if entry.next_node == DEAD_LETTER.name:
        if frame.termination is None:
            has_reason = entry.kind == "failure" or node.kind == "gate"
            reason = _parse_details(entry)["reason"] if has_reason else ""
            frame.terminate(Stopped(node.label, reason or f"{node.name} gave {entry.outcome}"))
    elif type(frame.termination) is Stopped and entry.next_node and entry.outcome != STOP_OUTCOME:
        raise CodeChanged(f"{node.label} went on to {entry.next_node}, and would now file a dead letter.")


def restore_step_result(context: RunContext, frame: Frame, entry: JournalEntry) -> StepResult:
    signature, scope = frame.node.signature, frame.scope
    outcome = entry.outcome if entry.outcome in signature.outcomes else scope.renamed.get(entry.outcome, entry.outcome)

    def restore_optional(contract: Contract | None, text: str | None) -> SerializedValue | None:
        return None if contract is None or text is None else restore_value(context, scope, contract, text)

    if entry.kind == "failure":
        details = _parse_details(entry)
        category: Any = entry.outcome
        return FailureResult(category, details["reason"], details["node"], entry.note)
    if outcome == STOP_OUTCOME:
        details = _parse_details(entry)
        return StopResult(details["reason"], restore_optional(scope.graph.output, details["output"]))
    if frame.node.kind == "gate" and outcome in signature.outcomes and signature.subject:
        details = _parse_details(entry)
        require_same_type(frame, details.get("judged"))
        require_same_value(context, frame, details.get("digest"))
        verdict = VERDICT_TYPES.get(outcome, Unsure)(details["reason"], score=details["score"])
        return VerdictResult(outcome, verdict, restore_optional(signature.subject, details["edit"]))
    if outcome in signature.outcomes and signature.outcomes[outcome] is None and entry.data is None:
        return OutcomeResult(outcome)
    if value := restore_optional(signature.outcomes.get(outcome), entry.data):
        return ValueResult(value)
    description = "no result" if outcome == NONE_OUTCOME else outcome
    raise CodeChanged(f"{frame.node.label} gave {description}, which is no longer among its outcomes.")


def restore_value(context: RunContext, scope: CompiledScope, contract: Contract, text: str) -> SerializedValue:
    """Validate a stored value, converting it with the graph's `convert=` function if it no longer fits `contract`."""
    files = context.files
    try:
        return SerializedValue(contract, text.encode(), [contract.decode(text, files)])
    except ContractError as error:
        problem = str(error)
    if convert := scope.converters.get(contract.item or contract) or scope.converters.get(contract):
        try:
            old_value = json.loads(text)
            new_value = convert(old_value) if contract in scope.converters else [convert(item) for item in old_value]
            context.history.has_converted_values = True
            return SerializedValue.encode(contract, contract.coerce(new_value, files), files)
        except Exception as error:
            problem = f"converting it failed with {format_exception(error)}"
    raise CodeChanged(f"A stored {contract.name} no longer meets its contract: {problem}.")


def require_same_reducers(recorded: GraphStructure, graph: CompiledGraph) -> None:
    if recorded["reducers"] != graph.structure["reducers"]:
        raise CodeChanged("Its reducers have changed, so its values would not be those that it acted on.")


def require_same_type(frame: Frame, recorded_name: str | None) -> None:
    subject = frame.node.signature.subject
    if subject and subject.name not in (recorded_name, frame.scope.renamed.get(recorded_name or "")):
        raise CodeChanged(f"{frame.node.label} judged a {recorded_name}, and now judges a {subject.name}.")


def require_same_value(context: RunContext, frame: Frame, digest: str | None) -> None:
    if digest and not context.history.has_converted_values and digest != compute_subject_digest(frame):
        raise CodeChanged(f"{frame.node.label} judged another value than the current code builds from the same steps.")


def _parse_details(entry: JournalEntry) -> Any:
    return json.loads(entry.data or "{}")
