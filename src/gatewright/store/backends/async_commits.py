"""Keeps journals free of gaps when a PostgreSQL crash loses asynchronous commits.

A plain step is committed without waiting for the server's disk. A crash of the server can lose such commits while the
owner's process survives, and the owner's next write would then leave a gap in the journal. A crash also ends every
connection. So before a new connection to a restarted server is used, the epoch of each affected run is incremented.
That ends the owner's lease, and the owner acquires the run again and resumes from the steps that the store has.
"""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

# The postmaster survives the crash of another server process, but crash recovery always resets the statistics.
_SERVER_INCARNATION_QUERY = "SELECT pg_postmaster_start_time()::text, stats_reset::text FROM pg_stat_bgwriter"


class AsyncCommitTracker:
    """Tracks the runs of `owner` that have a commit which may not be on the server's disk. It is thread-safe."""

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._lock = threading.Lock()
        self._commit_count = 0
        self._last_commits: dict[int, int] = {}
        """For each run with an unsynced commit, the value of `_commit_count` after its last one."""
        self._commits_in_progress: list[Collection[int]] = []
        self._server_incarnation: object = None

    @property
    def has_unsynced_commits(self) -> bool:
        return bool(self._last_commits)

    @property
    def commit_count(self) -> int:
        """The number of completed asynchronous commits. Read it before a synchronous commit, for `mark_synced`."""
        return self._commit_count

    @contextmanager
    def track_commit(self, run_keys: Collection[int]) -> Iterator[None]:
        """Record that the block makes an asynchronous commit to the runs `run_keys`."""
        with self._lock:
            self._commits_in_progress.append(run_keys)
        try:
            yield
        finally:
            with self._lock:
                self._commits_in_progress.remove(run_keys)
                self._commit_count += 1
                self._last_commits.update(dict.fromkeys(run_keys, self._commit_count))

    def mark_synced(self, commit_count: int) -> None:
        """Record that a synchronous commit has flushed the log, and with it the first `commit_count` commits."""
        with self._lock:
            self._last_commits = {key: count for key, count in self._last_commits.items() if count > commit_count}

    def revoke_leases_after_restart(self, connection: psycopg.Connection[Any]) -> None:
        """End the leases of the tracked runs if the server has restarted. Call it for each new, writable connection."""
        incarnation = connection.execute(_SERVER_INCARNATION_QUERY).fetchone()
        if incarnation == self._server_incarnation:
            return
        with self._lock:
            commit_count = self._commit_count
            run_keys = set(self._last_commits).union(*self._commits_in_progress)
        for run_key in run_keys:  # A transaction that locked several runs could deadlock.
            connection.execute(
                "UPDATE gw_runs SET epoch = epoch + 1 WHERE key = $1 AND owner = $2", (run_key, self._owner)
            )
        self.mark_synced(commit_count)
        self._server_incarnation = incarnation
