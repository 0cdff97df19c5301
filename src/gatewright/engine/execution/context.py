"""Everything that the steps of one run share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gatewright.clock import Clock
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.events import EventBus, EventKind, RunEvents
from gatewright.engine.execution.circuit_breaker import CircuitBreaker
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.history import History, PendingStep
from gatewright.engine.execution.recorder import DurableRecorder, Recorder
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.execution.step_result import StepResult
from gatewright.engine.execution.usage_estimator import UsageEstimator
from gatewright.engine.results import RunSummary
from gatewright.graph.contracts import FileContents
from gatewright.graph.injection import Store, enclosing_runs
from gatewright.models.registry import ModelEndpoint, RoleBindings
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.journal import JournalEntry
from gatewright.thread_pool import DaemonThreadPool


class StepHooks:
    """Lets a replay or a test helper replace steps. The base class changes nothing."""

    def override_step(self, context: RunContext, frame: Frame) -> StepResult | None:
        """Return the result of the current step, or None to execute it. It may also terminate `frame`."""
        return None

    def override_exit(self, context: RunContext, frame: Frame) -> None:
        """Called before an effect starts, and when a run or a branch reaches its end."""

    async def before_replay(self, context: RunContext, frame: Frame, entry: JournalEntry) -> None:
        """Called before a recorded step is restored."""


class EndpointState(NamedTuple):
    """What an engine has learned about one model endpoint from the calls of all its runs."""

    breaker: CircuitBreaker
    estimator: UsageEstimator


@dataclass(frozen=True, eq=False)
class EngineServices:
    """What an engine provides to all of its runs. `store` and `resources` become the fields of `gw.Context`."""

    clock: Clock
    resources: Any
    store: Store
    events: EventBus
    hooks: StepHooks | None = None
    threads: DaemonThreadPool = field(default_factory=DaemonThreadPool)
    endpoint_states: dict[ModelEndpoint, EndpointState] = field(default_factory=dict)

    def get_endpoint_state(self, endpoint: ModelEndpoint) -> EndpointState:
        state = self.endpoint_states.get(endpoint)
        if state is None:
            state = EndpointState(CircuitBreaker(self.clock), UsageEstimator(endpoint.model))
            self.endpoint_states[endpoint] = state
        return state


class StepRecord(NamedTuple):
    """A journal entry, and the dead letter that must commit with it."""

    entry: JournalEntry
    dead_letter: DeadLetterRow | None = None


@dataclass(frozen=True, slots=True, eq=False)
class RunContext:
    """One execution of one run. `role_bindings` is None where no model can be called."""

    services: EngineServices
    graph: CompiledGraph
    run_id: str
    group: RunGroup
    recorder: Recorder
    events: RunEvents
    files: FileContents
    history: History
    summary: RunSummary
    role_bindings: RoleBindings | None

    @property
    def durable_recorder(self) -> DurableRecorder:
        assert isinstance(self.recorder, DurableRecorder), "CompiledGraph.needs_store must cover this step."
        return self.recorder

    def now(self) -> float:
        return self.services.clock.now()

    def get_pending_step(self, frame: Frame) -> PendingStep:
        return self.history.get_pending_step(frame.step_path)

    async def sleep(self, seconds: float) -> None:
        """Wait on the engine's clock. Raise `RunSuspended` if the run is paused or interrupted first."""
        await self.group.token.await_or_cancel(self.services.clock.sleep(seconds))

    async def record(
        self, entry: JournalEntry, dead_letter: DeadLetterRow | None = None, *, durable: bool = False
    ) -> None:
        """Commit `entry` and publish its events."""
        if entry.kind == "step":
            self.events.trigger_fault_point("step_returned", entry.step_path)
        await self.recorder.append(entry, dead_letter, durable=durable)
        self.publish_record(entry, dead_letter)

    def record_blocking(self, entry: JournalEntry) -> None:
        """Like `record`, from a worker thread."""
        self.events.trigger_fault_point("step_returned", entry.step_path)
        self.recorder.append_blocking(entry)
        self.publish_record(entry)

    def publish_record(self, entry: JournalEntry, dead_letter: DeadLetterRow | None = None) -> None:
        """Publish the events of a committed entry."""
        events = self.events
        if not events.is_observed:
            return
        if entry.kind in ("step", "failure"):
            events.trigger_fault_point("step_recorded", entry.step_path)
            kind: EventKind = "step_ended" if entry.kind == "step" else "step_failed"
            details = {"outcome": entry.outcome, "next": entry.next_node, "note": entry.note, "json": entry.data}
            events.emit(kind, entry.node, entry.step_path, **details)
        if dead_letter:
            cause = {"category": dead_letter.category, "reason": dead_letter.reason}
            events.emit("dead_letter", dead_letter.node, dead_letter.step_path, **cause)


def create_run_context(
    services: EngineServices,
    graph: CompiledGraph,
    run_id: str,
    group: RunGroup,
    recorder: Recorder,
    files: FileContents,
    history: History,
    role_bindings: RoleBindings | None = None,
) -> RunContext:
    bus = services.events.with_listener(group.listener) if group.listener else services.events
    events = RunEvents(bus, services.clock, graph.name, run_id)
    summary = RunSummary.create_empty()
    return RunContext(services, graph, run_id, group, recorder, events, files, history, summary, role_bindings)


class ActiveRun:
    """A context manager. Inside its block, `list_enclosing_engines` includes `services`."""

    __slots__ = ("_token", "is_active", "services")

    def __init__(self, services: EngineServices) -> None:
        self.services = services
        self.is_active = True
        """A task that a node leaves behind keeps the context variable after the run has ended."""

    def __enter__(self) -> None:
        self._token = enclosing_runs.set((*[run for run in enclosing_runs.get() if run.is_active], self))

    def __exit__(self, *_: object) -> None:
        self.is_active = False
        enclosing_runs.reset(self._token)


def list_enclosing_engines() -> list[EngineServices]:
    """Return the services of each executing run that may be waiting for the calling code."""
    return [run.services for run in enclosing_runs.get() if run.is_active]
