"""Executes jobs concurrently, and delivers their results in the order of the jobs."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any

from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.execution.slots import RunSlots
from gatewright.engine.results import Run
from gatewright.graph.value_traversal import iterate_files

type Job = Run[Any] | Callable[[], Coroutine[Any, Any, Run[Any]]]
"""A result that is already known, or the function that produces it."""

_MAX_BUFFERED_BYTES = 32 * 2**20
"""How far later rows may get ahead of a slow one, or of a slow consumer: about 10,000 small results."""
_STARTS_BETWEEN_YIELDS = 64
"""Lets the first runs execute while later ones are being acquired."""
_DELIVERY_INTERVAL_SECONDS = 0.02
"""Each delivery costs a sync, and often a thread switch."""


async def execute_in_order(
    pages: AsyncIterator[list[Job]], concurrency: int, group: RunGroup, sync: Callable[[], Awaitable[None]]
) -> AsyncGenerator[list[Run[Any]]]:
    """Yield as many results at a time as are ready, after `sync`. After an interrupt, end with the started jobs."""
    buffer = _OrderedResultBuffer(pages, concurrency, group)
    try:
        while results := await buffer.take_ready_results():
            await sync()
            yield results
    except asyncio.CancelledError:
        for task in buffer.running_tasks:
            task.cancel()
        raise
    finally:
        await buffer.close()


class _OrderedResultBuffer:
    def __init__(self, pages: AsyncIterator[list[Job]], concurrency: int, group: RunGroup) -> None:
        self.running_tasks: set[asyncio.Task[Run[Any]]] = set()
        self._slots = group.slots = RunSlots(concurrency)
        self._token = group.token
        self._loop = asyncio.get_running_loop()
        self._queue: deque[Run[Any] | asyncio.Task[Run[Any]]] = deque()
        self._buffered_bytes = 0
        self._delivery_due = asyncio.Event()
        self._delivery_timer: asyncio.TimerHandle | None = None
        self._next_delivery_time = 0.0
        self._producer = self._loop.create_task(self._start_jobs(pages))
        self._producer.add_done_callback(self._on_producer_done)

    async def _start_jobs(self, pages: AsyncIterator[list[Job]]) -> None:
        # Shared by all tasks: with thousands of runs at once, each object that a run holds adds to garbage collection.
        on_job_done, callback_context, slots = self._on_job_done, Context(), self._slots
        async for page in pages:
            for job in page:
                while self._buffered_bytes > _MAX_BUFFERED_BYTES or (not slots.has_free_slot and callable(job)):
                    slots.is_producer_waiting = True
                    slots.slot_freed.clear()
                    await slots.slot_freed.wait()
                if isinstance(job, Run):
                    self._queue.append(job)
                    self._buffered_bytes += _estimate_bytes(job)
                    self._schedule_delivery()
                    continue
                if self._token.is_interrupted:
                    return
                task = self._loop.create_task(job())
                self.running_tasks.add(task)
                slots.live_count += 1
                self._queue.append(task)
                task.add_done_callback(on_job_done, context=callback_context)
                if len(self.running_tasks) % _STARTS_BETWEEN_YIELDS == 0 and slots.has_free_slot:
                    await asyncio.sleep(0)

    def _on_producer_done(self, _: object) -> None:
        self._slots.is_producer_done = True
        self._schedule_delivery()

    def _on_job_done(self, task: asyncio.Task[Run[Any]]) -> None:
        self._slots.live_count -= 1
        self.running_tasks.discard(task)
        if not task.cancelled():
            if task.exception():
                self._token.interrupt()
            else:
                self._buffered_bytes += _estimate_bytes(task.result())
        self._slots.wake_producer()
        self._schedule_delivery()

    def _schedule_delivery(self) -> None:
        if self._buffered_bytes > _MAX_BUFFERED_BYTES or (not self.running_tasks and self._producer.done()):
            self._delivery_due.set()
        elif self._delivery_timer is None:
            self._delivery_timer = self._loop.call_at(self._next_delivery_time, self._delivery_due.set)

    async def take_ready_results(self) -> list[Run[Any]]:
        """Return the next results, or an empty list at the end. A job's error is raised at its position."""
        results: list[Run[Any]] = []
        while not results and (self._queue or not self._producer.done()):
            if self.running_tasks or not self._producer.done():
                await self._delivery_due.wait()
            self._delivery_due.clear()
            if self._delivery_timer:
                self._delivery_timer.cancel()
                self._delivery_timer = None
            results = self._pop_finished_jobs()
        if not results:
            self._producer.result()
        self._buffered_bytes -= sum(map(_estimate_bytes, results))
        self._slots.wake_producer()
        self._next_delivery_time = self._loop.time() + _DELIVERY_INTERVAL_SECONDS
        return results

    def _pop_finished_jobs(self) -> list[Run[Any]]:
        results: list[Run[Any]] = []
        while self._queue:
            head = self._queue[0]
            if isinstance(head, Run):
                results.append(head)
            elif head in self.running_tasks:
                break
            elif results and (head.cancelled() or head.exception()):
                self._delivery_due.set()  # The results before the error are delivered first.
                break
            else:
                results.append(head.result())
            self._queue.popleft()
        return results

    async def close(self) -> None:
        # Requests in flight have been paid for, so they are allowed to finish.
        self._producer.cancel()
        if self.running_tasks:
            self._token.interrupt()
        await asyncio.gather(self._producer, *self.running_tasks, return_exceptions=True)


def _estimate_bytes(run: Run[Any]) -> int:
    """Return roughly the memory that `run` holds. Its output is there as JSON and as objects."""
    output_json = run.output_json or ""
    files = iterate_files(run.output) if isinstance(output_json, str) and '"sha256"' in output_json else ()
    file_bytes = sum(len(file.data) for file in files)
    return 3000 + 3 * len(output_json) + file_bytes + len(run.reason or "") + 60 * len(run.path)
