"""The exceptions that suspend a run, and the token that stops runs from outside."""

import asyncio
from collections.abc import Awaitable
from typing import Literal

INTERRUPTED_REASON = "Interrupted. Resume it, or run the same command again."
INTERRUPTED_CODE = "interrupted"


class RunSuspended(Exception):
    """The run or branch cannot continue now. Executing it again replays its record and reaches the same step.

    `code` becomes `Run.reason_code`. `wake_at` is the time at which the run can continue with no outside action.
    """

    def __init__(
        self, status: Literal["waiting", "paused", "queued"], reason: str, *, code: str, wake_at: float | None = None
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.reason = reason
        self.code = code
        self.wake_at = wake_at


class CodeChanged(RunSuspended):
    """The current code does not fit the run's record."""

    def __init__(self, reason: str) -> None:
        super().__init__("paused", reason, code="code_changed")


class CancellationToken:
    """Stops runs before their next step or request. Work in flight is finished and recorded.

    `status` is the status that the runs get: `"paused"` after `pause`, and `"queued"` after `interrupt`.
    """

    __slots__ = ("_children", "_waits", "pauses_only_requests", "reason", "reason_code", "status")

    def __init__(self) -> None:
        self.status: Literal["paused", "queued"] | None = None
        self.reason = ""
        self.reason_code = ""
        self.pauses_only_requests = False
        """Whether runs may execute steps until their next model request, and so finish with what they have paid for."""
        self._waits: set[asyncio.Timeout] = set()
        self._children: list[CancellationToken] = []

    @property
    def is_interrupted(self) -> bool:
        return self.status == "queued"

    def create_child(self) -> CancellationToken:
        """Return a token that can be paused on its own, and is interrupted with this one."""
        child = CancellationToken()
        self._children.append(child)
        child.status, child.reason, child.reason_code = self.status, self.reason, self.reason_code
        return child

    def remove_child(self, child: CancellationToken) -> None:
        # A new list, because another thread may be iterating over the current one.
        self._children = [other for other in self._children if other is not child]

    def pause(self, reason: str, *, code: str, only_requests: bool = False) -> None:
        """Pause the runs. A token that is already set keeps its reason."""
        self.pauses_only_requests = only_requests and (self.status is None or self.pauses_only_requests)
        if self.status is None:
            self.reason, self.reason_code, self.status = reason, code, "paused"
            self._cancel_waits()

    def request_interrupt(self) -> None:
        """Prevent further steps. Any thread may call this, but only `interrupt` ends a wait in progress."""
        self.reason, self.reason_code, self.status = INTERRUPTED_REASON, INTERRUPTED_CODE, "queued"
        for child in self._children:
            child.request_interrupt()

    def interrupt(self) -> None:
        """Prevent further steps and end all waits. Call this on the engine's loop."""
        self.request_interrupt()
        self._cancel_waits()
        for child in self._children:
            child.interrupt()

    def _cancel_waits(self) -> None:
        while self._waits:
            self._waits.pop().reschedule(0)

    def raise_if_set(self) -> None:
        if self.status:
            raise RunSuspended(self.status, self.reason, code=self.reason_code)

    async def await_or_cancel[T](self, awaitable: Awaitable[T]) -> T:
        """Return the result of `awaitable`, or cancel it and raise `RunSuspended` if this token is set first.

        `awaitable` must be safe to cancel, such as a backoff sleep. Never pass a model request.
        """
        is_set = bool(self.status)  # Read once, because another thread may set it.
        scope = asyncio.timeout(0 if is_set else None)
        try:
            async with scope:
                if not is_set:
                    self._waits.add(scope)
                return await awaitable
        except TimeoutError:
            self.raise_if_set()
            raise
        finally:
            self._waits.discard(scope)
