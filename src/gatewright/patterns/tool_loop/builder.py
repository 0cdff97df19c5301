"""Building the graph of a tool loop."""

from collections.abc import Callable, Mapping, Sequence
from operator import add
from typing import Any, Literal, Unpack

import gatewright as gw
from gatewright.patterns.common.formatting import format_for_prompt
from gatewright.patterns.common.types import PatternOptions, Step
from gatewright.patterns.tool_loop.exits import (
    Refusal,
    Repetition,
    ToolFault,
    answered,
    budget_exceeded,
    refused,
    repeated_call,
    tool_error,
)
from gatewright.patterns.tool_loop.prompts import ActionExample, PromptBuilder, Task, create_union
from gatewright.patterns.tool_loop.tools import ANSWER_ACTION, REFUSE_ACTION, ToolCall, ToolUse, create_tools


def tool_loop[In, Out](
    name: str,
    *,
    input: type[In],
    output: type[Out],
    tools: Sequence[Step] | Mapping[Step, str],
    instructions: str = "",
    budget: int = 5,
    check: Step | None = None,
    show: Callable[[Any], str] = format_for_prompt,
    examples: Sequence[ActionExample] = (),
    model: str = "default",
    temperature: float | None = 0,
    max_tokens: int | None = None,
    **options: Unpack[PatternOptions],
) -> gw.Graph[In, Out]:
    """Build a graph in which a model calls tools until it answers or refuses.

    Args:
        name: The name of the graph.
        input: The input type of the graph.
        output: The type of the answer.
        tools: Nodes or graphs, or a mapping from each to its description. The model supplies the first parameter of a
            tool. The default description is the docstring of a node, or of the input type of a graph.
        instructions: The start of the system prompt.
        budget: The maximum number of tool calls in a run.
        check: A gate on the answer. Its first rejection causes one corrective call, and its second a refusal.
        show: A function that formats the input and each tool result for the prompt. The default is JSON.
        examples: Triples of a prompt, the name of an action, and the input of that action.
        model: The model role.
        temperature: The sampling temperature of each call.
        max_tokens: The maximum number of output tokens of each call.
        **options: Further arguments of `gw.Graph`.

    Returns:
        The graph. Use `exit_of` to find how one of its runs ended.

    Raises:
        UsageError: `budget` is below 1, `tools` is empty or has an invalid tool, `check` is not a gate on `output`, or
            an example matches no action.
    """
    if not isinstance(budget, int) or budget < 1:
        raise gw.UsageError(f"budget must be an integer of at least 1 for the tool loop {name}, got {budget!r}.")
    tools_by_name = create_tools(tools)
    prompts = PromptBuilder(tools_by_name, output, instructions, budget, show, examples)
    llm_options: dict[str, Any] = {"system": prompts.system, "temperature": temperature, "max_tokens": max_tokens}

    @gw.node(reads=[input])
    def begin(value: Any) -> Task:
        return Task(text=show(value))

    @gw.llm(prompts.decision_type, model=model, examples=prompts.decision_examples, **llm_options)
    def decide(task: Task, tool_uses: list[ToolUse] | None) -> str:
        is_budget_spent = len(tool_uses or []) >= budget
        suffix = f"No tool calls are left: {ANSWER_ACTION} or {REFUSE_ACTION}." if is_budget_spent else ""
        return prompts.build_prompt(task, tool_uses, suffix)

    @gw.node(
        reads=[prompts.decision_type, list[ToolUse] | None], returns=create_union(output, Refusal, ToolCall, Repetition)
    )
    def guard(decision: Any, tool_uses: list[ToolUse] | None) -> Any:
        if decision.action.tool not in tools_by_name:
            return decision.action.input  # The answer or a `Refusal`.
        call = tools_by_name[decision.action.tool].create_call(decision.action.input)
        cycle = _find_repeated_cycle([*(tool_use.call for tool_use in tool_uses or []), call])
        return Repetition(cycle=cycle) if cycle else call

    @gw.router(returns=Literal[tuple(tools_by_name)])
    def pick_tool(call: ToolCall) -> Any:
        return call.tool

    graph_options: Any = options | {"reducers": {**options.get("reducers", {}), list[ToolUse]: add}}
    graph = gw.Graph(name, input=input, output=output, **graph_options)
    graph.chain(gw.START, begin, decide, guard)
    graph.branch(
        guard,
        {
            output: check or answered,
            Refusal: refused,
            ToolCall: gw.loop(pick_tool, attempts=budget + 1, then=budget_exceeded),
            Repetition: repeated_call,
        },
    )
    for tool in tools_by_name.values():
        branch = tool.build_branch()
        graph.branch(pick_tool, {tool.name: branch})
        graph.chain(branch, observe)
    graph.branch(observe, {list[ToolUse]: decide, ToolFault: tool_error})
    # The dead letter allows a redrive after an outage of the tool.
    graph.chain(tool_error, gw.DEAD_LETTER)
    for exit_node in (answered, refused, budget_exceeded, repeated_call):
        graph.chain(exit_node, gw.END)
    if check:
        _add_check(graph, check, prompts, model, llm_options)
    return graph


