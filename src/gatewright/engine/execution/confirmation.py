"""The check before an effect or a result, for work that a reviewer has rejected or corrected in a related run.

A run that passes through the review again needs none: the graph's edges decide. A run that bypasses it, with a new
reply or under changed code, takes the reviewer's decision if the value is unchanged, and otherwise opens a
confirmation: a review that the graph does not declare.
"""

import json
from math import inf

from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.decisions import (
    DecisionScope,
    LineageDecisions,
    build_decision_scopes,
    is_same_value,
    select_current,
)
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.reasons import truncate_reason
from gatewright.engine.execution.replay import apply_decision
from gatewright.engine.execution.reviews import (
    build_review,
    build_review_suspension,
    describe_decision,
    has_shown_context,
    is_reusable,
    open_review,
)
from gatewright.engine.execution.state import SerializedValue
from gatewright.graph.edges import DEAD_LETTER, END
from gatewright.graph.nodes.review import ReviewGate
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.decisions import DecisionRow, hash_value
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.reviews import ReviewRow

_MAX_QUOTED_EDIT_LENGTH = 500


async def confirm_exit(context: RunContext, frame: Frame) -> None:
    """Call before an effect starts, and when a run or a branch reaches its end.

    Raise `RunSuspended` while a confirmation is open. A rejection terminates `frame` with a dead letter.
    """
    if hooks := context.services.hooks:
        hooks.override_exit(context, frame)
    decisions = context.history.decisions
    if decisions and not (frame.termination or frame.is_recorded_complete):
        await _Confirmation(context, frame, decisions).confirm()


async def confirm_entry(context: RunContext, frame: Frame) -> None:
    """Like `confirm_exit`, before a fan-out or a nested graph, so that one decision holds for all effects inside it."""
    decisions = context.history.decisions
    if decisions is None or frame.is_replaying:
        return
    if context.history.is_started(frame.step_path) or context.get_pending_step(frame).items_digest:
        return
    inner_nodes = [node for scope in frame.node.inner_scopes.values() for node in scope.iterate_nodes()]
    if any(node.kind == "effect" for node in inner_nodes):
        # A value that is produced or reviewed inside is confirmed inside.
        inner_types = {contract for node in inner_nodes for contract in node.signature.outcomes.values()}
        inner_types |= {node.signature.subject for node in inner_nodes if isinstance(node.definition, ReviewGate)}
        type_names = {contract.name for contract in frame.state.values.keys() - inner_types}
        await _Confirmation(context, frame, decisions).confirm(type_names)


