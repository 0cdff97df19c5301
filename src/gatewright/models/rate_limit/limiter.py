"""`RateLimiter`: the queue of requests to one model."""

import asyncio
from collections import deque
from dataclasses import dataclass
from math import inf

from gatewright.clock import Clock
from gatewright.models.rate_limit.adaptive import SECONDS_PER_MINUTE, AdaptiveRateController

CLOCK_EPSILON_SECONDS = 1e-5
"""The tolerance for floating-point rounding in seconds since the epoch."""
_MAX_CATCH_UP_SECONDS = 0.05
"""The request schedule compensates for a timer that fires up to this late."""
_MIN_REJECTION_LATENCY_SECONDS = 0.25


@dataclass(slots=True)
class Permit:
    """Permission to send one request. `RateLimiter.release` records the request's outcome in it."""

    issued_at: float
    tokens: int
    is_released: bool = False
    is_rate_limited: bool = False
    retry_after: float | None = None


@dataclass(slots=True)
class _Waiter:
    queued_at: float
    tokens: int
    future: asyncio.Future[Permit]


class RateLimiter:
    """Enforces the configured limits of one model, and slows all its callers when the server responds with 429.

    All runs that call the model share the limiter, on one event loop. Permits are issued in FIFO order.

    Args:
        clock: The source of time.
        requests_per_minute: The maximum request rate. Requests are spaced evenly.
        tokens_per_minute: The maximum number of tokens in any 60 seconds.
        concurrency: The maximum number of unreleased permits.
    """

    def __init__(
        self,
        clock: Clock,
        *,
        requests_per_minute: float | None = None,
        tokens_per_minute: float | None = None,
        concurrency: int | None = None,
    ) -> None:
        self._clock = clock
        self._max_rate = requests_per_minute / SECONDS_PER_MINUTE if requests_per_minute else inf
        self._tokens_per_minute = tokens_per_minute
        self._concurrency = concurrency or inf
        self._controller = AdaptiveRateController()
        self._in_flight_count = 0
        self._last_slot_time = -inf
        self._waiters: deque[_Waiter] = deque()
        self._timer: asyncio.Task[None] | None = None
        self._timer_deadline = inf
        self._token_window: deque[Permit] = deque()
        """The permits of the last minute, if `tokens_per_minute` is set."""
        self._window_token_count = 0
        self._unreported_permits: deque[Permit] = deque()
        """The permits whose outcome the controller has not received."""
        self._rejection_latency = 2 * _MIN_REJECTION_LATENCY_SECONDS
        """An estimated upper bound, in seconds, on the latency of a 429 response."""
        self._latest_time = -inf
        self._clock_offset = 0.0

    def try_acquire(self, estimated_tokens: int = 0) -> Permit | None:
        """Return a permit if one is available without waiting, or else None."""
        now = self._get_monotonic_time()
        if self._waiters or self._in_flight_count >= self._concurrency:
            return None
        if self._compute_ready_time(estimated_tokens, now) > now:
            return None
        return self._issue_permit(estimated_tokens, now, now)

    async def acquire(self, estimated_tokens: int = 0) -> Permit:
        """Wait for a permit, which the caller must release. Safe to cancel."""
        if permit := self.try_acquire(estimated_tokens):
            return permit
        now = self._get_monotonic_time()
        waiter = _Waiter(now, estimated_tokens, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        self._admit_waiters(now)
        try:
            return await waiter.future
        except asyncio.CancelledError:
            if waiter.future.done() and not waiter.future.cancelled():
                self.release(waiter.future.result(), tokens=0)
            else:
                waiter.future.cancel()
                self._admit_waiters(self._get_monotonic_time())
            raise

    def release(
        self,
        permit: Permit,
        *,
        tokens: int | None = None,
        rate_limited: bool = False,
        retry_after: float | None = None,
    ) -> None:
        """Release `permit` and record the outcome of its request. A second release has no effect.

        Args:
            permit: The permit of the request.
            tokens: The actual token count, which replaces the estimate, or None if it is unknown.
            rate_limited: Whether the server rejected the request for exceeding its rate limit.
            retry_after: The delay in seconds that the server requested.
        """
        if permit.is_released:
            return
        now = self._get_monotonic_time()
        permit.is_released = True
        permit.is_rate_limited = rate_limited
        permit.retry_after = retry_after
        self._in_flight_count -= 1
        if rate_limited:
            tokens = tokens or 0
            latency = now - permit.issued_at
            self._rejection_latency = max(_MIN_REJECTION_LATENCY_SECONDS, 1.5 * latency, 0.95 * self._rejection_latency)
        if tokens is not None and self._token_window and permit.issued_at >= self._token_window[0].issued_at:
            self._window_token_count += tokens - permit.tokens
            permit.tokens = tokens
        self._report_outcomes(now)
        if self._waiters:
            self._admit_waiters(now)

    def _get_monotonic_time(self) -> float:
        """Return the clock's time, plus an offset that cancels each backward jump of the clock."""
        now = self._clock.now() + self._clock_offset
        if now < self._latest_time:
            self._clock_offset += self._latest_time - now
            return self._latest_time
        self._latest_time = now
        return now

    def _report_outcomes(self, now: float) -> None:
        """Pass outcomes to the controller in the order in which their requests were sent.

        A 429 arrives sooner than a reply, so in order of arrival a slow server would appear to reject every request.
        A request that is still open after `_rejection_latency` counts as accepted.
        """
        permits = self._unreported_permits
        while permits and (permits[0].is_released or permits[0].issued_at < now - self._rejection_latency):
            permit = permits.popleft()
            if permit.is_rate_limited:
                self._controller.record_rejection(permit.issued_at, now, permit.retry_after)
            else:
                self._controller.record_acceptance(permit.issued_at, now)

    def _get_next_slot_time(self) -> float:
        interval = 1 / min(self._max_rate, self._controller.rate)
        return max(self._last_slot_time + interval, self._controller.paused_until)

    def _compute_ready_time(self, tokens: int, now: float) -> float:
        """Return the earliest time at which a request with `tokens` tokens can be sent."""
        ready_time = self._get_next_slot_time()
        if self._tokens_per_minute:
            window = self._token_window
            while window and window[0].issued_at + SECONDS_PER_MINUTE <= now + CLOCK_EPSILON_SECONDS:
                self._window_token_count -= window.popleft().tokens
            # An empty window admits a request of any size. Otherwise one above the limit would wait forever.
            if self._window_token_count and self._window_token_count + tokens > self._tokens_per_minute:
                ready_time = max(ready_time, window[0].issued_at + SECONDS_PER_MINUTE)
        return ready_time - CLOCK_EPSILON_SECONDS

    def _issue_permit(self, tokens: int, queued_at: float, now: float) -> Permit:
        permit = Permit(now, tokens)
        self._in_flight_count += 1
        self._last_slot_time = max(self._get_next_slot_time(), queued_at, now - _MAX_CATCH_UP_SECONDS)
        self._unreported_permits.append(permit)
        if self._tokens_per_minute:
            self._token_window.append(permit)
            self._window_token_count += tokens
        return permit

    def _admit_waiters(self, now: float) -> None:
        """Issue a permit to each waiter that is ready, and set the timer for the next waiter."""
        deadline = inf
        while self._waiters:
            waiter = self._waiters[0]
            if not waiter.future.done():
                if self._in_flight_count >= self._concurrency:
                    break
                ready_time = self._compute_ready_time(waiter.tokens, now)
                if ready_time > now:
                    deadline = ready_time + CLOCK_EPSILON_SECONDS
                    break
                waiter.future.set_result(self._issue_permit(waiter.tokens, waiter.queued_at, now))
            self._waiters.popleft()
        if deadline != self._timer_deadline:
            if self._timer:
                self._timer.cancel()
            self._timer_deadline = deadline
            self._timer = asyncio.create_task(self._run_timer(deadline)) if deadline < inf else None

    async def _run_timer(self, deadline: float) -> None:
        await self._clock.sleep(max(0, deadline - self._get_monotonic_time()))
        self._timer, self._timer_deadline = None, inf
        now = self._get_monotonic_time()
        self._report_outcomes(now)
        self._admit_waiters(now)
