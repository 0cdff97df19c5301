"""Batches: the runs that were submitted together."""

from collections.abc import Sequence

from gatewright.store.database import Connection


def save_batch(connection: Connection, batch: str, graph: str, label: str | None, size: int, now: float) -> None:
    statement = "INSERT INTO gw_batches VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    connection.execute(statement, (batch, graph, label, size, now))


def move_to_batch(connection: Connection, run_keys: Sequence[int], batch: str) -> None:
    connection.executemany("UPDATE gw_runs SET batch = ? WHERE key = ?", [(batch, run_key) for run_key in run_keys])