class _Confirmation:
    """The check at the current step of `frame`, or at its end."""

    def __init__(self, context: RunContext, frame: Frame, decisions: LineageDecisions) -> None:
        self._context = context
        self._frame = frame
        self._decisions = decisions
        self._step_path = frame.exit_path
        self._label = frame.scope.label + END.name if frame.is_finished else frame.node.label

    async def confirm(self, type_names: set[str] | None = None) -> None:
        """With `type_names`, leave an objection to any other type for a later step."""
        context, step_path = self._context, self._step_path
        if step_path in self._decisions.confirmed_paths:
            return
        scopes = build_decision_scopes(step_path, self._frame.state.branch_items)
        own_review = self._decisions.confirmations.get(scopes[-1].branch)
        values = self._get_values_to_show(own_review.type) if own_review else []
        decision: ReviewRow | DecisionRow | None = own_review
        if decision is None or decision.step_path != step_path or not self._has_shown(decision, values):
            objection = self._find_objection(scopes)
            if objection is None or (type_names is not None and objection.type not in type_names):
                return
            if own_review and own_review.status == "open":  # The code has changed since it was opened.
                await context.durable_recorder.close_review(
                    own_review._replace(status="withdrawn", decided_at=context.now())
                )
            values = self._get_values_to_show(objection.type)
            decision = self._find_reusable(scopes[-1], objection, values)
            if decision is None:
                review = build_review(context, self._frame, "gate", self._format_question(objection), values)
                review = review._replace(step_path=step_path, node=self._label, is_confirmation=1)
                decision = await open_review(context, review)
        if decision.status == "open":
            raise build_review_suspension(self._label, decision.id)
        await self._record_decision(decision, values)

    def _get_values_to_show(self, type_name: str | None) -> list[SerializedValue]:
        """Return the output or the values that the step reads. The first can be edited, so `type_name` leads."""
        frame = self._frame
        values = [*filter(None, [frame.output])] if frame.is_finished else frame.state.get_values(frame.node.params)
        subject = frame.state.find_value(type_name)
        has_inner_readers = not frame.is_finished and frame.node.inner_scopes
        if subject and (subject in values or not values or (has_inner_readers and self._is_last_result(subject))):
            return [subject, *(value for value in values if value is not subject)]
        return values

    def _has_shown(self, review: ReviewRow | DecisionRow, values: list[SerializedValue]) -> bool:
        if not values:
            return review.type is None
        is_same = is_same_value(values[0], review.value, hash_value(review.value), self._context.files)
        return is_same and has_shown_context(self._context, review, values[1:])

    def _find_objection(self, scopes: list[DecisionScope]) -> DecisionRow | None:
        """Return the latest rejection or edit that this run has not taken into account."""
        frame, decisions, files = self._frame, self._decisions, self._context.files
        values = {contract.name: value for contract, value in frame.state.values.items()}
        objections: list[DecisionRow] = []
        confirmed_rank = (-inf, 0)
        # The end of a branch leaves nothing to the outside, so the decisions of outer scopes do not concern it.
        for scope in reversed(scopes[-1:] if frame.is_finished else scopes):
            # A confirmation settles the objections of its own scope and of outer ones, never those of an inner branch.
            confirmed_rank = max(confirmed_rank, decisions.confirmation_ranks.get(scope.branch, confirmed_rank))
            # The run's own acceptance counts only once it is applied, since its value may have changed before that.
            related_rows = [
                row
                for row in decisions.index.get_related(scope)
                if row.kind == "gate"
                and (row.is_objection or not row.is_confirmation or row.run_key != decisions.run_key)
            ]
            rows_on_same_value = {
                row.type: row
                for row in related_rows
                if row.type in values and is_same_value(values[row.type], row.value, row.value_hash, files)
            }
            current_rows = select_current(related_rows)
            if scope.branch.startswith(self._context.history.branch_path):
                current_rows += decisions.index.select_in_parallel(scope, related_rows, decisions.entered_fan_outs)
            current_rows = [
                row for row in current_rows if row.kind == "gate" and (row.status == "rejected" or scope is scopes[-1])
            ]
            for row in {*current_rows, *rows_on_same_value.values()}:
                is_applied = row.type in values and is_same_value(values[row.type], row.edit, row.edit_hash, files)
                is_confirmed = (row.decided_at, row.id) <= confirmed_rank
                if row.is_objection and not (
                    is_applied or is_confirmed or decisions.has_passed_review(row, scope.branch)
                ):
                    objections.append(row)
        return max(objections, default=None)

    def _find_reusable(
        self, scope: DecisionScope, objection: DecisionRow, values: list[SerializedValue]
    ) -> DecisionRow | None:
        """Return a later confirmation of the same values, or else `objection` if its value is unchanged."""
        exact_rows = self._decisions.index.get_exact(scope)
        for row in reversed(exact_rows):
            if row >= objection and row.is_confirmation and is_reusable(self._context, row, values):
                return row
        subject = self._frame.state.find_value(objection.type)
        if subject is None or objection not in exact_rows:
            return None
        if not is_reusable(self._context, objection, [subject], compares_context=False):
            return None
        can_apply_edit = subject in values and self._is_last_result(subject)
        return objection if objection.status == "rejected" or can_apply_edit else None

    def _is_last_result(self, value: SerializedValue) -> bool:
        """Return whether only gates have run since `value` was produced, so that nothing was derived from it."""
        frame = self._frame
        for name in reversed(frame.visited_names if frame.is_finished else frame.visited_names[:-1]):
            node = frame.scope.nodes_by_name[name]
            if node.kind != "gate":
                return value.contract in node.signature.outcomes.values()
        return True

    def _format_question(self, objection: DecisionRow) -> str:
        if objection.status == "rejected":
            action = f"rejected this work in review {objection.id}" + (f" ({objection.note})" if objection.note else "")
        else:
            edit = f" to {objection.edit[:_MAX_QUOTED_EDIT_LENGTH]}" if objection.edit else ""
            action = f"corrected this work's {objection.type}{edit} in review {objection.id}"
        consequence = "use this result" if self._frame.is_finished else f"run {self._frame.node.name} with this value"
        return f"{objection.decided_by} {action}. Accept to {consequence}; reject to stop."

    async def _record_decision(self, decision: ReviewRow | DecisionRow, values: list[SerializedValue]) -> None:
        context, step_path, label = self._context, self._step_path, self._label
        reason, now = truncate_reason(describe_decision(decision)), context.now()
        is_accepted = decision.status == "accepted"
        details = {"judged": decision.type, "reason": reason, "edit": decision.edit}
        data = json.dumps(details | {"review": decision.id, "decided_at": decision.decided_at})
        outcome, target = ("accept", None) if is_accepted else ("reject", DEAD_LETTER.name)
        entry = JournalEntry("decision", step_path, label, outcome, target, None, now, now, data)
        dead_letter = None
        if not is_accepted:
            type_name, text = (values[0].contract.name, values[0].text) if values else (None, None)
            dead_letter = DeadLetterRow(0, 0, step_path, label, "rejected", "stopped", now, type_name, reason, text)
        apply_decision(context, self._frame, entry)
        await context.record(entry, dead_letter)
        self._decisions.add_confirmation(entry)
