"""The prompts and the reply schemas of a tool loop."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Union

from pydantic import BaseModel, ValidationError, create_model

import gatewright as gw
from gatewright.patterns.tool_loop.exits import Refusal
from gatewright.patterns.tool_loop.tools import ANSWER_ACTION, REFUSE_ACTION, Tool, ToolUse

ActionExample = tuple[str, str, Any]
"""A prompt, the name of the correct action, and the input of that action."""


class Task(BaseModel):
    """The input of the loop, formatted for the prompt."""

    text: str


def create_union(*member_types: Any) -> Any:
    return Union[member_types]  # noqa: UP007 (the members are known only at run time)


class PromptBuilder:
    """Builds the requests of one tool loop.

    Attributes:
        system: The system prompt.
        decision_type: The reply type that allows every action.
        decision_examples: The examples, as pairs of a prompt and a `decision_type`.
        final_decision_type: The reply type of the corrective call, which allows only an answer or a refusal.
        final_decision_examples: The examples that fit `final_decision_type`.
    """

    def __init__(
        self,
        tools: Mapping[str, Tool],
        output_type: Any,
        instructions: str,
        budget: int,
        format_value: Callable[[Any], str],
        examples: Sequence[ActionExample],
    ) -> None:
        self._tools = tools
        self._format_value = format_value
        tool_actions = {name: tool.input_type for name, tool in tools.items()}
        final_actions = {ANSWER_ACTION: output_type, REFUSE_ACTION: Refusal}
        final_examples = [(prompt, action, value) for prompt, action, value in examples if action in final_actions]
        self.decision_type = _create_decision_type("Decision", tool_actions | final_actions)
        self.decision_examples = _convert_examples(self.decision_type, examples)
        self.final_decision_type = _create_decision_type("LastWord", final_actions)
        self.final_decision_examples = _convert_examples(self.final_decision_type, final_examples)
        lines = [
            instructions,
            f"Choose one action. You may make {budget} tool calls in all, and never the same one again.",
            *(f"- {name}: {tool.description}" for name, tool in tools.items()),
            f"- {ANSWER_ACTION}: Give the final answer.",
            f"- {REFUSE_ACTION}: Say why there is no answer.",
        ]
        self.system = "\n".join(lines).strip()

    def build_prompt(self, task: Task, tool_uses: list[ToolUse] | None, suffix: str = "") -> str:
        """Return `task`, each tool call with its result, and `suffix`.

        Each prompt starts with the previous one, so a provider's prefix cache serves all but the last part.
        """
        parts = [task.text]
        for tool_use in tool_uses or []:
            result = self._tools[tool_use.call.tool].decode_result(tool_use)
            parts.append(f"You called {tool_use.call}:\n{self._format_value(result)}")
        if suffix:
            parts.append(suffix)
        return "\n\n".join(parts)


def _create_decision_type(name: str, input_types: Mapping[str, Any]) -> Any:
    """Return a pydantic model whose `action` field has one key of `input_types` and an input of its type."""
    literal: Any = Literal
    action_types = [
        create_model(f"Use_{action}", tool=(literal[action], ...), input=(input_type, ...))
        for action, input_type in input_types.items()
    ]
    return create_model(name, action=(create_union(*action_types), ...))


def _convert_examples(decision_type: Any, examples: Sequence[ActionExample]) -> list[tuple[str, Any]]:
    pairs = []
    for prompt, action, value in examples:
        try:
            pairs.append((prompt, decision_type(action={"tool": action, "input": value})))
        except ValidationError:
            raise gw.UsageError(
                f"examples has the action {action!r} with the input {value!r:.80}, which the loop does not accept.",
                code="invalid_tool_example",
                hint=f"Name a tool, {ANSWER_ACTION!r} or {REFUSE_ACTION!r}, and pass an input of its type.",
            ) from None
    return pairs
