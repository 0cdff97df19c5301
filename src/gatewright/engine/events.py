"""Events and fault points of runs. No event is built unless it has a listener."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from gatewright.clock import Clock
from gatewright.errors import UsageError
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.edges import NodeOrTerminal
from gatewright.graph.routing import Route

EventKind = Literal[
    "run_started",
    "step_started",
    "call_started",
    "call_ended",
    "retry",
    "step_ended",
    "step_failed",
    "review_opened",
    "dead_letter",
    "run_ended",
]
EVENT_KINDS: tuple[EventKind, ...] = get_args(EventKind)

FaultPoint = Literal[
    "run_claimed",
    "request_recorded",
    "reply_received",
    "reply_recorded",
    "effect_marked",
    "effect_returned",
    "transaction_written",
    "review_opened",
    "step_returned",
    "step_recorded",
    "run_walked",
    "run_recorded",
]
"""The points at which a crash matters. `Engine(fault_hook=...)` is called at each, so that a test can crash there.

`run_walked` does not occur where the last step and the result share a commit.
"""
FAULT_POINTS: tuple[FaultPoint, ...] = get_args(FaultPoint)

_logger = logging.getLogger("gatewright")


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in a run.

    Attributes:
        kind: What happened, such as `"step_ended"`.
        graph: The name of the run's graph.
        run: The run's id.
        at: Seconds since the epoch.
        node: The label of the node, or an empty string for an event of the whole run.
        place: The step path, such as `each_page#1[3]/extract#2`, or an empty string.
        data: Details that depend on `kind`.
    """

    kind: EventKind
    graph: str
    run: str
    at: float
    node: str
    place: str
    data: Mapping[str, Any]


type Listener = Callable[[Event], object]
type FaultHook = Callable[[FaultPoint, str], object]

edge_listeners: list[Callable[[GraphDefinition, str, Route, NodeOrTerminal], object]] = []
"""Called for each edge that any engine of this process follows. Edge coverage must see engines that tests create."""


class EventBus:
    """The listeners and the fault hook of an engine. Any thread may subscribe."""

    def __init__(self, fault_hook: FaultHook | None = None) -> None:
        self.fault_hook = fault_hook
        self.listeners: dict[EventKind, tuple[Listener, ...]] = {}
        """A kind with no listener has no key."""
        self._lock = threading.Lock()

    def subscribe(self, listener: Listener, kinds: Iterable[EventKind] = EVENT_KINDS) -> Callable[[], None]:
        """Add `listener` for `kinds`, and return a function that removes it."""
        subscribed_kinds = set(kinds)
        if unknown_kinds := subscribed_kinds.difference(EVENT_KINDS):
            raise UsageError(
                f"There is no kind of event {min(unknown_kinds)!r}.",
                code="unknown_event_kind",
                hint=f"The kinds are {', '.join(EVENT_KINDS)}.",
            )
        with self._lock:
            self.listeners.update({kind: (*self.listeners.get(kind, ()), listener) for kind in subscribed_kinds})

        def unsubscribe() -> None:
            with self._lock:
                while subscribed_kinds:
                    kind = subscribed_kinds.pop()
                    remaining_listeners = list(self.listeners[kind])
                    remaining_listeners.remove(listener)
                    if remaining_listeners:
                        self.listeners[kind] = tuple(remaining_listeners)
                    else:
                        del self.listeners[kind]

        return unsubscribe

    def with_listener(self, listener: Listener) -> EventBus:
        """Return a copy of this bus that also calls `listener`."""
        bus = EventBus(self.fault_hook)
        bus.listeners = self.listeners.copy()
        bus.subscribe(listener)
        return bus


class RunEvents:
    """Publishes the events and triggers the fault points of one run."""

    __slots__ = ("_clock", "_fault_hook", "_graph_name", "_run_id", "listeners")

    def __init__(self, bus: EventBus, clock: Clock, graph_name: str, run_id: str) -> None:
        self.listeners = bus.listeners
        self._fault_hook = bus.fault_hook
        self._clock = clock
        self._graph_name = graph_name
        self._run_id = run_id

    @property
    def is_observed(self) -> bool:
        return bool(self.listeners or self._fault_hook)

    def trigger_fault_point(self, point: FaultPoint, step_path: str = "") -> None:
        if self._fault_hook:
            self._fault_hook(point, step_path)

    def emit(self, kind: EventKind, node: str = "", step_path: str = "", **data: Any) -> None:
        if listeners := self.listeners.get(kind):
            event = Event(kind, self._graph_name, self._run_id, self._clock.now(), node, str(step_path), data)
            for listener in listeners:
                try:
                    listener(event)
                except Exception:
                    _logger.exception("An event listener failed. The run continues.")
