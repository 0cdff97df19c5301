"""`Signature`: the values that a node reads and the outcomes that it can have."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from gatewright.graph.contracts import Contract
from gatewright.graph.diagnostics import Violation

NodeKind = Literal["node", "llm", "gate", "router", "effect", "each", "parallel", "graph"]

NONE_OUTCOME = "None"
"""The outcome of a node that returns no value."""
STOP_OUTCOME = "Stop"
"""The outcome of a node that returns `gw.Stop`."""


@dataclass(frozen=True, slots=True)
class Param:
    """One parameter of a node.

    Attributes:
        name: The name of the parameter.
        contract: The type that it reads from the state. None if it is injected or always receives `default`.
        is_optional: Whether the state may lack the value.
        injected_type: The type that the engine injects, such as `Context`.
        default: The argument when the state has no value for the parameter.
    """

    name: str
    contract: Contract | None = None
    is_optional: bool = False
    injected_type: type | None = None
    default: Any = None


@dataclass(frozen=True)
class Signature:
    """The parameters and outcomes of a node.

    Attributes:
        params: The parameters in declaration order.
        outcomes: For each outcome label except `Stop`, the contract of its result, or None if it has no result.
        may_stop: Whether the node can return `gw.Stop`.
        choices: For a router, the outcome label of each value that it can return.
        violations: The errors in the node's declaration. `Graph.check` reports them.
    """

    params: tuple[Param, ...] = ()
    outcomes: Mapping[str, Contract | None] = field(default_factory=dict)
    may_stop: bool = False
    choices: Mapping[Any, str] = field(default_factory=dict)
    violations: tuple[Violation, ...] = ()

    @cached_property
    def reads(self) -> tuple[Param, ...]:
        """The parameters that read from the state."""
        return tuple(param for param in self.params if param.contract)

    @cached_property
    def read_contracts(self) -> tuple[Contract, ...]:
        """The contract of each parameter in `reads`."""
        return tuple(param.contract for param in self.params if param.contract)

    @cached_property
    def subject(self) -> Contract | None:
        """The first contract read: a gate's subject, a dead letter's value, or the item of a `gw.each` worker."""
        return self.reads[0].contract if self.reads else None

    def has_injected(self, injected_type: type) -> bool:
        """Return whether a parameter is annotated with `injected_type`, such as `Tx`."""
        return any(param.injected_type is injected_type for param in self.params)
