"""Laying out a diagram with Graphviz, which the `graphviz` extra installs as part of the pygraphviz wheel.

Graphviz receives sizes instead of text, so no name needs quoting and the layout does not depend on installed fonts.
"""

import json
import threading
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from gatewright.errors import UsageError, get_install_hint
from gatewright.graph.drawing.connectors import insert_connectors
from gatewright.graph.drawing.diagram import Arrow, Box, Diagram

type Point = tuple[float, float]

# The width of one monospaced character in points, in a node's name and in all other text.
_NAME_CHARACTER_WIDTH = 7.9
_SMALL_CHARACTER_WIDTH = 6.7
_MAX_LABEL_LENGTH = 36
_OVERLAY_NOTE_LENGTH = 8
"""The number of characters that each arrow label reserves for the note of an overlay."""
_POINTS_PER_INCH = 72
_MAIN_PATH_WEIGHT = 20
_BLANK_LABEL_TEMPLATE = 'label=<<TABLE BORDER="0" FIXEDSIZE="TRUE" WIDTH="{}" HEIGHT="16"><TR><TD></TD></TR></TABLE>>'
_graphviz_lock = threading.Lock()  # Graphviz has global state.


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class ArrowPath(NamedTuple):
    curve: list[Point]
    """A start point, then three points for each cubic Bézier segment. The curve ends at the base of the arrowhead."""
    tip: Point
    label_position: Point
    """The left end of the arrow's text."""


@dataclass(frozen=True)
class DiagramLayout:
    """The geometry of a diagram in points, with the origin at the top left."""

    width: float
    height: float
    boxes: dict[Box, Rectangle]
    arrows: dict[Arrow, ArrowPath]
    clusters: list[Rectangle]
    connector_arrows: dict[str, Arrow]
    """The arrow that ends at each connector, by the connector's id."""


def import_graphviz() -> ModuleType:
    """Return the `pygraphviz` module, or raise `UsageError` with the code `missing_extra`."""
    try:
        return import_module("pygraphviz")
    except ImportError as error:
        raise UsageError(
            "Drawing a graph as SVG needs the graphviz extra.", code="missing_extra", hint=get_install_hint("graphviz")
        ) from error


def truncate_label(text: str) -> str:
    """Return `text` as printable characters on one line, no longer than `_MAX_LABEL_LENGTH`."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 1] + "…"


@lru_cache(maxsize=64)
def compute_layout(diagram: Diagram) -> DiagramLayout:
    """Return the geometry of `diagram`. Raise `UsageError` if the `graphviz` extra is not installed."""
    drawn_diagram = insert_connectors(diagram)
    output = _run_dot("\n".join(_iterate_dot_lines(drawn_diagram)))
    _, _, width, height = map(float, output["bb"].split(","))
    boxes, clusters, arrows = {}, [], {}
    for element in output["objects"]:
        if element["name"].startswith("cluster"):
            left, bottom, right, top = map(float, element["bb"].split(","))
            clusters.append(Rectangle(left, height - top, right - left, top - bottom))
        else:
            box = drawn_diagram.boxes[int(element["name"])]
            center_x, center_y = _parse_point(element["pos"], height)
            box_width, box_height = _get_box_size(box)
            boxes[box] = Rectangle(center_x - box_width / 2, center_y - box_height / 2, box_width, box_height)
    for edge in output.get("edges", []):
        index = int(edge["id"])
        arrows[diagram.arrows[index]] = _parse_arrow_path(edge, drawn_diagram.arrows[index], height)
    connector_arrows = {
        drawn_arrow.head: arrow
        for arrow, drawn_arrow in zip(diagram.arrows, drawn_diagram.arrows, strict=True)
        if drawn_arrow != arrow
    }
    return DiagramLayout(width, height, boxes, arrows, clusters, connector_arrows)


def _run_dot(source: str) -> Any:
    pygraphviz = import_graphviz()
    with _graphviz_lock:
        graph = pygraphviz.AGraph(string=source)
        output = graph.draw(format="json0", prog="dot")
        graph.close()
    return json.loads(output)


def _parse_point(text: str, diagram_height: float) -> Point:
    """Convert a Graphviz point, whose y axis points up. An arrow's tip has a prefix, as in `e,10,20`."""
    x, y = map(float, text.split(",")[-2:])
    return x, round(diagram_height - y, 2)


