"""Recovery after SIGKILL, and the ownership of runs among processes that share a store."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

import gatewright as gw
from gatewright.engine.events import FAULT_POINTS
from gatewright.testing import ScriptedModel
from tests.engine.crashing import (
    everything,
    open_logging_engine,
    read_log,
    run_batch,
    run_to_completion,
    run_until_killed,
    run_until_suspended,
    start_process,
)
from tests.engine.factories import Ticket, Total, build_answering_graph, build_chain, echo_prompt, fetch_rows
from tests.helpers import wait_until


@pytest.fixture
def log_path(tmp_path):
    return tmp_path / "log"


def assert_recovery_repeats_nothing(db, log_path, fault_point):
    """Resume `everything`, whose process was killed at `fault_point`, and check the log and the store."""
    recorded_steps = {line.split()[1] for line in read_log(log_path, "step_recorded")}
    execution_count = len(read_log(log_path, "executed"))

    run = run_to_completion(db, log_path)

    assert (run.status, run.output) == ("done", Total(done=[0, 1, 2]))
    resumed_steps = {line.split()[1] for line in read_log(log_path, "executed")[execution_count:]}
    assert recorded_steps.isdisjoint(resumed_steps)
    # A reply that was not recorded is requested again, and a recorded request counts even if it was never sent.
    assert len(read_log(log_path, "requested")) == (4 if fault_point == "reply_received" else 3)
    assert run.calls == (4 if fault_point in ("request_recorded", "reply_received") else 3)
    assert read_log(log_path, "mailed") == ["mailed"]
    assert len(set(read_log(log_path, "key"))) == 1
    with gw.Engine(db) as engine:
        assert fetch_rows(engine, "SELECT text FROM saved") == [("onetwo",)]
        assert [review.kind for review in engine.reviews(status=None)].count("gate") == 1


def test_sigkill_at_any_fault_point_repeats_no_recorded_step_request_or_effect(new_db, tmp_path):
    reached_points = set()
    for kill_index in count():
        db, log_path = new_db(), tmp_path / f"{kill_index}.log"
        process = start_process(run_until_killed, db, log_path, kill_index)
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        last_line = read_log(log_path)[-1]
        print("Killed at", last_line)  # Identifies the case in the output of a failure.
        fault_point = last_line.split()[0]
        reached_points.add(fault_point)
        assert_recovery_repeats_nothing(db, log_path, fault_point)
    assert reached_points == set(FAULT_POINTS)


@pytest.fixture
def suspended_owner(db, log_path):
    """A stopped process that owns run 3 of `everything`."""
    process = start_process(run_until_suspended, db, log_path)
    wait_until(lambda: read_log(log_path, "suspended"), description="the owner to suspend itself")
    yield process
    process.kill()


def test_suspended_owner_records_nothing_after_take_over(db, log_path, suspended_owner):
    with open_logging_engine(db, log_path, graphs=[everything]) as engine:
        assert [run.status for run in engine.resume()] == ["running"]
        assert engine.resume("3", take_over=True).status == "waiting"
        steps = engine.steps("3")
        os.kill(suspended_owner.pid, signal.SIGCONT)
        suspended_owner.join()
        assert engine.steps("3") == steps
    assert read_log(log_path)[-1] == "status waiting"
    assert len(read_log(log_path, "requested")) == 3


def test_second_process_acquires_run_only_after_owner_dies(db, log_path, suspended_owner):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(run_to_completion, db, log_path)
        time.sleep(0.3)
        assert not future.done()
        assert read_log(log_path)[-1] == "suspended"
        suspended_owner.kill()
        assert future.result().status == "done"
    assert read_log(log_path).count("executed prepare#1") == 1


def test_eight_processes_wait_for_externally_locked_store(store_path, log_path):
    processes = [start_process(run_batch, store_path, log_path, range(n, n + 50)) for n in range(0, 400, 50)]
    wait_until(lambda: read_log(log_path), description="the first request")
    with closing(sqlite3.connect(store_path, timeout=60)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        time.sleep(2)
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 8
    assert sorted(read_log(log_path)) == sorted(f"requested Answer {n}" for n in range(400))


def test_processes_with_same_rows_execute_each_row_once(db, log_path):
    processes = [start_process(run_batch, db, log_path, range(50)) for _ in range(3)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 3
    assert len(read_log(log_path)) == 50


def test_last_step_and_result_are_committed_atomically(db):
    snapshots = []

    @gw.node
    async def copy(ticket: Ticket) -> Ticket:
        return ticket

    def record_snapshot(fault_point, step_path):
        snapshots.append((fault_point, len(reader.steps("a")), reader.get("a").status))

    with gw.Engine(db, fault_hook=record_snapshot) as engine, gw.Engine(db) as reader:
        engine.run(build_chain(copy), Ticket(n=1), id="a")
    assert snapshots[1:] == [("step_returned", 0, "running"), ("step_recorded", 1, "done"), ("run_recorded", 1, "done")]


@pytest.mark.parametrize("budget", [None, gw.Budget(calls=5)])
@pytest.mark.parametrize(("cancel_point", "request_count"), [("run_claimed", 0), ("reply_received", 1)])
def test_owner_of_cancelled_run_neither_sends_nor_records(db, budget, cancel_point, request_count):
    def cancel_run(fault_point, step_path):
        if fault_point == cancel_point:
            other_engine.cancel("a")

    model = ScriptedModel(echo_prompt)
    with gw.Engine(db) as other_engine, gw.Engine(db, models=model, fault_hook=cancel_run) as engine:
        run = engine.run(build_answering_graph(), Ticket(n=1), id="a", budget=budget)
        assert (run.status, run.reason_code) == ("cancelled", "cancelled")
        assert run.calls == len(model.requests) == request_count
        assert [call.ended for call in engine.calls(run)] == [None] * request_count
