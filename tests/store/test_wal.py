"""SQLite's write-ahead log: recovery, and syncing it to the disk."""

import errno
import fcntl
import os
import sqlite3
import subprocess
import sys

import pytest

import gatewright as gw
from tests.engine.factories import Ticket, build_chain
from tests.store.factories import execute_sql

WRITER_SCRIPT = """
import os, sys
import gatewright as gw
from tests.store.test_wal import Ticket, graph

store_path, name, run_count = sys.argv[1], sys.argv[2], int(sys.argv[3])
engine = gw.Engine(store_path)
print(flush=True)
sys.stdin.read()
for n in range(run_count):
    assert engine.run(graph, Ticket(n=n), f"{name}-{n}").status == "done"
os._exit(0)  # Like a kill, this leaves the log for the next process to recover.
"""


def increment(ticket: Ticket) -> Ticket:
    return Ticket(n=ticket.n + 1)


graph = build_chain(gw.node(increment), gw.node(increment, name="again"), output=Ticket)


def run_writers(store_path, names, run_count):
    commands = [[sys.executable, "-c", WRITER_SCRIPT, store_path, name, str(run_count)] for name in names]
    writers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for command in commands]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait() == 0


def load_results(store_path):
    """Return the output and the step increment of each run, after checking the file's integrity."""
    assert execute_sql(store_path, "SELECT * FROM pragma_integrity_check") == [("ok",)]
    with gw.Engine(store_path) as engine:
        return {run.id: (run.output["n"], len(engine.steps(run))) for run in engine.runs()}


@pytest.mark.parametrize("run_count", [1, 10, 100])
def test_commits_of_concurrent_processes_survive_their_abrupt_exit(tmp_path, run_count):
    store_path = tmp_path / "store.db"
    run_writers(store_path, "abc", run_count)
    assert load_results(store_path) == {f"{name}-{n}": (n + 2, 2) for name in "abc" for n in range(run_count)}


@pytest.fixture
def full_sync(monkeypatch):
    """Emulate the F_FULLFSYNC of macOS. Return the list of syncs, and a list of error numbers for it to raise."""
    syncs, error_numbers = [], []

    def call_fcntl(descriptor, command):
        if error_numbers:
            raise OSError(error_numbers[0], os.strerror(error_numbers[0]))
        syncs.append((command, os.fstat(descriptor).st_ino))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", call_fcntl)
    monkeypatch.setattr(os, "fdatasync", lambda _: syncs.append("fsync"), raising=False)
    return syncs, error_numbers


def test_log_is_synced_with_f_fullfsync_where_the_platform_has_it(tmp_path, full_sync):
    syncs, _ = full_sync
    with gw.Engine(tmp_path / "store.db") as engine:
        engine.run(graph, Ticket(n=1))
        assert syncs == [(51, (tmp_path / "store.db-wal").stat().st_ino)]


def test_file_system_without_f_fullfsync_gets_fsync(tmp_path, full_sync):
    syncs, error_numbers = full_sync
    error_numbers.append(errno.ENOTSUP)
    with gw.Engine(tmp_path / "store.db") as engine:
        assert engine.run(graph, Ticket(n=1)).status == "done"
        assert syncs == ["fsync"]


def test_io_error_from_f_fullfsync_is_a_store_error(tmp_path, full_sync):
    _, error_numbers = full_sync
    error_numbers.append(errno.EIO)
    with (
        gw.Engine(tmp_path / "store.db") as engine,
        pytest.raises(gw.StoreError, match=os.strerror(errno.EIO)) as error,
    ):
        engine.run(graph, Ticket(n=1))
    assert error.value.code == "store_io_error"


def test_sqlite_commits_and_checkpoints_use_f_fullfsync(tmp_path):
    settings = []

    @gw.effect
    def read_settings(ticket: Ticket, tx: gw.Tx) -> None:
        settings.extend(tx.execute(f"PRAGMA {name}").fetchone()[0] for name in ("fullfsync", "checkpoint_fullfsync"))

    with gw.Engine(tmp_path / "store.db") as engine:
        engine.run(build_chain(read_settings), Ticket(n=1))
    assert settings == [1, 1]


def test_store_registers_no_process_wide_sqlite_adapter(tmp_path):
    with gw.Engine(tmp_path / "store.db"):
        assert (type(None), sqlite3.PrepareProtocol) not in sqlite3.adapters
