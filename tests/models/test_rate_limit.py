"""`RateLimiter` enforces the configured limits and infers the server's. All tests run in virtual time."""

import asyncio
import math

import pytest

from gatewright.models.rate_limit.limiter import RateLimiter
from tests.models.simulation import (
    START_TIME,
    LoopClock,
    build_fixed_window,
    build_sliding_window,
    build_token_bucket,
    run_in_virtual_time,
    simulate_batch,
)

SERVER_FACTORIES = {
    "burst 50": lambda: build_token_bucket(50, 50),
    "burst 2": lambda: build_token_bucket(50, 2),
    "fixed": lambda: build_fixed_window(50, 1),
    "sliding": lambda: build_sliding_window(50, 1),
}
parametrize_retry_after = pytest.mark.parametrize(
    "get_retry_after", [lambda delay: None, math.ceil], ids=["no header", "Retry-After"]
)


@parametrize_retry_after
@pytest.mark.parametrize("build_server", SERVER_FACTORIES.values(), ids=SERVER_FACTORIES)
@pytest.mark.parametrize(("concurrency", "latency"), [(32, 0.02), (32, 0.5), (32, 2), (200, 0.02), (200, 2)])
def test_per_second_limit_is_inferred_without_failed_rows(build_server, get_retry_after, concurrency, latency):
    result = simulate_batch(
        build_server(), row_count=1500, concurrency=concurrency, latency=latency, get_retry_after=get_retry_after
    )
    assert result.failed_row_count == 0
    assert 1500 / result.elapsed_seconds >= 0.8 * min(50, concurrency / latency)
    assert result.request_count < 1500 * 1.6


@parametrize_retry_after
@pytest.mark.parametrize("concurrency", [32, 200])
@pytest.mark.parametrize(
    ("build_server", "rate", "size", "row_count"),
    [
        (build_fixed_window, 10, 60, 1800),
        (build_sliding_window, 10, 60, 1800),
        (build_token_bucket, 1 / 6, 10, 150),
        (build_token_bucket, 50, 1, 3000),
    ],
)
def test_per_minute_or_burstless_limit_is_inferred(build_server, rate, size, row_count, concurrency, get_retry_after):
    server = build_server(rate, size)
    result = simulate_batch(
        server, row_count=row_count, concurrency=concurrency, latency=0.5, get_retry_after=get_retry_after
    )
    assert result.failed_row_count == 0
    assert row_count / result.elapsed_seconds >= 0.8 * rate


@parametrize_retry_after
@pytest.mark.parametrize("latency", [0.02, 0.5])
def test_random_rejections_do_not_slow_other_requests(get_retry_after, latency):
    result = simulate_batch(
        lambda now: None,
        row_count=3000,
        concurrency=32,
        latency=latency,
        get_retry_after=get_retry_after,
        noise_ratio=0.05,
    )
    retry_delay = get_retry_after(0.5) or 0.5
    unthrottled_seconds = 3000 / 32 * (latency + 0.002 + retry_delay * 0.05 / 0.95) + 2 * retry_delay
    assert result.failed_row_count == 0
    assert result.elapsed_seconds < unthrottled_seconds / 0.8


def test_rate_recovers_when_the_limit_is_removed():
    token_bucket = build_token_bucket(5, 5)

    def handle_request(now):
        return token_bucket(now) if now < START_TIME + 30 else None

    result = simulate_batch(handle_request, row_count=5000, concurrency=32, latency=0.1, get_retry_after=math.ceil)
    assert result.failed_row_count == 0
    assert result.elapsed_seconds < 90


def measure_send_times(token_estimates, *, actual_tokens=None, latency=0.0, **limits):
    """Return the time at which each request gets its permit, and assert that permits are issued in FIFO order."""

    async def main():
        clock = LoopClock()
        limiter = RateLimiter(clock, **limits)
        times_by_index = {}

        async def send_request(index, estimate):
            permit = await limiter.acquire(estimate)
            times_by_index[index] = round(clock.now() - START_TIME, 3)
            await clock.sleep(latency)
            limiter.release(permit, tokens=actual_tokens)
            limiter.release(permit)  # A second release must have no effect.

        await asyncio.gather(*(send_request(index, estimate) for index, estimate in enumerate(token_estimates)))
        assert list(times_by_index) == sorted(times_by_index)
        return list(times_by_index.values())

    return run_in_virtual_time(main)


def test_configured_limits_are_enforced_in_fifo_order():
    assert measure_send_times([1] * 3) == [0, 0, 0]
    assert measure_send_times([1] * 3, requests_per_minute=30) == [0, 2, 4]
    assert measure_send_times([1] * 5, concurrency=2, latency=1) == [0, 0, 1, 1, 2]
    assert measure_send_times([60, 60, 10, 500, 1], tokens_per_minute=100) == [0, 60, 60, 120, 180]


def test_actual_token_counts_replace_the_estimates():
    assert measure_send_times([60, 60], actual_tokens=10, latency=1, tokens_per_minute=100) == [0, 1]
    assert measure_send_times([10, 10], actual_tokens=95, latency=1, tokens_per_minute=100, concurrency=1) == [0, 60]


def test_all_callers_wait_for_retry_after_when_every_request_is_rejected():
    async def main():
        clock = LoopClock()
        limiter = RateLimiter(clock)
        for permit in [await limiter.acquire() for _ in range(8)]:
            limiter.release(permit, rate_limited=True, retry_after=20)
        await limiter.acquire()
        return clock.now() - START_TIME

    assert run_in_virtual_time(main) == pytest.approx(20, abs=0.01)


@pytest.mark.parametrize("is_already_admitted", [False, True])
def test_cancelled_waiter_leaks_no_permit_or_task(is_already_admitted):
    async def main():
        limiter = RateLimiter(LoopClock(), concurrency=1, tokens_per_minute=100)
        permit = await limiter.acquire(10)
        cancelled_task, next_task, blocked_task = (asyncio.create_task(limiter.acquire(80)) for _ in range(3))
        await asyncio.sleep(1)
        if is_already_admitted:
            limiter.release(permit)
        cancelled_task.cancel()
        limiter.release(permit)
        limiter.release(await asyncio.wait_for(next_task, 1))
        blocked_task.cancel()
        await asyncio.sleep(1)
        return len(asyncio.all_tasks())

    assert run_in_virtual_time(main) == 1


def test_backward_clock_jump_does_not_delay_requests():
    async def main():
        clock = LoopClock()
        limiter = RateLimiter(clock, requests_per_minute=60)
        await limiter.acquire()
        clock.now = lambda: LoopClock().now() - 3600
        await limiter.acquire()
        return asyncio.get_running_loop().time()

    assert run_in_virtual_time(main) == pytest.approx(1, abs=0.01)
