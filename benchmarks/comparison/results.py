"""The samples of a comparison, and the statistics that are computed from them."""

from collections import defaultdict
from collections.abc import Mapping
from random import Random
from statistics import median, quantiles
from typing import Literal

from benchmarks.comparison.scenarios import Scenario
from benchmarks.comparison.trial import Trial
from benchmarks.comparison.workloads import CHAIN_LENGTH
from benchmarks.formatting import format_seconds
from benchmarks.harness import Sample

_BOOTSTRAP_RESAMPLE_COUNT = 2000


class Results:
    def __init__(self, scenarios: Mapping[str, Scenario], *, clock: Literal["wall", "cpu"]) -> None:
        self.scenarios = scenarios
        self.clock = clock
        self.samples: dict[Trial, list[Sample]] = defaultdict(list)
        self._time_metric = f"{clock}_seconds"

    def compute_median(
        self, scenario: Scenario, *contender_names: str, scale_factor: int = 1, metric: str = ""
    ) -> float:
        """Return the lowest median among the variants of the contenders.

        `metric` is a field of `Sample`, by default the time on `clock`.
        """
        return min(
            median(getattr(sample, metric or self._time_metric) for sample in self.samples[trial])
            for trial in scenario.list_trials(*contender_names, scale_factor=scale_factor)
        )

    def format_time(self, scenario: Scenario, contender_name: str) -> str:
        """Return the median time, per step for a chain and per process for startup, or "" for an absent contender."""
        if contender_name not in scenario.contenders:
            return ""
        unit_count = {"chain": scenario.size * CHAIN_LENGTH, "startup": scenario.size}.get(scenario.workload, 1)
        return format_seconds(self.compute_median(scenario, contender_name) / unit_count)

    def compute_speedup(self, scenario: Scenario, interface: str) -> float:
        """Return the time of the fastest peer divided by the time of `interface`."""
        return self.compute_median(scenario, *scenario.peers) / self.compute_median(scenario, interface)

    def compute_speedup_interval(self, scenario: Scenario, interface: str) -> tuple[float, float]:
        """Return the 90% bootstrap confidence interval of the speedup."""
        rng = Random(0)

        def resample_median(*contender_names: str) -> float:
            sample_lists = (self.samples[trial] for trial in scenario.list_trials(*contender_names))
            return min(
                median(getattr(sample, self._time_metric) for sample in rng.choices(samples, k=len(samples)))
                for samples in sample_lists
            )

        speedups = [
            resample_median(*scenario.peers) / resample_median(interface) for _ in range(_BOOTSTRAP_RESAMPLE_COUNT)
        ]
        lower_bound, *_, upper_bound = quantiles(speedups, n=20)
        return lower_bound, upper_bound
