"""Writes a run's record to the store. Every write checks the run's lease."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

from gatewright.clock import Clock
from gatewright.engine.execution.interrupts import CancellationToken
from gatewright.engine.execution.recorder import CallRecord, DurableRecorder, EffectTransaction
from gatewright.engine.execution.usage_estimator import RequestSize, UsageEstimator
from gatewright.engine.runtime.call_record import StoredCallRecord
from gatewright.engine.runtime.executor import AcquiredRun
from gatewright.engine.runtime.user_sql import Transaction
from gatewright.store.database import Connection
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import calls, dead_letters, reviews
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.files import save_files
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.leases import Lease
from gatewright.store.tables.reviews import ReviewRow


class StoreRecorder(DurableRecorder):
    def __init__(self, committer: GroupCommitter, lease: Lease, acquired: AcquiredRun, clock: Clock) -> None:
        self.run_key = acquired.row.key
        self._committer = committer
        self._lease = lease
        self._acquired = acquired
        self._clock = clock
        self._files = acquired.files
        self._saved_file_count = len(acquired.files)

    @property
    def idempotency_seed(self) -> str:
        row = self._acquired.row
        return f"{row.key} {row.created!r} {row.digest}"

    @property
    def has_unsaved_files(self) -> bool:
        return len(self._files) != self._saved_file_count

    def save_files(self, connection: Connection) -> None:
        """Store the files that steps have added since the last call."""
        if self.has_unsaved_files:
            # Copied first, because a branch in another thread may add a file.
            new_files = dict(islice(list(self._files.items()), self._saved_file_count, None))
            save_files(connection, self.run_key, new_files)
            self._saved_file_count += len(new_files)

    def _begin_write(self, connection: Connection) -> None:
        self._lease.check(connection)
        self.save_files(connection)

    async def _write[T](self, write: Callable[[Connection], T], *, durable: bool = False) -> T:
        def write_under_lease(connection: Connection) -> T:
            self._begin_write(connection)
            return write(connection)

        return await self._committer.write(write_under_lease, self.run_key, durable=durable)

    def _append_record(self, connection: Connection, entry: JournalEntry, dead_letter: DeadLetterRow | None) -> None:
        if self.has_unsaved_files:
            self._begin_write(connection)
        self._lease.append(connection, entry)
        if dead_letter:
            dead_letters.insert_dead_letter(connection, dead_letter._replace(run_key=self.run_key))

    async def append(
        self, entry: JournalEntry, dead_letter: DeadLetterRow | None = None, *, durable: bool = False
    ) -> None:
        if dead_letter or self.has_unsaved_files:
            await self._committer.enqueue(
                lambda connection: self._append_record(connection, entry, dead_letter), self.run_key, durable=durable
            )
        else:
            await self._committer.append(self._lease, entry, durable=durable)

    def append_blocking(self, entry: JournalEntry) -> None:
        if self.has_unsaved_files:
            with self._committer.database.row_transaction() as connection:
                self._append_record(connection, entry, None)
        else:
            self._committer.append_blocking(self._lease, entry)

    @contextmanager
    def register_writers(self, count: int) -> Iterator[None]:
        self._committer.active_writer_count += count
        try:
            yield
        finally:
            self._committer.active_writer_count -= count

    async def check_lease(self) -> None:
        await self._committer.write(self._begin_write, self.run_key)

    async def sync(self) -> None:
        await self._committer.sync()

    @contextmanager
    def open_transaction(
        self, timeout_seconds: float | None, check_started: Callable[[], None]
    ) -> Iterator[EffectTransaction]:
        database = self._committer.database
        with database.transaction() as connection:
            check_started()
            self._begin_write(connection)
            transaction = Transaction(database, connection, timeout_seconds, self._append_record)
            try:
                yield transaction
            except BaseException:
                self._saved_file_count = 0  # The rollback also removes the files that `_begin_write` saved.
                raise
            finally:
                transaction.is_open = False

    async def open_review(self, review: ReviewRow) -> ReviewRow:
        return await self._write(lambda connection: reviews.insert_review(connection, review), durable=True)

    async def close_review(self, review: ReviewRow) -> ReviewRow:
        def close(connection: Connection) -> ReviewRow:
            reviews.record_decision(connection, review)
            return reviews.get_review(connection, review.id)

        return await self._write(close)

    def create_call_record(
        self, estimator: UsageEstimator, size: RequestSize, timeout_seconds: float, token: CancellationToken
    ) -> CallRecord:
        return StoredCallRecord(
            self._committer,
            self._lease,
            self._acquired.budget_names,
            self.save_files,
            self._clock,
            token,
            estimator,
            size,
            timeout_seconds,
        )

    async def record_reused_call(self, call: CallRow, request_prefix: str) -> CallRow:
        call_id = await self._write(lambda connection: calls.begin_call(connection, self._lease, call, request_prefix))
        return call._replace(id=call_id)

    async def mark_malformed(self, call_id: int, error: str) -> None:
        await self._write(lambda connection: calls.mark_malformed(connection, call_id, error))
