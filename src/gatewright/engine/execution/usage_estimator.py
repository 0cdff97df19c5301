"""The expected and the worst-case usage of a request, from its size and from the model's earlier replies."""

from functools import cached_property
from typing import NamedTuple

from gatewright.models.protocol import Model, Reply
from gatewright.store.tables.budgets import Spend

CHARACTERS_PER_TOKEN = 3
_DEFAULT_FILE_TOKENS = 1500
_DEFAULT_OUTPUT_TOKENS = 1024
_WORST_IMAGE_TOKENS = 8000
_WORST_DOCUMENT_TOKENS = 200_000
_WORST_OUTPUT_TOKENS = 16_000
"""For a request with no `max_tokens`."""
_UNMEASURED_WORST_TOKENS = (200_000, 64_000)
"""Input and output tokens for a node that has had no reply yet."""
_GROWTH_FACTOR = 2
_UNBOUNDED_COST = 1e9
_UNLISTED_TIER_FACTOR = 2
"""The multiple of the standard price that is assumed for a service tier with no listed price."""


class RequestSize(NamedTuple):
    node: str
    text_tokens: int
    image_count: int
    document_count: int
    output_limit: int | None
    """The most output tokens, thinking included."""

    @property
    def file_count(self) -> int:
        return self.image_count + self.document_count


class UsageEstimator:
    """Learns from the replies of one model in this process."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._max_output_tokens: dict[str, int] = {}
        """By node."""
        self._max_file_tokens = 0
        self._max_extra_input_tokens = 0
        """The most input tokens billed beyond the text's estimate, for a request with no file."""
        self._max_surcharge = 0.0
        """The most US dollars billed beyond the listed price."""
        self._max_price_ratio = 1.0

    @cached_property
    def _has_zero_price(self) -> bool:
        return self._model.price(1000, 1000) == 0

    @property
    def is_free(self) -> bool:
        """Whether the listed price is zero and no reply has reported a cost."""
        return self._has_zero_price and not self._max_surcharge

    def record_usage(
        self, size: RequestSize, input_tokens: int, output_tokens: int, cost: float | None, *, is_reply: bool = True
    ) -> None:
        """Learn from reported usage. A billed failure does not show how long the node's replies are."""
        if is_reply:
            self._max_output_tokens[size.node] = max(self._max_output_tokens.get(size.node, 0), output_tokens)
        extra_tokens = input_tokens - size.text_tokens
        if size.file_count:
            self._max_file_tokens = max(self._max_file_tokens, extra_tokens // size.file_count)
        else:
            self._max_extra_input_tokens = max(self._max_extra_input_tokens, extra_tokens)
        if cost:
            listed = self._model.price(input_tokens, output_tokens) or 0.0
            self._max_surcharge = max(self._max_surcharge, cost - listed)
            self._max_price_ratio = max(self._max_price_ratio, cost / listed if listed else 1.0)

    def record_reply_without_usage(self, size: RequestSize, reply: Reply) -> None:
        """Learn from the reply's length, and from any count that its incomplete usage has."""
        input_tokens = max(reply.input_tokens, size.text_tokens)
        self.record_usage(size, input_tokens, max(reply.output_tokens, _count_tokens(reply.text)), reply.cost)

    def estimate_usage(self, size: RequestSize, reply: str | None = None) -> Spend:
        """Return the usage to charge while the actual usage is unknown. `reply` is the text, if one came."""
        file_tokens = size.file_count * max(self._max_file_tokens, _DEFAULT_FILE_TOKENS)
        input_tokens = size.text_tokens + (file_tokens or self._max_extra_input_tokens)
        measured = self._max_output_tokens.get(size.node)
        if reply is None:
            output_tokens = measured or min(_DEFAULT_OUTPUT_TOKENS, size.output_limit or _DEFAULT_OUTPUT_TOKENS)
        else:
            output_tokens = max(measured or 0, _count_tokens(reply))
        return self._to_spend(input_tokens, output_tokens)

    def estimate_unlisted_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Return the US dollars to charge for reported tokens whose price is unknown."""
        return _UNLISTED_TIER_FACTOR * (self._model.price(input_tokens, output_tokens) or 0.0)

    def estimate_worst_usage(self, size: RequestSize) -> Spend:
        """Return the most that the request can plausibly use. It is never less than `estimate_usage(size)`."""
        file_tokens = size.image_count * _WORST_IMAGE_TOKENS + bool(size.document_count) * _WORST_DOCUMENT_TOKENS
        measured_input = size.file_count * self._max_file_tokens + self._max_extra_input_tokens
        input_tokens = CHARACTERS_PER_TOKEN * size.text_tokens + size.file_count * _DEFAULT_FILE_TOKENS
        input_tokens += max(file_tokens, _GROWTH_FACTOR * measured_input)
        measured = self._max_output_tokens.get(size.node)
        if measured is None:
            worst_input, worst_output = _UNMEASURED_WORST_TOKENS
            worst = self._to_spend(input_tokens + worst_input, max(worst_output, size.output_limit or 0))
            # A model with no listed price may still report a cost, so its first request goes alone.
            return worst if worst.cost else worst._replace(cost=_UNBOUNDED_COST)
        return self._to_spend(input_tokens, max(size.output_limit or _WORST_OUTPUT_TOKENS, _GROWTH_FACTOR * measured))

    def _to_spend(self, input_tokens: int, output_tokens: int) -> Spend:
        listed = self._model.price(input_tokens, output_tokens)
        cost = listed * self._max_price_ratio if listed else self._max_surcharge
        return Spend(1, input_tokens + output_tokens, cost)


def _count_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // CHARACTERS_PER_TOKEN + 1
