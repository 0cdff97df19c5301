"""The interface between the engine and a model: `Model`, its requests, its replies and its errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from gatewright.graph.file import File
from gatewright.redaction import redact_secrets
from gatewright.types import FailureCategory

type Finish = Literal["stop", "truncated", "refused"]


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation.

    Attributes:
        role: The author of the message.
        parts: Its texts and files, in order.
    """

    role: Literal["user", "assistant"]
    parts: tuple[str | File, ...]

    @property
    def text(self) -> str:
        """The text parts, joined by newlines."""
        return "\n".join(part for part in self.parts if isinstance(part, str))


@dataclass(frozen=True, slots=True)
class Request:
    """One request to a model.

    Attributes:
        messages: The conversation, with examples first and the prompt last.
        system: The system prompt.
        schema: The JSON schema of the expected object, or None for plain text. Requests share this dict, so a model
            must not mutate it.
        temperature: The sampling temperature, or None for the model's default.
        max_tokens: The token limit of the answer. A model adds tokens for thinking: see `Model.get_output_limit`.
        node: The label of the node that makes the request. It is not sent to the provider.
    """

    messages: tuple[Message, ...]
    system: str | None = None
    schema: dict[str, Any] | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    node: str = ""

    @property
    def prompt(self) -> str:
        """The text of the last message."""
        return self.messages[-1].text


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply to one request.

    Attributes:
        text: The unparsed text of the reply.
        input_tokens: The number of billed input tokens.
        output_tokens: The number of billed output tokens, including thinking.
        cost: The cost in US dollars, or None if the price is unknown.
        finish: `"stop"` for a complete reply, `"truncated"` if it reached a token limit, or `"refused"`.
        has_usage: False if the provider omitted a token count, which is then 0. The cost is then unknown unless `cost`
            is set.
    """

    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    finish: Finish = "stop"
    has_usage: bool = True


@dataclass(frozen=True, slots=True)
class BilledUsage:
    """The usage that a provider bills for a request that produced no usable reply.

    Both counts are 0 if the provider did not report its final counts, as when a stream is interrupted.

    Attributes:
        input_tokens: The number of billed input tokens.
        output_tokens: The number of billed output tokens.
        cost: The cost in US dollars, or None if it is unknown.
    """

    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


@dataclass(frozen=True, slots=True)
class DiagnosticResult:
    """The result of one check of `gatewright doctor`. The field names are the keys of its JSON output.

    Attributes:
        ok: Whether the check passed.
        text: A sentence that states the result.
        fix: The action that resolves the problem, if one is known.
    """

    ok: bool
    text: str
    fix: str | None = None


class ModelError(Exception):
    """A request produced no usable reply. The error's text is stored and displayed, so secrets are redacted from it.

    Args:
        category: The failure category, which selects the retry policy.
        reason: The cause of the failure.
        code: A stable identifier of the cause, such as `"invalid_api_key"`. Defaults to `category`.
        hint: The fix, if one is known.
        retry_after: The delay in seconds that the provider requests before a retry.
        status: The HTTP status, if a response arrived.
        usage: The billed usage, or None if the provider bills nothing for the request.

    Attributes:
        message: The cause, without the hint.
        reason: The cause followed by the hint. It equals `str(error)`.
    """

    def __init__(
        self,
        category: FailureCategory,
        reason: str,
        *,
        code: str | None = None,
        hint: str | None = None,
        retry_after: float | None = None,
        status: int | None = None,
        usage: BilledUsage | None = None,
    ) -> None:
        self.category = category
        self.code = code or category
        self.message = redact_secrets(reason)
        self.hint = redact_secrets(hint) if hint else None
        self.reason = f"{self.message} {self.hint}" if self.hint else self.message
        self.retry_after = retry_after
        self.status = status
        self.usage = usage
        super().__init__(self.reason)


class Model(ABC):
    """The base class of every provider. `complete` sends one request; the engine retries, times out and records it.

    Attributes:
        name: The model's name, such as `"anthropic:claude-haiku-4-5"`.
        is_real: Whether this is a provider's model and not a test double. A test must opt in to calling a real model.
        timeout: The request timeout in seconds if neither the node nor the settings set one.
        concurrency: The maximum number of concurrent requests, if the model has its own limit.
        retry_factor: The maximum number of requests that one `complete` call sends. It is above 1 if the provider's
            own retries cannot be disabled.
        reports_cost: Whether `complete` sets `Reply.cost` whenever the price is known. If False, the engine applies
            `price` to the token counts.
    """

    name: str
    is_real = False
    timeout: float = 600.0
    concurrency: int | None = None
    retry_factor: int = 1
    reports_cost = False

    async def prepare(self) -> None:  # noqa: B027
        """Perform slow initialization. The engine calls this before the first request, outside any timeout.

        Raises:
            ModelError: The model cannot be used, as when its API key or its package is missing.
        """

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Send `request` once. An implementation must stop its work when it is cancelled.

        Args:
            request: The request to send.

        Returns:
            The reply, which may be truncated or refused.

        Raises:
            ModelError: The request produced no usable reply.
        """

    def get_output_limit(self, max_tokens: int | None) -> int | None:
        """Return the maximum number of output tokens of a request, including thinking.

        Args:
            max_tokens: The request's token limit for the answer.

        Returns:
            The limit, or None if the output is unlimited.
        """
        return max_tokens

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Price a request by its token counts.

        Args:
            input_tokens: The number of input tokens.
            output_tokens: The number of output tokens.

        Returns:
            The cost in US dollars, or None if the price is unknown.
        """
        return None

    async def check_setup(self) -> list[DiagnosticResult]:
        """Check the installation and the settings for `gatewright doctor`, without a download or a billed request.

        Returns:
            One result for each check.

        Raises:
            ModelError: A problem prevents the remaining checks.
        """
        return []

    async def close(self) -> None:  # noqa: B027
        """Release the model's connections, processes and memory."""
