"""Read models of a stored run, its steps and its model calls."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gatewright.engine.results import Run, build_run
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.runs import RunRow


@dataclass(frozen=True, slots=True)
class Step:
    """An entry of a run's journal.

    Attributes:
        kind: `"step"`, `"failure"`, `"retry"`, `"start"` (of an effect), `"redrive"` or `"decision"`.
        place: The step path, such as `each_page#1[3]/extract#2`.
        node: The node's label, such as `each_page/extract`.
        outcome: The name of the result's type, a gate's verdict, or a failure's category.
        next: The node or terminal that the run went to next, if any.
        note: A remark from the engine, such as the review that decided the step.
        started: The start time, in seconds since the epoch.
        ended: The end time, in seconds since the epoch.
        data: The result, or the reason of a verdict, a stop or a failure, as JSON-compatible data.
    """

    kind: str
    place: str
    node: str
    outcome: str
    next: str | None
    note: str | None
    started: float
    ended: float
    data: Any


@dataclass(frozen=True, slots=True)
class Call:
    """A request to a model, and its outcome.

    Attributes:
        place: The path of the step that made the request.
        node: The label of that step's node.
        role: The role that selected the model.
        model: The model's name.
        system: The system prompt, if any.
        temperature: The sampling temperature, if one was set.
        messages: The prompt and any corrections, without the examples.
        reply: The raw text of the reply, or None if there was none.
        category: The failure category, or None if the call succeeded.
        error: The error message of a failed call.
        input_tokens: The number of input tokens.
        output_tokens: The number of output tokens.
        cost: The cost in US dollars, or None if it is unknown.
        started: The time of the request, in seconds since the epoch.
        ended: The time of the outcome, or None if no outcome was recorded.
        reused: Whether the reply came from the run that this run replaces, with no request sent.
    """

    place: str
    node: str
    role: str
    model: str
    system: str | None
    temperature: float | None
    messages: list[dict[str, Any]]
    reply: str | None
    category: str | None
    error: str | None
    input_tokens: int
    output_tokens: int
    cost: float | None
    started: float
    ended: float | None
    reused: bool

    @property
    def prompt(self) -> str:
        """The text parts of the first message, joined by newlines."""
        return "\n".join(part for part in self.messages[0]["parts"] if isinstance(part, str))


class RunRecord:
    """A stored run, read without its graph. Large JSON values are parsed only when `result` is read."""

    def __init__(self, row: RunRow) -> None:
        self._row = row
        self.key = row.key
        self.id = row.id
        self.graph = row.graph
        self.reference = f"{row.graph}/{row.id}"
        self.status = row.status
        self.reason = row.reason
        self.calls = row.calls
        self.cost = row.cost
        self.updated = row.updated
        self.owner = row.owner
        self.parent_key = row.parent
        self.derivation_kind = row.derivation_kind
        self.branch_path = row.branch_path
        self.output_json = row.output
        self.input_json = row.input
        """None if the run is pruned. A listing may truncate it or leave it out."""

    @cached_property
    def result(self) -> Run[Any]:
        """The run as `Engine.get` returns it, with the output as JSON-compatible data."""
        return build_run(self._row)


def load_json(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def build_step(entry: JournalEntry) -> Step:
    return Step(
        kind=entry.kind,
        place=entry.step_path,
        node=entry.node,
        outcome=entry.outcome,
        next=entry.next_node,
        note=entry.note,
        started=entry.started,
        ended=entry.ended,
        data=load_json(entry.data),
    )


def build_call(row: CallRow, request_prefix: dict[str, Any]) -> Call:
    return Call(
        place=row.step_path,
        node=row.node,
        role=row.role,
        model=row.model,
        system=request_prefix["system"],
        temperature=request_prefix["temperature"],
        messages=json.loads(row.messages),
        reply=load_json(row.reply),
        category=row.category,
        error=row.error,
        input_tokens=row.input_tokens,
        output_tokens=row.output_tokens,
        cost=row.cost,
        started=row.started,
        ended=row.ended,
        reused=bool(row.is_reused),
    )
