"""Handles Ctrl-C, SIGTERM and SIGHUP while a batch runs.

The first signal lets the steps in flight finish. A second signal stops the command without waiting for them.
"""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gatewright.cli.exit_status import SIGNAL_OFFSET
from gatewright.cli.rendering.output import get_console, print_note
from gatewright.output_streams import discard_output, get_disconnected_descriptors
from gatewright.signal_handlers import (
    DUPLICATE_SIGTERM_SECONDS,
    HANGUP_SIGNALS,
    STOP_SIGNALS,
    get_handler,
    is_duplicate_signal,
    is_main_thread,
)
lazy from gatewright.engine.batch.batch import Batch

INTERRUPTED_MESSAGE = "Interrupted. Finished steps are saved."
_STOPPING_MESSAGE = "Stopping when the steps in flight have finished. Press Ctrl-C again to stop immediately."
_FORCED_EXIT_DELAY_SECONDS = 3
"""The time to release the runs after a second signal. A step that blocks the store or the event loop prevents that."""

_is_forced_exit_enabled = False


class SignalInterrupt(KeyboardInterrupt):
    """Records that a signal stopped a batch. `exit_status` is 0 until a signal arrives."""

    def __init__(self) -> None:
        self.exit_status = 0


def enable_forced_exit() -> None:
    """Allow a second signal to end the process. A program that calls `main` and then continues must not enable it."""
    global _is_forced_exit_enabled
    _is_forced_exit_enabled = True


@contextmanager
def interrupt_on_signal(batch: Batch[Any]) -> Iterator[SignalInterrupt]:
    """Interrupt `batch` at the first signal, and raise the yielded `SignalInterrupt` at the second."""
    interrupt = SignalInterrupt()
    first_signal_time = 0.0

    def handle_signal(signal_number: int, _: object) -> None:
        nonlocal first_signal_time
        if signal_number in HANGUP_SIGNALS:
            discard_output(get_disconnected_descriptors())  # A step in flight may still print.
        if not interrupt.exit_status:
            interrupt.exit_status = SIGNAL_OFFSET + signal_number
            first_signal_time = time.monotonic()
            batch.interrupt()
            _schedule_stopping_message(signal_number)
        elif not is_duplicate_signal(signal_number, first_signal_time):
            _schedule_forced_exit(interrupt.exit_status)
            raise interrupt

    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in _get_signals_to_handle()
    }
    try:
        yield interrupt
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


def _get_signals_to_handle() -> list[int]:
    if not is_main_thread():
        return []
    # `nohup` ignores SIGHUP so that the command outlives its terminal.
    ignored_signals = [hangup for hangup in HANGUP_SIGNALS if get_handler(hangup) is signal.SIG_IGN]
    return [signal_number for signal_number in STOP_SIGNALS if signal_number not in ignored_signals]


def _schedule_stopping_message(signal_number: int) -> None:
    """Print from another thread, because the signal handler may have interrupted a write to the same stream."""
    # After this delay, a SIGTERM that is sent in response to the message counts as a second signal.
    delay_seconds = DUPLICATE_SIGTERM_SECONDS if signal_number == signal.SIGTERM else 0
    threading.Timer(delay_seconds, _print_stopping_message).start()


def _print_stopping_message() -> None:
    with suppress(OSError):  # The same signal may have ended the process that reads standard error.
        print_note(_STOPPING_MESSAGE, style="yellow")


def _schedule_forced_exit(exit_status: int) -> None:
    if _is_forced_exit_enabled:
        timer = threading.Timer(_FORCED_EXIT_DELAY_SECONDS, _exit_process, (exit_status,))
        timer.daemon = True
        timer.start()


def _exit_process(exit_status: int) -> None:
    """Exit without cleanup. The store recovers from this as it does from a crash."""
    try:
        get_console(stderr=True).show_cursor()
        print_note(INTERRUPTED_MESSAGE)
    finally:
        os._exit(exit_status)
