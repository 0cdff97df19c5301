"""Collecting the samples of one scenario, in rounds that interleave the contenders."""

import sys
from statistics import median

from benchmarks.comparison.results import Results
from benchmarks.comparison.scenarios import Scenario
from benchmarks.comparison.trial import Trial, measure_in_subprocess
from benchmarks.formatting import format_seconds

INTERVAL_ROUND_FACTOR = 7
"""A scenario with a confidence interval runs this many times the requested number of rounds."""
_SLOW_TRIAL_SECONDS = 3


def collect_samples(results: Results, key: str, round_count: int, server_url: str | None) -> None:
    """Add samples of the scenario `key` to `results`, and log each to stderr."""
    scenario = results.scenarios[key]
    trials = scenario.list_trials(*scenario.contenders)
    scaled_trials = [
        trial
        for factor in scenario.scale_factors
        for trial in scenario.list_trials(scenario.interfaces[0], scale_factor=factor)
    ]
    total_round_count = min(round_count, scenario.max_rounds) * (INTERVAL_ROUND_FACTOR if scenario.has_interval else 1)
    for round_index in range(total_round_count):
        # Slow peers are dropped after the first round, and all uncompetitive peers before the extra rounds.
        if round_index in (1, round_count):
            min_seconds = _SLOW_TRIAL_SECONDS if round_index < round_count else 0
            dropped_trials = _find_uncompetitive_trials(results, scenario, min_seconds)
            trials = [trial for trial in trials if trial not in dropped_trials]
        # The order rotates, so that drift in the speed of the machine favors no contender.
        offset = round_index % len(trials)
        round_trials = trials[offset:] + trials[:offset]
        if round_index < min(round_count, scenario.max_scaled_rounds):
            round_trials += scaled_trials
        for trial in round_trials:
            sample = measure_in_subprocess(trial, server_url)
            results.samples[trial].append(sample)
            times = f"{format_seconds(sample.wall_seconds)}, CPU {format_seconds(sample.cpu_seconds)}"
            print(f"{key}, {trial.module} {trial.variant}, {trial.size:,}: {times}", file=sys.stderr)


def _find_uncompetitive_trials(results: Results, scenario: Scenario, min_seconds: float) -> list[Trial]:
    """Return the trials of peers that take over `min_seconds` and over twice the time of the fastest peer.

    No speedup depends on these trials.
    """
    medians = {
        trial: median(sample.wall_seconds for sample in results.samples[trial])
        for trial in scenario.list_trials(*scenario.peers)
    }
    return [trial for trial, seconds in medians.items() if seconds > max(min_seconds, 2 * min(medians.values()))]
