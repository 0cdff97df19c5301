"""Shortening long arrows, so that each ends at a connector: a small box that names its target.

Graphviz adds a virtual node to an arrow for every rank that it crosses. It needs minutes for 100 arrows that each cross
100 ranks, and the result is unreadable.
"""

from dataclasses import replace

from gatewright.graph.checks.algorithms import compute_postorder
from gatewright.graph.drawing.diagram import Arrow, Box, Diagram, get_parent_path

_MAX_SHORT_ARROW_SPAN = 8
_MAX_TOTAL_LONG_ARROW_SPAN = 500


def insert_connectors(diagram: Diagram) -> Diagram:
    """Return `diagram` with a connector for each long arrow, if they are many. The arrows keep their order."""
    ranks = _compute_ranks(diagram)
    spans = {arrow: abs(ranks[arrow.head] - ranks[arrow.tail]) for arrow in diagram.arrows}
    long_arrows = [arrow for arrow, span in spans.items() if span > _MAX_SHORT_ARROW_SPAN]
    if sum(spans[arrow] for arrow in long_arrows) <= _MAX_TOTAL_LONG_ARROW_SPAN:
        return diagram
    connectors = {
        arrow: Box(f"{arrow.tail}#JUMP{index}", "jump", f"to {arrow.target}", cluster=get_parent_path(arrow.origin))
        for index, arrow in enumerate(long_arrows)
    }
    arrows = (_redirect_arrow(arrow, connectors[arrow]) if arrow in connectors else arrow for arrow in diagram.arrows)
    return Diagram((*diagram.boxes, *connectors.values()), tuple(arrows), diagram.clusters)


def _redirect_arrow(arrow: Arrow, connector: Box) -> Arrow:
    return replace(arrow, head=connector.id, kind="conditional" if arrow.kind == "back" else arrow.kind)


def _compute_ranks(diagram: Diagram) -> dict[str, int]:
    """Return the longest-path rank of each box id. At least one arrow into each box then spans a single rank."""
    indexes = diagram.box_indexes
    successors: list[list[int]] = [[] for _ in diagram.boxes]
    for arrow in diagram.arrows:
        if arrow.kind != "back":
            successors[indexes[arrow.tail]].append(indexes[arrow.head])
    ranks = [0] * len(successors)
    ranked_vertices = set()
    for vertex in reversed(compute_postorder(successors, range(len(successors)))):
        ranked_vertices.add(vertex)
        for target in successors[vertex]:
            if target not in ranked_vertices:
                ranks[target] = max(ranks[target], ranks[vertex] + 1)
    return {box_id: ranks[index] for box_id, index in indexes.items()}
