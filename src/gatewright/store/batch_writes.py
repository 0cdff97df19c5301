"""The writes that every run makes, in a form that lets many runs share one PostgreSQL statement.

A batch statement skips a run whose row is locked, and gives up on any other lock after a few milliseconds. It therefore
takes part in no deadlock, and one locked run delays no other.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from gatewright.store.database import Connection, Database
from gatewright.store.tables import journal, runs
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.leases import Lease
from gatewright.store.tables.runs import NewRun, RunRow

MAX_BATCHED_VALUE_LENGTH = 64 * 1024
"""A longer value is written separately, because it would delay the other runs of its batch."""

_INSERT_ENTRIES = f"""
INSERT INTO gw_entries (run, {journal.COLUMNS})
SELECT key, {", ".join(f"entry.{column}" for column in journal.COLUMN_NAMES)}
FROM owned, json_populate_recordset(NULL::gw_entries, entries) AS entry"""

_APPEND_ENTRIES = f"""
WITH owned AS MATERIALIZED (
    SELECT key, entries FROM json_to_recordset({{items}}) AS item (run BIGINT, epoch BIGINT, entries JSON),
    LATERAL (SELECT key FROM gw_runs WHERE key = run AND epoch = item.epoch FOR UPDATE SKIP LOCKED) AS locked
) {_INSERT_ENTRIES} RETURNING run"""

_CREATE_RUNS = """
WITH item AS MATERIALIZED (
    SELECT * FROM json_to_recordset({items}) AS item (
        graph TEXT, id TEXT, version TEXT, digest TEXT, input TEXT, created DOUBLE PRECISION, batch TEXT, owner TEXT
    )
), inserted AS (
    INSERT INTO gw_runs (graph, id, version, digest, created, updated, batch, status, owner)
    SELECT graph, id, version, digest, created, created, batch, 'running', owner FROM item
    ON CONFLICT DO NOTHING RETURNING graph, id, key
), inputs AS (INSERT INTO gw_inputs SELECT key, input FROM inserted JOIN item USING (graph, id))
SELECT graph, id, key FROM item LEFT JOIN inserted USING (graph, id)"""

_RELEASE_COLUMNS = (
    "key, graph, id, digest, created, status, version, node, reason, reason_code, summary, output, updated, wake_at"
)
# Each row exists and is locked, so the upsert always updates. Unlike `UPDATE ... FROM`, it always uses the primary key:
# the cached plan of an UPDATE would keep scanning a table that was small when the statement was prepared.
_RELEASE_RUNS = f"""
WITH owned AS MATERIALIZED (
    SELECT * FROM json_to_recordset({{items}}) AS item (
        run BIGINT, epoch BIGINT, entries JSON, status TEXT, version TEXT, node TEXT, reason TEXT,
        reason_code TEXT, summary TEXT, output TEXT, updated DOUBLE PRECISION, wake_at DOUBLE PRECISION
    ), LATERAL (
        SELECT key, graph, id, digest, created FROM gw_runs WHERE key = run AND epoch = item.epoch
        FOR UPDATE SKIP LOCKED
    ) AS locked
), appended AS ({_INSERT_ENTRIES})
INSERT INTO gw_runs ({_RELEASE_COLUMNS}) SELECT {_RELEASE_COLUMNS} FROM owned
ON CONFLICT (key) DO UPDATE SET
    status = excluded.status, version = excluded.version, node = excluded.node, reason = excluded.reason,
    reason_code = excluded.reason_code, summary = excluded.summary, output = excluded.output,
    updated = excluded.updated, owner = NULL, epoch = gw_runs.epoch + 1,
    wake_at = CASE WHEN excluded.status = 'waiting' THEN COALESCE(gw_runs.wake_at, excluded.wake_at) END
RETURNING key, {", ".join(runs.REFRESHED_COLUMNS)}"""


class BatchWrite(ABC):
    """A write that `GroupCommitter` may combine with other runs' writes of the same class."""

    __slots__ = ()

    @abstractmethod
    def __call__(self, connection: Connection) -> Any:
        """Execute this write alone, in the transaction of `connection`."""

    @abstractmethod
    def is_batchable(self) -> bool:
        """Return whether `commit_batch` supports this write."""

    def can_follow(self, earlier_write: object) -> bool:
        """Return whether this write may be in one batch with `earlier_write` of the same run."""
        return False

    @classmethod
    @abstractmethod
    def commit_batch(cls, database: Database, writes: Sequence[Self], *, durable: bool) -> dict[Self, Any]:
        """Commit `writes` with one statement, and return their results. A write with no result was not executed."""


