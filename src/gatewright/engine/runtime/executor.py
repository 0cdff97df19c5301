"""The interface of whatever executes stored runs: this process (`local_executor.py`) or workers (`distributed/`)."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry, ResolvedVersion
from gatewright.engine.execution.context import EngineServices
from gatewright.engine.execution.history import History
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.execution.state import SerializedValue
from gatewright.engine.results import Run, build_run
from gatewright.graph.contracts import FileContents
from gatewright.store.database import Connection
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import runs
from gatewright.store.tables.files import load_files
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import VersionRow, save_version


class AcquiredRun(NamedTuple):
    """A run that this process owns, with what it needs to execute it.

    Attributes:
        previous_version: The version that the run last executed under.
        budget_names: The budgets that its requests are charged to.
        input: The input of a run that this process has just created, which saves decoding the stored one.
    """

    row: RunRow
    resolved: ResolvedVersion
    previous_version: VersionRow
    files: FileContents
    history: History
    budget_names: tuple[str, ...] = ()
    input: SerializedValue | None = None


class AcquireRun(Protocol):
    def __call__(
        self, connection: Connection, graph: CompiledGraph, row: RunRow, *, take_over: bool
    ) -> AcquiredRun | RunRow | None:
        """Return the acquired run, the row of one that is not to be executed here, or None if `row` is out of date."""


@dataclass(slots=True)
class RunRequest(ABC):
    """Identifies a run to execute.

    Attributes:
        wait_for_owner: Whether to wait while another process owns the run, or to return its current state.
        sync: Whether to sync the result. If not, the caller must sync the store before it passes the result on.
    """

    graph: CompiledGraph
    run_id: str
    wait_for_owner: bool = field(default=True, kw_only=True)
    sync: bool = field(default=True, kw_only=True)

    @abstractmethod
    def acquire_in_transaction(self, connection: Connection, acquire_run: AcquireRun) -> AcquiredRun | RunRow:
        """Find or create the run."""

    async def acquire(self, committer: GroupCommitter, acquire_run: AcquireRun) -> AcquiredRun | RunRow:
        """The executor calls this again after it has waited for an owner, and after a transient store error."""
        return await committer.write(lambda connection: self.acquire_in_transaction(connection, acquire_run))


@dataclass(slots=True)
class StoredRunRequest(RunRequest):
    """`row`, if the caller has it, saves a query. `take_over` acquires the run even from a live owner."""

    key: int
    row: RunRow | None = None
    take_over: bool = False

    def acquire_in_transaction(self, connection: Connection, acquire_run: AcquireRun) -> AcquiredRun | RunRow:
        row, self.row = self.row, None
        if row is None or row.owner is not None:
            row = runs.get_run(connection, self.key)
        while not (result := acquire_run(connection, self.graph, row, take_over=self.take_over)):
            row = runs.get_run(connection, self.key)
        return result


class RunExecutor(Protocol):
    """Call its methods on the engine's loop."""

    async def execute(self, request: RunRequest, group: RunGroup) -> Run[Any]:
        """Take the run as far as it can go, and return its state."""

    @property
    def active_groups(self) -> Collection[RunGroup]:
        """The group of each `execute` call in progress."""

    def stop_run(self, run_key: int) -> None:
        """Stop this process's work on a run that has been cancelled or taken over."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Runtime:
    """The parts of an engine that use the store from the event loop. They are created on that loop, at first use."""

    services: EngineServices
    graphs: GraphRegistry
    committer: GroupCommitter
    executor: RunExecutor
    _saved_version_ids: set[str] = field(default_factory=set)
    _version_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def save_version(self, version: VersionRow) -> None:
        """Store `version`, unless this engine already has."""
        if version.id not in self._saved_version_ids:
            async with self._version_lock:
                if version.id not in self._saved_version_ids:
                    await self.committer.write(lambda connection: save_version(connection, version))
                    self._saved_version_ids.add(version.id)


async def load_result(committer: GroupCommitter, graph: CompiledGraph, row: RunRow) -> Run[Any]:
    """Return the public form of `row`, with the files of its output."""
    if not (graph.holds_files and row.output):
        return build_run(row, graph)
    return build_run(row, graph, await committer.read(lambda connection: load_files(connection, row.key)))
