"""Calls `def` effects. Python cannot stop a thread, so an effect can outlive its timeout or its cancellation.

Such an effect is neither retried nor sent to review while its thread is running.
"""

import asyncio
import time
from typing import Any

from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.interrupts import RunSuspended
from gatewright.engine.execution.steps.function import call_function
from gatewright.graph.nodes.function import Node

_MIN_GRACE_SECONDS = 5.0
_POLL_INTERVAL_SECONDS = 0.02

_running_effects: set[tuple[str, str]] = set()
"""The run's seed and the node's position, for each effect in a thread. It spans the engines of this process."""


async def call_effect(context: RunContext, frame: Frame, arguments: list[Any]) -> Any:
    """Return the effect's result. After its timeout, a `def` effect still has a grace period to end in."""
    node = frame.node.definition
    assert isinstance(node, Node)
    if node.is_async:
        return await call_function(context, frame, arguments)
    effect_id = _get_effect_id(context, frame)

    def call() -> Any:
        try:
            return node.positional_fn(*arguments)
        finally:
            _running_effects.discard(effect_id)

    _running_effects.add(effect_id)
    future = context.services.threads.run(call)
    if future.done():  # No thread could be started.
        _running_effects.discard(effect_id)
    try:
        await asyncio.wait([future], timeout=node.timeout and node.timeout + _get_grace_seconds(frame))
        if not future.done():
            raise _build_suspension(frame)
        return future.result()
    finally:
        future.cancel()


async def wait_for_earlier_attempt(context: RunContext, frame: Frame) -> None:
    """Return when no thread of this process is running this effect. Pause the run after the grace period."""
    effect_id, deadline = _get_effect_id(context, frame), time.monotonic() + _get_grace_seconds(frame)
    while effect_id in _running_effects:
        if time.monotonic() > deadline:
            raise _build_suspension(frame)
        await context.group.token.await_or_cancel(asyncio.sleep(_POLL_INTERVAL_SECONDS))


def _get_effect_id(context: RunContext, frame: Frame) -> tuple[str, str]:
    return context.durable_recorder.idempotency_seed, frame.step_path.position


def _get_grace_seconds(frame: Frame) -> float:
    return max(frame.node.definition.timeout or 0, _MIN_GRACE_SECONDS)


def _build_suspension(frame: Frame) -> RunSuspended:
    return RunSuspended(
        "paused",
        f"The effect {frame.node.label} timed out or was cancelled, and its thread is still running. "
        "Resume the run when that thread or its process has ended.",
        code="effect_still_running",
    )
