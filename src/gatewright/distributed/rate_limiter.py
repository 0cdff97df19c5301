"""A model's configured rate limits, enforced through the store so that they hold for all workers together."""

import asyncio
import secrets
from contextlib import suppress
from functools import partial
from typing import Any, override

from gatewright.clock import Clock
from gatewright.errors import StoreError
from gatewright.models.rate_limit.adaptive import SECONDS_PER_MINUTE
from gatewright.models.rate_limit.limiter import Permit, RateLimiter
from gatewright.store.distributed.shared_limits import SharedLimits, release_permit, request_permit
from gatewright.store.group_commit import GroupCommitter

_POLL_INTERVAL_SECONDS = {"concurrency": 0.03, "tokens": 0.15}
"""By the limit that refused a request."""


class SharedRateLimiter(RateLimiter):
    """Each worker still adapts to its own 429 responses, and keeps its own cap of `local_concurrency`."""

    def __init__(
        self,
        committer: GroupCommitter,
        model: str,
        clock: Clock,
        *,
        requests_per_minute: float | None,
        tokens_per_minute: float | None,
        concurrency: int | None,
        local_concurrency: int | None,
    ) -> None:
        super().__init__(clock, concurrency=local_concurrency)
        self._committer = committer
        interval_seconds = SECONDS_PER_MINUTE / requests_per_minute if requests_per_minute else 0.0
        self._shared_limits = SharedLimits(model, interval_seconds, tokens_per_minute, concurrency)
        self._request_lock = asyncio.Lock()
        self._stored_permit_ids: dict[int, str] = {}
        self._release_tasks: set[asyncio.Task[None]] = set()

    @override
    def try_acquire(self, estimated_tokens: int = 0) -> None:
        """Only the store can grant a permit."""

    async def acquire(self, estimated_tokens: int = 0) -> Permit:
        permit_id, write = secrets.token_hex(8), None
        owner = self._committer.database.owner
        request = partial(
            request_permit, limits=self._shared_limits, permit_id=permit_id, tokens=estimated_tokens, owner=owner
        )
        # One request at a time, so that a worker that dies has reserved one slot at most.
        async with self._request_lock:
            try:
                while True:
                    write = self._committer.enqueue(request)
                    result = await asyncio.shield(write)
                    if not isinstance(result, str):
                        break
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS[result])
                await asyncio.sleep(result)
                permit = await super().acquire(estimated_tokens)
            except BaseException:
                self._release_stored_permit(permit_id, 0, write)
                raise
        self._stored_permit_ids[id(permit)] = permit_id
        return permit

    def release(self, permit: Permit, *, tokens: int | None = None, **outcome: Any) -> None:
        super().release(permit, tokens=tokens, **outcome)
        if permit_id := self._stored_permit_ids.pop(id(permit), None):
            self._release_stored_permit(permit_id, 0 if outcome.get("rate_limited") else tokens)

    def _release_stored_permit(
        self, permit_id: str, tokens: int | None, pending_write: asyncio.Future[Any] | None = None
    ) -> None:
        async def release_with_retries() -> None:
            if pending_write:
                await asyncio.gather(pending_write, return_exceptions=True)
            while True:
                with suppress(StoreError):
                    return await self._committer.enqueue(partial(release_permit, permit_id=permit_id, tokens=tokens))
                await asyncio.sleep(1)

        if self._shared_limits.stores_permits:
            task = asyncio.create_task(release_with_retries())
            self._release_tasks.add(task)
            task.add_done_callback(self._release_tasks.discard)
