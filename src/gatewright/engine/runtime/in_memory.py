"""Executes a run with a `NullRecorder`, for an engine with no store and a graph that needs none."""

import asyncio
from typing import Any

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.context import EngineServices, RunContext, create_run_context
from gatewright.engine.execution.frame import Frame
from gatewright.engine.execution.history import History
from gatewright.engine.execution.outcome import RunOutcome, create_root_frame, execute_to_outcome
from gatewright.engine.execution.recorder import NullRecorder
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.execution.state import SerializedValue
from gatewright.engine.results import Run
from gatewright.graph.contracts import FileContents

_NULL_RECORDER = NullRecorder()


async def execute_in_memory(
    services: EngineServices,
    graph: CompiledGraph,
    run_id: str,
    value: SerializedValue,
    files: FileContents,
    group: RunGroup,
) -> Run[Any]:
    context = create_run_context(services, graph, run_id, group, _NULL_RECORDER, files, History())
    frame = create_root_frame(context, value)
    context.events.emit("run_started")
    try:
        return _finish_run(context, frame, await execute_to_outcome(context, frame))
    except asyncio.CancelledError:
        _finish_run(context, frame, RunOutcome("cancelled"))
        raise


def _finish_run(context: RunContext, frame: Frame, outcome: RunOutcome) -> Run[Any]:
    output, summary = outcome.output, context.summary
    if outcome.final_entry:
        context.publish_record(outcome.final_entry)
    run = Run(
        context.run_id,
        context.graph.name,
        outcome.status,
        frame.visited_names[-1] if frame.visited_names else None,
        frame.visited_names,
        output.read(context.files) if output else None,
        outcome.reason,
        summary.missed,
        summary.verdicts,
        summary.notes,
        output_json=output.data if output else None,
        reason_code=outcome.reason_code,
    )
    context.events.emit("run_ended", result=run)
    return run
