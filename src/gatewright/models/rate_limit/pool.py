"""Creation of one `RateLimiter` for each model name and `base_url`, from the settings of all roles."""

import sys
from collections.abc import Iterable
from typing import Protocol
lazy import resource

from gatewright.clock import Clock
from gatewright.models.protocol import Model
from gatewright.models.rate_limit.limiter import RateLimiter
from gatewright.models.settings import ModelSettings

_MAX_DEFAULT_CONCURRENCY = 256
"""The cap on open requests to a real model that has no `concurrency` setting."""

type _LimiterKey = tuple[str, str | None]


class SharedLimiterFactory(Protocol):
    """Creates a limiter whose limits apply across processes. `local_concurrency` applies to this process alone."""

    def __call__(
        self,
        name: str,
        clock: Clock,
        /,
        *,
        requests_per_minute: float | None,
        tokens_per_minute: float | None,
        concurrency: int | None,
        local_concurrency: int | None,
    ) -> RateLimiter: ...


class RateLimiterPool:
    """The rate limiters of one engine. Roles that use the same model share a limiter, and the lowest limits apply."""

    def __init__(self, all_settings: Iterable[ModelSettings], clock: Clock) -> None:
        self._all_settings = list(all_settings)
        self._clock = clock
        self._limiters: dict[_LimiterKey, RateLimiter] = {}
        self._create_shared_limiter: SharedLimiterFactory | None = None

    def share_limits(self, create_limiter: SharedLimiterFactory) -> None:
        """Discard the existing limiters, and use `create_limiter` for each model that has a configured limit."""
        self._create_shared_limiter = create_limiter
        self._limiters.clear()

    def get_limiter(self, settings: ModelSettings, model: Model) -> RateLimiter:
        key = _get_key(settings)
        if key not in self._limiters:
            self._limiters[key] = self._create_limiter(settings, model)
        return self._limiters[key]

    def _create_limiter(self, settings: ModelSettings, model: Model) -> RateLimiter:
        key = _get_key(settings)
        peers = [peer for peer in [*self._all_settings, settings] if _get_key(peer) == key]
        requests_per_minute = _find_lowest_limit(peer.requests_per_minute for peer in peers)
        tokens_per_minute = _find_lowest_limit(peer.tokens_per_minute for peer in peers)
        concurrency = _find_lowest_limit(peer.concurrency for peer in peers)
        local_concurrency = concurrency or model.concurrency or self._compute_default_concurrency(model)
        if self._create_shared_limiter and (requests_per_minute or tokens_per_minute or concurrency):
            return self._create_shared_limiter(
                " ".join(filter(None, key)),
                self._clock,
                requests_per_minute=requests_per_minute,
                tokens_per_minute=tokens_per_minute,
                concurrency=concurrency,
                local_concurrency=local_concurrency,
            )
        return RateLimiter(
            self._clock,
            requests_per_minute=requests_per_minute,
            tokens_per_minute=tokens_per_minute,
            concurrency=local_concurrency,
        )

    def _compute_default_concurrency(self, model: Model) -> int | None:
        """Return a cap on open requests that leaves half of the process's file descriptors for other uses."""
        limiter_count = len({_get_key(settings) for settings in self._all_settings})
        caps = [_MAX_DEFAULT_CONCURRENCY] if model.is_real else []
        if sys.platform != "win32" and (file_limit := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) > 0:
            caps.append(max(file_limit // (2 * max(limiter_count, 2)), 1))
        return min(caps, default=None)


def _get_key(settings: ModelSettings) -> _LimiterKey:
    return settings.model, settings.base_url


def _find_lowest_limit[T: (int, float)](limits: Iterable[T | None]) -> T | None:
    return min((limit for limit in limits if limit), default=None)
