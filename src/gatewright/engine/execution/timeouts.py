"""The `timeout=` of a node, a graph or a fan-out, whose timer can be stopped while a model is failing."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar


class _Timer:
    def __init__(self, scope: asyncio.Timeout) -> None:
        self._scope = scope
        self._suspension_count = 0
        self._remaining_seconds: float | None = None
        self.has_exited = False

    def suspend(self) -> None:
        self._suspension_count += 1
        if self._is_active and (deadline := self._scope.when()) is not None:
            self._remaining_seconds = deadline - asyncio.get_running_loop().time()
            self._scope.reschedule(None)

    def resume(self) -> None:
        self._suspension_count -= 1
        if self._is_active and not self._suspension_count and self._remaining_seconds is not None:
            self._scope.reschedule(asyncio.get_running_loop().time() + self._remaining_seconds)

    @property
    def _is_active(self) -> bool:
        return not (self.has_exited or self._scope.expired())


_enclosing_timers: ContextVar[tuple[tuple[object, _Timer], ...]] = ContextVar("enclosing_timers", default=())
"""Each with the run that owns it. A run that a node starts inherits the context of that node."""


@asynccontextmanager
async def enforce_timeout(owner: object, seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
    """Act as `asyncio.timeout(seconds)`, except that time inside `suspend_timeouts(owner)` does not count."""
    async with asyncio.timeout(seconds) as scope:
        timer = _Timer(scope)
        token = _enclosing_timers.set((*_enclosing_timers.get(), (owner, timer)))
        try:
            yield scope
        finally:
            timer.has_exited = True
            _enclosing_timers.reset(token)


@contextmanager
def suspend_timeouts(owner: object) -> Iterator[None]:
    """Stop the timer of each `enforce_timeout` of `owner` that encloses the caller."""
    timers = [timer for timer_owner, timer in _enclosing_timers.get() if timer_owner is owner]
    for timer in timers:
        timer.suspend()
    try:
        yield
    finally:
        for timer in timers:
            timer.resume()
