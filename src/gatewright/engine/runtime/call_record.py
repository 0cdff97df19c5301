"""Records one request and charges its budgets: at an estimate before it is sent, and at its actual usage afterwards."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

from gatewright.clock import Clock
from gatewright.engine.execution.interrupts import CancellationToken, RunSuspended
from gatewright.engine.execution.usage_estimator import RequestSize, UsageEstimator
from gatewright.store.database import Connection
from gatewright.store.errors import BudgetExceededError
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import budgets, calls
from gatewright.store.tables.budgets import Reservation, Spend
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.leases import Lease

_POLL_INTERVAL_SECONDS = 0.05
"""Requests of other processes end without a notification."""


class _BudgetQueue:
    """The requests of one process that wait for headroom in one budget. Only the first of them polls the store."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.request_ended = asyncio.Event()


_queues: WeakValueDictionary[tuple[str, str], _BudgetQueue] = WeakValueDictionary()
"""By the engine's owner id and the budget's name. A queue lives while a request waits in it."""


@dataclass(slots=True)
class StoredCallRecord:
    """Implements `CallRecord`."""

    _committer: GroupCommitter
    _lease: Lease
    _budget_names: tuple[str, ...]
    _save_files: Callable[[Connection], None]
    _clock: Clock
    _token: CancellationToken
    _estimator: UsageEstimator
    _size: RequestSize
    _timeout_seconds: float
    estimate: Spend = field(init=False)
    _is_free: bool = field(init=False)
    _call: CallRow | None = field(default=None, init=False)
    """Set inside the transaction, so that a task that is cancelled during the sync still learns the id."""

    def __post_init__(self) -> None:
        self.estimate, self._is_free = self._estimator.estimate_usage(self._size), self._estimator.is_free

    async def begin(self, call: CallRow, request_prefix: str) -> CallRow:
        insert_call = partial(self._insert_call, call=call, request_prefix=request_prefix)
        # A request joins an existing queue without trying first, or new runs would overtake the waiting ones.
        queue = next(iter(self._list_queues()), None)
        if queue is None and (refusal := await self._try_begin(insert_call)):
            queue = _queues.setdefault((self._committer.database.owner, refusal.budget_name), _BudgetQueue())
        if queue:
            async with queue.lock:
                queue.request_ended.clear()
                while await self._try_begin(insert_call):
                    with suppress(TimeoutError):
                        await asyncio.wait_for(queue.request_ended.wait(), _POLL_INTERVAL_SECONDS)
                    queue.request_ended.clear()
        assert self._call is not None
        return self._call

    def _list_queues(self) -> list[_BudgetQueue]:
        owner = self._committer.database.owner
        return [queue for name in self._budget_names if (queue := _queues.get((owner, name)))]

    def _insert_call(self, connection: Connection, call: CallRow, request_prefix: str) -> int:
        call = call._replace(started=self._clock.now(), cost=0.0 if self._is_free else None)
        self._call = call._replace(id=calls.begin_call(connection, self._lease, call, request_prefix, self.estimate))
        self._save_files(connection)
        return self._call.id

    async def _try_begin(self, insert_call: Callable[[Connection], int]) -> BudgetExceededError | None:
        """Return the refusal if requests in flight must end first, and None once the request is recorded."""
        lease, names, database = self._lease, self._budget_names, self._committer.database
        self._token.raise_if_set()
        if not names:
            await self._committer.write(insert_call, lease.run_key, durable=True)
            return None
        # Replies that came while this request waited may have changed the estimates.
        self.estimate, is_free = self._estimator.estimate_usage(self._size), self._estimator.is_free
        margin = self._estimator.estimate_worst_usage(self._size).subtract(self.estimate)

        def charge_and_insert(connection: Connection) -> None:
            now = self._clock.now()
            lease.check(connection)
            budgets.require_headroom(connection, database, names, is_free, now)
            budgets.add_spend(connection, names, self.estimate)
            holder = (*lease.token, database.owner, now + self._timeout_seconds)
            reservation = Reservation(insert_call(connection), *holder, margin.tokens, margin.cost)
            budgets.add_reservation(connection, names, reservation)

        try:
            await self._committer.write(charge_and_insert, lease.run_key, durable=True)
        except BudgetExceededError as refusal:
            if refusal.has_requests_in_flight:
                return refusal.with_traceback(None)
            if refusal.is_batch:
                self._token.pause(str(refusal), code=refusal.code, only_requests=True)
            raise RunSuspended("paused", str(refusal), code=refusal.code) from None
        return None

    async def complete(self, call: CallRow, unreported: Spend) -> None:
        def update_call(connection: Connection) -> None:
            calls.complete_call(
                connection, self._lease, call, unreported.subtract(self.estimate), was_unpriced=not self._is_free
            )
            if self._budget_names:
                tokens = call.input_tokens + call.output_tokens + unreported.tokens
                usage = Spend(1, tokens, (call.cost or 0.0) + unreported.cost)
                budgets.add_spend(connection, self._budget_names, usage.subtract(self.estimate))
                budgets.delete_reservation(connection, self._budget_names, call.id)

        await self._committer.write(update_call, self._lease.run_key, durable=True)
        for queue in self._list_queues():
            queue.request_ended.set()

    def abandon(self) -> None:
        def delete_reservation(connection: Connection) -> None:
            if self._call:
                budgets.delete_reservation(connection, self._budget_names, self._call.id)

        if self._budget_names:
            deletion = self._committer.enqueue(delete_reservation, self._lease.run_key)
            deletion.add_done_callback(asyncio.Future.exception)  # A failure is harmless: the reservation expires.
