"""Drawing the results of a comparison, with one panel for each scenario and one bar for each contender."""

import textwrap
from math import ceil
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.comparison.results import Results
from benchmarks.comparison.scenarios import ARUN, CLI, RUN, Scenario

_INTERFACE_LABELS = {ARUN: "Gatewright arun", RUN: "Gatewright run", CLI: "Gatewright"}
_GATEWRIGHT_COLOR = "#1f6feb"
_PEER_COLOR = "#b6bec8"
_TEXT_COLOR = "#1f2328"
_MAX_BARS = 5
_MAX_TITLE_LINE_LENGTH = 48


def draw_chart(results: Results, path: Path, *, is_quick: bool) -> None:
    scenarios = [scenario for scenario in results.scenarios.values() if scenario.peers]
    column_count = min(2, len(scenarios))
    row_count = ceil(len(scenarios) / column_count)
    with matplotlib.rc_context({"font.size": 9, "text.color": _TEXT_COLOR, "svg.hashsalt": "gatewright"}):
        figure = Figure(figsize=(4.8 * column_count, 1.75 * row_count + 0.4), layout="constrained", facecolor="white")
        title = f"{'Wall' if results.clock == 'wall' else 'CPU'} time: shorter is faster"
        figure.suptitle(f"{title} (quick sizes)" if is_quick else title, fontweight="bold")
        for position, scenario in enumerate(scenarios, 1):
            _draw_panel(figure.add_subplot(row_count, column_count, position), results, scenario)
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _draw_panel(axes: Axes, results: Results, scenario: Scenario) -> None:
    names = [*scenario.interfaces, *scenario.peers]
    times = [results.compute_median(scenario, name) for name in names]
    colors = [_PEER_COLOR if name in scenario.peers else _GATEWRIGHT_COLOR for name in names]
    bars = axes.barh([_INTERFACE_LABELS.get(name, name) for name in names], times, color=colors)
    axes.bar_label(bars, [results.format_time(scenario, name) for name in names], padding=3)
    axes.set(xlim=(0, 1.25 * max(times)), xticks=[], ylim=(_MAX_BARS - 0.4, -1.4))
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    title = textwrap.fill(scenario.title.replace("`", ""), _MAX_TITLE_LINE_LENGTH)
    axes.set_title(title, loc="left", fontsize=9, fontweight="bold", pad=2)
    speedup = min(results.compute_speedup(scenario, interface) for interface in scenario.interfaces)
    caption = f"{speedup:.2f} × the speed of the fastest peer"
    axes.text(0, 1, caption, transform=axes.transAxes, ha="left", va="top", fontsize=8)
