"""Rates with 95% confidence intervals.

The sampling unit is the case, because the repeats of a case are not independent of each other.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean

from pydantic import BaseModel
lazy from scipy.special import betaincinv

CONFIDENCE = 0.95
_TAIL_PROBABILITY = (1 - CONFIDENCE) / 2
_Z_SCORE = NormalDist().inv_cdf(1 - _TAIL_PROBABILITY)
# The search for a sample size grows by 2% in each step, up to about a million cases.
_SEARCH_GROWTH_FACTOR = 1.02
_MAX_SEARCH_STEPS = 700


class Rate(BaseModel):
    """An observed proportion and its 95% Clopper-Pearson interval.

    Attributes:
        count: The number of samples in which the event occurred.
        of: The total number of samples.
        rate: `count / of`, or None if there are no samples.
        low: The lower bound of the interval.
        high: The upper bound of the interval.
    """

    count: int
    of: int
    rate: float | None
    low: float
    high: float


class PairedDifference(BaseModel):
    """One pass rate minus another, over the cases that both evaluations scored.

    Attributes:
        mean: The mean difference per case, from -1 to 1.
        low: The lower bound of its 95% confidence interval.
        high: The upper bound of that interval.
        cases: The number of cases that both evaluations scored.
        better: The number of cases with a positive difference.
        worse: The number of cases with a negative difference.
    """

    mean: float
    low: float
    high: float
    cases: int
    better: int
    worse: int


def compute_rate(samples_by_case: Iterable[Sequence[bool]]) -> Rate:
    """Return the proportion of true samples, with an interval that counts each case once."""
    cases = list(samples_by_case)
    true_count = sum(map(sum, cases))
    sample_count = sum(map(len, cases))
    if not sample_count:
        return Rate(count=0, of=0, rate=None, low=0, high=1)
    # Kish's effective sample size is the number of cases, or less if some cases have more samples than others.
    effective_size = sample_count**2 / sum(len(samples) ** 2 for samples in cases)
    successes = effective_size * true_count / sample_count
    failures = effective_size - successes
    low = betaincinv(successes, failures + 1, _TAIL_PROBABILITY) if true_count else 0
    high = betaincinv(successes + 1, failures, 1 - _TAIL_PROBABILITY) if true_count < sample_count else 1
    return Rate(count=true_count, of=sample_count, rate=true_count / sample_count, low=float(low), high=float(high))


def compute_paired_difference(
    candidate: Sequence[Sequence[bool]], baseline: Sequence[Sequence[bool]]
) -> PairedDifference | None:
    """Return the rate of `candidate` minus that of `baseline`, or None if no case has samples in both.

    The Bonett-Price interval adds one pseudo-case in each direction, which keeps its coverage when few cases differ.
    """
    differences = [
        fmean(candidate_samples) - fmean(baseline_samples)
        for candidate_samples, baseline_samples in zip(candidate, baseline, strict=True)
        if candidate_samples and baseline_samples
    ]
    if not differences:
        return None
    mean = fmean(differences)
    adjusted_differences = [*differences, 1, -1]
    adjusted_mean = fmean(adjusted_differences)
    variance = fmean((difference - adjusted_mean) ** 2 for difference in adjusted_differences)
    margin = _Z_SCORE * math.sqrt(variance / len(adjusted_differences))
    return PairedDifference(
        mean=mean,
        low=max(min(adjusted_mean - margin, mean), -1),
        high=min(max(adjusted_mean + margin, mean), 1),
        cases=len(differences),
        better=sum(difference > 0 for difference in differences),
        worse=sum(difference < 0 for difference in differences),
    )


def estimate_required_cases(rate: float, target: float) -> int | None:
    """Return about how many cases would put `target` outside the interval of `rate`, or None if no number would."""
    if rate < target:
        rate, target = 1 - rate, 1 - target
    if rate == target:
        return None
    for step in range(_MAX_SEARCH_STEPS):
        case_count = math.ceil(_SEARCH_GROWTH_FACTOR**step)
        successes = case_count * rate
        if betaincinv(successes, case_count - successes + 1, _TAIL_PROBABILITY) >= target:
            return case_count
    return None
