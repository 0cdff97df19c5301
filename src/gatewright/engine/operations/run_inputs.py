"""Shares a run's input among its reviews and dead letters. A wide run has thousands of those, and one large input."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from heapq import nlargest
from typing import Any, NamedTuple

from gatewright.store.database import Connection
from gatewright.store.queries import run_search
from gatewright.store.tables import lineage
from gatewright.store.tables.runs import RunRow

SAME_AS = "same_as"
"""The key of the JSON object that stands for a value which an earlier record holds."""
_MAX_REPEATED_LENGTH = 10_000
_OMISSIBLE_FIELDS = ("source", "value", "replies")
_MAX_CACHED_INPUTS = 4


class RawJson(NamedTuple):
    """Stored JSON that is not parsed yet, so that many records can share it."""

    text: str | None


class _RunIdentity(NamedTuple):
    """Identifies a run for good. The key alone does not, because the key of a deleted run is reused."""

    key: int
    created: float
    digest: str


class RunInputCache:
    """Loads the inputs of runs, and caches the longest inputs of the last call."""

    def __init__(self) -> None:
        self._inputs: dict[_RunIdentity, str] = {}

    def load_inputs(self, connection: Connection, runs: Iterable[RunRow]) -> dict[int, RawJson]:
        """Return each run's input by key. A run that executes one branch may inherit the input of an ancestor."""
        holders = {run.key: _find_input_holder(connection, run) for run in runs}
        cached_inputs = self._inputs
        inputs = {holder: cached_inputs[holder] for holder in holders.values() if holder in cached_inputs}
        uncached_holders = {holder.key: holder for holder in holders.values() if holder not in inputs}
        for key, text in run_search.load_inputs(connection, list(uncached_holders)).items():
            inputs[uncached_holders[key]] = text
        self._inputs = dict(nlargest(_MAX_CACHED_INPUTS, inputs.items(), key=lambda item: len(item[1])))
        return {key: RawJson(inputs.get(holder)) for key, holder in holders.items()}


def _find_input_holder(connection: Connection, run: RunRow) -> _RunIdentity:
    source_runs = [] if run.branch_path is None else lineage.get_source_runs(connection, run.key)
    holder = source_runs[-1] if source_runs else run
    return _RunIdentity(holder.key, holder.created, holder.digest)


def parse_source_lazily[T](cls: type[T]) -> type[T]:
    """Let the dataclass field `source` take a `RawJson`. Each instance parses its own copy on first access."""

    def get_source(record: T) -> Any:
        source = vars(record)["source"]
        if isinstance(source, RawJson):
            source = json.loads(source.text or "null")
            set_source(record, source)
        return source

    def set_source(record: T, source: Any) -> None:
        vars(record)["source"] = source

    cls.source = property(get_source, set_source)  # type: ignore[attr-defined]
    return cls


def omit_repeated_values[Record: Any](records: Iterable[Record]) -> Iterator[Record]:
    """Yield reviews or dead letters, with each long value that an earlier one holds replaced by `{"same_as": id}`.

    Every branch of a wide run has the run's whole input, so a listing would grow with their number times its size.
    """
    first_ids: dict[tuple[str, int, int], int] = {}

    def deduplicate_value(record_id: int, name: str, value: Any) -> Any:
        text = (value.text or "") if isinstance(value, RawJson) else json.dumps(value)
        if len(text) <= _MAX_REPEATED_LENGTH:
            return value
        first_id = first_ids.setdefault((name, len(text), hash(text)), record_id)
        return value if first_id == record_id else {SAME_AS: first_id}

    for record in records:
        fields = vars(record)
        changes = {
            name: deduplicate_value(record.id, name, fields[name]) for name in _OMISSIBLE_FIELDS if name in fields
        }
        if context_values := fields.get("given"):
            changes["given"] = {
                name: deduplicate_value(record.id, name, value) for name, value in context_values.items()
            }
        yield dataclasses.replace(record, **changes)
