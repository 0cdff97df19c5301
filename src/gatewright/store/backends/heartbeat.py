"""The PostgreSQL session that shows other processes that an owner is alive."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from gatewright.store.backends.liveness import build_alive_condition, get_heartbeat_session_name, get_pool_session_name
from gatewright.store.backends.postgres_pooler import (
    SharedSessionError,
    get_backend_pid,
    is_direct_connection,
    require_dedicated_sessions,
)

HEARTBEAT_TIMEOUT_SECONDS = 8
_HEARTBEAT_INTERVAL_SECONDS = 0.5
_CLOSE_TIMEOUT_SECONDS = 2

# A process that is frozen or disconnected inside a transaction would otherwise keep its locks, and block all others.
_TERMINATE_ORPHANED_SESSIONS = f"""
SELECT pg_terminate_backend(pid) FROM pg_stat_activity other
WHERE datname = current_database() AND usename = session_user
AND application_name ~ '^{get_pool_session_name("[0-9a-f]{16}")}$'
AND xact_start < now() - interval '{HEARTBEAT_TIMEOUT_SECONDS // 2} s'
AND NOT {build_alive_condition("right(other.application_name, 16)")}
"""


class OwnerHeartbeat:
    """Keeps one session active from a thread. The server ends it after `HEARTBEAT_TIMEOUT_SECONDS` of inactivity.

    Attributes:
        is_session_shared: Whether a pooler has begun to share sessions. It is never reset, because liveness cannot be
            trusted afterwards.
    """

    def __init__(self, connect: Callable[[], psycopg.Connection[Any]], owner: str, store_name: str) -> None:
        self.is_session_shared = False
        self._connect = connect
        self._store_name = store_name
        self._owner = owner
        self._connection = self._open_session()
        self._close_event = threading.Event()
        self._thread = threading.Thread(target=self._send_heartbeats, name="gatewright-heartbeat", daemon=True)
        self._thread.start()

    def require_dedicated_session(self, connection: psycopg.Connection[Any]) -> None:
        """Raise `SharedSessionError` if a pooler shares the server session of `connection` with other clients."""
        try:
            if not is_direct_connection(connection):
                require_dedicated_sessions(connection, self._connection, self._store_name)
        except SharedSessionError:
            self.is_session_shared = True
            raise

    def close(self) -> None:
        self._close_event.set()
        self._thread.join(_CLOSE_TIMEOUT_SECONDS)

    def _open_session(self) -> psycopg.Connection[Any]:
        connection = self._connect()
        try:
            if not is_direct_connection(connection):
                with self._connect() as peer:
                    require_dedicated_sessions(connection, peer, self._store_name)
            self._backend_pid = get_backend_pid(connection)
            connection.execute(f"SET application_name = '{get_heartbeat_session_name(self._owner)}'")
            connection.execute(f"SET idle_session_timeout = '{HEARTBEAT_TIMEOUT_SECONDS}s'")
        except BaseException:
            connection.close()
            raise
        return connection

    def _send_heartbeat(self) -> None:
        if self._connection.closed:
            self._connection = self._open_session()
        if get_backend_pid(self._connection) != self._backend_pid:
            raise SharedSessionError(self._store_name)
        self._connection.execute(_TERMINATE_ORPHANED_SESSIONS, prepare=False)

    def _send_heartbeats(self) -> None:
        while not self.is_session_shared and not self._close_event.wait(_HEARTBEAT_INTERVAL_SECONDS):
            try:
                with suppress(psycopg.Error):  # The server is unreachable, and the next heartbeat reconnects.
                    self._send_heartbeat()
            except SharedSessionError:
                self.is_session_shared = True
        # The server notices a closed connection late. Resetting the session's name lets the next owner start at once.
        with suppress(psycopg.Error):
            if not self.is_session_shared:
                self._connection.execute("RESET ALL")
        self._connection.close()
