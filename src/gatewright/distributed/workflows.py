"""All the code that Temporal replays. It sees ids and numbers, and never a user's code or data.

Running workflows replay this file, so a change to the order of its commands needs `workflow.patched`. The field names
of the dataclasses and the values of `ChunkOutcome` are stored in their histories.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from temporalio import workflow
from temporalio.common import RetryPolicy

ADVANCE_RUN, ADVANCE_CHUNK = "advance_run", "advance_chunk"
TASK_TIMEOUT = timedelta(seconds=5)
_MAX_SLEEP_SECONDS = 3600.0
_MAX_HISTORY_LENGTH = 200
_ACTIVITY_OPTIONS: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=365),
    "heartbeat_timeout": timedelta(seconds=5),
    "retry_policy": RetryPolicy(initial_interval=timedelta(seconds=0.5), backoff_coefficient=1),
}

type ChunkOutcome = Literal["walked", "paused", "lost"]
"""Executed as far as it can go; paused; or its run has another owner, or no worker has the run's code."""


@dataclass
class AdvanceRunRequest:
    """Take the run with the key `run` as far as it can go."""

    run: int
    held_at: int | None = None
    """The epoch under which the run is held for chunks that have now ended."""
    gather: str | None = None
    """The fan-out that is not to be spread again."""


@dataclass
class Chunk:
    """Take the branches `first` up to `end` of the fan-out at `place` as far as they can go."""

    run: int
    epoch: int
    place: str
    first: int
    end: int
    concurrency: int


@dataclass
class AdvanceRunResult:
    """With neither `wait` (in seconds) nor `chunks`, the workflow has no more to do."""

    wait: float | None = None
    chunks: list[Chunk] = field(default_factory=list)
    chunks_at_once: int = 0


@workflow.defn(name="gatewright_run", sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal
    def wake(self) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, request: AdvanceRunRequest) -> None:
        while True:
            self._is_woken = False
            result: AdvanceRunResult = await workflow.execute_activity(
                ADVANCE_RUN, request, result_type=AdvanceRunResult, **_ACTIVITY_OPTIONS
            )
            request = AdvanceRunRequest(request.run)
            if result.chunks:
                request = await self._run_chunks(result)
            elif result.wait is not None:
                # The store is the source of truth, so polling it occasionally makes up for a lost signal.
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._is_woken, timeout=min(result.wait, _MAX_SLEEP_SECONDS))
            elif not self._is_woken:
                return
            if workflow.info().get_current_history_length() > _MAX_HISTORY_LENGTH:
                workflow.continue_as_new(request)

    async def _run_chunks(self, result: AdvanceRunResult) -> AdvanceRunRequest:
        pending_chunks, outcomes = iter(result.chunks), set[str]()

        async def run_pending_chunks() -> None:
            while outcomes <= {"walked"} and (chunk := next(pending_chunks, None)):
                workflow_id = f"{workflow.info().workflow_id}-{chunk.epoch}-{chunk.first}"
                outcomes.add(
                    await workflow.execute_child_workflow(
                        ChunkWorkflow.run, chunk, id=workflow_id, task_timeout=TASK_TIMEOUT
                    )
                )

        await asyncio.gather(*(run_pending_chunks() for _ in range(result.chunks_at_once)))
        chunk = result.chunks[0]
        return AdvanceRunRequest(chunk.run, chunk.epoch, None if "lost" in outcomes else chunk.place)


@workflow.defn(name="gatewright_chunk", sandboxed=False)
class ChunkWorkflow:
    @workflow.run
    async def run(self, chunk: Chunk) -> str:
        """Return a `ChunkOutcome`."""
        return str(await workflow.execute_activity(ADVANCE_CHUNK, chunk, result_type=str, **_ACTIVITY_OPTIONS))
