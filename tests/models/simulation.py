"""Simulation of a batch against a rate-limited server, in virtual time.

A server is a function of the current time. It returns None if it accepts a request, or else the seconds until it would.
"""

import asyncio
import random
import selectors
from collections import Counter, deque
from dataclasses import dataclass

from gatewright.clock import Clock
from gatewright.models.rate_limit.limiter import RateLimiter

START_TIME = 1_800_000_000.3
MAX_ATTEMPTS = 11


class LoopClock(Clock):
    def now(self):
        return START_TIME + asyncio.get_running_loop().time()


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """An event loop that advances its time to the next timer instead of waiting for it."""

    def __init__(self):
        self.virtual_time = 0.0
        selector = selectors.SelectSelector()
        selector.select = self._advance_time
        super().__init__(selector)

    def _advance_time(self, timeout):
        assert timeout is not None, "Deadlock: no task is ready and no timer is scheduled"
        self.virtual_time += timeout
        return []

    def time(self):
        return self.virtual_time


def run_in_virtual_time(main):
    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        return runner.run(main())


def build_token_bucket(rate, burst):
    token_count, refilled_at = burst, None

    def handle_request(now):
        nonlocal token_count, refilled_at
        token_count = min(burst, token_count + (now - (refilled_at or now)) * rate)
        refilled_at = now
        if token_count < 1:
            return (1 - token_count) / rate
        token_count -= 1
        return None

    return handle_request


def build_fixed_window(rate, window_seconds):
    request_counts = Counter()

    def handle_request(now):
        window_index = now // window_seconds
        request_counts[window_index] += 1
        if request_counts[window_index] > rate * window_seconds:
            return window_seconds - now % window_seconds
        return None

    return handle_request


def build_sliding_window(rate, window_seconds):
    acceptance_times = deque()

    def handle_request(now):
        while acceptance_times and acceptance_times[0] <= now - window_seconds:
            acceptance_times.popleft()
        if len(acceptance_times) >= rate * window_seconds:
            return acceptance_times[0] + window_seconds - now
        acceptance_times.append(now)
        return None

    return handle_request


@dataclass
class SimulationResult:
    failed_row_count: int = 0
    request_count: int = 0
    elapsed_seconds: float = 0


def simulate_batch(server, *, row_count, concurrency, latency, get_retry_after, noise_ratio=0.0, seed=0):
    """Send one request for each row, with the engine's default retries.

    `get_retry_after` converts the server's true delay to its Retry-After header, and `noise_ratio` is the fraction of
    requests that are rejected at random.
    """
    rng = random.Random(seed)
    result = SimulationResult()
    pending_rows = iter(range(row_count))

    async def process_row(clock, limiter):
        for attempt in range(MAX_ATTEMPTS):
            permit = await limiter.acquire(100)
            result.request_count += 1
            await clock.sleep(rng.uniform(0.001, 0.003))
            delay = 0.5 if rng.random() < noise_ratio else server(clock.now())
            if delay is None:
                await clock.sleep(latency * rng.uniform(0.7, 1.3))
                limiter.release(permit, tokens=100)
                return
            retry_after = get_retry_after(delay)
            limiter.release(permit, rate_limited=True, retry_after=retry_after)
            await clock.sleep(retry_after or min(30, 0.5 * 2**attempt) * rng.uniform(0.5, 1))
        result.failed_row_count += 1

    async def main():
        clock = LoopClock()
        limiter = RateLimiter(clock)

        async def run_worker():
            for _ in pending_rows:
                await process_row(clock, limiter)

        await asyncio.gather(*(run_worker() for _ in range(concurrency)))
        result.elapsed_seconds = clock.now() - START_TIME

    run_in_virtual_time(main)
    return result
