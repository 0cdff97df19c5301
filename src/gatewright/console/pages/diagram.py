"""Renders a graph's diagram as SVG, annotated with its traffic."""

from collections.abc import Set

from markupsafe import Markup

from gatewright._text import format_cost
from gatewright.engine.operations.usage_records import Traffic, Usage
from gatewright.graph.drawing.diagram import Arrow, Box, build_diagram
from gatewright.graph.drawing.graphviz import compute_layout
from gatewright.graph.drawing.svg import Overlay, render_svg


def render_diagram(
    traffic: Traffic, title: str, *, is_single_run: bool = False, current_nodes: Set[str] = frozenset()
) -> Markup:
    """Return the SVG. `current_nodes` are highlighted, and whatever no run has reached is dimmed."""
    diagram = build_diagram(traffic.structure)
    edge_counts = {edge: traffic.edges[edge.origin, edge.outcome, edge.target] for edge in diagram.arrows}
    reached_ids = {"#START", *traffic.nodes, *current_nodes}
    reached_ids |= {edge.head for edge, count in edge_counts.items() if count}
    reached_ids |= {outer_id for node_id in reached_ids for outer_id in _list_enclosing_nodes(node_id)}
    taken_edges = set()
    if traffic.nodes or current_nodes:
        # No journal records an edge into a nested graph or a fan-out. It was taken whenever its tail was reached.
        taken_edges = {
            edge for edge, count in edge_counts.items() if count or (not edge.origin and edge.tail in reached_ids)
        }
    reached_ids |= {node_id for edge in taken_edges for node_id in (edge.tail, edge.head)}

    annotations: dict[Box | Arrow, Overlay] = {}
    unreached_class = "unreached" if traffic.run_count else ""
    min_labelled_count = 2 if is_single_run else 1
    for edge, count in edge_counts.items():
        label = _abbreviate_count(count) if count >= min_labelled_count else ""
        annotations[edge] = Overlay("taken" if edge in taken_edges else unreached_class, label)
    for node in diagram.boxes:
        usage = traffic.nodes.get(node.id) or Usage(node.id)
        if node.id not in reached_ids:
            css_class = unreached_class
        elif node.id in current_nodes:
            css_class = "current"
        else:
            css_class = "failed" if is_single_run and usage.failures else ""
        label = _format_visit_label(usage) if is_single_run else _format_usage_label(node, usage)
        annotations[node] = Overlay(css_class, label)
    return Markup(render_svg(compute_layout(diagram), title, annotations))


def _list_enclosing_nodes(node_id: str) -> list[str]:
    """Return `a` and `a/b` for the node `a/b/c`."""
    return [node_id[:index] for index, character in enumerate(node_id) if character == "/"]


def _format_visit_label(usage: Usage) -> str:
    return f"{_abbreviate_count(usage.steps)}×" if usage.steps > 1 else ""


def _format_usage_label(node: Box, usage: Usage) -> str:
    if usage.rejections:
        return f"{usage.rejections / usage.steps:.0%} no"
    if usage.cost:
        return format_cost(usage.cost)
    return f"{_abbreviate_count(usage.calls)} calls" if usage.calls > 1 and node.kind == "llm" else ""


def _abbreviate_count(count: int) -> str:
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"
