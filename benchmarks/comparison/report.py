"""Formatting the results of a comparison as Markdown tables."""

from collections.abc import Iterator

from benchmarks.comparison.results import Results
from benchmarks.comparison.scenarios import ARUN, CLI, PEERS, RUN, Scenario
from benchmarks.formatting import format_seconds, format_table

_BYTES_PER_MB = 10**6
_STARTUP_TITLES = {
    "import": "`import gatewright`",
    "graph": "`import gatewright`, with a model and a graph defined",
    "engine": "`import gatewright`, with a model and a graph defined and the engine loaded",
}


def format_report(results: Results) -> str:
    tables = [
        format_table(["Workload", f"`{ARUN}`", f"`{RUN}` or command", *PEERS, "Speedup"], _build_peer_rows(results)),
        format_table(["Workload", "Interface", "Rounds", "Speedup, 90% interval"], _build_interval_rows(results)),
        format_table(["Workload", "Measured"], _build_detail_rows(results)),
        format_table(["Workload", "Size", "Time", "Time per item"], _build_scaling_rows(results)),
    ]
    return "\n\n".join(filter(None, tables))


def _build_peer_rows(results: Results) -> Iterator[list[str]]:
    for scenario in results.scenarios.values():
        if scenario.peers:
            blocking_interface = CLI if CLI in scenario.contenders else RUN
            times = [results.format_time(scenario, name) for name in (ARUN, blocking_interface, *PEERS)]
            speedups = [f"{results.compute_speedup(scenario, interface):.2f}" for interface in scenario.interfaces]
            yield [scenario.title, *times, " / ".join(speedups)]


def _build_interval_rows(results: Results) -> Iterator[list[str]]:
    for scenario in results.scenarios.values():
        if scenario.has_interval:
            for interface in scenario.interfaces:
                round_count = len(results.samples[scenario.list_trials(interface)[0]])
                lower_bound, upper_bound = results.compute_speedup_interval(scenario, interface)
                yield [scenario.title, f"`{interface}`", str(round_count), f"{lower_bound:.2f} to {upper_bound:.2f}"]


def _build_detail_rows(results: Results) -> Iterator[list[str]]:
    for scenario in results.scenarios.values():
        match scenario.workload:
            case "reducer":
                yield from _build_store_size_rows(results, scenario)
            case "email":
                yield from _build_email_rows(results, scenario)
            case "file" | "rerun":
                yield from _build_file_rows(results, scenario)
            case "startup":
                yield from _build_startup_rows(results, scenario)


def _build_store_size_rows(results: Results, scenario: Scenario) -> Iterator[list[str]]:
    def format_size(contender_name: str) -> str:
        return f"{results.compute_median(scenario, contender_name, metric='store_bytes') / _BYTES_PER_MB:,.1f} MB"

    peer_sizes = ", ".join(f"{peer} {format_size(peer)}" for peer in scenario.peers)
    yield [f"Store size after {scenario.title}", f"{format_size(RUN)} ({peer_sizes})"]
    yield ["Store size if the total is also the output of the run", format_size("total as output")]


def _build_email_rows(results: Results, scenario: Scenario) -> Iterator[list[str]]:
    baselines = {
        "plain loop": "a plain loop on the same client",
        "LangGraph in memory": "LangGraph with no checkpoints",
    }
    for name, description in baselines.items():
        speedup = results.compute_median(scenario, name) / results.compute_median(scenario, CLI)
        measurement = f"Speedup {speedup:.2f} (the baseline takes {results.format_time(scenario, name)})"
        yield [f"{scenario.title}, compared with {description}", measurement]


def _build_file_rows(results: Results, scenario: Scenario) -> Iterator[list[str]]:
    for factor in (1, *scenario.scale_factors):
        seconds = results.compute_median(scenario, CLI, scale_factor=factor)
        peak_bytes = results.compute_median(scenario, CLI, scale_factor=factor, metric="peak_memory_bytes")
        measurement = f"{format_seconds(seconds)}, peak memory {peak_bytes / _BYTES_PER_MB:.0f} MB"
        yield [scenario.title_template.format(scenario.size * factor), measurement]


def _build_startup_rows(results: Results, scenario: Scenario) -> Iterator[list[str]]:
    for name, title in _STARTUP_TITLES.items():
        ratio = results.compute_median(scenario, name) / results.compute_median(scenario, "pydantic")
        yield [title, f"{results.format_time(scenario, name)}, {ratio:.2f} times pydantic with one model"]
    yield ["`gatewright --help`", results.format_time(scenario, "help")]


def _build_scaling_rows(results: Results) -> Iterator[list[str]]:
    for scenario in results.scenarios.values():
        for factor in scenario.scale_factors:
            interface = scenario.interfaces[0]
            seconds = results.compute_median(scenario, interface, scale_factor=factor)
            growth = seconds / factor / results.compute_median(scenario, interface)
            yield [scenario.title, f"× {factor}", format_seconds(seconds), f"× {growth:.2f}"]
