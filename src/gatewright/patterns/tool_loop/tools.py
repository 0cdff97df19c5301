"""Wrapping a node or a graph as a tool that a model can call."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, JsonValue

import gatewright as gw
from gatewright.graph.contracts import Contract
from gatewright.graph.nodes.base import require_node
from gatewright.patterns.common.types import Step

ANSWER_ACTION = "answer"
REFUSE_ACTION = "refuse"


# The name of a tool, and the input that the model supplied, as JSON.
class ToolCall(BaseModel):
    tool: str
    input: JsonValue

    def __str__(self) -> str:
        return f"{self.tool}({json.dumps(self.input, ensure_ascii=False)})"


class ToolUse(BaseModel):
    """A finished tool call. Tools and the `check` gate can read the earlier ones as `list[ToolUse] | None`.

    Attributes:
        call: The name of the tool and its input.
        result: The result of the tool, as JSON.
    """

    call: ToolCall
    result: JsonValue


class Tool:
    """A validated node or graph, with its description and the JSON conversion of its input and result."""

    def __init__(self, node: Step, description: str | None) -> None:
        self.node = require_node(node, "tool_loop")
        self.name = node.name
        self._input_contract = node.signature.subject
        self._result_contract = next(iter(node.signature.outcomes.values()), None)
        self._validate_signature()
        self.input_type: Any = self._input_contract and self._input_contract.type
        self.description = " ".join((description or self._get_docstring() or "").split())

    def _validate_signature(self) -> None:
        if self.node.kind in ("gate", "router", "parallel") or len(self.node.signature.outcomes) > 1:
            raise gw.UsageError(
                f"The tool {self.name} does not have a single result type.",
                code="tool_has_multiple_outcomes",
                hint="Wrap it in a gw.Graph with one output.",
            )
        if self._input_contract and self._input_contract.verdict_subject:
            raise gw.UsageError(
                f"The tool {self.name} reads a verdict, which a model cannot supply.",
                code="tool_reads_verdict",
                hint="Put it after its gate in a gw.Graph, and pass that graph as the tool.",
            )
        if any(contract and contract.has_files for contract in (self._input_contract, self._result_contract)):
            raise gw.UsageError(
                f"The tool {self.name} takes or returns a gw.File.",
                code="tool_uses_file",
                hint="Use the name or the text of the file instead.",
            )

    def _get_docstring(self) -> str | None:
        if isinstance(self.node, gw.Node):
            return self.node.__doc__
        # A graph has no docstring, so that of its input type describes it.
        return self._input_contract.python_class.__doc__ if self._input_contract else None

    def create_call(self, value: Any) -> ToolCall:
        return ToolCall(tool=self.name, input=_encode_value(self._input_contract, value))

    def decode_result(self, tool_use: ToolUse) -> Any:
        return _decode_value(self._result_contract, tool_use.result)

    def build_branch(self) -> Step:
        """Return a step that runs the tool in a parallel branch.

        In a branch the tool cannot overwrite the values of the loop, and its stop or failure becomes a `gw.Missed`.
        """

        @gw.node(returns=self.input_type)
        def read_input(call: ToolCall) -> Any:
            return _decode_value(self._input_contract, call.input)

        @gw.node(reads=[ToolCall, self._result_contract.type] if self._result_contract else [ToolCall])
        def record_result(call: ToolCall, result: Any = None) -> ToolUse:
            return ToolUse(call=call, result=_encode_value(self._result_contract, result))

        graph = gw.Graph(self.name, input=ToolCall, output=ToolUse)
        graph.chain(gw.START, read_input, self.node, record_result, gw.END)
        graph.on_failure(self.node, report_failure)
        graph.chain(report_failure, gw.END)
        return gw.parallel(graph, name=f"use_{self.name}")


@gw.node
def report_failure(failure: gw.Failure) -> gw.Stop:
    return gw.Stop(failure.reason)


def create_tools(nodes: Sequence[Step] | Mapping[Step, str]) -> dict[str, Tool]:
    """Return a tool for each of `nodes`, by name. The values of a mapping are the descriptions."""
    tools_by_name: dict[str, Tool] = {}
    for node in nodes:
        tool = Tool(node, nodes[node] if isinstance(nodes, Mapping) else None)
        if tool.name in (*tools_by_name, ANSWER_ACTION, REFUSE_ACTION):
            raise gw.UsageError(
                f"The tool name {tool.name!r} is already in use. "
                f"Each name must be unique, and {ANSWER_ACTION!r} and {REFUSE_ACTION!r} are reserved.",
                code="duplicate_tool_name",
                hint='Rename the tool with .named("...").',
            )
        tools_by_name[tool.name] = tool
    if not tools_by_name:
        raise gw.UsageError(
            "tools is empty.", code="no_tools", hint="Pass at least one tool, or use @gw.llm for a single call."
        )
    return tools_by_name


def _encode_value(contract: Contract | None, value: Any) -> JsonValue:
    return json.loads(contract.dump(value, {})) if contract else None


def _decode_value(contract: Contract | None, json_value: JsonValue) -> Any:
    return contract.decode(json.dumps(json_value), {}) if contract else None