@gw.node
def observe(call: ToolCall, tool_use: ToolUse | None, missed_branches: list[gw.Missed]) -> list[ToolUse] | ToolFault:
    if missed_branches or tool_use is None:
        return ToolFault(call=call, reason=missed_branches[0].reason)
    return [tool_use]


def _find_repeated_cycle(calls: list[ToolCall]) -> list[ToolCall]:
    """Return the shortest suffix of `calls` that occurs twice in a row, as in A-A or A-B-A-B, or an empty list."""
    for length in range(1, len(calls) // 2 + 1):
        if calls[-length:] == calls[-2 * length : -length]:
            return calls[-length:]
    return []


def _add_check(
    graph: gw.Graph[Any, Any], check: Step, prompts: PromptBuilder, model: str, llm_options: dict[str, Any]
) -> None:
    """Add the outgoing edges of the gate `check`, with one corrective call after its first rejection."""
    assert graph.output is not None
    if getattr(check, "kind", None) != "gate" or check.signature.subject is not graph.output:
        raise gw.UsageError(
            f"check must be a gate on {graph.output.name} for the tool loop {graph.name}, "
            f"got {getattr(check, 'name', check)}.",
            code="invalid_gate",
        )
    answer_type = graph.output.type
    rejection_type = graph.output.as_rejected.type

    @gw.node(
        max_calls=1,
        model=model,
        reads=[rejection_type, Task, list[ToolUse] | None, gw.LLM],
        returns=create_union(answer_type, Refusal),
    )
    async def correct(rejection: gw.Rejected[Any], task: Task, tool_uses: list[ToolUse] | None, llm: gw.LLM) -> Any:
        feedback = (
            f"Your answer {format_for_prompt(rejection.value)} was rejected: {rejection.reason}\n"
            f"Now {ANSWER_ACTION} or {REFUSE_ACTION}."
        )
        prompt = prompts.build_prompt(task, tool_uses, feedback)
        decision = await llm.ask(
            prompt, prompts.final_decision_type, examples=prompts.final_decision_examples, **llm_options
        )
        return decision.action.input

    @gw.node(name="give_up", reads=[rejection_type])
    def refuse_rejected_answer(rejection: gw.Rejected[Any]) -> Refusal:
        return Refusal(reason=f"the corrected answer was rejected too. {rejection.reason}")

    @gw.node(name="in_doubt")
    def refuse_unsure_answer() -> Refusal:
        return Refusal(reason=f"{check.name} neither accepted nor rejected the answer.")

    outcomes = check.signature.outcomes
    targets: dict[str, Any] = {"accept": answered, "reject": gw.loop(correct, attempts=2, then=refuse_rejected_answer)}
    graph.branch(check, {outcome: targets.get(outcome, refuse_unsure_answer) for outcome in outcomes})
    if "reject" in outcomes:
        graph.branch(correct, {answer_type: check, Refusal: refused})
        graph.chain(refuse_rejected_answer, refused)
    if outcomes.keys() - targets:
        graph.chain(refuse_unsure_answer, refused)
