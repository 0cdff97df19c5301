"""Builds the initial state of a run that redoes one branch, by replaying its source run up to that fan-out."""

import asyncio
import json
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise, takewhile

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.events import EventBus
from gatewright.engine.execution.context import RunContext, StepHooks, create_run_context
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.history import History, group_by_branch
from gatewright.engine.execution.interpreter import run_scope
from gatewright.engine.execution.interrupts import CodeChanged, RunSuspended
from gatewright.engine.execution.outcome import create_root_frame
from gatewright.engine.execution.recorder import NullRecorder
from gatewright.engine.execution.replay import require_same_reducers
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.execution.steps.fan_out import FanOutReached
from gatewright.engine.recorded_runs import load_reusable_entries
from gatewright.graph.contracts import FileContents
from gatewright.graph.nodes.review import ReviewGate
from gatewright.graph.serialization import GraphStructure
from gatewright.step_path import StepPath
from gatewright.store.database import Connection
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import lineage, runs
from gatewright.store.tables.files import load_files
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.lineage import LineageEntry
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import get_version

_MAX_CACHED_RUNS = 8
_CACHE_IDLE_SECONDS = 10


class InheritedFiles(FileContents):
    """A run's own files, which are all that it saves. A lookup falls back to those of the steps before its branch."""

    inherited: FileContents = {}  # noqa: RUF012 (it is replaced, never mutated)

    def __missing__(self, digest: str) -> bytes:
        return self.inherited[digest]

    def __contains__(self, digest: object) -> bool:
        return super().__contains__(digest) or digest in self.inherited


@dataclass
class _SourceRecord:
    input: str
    structure: GraphStructure
    files: FileContents
    entries_by_branch: dict[StepPath, list[JournalEntry]]
    fan_outs: dict[StepPath, FanOutReached | str] = field(default_factory=dict)
    """By step path: the replay that stopped there, or why the current code does not reach it."""


class PrefixReplayCache:
    """Replays the steps before each fan-out once, however many of its branches are redone."""

    def __init__(self, committer: GroupCommitter) -> None:
        self._committer = committer
        self._records: dict[tuple[object, ...], _SourceRecord] = {}
        self._lock = asyncio.Lock()
        self._expiry_timer: asyncio.TimerHandle | None = None

    async def create_branch_frame(self, context: RunContext, row: RunRow) -> Frame:
        """Return the frame in which the branch of `row` starts. Raise `CodeChanged` if it is unreachable."""
        branch_path = context.history.branch_path
        sources = await self._committer.read(lambda connection: lineage.get_source_runs(connection, row.parent))
        if self._expiry_timer:
            self._expiry_timer.cancel()
        self._expiry_timer = asyncio.get_running_loop().call_later(_CACHE_IDLE_SECONDS, self._records.clear)
        fan_out = None
        async with self._lock:
            for depth, (outer_branch, inner_branch) in enumerate(pairwise(branch_path.enclosing_branches)):
                source = next(
                    run
                    for run in sources
                    if not (run.inherits_input and run.branch_path) or run.branch_path.branch_depth <= depth
                )
                fan_out = await self._replay_to_fan_out(context, source, fan_out, outer_branch, inner_branch)
        assert fan_out is not None
        frame = _enter_branch(fan_out, context, branch_path)
        if context.graph.holds_files:
            _copy_displayed_files(frame, context.files)
        return frame

    async def _replay_to_fan_out(
        self,
        context: RunContext,
        source: LineageEntry,
        outer_fan_out: FanOutReached | None,
        outer_branch: StepPath,
        inner_branch: StepPath,
    ) -> FanOutReached:
        """Replay the steps of `source` from the start of `outer_branch` to the fan-out of `inner_branch`."""
        step_path = inner_branch.parent_step
        record = await self._load_record(context.graph, source, inner_branch)
        require_same_reducers(record.structure, context.graph)
        if step_path not in record.fan_outs:
            entries = record.entries_by_branch.get(outer_branch, [])
            history = History.from_entries(takewhile(lambda entry: not entry.step_path.is_inside(step_path), entries))
            history.branch_path = inner_branch
            replay_context = _create_replay_context(context, history, record.files)
            try:
                if outer_fan_out:
                    frame = _enter_branch(outer_fan_out, replay_context, outer_branch)
                else:
                    frame = create_root_frame(replay_context, record.input)
                record.fan_outs[step_path] = await _replay_frame(replay_context, frame, step_path)
            except RunSuspended as suspension:
                record.fan_outs[step_path] = suspension.reason
        result = record.fan_outs[step_path]
        if isinstance(result, str):
            raise CodeChanged(result)
        return result

    async def _load_record(self, graph: CompiledGraph, source: LineageEntry, branch: StepPath) -> _SourceRecord:
        cache_key = (graph, source.key, source.id, source.created, source.digest)  # A pruned run's key is used again.
        record = self._records.pop(cache_key, None)
        if record is None or branch not in record.entries_by_branch:  # The source may have advanced since it was read.
            record = await self._committer.read(partial(_read_record, run_key=source.key, graph=graph))
        self._records[cache_key] = record
        if len(self._records) > _MAX_CACHED_RUNS:
            del self._records[next(iter(self._records))]
        return record


