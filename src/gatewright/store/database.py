"""The interface that each database backend implements, and helpers for the SQL that all backends share.

Statements use `?` placeholders on every backend.
"""

import secrets
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

type Dialect = Literal["sqlite", "postgresql"]

LIMIT_CLAUSE = "LIMIT CAST(? AS BIGINT)"
"""Without the cast, SQLite compiles the statement again at every call."""


class Queryable(Protocol):
    """A connection, or the `context.store` of a node."""

    def execute(self, statement: str, params: Any = ..., /) -> Any: ...


class Connection(Queryable, Protocol):
    """The subset of a DB-API connection that the store uses. Both methods return a cursor."""

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class Database(ABC):
    """An open store. Every method is thread-safe.

    Attributes:
        dialect: The SQL dialect.
        name: The store's path or URL for messages, without a password.
        owner: The random id under which this instance owns runs.
        is_embedded: Whether statements run in this process, and are fast enough to run on the event loop.
        is_shared: Whether other processes can open the store.
        supports_workers: Whether distributed workers can use the store.
        for_update_clause: The suffix that makes a SELECT lock its rows until the transaction ends.
        ilike_operator: The case-insensitive LIKE operator.
    """

    dialect: Dialect
    name: str
    is_embedded: bool
    is_shared: bool
    supports_workers: bool
    for_update_clause: str
    ilike_operator: str

    def __init__(self) -> None:
        self.owner = secrets.token_hex(8)

    @abstractmethod
    def transaction(self, *, wait: bool = True) -> AbstractContextManager[Connection]:
        """Open a transaction that excludes every other `transaction` on the store.

        Its commit survives a crash of this process. Call `sync` afterwards if it must also survive a power loss.

        Raises:
            WouldBlockError: `wait` is False and another transaction is open.
        """

    def run_transaction[T](self, write: Callable[[Connection], T], *, wait: bool = True) -> T:
        """Call `write` in a `transaction`, and return its result."""
        with self.transaction(wait=wait) as connection:
            return write(connection)

    def row_transaction(self, *, wait: bool = True) -> AbstractContextManager[Connection]:
        """Open a transaction that may run concurrently with others. The caller must lock the rows it depends on."""
        return self.transaction(wait=wait)

    @abstractmethod
    def write(self, statement: str, params: Sequence[Any], *, wait: bool = True) -> int:
        """Commit `statement` as a transaction of its own, and return the number of changed rows."""

    def write_batch(
        self, statement: str, items: Sequence[Mapping[str, Any]], *, async_run_keys: Collection[int] = ()
    ) -> list[Any]:
        """Commit one statement that writes all of `items`, and return its result rows.

        Return no rows, and write nothing, if the backend has no batch statements, an item is invalid, or the statement
        would have to wait for a lock. The caller then writes the items separately.

        Args:
            statement: PostgreSQL text in which `{items}` stands for `items` as a JSON array.
            items: The parameters of each write.
            async_run_keys: If not empty, the commit does not wait for the disk, and these are the runs that it writes
                to. If a server crash may have lost the commit, their leases end.
        """
        return []

    @abstractmethod
    def read_only_connection(self) -> AbstractContextManager[Connection]:
        """Borrow a connection that waits for no writer. Fetch all rows before the block ends."""

    @property
    @abstractmethod
    def needs_sync(self) -> bool:
        """Whether a commit of this instance may not have reached the disk."""

    @abstractmethod
    def sync(self) -> None:
        """Make every earlier commit survive a power loss."""

    @abstractmethod
    def is_in_transaction(self, connection: Connection) -> bool:
        """Return False if an error has rolled back or aborted the transaction of `connection`."""

    @abstractmethod
    def check_deferred_constraints(self, connection: Connection) -> None:
        """Raise any constraint error that the commit would raise, if the backend can detect it early."""

    @abstractmethod
    def lock_tables(self, connection: Connection, *tables: str) -> None:
        """Block all other writes to `tables` until the `transaction` of `connection` ends."""

    @abstractmethod
    def has_table(self, connection: Connection, table: str) -> bool: ...

    @staticmethod
    @abstractmethod
    def build_conditional_insert(table: str, columns: Sequence[str], source: str) -> str:
        """Return an INSERT of one row that inserts nothing if `SELECT key {source}` finds no row.

        The last of `columns` receives that key. The parameters are the other columns' values, then those of `source`.
        """

    @abstractmethod
    def register_owner(self) -> None:
        """Make `is_alive(self.owner)` true in other processes, until this instance closes or its process dies."""

    @abstractmethod
    def is_alive(self, owner: str) -> bool:
        """Return whether the instance with the id `owner` is registered and open."""

    @abstractmethod
    def reclaim_space(self) -> None:
        """Free the space of deleted rows."""

    @abstractmethod
    def close(self) -> None: ...


def insert_row(connection: Connection, statement: str, params: Sequence[Any], id_column: str) -> int | None:
    """Execute an INSERT, and return the generated value of `id_column`, or None if no row was inserted."""
    if isinstance(connection, sqlite3.Connection):  # For RETURNING, SQLite would build a temporary table.
        cursor = connection.execute(statement, params)
        return cursor.lastrowid if cursor.rowcount else None
    rows = connection.execute(f"{statement} RETURNING {id_column}", params).fetchall()
    return rows[0][0] if rows else None


def build_placeholders(values: Sized) -> str:
    """Return one `?` for each of `values`, separated by commas."""
    return ",".join("?" * len(values))


def suppress_index(text_column: str) -> str:
    """Return an expression equal to `text_column` that no index matches, so that the planner uses a better index."""
    return f"{text_column} || ''"
