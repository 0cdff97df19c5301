"""The position of one invocation of a graph: its current step, its counters and its state."""

from dataclasses import dataclass

from gatewright.engine.compiler.compiled_scope import CompiledNode, CompiledScope
from gatewright.engine.execution.state import SerializedValue, State
from gatewright.graph.edges import END, NodeOrTerminal
from gatewright.graph.routing import Route
from gatewright.step_path import StepPath
from gatewright.types import FailureCategory


@dataclass(frozen=True, slots=True)
class Stopped:
    """A `gw.Stop`, or an edge to `gw.DEAD_LETTER`."""

    node: str
    reason: str
    output: SerializedValue | None = None
    code: str = "dead_letter"


@dataclass(frozen=True, slots=True)
class Failed:
    """A failure that no `on_failure` edge handled. `code` is the category, unless the graph itself failed."""

    node: str
    category: FailureCategory
    reason: str
    code: str


type Termination = Stopped | Failed


class Frame:
    """No method waits, so the event loop and a worker thread advance a frame in the same way.

    Attributes:
        scope_path: The prefix of this frame's step paths.
        node: The node of the current step, or of the last one once the frame has finished.
        visit: How many times the frame has reached `node`, from 1.
        visited_names: The node of each step so far, the current one included.
        started_at: When the current step started, if anything records that.
        termination: Set if the frame finished without its output.
        is_abandoned: Set when nothing awaits the frame any more. A thread may still be in one of its steps.
        is_in_branch: Whether a fan-out encloses the frame.
        has_outer_handler: Whether an enclosing graph has an `on_failure` edge for a failure of this frame.
        is_replaying: Whether steps are being restored from the journal, and not executed.
        is_recorded_complete: Whether the enclosing step has finished, so that no step here may execute.
    """

    __slots__ = (
        "_iteration_counts",
        "_visit_counts",
        "has_outer_handler",
        "is_abandoned",
        "is_finished",
        "is_in_branch",
        "is_recorded_complete",
        "is_replaying",
        "node",
        "scope",
        "scope_path",
        "started_at",
        "state",
        "termination",
        "visit",
        "visited_names",
    )
    node: CompiledNode
    visit: int

    def __init__(self, scope: CompiledScope, scope_path: StepPath, state: State) -> None:
        self.scope = scope
        self.scope_path = scope_path
        self.state = state
        self.visited_names: list[str] = []
        self.started_at = 0.0
        self.termination: Termination | None = None
        self.is_finished = self.is_abandoned = self.is_in_branch = False
        self.has_outer_handler = self.is_replaying = self.is_recorded_complete = False
        self._visit_counts: dict[str, int] = {}
        self._iteration_counts: dict[Route, int] = {}
        self.enter_node(scope.start)

    def create_child(
        self, scope: CompiledScope, branch_key: int | str | None = None, item: SerializedValue | None = None
    ) -> Frame:
        """Return the frame of the current step's nested graph, or of its branch `branch_key` with `item` as input."""
        scope_path = self.step_path.get_inner_scope(branch_key)
        state = self.state.create_child(scope.graph.reducers, scope.graph.input)
        if item:
            state.replace_value(item)
            state.branch_items += ((scope_path, item.data),)
        child = Frame(scope, scope_path, state)
        child.is_in_branch = self.is_in_branch or branch_key is not None
        child.has_outer_handler = self.has_failure_handler
        child.is_recorded_complete = self.is_replaying
        return child

    @property
    def step_path(self) -> StepPath:
        return self.scope_path.get_step(self.node.name, self.visit)

    @property
    def exit_path(self) -> StepPath:
        """`step_path`, or once the frame has finished, a path that stands for its end."""
        return self.scope_path.get_step(END.name, 1) if self.is_finished else self.step_path

    @property
    def has_failure_handler(self) -> bool:
        """Whether an `on_failure` edge, here or in an enclosing graph, handles a failure of the current step."""
        return self.has_outer_handler or self.node.on_failure is not None

    @property
    def exceeds_max_steps(self) -> bool:
        return len(self.visited_names) > self.scope.max_steps

    @property
    def output(self) -> SerializedValue | None:
        contract = self.scope.graph.output
        return self.state.values[contract] if contract else None

    @property
    def subject(self) -> SerializedValue | None:
        """The value that the current node judges or takes as its first parameter."""
        contract = self.node.signature.subject
        return self.state.values.get(contract.verdict_subject or contract) if contract else None

    def select_target(self, route: Route) -> NodeOrTerminal:
        """Return where `route` leads this time, counting an iteration if it is a `gw.loop`."""
        if not route.attempts:
            return route.target
        iteration = self._iteration_counts[route] = self._iteration_counts.get(route, 0) + 1
        return route.get_target(iteration)

    def enter_node(self, target: NodeOrTerminal) -> None:
        """Make `target` the current step, or finish if it is `gw.END` or `gw.DEAD_LETTER`."""
        node = self.scope.nodes.get(target)
        if node is None:
            self.is_finished = True
            return
        self.node = node
        self.visit = self._visit_counts[node.name] = self._visit_counts.get(node.name, 0) + 1
        self.visited_names.append(node.name)

    def terminate(self, termination: Termination) -> None:
        self.termination, self.is_finished = termination, True
