"""Replaying a finished run, to compare its recorded requests with those that the current code builds.

The replay starts no step, so it sends no request, starts no effect, opens no review and records nothing.
"""

import inspect
import json
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.events import EventBus
from gatewright.engine.execution.context import (
    ActiveRun,
    EngineServices,
    RunContext,
    StepHooks,
    create_run_context,
)
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.history import History
from gatewright.engine.execution.interpreter import run_scope
from gatewright.engine.execution.interrupts import CodeChanged
from gatewright.engine.execution.model_calls.request import build_node_request
from gatewright.engine.execution.outcome import create_root_frame
from gatewright.engine.execution.recorder import NullRecorder
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.execution.steps.function import build_arguments, call_function
from gatewright.engine.execution.steps.model import build_call_site
from gatewright.engine.fingerprint.modules import is_gatewright_file
from gatewright.engine.fingerprint.volatile_text import mask_volatile_values, matches_stable_words, sort_tokens
from gatewright.engine.recorded_runs import list_contributing_runs, load_reusable_entries
from gatewright.engine.staleness.recorded_requests import (
    NotComparable,
    ReplayClient,
    UnrecordedRequest,
    flatten_json,
    format_request,
    list_recorded_requests,
)
from gatewright.graph.contracts import FileContents
from gatewright.graph.injection import LLM, Context
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.judge import Judge
from gatewright.graph.retry import Blocked, StepFailed, Transient
from gatewright.step_path import StepPath
from gatewright.store.database import Connection
from gatewright.store.tables import calls
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.files import load_files
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.runs import RunRow

MAX_STEPS_PER_NODE = 20
"""In one run. A fan-out may have a million."""
MAX_RENDERINGS = 24
RENDERING_TIMEOUT_SECONDS = 2.0
"""After this long, a step that has been rendered twice is not rendered again."""


@dataclass(frozen=True)
class RecordedRun:
    row: RunRow
    entries: list[JournalEntry]
    files: FileContents
    calls_by_step: dict[StepPath, list[CallRow]]
    prefixes: dict[str, str]


def load_recorded_run(connection: Connection, graph: CompiledGraph, row: RunRow) -> RecordedRun:
    """Read a run, with the calls of the steps that it took over in a fork, a redrive or a merge."""
    entries = load_reusable_entries(connection, row.key, graph)
    end_times = {entry.step_path: entry.ended for entry in entries}
    calls_by_step: dict[StepPath, list[CallRow]] = {}
    prefixes: dict[str, str] = {}
    has_copied_steps = row.derivation_kind in ("fork", "redrive", "merge")
    for key in [*(list_contributing_runs(connection, row) if has_copied_steps else ()), row.key]:
        run_calls: dict[StepPath, list[CallRow]] = {}
        for call in calls.list_calls(connection, key):
            step_path = graph.translate_path(call.step_path)
            if call.question_key == calls.HEALTH_CHECK:
                continue
            if key != row.key and call.started > end_times.get(step_path, 0):  # It was not this run's step.
                continue
            step_calls = run_calls.setdefault(step_path, [])
            if step_calls and step_calls[-1].redrive_count < call.redrive_count:
                step_calls.clear()
            step_calls.append(call)
        calls_by_step |= run_calls
        prefixes |= calls.load_prefixes(connection, key)
    files = load_files(connection, row.key) if graph.holds_files else {}
    return RecordedRun(row, entries, files, calls_by_step, prefixes)


