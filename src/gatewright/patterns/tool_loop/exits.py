"""The exit nodes of a tool loop, and reading the exit from a run."""

from typing import Any, Literal, get_args

from pydantic import BaseModel

import gatewright as gw
from gatewright.patterns.tool_loop.tools import ToolCall, ToolUse

Exit = Literal["answered", "refused", "budget", "repeated_call", "tool_error"]


class Refusal(BaseModel):
    reason: str


class Repetition(BaseModel):
    cycle: list[ToolCall]


class ToolFault(BaseModel):
    call: ToolCall
    reason: str


def create_stop(exit_name: Exit, reason: str) -> gw.Stop:
    """Create a stop that `exit_of` recognizes.

    Args:
        exit_name: The value for `exit_of` to return.
        reason: The cause of the stop.

    Returns:
        A stop whose reason is `<exit_name>: <reason>`. Stores hold this format.
    """
    return gw.Stop(f"{exit_name}: {reason}")


def exit_of(run: gw.Run[Any]) -> Exit | None:
    """Return the name of the exit through which a tool loop or a rung ended.

    Args:
        run: The run to inspect.

    Returns:
        The name, or None if `run` failed, is unfinished, or stopped for another reason.
    """
    if run.status == "done":
        return "answered"
    if run.status != "stopped":
        return None
    prefix = (run.reason or "").partition(":")[0]
    return next((exit_name for exit_name in get_args(Exit) if exit_name == prefix), None)


@gw.node
def answered() -> None:
    """Name the exit in the path of the run. The answer is already in the state."""


@gw.node
def refused(refusal: Refusal) -> gw.Stop:
    return create_stop("refused", refusal.reason)


@gw.node(name="budget")
def budget_exceeded(call: ToolCall, tool_uses: list[ToolUse]) -> gw.Stop:
    return create_stop("budget", f"the model asked for {call} with no tool calls left, of {len(tool_uses)}.")


@gw.node
def repeated_call(repetition: Repetition) -> gw.Stop:
    return create_stop("repeated_call", f"the model asked again for {' then '.join(map(str, repetition.cycle))}.")


@gw.node
def tool_error(fault: ToolFault) -> gw.Stop:
    return create_stop("tool_error", f"{fault.call} gave no result. {fault.reason}")
