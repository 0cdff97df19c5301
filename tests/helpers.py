"""Helpers that the tests of every package share."""

import time


def wait_until(predicate, *, description="the condition", timeout_seconds=60):
    """Poll `predicate` and return its first truthy result."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s waiting for {description}"
        time.sleep(0.01)
    return result
