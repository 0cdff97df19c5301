"""Controls when the program's signal handlers run, and where their exceptions are raised.

Python runs a handler between any two instructions of the main thread. An exception raised there can leak a lock or
lose an event loop's callback. While Gatewright works on the main thread, it therefore wraps the installed handlers.
"""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import wraps
from operator import attrgetter
from types import FrameType
from typing import Any, Self

type Handler = Callable[[int, FrameType | None], object]


def _get_signals(*names: str) -> tuple[int, ...]:
    """Return the numbers of the signals in `names` that this platform has."""
    return tuple(getattr(signal, name) for name in names if hasattr(signal, name))


HANGUP_SIGNALS = _get_signals("SIGHUP")
"""Closing a terminal sends SIGHUP from both the shell and the kernel, so a repeated SIGHUP never forces a stop."""
TERMINATION_SIGNALS = (signal.SIGTERM, *HANGUP_SIGNALS)
STOP_SIGNALS = (signal.SIGINT, *TERMINATION_SIGNALS)
DUPLICATE_SIGTERM_SECONDS = 0.05
"""`timeout` sends SIGTERM to its child and then to the process group. Within this time, the two count as one."""
_WRAPPED_SIGNALS = STOP_SIGNALS + _get_signals("SIGALRM", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGVTALRM", "SIGXCPU")

_scopes: dict[SignalScope, None] = {}
"""The active scopes, in order of entry."""
_postponed_calls: dict[int, Callable[[], object]] | None = None
"""The handler calls to make at the end of the critical section, by signal number. None outside such a section."""
_signals_to_unwrap: set[int] = set()
_main_thread_id = threading.main_thread().ident
_spans_user_code = attrgetter("spans_user_code")


def is_main_thread() -> bool:
    return threading.get_ident() == _main_thread_id


def is_duplicate_signal(signal_number: int, first_signal_time: float) -> bool:
    """Return whether a repeated signal belongs to the stop that began at `first_signal_time` (monotonic seconds)."""
    is_recent = time.monotonic() - first_signal_time < DUPLICATE_SIGTERM_SECONDS
    return signal_number in HANGUP_SIGNALS or (signal_number == signal.SIGTERM and is_recent)


class SignalScope:
    """A context manager that observes each handler call and may defer its exception. Only on the main thread."""

    spans_user_code = False
    """Whether the program may install a handler while this is the only active scope."""

    def before_handler(self, signal_number: int) -> None:
        """Observe a signal whose handler is about to run."""

    def after_handler(self, error: BaseException | None, *, is_deferred: bool) -> bool:
        """Return True to defer `error`, which the handler raised. `is_deferred` is True if a later scope defers it."""
        return False

    def __enter__(self) -> Self:
        if is_main_thread():
            _wrap_handlers()
            _scopes[self] = None
        return self

    def __exit__(self, *_: object) -> None:
        if self in _scopes:
            del _scopes[self]
            _unwrap_handlers()


def get_active_scopes() -> list[SignalScope]:
    return list(_scopes)


class CriticalSection[T]:
    """Enters and exits `manager` with the signal handlers postponed, so that they cannot interrupt its cleanup.

    A second SIGINT or SIGTERM is not postponed, so a section that blocks can still be interrupted.
    """

    def __init__(self, manager: AbstractContextManager[T]) -> None:
        self._manager = manager
        self._is_outermost = False

    def __enter__(self) -> T:
        global _postponed_calls
        if _postponed_calls is None and is_main_thread():
            if all(map(_spans_user_code, _scopes)):  # Any other scope has wrapped them.
                _wrap_handlers()
            self._is_outermost = True
            _postponed_calls = {}
        try:
            return self._manager.__enter__()
        except BaseException:
            self._resume_handlers()
            raise

    def __exit__(self, *exception: Any) -> bool | None:
        try:
            return self._manager.__exit__(*exception)
        finally:
            self._resume_handlers()

    def _resume_handlers(self) -> None:
        global _postponed_calls
        if self._is_outermost:
            calls, _postponed_calls = _postponed_calls, None
            _unwrap_handlers()
            if calls:
                _call_all(calls)


def postpone_handlers[**P, T](
    create_manager: Callable[P, AbstractContextManager[T]],
) -> Callable[P, CriticalSection[T]]:
    """Decorate a function that returns a context manager, so that its `with` block is a `CriticalSection`."""

    @wraps(create_manager)
    def create_section(*arguments: P.args, **options: P.kwargs) -> CriticalSection[T]:
        return CriticalSection(create_manager(*arguments, **options))

    return create_section


def run_postponed_handlers() -> None:
    """Call this while a critical section waits, at a point where an exception is safe."""
    if _postponed_calls and is_main_thread():
        _call_all(_postponed_calls)


def _call_all(calls: dict[int, Callable[[], object]]) -> None:
    """Empty `calls` and make each call, even if another raises."""
    with ExitStack() as stack:
        while calls:
            stack.callback(calls.popitem()[1])


class _HandlerWrapper:
    """Behaves as `handler` does when no scope or critical section is active, so a program may save and restore it."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        calls = _postponed_calls
        if calls is None or (signal_number in calls and signal_number in (signal.SIGINT, signal.SIGTERM)):
            self._call_handler(signal_number, frame)
        else:
            calls[signal_number] = lambda: self._call_handler(signal_number, frame)

    def _call_handler(self, signal_number: int, frame: FrameType | None) -> None:
        scopes = list(reversed(_scopes))
        for scope in scopes:
            scope.before_handler(signal_number)
        try:
            self.handler(signal_number, frame)
        except BaseException as error:
            is_deferred = False
            for scope in scopes:
                is_deferred |= scope.after_handler(error, is_deferred=is_deferred)
            if not is_deferred:
                raise
        else:
            for scope in scopes:
                scope.after_handler(None, is_deferred=False)


def get_handler(signal_number: int) -> object:
    """Return what `signal.getsignal` would return if no handler were wrapped."""
    handler = signal.getsignal(signal_number)
    return handler.handler if isinstance(handler, _HandlerWrapper) else handler


def _wrap_handlers() -> None:
    for signal_number in _WRAPPED_SIGNALS:
        handler = signal.getsignal(signal_number)
        if callable(handler):
            _signals_to_unwrap.add(signal_number)
            if not isinstance(handler, _HandlerWrapper):
                signal.signal(signal_number, _HandlerWrapper(handler))


def _unwrap_handlers() -> None:
    if not _scopes and _postponed_calls is None:
        while _signals_to_unwrap:
            signal_number = _signals_to_unwrap.pop()
            if isinstance(wrapper := signal.getsignal(signal_number), _HandlerWrapper):
                signal.signal(signal_number, wrapper.handler)


def _reset_after_fork() -> None:
    """A child process never reaches the end of its parent's scopes."""
    global _main_thread_id, _postponed_calls
    _main_thread_id, _postponed_calls = threading.get_ident(), None
    _scopes.clear()
    _unwrap_handlers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
