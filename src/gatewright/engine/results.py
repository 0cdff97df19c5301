"""A run as its caller sees it."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar

from pydantic_core import from_json, to_json

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.graph.contracts import Contract, ContractError, FileContents
from gatewright.graph.verdicts import Missed
from gatewright.step_path import StepPath
from gatewright.store.tables.runs import RunRow
from gatewright.types import RunStatus

Out = TypeVar("Out", covariant=True)
_MAX_LINKED_IDS_IN_NOTE = 5


class GateResult(NamedTuple):
    """One verdict in `Run.verdicts`.

    Attributes:
        node: The label of the gate.
        outcome: `"accept"`, `"reject"`, `"unsure"` or `"expired"`.
        reason: The reason that the gate gave.
        score: The score that the gate gave, if any.
    """

    node: str
    outcome: str
    reason: str
    score: float | None


@dataclass(slots=True)
class Run(Generic[Out]):  # noqa: UP046 (an inferred type parameter would not be covariant)
    """The state of one input's run when it was read.

    Attributes:
        id: The run's id, which is unique within its graph.
        graph: The graph's name.
        status: `"done"`, `"stopped"`, `"failed"` or `"cancelled"` once it has ended, and before that `"queued"`,
            `"running"`, `"waiting"` or `"paused"`.
        node: The last node that the run reached.
        path: The graph's own nodes, in the order of their steps. `Engine.steps` also lists the steps inside them.
        output: The result. It is plain data if the run was read without its graph.
        reason: Why the run is not done, as text for a person.
        missed: The branches of fan-outs that stopped without a result.
        verdicts: The verdicts given outside fan-outs.
        notes: Remarks that do not affect the status.
        calls: The number of requests sent, failed ones included.
        input_tokens: The input tokens of those requests.
        output_tokens: The output tokens of those requests.
        cost: US dollars, or None if the cost of any call is unknown.
        created: Seconds since the epoch, or None if the run is not stored.
        updated: When the status last changed, likewise.
        batch: The id of the run's batch, if it has one.
        output_json: `output` as JSON.
        linked: The ids of its forks, and of redriven branches whose results it lacks.
        known_cost: US dollars, for the calls whose cost is known.
        unpriced_calls: The number of calls whose model has no price, or whose usage was not reported.
        reason_code: A stable identifier of `reason`, such as `"code_changed"`, for programs to branch on.
        duplicate_of: In a batch, the number (from 1) of an earlier row with the same id and input, whose run this is.
    """

    id: str
    graph: str
    status: RunStatus
    node: str | None = None
    path: list[str] = field(default_factory=list)
    output: Out | None = None
    reason: str | None = None
    missed: list[Missed] = field(default_factory=list)
    verdicts: list[GateResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    created: float | None = field(default=None, compare=False)
    updated: float | None = field(default=None, compare=False)
    batch: str | None = field(default=None, compare=False, repr=False)
    output_json: str | bytes | None = field(default=None, compare=False, repr=False)
    linked: list[str] = field(default_factory=list)
    known_cost: float = 0.0
    unpriced_calls: int = 0
    reason_code: str | None = None
    duplicate_of: int | None = None

    @property
    def tokens(self) -> int:
        """The sum of `input_tokens` and `output_tokens`."""
        return self.input_tokens + self.output_tokens

    @property
    def reference(self) -> str:
        """`graph/id`, which is unique in the store even where graphs share ids."""
        return f"{self.graph}/{self.id}"

    def to_json(self) -> dict[str, Any]:
        """Return the run as JSON-compatible data, as `gatewright run --json` prints it."""
        data = {name: getattr(self, name) for name in _JSON_FIELDS}
        data["output"] = self.output_json and json.loads(self.output_json)
        data["missed"] = [dataclasses.asdict(missed) for missed in self.missed]
        data["verdicts"] = [verdict._asdict() for verdict in self.verdicts]
        return data


_JSON_FIELDS = [*(field.name for field in dataclasses.fields(Run) if field.repr), "tokens"]


class RunSummary(NamedTuple):
    """The lists of a `Run` that the `summary` column holds as one JSON array. Execution appends to them."""

    path: list[str]
    missed: list[Missed]
    verdicts: list[GateResult]
    notes: list[str]
    linked: list[str]

    @classmethod
    def create_empty(cls) -> Self:
        return cls([], [], [], [], [])

    @classmethod
    def from_json(cls, text: str | None) -> Self:
        if not text:
            return cls.create_empty()
        path, missed, verdicts, notes, *linked = from_json(text)
        missed = [Missed(*fields) for fields in missed]
        return cls(path, missed, list(map(GateResult._make, verdicts)), notes, linked[0] if linked else [])

    def to_json(self) -> str:
        missed = [(branch.index, branch.node, branch.reason) for branch in self.missed]
        parts = [self.path, missed, self.verdicts, self.notes]
        return to_json([*parts, self.linked] if self.linked else parts).decode()


def get_linked_runs(row: RunRow) -> list[str]:
    return RunSummary.from_json(row.summary).linked if row.summary else []


def build_run(row: RunRow, graph: CompiledGraph | None = None, files: FileContents | None = None) -> Run[Any]:
    """Return the public form of `row`. Without `graph`, its output is plain data."""
    path, missed, verdicts, notes, linked = RunSummary.from_json(row.summary)
    if linked:
        notes.append(_format_linked_note(linked))
    contract = _get_output_contract(graph, row.branch_path) if graph else None
    try:
        output = row.output and (contract.decode(row.output, files or {}) if contract else json.loads(row.output))
    except ContractError:  # The run ended under code with another output type.
        output = json.loads(row.output or "null")
    return Run(
        row.id,
        row.graph,
        row.status,
        row.node,
        path,
        output,
        row.reason,
        missed,
        verdicts,
        notes,
        row.calls,
        row.input_tokens,
        row.output_tokens,
        row.cost,
        row.created,
        row.updated,
        row.batch,
        row.output,
        linked,
        row.known_cost,
        row.unpriced_calls,
        row.reason_code,
    )


def _format_linked_note(run_ids: list[str]) -> str:
    omitted_count = len(run_ids) - _MAX_LINKED_IDS_IN_NOTE
    names = ", ".join(run_ids[:_MAX_LINKED_IDS_IN_NOTE]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
    return f"This result does not include the work of the linked {'runs' if len(run_ids) > 1 else 'run'} {names}."


def _get_output_contract(graph: CompiledGraph, branch_path: StepPath | None) -> Contract | None:
    if branch_path is None:
        return graph.definition.output
    fan_out = graph.find_node(branch_path.parent_step)
    if fan_out is None or not fan_out.inner_scopes:
        return None
    return fan_out.inner_scopes.get(branch_path.branch_key, fan_out.inner_scope).graph.output
