"""The plots of a report, as SVG elements that take their colours from the style sheet."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from gatewright.evals.rendering.blocks import RatePlot, ScorePlot
from gatewright.evals.rendering.elements import add_element
from gatewright.evals.rendering.percentages import format_interval, format_percent
from gatewright.evals.reports import Evaluation

# The size of the SVG view box, and the edges of the plot area inside it.
_WIDTH, _HEIGHT = 760, 340
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 740, 24, 290
_CENTER_Y = (_TOP + _BOTTOM) / 2
_LINE_HEIGHT, _CHARACTER_WIDTH = 16, 7.2
_LABEL_OFFSET = 10
_MAX_LABEL_LENGTH = 30
_MAX_TICK_INTERVALS = 6
_TICK_FRACTIONS = (0, 0.25, 0.5, 0.75, 1)
_BIN_COUNT = 20


class _CostAxis(NamedTuple):
    title: str
    values: list[float]


class _PointLabel(NamedTuple):
    text: str
    x: float
    y: float


def add_rate_plot(parent: Element, plot: RatePlot) -> None:
    """Append a plot of pass rate against cost to `parent`, unless no report has a pass rate."""
    reports = [report for report in plot.reports if report.pass_rate is not None]
    if not reports:
        return
    axis = _choose_cost_axis(reports)
    svg = _add_canvas(parent, "Pass rate against cost, with 95% intervals", axis.title)
    cost_range = max(axis.values) * 1.1 or 1
    tick_step = _choose_tick_step(cost_range)
    interval_count = math.ceil(cost_range / tick_step)

    def scale_cost(cost: float) -> float:
        return _LEFT + 12 + (_RIGHT - _LEFT - 24) * cost / (tick_step * interval_count)

    for rate in _TICK_FRACTIONS:
        y = _scale_rate(rate)
        add_element(svg, "line", css_class="grid", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        add_element(svg, "text", format_percent(rate), "tick", x=_LEFT - 8, y=y + 4, text_anchor="end")
    for index in range(interval_count + 1):
        _add_x_tick(svg, f"{index * tick_step:,g}", scale_cost(index * tick_step))
    if plot.target is not None:
        y = _scale_rate(plot.target)
        add_element(svg, "line", css_class="target", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        add_element(svg, "text", f"target {format_percent(plot.target)}", "tick", x=_RIGHT, y=y - 6, text_anchor="end")
    labels = []
    for report, cost in zip(reports, axis.values, strict=True):
        x, y = scale_cost(cost), _scale_rate(report.pass_rate or 0)
        is_chosen = report.name == plot.choice
        _add_point(svg, report, x, y, is_chosen=is_chosen)
        name = report.name[:_MAX_LABEL_LENGTH]
        labels.append(_PointLabel(f"{name} (chosen)" if is_chosen else name, x, y))
    _add_point_labels(svg, labels)


def add_score_plot(parent: Element, plot: ScorePlot) -> None:
    """Append a histogram of scores to `parent`: the items to accept above the axis, and those to reject below it."""
    labelled_scores = [(result.score, result.label) for result in plot.report.results if result.score is not None]
    scores = [score for score, _ in labelled_scores]
    min_score = min(scores, default=0)
    score_range = max(scores, default=0) - min_score
    if not 0 < score_range < math.inf:
        return
    svg = _add_canvas(parent, "Scores by label", "Score")
    bin_counts = Counter(
        (min(int((score - min_score) / score_range * _BIN_COUNT), _BIN_COUNT - 1), bool(label))
        for score, label in labelled_scores
    )
    _add_histogram_bars(svg, bin_counts)
    add_element(svg, "line", css_class="grid", x1=_LEFT, x2=_RIGHT, y1=_CENTER_Y, y2=_CENTER_Y)
    for text, y in (("To accept", (_TOP + _CENTER_Y) / 2), ("To reject", (_CENTER_Y + _BOTTOM) / 2)):
        add_element(svg, "text", text, "name", transform=f"translate(30 {y}) rotate(-90)", text_anchor="middle")
    for fraction in _TICK_FRACTIONS:
        _add_x_tick(svg, f"{min_score + score_range * fraction:.3g}", _LEFT + (_RIGHT - _LEFT) * fraction)
    thresholds = plot.report.thresholds
    if thresholds is None:
        return
    for text, threshold, anchor in (
        ("← reject ", thresholds.reject_below, "end"),
        (" accept →", thresholds.accept_above, "start"),
    ):
        if threshold is not None:
            x = _LEFT + (_RIGHT - _LEFT) * (threshold - min_score) / score_range
            add_element(svg, "line", css_class="target", x1=x, x2=x, y1=_TOP - 6, y2=_BOTTOM)
            add_element(svg, "text", text, "name", x=min(max(x, 64), _WIDTH - 64), y=_TOP - 10, text_anchor=anchor)


def _add_canvas(parent: Element, title: str, axis_title: str) -> Element:
    add_element(parent, "h2", title)
    scroll_container = add_element(parent, "div", css_class="scroll")
    svg = add_element(scroll_container, "svg", viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    add_element(svg, "text", axis_title, "tick", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 8, text_anchor="middle")
    return svg


def _add_x_tick(svg: Element, text: str, x: float) -> None:
    add_element(svg, "text", text, "tick", x=x, y=_BOTTOM + 18, text_anchor="middle")


def _scale_rate(rate: float) -> float:
    return _BOTTOM - (_BOTTOM - _TOP) * rate


def _choose_cost_axis(reports: Sequence[Evaluation]) -> _CostAxis:
    """Return an axis in US dollars or, if a cost is unknown or every cost is zero, in model calls."""
    costs = [report.usage.cost_mean for report in reports]
    if None not in costs and any(costs):
        return _CostAxis("Cost of 1,000 runs in US dollars", [1000 * (cost or 0) for cost in costs])
    reason = "a model's price is unknown" if None in costs else "nothing was charged"
    call_counts = [report.usage.calls_mean for report in reports]
    return _CostAxis(f"Cost in model calls per run ({reason})", call_counts)


def _choose_tick_step(axis_range: float) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that covers `axis_range` in few enough ticks."""
    power = 10.0 ** math.floor(math.log10(axis_range / _MAX_TICK_INTERVALS))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * _MAX_TICK_INTERVALS >= axis_range)


