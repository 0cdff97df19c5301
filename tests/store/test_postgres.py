"""Behavior specific to the PostgreSQL backend. Other tests cover both backends through the `db` fixture."""

import threading
import traceback
from contextlib import closing
from pathlib import Path

import pytest

import gatewright as gw
from gatewright.store.factory import open_database
from gatewright.testing import ScriptedModel
from tests.servers import PASSWORD, Postgres, find_free_port
from tests.store.factories import Number, Word, build_number_chain, execute_sql


def test_placeholders_mean_the_same_in_both_databases(db):
    execute_sql(db, "CREATE TABLE notes (text TEXT, flag INTEGER)")

    @gw.effect
    def write(number: Number, tx: gw.Tx) -> None:
        tx.execute("INSERT INTO notes VALUES ('it''s 5% ? :x' || ?, ?) -- why?", ("%s?", True))
        tx.execute("INSERT INTO notes /* :no? */ VALUES (:text || :text, :flag);", {"flag": False, "text": "a"})
        tx.executemany("INSERT INTO notes VALUES (?2, ?1)", [(2, "b"), (3, "c")])
        tx.executemany("INSERT INTO notes VALUES (?, ?)", [])
        assert tx.execute("SELECT COUNT(*) FROM notes WHERE text LIKE '%?%';").fetchone() == (1,)

    with gw.Engine(db) as engine:
        run = engine.run(build_number_chain(write), 1)
    assert run.reason is None
    assert run.status == "done"
    assert execute_sql(db, "SELECT * FROM notes ORDER BY flag") == [
        ("aa", 0),
        ("it's 5% ? :x%s?", 1),
        ("b", 2),
        ("c", 3),
    ]


def test_effect_cannot_commit_with_a_second_statement(db):
    execute_sql(db, "CREATE TABLE notes (text TEXT)")

    @gw.effect
    def write(number: Number, tx: gw.Tx) -> None:
        tx.execute("INSERT INTO notes VALUES ('early'); COMMIT")

    with gw.Engine(db) as engine:
        assert engine.run(build_number_chain(write), 1).status == "failed"
    assert execute_sql(db, "SELECT * FROM notes") == []


def test_effects_that_read_and_then_write_lose_no_update(db):
    execute_sql(db, "CREATE TABLE total AS SELECT 0 AS amount")

    @gw.effect
    def add(number: Number, tx: gw.Tx) -> None:
        (amount,) = tx.execute("SELECT amount FROM total").fetchone()
        tx.execute("UPDATE total SET amount = ?", (amount + number,))

    def run_batch(numbers):
        with gw.Engine(db) as engine:
            engine.run_many(graph, numbers)

    graph = build_number_chain(add)
    threads = [threading.Thread(target=run_batch, args=(range(start, 60, 3),)) for start in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert execute_sql(db, "SELECT amount FROM total") == [(sum(range(60)),)]


def test_owner_is_alive_until_it_closes(db):
    with closing(open_database(db)) as observer:
        with closing(open_database(db)) as database:
            database.register_owner()
            assert observer.is_alive(database.owner)
        assert not observer.is_alive(database.owner)


def test_batch_survives_server_crashes():
    with Postgres() as server:
        db = server.create_store()
        pending_crashes = {3: "ask", 11: "write"}
        execute_sql(db, "CREATE TABLE written (number INTEGER)")

        def crash_server_at(number, node_name):
            if pending_crashes.get(number) == node_name:
                del pending_crashes[number]
                server.stop()
                server.start()

        @gw.llm(Word)
        def ask(number: Number) -> str:
            crash_server_at(number, "ask")
            return "Say a word."

        @gw.effect
        def write(number: Number, tx: gw.Tx) -> None:
            tx.execute("INSERT INTO written VALUES (?)", (number,))
            crash_server_at(number, "write")

        with gw.Engine(db, models=ScriptedModel(lambda _: "word")) as engine:
            runs = engine.run_many(build_number_chain(ask, write), range(20), concurrency=1)
        assert not pending_crashes
        assert [(run.status, run.calls) for run in runs] == [("done", 1)] * 20
        assert execute_sql(db, "SELECT number FROM written ORDER BY 1") == [(number,) for number in range(20)]


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://gatewright:s3cret@127.0.0.1:{port}/postgres",
        "postgres://gatewright@127.0.0.1:{port}/postgres?password=s3cret",
        "postgresql+psycopg://gatewright:s3cret@127.0.0.1:{closed_port}/postgres",
        "postgresql://gatewright:a@s3cret@127.0.0.1:{port}/postgres",
        "postgresql://gatewright:s3cret/a@127.0.0.1:{port}/postgres",
        "postgresql://gatewright:s3cret%zz@127.0.0.1:{port}/postgres",
        "postgresql://gatewright:s3cret@127.0.0.1:{port}/postgres?nonsense=1",
        "postgresql://127.0.0.1:s3cret/postgres",
        "postgresql:/gatewright:s3cret@127.0.0.1/postgres",
        "gatewright:s3cret@127.0.0.1/postgres",
        "mysql://gatewright:s3cret@127.0.0.1/postgres",
        "host=127.0.0.1 password=s3cret",
    ],
)
def test_no_error_or_file_name_contains_the_password(location, postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gw.GatewrightError) as error:
        gw.Engine(location.format(port=postgres.port, closed_port=find_free_port()))
    assert "s3cret" not in "".join(traceback.format_exception(error.value))
    assert not list(Path().iterdir())


def test_create_false_refuses_a_missing_store(postgres_db):
    with pytest.raises(gw.StoreError, match="postgresql://gatewright@127") as error:
        gw.Engine(postgres_db, create=False)
    assert error.value.code == "store_not_found"
    assert PASSWORD not in str(error.value)


def test_context_store_cannot_write_after_steps_were_committed(postgres_db):
    execute_sql(postgres_db, "CREATE TABLE notes AS SELECT 1 AS id")

    @gw.node
    async def format_number(number: Number) -> Word:
        return Word(str(number))

    @gw.node
    def delete_notes(word: Word, context: gw.Context) -> None:
        context.store.execute("WITH deleted AS (DELETE FROM notes RETURNING id) SELECT * FROM deleted")

    with gw.Engine(postgres_db) as engine:
        run = engine.run(build_number_chain(format_number, delete_notes), 1)
    assert "ReadOnlySqlTransaction" in run.reason
    assert execute_sql(postgres_db, "SELECT id FROM notes") == [(1,)]