def _parse_arrow_path(edge: dict[str, str], arrow: Arrow, diagram_height: float) -> ArrowPath:
    tip, *curve = (_parse_point(text, diagram_height) for text in edge["pos"].split())
    if arrow.kind == "back":
        curve.reverse()
    if arrow.text:
        center_x, center_y = _parse_point(edge["lp"], diagram_height)
        return ArrowPath(curve, tip, (center_x - _get_label_width(arrow) / 2 + 5, center_y))
    (x, y), (next_x, next_y) = curve[(len(curve) - 1) // 2], curve[len(curve) // 2]
    return ArrowPath(curve, tip, ((x + next_x) / 2 + 8, (y + next_y) / 2 + 2))


def _count_columns(text: str) -> int:
    """Return the width of the label for `text` in monospaced columns."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in truncate_label(text))


def _get_box_size(box: Box) -> tuple[float, float]:
    """Return the width and height of `box` in points."""
    if box.kind == "join":
        return 12, 12
    if not box.caption:
        return _count_columns(box.name) * _SMALL_CHARACTER_WIDTH + 28, 26
    name_width = _count_columns(box.name) * _NAME_CHARACTER_WIDTH + 34
    caption_width = _count_columns(box.caption) * _SMALL_CHARACTER_WIDTH + 90
    return max(164, name_width, caption_width), 46


def _get_label_width(arrow: Arrow) -> int:
    return round((_count_columns(arrow.text) + _OVERLAY_NOTE_LENGTH) * _SMALL_CHARACTER_WIDTH)


def _is_on_main_path(arrow: Arrow) -> bool:
    return arrow.kind == "fixed" or (arrow.kind == "conditional" and arrow.outcome == "accept")


def _assign_groups(diagram: Diagram) -> dict[str, int]:
    """Return a group number for each box id. Boxes on one main path share a group, which Graphviz aligns vertically."""
    groups = dict(diagram.box_indexes)
    group_members = {group: [box_id] for box_id, group in groups.items()}
    linked_tails = set()
    for arrow in filter(_is_on_main_path, diagram.arrows):
        if arrow.tail not in linked_tails and groups[arrow.head] == diagram.box_indexes[arrow.head]:
            linked_tails.add(arrow.tail)
            old_group, new_group = groups[arrow.head], groups[arrow.tail]
            box_ids = group_members.pop(old_group)
            groups.update(dict.fromkeys(box_ids, new_group))
            group_members.setdefault(new_group, []).extend(box_ids)
    return groups


def _iterate_dot_lines(diagram: Diagram) -> Iterator[str]:
    """Yield the DOT source of `diagram`. Boxes and arrows are identified by their indexes."""
    yield 'digraph { nodesep=0.35 ranksep=0.3 newrank=true node [shape=box fixedsize=true label=""]'
    yield "edge [arrowsize=0.7]"
    yield from _iterate_cluster_lines(diagram, "", _assign_groups(diagram))
    for index, arrow in enumerate(diagram.arrows):
        tail, head = diagram.box_indexes[arrow.tail], diagram.box_indexes[arrow.head]
        weight = _MAIN_PATH_WEIGHT if _is_on_main_path(arrow) else 1
        label = _BLANK_LABEL_TEMPLATE.format(_get_label_width(arrow)) if arrow.text else ""
        attributes = f"id={index} weight={weight} {label}"
        if arrow.kind == "back":  # The edge is reversed, so that it does not affect the ranks of the other boxes.
            yield f"{head}:e -> {tail}:e [dir=back {attributes}]"
        else:
            yield f"{tail} -> {head} [{attributes}]"
    yield "}"


def _iterate_cluster_lines(diagram: Diagram, cluster: str, groups: dict[str, int]) -> Iterator[str]:
    boxes, child_clusters = diagram.cluster_contents[cluster]
    for box in boxes:
        width, height = (length / _POINTS_PER_INCH for length in _get_box_size(box))
        yield f"{diagram.box_indexes[box.id]} [width={width:.3f} height={height:.3f} group={groups[box.id]}]"
    for child_cluster in child_clusters:
        yield f"subgraph cluster{diagram.box_indexes[child_cluster]} {{ margin=14"
        yield from _iterate_cluster_lines(diagram, child_cluster, groups)
        yield "}"
