"""A clock that a test controls."""

import asyncio
from datetime import UTC, datetime, timedelta

from gatewright.clock import Clock
from gatewright.errors import UsageError

_DEFAULT_START = datetime(2030, 1, 1, tzinfo=UTC)
_POLL_INTERVAL_SECONDS = 0.001


class FakeClock(Clock):
    """A clock for `Engine(clock=...)`. Backoff, rate limits and review deadlines follow it; `timeout=` does not.

    Args:
        start: The initial time, as a datetime or as seconds since the epoch.
        auto: Whether a sleep advances the clock to its end, the earliest first, and so takes no real time. If False,
            a sleep lasts until `advance` has covered it.

    Attributes:
        sleeps: The length in seconds of every sleep that has started.
    """

    def __init__(self, start: datetime | float = _DEFAULT_START, *, auto: bool = True) -> None:
        self.auto = auto
        self.sleeps: list[float] = []
        self._start = self._now = start.timestamp() if isinstance(start, datetime) else float(start)
        self._wake_times: list[float] = []

    def now(self) -> float:
        """Return the clock's time in seconds since the epoch."""
        return self._now

    @property
    def elapsed(self) -> float:
        """The seconds since `start`."""
        return self._now - self._start

    @property
    def sleepers(self) -> int:
        """The number of sleeps in progress."""
        return len(self._wake_times)

    def advance(self, by: timedelta | float) -> None:
        """Move the clock forward. Any thread may call this.

        Args:
            by: A timedelta, or seconds.

        Raises:
            UsageError: `by` is negative.
        """
        seconds = by.total_seconds() if isinstance(by, timedelta) else by
        if not seconds >= 0:
            raise UsageError(
                f"A FakeClock only goes forward, got by={by!r}.",
                hint="For an earlier time, create another with that start.",
            )
        self._now += seconds

    async def sleep(self, seconds: float) -> None:
        """Return once the clock has advanced by `seconds`."""
        # Polling ties the clock to no loop or thread, so one clock can outlive several engines.
        wake_time = self._now + seconds
        self.sleeps.append(seconds)
        self._wake_times.append(wake_time)
        try:
            await asyncio.sleep(0)
            while self._now < wake_time:
                # A sleep must be the earliest for a whole poll, so that a task that just woke can start a shorter one.
                was_earliest = self.auto and wake_time == min(self._wake_times)
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                if was_earliest and wake_time == min(self._wake_times):
                    self._now = max(self._now, wake_time)
        finally:
            self._wake_times.remove(wake_time)
