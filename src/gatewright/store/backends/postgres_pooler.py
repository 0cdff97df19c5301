"""Detects a connection pooler that shares one server session among several clients."""

import re
from typing import Any

import psycopg

from gatewright.errors import StoreError

# The order is irregular, so that neither a LIFO nor a round-robin pool can keep each client on one backend.
_PROBE_ORDER = (0, 0, 1, 0, 1, 1, 1, 0, 0, 0, 1) * 3
_SEARCH_PATH_PATTERN = re.compile(r"(?:-c\s*|--)search[_-]path=((?:\\.|\S)+)")


class SharedSessionError(StoreError):
    """The connection has no server session of its own, so its settings would reach other clients."""

    code = "shared_session"

    def __init__(self, store_name: str) -> None:
        super().__init__(
            f"The store {store_name} is behind a connection pooler in transaction or statement mode, such as "
            "PgBouncer with pool_mode = transaction. Gatewright needs its own server sessions to detect which owners "
            "are alive.",
            hint="Use the URL of the PostgreSQL server itself, or of a pool with pool_mode = session.",
        )


def get_backend_pid(connection: psycopg.Connection[Any]) -> int:
    # A prepared statement would be session state.
    return int(connection.execute("SELECT pg_backend_pid()", prepare=False).fetchall()[0][0])


def is_direct_connection(connection: psycopg.Connection[Any]) -> bool:
    """Return False behind a pooler, which reports a synthetic process id at login."""
    return get_backend_pid(connection) == connection.info.backend_pid


def require_dedicated_sessions(
    connection: psycopg.Connection[Any], peer: psycopg.Connection[Any], store_name: str
) -> None:
    """Raise `SharedSessionError` unless two connections to one pool each keep a backend of their own.

    The probe changes no session state.
    """
    clients = (connection, peer)
    assignments = {(index, get_backend_pid(clients[index])) for index in _PROBE_ORDER}
    if len(assignments) != 2 or len({pid for _, pid in assignments}) != 2:
        raise SharedSessionError(store_name)


def apply_search_path(connection: psycopg.Connection[Any]) -> None:
    """Set the `search_path` of the URL's `options`. A pooler may drop them, which would select another store."""
    for value in _SEARCH_PATH_PATTERN.findall(connection.info.options):
        connection.execute("SELECT set_config('search_path', $1, false)", (re.sub(r"\\(.)", r"\1", value),))
