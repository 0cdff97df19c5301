"""Rendering a graph as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from gatewright.graph.definition import GraphDefinition
from gatewright.graph.drawing.diagram import GATE_KINDS, Diagram, build_diagram
from gatewright.graph.serialization import serialize_graph

_INDENT = "    "
_UNSAFE_CHARACTER_PATTERN = re.compile(r"[^\w ,.+×-]")
_SHAPE_BRACKETS = {
    "node": ("[", "]"),
    "llm": ("(", ")"),
    "router": ("{", "}"),
    "effect": ("[(", ")]"),
    "join": ("((", "))"),
    **dict.fromkeys(GATE_KINDS, ("{{", "}}")),
    **dict.fromkeys(("graph", "each", "parallel"), ("[[", "]]")),
    **dict.fromkeys(("start", "end", "dead"), ("([", "])")),
}


def draw_mermaid(graph: GraphDefinition) -> str:
    """Draw a graph as Mermaid source.

    Args:
        graph: The graph to draw, including the graphs inside it.

    Returns:
        The source of a top-down flowchart.
    """
    diagram = build_diagram(serialize_graph(graph))
    lines = ["flowchart TD", *_iterate_cluster_lines(diagram, "", _INDENT)]
    for arrow in diagram.arrows:
        link = "-->" if arrow.kind == "fixed" else "-.->"
        label = f'|"{_escape_text(arrow.text)}"|' if arrow.text else ""
        lines.append(f"{_INDENT}{_get_id(diagram, arrow.tail)} {link}{label} {_get_id(diagram, arrow.head)}")
    return "\n".join(lines) + "\n"


def _iterate_cluster_lines(diagram: Diagram, cluster: str, indent: str) -> Iterator[str]:
    boxes, child_clusters = diagram.cluster_contents[cluster]
    for box in boxes:
        left_bracket, right_bracket = _SHAPE_BRACKETS.get(box.kind, _SHAPE_BRACKETS["node"])
        name = _escape_text(box.name) or " "
        caption = f"<br/>{box.caption}" if box.caption not in ("", "node") else ""
        yield f'{indent}{_get_id(diagram, box.id)}{left_bracket}"{name}{caption}"{right_bracket}'
    for child_cluster in child_clusters:
        yield f'{indent}subgraph {_get_id(diagram, child_cluster)}_frame[" "]'
        yield from _iterate_cluster_lines(diagram, child_cluster, indent + _INDENT)
        yield f"{indent}end"


def _get_id(diagram: Diagram, box_id: str) -> str:
    """Return the Mermaid id of a box. A node's path may contain characters that Mermaid does not allow in an id."""
    return f"n{diagram.box_indexes[box_id]}"


def _escape_text(text: str) -> str:
    return _UNSAFE_CHARACTER_PATTERN.sub(lambda match: f"#{ord(match[0])};", text)
