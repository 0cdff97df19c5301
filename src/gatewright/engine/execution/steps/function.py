"""Calls the function of a node."""

from typing import Any

from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.step_result import StepResult, build_step_result
from gatewright.engine.execution.timeouts import enforce_timeout
from gatewright.graph.injection import Context, Tx
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.judge import Judge
from gatewright.graph.retry import Transient


async def execute_function(context: RunContext, frame: Frame) -> StepResult:
    """Execute a node, gate or router that has a `timeout=` and calls no model. The interpreter calls the others."""
    return build_step_result(frame, await call_function(context, frame, build_arguments(context, frame)))


def build_arguments(context: RunContext, frame: Frame, injected: dict[type, Any] | None = None) -> list[Any]:
    """Return the arguments of the current node. `injected` holds its `gw.LLM`, `gw.Key` and `gw.Tx`, by class."""
    node, read_argument = frame.node, frame.state.read_argument
    if not node.has_injected_params:
        return [*map(read_argument, node.params)]
    services, injected = context.services, injected or {}
    injected[Context] = Context(context.run_id, frame.visit, services.resources, injected.get(Tx) or services.store)
    return [injected[param.injected_type] if param.injected_type else read_argument(param) for param in node.params]


async def call_function(context: RunContext, frame: Frame, arguments: list[Any]) -> Any:
    """Call the current node, in a worker thread if it is a `def`. Raise `Transient` at its `timeout=`.

    A thread that outlives the timeout keeps running, and its result is discarded.
    """
    node = frame.node.definition
    assert isinstance(node, Node)
    if isinstance(node, Judge):
        return node.positional_fn(*arguments)
    result = (
        node.positional_fn(*arguments)
        if node.is_async
        else context.services.threads.run(node.positional_fn, *arguments)
    )
    # For a node that returns a prompt, the timeout applies to each request.
    if node.timeout is None or node.request_template:
        return await result
    try:
        async with enforce_timeout(context, node.timeout) as scope:
            return await result
    except TimeoutError:
        if not scope.expired():
            raise
        raise Transient(f"It timed out after {node.timeout:g} s.") from None
