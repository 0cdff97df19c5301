"""In each of these, no row is lost and no `gw.Tx` effect is doubled."""

import os
import signal
from pathlib import Path

import gatewright as gw
from gatewright import distributed
from tests.distributed import flows
from tests.distributed.conftest import jobs, until
from tests.servers import Postgres


def held(site, node, count):
    """A batch of `count` runs, once one of them is held in that node."""
    Path(f"hold-{node}").touch()
    batch = site.engine.submit_many(flows.chain, jobs(count))
    until(lambda: site.visits(node))
    return batch


def assert_whole(site, batch):
    doubled = list(range(0, 2 * batch.size, 2))
    assert [(run.status, run.output) for run in batch] == [("done", number) for number in doubled]
    assert site.saved() == doubled
    assert site.sql("SELECT run, place FROM gw_journal WHERE kind = 'step' GROUP BY 1, 2 HAVING COUNT(*) > 1") == []


def test_another_worker_takes_over_from_a_killed_one(site):
    workers = {worker.pid: worker for worker in site.workers(2, "chain")}
    batch = held(site, "save", 1)
    workers.pop(site.visits("save")[0]).kill()
    Path("hold-save").unlink()
    assert_whole(site, batch)
    assert site.sql("SELECT pid FROM saved") == [(*workers,)]
    assert len(site.visits("think")) == 1


def test_a_worker_that_was_frozen_records_nothing(site):
    (frozen,) = site.workers(1, "chain", "squares")
    (hold := Path("hold-square100")).touch()
    spread = site.engine.submit_many(flows.squares, jobs(1, size=130))
    until(lambda: site.visits("square100"))
    batch = held(site, "save", 4)  # It is frozen inside a transaction, with the store's lock.
    frozen.send_signal(signal.SIGSTOP)
    os.waitpid(frozen.pid, os.WUNTRACED)  # Its other threads run on until one has taken the signal.
    Path("hold-save").unlink()
    hold.unlink()
    (other,) = site.workers(1, "chain", "squares")
    until(lambda: len(site.engine.runs(status="done")) == 5)
    record = site.sql("SELECT * FROM gw_journal ORDER BY id"), site.sql("SELECT * FROM gw_runs ORDER BY key")
    frozen.send_signal(signal.SIGCONT)
    frozen.terminate()
    assert frozen.wait() == 0
    assert record == (site.sql("SELECT * FROM gw_journal ORDER BY id"), site.sql("SELECT * FROM gw_runs ORDER BY key"))
    assert_whole(site, batch)
    assert [run.output for run in spread] == [sum(number**2 for number in range(130))]
    assert site.sql("SELECT DISTINCT pid FROM saved") == [(other.pid,)]


def test_sigterm_lets_the_step_finish_and_gives_the_run_back(site):
    (leaving,) = site.workers(1, "chain")
    batch = held(site, "think", 1)
    leaving.terminate()
    (staying,) = site.workers(1, "chain")
    assert leaving.poll() is None
    Path("hold-think").unlink()
    assert leaving.wait() == 0
    assert_whole(site, batch)
    assert (site.visits("think"), site.visits("save")) == ([leaving.pid], [staying.pid])


def test_a_worker_in_a_script_starts_no_step_once_it_is_drained(site):
    later = []

    @gw.node
    def drain(job: flows.Job) -> None:
        worker.drain()

    @gw.node
    def note(job: flows.Job) -> None:
        later.append(job)

    graph = gw.Graph("drained", input=flows.Job)
    graph.chain(gw.START, drain, note, gw.END)
    site.engine.submit_many(graph, jobs(1))
    with gw.Engine(site.db) as engine:
        worker = distributed.Worker(engine, [graph], temporal=site.address)
        worker.run()
    (run,) = site.engine.runs()
    assert (run.status, [step.node for step in site.engine.steps(run)], later) == ("queued", ["drain"], [])


def test_temporal_restarts(site, temporal):
    site.workers(2, "chain", "reviewed", options=["--concurrency", "3"])
    site.engine.run(flows.reviewed, flows.Job(number=1))
    batch = held(site, "think", 12)
    temporal.stop()
    site.engine.reject(site.engine.reviews()[0])
    temporal.start()
    Path("hold-think").unlink()
    assert_whole(site, batch)
    site.reaches("reviewed-1", "done")
    assert len(site.visits("think")) == 12


def test_postgresql_restarts(new_site):
    with Postgres() as server:
        site = new_site(server.create_store())
        site.workers(2, "chain", options=["--concurrency", "3"])
        batch = held(site, "save", 12)
        server.stop()
        Path("hold-save").unlink()
        server.start()
        assert_whole(site, batch)


def test_a_decision_is_recorded_while_no_worker_runs(site):
    (worker,) = site.workers(1, "reviewed")
    assert site.engine.run(flows.reviewed, flows.Job(number=3)).status == "waiting"
    worker.terminate()
    assert worker.wait() == 0
    with gw.Engine(site.db) as desk:
        desk.accept(desk.reviews()[0])
    site.workers(1, "reviewed")
    site.reaches("reviewed-3", "done")
    assert site.saved() == [3]


def test_workers_on_two_versions_of_a_graph(site):
    Path("newer.py").write_text(Path(flows.__file__).read_text().replace('name="approve"', 'name="sign_off"'))
    (new,) = site.workers(1, "reviewed", file="newer.py")
    runs = site.engine.run_many(flows.reviewed, jobs(6))
    assert all(run.status == "paused" and "workers have other code" in run.reason for run in runs)

    (old,) = site.workers(1, "reviewed")
    assert [run.status for run in site.engine.run_many(flows.reviewed, jobs(6))] == ["waiting"] * 6
    for review in site.engine.reviews():
        if review.value < 5:
            site.engine.accept(review)
    until(lambda: len(site.engine.runs(status="done")) == 5)
    assert set(site.visits("prepare") + site.visits("save")) == {old.pid}

    old.terminate()
    old.wait()
    assert site.engine.run(flows.reviewed, flows.Job(number=9)).node == "sign_off"
    assert site.visits("prepare")[-1] == new.pid
    site.engine.accept(site.engine.reviews(run="reviewed-5")[0])
    assert "sign_off has no record" in site.reaches("reviewed-5", "paused").reason

    site.workers(1, "reviewed")
    with distributed.Engine(site.db, temporal=site.address, graphs=[flows.reviewed]) as engine:
        assert engine.resume("reviewed-5").status == "done"
    assert site.saved() == list(range(6))


def test_a_fan_out_of_ten_thousand_is_spread_and_outlives_a_worker(site):
    workers = {worker.pid: worker for worker in site.workers(2, "wide", options=["--concurrency", "2"])}
    (hold := Path("hold-square2100")).touch()
    batch = site.engine.submit_many(flows.wide, jobs(1, size=10_000))
    until(lambda: site.visits("square2100") and len(site.sql("SELECT DISTINCT pid FROM saved")) == 2)
    assert site.engine.get("wide-0").status == "running"
    workers[site.visits("square2100")[0]].kill()
    hold.unlink()
    assert [run.output for run in batch] == [sum(number**2 for number in range(10_000))]
    assert site.saved() == list(range(0, 10_000, 20))
    assert site.sql("SELECT COUNT(*) FROM gw_journal WHERE node LIKE '%/square'") == [(10_000,)]
