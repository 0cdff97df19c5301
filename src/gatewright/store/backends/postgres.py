"""The PostgreSQL backend, which processes on many machines can share.

Every commit is synchronous, except that of a `write_batch` with `async_run_keys`.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from gatewright.errors import StoreError
from gatewright.signal_handlers import postpone_handlers
from gatewright.store.backends.async_commits import AsyncCommitTracker
from gatewright.store.backends.heartbeat import OwnerHeartbeat
from gatewright.store.backends.liveness import build_alive_condition, get_pool_session_name
from gatewright.store.backends.postgres_pooler import SharedSessionError, apply_search_path
from gatewright.store.backends.postgres_session import PooledConnection, Session, UntypedBoolDumper
from gatewright.store.backends.postgres_url import format_url, parse_url
from gatewright.store.database import Connection, Database, build_placeholders
from gatewright.store.errors import TransientStoreError, WouldBlockError
from gatewright.store.schema import get_format_version, migrate

RECONNECT_TIMEOUT_SECONDS = 120.0
_OUTAGE_WARNING_SECONDS = 5.0
_POOL_TIMEOUT_SECONDS = 0.5
_MAX_CONNECTIONS = 8
_MAX_TRANSACTIONS = _MAX_CONNECTIONS - 2
"""Transactions may wait for locks. The remaining connections keep reads and batches from waiting behind them."""
_MAX_UNCHECKED_IDLE_SECONDS = 0.1
"""A batch cannot be retried after a lost connection, so a connection that was idle for longer is checked first."""
_BATCH_LOCK_TIMEOUT = "20ms"
_DEFAULT_PARAMETERS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}

_logger = logging.getLogger("gatewright")
# The pool logs a warning for each connection that a restart breaks. `_acquire_session` logs one for the outage.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


class PostgresDatabase(Database):
    """A store in the current schema of the PostgreSQL database at `url`."""

    dialect = "postgresql"
    is_embedded = False
    is_shared = True
    supports_workers = True
    for_update_clause = " FOR UPDATE"
    ilike_operator = "ILIKE"

    def __init__(self, url: str, *, create: bool = True) -> None:
        super().__init__()
        url_parameters = parse_url(url)
        self.name = format_url(url_parameters)
        parameters: dict[str, Any] = (
            _DEFAULT_PARAMETERS | url_parameters | {"autocommit": True, "client_encoding": "UTF8"}
        )
        self._transaction_lock = threading.Lock()
        self._transaction_slots = threading.Semaphore(_MAX_TRANSACTIONS)
        self._async_commits = AsyncCommitTracker(self.owner)
        self._last_warning_time = -RECONNECT_TIMEOUT_SECONDS
        with ExitStack() as cleanup:
            try:
                self._heartbeat = OwnerHeartbeat(partial(psycopg.connect, **parameters), self.owner, self.name)
                cleanup.callback(self._heartbeat.close)
                self._pool = ConnectionPool(
                    connection_class=PooledConnection,
                    kwargs=parameters | {"cursor_factory": psycopg.RawCursor},
                    min_size=1,
                    max_size=_MAX_CONNECTIONS,
                    configure=self._configure_connection,
                    reconnect_timeout=1,
                    num_workers=1,
                    open=True,
                )
                # Without a timeout, closing would wait for a new connection that is queued in a full pooler.
                cleanup.callback(self._pool.close, timeout=_POOL_TIMEOUT_SECONDS)
                self._initialize(create)
            except psycopg.Error as error:
                cause = str(error).partition("\n")[0].removeprefix("connection failed: ").rstrip(".")
                raise StoreError(
                    f"The store {self.name} cannot be opened: {cause}.",
                    code="store_connection_failed",
                    hint="Check the URL, that the server runs PostgreSQL 14 or later, that the database exists, and "
                    "that the user may create tables in it.",
                ) from None
            self._cleanup = cleanup.pop_all()

    def _configure_connection(self, connection: PooledConnection) -> None:
        try:
            self._heartbeat.require_dedicated_session(connection)
            connection.adapters.register_dumper(bool, UntypedBoolDumper)
            apply_search_path(connection)
            connection.execute(
                "SELECT set_config('application_name', $1, false), "
                "set_config('default_transaction_isolation', 'read committed', false), "
                "set_config('default_transaction_read_only', 'off', false), "
                # A stricter level of the server or the role, such as `remote_apply`, stays in effect.
                "CASE WHEN current_setting('synchronous_commit') = 'off' "
                "THEN set_config('synchronous_commit', 'on', false) END",
                (get_pool_session_name(self.owner),),
            )
            connection.is_writable = True
            self._async_commits.revoke_leases_after_restart(connection)
        except BaseException:
            connection.close()  # The pool only drops its reference.
            raise

    def _initialize(self, create: bool) -> None:
        with self.read_only_connection() as connection:
            [(encoding,)] = connection.execute("SHOW server_encoding").fetchall()
            if encoding not in ("UTF8", "SQL_ASCII"):
                raise StoreError(
                    f"The database {self.name} has the encoding {encoding}, and a store needs UTF8.",
                    code="unsupported_store_encoding",
                    hint="Create a database with createdb -E UTF8.",
                )
            if not create and get_format_version(self, connection) == 0:
                raise StoreError(
                    f"There is no store in {self.name}.",
                    code="store_not_found",
                    hint="Run a graph first, or pass an existing store as the db of gw.Engine.",
                )
        migrate(self)

    def _acquire_session[T](self, start: Callable[[Session], T]) -> tuple[Session, T]:
        """Return a session and the result of `start` on it. The caller must release the session.

        During an outage, this calls `start` again on other connections, so it must be idempotent.
        """
        start_time = time.monotonic()
        while (now := time.monotonic()) < start_time + RECONNECT_TIMEOUT_SECONDS:
            if self._heartbeat.is_session_shared:
                raise SharedSessionError(self.name)
            if now > max(start_time + _OUTAGE_WARNING_SECONDS, self._last_warning_time + RECONNECT_TIMEOUT_SECONDS):
                self._last_warning_time = now
                _logger.warning("The store %s is not responding. Waiting for it.", self.name)
            try:
                session = Session(self._pool.getconn(timeout=_POOL_TIMEOUT_SECONDS), self.name)
            except PoolTimeout:
                continue
            except PoolClosed:
                raise StoreError(f"The store {self.name} has been closed.", code="store_closed") from None
            try:
                return session, start(session)
            except BaseException as error:
                self._release_session(session)
                if not isinstance(error, TransientStoreError):
                    raise
        raise StoreError(
            f"Timed out after {RECONNECT_TIMEOUT_SECONDS:g} s waiting for a connection to the store {self.name}.",
            code="store_unreachable",
            hint="Start its server, then resume.",
        )

    def _release_session(self, session: Session) -> None:
        session.connection.released_at = time.monotonic()
        self._pool.putconn(session.connection)

    @postpone_handlers
    @contextmanager
    def transaction(self, *, wait: bool = True) -> Iterator[Connection]:
        # These transactions are serialized as in SQLite, so an effect that reads and then writes loses no update.
        if not self._transaction_lock.acquire(wait):
            raise WouldBlockError
        try:
            with self.row_transaction() as connection:
                connection.execute("SELECT pg_advisory_xact_lock(hashtext(current_schema()))")
                yield connection
        finally:
            self._transaction_lock.release()

    @postpone_handlers
    @contextmanager
    def row_transaction(self, *, wait: bool = True) -> Iterator[Connection]:
        with self._transaction_slots:
            session, _ = self._acquire_session(_begin_transaction)
            try:
                yield session
                if not session.is_in_transaction():
                    raise StoreError(
                        f"The store {self.name} rolled back a transaction because a statement in it failed.",
                        code="transaction_aborted",
                    )
                commit_count = self._async_commits.commit_count
                session.execute("COMMIT")
                if session.has_changed_rows:  # A commit that changes nothing does not flush the log.
                    self._async_commits.mark_synced(commit_count)
            except BaseException:
                with suppress(psycopg.Error):
                    session.connection.rollback()
                raise
            finally:
                self._release_session(session)

    def write(self, statement: str, params: Sequence[Any], *, wait: bool = True) -> int:
        with self.row_transaction() as connection:
            return int(connection.execute(statement, params).rowcount)

    def write_batch(
        self, statement: str, items: Sequence[Mapping[str, Any]], *, async_run_keys: Collection[int] = ()
    ) -> list[Any]:
        statement = _build_batch_statement(statement, is_async=bool(async_run_keys))
        params = (json.dumps(items, ensure_ascii=False),)
        session, _ = self._acquire_session(_prepare_for_batch)
        try:
            if async_run_keys:
                with self._async_commits.track_commit(async_run_keys):
                    return list(session.execute(statement, params).fetchall())
            commit_count = self._async_commits.commit_count
            rows = list(session.execute(statement, params).fetchall())
            if session.has_changed_rows:
                self._async_commits.mark_synced(commit_count)
            return rows
        except psycopg.ProgrammingError:
            raise  # The statement is at fault, and not an item or a lock.
        except psycopg.Error, UnicodeEncodeError:
            return []
        finally:
            self._release_session(session)

    def read_only_connection(self) -> AbstractContextManager[Connection]:
        return nullcontext(_ReadOnlyConnection(self))

    def execute_query(self, query: str, params: Any = ()) -> Any:
        """Execute a read-only statement, and return its cursor. A lost connection is retried."""
        return self._execute_idempotent(query, params, is_writable=False)

    def _execute_idempotent(self, statement: str, params: Any = (), *, is_writable: bool) -> Any:
        def execute(session: Session) -> Any:
            if session.connection.is_writable != is_writable:
                session.set_writable(is_writable)
            return session.execute(statement, params)

        session, cursor = self._acquire_session(execute)
        self._release_session(session)
        return cursor

    @property
    def needs_sync(self) -> bool:
        return self._async_commits.has_unsynced_commits

    def sync(self) -> None:
        if self.needs_sync:
            commit_count = self._async_commits.commit_count
            # A row lock is written to the log, so its commit flushes all earlier commits. This lock blocks no writer.
            self._execute_idempotent("SELECT 1 FROM gw_meta WHERE name = 'id' FOR KEY SHARE", is_writable=True)
            self._async_commits.mark_synced(commit_count)

    def is_in_transaction(self, connection: Connection) -> bool:
        return isinstance(connection, Session) and connection.is_in_transaction()

    def check_deferred_constraints(self, connection: Connection) -> None:
        connection.execute("SET CONSTRAINTS ALL IMMEDIATE")

    def lock_tables(self, connection: Connection, *tables: str) -> None:
        connection.execute(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")

    def has_table(self, connection: Connection, table: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = current_schema()"
        return bool(connection.execute(query, (table,)).fetchall())

    @staticmethod
    def build_conditional_insert(table: str, columns: Sequence[str], source: str) -> str:
        return f"INSERT INTO {table} ({', '.join(columns)}) SELECT {build_placeholders(columns[:-1])}, key {source}"

    def register_owner(self) -> None:
        """Do nothing: the heartbeat session has existed since the store was opened."""

    def is_alive(self, owner: str) -> bool:
        if owner == self.owner:
            return True
        query = f"SELECT {build_alive_condition('?')}"
        session, cursor = self._acquire_session(lambda session: session.execute(query, (owner,)))
        try:
            is_alive = bool(cursor.fetchall()[0][0])
            if not is_alive:
                # A live owner has no session either, if a pooler has been switched to transaction mode.
                with suppress(psycopg.OperationalError):
                    self._heartbeat.require_dedicated_session(session.connection)
            return is_alive
        finally:
            self._release_session(session)

    def reclaim_space(self) -> None:
        # VACUUM FULL would return the space to the disk, but would block every worker. New runs reuse the space.
        query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema AND tablename ~ '^gw_'"
        tables = [table for (table,) in self.execute_query(query).fetchall() if table.isidentifier()]
        self._execute_idempotent(f"VACUUM {', '.join(tables)}", is_writable=True)

    def close(self) -> None:
        self._cleanup.close()


class _ReadOnlyConnection:
    """Borrows a pooled connection for each statement, so that a sequence of reads survives a restart of the server."""

    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database

    def execute(self, statement: str, params: Any = (), /) -> Any:
        return self._database.execute_query(statement, params)

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any:
        raise TypeError("executemany needs a transaction, and this connection is read-only.")


def _begin_transaction(session: Session) -> None:
    session.execute("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE")


def _prepare_for_batch(session: Session) -> None:
    idle_seconds = time.monotonic() - session.connection.released_at
    if not session.connection.is_writable or idle_seconds > _MAX_UNCHECKED_IDLE_SECONDS:
        session.set_writable(True)


@cache
def _build_batch_statement(template: str, *, is_async: bool) -> str:
    """Replace `{items}` with a parameter whose evaluation also applies the settings of this transaction."""
    settings = f"set_config('lock_timeout', '{_BATCH_LOCK_TIMEOUT}', true) AS lock_timeout"
    if is_async:
        settings += ", set_config('synchronous_commit', 'off', true) AS synchronous_commit"
    return template.format(items=f"(SELECT ?::json FROM {settings})")
