"""The wait before a retry."""

import random

from gatewright.graph.retry import RetryPolicy

_MAX_DOUBLINGS = 50


def compute_backoff(policy: RetryPolicy, failure_count: int, retry_after: float | None) -> float:
    """Return the seconds to wait: `retry_after` if the failure gave one, or else an exponential wait with jitter."""
    if retry_after is not None:
        return max(retry_after, 0.0)
    seconds = min(policy.backoff * 2.0 ** min(failure_count - 1, _MAX_DOUBLINGS), policy.max_backoff)
    return seconds * random.uniform(0.5, 1.0)
