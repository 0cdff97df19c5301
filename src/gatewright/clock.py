"""Time as the engine sees it, so that tests can replace it."""

import asyncio
import time


class Clock:
    """The system clock. `gatewright.testing.FakeClock` replaces it in tests."""

    def now(self) -> float:
        """Return seconds since the epoch, because waits and deadlines must outlive the process."""
        return time.time()

    async def sleep(self, seconds: float) -> None:
        """Return after `seconds`."""
        await asyncio.sleep(seconds)
