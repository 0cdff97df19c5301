"""What a step produced, as plain data, and the validation of a node's return value."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.state import SerializedValue
from gatewright.graph.contracts import ContractError
from gatewright.graph.nodes.signature import NONE_OUTCOME, STOP_OUTCOME
from gatewright.graph.verdicts import Accept, Reject, Stop, Unsure, Verdict
from gatewright.redaction import redact_secrets
from gatewright.types import FailureCategory


class FailureNote(StrEnum):
    """Marks a failure of the graph itself, which the node's `on_failure` edge does not handle. Journals hold these."""

    MAX_STEPS = "max_steps"
    TIMEOUT = "timeout"
    REDUCER = "reducer"


@dataclass(slots=True)
class ValueResult:
    value: SerializedValue
    is_stored: bool = True
    """False where the steps inside this one hold the value."""


@dataclass(slots=True)
class OutcomeResult:
    """An outcome with no value: a router's choice, or `None`."""

    outcome: str


@dataclass(slots=True)
class VerdictResult:
    outcome: str
    verdict: Verdict
    edit: SerializedValue | None = None
    note: str | None = None


@dataclass(slots=True)
class StopResult:
    reason: str
    output: SerializedValue | None = None


@dataclass(slots=True)
class FailureResult:
    category: FailureCategory
    reason: str
    inner_node: str | None = None
    """The label of the node that failed, if that is inside this one."""
    note: str | None = None


type StepResult = ValueResult | OutcomeResult | VerdictResult | StopResult | FailureResult


def build_step_result(frame: Frame, returned: Any) -> StepResult:
    """Validate what the current node returned against its annotation. Raise `ContractError` if it does not fit."""
    node, files = frame.node, frame.state.files
    if (contract := node.result_contracts.get(type(returned))) is not None:
        return ValueResult(SerializedValue.encode(contract, returned, files))
    signature = node.signature
    if node.kind == "gate":
        if isinstance(returned, Accept | Reject | Unsure) and returned.outcome in signature.outcomes:
            return VerdictResult(returned.outcome, returned)
    elif node.kind == "router":
        if returned.__hash__ and returned in signature.choices:
            return OutcomeResult(signature.choices[returned])
    elif returned is None and NONE_OUTCOME in signature.outcomes:
        return OutcomeResult(NONE_OUTCOME)
    elif isinstance(returned, Stop) and signature.may_stop:
        return _build_stop_result(frame, returned)
    else:
        for contract in node.result_contracts.values():
            if contract.is_instance(returned):
                return ValueResult(SerializedValue.encode(contract, returned, files))
    allowed_outcomes = ", ".join([*signature.outcomes, STOP_OUTCOME] if signature.may_stop else signature.outcomes)
    raise ContractError(
        f"It returned {redact_secrets(repr(returned)):.120}, and its annotation allows only {allowed_outcomes}"
    )


def _build_stop_result(frame: Frame, stop: Stop) -> StopResult:
    graph = frame.scope.graph
    if stop.output is None:
        return StopResult(stop.reason)
    if graph.output is None:
        raise ContractError(f"gw.Stop has an output, but {graph.name} has no output type")
    return StopResult(stop.reason, SerializedValue.encode(graph.output, stop.output, frame.state.files))
