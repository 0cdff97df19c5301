"""The event loop that an engine works on, and the adapters that reach it from other threads and loops."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import nullcontext, suppress
from typing import Any, cast

from gatewright.engine.execution.interrupts import CancellationToken
from gatewright.engine.runtime.process_exit import must_await_termination
from gatewright.engine.runtime.signal_scopes import CallScope
from gatewright.errors import UsageError
from gatewright.graph.injection import enclosing_runs
from gatewright.signal_handlers import CriticalSection
from gatewright.thread_pool import resolve_future

_SHUTDOWN_TIMEOUT_SECONDS = 5
"""How long to wait for a cancelled call, or for the loop's thread. An `async def` node that blocks delays both."""
_SIGNAL_POLL_SECONDS = 0.05
"""A signal that the system delivers to another thread does not wake the main thread, which must run its handler."""

type _Outcome[T] = tuple[T | None, BaseException | None]


class EventLoopThread:
    """Under `async with` the loop is the caller's. Otherwise it has a thread, so blocking calls work in a notebook."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._is_serving = False
        self._is_closed = False
        self._start_lock = threading.Lock()
        self._submitted: set[Future[Any]] = set()

    @property
    def is_started(self) -> bool:
        return self._loop is not None

    @property
    def is_on_loop(self) -> bool:
        return self._loop is not None and _get_running_loop() is self._loop

    def require_off_loop(self) -> None:
        if self.is_on_loop:
            raise UsageError(
                "A blocking call would stall the engine's own loop.",
                code="blocking_call_on_loop",
                hint="Await the async form of the method, such as engine.arun.",
            )

    def adopt_running_loop(self) -> None:
        self._loop = self._loop or asyncio.get_running_loop()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """The loop, which is started on first use."""
        if self._loop is None:
            with CriticalSection(self._start_lock):
                if self._loop is None:
                    loop = asyncio.new_event_loop()
                    thread = threading.Thread(target=self._serve, args=(loop,), name="gatewright", daemon=True)
                    thread.start()
                    self._thread, self._loop = thread, loop
        return self._loop

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop):
                asyncio.set_event_loop(loop)
                self._is_serving = True
                while not self._is_closed:
                    with suppress(KeyboardInterrupt, SystemExit):  # A task raised it, and its awaiter receives it.
                        loop.run_forever()
                self._is_serving = False
        finally:
            for future in self._submitted.copy():
                _fail_as_closed(future)

    def call_soon_threadsafe(self, function: Callable[..., object], *arguments: Any) -> None:
        if self._loop:
            with suppress(RuntimeError):  # The loop has closed, and has nothing left to stop.
                self._loop.call_soon_threadsafe(function, *arguments)

    def interrupt(self, token: CancellationToken) -> None:
        """Any thread may call this. It takes effect at once, since steps can follow one another without yielding."""
        token.request_interrupt()
        self.call_soon_threadsafe(token.interrupt)

    def submit[T](self, work: Coroutine[Any, Any, T], cancellation: Future[None] | None = None) -> Future[T]:
        """Start `work` from any thread. Closing the engine fails the returned future.

        Cancelling that future cancels `work`. So does cancelling `cancellation`, after which the returned future
        stays pending until `work` has ended.
        """
        loop, future = self.loop, Future[T]()

        def report_outcome(task: asyncio.Task[_Outcome[T]]) -> None:
            result, error = (None, asyncio.CancelledError()) if task.cancelled() else task.result()
            with suppress(InvalidStateError):
                if error is None:
                    future.set_result(cast(T, result))
                elif not isinstance(error, asyncio.CancelledError):
                    future.set_exception(error)
                elif self._is_closed:
                    _fail_as_closed(future)
                else:
                    future.cancel()

        def start_task() -> None:
            def forward_cancellation(done_future: Future[Any]) -> None:
                if done_future.cancelled():
                    self.call_soon_threadsafe(task.cancel)

            # Eager, because a task that is cancelled before its first step would never start or close `work`.
            task = asyncio.Task(_capture_outcome(work), loop=loop, eager_start=True)
            task.add_done_callback(report_outcome)
            (cancellation or future).add_done_callback(forward_cancellation)

        with CriticalSection(nullcontext()):
            self._submitted.add(future)
            future.add_done_callback(self._submitted.discard)
            if self._is_closed:
                work.close()
                _fail_as_closed(future)
            else:
                self.call_soon_threadsafe(start_task)
        return future

    def run_blocking[T](self, work: Coroutine[Any, Any, T], token: CancellationToken | None = None) -> T:
        """Run `work` on the loop and return its result.

        If a signal handler raises, as on Ctrl-C, interrupt `token` and raise that exception when `work` has ended.
        A second exception cancels `work`. Either leaves the runs resumable.
        """
        if self.is_on_loop:
            work.close()
        self.require_off_loop()
        cancellation = Future[None]()
        # A bare lock, because a handler that calls the engine must not find this thread holding a future's condition.
        (completion_lock := threading.Lock()).acquire()
        deadline = math.inf
        with CallScope(token, self.interrupt) as scope:
            try:
                with CriticalSection(nullcontext()):
                    future = self.submit(work, cancellation)
                    future.add_done_callback(lambda _: completion_lock.release())
                while not completion_lock.acquire(timeout=_SIGNAL_POLL_SECONDS) and time.monotonic() < deadline:
                    if scope.is_forced and not cancellation.cancelled():
                        cancellation.cancel()
                        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
            except BaseException:
                cancellation.cancel()
                raise
        while must_await_termination() and not _get_running_loop():
            time.sleep(_SIGNAL_POLL_SECONDS)
        if scope.error:
            raise scope.error
        if future.cancelled():
            raise asyncio.CancelledError
        return future.result()

    async def run_async[T](self, work: Coroutine[Any, Any, T]) -> T:
        if asyncio.get_running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(self.submit(work))

    async def run_with_graceful_interrupt[T](self, work: Coroutine[Any, Any, T], token: CancellationToken) -> T:
        """Like `run_async`, with the signal behaviour of `run_blocking`.

        A cancellation that follows a stop signal, as under `asyncio.run`, counts as the first exception from a
        handler. Any other cancellation cancels `work`.
        """
        if enclosing_runs.get():  # The scope of the enclosing run covers this call.
            return await self.run_async(work)
        loop = asyncio.get_running_loop()
        cancellation: asyncio.CancelledError | None = None

        waiter = loop.create_future()

        async def run_work() -> _Outcome[T]:
            outcome = await _capture_outcome(self.run_async(work))
            resolve_future(waiter, None, None)
            return outcome

        def cancel_work() -> None:
            loop.call_soon_threadsafe(lambda: task.cancel())

        with CallScope(token, self.interrupt, cancel_work, asyncio.current_task()) as scope:
            task = asyncio.Task(run_work(), loop=loop, eager_start=True)
            while not task.done():
                try:
                    await waiter  # Not `task`, which the caller's cancellation would cancel.
                except asyncio.CancelledError as error:
                    cancellation, waiter = error, loop.create_future()
                    if scope.expects_cancellation:
                        scope.expects_cancellation = False
                        self.interrupt(token)
                    else:
                        task.cancel()
            scope.is_finished = True
            if must_await_termination():
                await loop.create_future()
            if scope.error:
                await scope.raise_deferred_error()
        if scope.error:  # The handler ran while the scope was exiting.
            raise scope.error
        result, failure = task.result()
        if cancellation and not isinstance(failure, KeyboardInterrupt | SystemExit):
            raise cancellation
        if scope.is_caller_cancelled and not cancellation:
            await asyncio.sleep(0)  # Receives the cancellation, which came while `work` ran without suspending.
        if failure:
            raise failure
        return cast(T, result)

    def close(self, *, wait: bool = True) -> None:
        self._is_closed = True
        if self._thread:
            self.call_soon_threadsafe(self._stop_serving)
            if wait and not self.is_on_loop:
                self._thread.join(_SHUTDOWN_TIMEOUT_SECONDS)

    def _stop_serving(self) -> None:
        if self._is_serving:  # The runner's cleanup must not be stopped.
            asyncio.get_running_loop().stop()


def build_closed_error() -> UsageError:
    hint = "Use it inside its `with` block, or create another."
    return UsageError("This engine is closed.", code="engine_closed", hint=hint)


def _get_running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


async def _capture_outcome[T](work: Coroutine[Any, Any, T]) -> _Outcome[T]:
    """A task would raise `SystemExit` or `KeyboardInterrupt` out of the loop, and not to its awaiter."""
    try:
        return await work, None
    except BaseException as error:
        return None, error


def _fail_as_closed(future: Future[Any]) -> None:
    with suppress(InvalidStateError):
        future.set_exception(build_closed_error())
