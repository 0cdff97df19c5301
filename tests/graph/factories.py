"""Types, graphs and nodes for tests of the checks. A node declares only what it reads and returns."""

from dataclasses import make_dataclass
from types import NoneType

import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel

Ticket, Kind, Draft, Note = (make_dataclass(name, [("text", str)]) for name in ("Ticket", "Kind", "Draft", "Note"))
MISSED = list[gw.Missed]


def fail_if_called(*values):
    raise AssertionError("Checking a graph must not call a node.")


def build_node(name, *reads, returns=NoneType, **options):
    return gw.node(fail_if_called, name=name, reads=reads, returns=returns, **options)


def build_llm(name, *reads, returns, **options):
    return gw.llm(returns, fail_if_called, name=name, reads=reads, **options)


def build_gate(name, *reads):
    return gw.gate(fail_if_called, name=name, reads=reads, returns=gw.Accept | gw.Reject)


def build_router(name, *reads):
    return gw.router(fail_if_called, name=name, reads=reads, returns=bool)


def build_effect(name, *reads, **options):
    return gw.effect(fail_if_called, name=name, reads=reads, returns=NoneType, **options)


def build_chain(*nodes, name="g", input=Ticket, **options):
    """Connect `nodes` in sequence. A gate continues on accept and a router on True; other outcomes are dead letters."""
    graph = gw.Graph(name, input=input, **options)
    for origin, target in zip([gw.START, *nodes], [*nodes, gw.END], strict=True):
        if getattr(origin, "kind", None) in ("gate", "router"):
            graph.branch(origin, {"accept" if origin.kind == "gate" else True: target}, default=gw.DEAD_LETTER)
        else:
            graph.chain(origin, target)
    return graph


def get_faults(graph):
    with pytest.raises(gw.GraphError) as exception_info:
        graph.check()
    return exception_info.value.faults


def assert_fault(graph, code, *, node=None):
    """Assert that `graph` has exactly one fault, with `code` and at `node` if `node` is not None. Return the fault."""
    faults = get_faults(graph)
    assert [fault.code for fault in faults] == [code], faults
    assert node is None or faults[0].node == node, faults
    return faults[0]


def run_graph(graph, value, *replies):
    with gw.Engine(None, models=ScriptedModel(replies)) as engine:
        return engine.run(graph, value)
