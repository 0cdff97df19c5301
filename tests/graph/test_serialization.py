"""The stored JSON structure of a graph, and the difference between two structures."""

import json

import gatewright as gw
from gatewright.graph.serialization import diff_structures, serialize_graph
from tests.graph.factories import Ticket, build_chain, build_node


def test_structure_has_the_stored_keys_in_order():
    graph = build_chain(gw.each(build_node("work", Ticket), limit=3))
    fixed_edge = {"label": "", "conditional": False, "loop": None, "attempts": None}
    expected = {
        "nodes": {"each_work": "each", "each_work/work": "node"},
        "edges": [
            {"graph": "", "origin": "START", "target": "each_work", **fixed_edge},
            {"graph": "", "origin": "each_work", "target": "END", **fixed_edge},
        ],
        "gates": {},
        "limits": {"each_work": 3},
    }
    assert json.dumps(serialize_graph(graph)) == json.dumps(expected)


def test_diff_lists_removals_before_additions():
    old = serialize_graph(build_chain(build_node("a"))) | {"reducers": ["Note"], "fields": ["Ticket.text: str"]}
    new = serialize_graph(build_chain(build_node("a"), build_node("b"))) | {"fields": ["Ticket.text: str"]}
    assert diff_structures(old, new) == [
        "- edge a --> END",
        "- reducer for Note",
        "+ node b",
        "+ edge a --> b",
        "+ edge b --> END",
    ]
