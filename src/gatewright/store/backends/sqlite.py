"""The SQLite backend: one file in WAL mode."""

import os
import random
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from gatewright.errors import StoreError
from gatewright.signal_handlers import CriticalSection, postpone_handlers, run_postponed_handlers
from gatewright.store.backends.sqlite_errors import build_not_a_store_error, get_result_code, translate_error
from gatewright.store.backends.sqlite_statistics import refresh_stale_statistics
from gatewright.store.backends.wal import WriteAheadLog
from gatewright.store.database import Connection, Database, build_placeholders
from gatewright.store.errors import WouldBlockError
from gatewright.store.project import STORE_DIRECTORY
from gatewright.store.schema import get_format_version, migrate

LOCK_TIMEOUT_SECONDS = 600.0
_BUSY_TIMEOUT_SECONDS = 30.0
_POLL_INTERVAL_SECONDS = 0.05
_CHECKPOINT_TIMEOUT_SECONDS = 5.0
_CLOSE_TIMEOUT_SECONDS = 3.0
_open_databases: WeakSet[SqliteDatabase] = WeakSet()


class _LockGuard:
    """Holds `lock` for a block. Enter it in a `CriticalSection`, so that no signal handler can leak the lock."""

    __slots__ = ("_lock", "_wait")

    def __init__(self, lock: threading.Lock, wait: bool) -> None:
        self._lock = lock
        self._wait = wait

    def __enter__(self) -> None:
        while not self._lock.acquire(timeout=_POLL_INTERVAL_SECONDS if self._wait else 0):
            if not self._wait:
                raise WouldBlockError
            run_postponed_handlers()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class SqliteDatabase(Database):
    """A store in the file at `path`. If `path` is None, the store is private and is deleted when it closes."""

    dialect = "sqlite"
    is_embedded = True
    supports_workers = False
    for_update_clause = ""
    ilike_operator = "LIKE"

    def __init__(self, path: Path | None, *, create: bool = True) -> None:
        super().__init__()
        self.name = str(path or "in memory")
        self.is_shared = path is not None
        self._path = path.resolve() if path else None
        self._write_lock = threading.Lock()
        self._idle_readers: list[sqlite3.Connection] = []
        self._wal = WriteAheadLog(self._path) if self._path else None
        self._is_closed = False
        self._process_id = os.getpid()
        self._owner_lock: sqlite3.Connection | None = None
        with ExitStack() as on_failure, self._translate_errors():
            if self._path:
                self._require_not_inherited()
                _ensure_store_file(self._path, create)
            self._writer = self._connect()
            on_failure.callback(self.close)
            _open_databases.add(self)
            self._cursor = self._writer.cursor()
            self._initialize(create)
            on_failure.pop_all()

    def _require_not_inherited(self) -> None:
        # SQLite would treat the parent's file locks as this process's, and the parent would delete its commits.
        for database in _open_databases.copy():
            if database._path == self._path and database._process_id != self._process_id:
                raise StoreError(
                    f"The store {self.name} was open when this process forked, so SQLite would lose its writes.",
                    code="store_inherited",
                    hint="Close the engine before the fork, or start processes with the spawn or forkserver method.",
                )

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path or "", timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        # On macOS only F_FULLFSYNC flushes the drive's cache. Any connection may checkpoint when it closes.
        connection.execute("PRAGMA fullfsync=ON")
        connection.execute("PRAGMA checkpoint_fullfsync=ON")
        return connection

    def _initialize(self, create: bool) -> None:
        writer = self._writer
        if get_format_version(self, writer) == 0:
            # A plain database may become a store, so that gw.Tx can write to its tables. Another application's may not.
            [(application_id,)] = writer.execute("PRAGMA application_id").fetchall()
            if application_id or not create:
                raise build_not_a_store_error(self.name)
        if self._path:
            self._execute_with_busy_retry("PRAGMA journal_mode=WAL").fetchall()
        # A commit reaches the operating system, and only `sync` waits for the disk.
        writer.execute("PRAGMA synchronous=NORMAL")
        refresh_stale_statistics(writer)  # Each reader loads the statistics once, so this must precede the first read.
        migrate(self)
        # The backoff of SQLite's busy handler is so long that a process which writes often starves the others.
        writer.execute("PRAGMA busy_timeout=0")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._translate_error(error) from None

    def _translate_error(self, error: sqlite3.Error | OSError) -> Exception:
        if self._is_closed:
            return StoreError(f"The store {self.name} has been closed.", code="store_closed")
        return translate_error(error, self.name)

    def _execute_with_busy_retry(self, statement: str, params: Sequence[Any] = (), wait: bool = True) -> sqlite3.Cursor:
        waited_seconds = 0.0
        while True:
            try:
                return self._cursor.execute(statement, params)
            except sqlite3.Error as error:
                if get_result_code(error) != sqlite3.SQLITE_BUSY:
                    raise self._translate_error(error) from None
            if not wait:
                raise WouldBlockError
            if waited_seconds > LOCK_TIMEOUT_SECONDS:
                raise StoreError(
                    f"Timed out after {LOCK_TIMEOUT_SECONDS:g} s waiting for the write lock on {self.name}.",
                    code="store_locked",
                    hint="Stop the process that holds the lock, then retry.",
                )
            run_postponed_handlers()
            delay_seconds = random.uniform(0.0002, 0.002 if waited_seconds < 1 else 0.02)
            time.sleep(delay_seconds)
            waited_seconds += delay_seconds

    @postpone_handlers
    @contextmanager
    def transaction(self, *, wait: bool = True) -> Iterator[Connection]:
        with _LockGuard(self._write_lock, wait):
            try:
                try:
                    self._execute_with_busy_retry("BEGIN IMMEDIATE", (), wait)
                    yield self._writer
                    self._cursor.execute("COMMIT")
                except BaseException:
                    self._writer.rollback()
                    raise
            except sqlite3.Error as error:
                raise self._translate_error(error) from None

    def write(self, statement: str, params: Sequence[Any], *, wait: bool = True) -> int:
        with CriticalSection(_LockGuard(self._write_lock, wait)):
            return self._execute_with_busy_retry(statement, params, wait).rowcount

    def read_only_connection(self) -> AbstractContextManager[Connection]:
        # A second connection cannot open a private database.
        return self._borrow_reader() if self._path else self._borrow_writer()

    @postpone_handlers
    @contextmanager
    def _borrow_writer(self) -> Iterator[Connection]:
        with _LockGuard(self._write_lock, wait=True):
            yield self._writer

    @contextmanager
    def _borrow_reader(self) -> Iterator[Connection]:
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = self._connect()
            reader.execute("PRAGMA query_only=ON")
        try:
            yield reader
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_READONLY:
                raise  # The statement tried to write, which is not a failure of the store.
            raise self._translate_error(error) from None
        finally:
            self._idle_readers.append(reader)

    @property
    def needs_sync(self) -> bool:
        return self._wal is not None

    def sync(self) -> None:
        if self._wal:
            try:
                self._wal.sync()
            except OSError as error:
                raise self._translate_error(error) from None

    def is_in_transaction(self, connection: Connection) -> bool:
        return self._writer.in_transaction

    def check_deferred_constraints(self, connection: Connection) -> None:
        """Do nothing: SQLite checks deferred constraints only at the commit."""

    def lock_tables(self, connection: Connection, *tables: str) -> None:
        """Do nothing: a transaction locks the whole database."""

    def has_table(self, connection: Connection, table: str) -> bool:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (table,)).fetchall())

    @staticmethod
    def build_conditional_insert(table: str, columns: Sequence[str], source: str) -> str:
        # A missing key violates NOT NULL, so the row is ignored. `INSERT ... SELECT` would build a temporary table.
        values = f"{build_placeholders(columns[:-1])}, (SELECT key {source})"
        return f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES ({values})"

    def _get_owner_lock_path(self, owner: str) -> Path:
        return Path(f"{self._path}-owners", owner)

    def register_owner(self) -> None:
        # An exclusive transaction on an empty database is a portable file lock that no child process inherits.
        if self._path is None or self._owner_lock is not None:
            return
        with self._translate_errors(), self.transaction():
            lock_path = self._get_owner_lock_path(self.owner)
            lock_path.parent.mkdir(mode=0o700, exist_ok=True)
            for other_path in lock_path.parent.iterdir():
                if not self.is_alive(other_path.name):
                    other_path.unlink(missing_ok=True)
            if self._owner_lock is None:  # Another thread may have registered while this one waited.
                self._owner_lock = sqlite3.connect(lock_path, isolation_level=None, check_same_thread=False)
                self._owner_lock.execute("PRAGMA journal_mode=OFF")
                self._owner_lock.execute("BEGIN EXCLUSIVE")

    def is_alive(self, owner: str) -> bool:
        if owner == self.owner:
            return True
        uri = f"{self._get_owner_lock_path(owner).as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(uri, timeout=0, uri=True)) as connection:
                connection.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            return get_result_code(error) == sqlite3.SQLITE_BUSY
        return False

    def reclaim_space(self) -> None:
        with self._write_lock:
            self._execute_with_busy_retry("VACUUM")
            # A reader's snapshot blocks the checkpoint, and the deleted text then stays in the file and in its log.
            deadline = time.monotonic() + _CHECKPOINT_TIMEOUT_SECONDS
            while not self._try_checkpoint():
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"A reader of {self.name} blocked the checkpoint for {_CHECKPOINT_TIMEOUT_SECONDS:g} s, so the "
                        "pruned data is still in the file.",
                        code="checkpoint_blocked",
                        hint="End that reader's transaction, then prune again.",
                    )
                time.sleep(_POLL_INTERVAL_SECONDS)

    def _try_checkpoint(self) -> bool:
        [(is_blocked, *_)] = self._execute_with_busy_retry("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return not is_blocked

    def close(self) -> None:
        # If an abandoned `gw.Tx` effect holds the write lock, the garbage collector closes its connection.
        has_lock = self._write_lock.acquire(timeout=_CLOSE_TIMEOUT_SECONDS)
        try:
            self._is_closed = True
            if self._wal:
                self._wal.close()
            while self._idle_readers:
                self._idle_readers.pop().close()
            if has_lock:
                self._writer.close()
                _open_databases.discard(self)
            if self._owner_lock:
                self._owner_lock.close()
                with suppress(OSError):
                    self._get_owner_lock_path(self.owner).unlink()
        finally:
            if has_lock:
                self._write_lock.release()


def _ensure_store_file(path: Path, create: bool) -> None:
    """Check that `path` is a file or, if `create` is True, create one that only its owner can read."""
    if path.is_dir():
        raise StoreError(
            f"The store's path {path} is a directory.",
            code="store_is_directory",
            hint=f"Use the path of a file, such as {path / 'store.db'}.",
        )
    if path.exists():
        return
    if not create:
        raise StoreError(
            f"There is no store at {path}.",
            code="store_not_found",
            hint="Run a graph first, or pass an existing store as the db of gw.Engine.",
        )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.parent.name == STORE_DIRECTORY:
        (path.parent / ".gitignore").write_text("*\n")
    # Closing any descriptor of a file releases this process's locks on it, so an existing file must not be opened.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
