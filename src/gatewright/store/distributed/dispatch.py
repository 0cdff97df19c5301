"""The state of runs that callers submit to workers.

A process that decides a review or redrives a dead letter needs only the store, where it sets the run's `wake_at` to 0.
Workers relay that to Temporal. A negative `wake_at` is still due: it is minus the time at which a worker began the
relay, and `_RELAYED` once the relay has finished.
"""

from collections.abc import Sequence

from gatewright._text import compute_hash
from gatewright.store.database import Connection
from gatewright.store.schema import get_store_id
from gatewright.store.tables import runs
from gatewright.store.tables.runs import RunRow

_RELAYED = -1e18
_RELAY_TIMEOUT_SECONDS = 10


def is_due(run: RunRow, now: float) -> bool:
    """Return whether a worker is executing `run` or should be."""
    return run.status in ("queued", "running") or (run.wake_at is not None and run.wake_at <= now)


def get_store_fingerprint(connection: Connection) -> str:
    """Return an id that, unlike the stored one, differs between a store and a copy of it."""
    query = "SELECT oid::text, current_schema() FROM pg_database WHERE datname = current_database()"
    return compute_hash(get_store_id(connection), *connection.execute(query).fetchall()[0])[:16]


def poll_runs(connection: Connection, keys: list[int], now: float) -> tuple[set[int], dict[int, RunRow]]:
    """Return those of `keys` that are due, and the rows of the others. A pruned run is in neither."""
    query = (
        "SELECT key, status IN ('queued', 'running') OR COALESCE(wake_at <= ?, FALSE) FROM gw_runs WHERE key = ANY(?)"
    )
    is_due_by_key = dict(connection.execute(query, (now, keys)).fetchall())
    idle_keys = [key for key in is_due_by_key if not is_due_by_key[key]]
    rows = runs.select(connection, "key = ANY(?)", (idle_keys,)) if idle_keys else []
    idle_runs = {run.key: run for run in rows if not is_due(run, now)}
    return (is_due_by_key.keys() - idle_keys) | {run.key for run in rows if run.key not in idle_runs}, idle_runs


def has_started(connection: Connection, run_key: int) -> bool:
    """Return whether the run has recorded a step, a call or a review."""
    query = " UNION ALL ".join(f"SELECT 1 FROM gw_{table} WHERE run = ?1" for table in ("journal", "calls", "reviews"))
    return bool(connection.execute(f"{query} LIMIT 1", (run_key,)).fetchall())


def lock_run_at_epoch(connection: Connection, run_key: int, epoch: int) -> RunRow | None:
    """Lock and return the run, or return None if its epoch is no longer `epoch`."""
    return next(iter(runs.select(connection, "key = ? AND epoch = ? FOR UPDATE", (run_key, epoch))), None)


def clear_wake_time(connection: Connection, run_key: int) -> None:
    connection.execute("UPDATE gw_runs SET wake_at = NULL WHERE key = ?", (run_key,))


def set_version(connection: Connection, run: RunRow, version_id: str) -> None:
    connection.execute("UPDATE gw_runs SET version = ? WHERE key = ? AND epoch = ?", (version_id, run.key, run.epoch))


def queue_batch(connection: Connection, batch: str) -> None:
    """Make the queued and paused runs of `batch` due."""
    connection.execute(
        "UPDATE gw_runs SET status = 'queued', reason = NULL, reason_code = NULL, wake_at = 0, "
        "epoch = epoch + (status = 'paused')::int WHERE batch = ? AND status IN ('queued', 'paused')",
        (batch,),
    )


def pause_batch(connection: Connection, batch: str, reason: str, reason_code: str, now: float) -> None:
    """Pause the runs that no worker has started, and record `reason` for a caller that is still submitting rows."""
    connection.execute(
        "INSERT INTO gw_blocks VALUES (?, ?) ON CONFLICT (batch) DO UPDATE SET reason = excluded.reason",
        (batch, reason),
    )
    connection.execute(
        "UPDATE gw_runs SET status = 'paused', reason = ?, reason_code = ?, updated = ?, wake_at = NULL, "
        "epoch = epoch + 1 WHERE batch = ? AND status = 'queued'",
        (reason, reason_code, now, batch),
    )


def is_paused_with_batch(connection: Connection, run: RunRow) -> bool:
    """Return whether the reason of the paused `run` is the one that paused its whole batch."""
    query = "SELECT 1 FROM gw_blocks WHERE batch = ? AND reason = ?"
    return bool(connection.execute(query, (run.batch, run.reason)).fetchall())


def begin_relay(connection: Connection, graphs: Sequence[str], now: float, limit: int) -> list[tuple[str, int]]:
    """Reserve up to `limit` due runs of `graphs` for this worker to relay. Return the graph and the key of each."""
    # The owner of a running run detects a decision without a relay.
    rows = connection.execute(
        "UPDATE gw_runs SET wake_at = ? WHERE key = ANY(ARRAY(SELECT key FROM gw_runs WHERE wake_at BETWEEN ? AND 0 "
        f"AND status <> 'running' AND graph = ANY(?) ORDER BY wake_at LIMIT {limit} FOR UPDATE SKIP LOCKED)) "
        "RETURNING graph, key",
        (-now, _RELAY_TIMEOUT_SECONDS - now, list(graphs)),
    )
    return list(rows.fetchall())


def complete_relay(connection: Connection, keys: list[int], started_at: float) -> None:
    connection.execute(
        "UPDATE gw_runs SET wake_at = ? WHERE key = ANY(ARRAY(SELECT key FROM gw_runs "
        "WHERE key = ANY(?) AND wake_at = ? FOR UPDATE SKIP LOCKED))",
        (_RELAYED, keys, -started_at),
    )
