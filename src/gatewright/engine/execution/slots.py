"""The concurrency limit of one batch, and which of its runs are blocked."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

POLL_INTERVAL_SECONDS = 0.005
_REACQUIRE_POLL_INTERVAL_SECONDS = 0.05


class RunSlots:
    """A run that waits for the outcome of other rows releases its slot, so that one more row can start.

    Runs are identified by their keys. All methods must be called on the engine's loop.
    """

    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self.live_count = 0
        self.slot_freed = asyncio.Event()
        self.is_producer_waiting = False
        self.is_producer_done = False
        self._blocked: Counter[int] = Counter()
        self._released_run_keys: set[int] = set()
        self._reacquiring_count = 0

    @property
    def has_free_slot(self) -> bool:
        return self.live_count - len(self._released_run_keys) + self._reacquiring_count < self.concurrency

    @property
    def is_stalled(self) -> bool:
        """Whether every live run is blocked and no further run can start."""
        return (self.is_producer_done or self.is_producer_waiting) and self.live_count <= len(self._blocked)

    def wake_producer(self) -> None:
        self.is_producer_waiting = False
        self.slot_freed.set()

    @contextmanager
    def mark_blocked(self, run_key: int) -> Iterator[None]:
        self._blocked[run_key] += 1
        try:
            yield
        finally:
            self._blocked[run_key] -= 1
            if not self._blocked[run_key]:
                del self._blocked[run_key]

    def release_slot(self, run_key: int) -> None:
        self._released_run_keys.add(run_key)
        self.wake_producer()

    def force_reacquire_slot(self, run_key: int) -> None:
        """Take the slot back at once, for a run that is about to end."""
        self._released_run_keys.discard(run_key)

    async def reacquire_slot(self, run_key: int) -> None:
        """Wait until fewer than `concurrency` runs are working, then take the slot back. Safe to cancel."""
        self._reacquiring_count += 1
        try:
            while (
                run_key in self._released_run_keys
                and self.live_count - len(self._released_run_keys | set(self._blocked)) >= self.concurrency
            ):
                await asyncio.sleep(_REACQUIRE_POLL_INTERVAL_SECONDS)
        finally:
            self._reacquiring_count -= 1
            self._released_run_keys.discard(run_key)
            self.wake_producer()
