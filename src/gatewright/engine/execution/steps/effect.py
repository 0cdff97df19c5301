"""Executes an effect: in the store's transaction, under an idempotency key, or at most once unless a person agrees."""

import json

from gatewright._text import compute_hash
from gatewright.engine.compiler.compiled_scope import CompiledNode
from gatewright.engine.execution.completion import build_entry, complete_step
from gatewright.engine.execution.confirmation import confirm_exit
from gatewright.engine.execution.context import RunContext, StepRecord
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.replay import restore_value
from gatewright.engine.execution.reviews import require_decision
from gatewright.engine.execution.step_result import (
    OutcomeResult,
    StepResult,
    StopResult,
    ValueResult,
    build_step_result,
)
from gatewright.engine.execution.steps.effect_threads import call_effect, wait_for_earlier_attempt
from gatewright.engine.execution.steps.function import build_arguments
from gatewright.graph.injection import Key, Tx
from gatewright.graph.nodes.signature import NONE_OUTCOME
from gatewright.store.errors import LeaseLostError


def is_unrepeatable(node: CompiledNode) -> bool:
    """Return whether `node` is an effect that takes neither `gw.Key` nor `gw.Tx`."""
    return node.kind == "effect" and not (node.signature.has_injected(Key) or node.signature.has_injected(Tx))


async def execute_effect(context: RunContext, frame: Frame) -> StepResult | None:
    await confirm_exit(context, frame)
    if frame.is_finished:
        return None
    recorder, step_path = context.durable_recorder, frame.step_path
    starts = context.get_pending_step(frame).effect_starts
    # The first start holds the key, so that renaming a node does not change it.
    key = Key(json.loads(starts[0].data or "") if starts else compute_hash(recorder.idempotency_seed, step_path))
    if frame.node.signature.has_injected(Tx):
        record = await context.services.threads.run(_execute_in_transaction, context, frame, key)
        await recorder.sync()
        context.publish_record(*record)
        return None
    await wait_for_earlier_attempt(context, frame)
    return await _resolve_unconfirmed_start(context, frame) or await _start_effect(context, frame, key)


async def _resolve_unconfirmed_start(context: RunContext, frame: Frame) -> StepResult | None:
    """Ask a person about an unrepeatable effect that may have happened. Return None if it is to be started."""
    node, step_path, pending_step = frame.node, frame.step_path, context.get_pending_step(frame)
    unconfirmed_paths = context.history.unconfirmed_effects.get(step_path.position, set())
    # A loop may have returned here, perhaps through another invocation of this graph, after a visit that failed.
    unconfirmed_count = len(pending_step.effect_starts) + bool(unconfirmed_paths - {step_path})
    if not (unconfirmed_count and is_unrepeatable(node)):
        return None
    question = (
        f"{pending_step.unconfirmed_reason} Accept to run it again, or say that it happened; reject to stop the run."
    )
    review = await require_decision(context, frame, "effect", question, index=unconfirmed_count - 1)
    if review.status == "rejected":
        return StopResult(review.note or f"{review.decided_by} chose not to run {node.name} again.")
    if review.status != "happened":
        return None
    contract = next(filter(None, node.signature.outcomes.values()), None)
    if contract is None or review.edit is None:
        return OutcomeResult(NONE_OUTCOME)
    return ValueResult(restore_value(context, frame.scope, contract, review.edit))


async def _start_effect(context: RunContext, frame: Frame, key: Key) -> StepResult:
    step_path, starts = frame.step_path, context.get_pending_step(frame).effect_starts
    arguments = build_arguments(context, frame, {Key: key})
    if not starts or is_unrepeatable(frame.node):
        context.history.unconfirmed_effects.setdefault(step_path.position, set()).add(step_path)
        starts.append(build_entry(context, frame, "start", "", key))
        await context.record(starts[-1], durable=True)
    else:
        await context.durable_recorder.check_lease()  # A run that was cancelled meanwhile must not try again.
    context.events.trigger_fault_point("effect_marked", step_path)
    returned = await call_effect(context, frame, arguments)
    context.events.trigger_fault_point("effect_returned", step_path)
    return build_step_result(frame, returned)


def _execute_in_transaction(context: RunContext, frame: Frame, key: Key) -> StepRecord:
    """Run in a worker thread. The effect's writes and the step's record commit together."""
    step_path, token = frame.step_path, context.group.token

    def require_awaited() -> None:
        if frame.is_abandoned:
            raise LeaseLostError

    def check_started() -> None:
        # The run may have been cancelled or interrupted while it waited for another transaction.
        require_awaited()
        if token.is_interrupted:
            token.raise_if_set()

    with context.durable_recorder.open_transaction(frame.node.definition.timeout, check_started) as transaction:
        returned = frame.node.function(*build_arguments(context, frame, {Tx: transaction, Key: key}))
        context.events.trigger_fault_point("effect_returned", step_path)
        transaction.complete()
        require_awaited()
        record = complete_step(context, frame, build_step_result(frame, returned))
        assert record is not None
        transaction.append(*record)
        context.events.trigger_fault_point("transaction_written", step_path)
    return record
