"""Executes a graph that is a node of another graph."""

from collections.abc import Awaitable, Callable

from gatewright.engine.execution.confirmation import confirm_entry
from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.frame import Failed, Frame, Termination
from gatewright.engine.execution.step_result import FailureResult, OutcomeResult, StepResult, ValueResult
from gatewright.graph.nodes.signature import NONE_OUTCOME

type RunScope = Callable[[RunContext, Frame], Awaitable[None]]
"""`interpreter.run_scope`, which is passed in because the interpreter imports the step executors."""


async def execute_subgraph(run_scope: RunScope, context: RunContext, frame: Frame) -> StepResult | None:
    await confirm_entry(context, frame)
    if frame.is_finished:
        return None
    child = frame.create_child(frame.node.inner_scope)
    await run_scope(context, child)
    if child.termination:
        return propagate_termination(frame, child.termination)
    output = child.output
    return ValueResult(output.copy(), is_stored=False) if output else OutcomeResult(NONE_OUTCOME)


def propagate_termination(frame: Frame, termination: Termination) -> FailureResult | None:
    """Terminate `frame` as its child did, unless the current node has an `on_failure` edge for that.

    The child has recorded the termination, so only following that edge needs a result.
    """
    if isinstance(termination, Failed) and frame.node.on_failure:
        return FailureResult(termination.category, termination.reason, termination.node)
    frame.terminate(termination)
    return None
