"""Stores of every format migrate and resume, on SQLite and on PostgreSQL, without repeating a recorded model call."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

import gatewright as gw
from gatewright.store import schema
from gatewright.testing import ScriptedModel
from tests.engine.crashing import create_logging_model, everything, read_log
from tests.engine.factories import (
    Answer,
    Done,
    Item,
    Ticket,
    Total,
    answer,
    echo_prompt,
    gather,
    get_ticket_number,
    split,
)
from tests.store.factories import execute_sql, restore_dump


def build_graph(rejected_items):
    """Return a graph that reviews ticket `n`, then writes a row in each of `n` branches. Node names are stored."""

    @gw.gate
    def fit(item: Item, ticket: Ticket) -> gw.Accept | gw.Reject:
        return gw.Reject("Unfit.") if (ticket.n, item.n) in rejected_items else gw.Accept()

    @gw.effect
    def write(item: gw.Accepted[Item], ticket: Ticket, tx: gw.Tx) -> Done:
        tx.execute("CREATE TABLE IF NOT EXISTS written (ticket INTEGER, item INTEGER)")
        tx.execute("INSERT INTO written VALUES (?, ?)", (ticket.n, item.value.n))
        return Done(n=item.value.n)

    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, fit)
    worker.branch(fit, accept=write, reject=gw.DEAD_LETTER)
    worker.chain(write, gw.END)
    review = gw.review(Answer, name="look")
    graph = gw.Graph("documents", input=Ticket, output=Total, id=get_ticket_number)
    graph.chain(gw.START, answer, review)
    graph.branch(review, accept=split, reject=gw.DEAD_LETTER)
    graph.chain(split, gw.each(worker, limit=10, name="work", concurrency=1), gather, gw.END)
    return graph


def create_history(store):
    """Create the runs of `format1_lineages.sql`. Release 0.1.0 wrote that dump with this function.

    Run 0 has an edited review, 1 is done and pruned, 2 has a redriven branch, 3 has a redriven branch and a dead
    letter, 4 was rejected, and 5 waits for a review.
    """
    rejected_items = {(2, 0), (3, 0), (3, 1)}
    graph = build_graph(rejected_items)
    with gw.Engine(store, models=ScriptedModel(echo_prompt)) as engine:
        for n in (1, 0, 2, 3, 4, 5):
            engine.run(graph, Ticket(n=n))
            if n == 4:
                engine.reject(engine.reviews()[0], "Forged.", by="ana")
            elif n == 0:
                engine.accept(engine.reviews()[0], by="ana", edit={"text": "Edited"})
            elif n != 5:
                engine.accept(engine.reviews()[0], by="ana")
            engine.resume()
            if n == 1:
                engine.prune(older_than=timedelta(0))
        rejected_items -= {(2, 0), (3, 0)}
        engine.redrive(engine.dead_letters(node="work/fit"))


@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS) + 1))
def test_unfinished_runs_resume_after_migration(db, tmp_path, version):
    log_path = tmp_path / "log"
    restore_dump(db, f"format{version}.sql")
    with gw.Engine(db, models=create_logging_model(log_path), resources=log_path, graphs=[everything]) as engine:
        assert engine.counts().runs == {"waiting": 1, "running": 2, "failed": 1, "queued": 1}
        assert [review.run for review in engine.reviews()] == ["1"]
        assert [dead_letter.run for dead_letter in engine.dead_letters()] == ["0"]
        engine.resume()
        engine.redrive()
        for review in engine.reviews():
            engine.accept(review)
        engine.resume()
        assert {run.id: run.output for run in engine.runs()} == {str(n): Total(done=range(n)) for n in (-4, 0, 1, 2, 3)}
    assert execute_sql(db, "SELECT COUNT(*) FROM saved") == [(5,)]
    # The dump has no reply for the queued run -4 or for the failed run 0.
    requests = sorted(request for request in read_log(log_path) if request.startswith("requested Answer"))
    assert requests == ["requested Answer -4", "requested Answer 0"]


def test_reviews_dead_letters_and_redriven_branches_survive_migration(db):
    restore_dump(db, "format1_lineages.sql")
    graph, model = build_graph(set()), ScriptedModel(echo_prompt)
    with gw.Engine(db, models=model, graphs=[graph]) as engine:
        assert engine.get("2").linked == ["2~redrive-1"]
        assert [run.id for run in engine.redrive()] == ["3~redrive-3"]
        assert [dead_letter.run for dead_letter in engine.dead_letters()] == ["4"]
        assert engine.get("3").output == Total(done=[0, 1, 2])
        assert engine.get("3").linked == []
        [waiting_review] = engine.reviews()
        assert waiting_review.run == "5"
        engine.accept(waiting_review)
        engine.resume()
        runs = engine.run_many(graph, [Ticket(n=n) for n in range(6)], again=True)
        assert [run.status for run in runs] == ["done"] * 4 + ["stopped", "done"]
        assert engine.steps("0")[1].data["edit"] == '{"text":"Edited"}'
        assert engine.reviews() == []
    assert model.requests == []
    rows = execute_sql(db, "SELECT ticket, item FROM written ORDER BY 1, 2")
    assert rows == [(ticket, item) for ticket in (1, 2, 3, 5) for item in range(ticket)]


@pytest.mark.parametrize("file_name", ["format1.sql", "format1_lineages.sql"])
def test_migration_preserves_journal_view(tmp_path, file_name):
    path, query = tmp_path / "store.db", "SELECT * FROM gw_journal ORDER BY run, stretch, id"
    restore_dump(path, file_name)
    with closing(sqlite3.connect(path)) as connection:
        expected_entries = [row[:-1] for row in connection.execute(query)]
    assert expected_entries
    assert [row[:-1] for row in execute_sql(path, query)] == expected_entries
