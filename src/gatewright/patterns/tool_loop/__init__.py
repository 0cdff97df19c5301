"""A tool-calling agent as an ordinary graph, with a budget of tool calls and a name for each exit."""

from gatewright.patterns.tool_loop.builder import tool_loop
from gatewright.patterns.tool_loop.exits import Exit, Refusal, create_stop, exit_of
from gatewright.patterns.tool_loop.tools import ToolCall, ToolUse

__all__ = ["Exit", "Refusal", "ToolCall", "ToolUse", "create_stop", "exit_of", "tool_loop"]
