"""Workers as users start them, on real servers."""

import asyncio
import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from temporalio.client import Client

import gatewright as gw
from gatewright import distributed
from gatewright.distributed import chunks
from gatewright.distributed.workflows import Chunk
from gatewright.store.backends.liveness import get_pool_session_name
from gatewright.store.tables.journal import JournalEntry
from tests.distributed import flows
from tests.distributed.conftest import COMMAND, jobs, until
from tests.models.loopback import BAD_KEY, LoopbackServer, MockReply
from tests.servers import PASSWORD, find_free_port


def test_the_command_line_spreads_runs_over_workers(site):
    workers = site.workers(2, "chain", options=["--concurrency", "2"])
    Path("rows.csv").write_text("number\n" + "".join(f"{number}\n" for number in range(12)))
    command = [COMMAND, "run", f"{flows.__file__}:chain", "rows.csv", "--db", site.db, "--temporal", site.address]
    (hold := Path("hold-think")).touch()
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            until(lambda: len(site.visits("think")) == 4)
        finally:
            hold.unlink()
        out, err = run.communicate()
    assert [json.loads(line)["output"] for line in out.splitlines()] == list(range(0, 24, 2)), err
    assert set(site.visits("think")) == {worker.pid for worker in workers}
    assert [run.status for run in site.engine.run_many(flows.chain, jobs(12))] == ["done"] * 12
    assert site.saved() == list(range(0, 24, 2))
    assert PASSWORD not in out + err + workers[0].log.read_text()


def test_reviews_deadlines_redrive_and_cancel_need_only_the_store(site):
    site.workers(1, "reviewed", "hurried", "chain", options=["--concurrency", "1"])
    # Three wait on a worker with one slot.
    assert [run.status for run in site.engine.run_many(flows.reviewed, jobs(3))] == ["waiting"] * 3
    with gw.Engine(site.db) as desk:
        desk.watch()  # As the console does. It leaves the work to the workers.
        desk.accept(desk.reviews(run="reviewed-1")[0], edit=7)
        desk.reject(desk.reviews(run="reviewed-0")[0])
        desk.cancel("reviewed-2")
        assert [site.reaches(f"reviewed-{number}", "done").output for number in (0, 1)] == [0, 7]
        assert site.reaches(site.engine.run(flows.hurried, flows.Job(number=4)), "done").output == 8

        (broken := Path("break-think")).touch()
        assert site.engine.run(flows.chain, flows.Job(number=5)).status == "failed"
        broken.unlink()
        desk.requeue()
        assert site.reaches("chain-5", "done").output == 10

        (hold := Path("hold-think")).touch()
        thoughts = len(site.visits("think"))
        batch = site.engine.submit_many(flows.chain, [flows.Job(number=6)])
        until(lambda: len(site.visits("think")) > thoughts)
        desk.cancel("chain-6")
        hold.unlink()
        assert [run.status for run in batch] == ["cancelled"]
    assert site.engine.run(flows.chain, flows.Job(number=7)).output == 14
    assert site.saved() == [7, 10, 14]
    assert len(set(site.visits("save"))) == 1


def test_a_spread_fan_out_waits_for_a_person_and_is_redriven(site):
    site.workers(1, "careful")
    (broken := Path("break-square100")).touch()
    run = site.engine.run(flows.careful, flows.Job(number=0, size=300))
    assert run.status == "waiting"
    assert site.sql("SELECT COUNT(*) FROM gw_chunks") == [(5,)]
    (review,) = site.engine.reviews()
    site.engine.accept(review)
    site.reaches(run, "failed")
    broken.unlink()
    assert [run.output for run in site.engine.redrive()] == [sum(number**2 for number in range(300))]
    assert len(site.visits("square100")) == 2


def test_workers_redo_dead_branches_from_their_parents_record(site):
    site.workers(1, "picky")
    run = site.engine.run(flows.picky, flows.Job(number=0, size=3))
    for review in site.engine.reviews():
        site.engine.reject(review)
    assert site.reaches(run, "done").output == 3
    branches = site.engine.redrive(site.engine.dead_letters())
    for review in site.engine.reviews():
        assert review.source["size"] == 3
        site.engine.accept(review)
    assert sorted(site.reaches(branch, "done").output for branch in branches) == [0, 1, 4]
    assert site.saved() == [0, 1, 2]


