"""Group commit: concurrent writes share a transaction and a sync.

Writes wait in queues, and each queue commits one group at a time, in order.

- SQLite allows one writer, so all writes share one queue.
- On PostgreSQL, each run has its own queue, because two processes that each lock the rows of several runs and budgets
  could deadlock. Different runs share only the statements of `batch_writes`, which wait for no lock.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gatewright.errors import GatewrightError, StoreError
from gatewright.store.batch_writes import AppendEntry, BatchWrite
from gatewright.store.database import Connection, Database
from gatewright.store.errors import BudgetExceededError, LeaseLostError, WouldBlockError
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.leases import Lease
from gatewright.thread_pool import DaemonThreadPool, resolve_future

type Write = Callable[[Connection], Any]
type _Outcome = tuple[Any, BaseException | None]
"""The result of a write, and the error that it raised."""
type _BatchKind = tuple[type[BatchWrite], bool]
"""The class of the writes in a batch, and whether they are durable."""

_MAX_GROUPING_ITERATIONS = 4
"""The event loop iterations for which a growing group may wait. Runs then commit in phase, which saves 10% of CPU."""
_SUFFICIENT_GROUP_SIZE = 64


@dataclass(slots=True)
class _PendingWrite:
    write: Any
    future: asyncio.Future[Any]
    durable: bool


@dataclass(slots=True)
class _WriteQueue:
    run_key: int | None = None
    waiting_writes: list[_PendingWrite] = field(default_factory=list)
    group: list[_PendingWrite] = field(default_factory=list)
    """The writes that are being committed."""
    is_active: bool = False
    """Whether a commit is scheduled or in progress."""


@dataclass(slots=True)
class _BlockingAppend:
    write: AppendEntry
    is_complete: bool = False
    is_committed: bool = False
    error: BaseException | None = None


class GroupCommitter:
    """Executes the reads and writes of one event loop. Create it on that loop.

    A write is a function of a connection. It may raise `LeaseLostError`, `BudgetExceededError` or a `GatewrightError`
    other than `StoreError` before it changes anything, and then fails alone. Any other exception fails its whole group.

    Attributes:
        database: The store.
        active_writer_count: The number of runs and branches in progress, which the engine maintains.
    """

    def __init__(self, database: Database, threads: DaemonThreadPool) -> None:
        self.database = database
        self.active_writer_count = 0
        self._threads = threads
        self._loop = asyncio.get_running_loop()
        self._embedded_queue = _WriteQueue()
        self._run_queues: dict[int, _WriteQueue] = {}
        self._batches: dict[_BatchKind, list[_WriteQueue]] = {}
        """The queues that wait for the next batch of each kind. A key exists while a batch is scheduled or running."""
        self._sync_waiters: list[tuple[asyncio.Future[Any], Any]] = []
        """Each future that waits for the next sync, with its result."""
        self._is_syncing = False
        self._blocking_appends: deque[_BlockingAppend] = deque()
        self._blocking_batch_lock = threading.Lock()

    @property
    def is_uncontended(self) -> bool:
        """Whether a write has no other write to share a commit with, and can run directly on the event loop."""
        return self.active_writer_count <= 1 and self.database.is_embedded and not self._embedded_queue.is_active

    async def write[T](
        self, write: Callable[[Connection], T], run_key: int | None = None, *, durable: bool = False
    ) -> T:
        """Call `write` in a transaction, and return its result after the commit.

        Args:
            write: The function that executes the statements.
            run_key: The run that `write` changes. The writes of one run are committed in order.
            durable: Whether the commit must survive a power loss, and not only a crash of this process.
        """
        if self.is_uncontended:
            try:
                result = self.database.run_transaction(write, wait=False)
            except WouldBlockError:
                pass
            else:
                if durable:
                    await self.sync()
                return result
        return await self.enqueue(write, run_key, durable=durable)

    async def append(self, lease: Lease, entry: JournalEntry, *, durable: bool = False) -> None:
        """Commit one journal entry. Raise `LeaseLostError` if `lease` has ended."""
        if self.is_uncontended:
            try:
                lease.commit_entry(self.database, entry, wait=False)
            except WouldBlockError:
                pass
            else:
                if durable:
                    await self.sync()
                return
        await self.enqueue(AppendEntry(lease, entry), lease.run_key, durable=durable)

    def append_blocking(self, lease: Lease, entry: JournalEntry) -> None:
        """Do what `append` does without `durable`, from a thread other than the event loop's."""
        if not self.database.is_embedded:
            append = _BlockingAppend(AppendEntry(lease, entry))
            if append.write.is_batchable() and self._try_blocking_batch(append):
                return
        lease.commit_entry(self.database, entry, wait=True)

    def enqueue[T](
        self, write: Callable[[Connection], T], run_key: int | None = None, *, durable: bool = False
    ) -> asyncio.Future[T]:
        """Queue `write` as the method `write` does. It is committed even if the returned future is cancelled."""
        future = self._loop.create_future()
        queue = self._get_queue(run_key)
        queue.waiting_writes.append(_PendingWrite(write, future, durable))
        if not queue.is_active:
            queue.is_active = True
            if not self.database.is_embedded and isinstance(write, BatchWrite):
                self._commit_group(queue)  # The batch itself waits for the other writes of this loop iteration.
            else:
                self._loop.call_soon(self._collect_group, queue)
        return future

    async def read[T](self, query: Callable[[Connection], T]) -> T:
        """Call `query` with a read-only connection in a thread, and return its result."""

        def run_query() -> T:
            with self.database.read_only_connection() as connection:
                return query(connection)

        return await self._threads.run(run_query)

    async def sync(self) -> None:
        """Return when every earlier commit would survive a power loss."""
        if not self.database.needs_sync:
            return
        if self.active_writer_count <= 1:
            await self._threads.run(self.database.sync)
            return
        future = self._loop.create_future()
        self._resolve_after_sync(future, None)
        await future

    def _get_queue(self, run_key: int | None) -> _WriteQueue:
        if self.database.is_embedded:
            return self._embedded_queue
        if run_key is None:
            return _WriteQueue()
        if run_key not in self._run_queues:
            self._run_queues[run_key] = _WriteQueue(run_key)
        return self._run_queues[run_key]

    def _collect_group(self, queue: _WriteQueue, previous_size: int = 0, iteration_count: int = 0) -> None:
        """Commit the waiting writes, unless the next iteration of the event loop is likely to add more."""
        size = len(queue.waiting_writes)
        is_growing = previous_size < size < min(self.active_writer_count, _SUFFICIENT_GROUP_SIZE)
        if is_growing and iteration_count < _MAX_GROUPING_ITERATIONS and self.database.is_embedded:
            self._loop.call_soon(self._collect_group, queue, size, iteration_count + 1)
        else:
            self._commit_group(queue)

    def _commit_group(self, queue: _WriteQueue) -> None:
        queue.group, queue.waiting_writes = queue.waiting_writes, []
        if self.database.is_embedded:
            try:
                outcomes = self._execute_group(queue.group, wait=False)
            except WouldBlockError:
                self._commit_group_in_thread(queue)
            else:
                self._complete_group(queue, outcomes)
        elif kind := _get_batch_kind(queue.group):
            if kind not in self._batches:
                self._batches[kind] = []
                self._loop.call_soon(self._commit_batch, kind)
            self._batches[kind].append(queue)
        else:
            self._commit_group_in_thread(queue)

    def _commit_group_in_thread(self, queue: _WriteQueue) -> None:
        def complete(commit: asyncio.Future[list[_Outcome]]) -> None:
            error = commit.exception()
            self._complete_group(queue, [(None, error)] * len(queue.group) if error else commit.result())

        self._threads.run(partial(self._execute_group, queue.group, wait=True)).add_done_callback(complete)

    def _execute_group(self, group: list[_PendingWrite], *, wait: bool) -> list[_Outcome]:
        """Execute `group` in one transaction. Raise only `WouldBlockError`, and return any other error."""
        outcomes: list[_Outcome] = []
        try:
            with self.database.row_transaction(wait=wait) as connection:
                for pending_write in group:
                    try:
                        outcomes.append((pending_write.write(connection), None))
                    except StoreError:
                        raise
                    except (LeaseLostError, BudgetExceededError, GatewrightError) as error:
                        outcomes.append((None, error))
        except WouldBlockError:
            raise
        except BaseException as error:
            return [(None, error)] * len(group)
        return outcomes

    def _complete_group(self, queue: _WriteQueue, outcomes: Sequence[_Outcome]) -> None:
        # PostgreSQL has already committed each durable write synchronously.
        needs_sync = self.database.is_embedded and self.database.needs_sync
        group, queue.group = queue.group, []
        for pending_write, (result, error) in zip(group, outcomes, strict=True):
            if pending_write.durable and needs_sync and error is None:
                self._resolve_after_sync(pending_write.future, result)
            else:
                resolve_future(pending_write.future, result, error)
        if queue.waiting_writes:
            self._loop.call_soon(self._collect_group, queue)
        else:
            queue.is_active = False
            if queue.run_key is not None:
                del self._run_queues[queue.run_key]

    def _commit_batch(self, kind: _BatchKind) -> None:
        write_class, durable = kind
        queues, self._batches[kind] = self._batches[kind], []
        writes = [pending_write.write for queue in queues for pending_write in queue.group]
        commit = self._threads.run(partial(write_class.commit_batch, self.database, writes, durable=durable))
        commit.add_done_callback(partial(self._complete_batch, kind, queues))

    def _complete_batch(
        self, kind: _BatchKind, queues: list[_WriteQueue], commit: asyncio.Future[dict[Any, Any]]
    ) -> None:
        error = commit.exception()
        results = {} if error else commit.result()
        for queue in queues:
            if error:  # The batch may have been committed, so it must not be repeated.
                self._complete_group(queue, [(None, error)] * len(queue.group))
            elif queue.group[0].write in results:
                self._complete_group(queue, [(results[pending_write.write], None) for pending_write in queue.group])
            else:
                self._commit_group_in_thread(queue)
        if self._batches[kind]:
            self._loop.call_soon(self._commit_batch, kind)
        else:
            del self._batches[kind]

    def _try_blocking_batch(self, append: _BlockingAppend) -> bool:
        """Return whether `append` was committed. The thread that gets the lock commits every waiting thread's entry."""
        self._blocking_appends.append(append)
        with self._blocking_batch_lock:
            if not append.is_complete:
                batch = [self._blocking_appends.popleft() for _ in range(len(self._blocking_appends))]
                results, batch_error = {}, None
                try:
                    results = AppendEntry.commit_batch(self.database, [member.write for member in batch], durable=False)
                except BaseException as error:
                    batch_error = error
                for member in batch:
                    member.is_complete, member.is_committed, member.error = True, member.write in results, batch_error
        if append.error:
            raise append.error
        return append.is_committed

    def _resolve_after_sync(self, future: asyncio.Future[Any], result: Any) -> None:
        self._sync_waiters.append((future, result))
        if not self._is_syncing:
            self._is_syncing = True
            self._loop.call_soon(self._start_sync)

    def _start_sync(self) -> None:
        # A sync covers only the commits that precede its start, so later waiters need the next sync.
        waiters, self._sync_waiters = self._sync_waiters, []

        def complete(sync: asyncio.Future[None]) -> None:
            for future, result in waiters:
                resolve_future(future, result, sync.exception())
            if self._sync_waiters:
                self._start_sync()
            else:
                self._is_syncing = False

        self._threads.run(self.database.sync).add_done_callback(complete)


def _get_batch_kind(group: list[_PendingWrite]) -> _BatchKind | None:
    """Return the kind of batch that can hold the whole of one run's `group`, or None if it needs a transaction."""
    first_write = group[0].write
    durable = False
    for index, pending_write in enumerate(group):
        write = pending_write.write
        if not (isinstance(write, BatchWrite) and write.is_batchable()):
            return None
        if index > 0 and not write.can_follow(first_write):
            return None
        durable = durable or pending_write.durable
    return type(first_write), durable
