"""Validates an input, and derives the id and the digest that identify its piece of work."""

import os
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from gatewright._text import format_exception
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.state import SerializedValue
from gatewright.errors import Refused, UsageError
from gatewright.graph.contracts import ContractError, FileContents
from gatewright.store.tables.runs import RunRow

MAX_ID_LENGTH = 500


@dataclass(frozen=True)
class BadInput:
    """Takes the position of a row that could not be read among the values of a batch.

    Its run is `failed` with the `reason_code` `"invalid_input"`, and is not stored.

    Args:
        reason: Why the row could not be read. It becomes `Run.reason`.
    """

    reason: str


class InvalidInputError(UsageError):
    """A value cannot be run. `cause` is the reason without the graph's name."""

    code = "invalid_input"

    def __init__(self, graph: CompiledGraph, cause: str, code: str | None = None) -> None:
        super().__init__(f"{graph.name} cannot take that input. {cause}.", code=code)
        self.cause = cause


class RunInput(NamedTuple):
    value: SerializedValue
    files: FileContents
    digest: str
    id: str | None
    """None unless the caller or the graph's `id` function gave one."""


def serialize_input(graph: CompiledGraph, raw_value: Any, files: FileContents) -> tuple[Any, SerializedValue]:
    """Return `raw_value` as the graph's input type, and serialized. Raise `InvalidInputError` if it does not fit."""
    try:
        value = graph.input.coerce(raw_value)
        return value, SerializedValue.encode(graph.input, value, files)
    except ContractError as error:
        raise InvalidInputError(graph, str(error)) from None


def read_input(graph: CompiledGraph, raw_value: Any, run_id: object = None) -> RunInput:
    """Like `serialize_input`, with the id and the digest that a stored run needs."""
    files: FileContents = {}
    value, serialized = serialize_input(graph, raw_value, files)
    if run_id is None and graph.definition.id:
        try:
            run_id = graph.definition.id(graph.input.decode(serialized.data, files))
        except Exception as error:
            cause = f"The graph's id function failed: {format_exception(error)}"
            raise InvalidInputError(graph, cause, "id_function_error") from None
        run_id = "" if run_id is None else run_id
    if run_id is not None:
        run_id = str(run_id)
        if not run_id.strip() or len(run_id) > MAX_ID_LENGTH or not " ".join(run_id.split()).isprintable():
            raise InvalidInputError(
                graph, f"A run's id must be 1 to {MAX_ID_LENGTH} printable characters, got {run_id!r:.60}"
            )
    try:
        digest = graph.input.compute_digest(serialized.decoded_copies[0], graph.input.get_generated_fields(value))
    except ContractError as error:
        raise InvalidInputError(graph, str(error)) from None
    return RunInput(serialized, files, digest, run_id)


def generate_run_id() -> str:
    """Return a random id that starts with the time, so that runs created together share a page of the id index."""
    return f"{time.time_ns() >> 24 & 0xFFFFFF:06x}{os.urandom(7).hex()}"


def find_id_conflict(graph: CompiledGraph, row: RunRow, digest: str) -> Refused | None:
    """Return the error to report if the input with `digest` differs from that of `row`, whose id it has."""
    if row.digest == digest:
        return None
    alternative = ""
    try:
        # The contract may have changed in a way that leaves the two equal.
        if row.input and graph.input.compute_digest(graph.input.decode(row.input, {})) == digest:
            return None
    except ContractError:
        if graph.input in graph.root_scope.converters:
            return None
        alternative = ", or one that no longer fits its type"
    return Refused(
        f"The id {row.id} belongs to a run with a different input{alternative}.",
        code="id_conflict",
        hint="Give new work a new id. To replace a run that has had no effect, give --corrected (corrected=True).",
    )
