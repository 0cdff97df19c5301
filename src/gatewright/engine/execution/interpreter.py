"""The step loop: replays a frame's record, then executes its steps until it finishes."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from functools import partial

from gatewright._text import format_exception
from gatewright.engine.execution.completion import begin_step, complete_step
from gatewright.engine.execution.context import RunContext, StepRecord
from gatewright.engine.execution.failures import handle_step_error
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.interrupts import CodeChanged, RunSuspended
from gatewright.engine.execution.replay import ScopeReplay, replay_step
from gatewright.engine.execution.step_result import FailureNote, FailureResult, StepResult, build_step_result
from gatewright.engine.execution.steps.effect import execute_effect
from gatewright.engine.execution.steps.fan_out import FanOutReached, execute_each, execute_panel, execute_parallel
from gatewright.engine.execution.steps.function import build_arguments, execute_function
from gatewright.engine.execution.steps.model import execute_model_node
from gatewright.engine.execution.steps.review import execute_review
from gatewright.engine.execution.steps.subgraph import execute_subgraph
from gatewright.engine.execution.timeouts import enforce_timeout
from gatewright.errors import StoreError
from gatewright.graph.fan_out import Each, Parallel
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.panel import Panel
from gatewright.graph.nodes.review import ReviewGate
from gatewright.store.errors import LeaseLostError

type StepExecutor = Callable[[RunContext, Frame], Awaitable[StepResult | None]]
"""Returns the step's result, or None if it has already advanced or terminated the frame."""

_STEPS_BETWEEN_YIELDS = 200
_step_counter = itertools.count(1)
"""Spans runs, so that many short runs that never wait still let the event loop do other work."""
_CONTROL_EXCEPTIONS = (RunSuspended, StoreError, LeaseLostError, FanOutReached)
"""These pass through a step without failing it."""


async def run_scope(context: RunContext, frame: Frame) -> None:
    """Execute `frame` until it finishes. `frame.termination` then says if it lacks its output.

    Raise `RunSuspended` if it cannot continue now.
    """
    try:
        if record := await run_scope_deferred(context, frame):
            await context.record(*record)
    finally:
        # A step that failed or is suspended does not continue in this execution, and may hold large prompts.
        if context.history.pending_steps and frame.visited_names:
            context.history.pending_steps.pop(frame.step_path, None)


def run_scope_deferred(context: RunContext, frame: Frame) -> Awaitable[StepRecord | None]:
    """Like `run_scope`, but return the record of a successful last step, for the caller to commit with the result."""
    graph = frame.scope.graph
    return _run_steps(context, frame) if graph.timeout is None else run_scope_with_timeout(context, frame, graph)


async def run_scope_with_timeout(context: RunContext, frame: Frame, timed_node: BaseNode) -> StepRecord | None:
    """Like `run_scope_deferred`, under the `timeout=` of `timed_node`. Replaying does not count against it."""
    if _needs_replay(context, frame):
        await _replay_recorded_steps(context, frame)
    try:
        async with enforce_timeout(context, timed_node.timeout):
            return await _run_steps(context, frame, is_replayed=True)
    except TimeoutError:
        if not frame.is_finished:
            reason = f"{timed_node.name} timed out after {timed_node.timeout:g} s."
            record = complete_step(context, frame, FailureResult("transient", reason, note=FailureNote.TIMEOUT))
            assert record is not None
            await context.record(*record)
        return None


def _needs_replay(context: RunContext, frame: Frame) -> bool:
    return frame.is_recorded_complete or context.history.needs_replay(frame.scope_path)


async def _replay_recorded_steps(context: RunContext, frame: Frame) -> None:
    frame.is_replaying = True
    replay, hooks = ScopeReplay(context, frame), context.services.hooks
    while not frame.is_finished and (entry := replay.pop_entry()):
        if hooks:
            await hooks.before_replay(context, frame, entry)
        try:
            if not (frame.node.records_inner_steps and entry.kind == "step"):
                replay_step(context, frame, entry)
            elif result := await _select_executor(frame.node.definition)(context, frame):
                complete_step(context, frame, result)
        except _CONTROL_EXCEPTIONS:
            raise
        except Exception as error:
            raise CodeChanged(f"The record of {entry.node} no longer fits: {format_exception(error)}.") from error
    if frame.is_finished:
        replay.require_exhausted()
        return
    frame.is_replaying = False
    if (wait_seconds := context.get_pending_step(frame).retry_at - context.now()) > 0:
        await context.sleep(wait_seconds)


