"""Executes a run or its redriven branch, and returns a `RunOutcome`."""

from typing import NamedTuple

from gatewright.engine.execution.confirmation import confirm_exit
from gatewright.engine.execution.context import ActiveRun, RunContext
from gatewright.engine.execution.frame import Failed, Frame
from gatewright.engine.execution.interpreter import run_scope_deferred, run_scope_with_timeout
from gatewright.engine.execution.interrupts import CodeChanged, RunSuspended
from gatewright.engine.execution.replay import restore_value
from gatewright.engine.execution.state import SerializedValue, State
from gatewright.graph.nodes.base import BaseNode
from gatewright.step_path import ROOT
from gatewright.store.tables.journal import JournalEntry
from gatewright.types import RunStatus


class RunOutcome(NamedTuple):
    status: RunStatus
    reason: str | None = None
    reason_code: str | None = None
    output: SerializedValue | None = None
    wake_at: float | None = None
    final_entry: JournalEntry | None = None
    """The last step, which is not yet recorded. The caller commits it with the result, and then publishes it."""


def create_root_frame(context: RunContext, input_value: SerializedValue | str) -> Frame:
    """Return the frame in which a run starts. `input_value` is a new input, or the JSON of a stored one."""
    scope = context.graph.root_scope
    if isinstance(input_value, str):
        input_value = restore_value(context, scope, context.graph.input, input_value)
    state = State(context.files, scope.graph.reducers)
    state.values[input_value.contract] = input_value
    return Frame(scope, ROOT, state)


async def execute_to_outcome(context: RunContext, frame: Frame) -> RunOutcome:
    """Execute `frame` as far as it can go. Raise `CodeChanged` if the current code does not fit its record."""
    timed_node = _find_shortest_timeout(context, frame) if context.history.branch_path else None
    try:
        with ActiveRun(context.services):
            if timed_node:
                record = await run_scope_with_timeout(context, frame, timed_node)
            else:
                record = await run_scope_deferred(context, frame)
            if context.history.decisions or context.history.branch_path or context.services.hooks:
                if record:  # A confirmation or a merge follows, and must not hold back the last step.
                    await context.record(*record)
                    record = None
                await confirm_exit(context, frame)
    except CodeChanged:
        raise
    except RunSuspended as suspension:
        return RunOutcome(suspension.status, suspension.reason, suspension.code, wake_at=suspension.wake_at)
    termination = frame.termination
    if isinstance(termination, Failed):
        reason = f"{termination.node} failed ({termination.category}): {termination.reason}"
        return RunOutcome("failed", reason, termination.code)
    if termination:
        output = termination.output
        has_output = output and output.contract is frame.scope.graph.output
        return RunOutcome("stopped", termination.reason, termination.code, output if has_output else None)
    if record:
        context.events.trigger_fault_point("step_returned", record.entry.step_path)
    return RunOutcome("done", output=frame.output, final_entry=record.entry if record else None)


def _find_shortest_timeout(context: RunContext, frame: Frame) -> BaseNode | None:
    """Return the node or graph with the shortest `timeout=` around the branch that the run redoes."""
    definitions: list[BaseNode] = [frame.scope.graph]
    for _, node in context.graph.root_scope.resolve_path(context.history.branch_path):
        if node:
            definitions += [node.definition, node.scope.graph]
    return min((node for node in definitions if node.timeout), key=lambda node: node.timeout or 0, default=None)
