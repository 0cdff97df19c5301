"""Costs from the installed price list."""

import pytest
from genai_prices import calc_price
from pydantic_ai.usage import RequestUsage

from gatewright.models.pricing import compute_listed_cost, compute_usage_cost


@pytest.mark.parametrize("model", ["openai:gpt-4o-mini", "anthropic:claude-haiku-5-5", "google:gemini-2.5-pro"])
@pytest.mark.parametrize("extra_counts", [{}, {"cache_read_tokens": 400}])
@pytest.mark.parametrize("input_tokens", [500, 300_000])
def test_cost_matches_the_price_list_with_tiers_and_cached_tokens(model, extra_counts, input_tokens):
    usage = RequestUsage(input_tokens=input_tokens, output_tokens=70, **extra_counts)
    provider, name = model.split(":")
    expected = float(calc_price(usage, name, provider_id=provider).total_price)
    assert compute_usage_cost(model, usage) == pytest.approx(expected)


@pytest.mark.parametrize("model", ["openai:no-such-model", "nobody:nothing", "ollama:gpt-4o", "bare"])
def test_unlisted_model_has_unknown_cost(model):
    assert compute_listed_cost(model, 10, 10) is None