def configure(server, monkeypatch, **limits):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    lines = [f"{name} = {json.dumps(value)}" for name, value in {"model": server.model, **limits}.items()]
    Path("gatewright.toml").write_text("\n".join(["[models.default]", *lines]))


def test_limits_budgets_and_blocks_hold_across_workers(site, monkeypatch):
    with LoopbackServer(MockReply("yes", delay=0.25)) as server:
        configure(server, monkeypatch, requests_per_minute=1200, concurrency=3)
        site.workers(2, "asking", options=["--concurrency", "4"])
        runs = site.engine.run_many(flows.asking, jobs(30), budget=gw.Budget(calls=17))
        assert sorted(run.status for run in runs) == ["done"] * 17 + ["paused"] * 13
        assert len(server.requests) == 17 and server.max_in_flight <= 3

        server.set_script(BAD_KEY)
        runs = site.engine.run_many(flows.asking, jobs(60), budget=gw.Budget())
        assert sorted(run.status for run in runs) == ["done"] * 17 + ["paused"] * 43
        assert len(server.requests) < 17 + 20 and not site.engine.dead_letters()

        server.set_script("yes")
        before = len(server.requests)
        assert [run.output for run in site.engine.run_many(flows.asking, jobs(60))] == ["yes"] * 60
        sent = [request.time for request in server.requests[before:]]
        assert len(sent) == 43 and sent[-1] - sent[0] > 0.8 * 42 / 20


def test_a_token_limit_holds_across_workers(site, monkeypatch):
    with LoopbackServer(MockReply("yes", input_tokens=500, output_tokens=500)) as server:
        configure(server, monkeypatch, tokens_per_minute=3500)
        site.workers(2, "asking", options=["--concurrency", "3"])
        batch = site.engine.submit_many(flows.asking, jobs(6))
        until(lambda: [len(site.engine.runs(status=status)) for status in ("done", "running")] == [3, 3])
        assert len(server.requests) == 3
        site.sql("UPDATE gw_tickets SET sent = sent - 60")  # A minute passes.
        assert [run.status for run in batch] == ["done"] * 6


def test_what_is_paid_for_reaches_its_end_when_the_batch_is_blocked(site, monkeypatch):
    with LoopbackServer("yes") as server:
        configure(server, monkeypatch)
        (held := Path("hold-prepare")).touch()
        site.workers(1, "asking_first")
        site.engine.submit_many(flows.asking_first, jobs(2), budget=gw.Budget(calls=1))
        until(lambda: site.sql("SELECT 1 FROM gw_blocks") and site.visits("prepare"))
        site.sql("DELETE FROM gw_blocks")
        held.unlink()
        until(lambda: not site.sql("SELECT 1 FROM gw_runs WHERE status = 'running'"))
        assert site.sql("SELECT status FROM gw_runs ORDER BY 1") == [("done",), ("paused",)]
        assert not site.sql("SELECT 1 FROM gw_blocks")


def test_the_steps_of_two_chunks_are_numbered_in_the_order_of_their_commits(site):
    # The event stream goes on after the highest id that it has seen, so a lower one must never come later.
    database = site.engine.database
    site.engine.submit_many(flows.chain, jobs(1))
    [(key, epoch)] = site.sql("SELECT key, epoch FROM gw_runs")
    with database.row_transaction() as sql:
        parts = [Chunk(key, epoch, "each#1", first, first + 1, 1) for first in (0, 1)]
        early, late = (chunks.ChunkLease(database, part, chunks.take(sql, part, "holder")) for part in parts)
    step = JournalEntry("step", "", "node", "", None, None, 0, 0, None)
    with ThreadPoolExecutor(1) as aside, database.row_transaction() as sql:
        early.append(sql, step._replace(step_path="first"))
        aside.submit(late.append_alone, database, step._replace(step_path="third"), wait=True)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name = ?"
        until(lambda: database.query(waiting, (get_pool_session_name(database.owner),)).fetchall())
        early.append(sql, step._replace(step_path="second"))
    assert site.sql("SELECT place FROM gw_journal ORDER BY id") == [("first",), ("second",), ("third",)]


