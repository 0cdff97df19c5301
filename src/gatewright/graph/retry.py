"""Retry policies, and the exceptions with which a node classifies its own failure."""

from dataclasses import asdict, dataclass, replace

from gatewright.errors import UsageError
from gatewright.types import FailureCategory


class Transient(Exception):
    """Raise this in a node to report a temporary failure. The engine retries the node.

    Args:
        reason: The error message.
        retry_after: The number of seconds to wait before the retry. Defaults to the policy's backoff.
    """

    def __init__(self, reason: str = "a transient failure", *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Blocked(Exception):
    """Raise this in a node when no run can continue until an external condition changes. The batch pauses."""


class StepFailed(Exception):
    """A step has failed and is not to be retried. `llm.ask` raises it when its retries are exhausted.

    Args:
        category: The kind of failure, such as `"malformed"`. It is also an attribute.
        reason: What happened. It is also an attribute.
    """

    def __init__(self, category: FailureCategory, reason: str) -> None:
        super().__init__(reason)
        self.category = category
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class Retry:
    """The number of retries for each failure category, and the delay between them.

    A field that is None is inherited from the enclosing graph, and then from the engine.

    Attributes:
        malformed: The maximum number of retries after a reply that does not match the output type.
        rate_limit: The maximum number of retries after a rate limit error.
        transient: The maximum number of retries after a temporary failure.
        backoff: The first delay in seconds. It doubles for each further retry, with jitter.
        max_backoff: The maximum delay in seconds.

    Raises:
        UsageError: A field is negative.
    """

    malformed: int | None = None
    rate_limit: int | None = None
    transient: int | None = None
    backoff: float | None = None
    max_backoff: float | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and value < 0:
                raise UsageError(
                    f"Retry({name}=...) must be 0 or more, got {value!r}.",
                    code="invalid_retry",
                    hint="Pass 0 to disable it.",
                )


def require_retry(retry: object) -> Retry | None:
    """Return `retry`, or raise `UsageError` if it is neither a `Retry` nor None."""
    if retry is not None and not isinstance(retry, Retry):
        raise UsageError(
            f"retry must be a gw.Retry, got {retry!r}.",
            code="invalid_retry",
            hint=f"Name the failure category: retry=gw.Retry(transient={retry!r}).",
        )
    return retry


@dataclass(frozen=True)
class RetryPolicy:
    """A `Retry` in which every field has a value."""

    malformed: int = 1
    rate_limit: int = 10
    transient: int = 4
    backoff: float = 0.5
    max_backoff: float = 30.0

    def with_overrides(self, retry: Retry | None) -> RetryPolicy:
        """Return this policy with each field that `retry` sets replaced."""
        if retry is None:
            return self
        return replace(self, **{name: value for name, value in vars(retry).items() if value is not None})

    def get_max_retries(self, category: str) -> int:
        """Return the number of retries for the failure `category`, which is 0 if it is never retried."""
        max_retries = {"malformed": self.malformed, "rate_limit": self.rate_limit, "transient": self.transient}
        return max_retries.get(category, 0)

    @property
    def requests_per_call(self) -> int:
        """The maximum number of requests that one model call can send to one model."""
        return 1 + self.malformed + self.rate_limit + self.transient
