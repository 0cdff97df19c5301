"""`Engine.prune` deletes ended runs and their text, and keeps what open work or an effect depends on."""

import sqlite3
import subprocess
import sys
import threading
from datetime import timedelta

import gatewright as gw
from tests.engine.factories import Answer, Ticket, build_chain, build_tickets, get_ticket_number
from tests.engine.lineage_factories import do_nothing, prune_all

PRUNE_WITH_FILE_SIZE_LIMIT = """
import datetime, resource, signal, sys
import gatewright as gw
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
with gw.Engine(sys.argv[1]) as engine:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
    engine.prune(older_than=datetime.timedelta(0), graph="private")
"""


def get_store_size(directory):
    return sum(path.stat().st_size for path in directory.glob("store.db*"))


def contains_text(directory, text):
    # Closing a file releases this process's SQLite locks on it, so a subprocess reads the files.
    exit_code = subprocess.run(["grep", "-rq", text, directory]).returncode
    assert exit_code in (0, 1)
    return exit_code == 0


def test_prune_keeps_open_work_and_the_ids_of_runs_with_effects(db):
    sent_tickets, errors = [], {1: ValueError, 2: gw.Transient}

    @gw.effect
    def send(ticket: Ticket) -> None:
        sent_tickets.append(ticket.n)
        if ticket.n in errors:
            raise errors[ticket.n]

    graph = build_chain(send, name="sending", id=get_ticket_number)
    with gw.Engine(db) as engine:
        engine.run_many(graph, build_tickets(3), concurrency=1)
        engine.run(build_chain(do_nothing), Ticket(n=1))
        assert engine.prune(older_than=timedelta(days=1)) == 0
        assert prune_all(engine) == 2
        assert (len(engine.runs()), len(engine.reviews()), len(engine.dead_letters())) == (3, 1, 1)
        assert [(run.status, run.reason_code) for run in engine.run_many(graph, build_tickets(3))] == [
            ("done", "run_pruned"),
            ("failed", "bug"),
            ("waiting", "review_pending"),
        ]
    assert sent_tickets == [0, 1, 2]


def test_prune_releases_disk_space(tmp_path):
    copy_text = gw.node(lambda ticket: Answer(text=ticket.text), name="copy_text", reads=[Ticket], returns=Answer)
    with gw.Engine(tmp_path / "store.db") as engine:
        engine.run_many(build_chain(copy_text), [Ticket(n=n, text="x" * 100_000) for n in range(50)])
        assert get_store_size(tmp_path) > 10_000_000
        prune_all(engine)
        assert get_store_size(tmp_path) < 500_000


def test_prune_completes_an_earlier_prune_that_ran_out_of_disk_space(tmp_path):
    store_path = tmp_path / "store.db"
    with gw.Engine(store_path) as engine:
        engine.run(build_chain(do_nothing, name="private"), Ticket(n=0, text="confidential " * 1000))
        engine.run(build_chain(do_nothing, name="large"), Ticket(n=0, text="x" * 5_000_000))
    command = [sys.executable, "-c", PRUNE_WITH_FILE_SIZE_LIMIT, store_path]
    assert "StoreError" in subprocess.run(command, capture_output=True, text=True).stderr
    assert contains_text(tmp_path, "confidential")
    with gw.Engine(store_path) as engine:
        assert engine.prune(older_than=timedelta(0), graph="private") == 0
    assert not contains_text(tmp_path, "confidential")


def test_prune_waits_for_a_reader_whose_snapshot_contains_the_pruned_text(tmp_path):
    store_path = tmp_path / "store.db"
    with gw.Engine(store_path) as engine:
        engine.run(build_chain(do_nothing), Ticket(n=0, text="confidential"))
        reader = sqlite3.connect(store_path, check_same_thread=False)
        reader.execute("BEGIN").execute("SELECT * FROM gw_runs").fetchall()
        threading.Timer(0.3, reader.close).start()
        prune_all(engine)
        assert not contains_text(tmp_path, "confidential")
