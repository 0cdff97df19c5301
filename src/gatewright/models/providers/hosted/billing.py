"""Computation of a request's billed tokens and cost from all the usage fields that the provider reports."""

from copy import copy
from typing import Any

from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from gatewright.models.pricing import compute_usage_cost
from gatewright.models.protocol import BilledUsage
from gatewright.models.providers.hosted.transport import TOKEN_COUNT_KEYS, RawResponse
from gatewright.models.settings import ModelSettings

# The provider and the API flavor under which genai-prices reads each API's usage object.
_USAGE_FORMATS = {
    "completions": ("openai", "chat"),
    "responses": ("openai", "responses"),
    "messages": ("anthropic", "default"),
}


def measure_response(
    settings: ModelSettings, response: ModelResponse, raw_response: RawResponse
) -> tuple[BilledUsage, bool]:
    """Return the usage of `response`, and whether the provider reported both token counts."""
    usage = _add_omitted_tokens(response.usage, raw_response)
    has_output_count = usage.output_tokens > 0 or not response.parts
    # A stream has its final output count in its last events.
    has_usage = usage.input_tokens > 0 and has_output_count and response.state == "complete"
    return _price_usage(settings, usage, raw_response, response.provider_details, is_complete=has_usage), has_usage


def measure_failure(settings: ModelSettings, raw_response: RawResponse, *, may_be_billed: bool) -> BilledUsage | None:
    """Return the usage in the body of a failed request.

    If the body has none, return an unknown usage if `may_be_billed`, and None otherwise.
    """
    usage = RequestUsage()
    if raw_response.api in _USAGE_FORMATS and (raw_usage := _get_raw_usage(raw_response)):
        provider, flavor = _USAGE_FORMATS[raw_response.api]
        data = {"model": settings.model, "usage": raw_usage}
        usage = RequestUsage.extract(
            data, provider=provider, provider_url="", provider_fallback=provider, api_flavor=flavor
        )
        usage = _add_omitted_tokens(usage, raw_response)
    if not (may_be_billed or usage.total_tokens or _get_reported_cost(usage, raw_response)):
        return None
    price_context = {"service_tier": (raw_response.body or {}).get("service_tier")}
    return _price_usage(settings, usage, raw_response, price_context, is_complete=usage.input_tokens > 0)


def _price_usage(
    settings: ModelSettings,
    usage: RequestUsage,
    raw_response: RawResponse,
    price_context: dict[str, Any] | None,
    *,
    is_complete: bool,
) -> BilledUsage:
    cost = _get_reported_cost(usage, raw_response)
    if cost is None and (is_complete or settings.compute_cost(1, 1) == 0):
        cost = settings.compute_cost(usage.input_tokens, usage.output_tokens)
        if cost is None:
            cost = compute_usage_cost(settings.model, usage, price_context)
    return BilledUsage(usage.input_tokens, usage.output_tokens, cost)


def _get_raw_usage(raw_response: RawResponse) -> dict[str, Any]:
    return (raw_response.body or {}).get("usage", {}) if raw_response.api in TOKEN_COUNT_KEYS else {}


def _add_omitted_tokens(usage: RequestUsage, raw_response: RawResponse) -> RequestUsage:
    """Count as output the reasoning tokens that some servers leave out of the output count."""
    raw_usage = _get_raw_usage(raw_response)
    if not raw_usage:
        return usage
    usage = copy(usage)
    total_tokens, output_tokens = raw_usage["total_tokens"], raw_usage[TOKEN_COUNT_KEYS[raw_response.api][1]]
    if not usage.input_tokens and output_tokens:
        usage.input_tokens = max(total_tokens - usage.output_tokens, 0)
    reasoning_tokens = usage.details.get("reasoning_tokens", 0)
    if reasoning_tokens > output_tokens and total_tokens <= usage.input_tokens + output_tokens:
        total_tokens = usage.input_tokens + output_tokens + reasoning_tokens
    usage.output_tokens = max(usage.output_tokens, total_tokens - usage.input_tokens)
    return usage


def _get_reported_cost(usage: RequestUsage, raw_response: RawResponse) -> float | None:
    """Return the US dollars that a gateway reports as its charge, such as OpenRouter's `usage.cost`."""
    if usage.cost is not None:
        return float(usage.cost)
    match _get_raw_usage(raw_response):
        case {
            "cost": int() | float() as fee,
            "is_byok": True,
            "cost_details": {"upstream_inference_cost": int() | float() as upstream_cost},
        }:
            return float(fee + upstream_cost)
        case {"cost": (int() | float() as cost) | {"total_cost": int() | float() as cost}} if cost >= 0:
            return float(cost)
    return None
