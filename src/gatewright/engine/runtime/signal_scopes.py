"""Turns an exception from a signal handler into a graceful stop: record the steps in flight, then raise it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress

from gatewright.engine.execution.interrupts import CancellationToken
from gatewright.graph.injection import enclosing_runs
from gatewright.signal_handlers import HANGUP_SIGNALS, STOP_SIGNALS, SignalScope, get_active_scopes

POLL_INTERVAL_SECONDS = 0.005


class _DeferringScope(SignalScope, ABC):
    error: BaseException | None = None
    """The deferred exception."""

    @abstractmethod
    def is_busy(self) -> bool:
        """Return whether the work that this scope covers is still in flight."""


class CallScope(_DeferringScope):
    """Active during one blocking or awaited call.

    The first exception from a handler interrupts `token`, the second cancels the call, and the third is not deferred.
    With no `token`, or one that is already interrupted, the first exception cancels the call.
    """

    is_forced = False
    """Whether the call is to be cancelled without waiting for the steps in flight."""
    is_finished = False
    is_error_raised = False
    """Whether another scope raises `error`, so that this call is only cancelled."""
    expects_cancellation = False
    """Whether a stop signal has arrived, so that the caller's next cancellation is taken as its result."""
    is_caller_cancelled = False
    _may_force = False
    _is_hangup = False

    def __init__(
        self,
        token: CancellationToken | None,
        interrupt: Callable[[CancellationToken], None],
        on_forced: Callable[[], None] = lambda: None,
        caller: asyncio.Task[object] | None = None,
    ) -> None:
        self._token = token
        self._interrupt = interrupt
        self._on_forced = on_forced
        self.caller = caller
        self._cancellation_count = 0

    def is_busy(self) -> bool:
        return not self.is_finished

    def before_handler(self, signal_number: int) -> None:
        # Read now, because the handler itself may interrupt the token, as `engine.close` does.
        is_stopping = self._token is None or self._token.is_interrupted
        self._is_hangup = signal_number in HANGUP_SIGNALS
        self._may_force = is_stopping and not self._is_hangup
        self.expects_cancellation |= signal_number in STOP_SIGNALS and not is_stopping
        self._cancellation_count = self.caller.cancelling() if self.caller else 0

    def after_handler(self, error: BaseException | None, *, is_deferred: bool) -> bool:
        if error is None:
            # The SIGINT handler of `asyncio.run` cancels a task. Steps can start before that task next runs.
            if self._token and self.caller and self.caller.cancelling() > self._cancellation_count:
                self.is_caller_cancelled = True
                self._interrupt(self._token)
            return False
        if self.is_forced:
            return self._is_hangup
        may_force = self._may_force  # Read first: a signal that arrives after the interrupt would overwrite it.
        self.error = error
        if self._token:
            self._interrupt(self._token)
        if may_force:
            self.is_forced = True
            self._on_forced()
        return True

    async def raise_deferred_error(self) -> None:
        """Raise `error` in the awaiting task.

        `SystemExit` and `KeyboardInterrupt` end the event loop. So they wait for every other call to be recorded, and
        only one of the calls that deferred them raises them. The others are cancelled.
        """
        assert self.error is not None
        if isinstance(self.error, Exception):
            raise self.error
        while not (self.is_forced or self.is_error_raised) and any(map(_is_draining, get_active_scopes())):
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
        if self.is_error_raised:
            raise asyncio.CancelledError
        for scope in get_active_scopes():
            if isinstance(scope, CallScope) and scope.error is self.error:
                scope.is_error_raised = True
        raise self.error


class EngineScope(_DeferringScope):
    """Active during `async with engine`, for the runs that nobody awaits: those of a stream or of `watch`.

    If a handler raises while such runs are in flight, they are interrupted and the `async with` block is cancelled.
    `__aexit__` then raises `error`. It also raises an exit that was deferred by calls in other tasks, as under
    `asyncio.gather`, because raising it there would end the event loop before the block has closed the engine.
    """

    spans_user_code = True

    def __init__(self, is_busy: Callable[[], bool], interrupt: Callable[[], None]) -> None:
        self._is_busy = is_busy
        self._interrupt = interrupt
        # Inside a step, the scope of the enclosing run applies, and the step is in flight.
        self._owner = None if enclosing_runs.get() else asyncio.current_task()
        self._has_cancelled_owner = False

    def is_busy(self) -> bool:
        return self._is_busy()

    def after_handler(self, error: BaseException | None, *, is_deferred: bool) -> bool:
        if error is None or (is_deferred and isinstance(error, Exception)):
            return False
        owner = self._owner
        calls = [scope for scope in get_active_scopes() if isinstance(scope, CallScope) and scope.error is error]
        is_raised_in_owner = any(call.caller in (None, owner) for call in calls)
        if owner and not (is_raised_in_owner or owner.done() or self._has_cancelled_owner) and self.is_busy():
            for call in calls:
                call.is_error_raised = call.expects_cancellation = True
            self._has_cancelled_owner = owner.cancel()
            owner.get_loop().call_soon_threadsafe(lambda: None)  # Wakes a loop that is blocked in `select`.
        elif not is_deferred:
            return False
        self.error = error
        self._interrupt()
        return True

    def raise_deferred_error(self) -> None:
        if self._owner and self._has_cancelled_owner and self.error:
            self._owner.uncancel()
            raise self.error from None


def _is_draining(scope: SignalScope) -> bool:
    return isinstance(scope, _DeferringScope) and scope.error is not None and scope.is_busy()