def _add_point(svg: Element, report: Evaluation, x: float, y: float, *, is_chosen: bool) -> None:
    """Add the marker of `report` at `x` and `y`, with an error bar and a tooltip."""
    group = add_element(svg, "g", css_class="point chosen" if is_chosen else "point")
    interval = format_interval(report.low, report.high)
    add_element(group, "title", f"{report.name}: {format_percent(report.pass_rate)} ({interval})")
    low_y, high_y = _scale_rate(report.low), _scale_rate(report.high)
    add_element(group, "path", d=f"M{x - 4:.1f} {low_y:.1f}h8m-4 0V{high_y:.1f}m-4 0h8")
    add_element(group, "circle", cx=x, cy=y, r=5)


def _add_point_labels(svg: Element, labels: Sequence[_PointLabel]) -> None:
    """Add each label beside its point, and move it towards the centre line until it overlaps no earlier label."""
    occupied_boxes: list[tuple[float, float, float]] = []
    for label in labels:
        width = len(label.text) * _CHARACTER_WIDTH
        fits_on_right = label.x + _LABEL_OFFSET + width < _WIDTH
        x = label.x + _LABEL_OFFSET if fits_on_right else label.x - _LABEL_OFFSET
        left, right = (x, x + width) if fits_on_right else (x - width, x)
        y = min(label.y + 4, _BOTTOM - 4)
        y_step = _LINE_HEIGHT if label.y < _CENTER_Y else -_LINE_HEIGHT
        while any(
            abs(y - box_y) < _LINE_HEIGHT and left < box_right and box_left < right
            for box_left, box_right, box_y in occupied_boxes
        ):
            y += y_step
        occupied_boxes.append((left, right, y))
        add_element(svg, "text", label.text, "name", x=x, y=y, text_anchor="start" if fits_on_right else "end")


def _add_histogram_bars(svg: Element, bin_counts: Counter[tuple[int, bool]]) -> None:
    """Add a bar and its count for each key of `bin_counts`, which is a bin index and a label."""
    bin_width = (_RIGHT - _LEFT) / _BIN_COUNT
    max_count = max(bin_counts.values())
    for (bin_index, label), count in sorted(bin_counts.items()):
        height = max((_CENTER_Y - _TOP - 18) * count / max_count, 1.0)
        x = _LEFT + bin_index * bin_width
        y = _CENTER_Y - height if label else _CENTER_Y
        text_y = y - 4 if label else y + height + 13
        add_element(svg, "rect", css_class="good" if label else "bad", x=x + 1, y=y, width=bin_width - 2, height=height)
        add_element(svg, "text", f"{count:,}", "tick", x=x + bin_width / 2, y=text_y, text_anchor="middle")
