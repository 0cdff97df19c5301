"""The store as a node sees it: any node can read `context.store`, and an effect can write through `gw.Tx`."""

import datetime
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.graph.injection import QueryResult
from gatewright.graph.retry import Transient
from gatewright.store.database import Connection, Database
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.journal import JournalEntry

_NATIVE_TYPES = frozenset([str, int, float, bool, bytes, type(None)])
_LEADING_COMMENTS = r"(?:\s|;|--[^\n]*+|/\*.*?\*/)*+"
_TRANSACTION_CONTROL_PATTERN = re.compile(
    rf"{_LEADING_COMMENTS}(?:BEGIN|START|COMMIT|END|ABORT|ROLLBACK(?!\s+(?:\w+\s+)?TO\b))\b", re.I | re.S
)
_QUERY_PATTERN = re.compile(rf"{_LEADING_COMMENTS}\(*(?:SELECT|WITH|VALUES)\b", re.I | re.S)


class StoreReader:
    """Implements `context.store`."""

    def __init__(self, get_database: Callable[[], Database]) -> None:
        self._get_database = get_database

    @property
    def dialect(self) -> str:
        return self._get_database().dialect

    def execute(self, sql: str, params: Sequence[Any] | Mapping[str, Any] = ()) -> QueryResult:
        if not _QUERY_PATTERN.match(sql):
            raise UsageError(
                f"context.store only reads, and {quote_value(sql)} is not a query.",
                code="store_is_read_only",
                hint="To write, take gw.Tx in an effect.",
            )
        with self._get_database().read_only_connection() as connection:
            return _FetchedRows(connection.execute(sql, _adapt_params(params, self.dialect)))


class Transaction:
    """Implements `gw.Tx`. The effect can neither commit it early nor use it afterwards."""

    def __init__(
        self,
        database: Database,
        connection: Connection,
        timeout_seconds: float | None,
        append_record: Callable[[Connection, JournalEntry, DeadLetterRow | None], None],
    ) -> None:
        self.dialect = database.dialect
        self.is_open = True
        self._database = database
        self._connection = connection
        self._timeout_seconds = timeout_seconds
        self._append_record = append_record
        self._started_at = time.monotonic()

    def execute(self, sql: str, params: Sequence[Any] | Mapping[str, Any] = ()) -> QueryResult:
        self._require_allowed(sql)
        return _FetchedRows(self._connection.execute(sql, _adapt_params(params, self.dialect)))

    def executemany(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self._require_allowed(sql)
        self._connection.executemany(sql, [_adapt_params(row, self.dialect) for row in rows])

    def complete(self) -> None:
        self._require_allowed("")
        self.is_open = False
        self._database.check_deferred_constraints(self._connection)  # Such an error must fail the step, not the commit.

    def append(self, entry: JournalEntry, dead_letter: DeadLetterRow | None) -> None:
        self._append_record(self._connection, entry, dead_letter)

    def _require_allowed(self, sql: str) -> None:
        if not self.is_open:
            raise UsageError("A gw.Tx works only until its effect returns.", code="transaction_closed")
        if _TRANSACTION_CONTROL_PATTERN.match(sql):
            raise UsageError(
                f"The engine begins and commits a gw.Tx, so {quote_value(sql)} is not allowed.",
                code="transaction_control_forbidden",
                hint="Remove that statement; to roll back, raise.",
            )
        if not self._database.is_in_transaction(self._connection):
            raise UsageError(
                "An earlier statement rolled the transaction back, and the effect caught its error.",
                code="transaction_rolled_back",
            )
        if self._timeout_seconds and time.monotonic() - self._started_at > self._timeout_seconds:
            raise Transient(f"It timed out after {self._timeout_seconds:g} s.")


def _adapt_params(params: Any, dialect: str) -> Any:
    """Replace enums with their values and, since SQLite has no such types, decimals, dates and UUIDs with text."""
    if isinstance(params, Mapping):
        return dict(zip(params, _adapt_params(list(params.values()), dialect), strict=True))
    if isinstance(params, str):
        raise UsageError("params must be a tuple, got a string.", hint="For one parameter, write (value,).")
    if _NATIVE_TYPES.issuperset(map(type, params)):
        return params
    values = [value.value if isinstance(value, Enum) else value for value in params]
    if dialect != "sqlite":
        return values
    return [
        str(value) if isinstance(value, Decimal | datetime.date | datetime.time | UUID) else value for value in values
    ]


class _FetchedRows:
    """Fetches all rows at once: an open cursor would block the commit, and would expose the connection."""

    def __init__(self, cursor: Any) -> None:
        self._rows = iter(cursor.fetchall() if cursor.description else ())
        self.rowcount: int = cursor.rowcount

    def __iter__(self) -> Iterator[Any]:
        return self._rows

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchall(self) -> list[Any]:
        return list(self._rows)
