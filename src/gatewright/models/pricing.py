"""Token costs from the `genai-prices` list, which is installed with pydantic-ai. This module makes no request."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any

lazy from genai_prices import Usage, calc_price
lazy from genai_prices.types import AbstractUsage, ModelInfo

_SELF_HOSTED_PROVIDERS = ("ollama", "vllm", "litellm", "openai-compatible")
"""On these servers, a model's name does not determine its price."""
_PREMIUM_TIERS = ("priority", "fast")


def compute_listed_cost(model_name: str, input_tokens: int, output_tokens: int) -> float | None:
    """Return the cost in US dollars at the standard tier, or None if the price list lacks `model_name`."""
    return compute_usage_cost(model_name, Usage(input_tokens=input_tokens, output_tokens=output_tokens))


def compute_usage_cost(
    model_name: str, usage: AbstractUsage, price_context: dict[str, Any] | None = None
) -> float | None:
    """Return the cost of `usage` in US dollars, or None if the price list lacks `model_name` or its tier.

    `price_context` holds the details of a response that select a price, such as `service_tier`.
    """
    model_info = _find_model_info(model_name)
    if model_info is None:
        return None
    tier = (price_context or {}).get("service_tier")
    if tier in _PREMIUM_TIERS and not _has_tier(model_info, tier):
        return None
    prices = model_info.get_prices(datetime.now(UTC), price_context)
    counts = {name: count for name, count in vars(usage).items() if isinstance(count, int) and count}
    input_price, output_price = prices.input_mtok, prices.output_mtok
    has_only_basic_counts = counts and counts.keys() <= {"input_tokens", "output_tokens"} and not prices.requests_kcount
    # `calc_price` takes a sixth of a call's CPU time, and most calls have neither tiers nor cached tokens.
    if has_only_basic_counts and isinstance(input_price, Decimal) and isinstance(output_price, Decimal):
        microdollars = counts.get("input_tokens", 0) * input_price + counts.get("output_tokens", 0) * output_price
        return float(microdollars / 10**6)
    try:
        return float(prices.calc_price(usage)["total_price"])
    except ValueError:  # The token counts contradict each other.
        return None


def _has_tier(model_info: ModelInfo, tier: str) -> bool:
    return any(variant.when.get("service_tier") == tier for variant in model_info.price_variants or ())


@cache
def _find_model_info(model_name: str) -> ModelInfo | None:
    provider, _, model_id = model_name.removeprefix("gateway/").partition(":")
    if provider in _SELF_HOSTED_PROVIDERS:
        return None
    provider = provider.removesuffix("-chat").removesuffix("-responses")
    try:
        calculation = calc_price(Usage(input_tokens=1000, output_tokens=1000), model_id, provider_id=provider)
    except LookupError, ValueError:
        return None
    # An entry with no prices also totals zero, so only the suffix identifies a free model.
    return calculation.model if calculation.total_price or model_id.endswith(":free") else None
