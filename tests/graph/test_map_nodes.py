"""`Graph.map_nodes`: copying a graph with nodes replaced."""

import pytest

import gatewright as gw
from tests.graph.factories import (
    Draft,
    Note,
    Ticket,
    build_chain,
    build_effect,
    build_gate,
    build_llm,
    build_node,
    run_graph,
)


@gw.node
def write(ticket: Ticket) -> Draft:
    return Draft("original")


@gw.node(name="write")
def write_replacement(ticket: Ticket) -> Draft:
    return Draft("replacement")


def replace_node(graph, old_node, new_node):
    return graph.map_nodes(lambda node: new_node if node is old_node else node)


@pytest.mark.parametrize(
    "container",
    [
        write,
        build_chain(write, name="inner", output=Draft),
        gw.parallel(write),
        gw.parallel(build_chain(write, name="inner", output=Draft)),
    ],
    ids=["top level", "nested graph", "parallel", "graph in parallel"],
)
def test_node_is_replaced_only_in_the_copy(container):
    graph = build_chain(container, output=Draft)
    graph.check()
    assert run_graph(replace_node(graph, write, write_replacement), Ticket("hi")).output == Draft("replacement")
    assert run_graph(graph, Ticket("hi")).output == Draft("original")


def test_each_takes_the_result_type_of_its_new_worker():
    graph = build_chain(gw.each(write, limit=3), input=list[Ticket])
    assert graph.check().calls.max == 0
    graph_copy = replace_node(graph, write, build_llm("write", Ticket, returns=Note))
    assert graph_copy.check().calls.max == 3
    assert list(graph_copy.children[0].signature.outcomes) == ["list[Note]"]


def test_panel_member_is_replaced():
    def decide(verdicts) -> gw.Accept | gw.Reject: ...

    gate = build_gate("gate", Ticket)
    graph = build_chain(gw.panel(gate, decide=decide, name="panel"))
    assert replace_node(graph, gate, gw.judge(Ticket, "It is polite.")).check().calls.max == 1


def test_loop_and_failure_targets_are_replaced():
    gate, handler = build_gate("gate", Draft), build_node("handler", returns=gw.Stop)
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, write, gate)
    graph.branch(gate, accept=gw.END, reject=gw.loop(write, attempts=2, then=handler))
    graph.on_failure(write, handler)
    replacements = {write: write_replacement, handler: handler.named("new_handler")}
    graph_copy = graph.map_nodes(lambda node: replacements.get(node, node))
    assert graph_copy.next(gate, "reject", attempt=1) is write_replacement
    assert graph_copy.next(gate, "reject", attempt=2) is replacements[handler]
    assert graph_copy.next("write", "failure") is replacements[handler]


def test_effect_follows_the_replacement_of_its_after_gate():
    gate = build_gate("gate", Ticket)
    graph = build_chain(gate, build_effect("send", after=gate))
    assert replace_node(graph, gate, gate.named("new_gate")).check().guards == {"send": ("new_gate",)}
    assert graph.check().guards == {"send": ("gate",)}


def test_mapper_is_called_once_for_each_node():
    inner = build_chain(write, name="inner")
    names = []
    graph_copy = build_chain(inner, write).map_nodes(lambda node: names.append(node.name) or node)
    assert names == ["inner", "write"]
    assert graph_copy.children == (inner, write)


def test_edge_added_to_the_copy_is_not_in_the_original():
    graph = build_chain(write)
    graph.map_nodes(lambda node: node).on_failure(write, gw.DEAD_LETTER)
    assert [edge.target for edge in graph.check().edges] == ["write", "END"]


def test_mapper_must_return_a_node():
    with pytest.raises(gw.UsageError) as exception_info:
        build_chain(write).map_nodes(lambda node: None)
    assert exception_info.value.code == "not_a_node"
