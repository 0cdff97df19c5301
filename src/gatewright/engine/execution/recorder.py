"""The interfaces through which execution writes a run's record. `runtime/recorder.py` implements them on the store."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from gatewright.engine.execution.interrupts import CancellationToken
from gatewright.engine.execution.usage_estimator import RequestSize, UsageEstimator
from gatewright.graph.injection import Tx
from gatewright.store.tables.budgets import Spend
from gatewright.store.tables.calls import CallRow
from gatewright.store.tables.dead_letters import DeadLetterRow
from gatewright.store.tables.journal import JournalEntry
from gatewright.store.tables.reviews import ReviewRow


class Recorder(ABC):
    """Appends to the journal of one run. A write raises `LostOwnership` once the run is cancelled or taken over."""

    is_persistent: bool

    @abstractmethod
    async def append(
        self, entry: JournalEntry, dead_letter: DeadLetterRow | None = None, *, durable: bool = False
    ) -> None:
        """Commit `entry` and `dead_letter` together. With `durable`, they also survive a power loss."""

    @abstractmethod
    def append_blocking(self, entry: JournalEntry) -> None:
        """Like `append`, from a worker thread."""

    @abstractmethod
    def register_writers(self, count: int) -> AbstractContextManager[None]:
        """Announce that `count` branches write concurrently, so that their writes can share commits."""


class NullRecorder(Recorder):
    """Discards everything: for a run with no store, and for a replay that executes no step."""

    is_persistent = False

    async def append(
        self, entry: JournalEntry, dead_letter: DeadLetterRow | None = None, *, durable: bool = False
    ) -> None:
        pass

    def append_blocking(self, entry: JournalEntry) -> None:
        pass

    def register_writers(self, count: int) -> AbstractContextManager[None]:
        return nullcontext()


class EffectTransaction(Tx, Protocol):
    def complete(self) -> None:
        """Raise now if the commit could fail because of what the effect did."""

    def append(self, entry: JournalEntry, dead_letter: DeadLetterRow | None) -> None:
        """Add the step's record to the transaction."""


class CallRecord(Protocol):
    """The stored row and the budget charges of one request."""

    estimate: Spend
    """What the budgets are charged until the actual usage is known."""

    async def begin(self, call: CallRow, request_prefix: str) -> CallRow:
        """Wait until every budget allows the request, record it durably, and return it with its id.

        Raise `RunSuspended` if a budget is exhausted.
        """

    async def complete(self, call: CallRow, unreported: Spend) -> None:
        """Record the outcome durably. `unreported` estimates the usage that `call` lacks."""

    def abandon(self) -> None:
        """Leave the call charged at its estimate, and let no other request wait for it."""


class DurableRecorder(Recorder):
    """Also records model calls, reviews and effects. A graph that has any of those always runs with one.

    `run_key` is the run's primary key.
    """

    is_persistent = True
    run_key: int

    @property
    @abstractmethod
    def idempotency_seed(self) -> str:
        """Unique to the run, for the keys of its effects."""

    @abstractmethod
    async def check_lease(self) -> None: ...

    @abstractmethod
    async def sync(self) -> None:
        """Make every committed write survive a power loss."""

    @abstractmethod
    def open_transaction(
        self, timeout_seconds: float | None, check_started: Callable[[], None]
    ) -> AbstractContextManager[EffectTransaction]:
        """Begin the transaction of a `gw.Tx` effect, in a worker thread. Leaving the block commits it.

        `check_started` is called once the transaction has begun, which may take long, and may raise to end it.
        """

    @abstractmethod
    async def open_review(self, review: ReviewRow) -> ReviewRow:
        """Record `review` durably, and return it with its id."""

    @abstractmethod
    async def close_review(self, review: ReviewRow) -> ReviewRow:
        """Record the status of `review`, unless it was decided meanwhile. Return the stored review."""

    @abstractmethod
    def create_call_record(
        self, estimator: UsageEstimator, size: RequestSize, timeout_seconds: float, token: CancellationToken
    ) -> CallRecord: ...

    @abstractmethod
    async def record_reused_call(self, call: CallRow, request_prefix: str) -> CallRow:
        """Record a reply that was copied from another run, and return it with its id."""

    @abstractmethod
    async def mark_malformed(self, call_id: int, error: str) -> None: ...
