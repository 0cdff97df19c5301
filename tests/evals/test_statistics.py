"""Intervals and thresholds, checked against published values and by simulation."""

import random
from statistics import NormalDist, fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatewright.evals import choose_thresholds
from gatewright.evals.statistics.rates import compute_paired_difference, compute_rate, estimate_required_cases


@pytest.mark.parametrize(
    ("count", "total", "low", "high"), [(0, 10, 0, 0.3085), (10, 10, 0.6915, 1), (5, 10, 0.1871, 0.8129)]
)
def test_interval_matches_clopper_pearson_values(count, total, low, high):
    rate = compute_rate([index < count] for index in range(total))
    assert (rate.low, rate.high) == pytest.approx((low, high), abs=1e-4)


@settings(max_examples=50)
@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(2, 9))
def test_identical_repeats_do_not_narrow_the_interval(outcomes, repeats):
    single_rate = compute_rate([outcome] for outcome in outcomes)
    repeated_rate = compute_rate([outcome] * repeats for outcome in outcomes)
    assert (repeated_rate.low, repeated_rate.high) == pytest.approx((single_rate.low, single_rate.high))
    assert repeated_rate.low <= repeated_rate.rate <= repeated_rate.high


@pytest.mark.parametrize("beta_parameters", [(0.08, 0.02), (1.6, 0.4), (40, 10)])
def test_interval_covers_the_true_rate_at_any_correlation_between_repeats(beta_parameters):
    rng = random.Random(1)
    coverage_flags = []
    for _ in range(500):
        case_rates = [rng.betavariate(*beta_parameters) for _ in range(20)]
        rate = compute_rate([rng.random() < case_rate for _ in range(5)] for case_rate in case_rates)
        coverage_flags.append(rate.low <= 0.8 <= rate.high)
    assert fmean(coverage_flags) >= 0.95


@pytest.mark.parametrize(("better_rate", "worse_rate"), [(0.05, 0.0), (0.3, 0.1), (0.2, 0.2)])
def test_paired_interval_covers_the_true_difference(better_rate, worse_rate):
    rng = random.Random(2)
    weights = [better_rate, worse_rate, 1 - better_rate - worse_rate]
    coverage_flags = []
    for _ in range(1000):
        pairs = rng.choices([(True, False), (False, True), (True, True)], weights, k=24)
        candidate = [[outcome] for outcome, _ in pairs]
        baseline = [[outcome] for _, outcome in pairs]
        difference = compute_paired_difference(candidate, baseline)
        coverage_flags.append(difference.low <= better_rate - worse_rate <= difference.high)
    assert fmean(coverage_flags) >= 0.94


def test_estimated_case_count_puts_the_target_outside_the_interval():
    case_count = estimate_required_cases(1.0, 0.9)
    assert compute_rate([[True]] * case_count).low >= 0.9
    assert compute_rate([[True]] * (case_count - 2)).low < 0.9
    assert estimate_required_cases(0.5, 0.5) is None


@pytest.mark.parametrize(("items_per_label", "resolution"), [(59, 0), (200, 0), (200, 0.5)])
def test_thresholds_bound_error_rates_at_95_percent_confidence(items_per_label, resolution):
    """The score distributions are known. A nonzero `resolution` rounds scores down, which produces ties."""
    rng = random.Random(3)
    negative_distribution, positive_distribution = NormalDist(0, 1), NormalDist(2, 1)
    false_pass_rates, false_reject_rates = [], []
    for _ in range(1000):
        pairs = [(rng.gauss(2 * label), label) for label in (False, True) for _ in range(items_per_label)]
        if resolution:
            pairs = [(score // resolution * resolution, label) for score, label in pairs]
        thresholds = choose_thresholds(pairs, 0.05)
        false_pass_rates.append(1 - negative_distribution.cdf(thresholds.accept_above + resolution))
        false_reject_rates.append(positive_distribution.cdf(thresholds.reject_below))
    for rates in (false_pass_rates, false_reject_rates):
        # The limit is 5% plus two standard errors of this simulation.
        assert fmean(rate > 0.05 for rate in rates) <= 0.064
        # Thresholds that decide nothing would satisfy the bound trivially.
        assert fmean(rates) > 0.008


def test_too_few_labels_produce_no_threshold():
    thresholds = choose_thresholds([(0.1, False)] * 58 + [(0.9, True)] * 59, 0.05)
    assert (thresholds.accept_above, thresholds.reject_below, thresholds.outcome(1.0)) == (None, 0.9, "unsure")


def test_separable_scores_leave_nothing_to_review():
    thresholds = choose_thresholds([(0.25, False), (0.75, True)] * 60, 0.05)
    assert (thresholds.accept_above, thresholds.reject_below, thresholds.review.count) == (0.5, 0.5, 0)
