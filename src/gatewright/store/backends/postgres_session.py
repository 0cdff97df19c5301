"""Adapts a psycopg connection to the store's `Connection` protocol: its placeholders and its errors."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.adapt import Dumper

from gatewright.errors import StoreError
from gatewright.store.errors import TransientStoreError

# Quoted text, comments and casts come first, so that a `?` or a `:name` inside them is not converted.
_TOKEN_PATTERN = re.compile(
    r"""(?<!\w)[Ee]'(?:[^'\\]|\\.|'')*+' | '[^']*+' | "[^"]*+" | --[^\n]*+ | /\*.*?\*/ | ::
    | (?<!\w)\$(?P<tag>[^\W\d]\w*+|)\$.*?\$(?P=tag)\$ | (?P<position>\?\d*+) | :(?P<name>[^\W\d]\w*+)""",
    re.S | re.X,
)
_TRANSIENT_SQLSTATES = ("40001", "40P01")
"""A serialization failure and a deadlock."""
_CODES_AND_HINTS = {
    "53": ("store_resources_exhausted", "Give the server more disk space, memory or connections, then retry."),
    "58": ("store_io_error", "Check the server's disk, then retry."),
    "XX": ("store_corrupt", "Check the server's log, and restore the database from a backup if it is damaged."),
}
"""The error code and the hint for each SQLSTATE class that is a failure of the server, and not of a statement."""


class UntypedBoolDumper(Dumper):
    """Sends a bool as an untyped 1 or 0, which a BOOLEAN column accepts and, as in SQLite, an INTEGER column too."""

    def dump(self, obj: bool) -> bytes:
        return b"1" if obj else b"0"


class PooledConnection(psycopg.Connection[Any]):
    """A psycopg connection with the state that persists between its sessions.

    Attributes:
        is_writable: Whether a statement outside an explicit transaction may write.
        released_at: The monotonic time at which the connection last returned to the pool.
    """

    is_writable = False
    released_at = 0.0


class Session:
    """One use of a pooled connection. Statements take `?` or `:name` placeholders.

    Attributes:
        connection: The psycopg connection.
        has_changed_rows: Whether an `execute` has inserted, updated or deleted a row.
    """

    def __init__(self, connection: PooledConnection, store_name: str) -> None:
        self.connection = connection
        self.has_changed_rows = False
        self._store_name = store_name
        self._transient_error: TransientStoreError | None = None

    def execute(self, statement: str, params: Any = (), /) -> Any:
        try:
            # A pipeline accepts one statement at a time, as SQLite does, so a COMMIT cannot follow another statement.
            if not params and ";" in statement:
                with self.connection.pipeline():
                    return self.connection.execute(statement)
            cursor = self.connection.execute(*_bind_parameters(statement, params))
        except psycopg.Error as error:
            raise self._translate_error(error) from None
        if cursor.rowcount > 0 and (cursor.statusmessage or "").startswith(("INSERT", "UPDATE", "DELETE")):
            self.has_changed_rows = True
        return cursor

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any:
        cursor = self.connection.cursor()
        bindings = [_bind_parameters(statement, row) for row in rows]
        try:
            if bindings:
                cursor.executemany(bindings[0][0], [params for _, params in bindings])
        except psycopg.Error as error:
            raise self._translate_error(error) from None
        return cursor

    def set_writable(self, is_writable: bool) -> None:
        """Allow or forbid writes outside an explicit transaction."""
        self.execute(f"SET default_transaction_read_only = {'off' if is_writable else 'on'}")
        self.connection.is_writable = is_writable

    def is_in_transaction(self) -> bool:
        # An effect that catches every exception must not turn a lost connection into its own failure.
        if self._transient_error:
            raise self._transient_error
        return self.connection.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS

    def _translate_error(self, error: psycopg.Error) -> Exception:
        """Return a `StoreError` for a failure of the server or the connection, and otherwise `error` itself."""
        sqlstate = error.sqlstate or ""
        cause = str(error).partition("\n")[0]
        if self.connection.closed or sqlstate in _TRANSIENT_SQLSTATES:
            self._transient_error = TransientStoreError(
                f"A transaction on the store {self._store_name} was interrupted: {cause}.", hint="Try again."
            )
            return self._transient_error
        if sqlstate[:2] not in _CODES_AND_HINTS:
            return error
        code, hint = _CODES_AND_HINTS[sqlstate[:2]]
        return StoreError(f"The store {self._store_name} cannot be used: {cause}.", code=code, hint=hint)


@lru_cache(1024)
def _convert_placeholders(statement: str, is_named: bool) -> tuple[str, tuple[str, ...]]:
    """Return `statement` with `$n` placeholders and, if `is_named`, the parameter names in the order of `n`."""
    positions: dict[str, int] = {}
    max_position = 0

    def convert_token(token: re.Match[str]) -> str:
        nonlocal max_position
        if token["name"] and is_named:
            return f"${positions.setdefault(token['name'], len(positions) + 1)}"
        if token["position"] and not is_named:
            position = int(token["position"][1:] or max_position + 1)
            max_position = max(max_position, position)
            return f"${position}"
        return token[0]

    return _TOKEN_PATTERN.sub(convert_token, statement), tuple(positions)


def _bind_parameters(statement: str, params: Any) -> tuple[str, Sequence[Any]]:
    if not params:
        return statement, ()
    is_named = isinstance(params, Mapping)
    postgres_statement, names = _convert_placeholders(statement, is_named)
    return postgres_statement, [params[name] for name in names] if is_named else params
