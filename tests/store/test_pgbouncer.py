"""The PostgreSQL store behind a real PgBouncer."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest

import gatewright as gw
from gatewright.store.factory import open_database
from tests.cli.driver import gatewright
from tests.helpers import wait_until
from tests.servers import PASSWORD, PgBouncer
from tests.store.factories import Number, build_number_chain

SESSION_STATE = """
SELECT pg_backend_pid(), current_setting('default_transaction_read_only'), current_setting('idle_session_timeout'),
    current_setting('application_name'), current_setting('search_path'), (SELECT COUNT(*) FROM pg_prepared_statements),
    (SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
"""
OWNER_SCRIPT = """
import sys
from gatewright.store.factory import open_database

print(open_database(sys.argv[1]).owner)
input()
"""
DEFAULT_STATE = ("off", "0", "", '"$user", public', 0, 0)


@gw.effect
def insert_number(number: Number, tx: gw.Tx) -> None:
    tx.execute("CREATE TABLE IF NOT EXISTS numbers (number INTEGER)")
    tx.execute("INSERT INTO numbers VALUES (?)", (number,))


graph = build_number_chain(insert_number)


def fetch_session_states(url, session_count):
    """Return the state of `session_count` server sessions by process id, each held in a transaction of its own."""
    with ExitStack() as stack:
        connections = [stack.enter_context(psycopg.connect(url)) for _ in range(session_count)]
        rows = [connection.execute(SESSION_STATE).fetchone() for connection in connections]
    return {pid: tuple(state) for pid, *state in rows}


@pytest.mark.parametrize(("pool_size", "round_robin"), [(1, 0), (4, 0), (2, 1), (3, 1), (4, 1)])
def test_transaction_mode_is_refused_before_any_session_state_changes(postgres, postgres_db, pool_size, round_robin):
    settings = {"default_pool_size": pool_size, "server_round_robin": round_robin}
    with PgBouncer(postgres, pool_mode="transaction", **settings) as pooler:
        url = pooler.convert_url(postgres_db)
        initial_states = fetch_session_states(url, pool_size)
        with pytest.raises(gw.StoreError) as error:
            gw.Engine(url)
        assert fetch_session_states(url, pool_size) == initial_states
    assert set(initial_states.values()) == {DEFAULT_STATE}
    assert error.value.code == "shared_session"
    assert PASSWORD not in str(error.value)
    with pytest.raises(gw.StoreError) as error:
        gw.Engine(postgres_db, create=False)
    assert error.value.code == "store_not_found"


def test_transaction_mode_is_refused_while_other_clients_use_the_pool(postgres, postgres_db):
    stop_event = threading.Event()

    def collect_states(url):
        states = set()
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection:
            while not stop_event.is_set():
                states.add(connection.execute(SESSION_STATE).fetchone()[1:])
        return states

    with PgBouncer(postgres, pool_mode="transaction") as pooler, ThreadPoolExecutor(3) as threads:
        url = pooler.convert_url(postgres_db)
        clients = [threads.submit(collect_states, url) for _ in range(3)]
        try:
            for _ in range(10):
                with pytest.raises(gw.StoreError) as error:
                    gw.Engine(url)
                assert error.value.code == "shared_session"
        finally:
            stop_event.set()
        assert set().union(*(client.result() for client in clients)) == {DEFAULT_STATE}


def test_command_line_refuses_statement_mode(postgres, postgres_db):
    with PgBouncer(postgres, pool_mode="statement") as pooler:
        result = gatewright("runs list --db", pooler.convert_url(postgres_db))
    assert result.status == 2
    assert "PgBouncer" in result.err


@pytest.mark.parametrize("pool_size", [2, 10])
def test_session_mode_runs_a_batch_in_the_schema_of_the_url(postgres, postgres_db, pool_size):
    with PgBouncer(postgres, pool_mode="session", default_pool_size=pool_size) as pooler:
        url = pooler.convert_url(postgres_db)
        with gw.Engine(url) as engine:
            assert [run.status for run in engine.run_many(graph, range(20))] == ["done"] * 20
        assert set(fetch_session_states(url, pool_size).values()) == {DEFAULT_STATE}
    with psycopg.connect(postgres_db) as connection:
        assert connection.execute("SELECT number FROM numbers ORDER BY 1").fetchall() == [(n,) for n in range(20)]


def test_session_mode_reports_a_killed_owner_as_dead(postgres, postgres_db):
    with PgBouncer(postgres, pool_mode="session") as pooler:
        url = pooler.convert_url(postgres_db)
        command = [sys.executable, "-uc", OWNER_SCRIPT, url]
        with (
            closing(open_database(url)) as observer,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process,
        ):
            owner = process.stdout.readline().strip()
            assert observer.is_alive(owner)
            process.send_signal(signal.SIGKILL)
            wait_until(
                lambda: not observer.is_alive(owner), description="the owner's session to end", timeout_seconds=6
            )


@pytest.mark.parametrize("is_restarted", [True, False], ids=["restart", "reload"])
def test_open_store_stops_when_the_pooler_changes_to_transaction_mode(postgres, postgres_db, is_restarted):
    def is_refused():
        with suppress(gw.StoreError):
            database.is_alive("0" * 16)
            return False
        return True

    with PgBouncer(postgres, pool_mode="session") as pooler:
        url = pooler.convert_url(postgres_db)
        with closing(open_database(url)) as database:
            pooler.settings = {"pool_mode": "transaction", "default_pool_size": 3}
            pooler.create_files()
            if is_restarted:
                pooler.stop()
                pooler.start()
            else:
                pooler.process.send_signal(signal.SIGHUP)
            wait_until(is_refused, description="the store to detect the shared session")
            with pytest.raises(gw.StoreError) as error:
                database.is_alive("0" * 16)
            assert error.value.code == "shared_session"
        if is_restarted:
            assert set(fetch_session_states(url, 3).values()) == {DEFAULT_STATE}
