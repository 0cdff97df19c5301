"""Rendering a graph as SVG."""

import math
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import NamedTuple

from gatewright.graph.definition import GraphDefinition
from gatewright.graph.drawing.diagram import GATE_KINDS, Arrow, Box, build_diagram
from gatewright.graph.drawing.graphviz import ArrowPath, DiagramLayout, Point, Rectangle, compute_layout, truncate_label
from gatewright.graph.serialization import serialize_graph

_MARGIN = 12
_TEXT_PADDING = 16
_ARROWHEAD_HALF_WIDTH = 3.6
_ACCENT_COLORS = {  # By CSS selector, the color for the light theme and for the dark theme.
    ".llm": ("#6d45d8", "#b49cff"),
    ".gate,.judge,.panel": ("#a15c00", "#f0b458"),
    ".review": ("#0b66c3", "#72b6ff"),
    ".router": ("#0a7a80", "#57cfd4"),
    ".effect": ("#b8326f", "#ff8fbd"),
    ".dead,.failure": ("#c0342b", "#ff8d84"),
}


def _build_theme_css(background_color: str, text_color: str, line_color: str, *, is_dark: bool) -> str:
    accent_rules = "".join(
        f".gw :is({selector}){{--hue:{dark_color if is_dark else light_color}}}"
        for selector, (light_color, dark_color) in _ACCENT_COLORS.items()
    )
    return f".gw{{--paper:{background_color};--ink:{text_color};--hue:{line_color}}}{accent_rules}"


STYLESHEET = (
    _build_theme_css("#ffffff", "#1b1f27", "#667085", is_dark=False)
    + f"@media (prefers-color-scheme:dark){{{_build_theme_css('#161a22', '#e8ebf1', '#98a2b3', is_dark=True)}}}"
    + ".gw{font:11px ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace}"
    ".gw .paper{fill:var(--paper)}"
    ".gw .frame{fill:var(--hue);fill-opacity:.06;stroke:var(--hue);stroke-opacity:.4;stroke-dasharray:3 3}"
    ".gw .box>.body{fill:var(--hue);fill-opacity:.09;stroke:var(--hue);stroke-width:1.2}"
    ".gw .box.join>.body{fill-opacity:1}"
    ".gw text{fill:var(--hue)}.gw .name{fill:var(--ink);font-size:13px;font-weight:600}"
    ".gw .note{fill:var(--ink);font-weight:600}"
    ".gw .arrow>path{fill:none;stroke:var(--hue);stroke-width:1.3}.gw .arrow>polygon{fill:var(--hue)}"
    ".gw :is(.conditional,.failure,.back)>path{stroke-dasharray:5 3}"
)
# These presentation attributes are the fallback for converters that ignore CSS. Any stylesheet overrides them.
_TEXT_ATTRIBUTES = 'fill="#1b1f27" font-family="monospace" font-size="11"'
_STROKE_ATTRIBUTES = 'fill="none" stroke="#667085"'


class Overlay(NamedTuple):
    """A CSS class and a short note that a caller adds to a box or an arrow, such as to show run counts."""

    css_class: str = ""
    note: str = ""


def draw_svg(graph: GraphDefinition) -> str:
    """Draw a graph as SVG.

    Args:
        graph: The graph to draw, including the graphs inside it.

    Returns:
        A self-contained SVG document that follows the viewer's light or dark theme.

    Raises:
        UsageError: The `graphviz` extra is not installed. The code is `missing_extra`.
    """
    return render_svg(compute_layout(build_diagram(serialize_graph(graph))), graph.name, stylesheet=STYLESHEET)