class _UnavailableStore:
    """The store has changed since the run, by the run's own effects too, so a step that reads it is not compared."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def execute(self, *_: object, **__: object) -> NoReturn:
        raise NotComparable


class _ReplayOnlyHooks(StepHooks):
    """Calls `on_step` for each recorded step, and lets no other step start."""

    def __init__(self, on_step: Callable[[RunContext, Frame, JournalEntry], Awaitable[None]]) -> None:
        self._on_step = on_step

    def override_step(self, context: RunContext, frame: Frame) -> None:
        if not frame.node.records_inner_steps:  # The run may have ended inside a nested graph or a fan-out.
            raise CodeChanged(f"{frame.node.label} has no record.")

    async def before_replay(self, context: RunContext, frame: Frame, entry: JournalEntry) -> None:
        await self._on_step(context, frame, entry)


class RunComparator:
    """Compares runs of one graph with its current code."""

    def __init__(self, services: EngineServices, graph: CompiledGraph, dialect: str) -> None:
        self._services = replace(services, events=EventBus(), store=_UnavailableStore(dialect))
        self._graph = graph
        self._changed_nodes: set[str] = set()

    async def find_changed_node(self, record: RecordedRun, *, rerun_kinds: Sequence[str] | None = None) -> str | None:
        """Return the label of a node whose recorded step differs from what the current code does, if there is one.

        Pass `rerun_kinds` for a run with no fingerprint. Its judges are then rendered too, and its other nodes of
        those kinds are called again and their results compared.
        """
        step_counts: Counter[str] = Counter()
        changed_label: str | None = None

        async def compare_step(context: RunContext, frame: Frame, entry: JournalEntry) -> None:
            nonlocal changed_label
            node, label = frame.node.definition, frame.node.label
            step_counts[label] += 1
            if changed_label or not isinstance(node, Node) or step_counts[label] > MAX_STEPS_PER_NODE:
                return
            if node.role and _has_project_requests(node, has_fingerprint=rerun_kinds is None):
                is_same = await self._compare_requests(context, frame, record)
            elif node.kind in (rerun_kinds or ()) and entry.kind == "step" and _is_self_contained(node):
                is_same = await self._compare_result(context, frame, entry)
            else:
                return
            if not is_same:
                changed_label = label
                self._changed_nodes.add(label)

        services, history = (
            replace(self._services, hooks=_ReplayOnlyHooks(compare_step)),
            History.from_entries(record.entries),
        )
        context = create_run_context(
            services, self._graph, record.row.id, RunGroup(), NullRecorder(), record.files, history
        )
        # A record that cannot be replayed to its end, as after a timeout, is compared as far as it can be.
        with ActiveRun(services), suppress(CodeChanged):
            await run_scope(context, create_root_frame(context, record.row.input or ""))
        return changed_label

    async def _compare_requests(self, context: RunContext, frame: Frame, record: RecordedRun) -> bool:
        requests = list_recorded_requests(record.calls_by_step.get(frame.step_path, []), record.prefixes)
        node = frame.node.definition
        assert isinstance(node, Node)

        async def render_prompt() -> str:
            return format_request(
                build_node_request(frame.node, await call_function(context, frame, build_arguments(context, frame)))
            )

        async def render_conversation() -> str:
            client = ReplayClient(build_call_site(context, frame), requests, self._normalize)
            with suppress(UnrecordedRequest):
                await call_function(context, frame, build_arguments(context, frame, {LLM: client}))
            # A node that was interrupted asks again if its prompts hold the time, so its record has extra requests.
            return client.join_requests(include_unasked=self._graph.fingerprint.is_volatile)

        if not requests:
            return True
        if node.request_template:  # After an interruption a step may have two requests. Its result came from the last.
            return await self._compare_text(frame, requests[-1].text, render_prompt)
        return await self._compare_text(frame, "\n".join(request.text for request in requests), render_conversation)

    async def _compare_result(self, context: RunContext, frame: Frame, entry: JournalEntry) -> bool:
        node = frame.node

        async def render_result() -> str:
            result = await call_function(context, frame, build_arguments(context, frame))
            if node.kind == "gate":
                return str(result.outcome)
            if node.kind == "router":
                return node.signature.choices[result]
            if contract := node.result_contracts.get(type(result)):
                return flatten_json(json.loads(contract.encode(result, {})[0]))
            raise NotComparable

        recorded = flatten_json(json.loads(entry.data or "null")) if node.kind == "node" else entry.outcome
        return await self._compare_text(frame, recorded, render_result)

    def _normalize(self, text: str) -> str:
        return mask_volatile_values(text) if self._graph.fingerprint.is_volatile else text

    async def _compare_text(self, frame: Frame, recorded: str, render: Callable[[], Awaitable[str]]) -> bool:
        """Return whether `render` gives `recorded`, apart from the words that differ between its own results."""
        expected = self._normalize(recorded)
        renderings: list[str] = []
        limit = 1 if frame.node.label in self._changed_nodes else MAX_RENDERINGS
        deadline = time.monotonic() + RENDERING_TIMEOUT_SECONDS
        while len(renderings) < limit and (len(renderings) < 2 or time.monotonic() < deadline):
            try:
                renderings.append(self._normalize(await render()))
            except* NotComparable, OSError, Transient, Blocked, StepFailed:
                renderings = [expected]
            except* Exception:
                # The code now fails on values that it once handled, unless this engine lacks the run's resources.
                renderings, limit = [expected if frame.node.signature.has_injected(Context) else ""], 0
            if matches_stable_words(expected, renderings):
                return True
            if self._graph.fingerprint.builds_set and sort_tokens(expected) == sort_tokens(renderings[-1]):
                return True
        return False


def _has_project_requests(node: Node[..., Any], *, has_fingerprint: bool) -> bool:
    """Return False if only an upgrade of Gatewright could change the requests of `node` unnoticed."""
    if isinstance(node, Judge):
        return not has_fingerprint
    is_built_in = inspect.isfunction(node.fn) and is_gatewright_file(node.source.file) and not node.fn.__closure__
    return not is_built_in or node.signature.has_injected(Context)


def _is_self_contained(node: Node[..., Any]) -> bool:
    """Return whether `node` is the project's own code and reads only the state of its run."""
    return not (node.role or node.signature.has_injected(Context) or is_gatewright_file(node.source.file))
