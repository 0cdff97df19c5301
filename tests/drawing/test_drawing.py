"""Drawing graphs as Mermaid and SVG."""

import sys
from itertools import combinations
from xml.etree import ElementTree

import pytest

import gatewright as gw
from gatewright.graph.drawing import draw_mermaid, draw_svg
from tests.drawing.factories import (
    Document,
    build_all_kinds_graph,
    build_fifty_node_graph,
    build_shared_handler_graph,
    split,
)


def parse_boxes(svg):
    """Return the left, top, right and bottom of each box, by its id."""
    boxes = {}
    for group in ElementTree.fromstring(svg).findall("{*}g[@data-node]"):
        shape = group[0].attrib
        if "points" in shape:
            x_values, y_values = zip(*(map(float, point.split(",")) for point in shape["points"].split()), strict=True)
            boxes[group.get("data-node")] = min(x_values), min(y_values), max(x_values), max(y_values)
        else:
            x, y, width, height = (float(shape[name]) for name in ("x", "y", "width", "height"))
            boxes[group.get("data-node")] = x, y, x + width, y + height
    return boxes


@pytest.mark.parametrize("build_graph", [build_all_kinds_graph, build_fifty_node_graph, build_shared_handler_graph])
def test_svg_has_a_non_overlapping_box_for_every_node(build_graph, capfd):
    boxes = parse_boxes(draw_svg(build_graph()))
    assert {name for name in boxes if "#" not in name} >= {node.name for node in build_graph().children}
    for first, second in combinations(boxes.values(), 2):
        assert first[2] <= second[0] or second[2] <= first[0] or first[3] <= second[1] or second[3] <= first[1]
    assert capfd.readouterr().err == ""


def test_loops_preserve_top_to_bottom_order():
    boxes = parse_boxes(draw_svg(build_fifty_node_graph()))
    tops = [boxes[f"{kind}_{index}"][1] for index in range(25) for kind in ("write", "check")]
    assert tops == sorted(tops)


def test_svg_shows_nested_nodes_kinds_and_limits():
    svg = draw_svg(build_all_kinds_graph())
    assert {"each_page/summarize", "parallel/tone_graph/tone", "parallel/second_tone"} <= parse_boxes(svg).keys()
    texts = {text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert {"each, up to 1,000", "reject, up to 2×", "reject, attempt 3", "judge", "review", "failure"} <= texts
    assert 'a "big" <one>' in texts


def test_mermaid_escapes_text_of_nodes_and_edges():
    graph = gw.Graph("escaping", input=Document)
    graph.chain(gw.START, split.named('end">'), gw.END)
    assert draw_mermaid(graph).splitlines() == [
        "flowchart TD",
        '    n0(["START"])',
        '    n1["end#34;#62;"]',
        '    n2(["END"])',
        "    n0 --> n1",
        "    n1 --> n2",
    ]
    mermaid = draw_mermaid(build_all_kinds_graph())
    assert '-.->|"a #34;big#34; #60;one#62;"|' in mermaid
    assert mermaid.count("subgraph") == 3


def test_only_svg_requires_graphviz_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    graph = gw.Graph("uncached", input=Document)
    graph.chain(gw.START, split.named("without_graphviz"), gw.END)
    assert "without_graphviz" in draw_mermaid(graph)
    with pytest.raises(gw.UsageError) as exception_info:
        draw_svg(graph)
    assert exception_info.value.code == "missing_extra"
    assert "gatewright[graphviz]" in exception_info.value.hint


def test_invalid_graph_can_be_drawn():
    graph = gw.Graph("invalid", input=Document)
    assert list(parse_boxes(draw_svg(graph))) == ["#START"]
    graph.chain(gw.START, split, graph)
    assert {"split", "invalid"} <= parse_boxes(draw_svg(graph)).keys()


def test_many_long_arrows_end_at_connectors():
    def get_connector_labels(svg):
        return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text") if text.text[:3] == "to "]

    assert get_connector_labels(draw_svg(build_shared_handler_graph(20))) == []
    svg = draw_svg(build_shared_handler_graph(40))
    assert get_connector_labels(svg) == ["to handler"] * 32
    assert svg.count('class="arrow failure') == 40
    assert parse_boxes(svg)["handler"][1] > parse_boxes(svg)["write_39"][1]
