"""The console resumes its interrupted runs after a restart."""

import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

import gatewright as gw
from gatewright.console import create_app
from tests.console.helpers import AUTH_HEADERS, TOKEN, create_client, wait_for_status
from tests.distributed import flows
from tests.distributed.cluster import COMMAND
from tests.distributed.flows import build_jobs
from tests.helpers import wait_until


@contextmanager
def start_console():
    command = [COMMAND, "console", f"{flows.__file__}:doubling", "--port", "0", "--db", "store.db"]
    environment = os.environ | {"GATEWRIGHT_CONSOLE_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            with create_client(process.stdout.readline().strip(), headers=AUTH_HEADERS) as client:
                yield process, client
        finally:
            process.kill()


def read_visited_nodes():
    return Path("visits").read_text().split()[::2]


def is_listening(client):
    with suppress(ConnectionError), socket.create_connection((client.base_url.host, client.base_url.port)):
        return True
    return False


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("visits").touch()


@pytest.mark.parametrize(
    ("signal_number", "exit_status", "prepare_count"), [(signal.SIGTERM, 0, 1), (signal.SIGKILL, -9, 2)]
)
def test_started_run_resumes_after_restart(signal_number, exit_status, prepare_count):
    Path("hold-prepare").touch()
    with start_console() as (process, client):
        client.post("/api/graphs/doubling/runs", json={"input": {"number": 4}})
        wait_until(lambda: read_visited_nodes() == ["prepare"], description="the first step to start")
        process.send_signal(signal_number)
        wait_until(lambda: not is_listening(client), description="the server to stop")
        Path("hold-prepare").unlink()
        assert process.wait(60) == exit_status
    with gw.Engine("store.db") as engine:
        create_app(engine, token=TOKEN, graphs=[flows.doubling])
        wait_for_status(engine, "doubling-4", "done")
        assert engine.get("doubling-4").output == 8
    assert read_visited_nodes() == ["prepare"] * prepare_count + ["double"]


def test_startup_resumes_only_decided_rows_of_interrupted_batch():
    with gw.Engine("store.db") as engine:
        engine.run_many(flows.approved, build_jobs(2))
        engine.accept(engine.reviews(run="approved-0")[0].id)
        with closing(sqlite3.connect("store.db", autocommit=True)) as connection:
            connection.execute("UPDATE gw_runs SET status = 'running', owner = ?, wake_at = NULL", ("0" * 16,))
        create_app(engine, token=TOKEN, graphs=[flows.approved])
        wait_for_status(engine, "approved-0", "done")
    with gw.Engine("store.db") as engine:
        assert engine.get("approved-1").status == "running"
