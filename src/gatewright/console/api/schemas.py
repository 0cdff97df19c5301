"""The bodies of requests and responses. Class and field names are public, through the OpenAPI document."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from gatewright.console.parameters import RowId
from gatewright.engine.operations.run_records import Call, RunRecord, Step
from gatewright.engine.operations.usage_records import Usage
from gatewright.types import FailureCategory, RunStatus

RowIds = Annotated[list[RowId], Field(min_length=1, max_length=100_000)]


class RequestBody(BaseModel):
    # A misspelt `edit` must not pass as an acceptance with no edit.
    model_config = ConfigDict(extra="forbid")


class ResponseBody(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Problem(ResponseBody):
    detail: str = Field(description="The cause and the fix. The wording may change between releases.")
    code: str = Field(description="A stable identifier of the cause, such as `run_not_found`.")


class Page[T](ResponseBody):
    items: list[T]
    next: int | None = Field(description="The `cursor` of the next page. Null on the last page.")


class Count(ResponseBody):
    count: int


# Runs


class Missed(ResponseBody):
    index: int
    node: str
    reason: str


class Verdict(ResponseBody):
    node: str
    outcome: str
    reason: str
    score: float | None


class Run(ResponseBody):
    id: str
    graph: str
    status: RunStatus
    node: str | None
    path: list[str]
    input: Any
    output: Any
    reason: str | None
    missed: list[Missed]
    verdicts: list[Verdict]
    notes: list[str]
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None = Field(description="US dollars. Null if the cost of any call is unknown.")
    known_cost: float = Field(description="US dollars, for the calls whose cost is known.")
    unpriced_calls: int
    batch: str | None
    created: float
    updated: float

    @classmethod
    def from_record(cls, record: RunRecord) -> Self:
        extra_fields = {"batch": record.result.batch, "input": json.loads(record.input_json or "null")}
        return cls.model_validate(record.result.to_json() | extra_fields)


class Moment(ResponseBody):
    """An entry of a run's timeline: a step and its model calls."""

    id: int
    step: Step
    calls: list[Call]


class Start(RequestBody):
    input: Any = Field(description="A value of the graph's input type.")
    id: str | None = Field(None, description="Defaults to the result of the graph's `id` function, or to a new id.")


class Fork(RequestBody):
    at: str | None = Field(None, description="A node's name or a step path. Defaults to the start.")
    replace: bool = False
    repeat_effects: bool = False


# Graphs and batches


class Tally(ResponseBody):
    """The number of runs with each status, and their spend. A replaced run is not counted, but its spend is."""

    runs: dict[str, int] = Field(default_factory=dict)
    calls: int = 0
    cost: float | None = 0.0
    known_cost: float = 0.0
    unpriced_calls: int = 0


class BatchProgress(ResponseBody):
    id: str
    graph: str
    label: str | None
    created: float
    tally: Tally


class GraphSummary(ResponseBody):
    name: str
    startable: bool
    runs: dict[str, int]
    calls: int
    cost: float | None
    known_cost: float
    unpriced_calls: int


class NodeTraffic(ResponseBody):
    steps: int = 0
    rejections: int = 0
    failures: int = 0
    seconds: float = Field(0.0, description="The total duration of the steps.")
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    known_cost: float = 0.0
    unpriced_calls: int = 0

    @classmethod
    def from_usage(cls, usage: Usage) -> Self:
        return cls(
            steps=usage.steps,
            rejections=usage.rejections,
            failures=usage.failures,
            seconds=(usage.seconds or 0.0) * usage.steps,
            calls=usage.calls,
            tokens=usage.input_tokens + usage.output_tokens,
            cost=usage.cost,
            known_cost=usage.known_cost,
            unpriced_calls=usage.unpriced_calls,
        )


class EdgeTraffic(ResponseBody):
    origin: str
    label: str
    target: str
    count: int


class GraphDetail(ResponseBody):
    name: str
    calls: dict[str, int]
    input_schema: dict[str, Any] | None
    runs_counted: int
    nodes: dict[str, NodeTraffic]
    edges: list[EdgeTraffic]


# Reviews and dead letters


class Item(ResponseBody):
    """A review or a dead letter in a list."""

    id: int
    graph: str
    run: str
    node: str
    place: str
    kind: str = Field(description="A review's kind, or a dead letter's category.")
    status: str
    reason: str
    value: Any
    created: float


class Accept(RequestBody):
    edit: Any = Field(None, description="A new value, or the fields to change. Omit it to accept the value unchanged.")
    note: str | None = None
    by: str | None = None
    happened: bool = Field(False, description="For an unconfirmed effect: it took place, so do not run it again.")


class Reject(RequestBody):
    reason: str | None = None
    by: str | None = None


class Decisions(RequestBody):
    ids: Annotated[RowIds, Field(max_length=500)]
    decision: Literal["accept", "reject"]
    note: str | None = None
    by: str | None = None


class Decided(ResponseBody):
    decided: list[int]
    refused: dict[int, str] = Field(description="The reason for each refusal, by review id.")


class LetterGroup(ResponseBody):
    """Dead letters of one node whose reasons differ only in their numbers and quotations."""

    graph: str
    node: str
    category: FailureCategory
    reason: str
    ids: list[int]


class Letters(RequestBody):
    ids: RowIds
