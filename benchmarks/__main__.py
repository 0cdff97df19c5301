"""Compare Gatewright with its peers, verify every result, and print the tables of docs/speed.md."""

import argparse
import os
import platform
import sqlite3
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from benchmarks.comparison.report import format_report
from benchmarks.comparison.results import Results
from benchmarks.comparison.sampling import INTERVAL_ROUND_FACTOR, collect_samples
from benchmarks.comparison.scenarios import GROUPS, SCENARIOS, select_scenarios
from benchmarks.harness import REPOSITORY_ROOT
lazy from benchmarks.comparison.chart import draw_chart
lazy from benchmarks.comparison.postgres import get_server_version
lazy from tests.servers import Postgres

DEFAULT_ROUND_COUNT = 5
_PACKAGES = ("gatewright", "apache-burr", "langgraph", "langgraph-checkpoint-postgres", "pydantic-graph", "dbos")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choices = f"the groups are {', '.join(GROUPS)}; the rows are {', '.join(SCENARIOS)}"
    parser.add_argument("names", nargs="*", metavar="ROW_OR_GROUP", help=f"what to run (default: all); {choices}")
    parser.add_argument("--quick", action="store_true", help="use small sizes and one round, as a smoke test")
    parser.add_argument(
        "--rounds",
        type=int,
        help=f"samples per median (default: {DEFAULT_ROUND_COUNT}); "
        f"a row with a confidence interval takes {INTERVAL_ROUND_FACTOR} times as many",
    )
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu varies less on a busy machine")
    parser.add_argument("--no-scaling", action="store_true", help="skip the trials at multiples of the size")
    parser.add_argument("--chart", type=Path, help="the path of the chart (default: docs/speed.svg, after a full run)")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - SCENARIOS.keys() - GROUPS.keys():
        parser.error(f"unknown row or group {min(unknown_names)!r}; {choices}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error(f"--rounds must be at least 1, got {arguments.rounds}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    scenarios = select_scenarios(arguments.names, is_quick=arguments.quick, has_scaling=not arguments.no_scaling)
    results = Results(scenarios, clock=arguments.clock)
    round_count = arguments.rounds or (1 if arguments.quick else DEFAULT_ROUND_COUNT)
    versions = [f"Python {platform.python_version()}", f"SQLite {sqlite3.sqlite_version}"]
    versions += [f"{package} {version(package)}" for package in _PACKAGES]
    with ExitStack() as exit_stack:
        server_url = None
        for key, scenario in scenarios.items():
            if scenario.database == "postgres" and server_url is None:
                server_url = exit_stack.enter_context(Postgres(fsync=True)).url
                versions.append(f"PostgreSQL {get_server_version(server_url)}")
            collect_samples(results, key, round_count, server_url)

    print(f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}; {', '.join(versions)}.")
    print(f"Medians of {arguments.clock} time{', at the quick sizes' if arguments.quick else ''}.\n")
    print(format_report(results))
    is_full_run = not arguments.names and not arguments.quick and arguments.clock == "wall"
    chart_path = arguments.chart or (REPOSITORY_ROOT / "docs" / "speed.svg" if is_full_run else None)
    if chart_path and any(scenario.peers for scenario in scenarios.values()):
        draw_chart(results, chart_path, is_quick=arguments.quick)


if __name__ == "__main__":
    main()