def _read_record(connection: Connection, run_key: int, graph: CompiledGraph) -> _SourceRecord:
    files = load_files(connection, run_key) if graph.holds_files else {}
    row = runs.get_run(connection, run_key)
    structure = json.loads(get_version(connection, row.version).graph_structure)
    entries_by_branch = group_by_branch(load_reusable_entries(connection, run_key, graph))
    return _SourceRecord(row.input or "", structure, files, entries_by_branch)


class _PrefixOnlyHooks(StepHooks):
    """Lets a replay start no step except those that contain its branch."""

    def override_step(self, context: RunContext, frame: Frame) -> None:
        branch_path = context.history.branch_path
        if not (frame.node.inner_scopes and branch_path.is_inside(frame.step_path)):
            fan_out_name = branch_path.parent_step.node_name
            raise CodeChanged(f"{frame.node.label} has no record, and would run where the run has {fan_out_name}.")


def _create_replay_context(context: RunContext, history: History, files: FileContents) -> RunContext:
    services = replace(context.services, events=EventBus(), hooks=_PrefixOnlyHooks())
    graph, run_id = context.graph, context.run_id
    return create_run_context(services, graph, run_id, RunGroup(), NullRecorder(), InheritedFiles(files), history)


async def _replay_frame(context: RunContext, frame: Frame, fan_out_path: StepPath) -> FanOutReached:
    try:
        await run_scope(context, frame)
    except FanOutReached as fan_out:
        return fan_out.with_traceback(None)
    cause = f": {frame.termination.reason}" if frame.termination else "."
    raise CodeChanged(f"The graph would end before the branches of {fan_out_path.node_name}{cause}")


def _enter_branch(fan_out: FanOutReached, context: RunContext, branch_path: StepPath) -> Frame:
    if isinstance(context.files, InheritedFiles):
        context.files.inherited = fan_out.context.files
    context.history.has_converted_values |= fan_out.context.history.has_converted_values
    return fan_out.create_branch_frame(context.files, branch_path)


def _copy_displayed_files(frame: Frame, files: FileContents) -> None:
    """A result and a review are read with the run's own files alone, and either may be an inherited value."""
    contracts = {scope.graph.output for scope in frame.scope.iterate_scopes()}
    contracts |= {
        node.signature.subject for node in frame.scope.iterate_nodes() if isinstance(node.definition, ReviewGate)
    }
    for contract in contracts:
        if contract and contract.has_files and (value := frame.state.values.get(contract)):
            contract.dump(value.read(files), files)