async def _run_steps(context: RunContext, frame: Frame, *, is_replayed: bool = False) -> StepRecord | None:
    if not is_replayed and _needs_replay(context, frame):
        await _replay_recorded_steps(context, frame)
    token, hooks = context.group.token, context.services.hooks
    while not frame.is_finished:
        if next(_step_counter) % _STEPS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
        node = frame.node
        if token.status and (token.is_interrupted or not token.pauses_only_requests):
            token.raise_if_set()
        try:
            if frame.exceeds_max_steps:
                record = complete_step(context, frame, _build_max_steps_failure(frame))
            elif hooks and (result := hooks.override_step(context, frame)):
                begin_step(context, frame)
                record = complete_step(context, frame, result)
            elif frame.is_finished:  # A hook terminated it.
                break
            elif node.is_plain_sync:
                record = await context.services.threads.run(_run_sync_steps, context, frame)
            elif node.is_plain_async:
                begin_step(context, frame)
                returned = await node.function(*build_arguments(context, frame))
                record = complete_step(context, frame, build_step_result(frame, returned))
            else:
                begin_step(context, frame)
                result = await _select_executor(node.definition)(context, frame)
                record = complete_step(context, frame, result) if result else None
        except _CONTROL_EXCEPTIONS:
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and _is_task_cancelled():
                frame.is_abandoned = True
                raise
            result = await handle_step_error(context, frame, error)
            record = complete_step(context, frame, result) if result else None
        if record:
            is_effect = node.kind == "effect"
            if frame.is_finished and not (is_effect or frame.termination):
                return record
            await context.record(*record, durable=is_effect)
    return None


def _run_sync_steps(context: RunContext, frame: Frame) -> StepRecord | None:
    """Execute consecutive plain `def` nodes in one worker thread. Return the last record, for a group commit."""
    token, hooks = context.group.token, context.services.hooks
    while True:
        begin_step(context, frame)
        returned = frame.node.function(*build_arguments(context, frame))
        if frame.is_abandoned:
            return None
        record = complete_step(context, frame, build_step_result(frame, returned))
        if frame.is_finished or not frame.node.is_plain_sync or token.status or hooks or frame.exceeds_max_steps:
            return record
        if record:
            context.record_blocking(record.entry)


STEP_EXECUTORS: dict[type[BaseNode], StepExecutor] = {
    ReviewGate: execute_review,
    Graph: partial(execute_subgraph, run_scope),
    Each: partial(execute_each, run_scope),
    Parallel: partial(execute_parallel, run_scope),
    Panel: partial(execute_panel, run_scope),
}
"""By the class of a node that has no function of its own. Those that contain graphs receive `run_scope`."""


def _select_executor(definition: BaseNode) -> StepExecutor:
    if isinstance(definition, Node):
        if definition.kind == "effect":
            return execute_effect
        return execute_model_node if definition.needs_model else execute_function
    for cls in type(definition).__mro__:
        if cls in STEP_EXECUTORS:
            return STEP_EXECUTORS[cls]
    raise TypeError(f"STEP_EXECUTORS has no executor for {type(definition).__name__}.")


def _is_task_cancelled() -> bool:
    """Return False if a `CancelledError` came from the node's own code, and so is a failure of the step."""
    task = asyncio.current_task()
    return task is None or task.cancelling() > 0


def _build_max_steps_failure(frame: Frame) -> FailureResult:
    *earlier_names, name = frame.visited_names
    reason = f"{frame.scope.graph.name} reached max_steps={frame.scope.max_steps}"
    if name in earlier_names:
        cycle = frame.visited_names[len(earlier_names) - 1 - earlier_names[::-1].index(name) :]
        reason += f" in the cycle {' -> '.join(cycle)}. Bound it with gw.loop, or raise max_steps."
    else:
        reason += f" before {name}. Raise max_steps."
    return FailureResult("bug", reason, note=FailureNote.MAX_STEPS)
