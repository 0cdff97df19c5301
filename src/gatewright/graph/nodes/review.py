"""`ReviewGate`: a gate that waits for a person's decision."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Unpack

from gatewright.errors import UsageError
from gatewright.graph.diagnostics import Violation
from gatewright.graph.nodes.base import BaseNode, BaseOptions
from gatewright.graph.nodes.introspection import check_named_contract
from gatewright.graph.nodes.judge import build_gate_name
from gatewright.graph.nodes.signature import Param, Signature

EXPIRED_OUTCOME = "expired"


class ReviewGate(BaseNode):
    """The gate that `review` creates.

    Attributes:
        deadline: The number of seconds after which the review expires, or None for no limit.
    """

    kind = "gate"

    def __init__(
        self, read_types: Sequence[Any], name: str, deadline: float | None, **options: Unpack[BaseOptions]
    ) -> None:
        super().__init__(name, **options)
        self.deadline = deadline
        self._read_types = read_types

    @property
    def needs_store(self) -> bool:
        return True

    def _build_signature(self) -> Signature:
        violations: list[Violation] = []
        contracts = [check_named_contract(read_type, "A value to review", violations) for read_type in self._read_types]
        if any(contract.verdict_subject for contract in contracts):
            fix = "Pass the plain type: gw.review(T)."
            violations.append(Violation("review_of_verdict", "A review shows values, not verdicts.", fix))
        labels = ["accept", "reject", EXPIRED_OUTCOME] if self.deadline else ["accept", "reject"]
        params = tuple(Param("value", contract) for contract in contracts)
        return Signature(params, dict.fromkeys(labels), violations=tuple(violations))


def review(
    subject: Any,
    *,
    name: str | None = None,
    given: Sequence[Any] = (),
    deadline: timedelta | float | None = None,
    **options: Unpack[BaseOptions],
) -> ReviewGate:
    """Create a gate that waits for a person to accept, edit or reject a value.

    Args:
        subject: The type of the value to review.
        name: The name of the node. Defaults to `review_` and the lowercase name of `subject`.
        given: The types of other values in the state to show to the reviewer.
        deadline: The time after which the review expires, as a `timedelta` or in seconds.
        **options: `timeout` and `retry`, which every node accepts, have no effect here. Use `deadline`.

    Returns:
        A gate with the outcomes `accept` and `reject`, and `expired` if it has a `deadline`.

    Raises:
        UsageError: `deadline` is not positive, or an option is invalid.
    """
    deadline_seconds = deadline.total_seconds() if isinstance(deadline, timedelta) else deadline
    if deadline_seconds is not None and deadline_seconds <= 0:
        raise UsageError(f"deadline of gw.review must be more than 0 seconds, got {deadline!r}.")
    return ReviewGate([subject, *given], name or build_gate_name("review", subject), deadline_seconds, **options)
