"""Time commands, API calls and console pages at a base size and at ten times that size.

A short repeatable call reports its minimum of up to five samples. A case with superlinear growth is measured twice.
"""

import argparse
import gc
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.formatting import format_seconds, format_table
from benchmarks.harness import Workspace
from benchmarks.scale.calls import RepeatableCall
from benchmarks.scale.cases import CASES

SCALE_FACTOR = 10
MAX_LINEAR_GROWTH = 15
"""The largest ratio of the two times that counts as linear."""
MIN_SIGNIFICANT_SECONDS = 0.05
"""The growth of a shorter time is within the noise."""
MAX_SAMPLES = 5
MAX_SAMPLING_SECONDS = 0.5


def is_superlinear(base_seconds: float, scaled_seconds: float) -> bool:
    return scaled_seconds > max(MAX_LINEAR_GROWTH * base_seconds, MIN_SIGNIFICANT_SECONDS)


def measure_case(case_name: str, size: int, clock: str) -> dict[str, float]:
    """Return the time of each call of a case, by the name of the call."""
    seconds_by_call = {}
    with TemporaryDirectory(prefix="gatewright-scale-") as directory:
        workspace = Workspace(Path(directory), size)
        for call_name, call in CASES[case_name].generate_calls(workspace):
            gc.collect()
            max_samples = MAX_SAMPLES if isinstance(call, RepeatableCall) else 1
            samples: list[float] = []
            while len(samples) < max_samples and sum(samples) < MAX_SAMPLING_SECONDS:
                result, sample = workspace.measure_call(call)
                if not result:
                    raise SystemExit(f"{call_name} returned a wrong result in the case {case_name} at size {size:,}.")
                samples.append(getattr(sample, f"{clock}_seconds"))
                del result  # Otherwise the garbage collector would traverse it during the next sample.
            seconds_by_call[call_name] = min(samples)
            print(f"{case_name}, {size:,}, {call_name}: {format_seconds(min(samples))}", file=sys.stderr)
    return seconds_by_call


def build_rows(case_name: str, *, clock: str, is_quick: bool) -> list[list[str]]:
    """Measure a case at both sizes, and return one table row for each call."""
    case = CASES[case_name]
    size = case.quick_size if is_quick else case.size
    # The larger size runs first, so that import time cannot lower the measured growth.
    scaled_times = measure_case(case_name, SCALE_FACTOR * size, clock)
    base_times = measure_case(case_name, size, clock)
    if not is_quick and any(is_superlinear(base_times[name], scaled_times[name]) for name in base_times):
        # The speed of the machine may have changed between the two measurements.
        for times, repeat_size in ((scaled_times, SCALE_FACTOR * size), (base_times, size)):
            for name, seconds in measure_case(case_name, repeat_size, clock).items():
                times[name] = min(times[name], seconds)
    rows = []
    for name, base_seconds in base_times.items():
        growth = f"× {scaled_times[name] / base_seconds:.1f}"
        if is_superlinear(base_seconds, scaled_times[name]):
            growth = f"**{growth}**"
        time_cells = format_seconds(base_seconds), format_seconds(scaled_times[name])
        rows.append([case.size_template.format(size), f"`{name}`", *time_cells, growth])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"what to run (default: all): {', '.join(CASES)}")
    parser.add_argument("--quick", action="store_true", help="use small sizes, as a smoke test")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu varies less on a busy machine")
    parser.add_argument("--no-gc", action="store_true", help="disable the cyclic garbage collector")
    arguments = parser.parse_args()
    if arguments.no_gc:
        gc.disable()
    if unknown_names := set(arguments.cases) - CASES.keys():
        parser.error(f"unknown case {min(unknown_names)!r}; the cases are {', '.join(CASES)}")
    rows = []
    for case_name in arguments.cases or CASES:
        rows += build_rows(case_name, clock=arguments.clock, is_quick=arguments.quick)
    print(format_table(["Base size", "Call", "Time", "At ten times the size", "Growth"], rows))


if __name__ == "__main__":
    main()