def test_a_fan_out_keeps_its_concurrency_and_its_budget_when_spread(site, monkeypatch):
    with LoopbackServer(MockReply("yes", delay=0.02)) as server:
        configure(server, monkeypatch)
        site.workers(1, "asking_each")
        job = flows.Job(number=0, size=200)
        run = site.engine.run(flows.asking_each, job, budget=gw.Budget(calls=40))
        assert (run.status, run.calls, "budget" in run.reason) == ("paused", 40, True)
        run = site.engine.run(flows.asking_each, job, budget=gw.Budget())
        assert (run.output, run.calls, len(server.requests)) == (["yes"] * 200, 200, 200)
        assert server.max_in_flight <= 6


def test_stores_that_share_a_namespace_keep_to_their_own_work(new_site):
    served, other = new_site(), new_site()
    # Even one that began as a copy.
    ((identity,),) = served.sql("SELECT value FROM gw_meta WHERE name = 'id'")
    other.sql(f"UPDATE gw_meta SET value = '{identity}' WHERE name = 'id'")
    served.workers(1, "chain")
    with distributed.Engine(other.db, temporal=other.address) as engine:
        waiting = engine.submit_many(flows.chain, jobs(2))
        assert [run.status for run in served.engine.run_many(flows.chain, jobs(3))] == ["done"] * 3
        assert [run.status for run in engine.runs()] == ["queued"] * 2
        (its_own,) = other.workers(1, "chain")
        assert [run.status for run in waiting] == ["done"] * 2
    assert other.sql("SELECT DISTINCT pid FROM saved") == [(its_own.pid,)]


def test_only_ids_pass_through_temporal(site):
    site.workers(1, "large")
    run = site.engine.run(flows.large, flows.Job(number=3, size=20_000_000))
    assert (run.output == "é" * 10_000_000, site.saved()) == (True, [3])

    async def history():
        client = await Client.connect(site.address)
        name = site.engine.core.runtime._link.queue("large").replace("large", "1")
        return await client.get_workflow_handle(name).fetch_history()

    recorded = b"".join(event.SerializeToString() for event in asyncio.run(history()).events)
    assert len(recorded) < 10_000 and PASSWORD.encode() not in recorded


def test_the_address_and_the_namespace_come_from_temporals_settings(postgres_db, temporal, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", temporal.address)
    distributed.Engine(postgres_db).close()
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "missing")
    with pytest.raises(gw.UsageError, match="missing is not found.*TEMPORAL_NAMESPACE"):
        distributed.Engine(postgres_db)
    monkeypatch.delenv("TEMPORAL_NAMESPACE")
    monkeypatch.setenv("TEMPORAL_API_KEY", "s3cret")  # It turns TLS on, which this server does not speak.
    with pytest.raises(gw.UsageError, match="cannot be used") as refusal:
        distributed.Engine(postgres_db)
    assert "s3cret" not in str(refusal.value)


def test_tls_comes_from_temporals_settings(postgres_db, temporal, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    leaf = "-addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*f"{request} {leaf}".split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2"])

    async def copy(source, sink):
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    async def forward(reader, writer):
        behind = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(copy(reader, behind[1]), copy(behind[0], writer), return_exceptions=True)

    async def through_a_proxy():
        async with await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context) as proxy:
            address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            with pytest.raises(gw.UsageError, match="TEMPORAL_TLS"):
                await asyncio.to_thread(distributed.Engine, postgres_db, temporal=address)
            monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(certificate))
            (await asyncio.to_thread(distributed.Engine, postgres_db, temporal=address)).close()
            proxy.abort_clients()  # Temporal's client keeps its connection until it is garbage collected.

    asyncio.run(through_a_proxy())


def test_a_wrong_set_up_is_refused_with_its_fix(postgres_db, temporal, tmp_path):
    with pytest.raises(gw.UsageError, match="PostgreSQL store.*--db"):
        distributed.Engine(tmp_path / "store.db", temporal=temporal.address)
    with pytest.raises(gw.UsageError, match="HOST:PORT"):
        distributed.Engine(postgres_db, temporal="127.0.0.1")
    with pytest.raises(gw.UsageError, match="Check that it runs there"):
        distributed.Engine(postgres_db, temporal=f"127.0.0.1:{find_free_port()}")
