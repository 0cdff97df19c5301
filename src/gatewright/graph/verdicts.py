"""The verdicts that gates return, and the other control values that nodes exchange with the engine."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from gatewright.types import FailureCategory

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, slots=True)
class Accept:
    """The verdict that accepts a gate's subject.

    Attributes:
        reason: An optional explanation.
        score: An optional number for calibration. A higher score means a more acceptable value.
    """

    outcome: ClassVar[str] = "accept"
    reason: str = ""
    score: float | None = field(default=None, kw_only=True)


@dataclass(frozen=True, slots=True)
class Reject:
    """The verdict that rejects a gate's subject.

    Attributes:
        reason: What is wrong with the value. Later nodes read it as `Rejected.reason`.
        score: An optional number for calibration. A higher score means a more acceptable value.
    """

    outcome: ClassVar[str] = "reject"
    reason: str
    score: float | None = field(default=None, kw_only=True)


@dataclass(frozen=True, slots=True)
class Unsure:
    """The verdict that neither accepts nor rejects a gate's subject.

    Attributes:
        reason: Why the gate cannot decide.
        score: An optional number for calibration. A higher score means a more acceptable value.
    """

    outcome: ClassVar[str] = "unsure"
    reason: str
    score: float | None = field(default=None, kw_only=True)


Verdict = Accept | Reject | Unsure  # `isinstance` does not accept an alias made by a `type` statement.
VERDICT_TYPES: dict[str, type[Verdict]] = {verdict.outcome: verdict for verdict in (Accept, Reject, Unsure)}


@dataclass(frozen=True)
class Accepted(Generic[T_co]):  # noqa: UP046 (an inferred type parameter would not be covariant)
    """A value that a gate accepted. Only the engine can add one to the state.

    Attributes:
        value: The gate's subject.
    """

    value: T_co


@dataclass(frozen=True)
class Rejected(Generic[T_co]):  # noqa: UP046
    """A value that a gate rejected. Only the engine can add one to the state.

    Attributes:
        value: The gate's subject.
        reason: The reason that the gate gave.
    """

    value: T_co
    reason: str


@dataclass(frozen=True, slots=True)
class Stop:
    """A node's result that ends the run or branch with the status `stopped`.

    Attributes:
        reason: Why the run stops.
        output: An optional value of the graph's output type to keep, such as the last draft.
    """

    reason: str
    output: Any = None


@dataclass(frozen=True)
class Missed:
    """A branch of a fan-out that ended without a result. A node reads these as `list[Missed]`.

    Attributes:
        index: The position of the branch, from 0.
        node: The name of the node at which the branch ended.
        reason: Why the branch ended.
    """

    index: int
    node: str
    reason: str


@dataclass(frozen=True)
class Failure:
    """The last error of a node whose retries are exhausted. The target of its `on_failure` edge can read it.

    Attributes:
        node: The name of the node that failed.
        category: The failure category, such as `"transient"`.
        reason: The error message.
    """

    node: str
    category: FailureCategory
    reason: str