def render_svg(
    layout: DiagramLayout, title: str, overlays: Mapping[Box | Arrow, Overlay] | None = None, stylesheet: str = ""
) -> str:
    """Return `layout` as an `<svg>` element. Without `stylesheet`, the page around it must provide `STYLESHEET`."""
    overlays = overlays or {}
    width, height = round(layout.width) + 2 * _MARGIN, round(layout.height) + 2 * _MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="gw" role="img" width="{width}" height="{height}" '
        f'viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" {_TEXT_ATTRIBUTES}>'
        f"<title>{escape(truncate_label(title))}</title>",
        f"<style>{stylesheet}</style>" if stylesheet else "",
        f'<rect class="paper" fill="#fff" {_format_rectangle(Rectangle(-_MARGIN, -_MARGIN, width, height))}/>',
    ]
    for bounds in layout.clusters:
        lines.append(f'<rect class="frame" rx="12" {_STROKE_ATTRIBUTES} {_format_rectangle(bounds)}/>')
    for arrow, path in layout.arrows.items():
        lines.append("".join(_iterate_arrow_markup(arrow, path, overlays.get(arrow, Overlay()))))
    for box, bounds in layout.boxes.items():
        # A connector has the overlay of its arrow.
        overlay = overlays.get(layout.connector_arrows.get(box.id, box), Overlay())
        lines.append("".join(_iterate_box_markup(box, bounds, overlay)))
    return "\n".join([*lines, "</svg>\n"])


def _iterate_box_markup(box: Box, bounds: Rectangle, overlay: Overlay) -> Iterator[str]:
    x, y, width, height = bounds
    name = escape(truncate_label(box.name))
    yield f'<g class="box {box.kind} {overlay.css_class}" data-node="{escape(box.id)}">'
    if box.kind in GATE_KINDS or box.kind == "router":
        right, middle, bottom = x + width, y + height / 2, y + height
        corners = [(x, middle), (x + 10, y), (right - 10, y), (right, middle), (right - 10, bottom), (x + 10, bottom)]
        yield f'<polygon class="body" {_STROKE_ATTRIBUTES} points="{_format_points(corners)}"/>'
    else:
        radius = _get_corner_radius(box, height)
        yield f'<rect class="body" rx="{radius}" {_STROKE_ATTRIBUTES} {_format_rectangle(bounds)}/>'
    if box.caption:
        yield f"<title>{escape(box.id)}</title>"
        yield f'<text class="name" {_format_position(x + _TEXT_PADDING, y + 20)}>{name}</text>'
        yield f"<text {_format_position(x + _TEXT_PADDING, y + 36)}>{escape(box.caption)}</text>"
        if overlay.note:
            position = _format_position(x + width - _TEXT_PADDING, y + 36)
            yield f'<text class="note" {position} text-anchor="end">{escape(overlay.note)}</text>'
    elif name:
        yield f'<text {_format_position(x + width / 2, y + 17)} text-anchor="middle">{name}</text>'
    yield "</g>"


def _get_corner_radius(box: Box, height: float) -> float:
    if box.kind == "effect":
        return 2
    return 8 if box.caption else height / 2


def _iterate_arrow_markup(arrow: Arrow, path: ArrowPath, overlay: Overlay) -> Iterator[str]:
    (base_x, base_y), (tip_x, tip_y) = path.curve[-1], path.tip
    angle = math.atan2(tip_y - base_y, tip_x - base_x)
    normal_x, normal_y = -_ARROWHEAD_HALF_WIDTH * math.sin(angle), _ARROWHEAD_HALF_WIDTH * math.cos(angle)
    arrowhead = [path.tip, (base_x + normal_x, base_y + normal_y), (base_x - normal_x, base_y - normal_y)]
    yield f'<g class="arrow {arrow.kind} {overlay.css_class}" data-edge="{escape(arrow.tail)} {escape(arrow.head)}">'
    yield f'<path {_STROKE_ATTRIBUTES} d="M{_format_points(path.curve[:1])} C{_format_points(path.curve[1:])}"/>'
    yield f'<polygon points="{_format_points(arrowhead)}"/>'
    label_parts = [escape(truncate_label(arrow.text))] if arrow.text else []
    if overlay.note:
        label_parts.append(f'<tspan class="note">{escape(overlay.note)}</tspan>')
    if label_parts:
        label_x, label_y = path.label_position
        yield f"<text {_format_position(label_x, label_y + 4)}>{' · '.join(label_parts)}</text>"
    yield "</g>"


def _format_position(x: float, y: float) -> str:
    return f'x="{x:.1f}" y="{y:.1f}"'


def _format_rectangle(rectangle: Rectangle) -> str:
    return " ".join(f'{name}="{length:.1f}"' for name, length in rectangle._asdict().items())


def _format_points(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
