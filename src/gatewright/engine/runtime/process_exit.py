"""Delays the default action of SIGTERM and SIGHUP until the steps in flight are recorded.

The process still ends by the signal. A signal that the program handles or ignores, as under `nohup`, is left alone.
"""

import os
import signal
import threading
import time
from typing import NoReturn, Protocol
from weakref import WeakSet

from gatewright.engine.runtime.signal_scopes import POLL_INTERVAL_SECONDS
from gatewright.graph.injection import enclosing_runs
from gatewright.output_streams import discard_output, get_disconnected_descriptors
from gatewright.signal_handlers import TERMINATION_SIGNALS, get_handler, is_duplicate_signal, is_main_thread


class Drainable(Protocol):
    def interrupt_top_level_work(self) -> None: ...

    def is_busy(self) -> bool: ...


_engines: WeakSet[Drainable] = WeakSet()
_first_signal_time: float | None = None
"""Set once the process is terminating."""


def register_engine(engine: Drainable) -> None:
    _engines.add(engine)
    if is_main_thread():
        for signal_number in TERMINATION_SIGNALS:
            if get_handler(signal_number) is signal.SIG_DFL:
                signal.signal(signal_number, _handle_signal)


def unregister_engine(engine: Drainable) -> None:
    """Off the main thread the handler stays installed. With no engine it performs the default action at once."""
    _engines.discard(engine)
    if not _engines and _first_signal_time is None and is_main_thread():
        _restore_default_actions()


def is_terminating() -> bool:
    return _first_signal_time is not None


def must_await_termination() -> bool:
    """Return whether the calling code must wait for the process to end, and not act on an interrupted result."""
    return is_terminating() and is_main_thread() and not enclosing_runs.get()


def _handle_signal(signal_number: int, _: object) -> None:
    global _first_signal_time
    is_repeated = is_terminating()
    is_forced = _first_signal_time is not None and not is_duplicate_signal(signal_number, _first_signal_time)
    if not is_repeated:
        _first_signal_time = time.monotonic()
        discard_output(get_disconnected_descriptors())  # A step in flight may still print.
        for engine in _engines.copy():
            engine.interrupt_top_level_work()
    if not _is_any_engine_busy() or is_forced:
        _terminate(signal_number)
    if not is_repeated:
        threading.Thread(target=_signal_when_idle, args=(signal_number,), name="gatewright-drain", daemon=True).start()


def _is_any_engine_busy() -> bool:
    return any(engine.is_busy() for engine in _engines.copy())


def _signal_when_idle(signal_number: int) -> None:
    """Only the main thread may restore the default action, so send the signal again for `_handle_signal` to do it."""
    while get_handler(signal_number) is _handle_signal or _is_any_engine_busy():
        if not _is_any_engine_busy():
            os.kill(os.getpid(), signal_number)
        time.sleep(POLL_INTERVAL_SECONDS)
    os._exit(128 + signal_number)  # The program has installed another handler since the signal arrived.


def _terminate(signal_number: int) -> NoReturn:
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
    os._exit(128 + signal_number)  # The default action does not end process 1 of a container.


def _restore_default_actions() -> None:
    for signal_number in TERMINATION_SIGNALS:
        if get_handler(signal_number) is _handle_signal:
            signal.signal(signal_number, signal.SIG_DFL)


def _reset_after_fork() -> None:
    global _first_signal_time
    _first_signal_time = None
    _engines.clear()
    _restore_default_actions()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
