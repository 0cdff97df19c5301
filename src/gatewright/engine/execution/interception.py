"""The interface through which `gatewright.testing` replaces the results of steps: `Engine(interceptor=...)`."""

import json
from collections.abc import Mapping
from typing import Any, Literal, Protocol

from gatewright.engine.execution.context import RunContext, StepHooks
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.replay import apply_decision, restore_step_result
from gatewright.engine.execution.state import SerializedValue
from gatewright.engine.execution.step_result import (
    OutcomeResult,
    StepResult,
    ValueResult,
    VerdictResult,
    build_step_result,
)
from gatewright.graph.verdicts import VERDICT_TYPES, Unsure
from gatewright.step_path import StepPath
from gatewright.store.tables.journal import JournalEntry

type InterceptedResult = StepResult
"""Opaque to an interceptor, which gets one from a method of `InterceptedStep`."""


class RecordedOutcome(Protocol):
    """A step as `Engine.steps` reports it."""

    @property
    def kind(self) -> Literal["step", "failure", "decision"]: ...
    @property
    def node(self) -> str: ...
    @property
    def outcome(self) -> str: ...
    @property
    def data(self) -> Any: ...


class InterceptedStep:
    """A step that is about to execute, with the ways to build a result for it.

    Attributes:
        node: The node as the user declared it.
        label: Its name after those of the nodes around it.
        path: The step path.
    """

    def __init__(self, context: RunContext, frame: Frame) -> None:
        self.node = frame.node.definition
        self.label = frame.node.label
        self.path = frame.step_path
        self.records_inner_steps = frame.node.records_inner_steps
        self._context = context
        self._frame = frame

    def build_return(self, value: Any) -> InterceptedResult:
        """Return the result that the step would have if its node returned `value`."""
        return build_step_result(self._frame, value)

    def build_verdict(self, outcome: str, reason: str) -> InterceptedResult:
        return VerdictResult(outcome, VERDICT_TYPES.get(outcome, Unsure)(reason))

    def build_outcome(self, outcome: str, data: Any = None) -> InterceptedResult:
        """Return a result with `outcome`. `data` is its value as plain data, if the outcome has one."""
        contract = self.node.signature.outcomes[outcome]
        if contract is None:
            return OutcomeResult(outcome)
        return ValueResult(SerializedValue.encode(contract, contract.coerce(data), self._context.files))

    def restore_result(self, recorded: RecordedOutcome) -> InterceptedResult:
        return restore_step_result(self._context, self._frame, _build_entry(self.path, recorded))


class StepInterceptor:
    """The base class of interceptors. By default it changes nothing.

    Attributes:
        files: The bytes, by SHA-256, of each `gw.File` that a replaced result refers to.
    """

    files: Mapping[str, bytes] = {}

    def intercept_step(self, step: InterceptedStep) -> InterceptedResult | None:
        """Return the result of `step`, or None to execute it."""
        return None

    def pop_decision(self, step_path: StepPath) -> RecordedOutcome | None:
        """Return a reviewer's decision to apply before the step at `step_path`, or at the end of its scope."""
        return None


class InterceptorHooks(StepHooks):
    """Implements `StepHooks` with a `StepInterceptor`."""

    def __init__(self, interceptor: StepInterceptor) -> None:
        self._interceptor = interceptor

    def override_step(self, context: RunContext, frame: Frame) -> StepResult | None:
        context.files.update(self._interceptor.files)
        self.override_exit(context, frame)
        return None if frame.is_finished else self._interceptor.intercept_step(InterceptedStep(context, frame))

    def override_exit(self, context: RunContext, frame: Frame) -> None:
        if decision := self._interceptor.pop_decision(frame.exit_path):
            apply_decision(context, frame, _build_entry(frame.exit_path, decision))


def _build_entry(step_path: StepPath, recorded: RecordedOutcome) -> JournalEntry:
    data = None if recorded.data is None else json.dumps(recorded.data)
    return JournalEntry(recorded.kind, step_path, recorded.node, recorded.outcome, None, None, 0, 0, data)
