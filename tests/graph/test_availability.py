"""The check that each value, acceptance and `list[gw.Missed]` is available on every path."""

import pytest

import gatewright as gw
from tests.graph.factories import (
    MISSED,
    Draft,
    Kind,
    Note,
    Ticket,
    assert_fault,
    build_chain,
    build_effect,
    build_gate,
    build_llm,
    build_node,
    build_router,
    get_faults,
)


def test_value_missing_on_one_path_is_reported_with_that_path():
    router, write = build_router("router", Ticket), build_node("write", returns=Draft)
    skip, consume = build_node("skip"), build_node("consume", Draft)
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, router)
    graph.branch(router, {True: write, False: skip})
    graph.chain(write, consume, gw.END)
    graph.chain(skip, consume)
    fault = assert_fault(graph, "missing_value", node="consume")
    assert fault.path == ("START", "router", "skip", "consume")
    assert "Draft | None" in fault.fix


def test_output_is_required_at_end_but_not_at_stop():
    assert assert_fault(build_chain(build_node("a"), output=Draft), "missing_output").path == ("START", "a", "END")
    build_chain(build_node("a", returns=Draft | gw.Stop), output=Draft).check()


def test_union_result_produces_only_one_member():
    assert_fault(build_chain(build_node("a", returns=Draft | Note), build_node("b", Draft)), "missing_value", node="b")


def test_new_value_invalidates_verdict():
    graph = build_chain(
        build_gate("gate", Ticket), build_node("rewrite", returns=Ticket), build_node("consume", gw.Accepted[Ticket])
    )
    assert "rewrite" in assert_fault(graph, "missing_value", node="consume").problem


@pytest.mark.parametrize(("attempts", "is_valid"), [(1, False), (2, True), (1000, True)])
def test_then_target_can_read_values_from_loop_body(attempts, is_valid):
    gate, revise = build_gate("gate", Ticket), build_node("revise", returns=Note)
    abort = build_node("abort", Note, returns=gw.Stop)
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, gate)
    graph.chain(revise, gate)
    graph.branch(gate, accept=gw.END, reject=gw.loop(revise, attempts=attempts, then=abort))
    if is_valid:
        graph.check()
    else:
        assert assert_fault(graph, "missing_value").path == ("START", "gate", "abort")


def test_failure_edge_provides_failure_instead_of_result():
    write = build_llm("write", returns=Draft)
    for reads, is_valid in [(gw.Failure, True), (Draft, False)]:
        graph = build_chain(write)
        graph.on_failure(write, build_node("handler", reads, returns=gw.Stop))
        if is_valid:
            graph.check()
        else:
            assert_fault(graph, "missing_value", node="handler")


def test_nested_graph_reads_enclosing_state_and_exports_only_its_output():
    inner = build_chain(
        build_node("a", gw.Accepted[Ticket], returns=Note), build_node("b", returns=Draft), name="inner", output=Draft
    )
    build_chain(build_gate("gate", Ticket), inner, build_node("c", Draft)).check()
    assert assert_fault(build_chain(inner), "missing_value").path == ("START", "inner", "inner/a")
    assert_fault(build_chain(build_gate("gate", Ticket), inner, build_node("c", Note)), "missing_value", node="c")


def test_nested_reducer_starts_empty():
    inner = build_chain(build_node("add", Note, returns=Note), name="inner", reducers={Note: max})
    fault = assert_fault(build_chain(build_node("seed", returns=Note), inner), "missing_value")
    assert "reducer for Note" in fault.problem


def test_single_node_worker_is_reported_by_its_name():
    graph = build_chain(gw.each(build_node("work", Ticket, Kind, returns=Note), limit=3), input=list[Ticket])
    assert assert_fault(graph, "missing_value", node="work").path == ("START", "each_work", "each_work/work")


def test_parallel_results_of_one_type_become_a_list():
    parallel = gw.parallel(build_node("a", returns=Note), build_node("b", returns=Note))
    build_chain(parallel, build_node("consume", list[Note])).check()
    graph = build_chain(build_node("seed", returns=Note), parallel, build_node("consume", Note))
    assert "list[Note]" in assert_fault(graph, "missing_value").fix


def test_result_of_stoppable_branch_may_be_absent():
    parallel = gw.parallel(build_node("a", returns=Note | gw.Stop), build_node("b", returns=Draft))
    build_chain(parallel, build_node("consume", Note | None, Draft, MISSED)).check()
    assert "a+b" in assert_fault(build_chain(parallel, build_node("consume", Note, MISSED)), "missing_value").problem


def test_missed_must_be_read_before_the_end_or_the_next_fan_out():
    stoppable = gw.parallel(build_node("a", returns=Note | gw.Stop), name="stoppable")
    unstoppable = gw.parallel(build_node("b", returns=Draft), name="unstoppable")
    read_missed = build_node("read_missed", MISSED)
    assert_fault(build_chain(stoppable), "missed_not_read", node="stoppable")
    assert "unstoppable" in assert_fault(build_chain(stoppable, unstoppable, read_missed), "missed_not_read").problem
    build_chain(stoppable, read_missed, unstoppable).check()
    build_chain(stoppable, build_chain(read_missed, name="inner")).check()
    assert_fault(
        build_chain(stoppable, build_chain(unstoppable, read_missed, name="inner")), "missed_not_read", node="stoppable"
    )


def test_optional_parameter_requires_a_producer():
    assert_fault(
        build_chain(build_node("a", Note | None), build_node("b", returns=Note)), "parameter_always_none", node="a"
    )
    first = build_node("first", Note | None)
    build_chain(first, build_node("b", returns=Note), first.named("second")).check()


def test_after_requires_same_gate_to_accept_current_value():
    gate, other_gate = build_gate("gate", Ticket), build_gate("other_gate", Ticket)
    send = build_effect("send", after=gate)
    build_chain(gate, other_gate, build_chain(send, name="inner")).check()
    assert_fault(build_chain(gate.named("copy"), send), "after_gate_not_in_graph", node="send")
    graph = build_chain(gate, build_node("rewrite", returns=Ticket), other_gate, send)
    assert "rewrite" in assert_fault(graph, "missing_acceptance").problem
    assert "review_ticket" in assert_fault(build_chain(gate, gw.review(Ticket), send), "missing_acceptance").problem
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, gate)
    graph.branch(gate, accept=other_gate, reject=gw.END)
    graph.branch(other_gate, accept=gw.END, reject=send)
    graph.chain(send, gw.END)
    assert "`reject`, from other_gate" in assert_fault(graph, "missing_acceptance").problem


def test_all_faults_are_reported_together_with_source_locations():
    @gw.node
    def invalid(text: str, kind: Kind) -> Note: ...

    graph = build_chain(invalid, build_llm("write", returns=Draft), build_effect("send", Draft))
    graph.chain(build_node("orphan"), gw.END)
    faults = get_faults(graph)
    assert [(fault.node, fault.code) for fault in faults] == [
        ("invalid", "unnamed_type"),
        ("orphan", "unreachable_node"),
        ("invalid", "missing_value"),
        ("send", "unchecked_effect_input"),
    ]
    assert faults[0].source == (__file__, invalid.fn.__code__.co_firstlineno)
