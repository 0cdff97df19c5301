"""What a SQLite store has synced to disk at each point, and so what would survive a power failure."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import threading
from contextlib import aclosing, closing

import pytest

import gatewright as gw
from tests.engine.crashing import everything, open_logging_engine
from tests.engine.factories import Ticket, build_chain, build_tickets, get_ticket_number, split


class DiskSnapshot:
    """Replaces `os.fdatasync`, and keeps a copy of the store as of the latest call."""

    def __init__(self, store_path):
        self.sync_count = 0
        self._store_path = store_path
        self._directory = store_path.parent / "snapshot"

    def sync(self, descriptor):
        wal_path = f"{self._store_path}-wal"
        assert os.path.samestat(os.fstat(descriptor), os.stat(wal_path))
        shutil.rmtree(self._directory, ignore_errors=True)
        self._directory.mkdir()
        # A subprocess copies the files, because closing them here would release this process's POSIX locks.
        subprocess.run(["cp", self._store_path, wal_path, self._directory], check=True)
        self.sync_count += 1

    def fetch_column(self, query):
        with closing(sqlite3.connect(self._directory / self._store_path.name)) as connection:
            return [row[0] for row in connection.execute(query)]


@pytest.fixture
def disk(store_path, monkeypatch):
    snapshot = DiskSnapshot(store_path)
    monkeypatch.setattr(os, "fdatasync", snapshot.sync, raising=False)
    return snapshot


def test_batch_yields_only_synced_results_and_groups_its_syncs(store_path, disk):
    @gw.node
    async def copy(ticket: Ticket) -> Ticket:
        return ticket

    with gw.Engine(store_path) as engine:
        for run in engine.stream(build_chain(copy), build_tickets(100)):
            assert run.id in disk.fetch_column("SELECT id FROM gw_runs WHERE status = 'done'")
    assert 1 <= disk.sync_count <= 10


def test_arun_syncs_result_that_batch_has_not_yielded(store_path, disk):
    first_result_yielded = asyncio.Event()

    @gw.node
    async def copy(ticket: Ticket) -> Ticket:
        if ticket.n:
            await first_result_yielded.wait()
        return ticket

    async def main():
        async with gw.Engine(store_path) as engine, aclosing(aiter(engine.stream(graph, build_tickets(2)))) as runs:
            await anext(runs)
            first_result_yielded.set()
            while engine.get("1").status != "done":
                await asyncio.sleep(0.01)
            await engine.arun(graph, Ticket(n=1))
            return disk.fetch_column("SELECT status FROM gw_runs")

    graph = build_chain(copy, id=get_ticket_number)
    assert asyncio.run(main()) == ["done", "done"]


def test_cancelling_batch_during_sync_cancels_its_steps(store_path, monkeypatch):
    sync_started, may_finish_sync, finished_rows = threading.Event(), threading.Event(), []

    def block_sync(_):
        sync_started.set()
        may_finish_sync.wait(30)

    @gw.node
    async def sleep(ticket: Ticket) -> Ticket:
        await asyncio.sleep(5 * ticket.n)
        finished_rows.append(ticket.n)
        return ticket

    async def main():
        async with gw.Engine(store_path) as engine:
            task = asyncio.create_task(engine.arun_many(build_chain(sleep), build_tickets(3)))
            await asyncio.to_thread(sync_started.wait, 30)
            task.cancel()
            await asyncio.wait([task])
            may_finish_sync.set()

    monkeypatch.setattr(os, "fdatasync", block_sync, raising=False)
    asyncio.run(main())
    assert finished_rows == [0]


def test_calls_effects_reviews_and_results_are_synced_but_plain_steps_are_not(tmp_path, store_path, disk):
    sync_counts = {}

    def fetch_last_entry():
        return disk.fetch_column("SELECT kind || ' ' || place FROM gw_journal ORDER BY id")[-1]

    def check_disk(fault_point, step_path):
        sync_counts[fault_point, step_path] = disk.sync_count
        if fault_point == "request_recorded":
            assert disk.fetch_column("SELECT place FROM gw_calls WHERE ended IS NULL") == [step_path]
            assert "split#1" in disk.fetch_column("SELECT place FROM gw_journal")
        elif fault_point == "reply_recorded":
            assert disk.fetch_column("SELECT place FROM gw_calls WHERE reply IS NULL") == []
        elif fault_point == "review_opened":
            assert disk.fetch_column("SELECT status FROM gw_reviews") == ["open"]
        elif fault_point == "effect_marked":
            assert fetch_last_entry() == f"start {step_path}"
        elif fault_point == "step_recorded" and step_path in ("save#1", "charge#1", "mail#1"):
            assert fetch_last_entry() == f"step {step_path}"
            assert disk.fetch_column("SELECT text FROM saved") == ["onetwo"]

    with open_logging_engine(store_path, tmp_path / "log", fault_hook=check_disk) as engine:
        run = engine.run(everything, Ticket(n=3))
        assert run.status == "waiting"
        assert disk.fetch_column("SELECT status FROM gw_runs") == ["waiting"]
        engine.accept(engine.reviews()[0])
        assert disk.fetch_column("SELECT status FROM gw_reviews") == ["accepted"]
        assert engine.resume(run).status == "done"
        assert disk.fetch_column("SELECT status FROM gw_runs") == ["done"]
    assert sync_counts["step_recorded", "gather#1"] == sync_counts["step_recorded", "mail#1"]


def test_last_step_event_precedes_sync_of_result(store_path, disk):
    events = []
    with gw.Engine(store_path) as engine:
        engine.subscribe(lambda event: events.append((event.kind, disk.sync_count)), "step_ended", "run_ended")
        engine.run(build_chain(split), Ticket(n=1))
    assert events == [("step_ended", 0), ("run_ended", 1)]
