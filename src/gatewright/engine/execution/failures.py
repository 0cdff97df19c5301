"""Decides what an exception in a step means: a failure, a retry, or a suspension of the run."""

import asyncio
from contextlib import suppress
from subprocess import CalledProcessError

from gatewright._text import format_exception
from gatewright.engine.execution.backoff import compute_backoff
from gatewright.engine.execution.completion import build_entry
from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.interrupts import INTERRUPTED_CODE, INTERRUPTED_REASON, CancellationToken, RunSuspended
from gatewright.engine.execution.reasons import format_error_reason
from gatewright.engine.execution.state import ReducerError
from gatewright.engine.execution.step_result import FailureNote, FailureResult, StepResult
from gatewright.engine.execution.steps.effect import execute_effect, is_unrepeatable
from gatewright.graph.contracts import ContractError
from gatewright.graph.nodes.function import Node
from gatewright.graph.retry import Blocked, StepFailed, Transient
from gatewright.output_streams import is_disconnected_output_error
from gatewright.redaction import redact_secrets
from gatewright.signal_handlers import STOP_SIGNALS

_SIGNAL_EXIT_CODES = frozenset(code for stop_signal in STOP_SIGNALS for code in (-stop_signal, 128 + stop_signal))
_SIGNAL_DELIVERY_SECONDS = 0.25
"""A signal sent to the process group can end a node's child process before this process has run its handler."""
_OUTPUT_CLOSED_REASON = "Standard output or standard error was closed. Resume with both open."
_OUTPUT_CLOSED_CODE = "output_closed"


async def handle_step_error(context: RunContext, frame: Frame, error: BaseException) -> StepResult | None:
    """Return the result of the failed step, or None to execute it again. Raise `RunSuspended` to suspend the run."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    message, token = redact_secrets(str(error)), context.group.token
    if isinstance(error, Blocked):
        token.pause(format_error_reason(f"{frame.node.label} is blocked: {message}"), code="node_blocked")
        token.raise_if_set()
    if isinstance(error, StepFailed):
        return FailureResult(error.category, error.reason)
    if isinstance(error, Transient):
        return await _handle_transient_error(context, frame, message, error.retry_after)
    if stop := await _detect_external_stop(token, error):
        # The stop may be the cause of the error. A real bug is raised again when the run resumes.
        if not is_unrepeatable(frame.node):
            reason = format_error_reason(f"{stop.reason} Meanwhile {frame.node.label} raised {format_exception(error)}")
            raise RunSuspended(stop.status, reason, code=stop.code)
        pending_step = context.get_pending_step(frame)
        pending_step.unconfirmed_reason = (
            f"It started, and raised {format_exception(error)} while the run was being stopped."
        )
        if pending_step.effect_starts:
            return await execute_effect(context, frame)  # Opens the review now, so that the review shows the error.
    reason = message if isinstance(error, ContractError) else format_exception(error)
    return FailureResult("bug", reason, note=FailureNote.REDUCER if isinstance(error, ReducerError) else None)


async def _handle_transient_error(
    context: RunContext, frame: Frame, message: str, retry_after: float | None
) -> FailureResult | None:
    node, pending_step = frame.node, context.get_pending_step(frame)
    if is_unrepeatable(node):
        pending_step.unconfirmed_reason = f"It started and did not report success: {message}"
        return None
    if pending_step.retry_count >= node.retry_policy.transient or not isinstance(node.definition, Node):
        return FailureResult("transient", message)
    pending_step.retry_count += 1
    wait_seconds = compute_backoff(node.retry_policy, pending_step.retry_count, retry_after)
    entry = build_entry(context, frame, "retry", "transient", {"reason": format_error_reason(message)})
    await context.record(entry._replace(ended=entry.ended + wait_seconds))
    context.events.emit("retry", node.label, frame.step_path, category="transient", reason=message, wait=wait_seconds)
    await context.sleep(wait_seconds)
    return None


async def _detect_external_stop(token: CancellationToken, error: BaseException) -> RunSuspended | None:
    """Return why the run is being stopped from outside, if it is. Such a stop also ends child processes and pipes."""
    if isinstance(error, CalledProcessError) and error.returncode in _SIGNAL_EXIT_CODES:
        with suppress(RunSuspended):
            await token.await_or_cancel(asyncio.sleep(_SIGNAL_DELIVERY_SECONDS))
    if token.is_interrupted:
        return RunSuspended("queued", INTERRUPTED_REASON, code=INTERRUPTED_CODE)
    if is_disconnected_output_error(error):
        token.pause(_OUTPUT_CLOSED_REASON, code=_OUTPUT_CLOSED_CODE)
        return RunSuspended("paused", _OUTPUT_CLOSED_REASON, code=_OUTPUT_CLOSED_CODE)
    return None
