"""Daemon threads for blocking work."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

type _Job = tuple[asyncio.Future[Any], contextvars.Context, Callable[..., Any], tuple[Any, ...]]


class DaemonThreadPool:
    """Starts a thread whenever none is idle, so a job never waits for another job to end.

    The engine's concurrency bounds the thread count. `ThreadPoolExecutor` is unsuitable because it joins its threads
    at exit, including one whose node has timed out and hangs.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._lock = threading.RLock()  # The garbage collector may call `close` on a thread that holds it.
        self._idle_count = 0
        """The threads that wait for a job, less the jobs already queued for them."""
        self._is_closed = False

    def run[T](self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Call `function` in a thread, with a copy of the current context. Cancelling the future does not stop it."""
        future = asyncio.get_running_loop().create_future()
        with self._lock:
            has_idle_thread = self._idle_count > 0
            self._idle_count -= has_idle_thread
        try:
            if not has_idle_thread:
                threading.Thread(target=self._serve, name="gatewright-worker", daemon=True).start()
        except RuntimeError as error:  # The system has no more threads.
            future.set_exception(error)
        else:
            self._jobs.put((future, contextvars.copy_context(), function, arguments))
        return future

    def _serve(self) -> None:
        while self._run_job(self._jobs.get()):
            pass

    def _run_job(self, job: _Job | None) -> bool:
        """Return whether this thread is to take another job."""
        if job is None:
            return False
        future, context, function, arguments = job
        result, error = None, None
        try:
            result = context.run(function, *arguments)
        except BaseException as raised:
            error = raised
        with self._lock:
            is_open = not self._is_closed
            self._idle_count += is_open
        with suppress(RuntimeError):  # The loop has closed, and nobody waits.
            future.get_loop().call_soon_threadsafe(resolve_future, future, result, error)
        return is_open

    def close(self) -> None:
        """End the idle threads now, and each busy thread after its job."""
        with self._lock:
            self._is_closed = True
            idle_count, self._idle_count = self._idle_count, 0
        for _ in range(idle_count):
            self._jobs.put(None)


def resolve_future(future: asyncio.Future[Any], result: Any, error: BaseException | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    elif isinstance(error, StopIteration | SystemExit):
        # A future cannot carry StopIteration, and SystemExit would end the event loop.
        future.set_exception(RuntimeError(f"it raised {error!r}"))
    else:
        future.set_exception(error)
