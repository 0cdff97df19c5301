"""The public `Batch`: an iterator that executes runs and yields their results in row order."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from gatewright.engine.batch.ordered_results import Job, execute_in_order
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.runtime.lifecycle import EngineLifecycle
from gatewright.engine.runtime.scheduler import Scheduler
from gatewright.errors import UsageError

type JobSource = Callable[[Runtime, RunGroup], AsyncGenerator[list[Job]]]
"""Yields the jobs of a batch in row order, one page at a time."""


def require_concurrency(concurrency: int) -> None:
    if concurrency < 1:
        raise UsageError(f"concurrency must be at least 1, got {concurrency!r}.")


class Batch[Out]:
    """Queued runs that execute while you iterate over them, once, with `for` or `async for`.

    Leaving the loop early leaves the other runs resumable. `Engine.stream`, `unfinished` and `requeue` create batches.

    Attributes:
        id: The batch's id in the store, or None for one that resumes runs of any batch.
        size: The number of rows.
        pending: The number of rows that had work left when the batch was created.
        withheld: The number of rows that `again` or `fresh` did not run again, because that could repeat an effect.
        most_calls: The most model calls that the pending rows can make if none fails, where that is known.
        most_requests: The same with every retry that the policy allows. The circuit breaker's probes are extra.

    Raises:
        UsageError: From the iteration, if it is the second one (`batch_consumed`), or if the engine is closed before
            all runs have started (`engine_closed`).
    """

    def __init__(self, lifecycle: EngineLifecycle, job_source: JobSource, size: int, concurrency: int) -> None:
        require_concurrency(concurrency)
        self.id: str | None = None
        self.size = self.pending = size
        self.withheld = 0
        self.most_calls: int | None = None
        self.most_requests: int | None = None
        self._lifecycle = lifecycle
        self._group = RunGroup()
        self._concurrency = concurrency
        self._job_source: JobSource | None = job_source
        self._resumed_runs: dict[str, Run[Out]] = {}

    def interrupt(self) -> None:
        """Finish the steps in flight, start no more, and so end the iteration. Any thread may call this."""
        self._lifecycle.event_loop.interrupt(self._group.token)

    @property
    def is_interrupted(self) -> bool:
        """Whether `interrupt`, a signal or closing the engine has stopped the batch."""
        return self._group.token.is_interrupted

    def collect(self) -> list[Run[Out]]:
        """Execute every run, and return the results in row order."""
        return self._lifecycle.event_loop.run_blocking(self._collect_results(), self._group.token)

    async def acollect(self) -> list[Run[Out]]:
        """The awaitable form of `collect`."""
        return await self._lifecycle.event_loop.run_with_graceful_interrupt(self._collect_results(), self._group.token)

    def __iter__(self) -> Iterator[Run[Out]]:
        event_loop, chunks = self._lifecycle.event_loop, self._iterate_chunks()
        try:
            while chunk := event_loop.run_blocking(self._get_next_chunk(chunks), self._group.token):
                yield from chunk
        finally:
            if not self._lifecycle.is_closed:
                event_loop.run_blocking(_close_generator(chunks))

    async def __aiter__(self) -> AsyncIterator[Run[Out]]:
        event_loop, chunks = self._lifecycle.event_loop, self._iterate_chunks()
        try:
            while chunk := await event_loop.run_with_graceful_interrupt(
                self._get_next_chunk(chunks), self._group.token
            ):
                for run in chunk:
                    yield run
        finally:
            if not self._lifecycle.is_closed:
                await event_loop.run_async(_close_generator(chunks))

    async def _iterate_chunks(self) -> AsyncGenerator[list[Run[Out]]]:
        """On the engine's loop, yield as many results at a time as are ready."""
        lifecycle, group = self._lifecycle, self._group
        if self._job_source is None:
            raise UsageError(
                "This batch has been iterated already.", code="batch_consumed", hint="Create it again to resume it."
            )
        lifecycle.register_group(group)
        scheduler_task = None
        try:
            runtime = lifecycle.get_runtime()
            pages, self._job_source = self._job_source(runtime, group), None
            if self.id:
                scheduler_task = asyncio.create_task(Scheduler(runtime, group, self.id, self._add_resumed_run).watch())
            remaining_count = self.size
            chunks = execute_in_order(pages, self._concurrency, group, runtime.committer.sync)
            async with aclosing(pages), aclosing(chunks):
                async for chunk in chunks:
                    remaining_count -= len(chunk)
                    yield self._replace_resumed_runs(chunk)
            if remaining_count and lifecycle.is_closing:
                raise UsageError(
                    f"The engine was closed with {remaining_count:,} of {self.size:,} runs not started.",
                    code="engine_closed",
                    hint="Make the same call on another engine to continue.",
                )
        finally:
            lifecycle.unregister_group(group)
            if scheduler_task:
                scheduler_task.cancel()
                await asyncio.wait([scheduler_task])

    def _add_resumed_run(self, run: Run[Out]) -> None:
        self._resumed_runs[run.id] = run

    def _replace_resumed_runs(self, results: list[Run[Out]]) -> list[Run[Out]]:
        """A decision that came during the batch may have let a waiting row continue."""
        if not self._resumed_runs:
            return results
        return [self._resumed_runs.get(run.id, run) if run.status == "waiting" else run for run in results]

    async def _collect_results(self) -> list[Run[Out]]:
        with self._mark_awaited():
            async with aclosing(self._iterate_chunks()) as chunks:
                return self._replace_resumed_runs([run async for chunk in chunks for run in chunk])

    async def _get_next_chunk(self, chunks: AsyncGenerator[list[Run[Out]]]) -> list[Run[Out]] | None:
        with self._mark_awaited():
            return await anext(chunks, None)

    @contextmanager
    def _mark_awaited(self) -> Iterator[None]:
        try:
            self._lifecycle.awaited_groups.add(self._group)
            yield
        finally:
            self._lifecycle.awaited_groups.discard(self._group)


async def _close_generator(generator: AsyncGenerator[Any]) -> None:
    with suppress(RuntimeError):  # It is still being cancelled, and closes itself.
        await generator.aclose()
