import signal

import pytest

import gatewright as gw
from tests.engine.factories import NO_WAIT
from tests.engine.synchronization import MARKER_SIGNAL, install_marker_handler


@pytest.fixture
def engine(db):
    with gw.Engine(db, retry=NO_WAIT) as engine:
        yield engine


@pytest.fixture
def store_path(tmp_path):
    """The path of a SQLite store, for a test that does not depend on the backend."""
    return tmp_path / "store.db"


@pytest.fixture(params=["no_store", "sqlite"])
def optional_store_path(request, store_path):
    """The test runs once with None, for an engine that persists nothing, and once with a SQLite store."""
    return store_path if request.param == "sqlite" else None


@pytest.fixture
def isolated_signal_handlers():
    """Enable `send_signal_and_wait`, and restore the signal handlers after the test."""
    signal_numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM, signal.SIGUSR1, MARKER_SIGNAL)
    handlers = {signal_number: signal.getsignal(signal_number) for signal_number in signal_numbers}
    install_marker_handler()
    yield
    for signal_number, handler in handlers.items():
        signal.signal(signal_number, handler)
