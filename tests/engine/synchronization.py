"""Lets a step stay in flight until a signal has been handled, or until its engine has begun to close."""

import os
import queue
import signal
import threading
import time

import gatewright as gw
from tests.engine.factories import build_chain, split
from tests.helpers import wait_until

MARKER_SIGNAL = signal.SIGVTALRM
"""Python calls pending handlers in order of signal number, and this number is above all others that the tests send."""

_handled_markers = queue.SimpleQueue()


def install_marker_handler():
    signal.signal(MARKER_SIGNAL, lambda *_: _handled_markers.put(None))


def install_raising_handler(error_type, signal_number=signal.SIGUSR1):
    """Make a signal raise `error_type`, and return its number. `KeyboardInterrupt` uses Python's SIGINT handler."""
    if error_type is KeyboardInterrupt:
        return signal.SIGINT

    def raise_error(*_):
        raise error_type

    signal.signal(signal_number, raise_error)
    return signal_number


def send_signal(signal_number):
    signal.pthread_kill(threading.main_thread().ident, signal_number)


def send_signal_and_wait(signal_number):
    """Signal this process, and return once the handler has finished. Call `install_marker_handler` beforehand."""
    os.kill(os.getpid(), signal_number)
    send_signal(MARKER_SIGNAL)
    _handled_markers.get(timeout=60)


class CloseObserver:
    """Detects that `engine` has begun to close, through a partly consumed batch, which closing interrupts.

    The only row of that batch is invalid, so it adds no run to the store.
    """

    GRACE_SECONDS = 0.02
    """Closing interrupts the calls in progress one after another, and may reach this batch first."""

    def __init__(self, engine):
        self._batch = engine.stream(build_chain(split, name="close_observer"), [gw.BadInput("Not a run.")])
        self._results = iter(self._batch)
        next(self._results)

    def wait(self):
        wait_until(lambda: self._batch.is_interrupted, description="the engine to begin closing")
        time.sleep(self.GRACE_SECONDS)
