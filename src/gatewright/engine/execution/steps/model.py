"""Executes a node that calls a model: `gw.llm`, `gw.judge`, or a node that takes `gw.LLM`."""

from gatewright.engine.execution.context import RunContext
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.model_calls.call_site import CallSite
from gatewright.engine.execution.model_calls.client import StepModelClient
from gatewright.engine.execution.model_calls.request import build_node_request
from gatewright.engine.execution.step_result import StepResult, ValueResult, build_step_result
from gatewright.engine.execution.steps.function import build_arguments, call_function
from gatewright.graph.injection import LLM
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.judge import Judge


async def execute_model_node(context: RunContext, frame: Frame) -> StepResult:
    node = frame.node.definition
    assert isinstance(node, Node)
    client = StepModelClient(build_call_site(context, frame))
    if node.request_template is None:
        with client:
            returned = await call_function(context, frame, build_arguments(context, frame, {LLM: client}))
        return build_step_result(frame, returned)
    prompt = await call_function(context, frame, build_arguments(context, frame))
    answer = await client.request_answer(build_node_request(frame.node, prompt))
    if isinstance(node, Judge):
        return build_step_result(frame, node.compute_verdict(answer.value.read(context.files)))
    return ValueResult(answer.value)


def build_call_site(context: RunContext, frame: Frame) -> CallSite:
    pending_step = context.get_pending_step(frame)
    return CallSite(context, frame.node, frame.step_path, frame.started_at, pending_step, frame.has_failure_handler)
