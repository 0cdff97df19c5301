"""On PostgreSQL, plain steps commit asynchronously, all other writes synchronously, and a crash leaves no gap."""

import os
import signal
from contextlib import ExitStack, contextmanager, suppress

import psycopg
import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.helpers import wait_until
from tests.servers import PgBouncer, Postgres
from tests.store.factories import Number, Word, build_number_chain, execute_sql

LOG_COMMIT_LEVELS = """
CREATE TABLE commit_levels (name TEXT, level TEXT);
CREATE FUNCTION log_level() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO commit_levels VALUES (
        CASE TG_TABLE_NAME WHEN 'gw_entries' THEN to_json(NEW) ->> 'node' ELSE TG_TABLE_NAME END,
        current_setting('synchronous_commit')
    );
    RETURN NULL;
END $$;
"""


def build_plain_node(name, calls):
    async def record_call(number: Number) -> None:
        calls.append(name)

    return gw.node(record_call, name=name)


@gw.llm(Word)
def ask(number: Number) -> str:
    return "Say a word."


@gw.effect
def insert_row(number: Number, tx: gw.Tx) -> None:
    tx.execute("CREATE TABLE numbers AS SELECT 1 AS number")


@gw.effect
def send(number: Number, key: gw.Key) -> None:
    pass


@pytest.fixture(scope="module")
def private_server():
    """A server that tests may reconfigure and crash."""
    with Postgres() as server:
        yield server


@pytest.mark.parametrize(("role_level", "expected_level"), [("off", "on"), ("remote_apply", "remote_apply")])
@pytest.mark.parametrize("has_pooler", [False, True], ids=["direct", "pgbouncer"])
def test_only_plain_steps_commit_asynchronously(private_server, has_pooler, role_level, expected_level):
    db = private_server.create_store()
    gw.Engine(db).close()
    tables = ["gw_runs", "gw_calls", "gw_reviews"]
    with psycopg.connect(db) as connection:
        connection.execute(f"ALTER ROLE CURRENT_USER SET synchronous_commit = {role_level}")
        connection.execute(LOG_COMMIT_LEVELS)
        for table in ("gw_entries", *tables):
            connection.execute(
                f"CREATE CONSTRAINT TRIGGER log_level AFTER INSERT OR UPDATE ON {table} "
                "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION log_level()"
            )
    graph, review = gw.Graph("levels", input=Number, output=None), gw.review(Word, name="review")
    graph.chain(gw.START, build_plain_node("plain", []), ask, review)
    graph.branch(review, accept=insert_row, reject=gw.DEAD_LETTER)
    graph.chain(insert_row, send, gw.END)
    with ExitStack() as stack:
        url = stack.enter_context(PgBouncer(private_server, pool_mode="session")).convert_url(db) if has_pooler else db
        with gw.Engine(url, models=ScriptedModel(lambda _: "word")) as engine:
            run = engine.run(graph, 1)
            engine.accept(engine.reviews()[0])
            engine.resume()
            assert engine.get(run.id).status == "done"
    levels = execute_sql(db, "SELECT DISTINCT name, level FROM commit_levels WHERE name NOT IN ('ask', 'review')")
    assert set(levels) == {("plain", "off")} | {(name, expected_level) for name in ("insert_row", "send", *tables)}


@contextmanager
def suspend_wal_writer(server):
    """Keep asynchronous commits in the server's memory. Yield a function that crashes and recovers the server."""

    def crash_server():
        os.kill(pid, signal.SIGKILL)
        wait_until(is_disconnected, description="the server to end its sessions")
        wait_until(server.is_ready, description="crash recovery")

    def is_disconnected():
        with suppress(psycopg.OperationalError):
            connection.execute("SELECT 1")
        return connection.closed

    def find_idle_wal_writer():
        query = "SELECT pid FROM pg_stat_activity WHERE wait_event ILIKE 'WalWriterMain'"
        return connection.execute(query).fetchone()

    with psycopg.connect(server.url, autocommit=True) as connection:
        (pid,) = wait_until(find_idle_wal_writer, description="the WAL writer to be idle")
        os.kill(pid, signal.SIGSTOP)
        try:
            yield crash_server
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("is_last_step", [False, True], ids=["before_step", "before_release"])
@pytest.mark.parametrize("is_synced", [False, True], ids=["unsynced", "synced"])
def test_server_crash_leaves_no_gap_in_the_journal(private_server, is_synced, is_last_step):
    db, calls = private_server.create_store(), []

    @gw.node
    def crash(number: Number) -> None:
        calls.append("crash")
        if calls.count("crash") == 1:
            if is_synced:
                engine.database.sync()
            crash_server()

    nodes = [build_plain_node("first", calls), crash]
    if not is_last_step:
        nodes.append(build_plain_node("last", calls))
    with gw.Engine(db) as engine, suspend_wal_writer(private_server) as crash_server:
        run = engine.run(build_number_chain(*nodes), 1)
        assert run.status == "done"
        assert [step.node for step in engine.steps(run)] == [node.name for node in nodes]
    repeated_calls = [] if is_synced else ["first", "crash"]
    assert calls == repeated_calls + [node.name for node in nodes]


@pytest.mark.parametrize("operation", ["model_call", "effect"])
def test_server_crash_repeats_no_operation_in_flight(private_server, operation):
    db, calls = private_server.create_store(), []

    def perform_operation(_):
        calls.append(operation)
        crash_server()
        return "word"

    @gw.effect
    def send_once(number: Number) -> None:
        perform_operation(number)

    graph = build_number_chain(build_plain_node("first", calls), send_once if operation == "effect" else ask)
    with (
        gw.Engine(db, models=ScriptedModel(perform_operation)) as engine,
        suspend_wal_writer(private_server) as crash_server,
    ):
        assert engine.run(graph, 1).status == "done"
    assert calls == ["first", operation]
