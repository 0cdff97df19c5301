"""The state and the hooks that the runs of one engine call share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn, Protocol

from gatewright.engine.events import Listener
from gatewright.engine.execution.interrupts import CancellationToken
from gatewright.engine.execution.slots import RunSlots
from gatewright.graph.fan_out import Each
from gatewright.step_path import StepPath


class MonitoredStep(NamedTuple):
    """A step that is waiting for a model's answer."""

    run_key: int
    step_path: StepPath
    node_label: str
    has_failure_handler: bool
    was_reopened: bool
    pause: Callable[[str, str], Awaitable[NoReturn]]
    """Takes a reason and its code. Pauses the batch, so that resuming gives this step new retries."""


class AnswerMonitor(Protocol):
    async def monitor_answer[T](self, group: RunGroup, step: MonitoredStep, answer: Awaitable[T]) -> T:
        """Return the result of `answer`, or pause the batch if the same node keeps failing."""


class FanOut(NamedTuple):
    """A `gw.each` step whose branches could run in several processes."""

    step_path: StepPath
    label: str
    definition: Each
    item_count: int
    is_started: Callable[[int], bool]
    """Whether the branch at an index has a record."""


class Partition(NamedTuple):
    indexes: range
    concurrency: int


class FanOutPartitioner(Protocol):
    def select_branches(self, fan_out: FanOut) -> Partition | None:
        """Return the only branches to execute here, or None for all. It may raise `RunSuspended` instead."""


@dataclass(eq=False, slots=True)
class RunGroup:
    """The runs of one call, such as `run_many`. They are paused and interrupted together.

    Attributes:
        slots: The concurrency limit, where this process decides when each run starts.
        fault_monitor: Set where the runs are rows of one batch.
        listener: Receives the events of these runs alone.
        partitioner: Set on a worker, to spread a large fan-out over several workers.
        is_nested: Whether a step of any engine made the call.
        serves_step: Whether a step of the same engine made the call, and so cannot finish without it.
    """

    token: CancellationToken = field(default_factory=CancellationToken)
    slots: RunSlots | None = None
    fault_monitor: AnswerMonitor | None = None
    listener: Listener | None = None
    partitioner: FanOutPartitioner | None = None
    is_nested: bool = False
    serves_step: bool = False

    def create_child(self) -> RunGroup:
        """Return a group that shares the concurrency limit, can be paused on its own, and is interrupted with this."""
        return RunGroup(self.token.create_child(), self.slots)
