"""A stop signal lets the replies in flight be recorded and prevents later effects, for every way to call an engine."""

import signal
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

import gatewright as gw
from tests.engine import stopping
from tests.engine.stopping import BATCH_CALLS, SINGLE_RUN_CALLS, assert_stopped_gracefully, open_engine
from tests.engine.synchronization import install_raising_handler
from tests.helpers import wait_until

pytestmark = pytest.mark.usefixtures("isolated_signal_handlers")

SIGNALS_AND_ERRORS = [
    (signal.SIGINT, KeyboardInterrupt),
    (signal.SIGTERM, SystemExit),
    (signal.SIGALRM, TimeoutError),
]
PRINTING_SCRIPT = """
import os, signal, time
from typing import NewType
import gatewright as gw

Number = NewType("Number", int)

@gw.effect
def send(number: Number) -> None:
    print("started", flush=True)
    while not os.path.samestat(os.fstat(1), os.stat(os.devnull)):
        time.sleep(0.01)
    print("sent", flush=True)

graph = gw.Graph("printing", input=Number)
graph.chain(gw.START, send, gw.END)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
gw.Engine("store.db").run(graph, 1)
"""


def run_script(directory, *arguments):
    command = [sys.executable, "-m", stopping.__name__, directory, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("signal_number", "error_type"), SIGNALS_AND_ERRORS)
@pytest.mark.parametrize("call_name", [*BATCH_CALLS, *SINGLE_RUN_CALLS])
def test_exception_from_a_handler_is_raised_after_replies_are_recorded(tmp_path, call_name, signal_number, error_type):
    run_count = 3 if call_name in BATCH_CALLS else 1
    with open_engine(tmp_path, [signal_number], run_count) as engine:
        install_raising_handler(error_type, signal_number)
        handler = signal.getsignal(signal_number)
        with pytest.raises(error_type):
            (BATCH_CALLS | SINGLE_RUN_CALLS)[call_name](engine)
        assert signal.getsignal(signal_number) is handler
        assert_stopped_gracefully(tmp_path, run_count)


@pytest.mark.parametrize(("signal_number", "error_type"), SIGNALS_AND_ERRORS[:2])
def test_exit_in_a_task_group_waits_for_every_run(tmp_path, signal_number, error_type):
    install_raising_handler(error_type, signal_number)
    with pytest.raises(error_type):
        stopping.wrap_in_async_with(stopping.run_in_task_group)(open_engine(tmp_path, [signal_number]))
    assert_stopped_gracefully(tmp_path)


@pytest.mark.parametrize("call_name", ["run_many", "stream", "watch", "arun_many", "async watch"])
def test_repeated_sighup_does_not_force_the_stop(tmp_path, call_name):
    install_raising_handler(SystemExit, signal.SIGHUP)
    with pytest.raises(SystemExit):
        BATCH_CALLS[call_name](open_engine(tmp_path, [signal.SIGHUP] * 2))
    assert_stopped_gracefully(tmp_path)


@pytest.mark.parametrize(
    ("call_name", "signal_names"),
    [
        ("run_many", ["SIGTERM"]),
        ("stream", ["SIGHUP", "SIGHUP"]),
        ("watch", ["SIGTERM"]),
        ("gather", ["SIGHUP"]),
        ("async watch", ["SIGTERM"]),
    ],
)
def test_script_without_a_handler_ends_by_the_signal_after_replies_are_recorded(tmp_path, call_name, signal_names):
    process = run_script(tmp_path, call_name, *signal_names)
    assert process.returncode == -signal.Signals[signal_names[0]]
    assert process.stdout == process.stderr == ""
    assert_stopped_gracefully(tmp_path)


def test_repeated_sigterm_ends_script_without_waiting_for_replies(tmp_path):
    assert run_script(tmp_path, "run_many", *["SIGTERM"] * 20).returncode == -signal.SIGTERM
    with open_engine(tmp_path) as engine:
        assert "running" in engine.counts().runs


def test_script_whose_terminal_closes_records_an_effect_that_prints(tmp_path):
    terminal = pexpect.spawn(sys.executable, ["-c", PRINTING_SCRIPT], cwd=tmp_path, timeout=60)
    terminal.expect("started")
    terminal.ptyproc.fileobj.close()
    wait_until(lambda: not terminal.isalive(), description="the script to exit")
    assert terminal.signalstatus == signal.SIGHUP
    with gw.Engine(tmp_path / "store.db") as engine:
        assert engine.counts().runs == {"done": 1}


def test_engine_installs_no_handler_for_an_ignored_signal():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with gw.Engine(None):
        assert signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