class AppendEntry(BatchWrite):
    """Appends `entry` to the journal, or raises `LeaseLostError` if `lease` has ended."""

    __slots__ = ("entry", "lease")

    def __init__(self, lease: Lease, entry: JournalEntry) -> None:
        self.lease = lease
        self.entry = entry

    def __call__(self, connection: Connection) -> None:
        self.lease.append(connection, self.entry)

    def is_batchable(self) -> bool:
        return self.lease.depends_only_on_epoch and _is_short(self.entry.data)

    def can_follow(self, earlier_write: object) -> bool:
        return isinstance(earlier_write, AppendEntry) and earlier_write.lease is self.lease

    @classmethod
    def commit_batch(cls, database: Database, writes: Sequence[Self], *, durable: bool) -> dict[Self, None]:
        items: dict[int, dict[str, Any]] = {}
        included_writes = []
        for write in writes:
            run_key, epoch = write.lease.token
            item = items.setdefault(run_key, {"run": run_key, "epoch": epoch, "entries": []})
            if item["epoch"] == epoch:  # A thread of the run's former owner may still be writing.
                item["entries"].append(journal.serialize_entry(write.entry))
                included_writes.append(write)
        async_run_keys = () if durable else list(items)
        rows = database.write_batch(_APPEND_ENTRIES, list(items.values()), async_run_keys=async_run_keys)
        written_keys = {run_key for (run_key,) in rows}
        return {write: None for write in included_writes if write.lease.run_key in written_keys}


class CreateRun(BatchWrite):
    """Creates `new_run` as a running run of `owner`. The result is its row, or None if its id is in use."""

    __slots__ = ("new_run", "owner")

    def __init__(self, new_run: NewRun, owner: str) -> None:
        self.new_run = new_run
        self.owner = owner

    def __call__(self, connection: Connection) -> RunRow | None:
        return runs.create_run(connection, self.new_run, self.owner)

    def is_batchable(self) -> bool:
        return self.new_run.parent is None and _is_short(self.new_run.input)

    @classmethod
    def commit_batch(cls, database: Database, writes: Sequence[Self], *, durable: bool) -> dict[Self, RunRow | None]:
        # The commit is always synchronous: after a server crash, the key of a lost run could be assigned to another.
        writes_by_id: dict[tuple[str, str], Self] = {}
        for write in writes:
            writes_by_id.setdefault((write.new_run.graph, write.new_run.id), write)
        items = [write.new_run._asdict() | {"owner": write.owner} for write in writes_by_id.values()]
        results: dict[Self, RunRow | None] = {}
        for graph, run_id, run_key in database.write_batch(_CREATE_RUNS, items):
            write = writes_by_id[graph, run_id]
            results[write] = None if run_key is None else write.new_run.to_row(run_key, write.owner)
        return results


class ReleaseRun(BatchWrite):
    """Releases `run` as `runs.release_run` does, and appends `last_entry` if that succeeds. The result is the same."""

    __slots__ = ("last_entry", "refresh", "run")

    def __init__(self, run: RunRow, last_entry: JournalEntry | None, *, refresh: bool = True) -> None:
        self.run = run
        self.last_entry = last_entry
        self.refresh = refresh

    def __call__(self, connection: Connection) -> RunRow | None:
        released_run = runs.release_run(connection, self.run, refresh=self.refresh)
        if released_run and self.last_entry:
            journal.insert_entries(connection, self.run.key, [self.last_entry])
        return released_run

    def is_batchable(self) -> bool:
        return _is_short(self.run.output) and _is_short(self.last_entry.data if self.last_entry else None)

    @classmethod
    def commit_batch(cls, database: Database, writes: Sequence[Self], *, durable: bool) -> dict[Self, RunRow]:
        # The commit is always synchronous: a released run has no owner that could repeat a lost write.
        writes_by_key = {write.run.key: write for write in writes}
        rows = database.write_batch(_RELEASE_RUNS, [write._serialize() for write in writes_by_key.values()])
        return {writes_by_key[key]: runs.refresh_row(writes_by_key[key].run, values) for key, *values in rows}

    def _serialize(self) -> dict[str, Any]:
        run = self.run
        return {
            "run": run.key,
            "epoch": run.epoch,
            "entries": [journal.serialize_entry(self.last_entry)] if self.last_entry else [],
            "status": run.status,
            "version": run.version,
            "node": run.node,
            "reason": run.reason,
            "reason_code": run.reason_code,
            "summary": run.summary,
            "output": run.output,
            "updated": run.updated,
            "wake_at": run.wake_at,
        }


def _is_short(value: str | None) -> bool:
    return value is None or len(value) < MAX_BATCHED_VALUE_LENGTH
