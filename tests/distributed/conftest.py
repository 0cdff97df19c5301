import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from gatewright import distributed
from tests.distributed import flows

COMMAND = Path(sys.executable).with_name("gatewright")


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (met := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.03)
    return met


def jobs(count, size=0):
    return [flows.Job(number=number, size=size) for number in range(count)]


class Site:
    """One store, an engine that hands out its runs, and worker processes."""

    def __init__(self, db, address, cleanup):
        self.db, self.address, self._cleanup = db, address, cleanup
        self.engine = cleanup.enter_context(distributed.Engine(db, temporal=address))
        self.sql("CREATE TABLE saved (value BIGINT, pid BIGINT)")
        Path("visits").touch()

    def sql(self, statement):
        with self.engine.database.row_transaction() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def workers(self, count, *graphs, file=flows.__file__, options=()):
        targets = [f"{file}:{graph}" for graph in graphs]
        command = [COMMAND, "worker", *targets, "--db", self.db, "--temporal", self.address, *options]
        started = []
        for _ in range(count):
            log = Path(f"worker-{os.urandom(4).hex()}.log").resolve()
            with log.open("w") as output:
                process = subprocess.Popen(command, stdout=output, stderr=output)
            process.log = log
            self._cleanup.callback(_end, process)
            started.append(process)
        until(lambda: all("Serving" in one.log.read_text() or one.poll() is not None for one in started))
        assert all(one.poll() is None for one in started)
        return started

    def visits(self, name):
        lines = [line.split() for line in Path("visits").read_text().splitlines()]
        return [int(pid) for place, pid in lines if place == name]

    def saved(self):
        return [value for (value,) in self.sql("SELECT value FROM saved ORDER BY 1")]

    def reaches(self, run, status):
        until(lambda: self.engine.get(run).status == status)
        return self.engine.get(run)


def _end(process):
    process.kill()
    process.wait()
    print(said := process.log.read_text())
    assert "Traceback" not in said


@pytest.fixture
def new_site(tmp_path, monkeypatch, postgres, temporal):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or every worker compiles the SDKs anew.
    with ExitStack() as cleanup:
        yield lambda db=None: Site(db or postgres.create_store(), temporal.address, cleanup)


@pytest.fixture
def site(new_site):
    return new_site()
