"""Formatting of rates and confidence intervals as percentages."""

from gatewright.evals.statistics.rates import Rate


def format_percent(fraction: float | None) -> str:
    """Return a percentage such as `42.9%`. Only exactly 0 and exactly 1 appear as `0%` and `100%`."""
    if fraction is None:
        return "n/a"
    text = f"{fraction * 100:.1f}".removesuffix(".0")
    if text == "0" and fraction > 0:
        return "<0.1%"
    if text == "100" and fraction < 1:
        return ">99.9%"
    return f"{text}%"


def format_interval(low: float, high: float) -> str:
    return f"{format_percent(low)} to {format_percent(high)}"


def format_rate(rate: Rate) -> str:
    """Return a rate such as `3 of 4 (75%)`."""
    return f"{rate.count:,} of {rate.of:,} ({format_percent(rate.rate)})" if rate.of else "no samples"
