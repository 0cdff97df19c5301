"""The check that no model output reaches or selects an effect without a gate."""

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
)

write, classify = build_llm("write", Ticket, returns=Draft), build_llm("classify", Ticket, returns=Kind)
write_for_kind, router = build_llm("write_for_kind", Kind, returns=Draft), build_router("router", Kind)
gate, send = build_gate("gate", Draft), build_effect("send", gw.Accepted[Draft])
unwrap = build_node("unwrap", gw.Accepted[Draft], returns=Note)
plan = build_llm("plan", Ticket, returns=list[Draft])
gated_graph = build_chain(gate, unwrap, name="gated_graph", input=Draft, output=Note)
each_gated = gw.each(gated_graph, limit=3)

VALID_CASES = {
    "accepted": [write, gate, send],
    "derived from accepted": [write, gate, unwrap, build_effect("effect", Note)],
    "model output is not read": [write, build_effect("effect", Ticket)],
    "branch on an accepted value": [classify, build_gate("kind_gate", Kind), router, build_effect("effect")],
    "gate after the branch": [classify, router, build_gate("kind_gate", Kind), build_effect("effect")],
    "gate on a value derived from the condition": [classify, router, write_for_kind, gate, send],
    "derived from the condition before the branch": [classify, write_for_kind, router, gate, send],
    "derived from the condition in a branch": [
        classify,
        router,
        gw.parallel(write_for_kind, build_node("note", returns=Note)),
        gate,
        send,
    ],
    "derived from the condition in a nested graph": [
        classify,
        router,
        build_chain(write_for_kind, name="inner", output=Draft),
        gate,
        send,
    ],
    "replaced by a checked value": [
        write,
        build_node("constant", Ticket, returns=Draft),
        build_effect("effect", Draft),
    ],
    "gated in a nested graph": [write, gated_graph, build_effect("effect", Note)],
    "replaced only in a nested graph": [
        build_chain(build_llm("rewrite", returns=Ticket), name="inner"),
        build_effect("effect", Ticket),
    ],
    "each item gated": [plan, each_gated, build_node("read_missed", MISSED), build_effect("effect", list[Note])],
    "effect on each gated item": [
        plan,
        gw.each(build_chain(gate, send, name="worker", input=Draft), limit=3),
        build_node("read_missed", MISSED),
    ],
    "missed list of a branch with no model": [
        write,
        gw.parallel(build_node("note", returns=Note | gw.Stop)),
        build_effect("effect", MISSED),
    ],
    "missed list of a branch that cannot stop": [gw.parallel(write), build_effect("effect", MISSED)],
    "ungated": [write, build_effect("effect", Draft, ungated=True)],
}
UNCHECKED_INPUT_CASES = {
    "read": [write, build_effect("effect", Draft)],
    "optional": [write, build_effect("effect", Draft | None)],
    "copied": [write, build_node("copy", Draft, returns=Note), build_effect("effect", Note)],
    "unwrapped value after its gate": [write, gate, build_effect("effect", Draft)],
    "effect in a nested graph": [write, build_chain(build_effect("effect", Draft), name="inner")],
    "output of a nested graph": [build_chain(write, name="inner", output=Draft), build_effect("effect", Draft)],
    "items": [plan, gw.each(build_effect("effect", Draft), limit=3)],
    "results": [gw.parallel(write, write.named("other")), build_effect("effect", list[Draft])],
    "missed": [plan, each_gated, build_effect("effect", MISSED)],
}
UNCHECKED_CONDITION_CASES = {
    "router": [classify, router, build_effect("effect")],
    "node that may stop": [classify, build_node("filter", Kind, returns=Note | gw.Stop), build_effect("effect")],
    "gate on another value": [classify, router, build_gate("ticket_gate", Ticket), build_effect("effect")],
    "gate on a value that is only control-dependent": [classify, router, write, gate, build_effect("effect")],
    "gate on a later value": [
        classify,
        router,
        classify.named("again"),
        build_gate("kind_gate", Kind),
        build_effect("effect"),
    ],
    "branch in a nested graph": [build_chain(classify, router, name="inner"), build_effect("effect")],
    "number of items": [plan, gw.each(build_chain(build_effect("effect"), name="worker", input=Draft), limit=3)],
    "gate in a sibling branch": [
        classify,
        router,
        gw.parallel(build_chain(build_gate("kind_gate", Kind), name="inner"), build_effect("effect")),
        build_node("read_missed", MISSED),
    ],
}


@pytest.mark.parametrize("case", VALID_CASES)
def test_gated_or_independent_effect_is_valid(case):
    assert build_chain(*VALID_CASES[case]).check().guards


@pytest.mark.parametrize("case", UNCHECKED_INPUT_CASES)
def test_effect_that_reads_unchecked_output_is_a_fault(case):
    assert_effect_fault(UNCHECKED_INPUT_CASES[case], "unchecked_effect_input")


@pytest.mark.parametrize("case", UNCHECKED_CONDITION_CASES)
def test_effect_selected_by_unchecked_output_is_a_fault(case):
    assert_effect_fault(UNCHECKED_CONDITION_CASES[case], "unchecked_effect_condition")


def assert_effect_fault(nodes, code):
    fault = assert_fault(build_chain(*nodes), code, node="effect")
    assert "ungated=True" in fault.fix
    assert fault.path[0] == "START"
    assert fault.path[-1].endswith("effect")


def build_diamond(left, right, join):
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, classify, router)
    graph.branch(router, {True: left, False: right})
    graph.chain(left, join, gw.END)
    graph.chain(right, join)
    return graph


def test_decision_ends_at_join_but_its_results_stay_unchecked():
    left, right = build_node("left", returns=Note), build_node("right", returns=Note)
    build_diamond(left, right, build_effect("effect", Ticket)).check()
    fault = assert_fault(build_diamond(left, right, build_effect("effect", Note)), "unchecked_effect_input")
    assert "classify" in fault.problem


def test_fault_path_includes_the_model_call():
    constant, choose = build_node("constant", returns=Draft), build_router("choose", Ticket)
    save = build_effect("save", Draft)
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, choose)
    graph.branch(choose, {True: constant, False: write})
    graph.chain(constant, save, gw.END)
    graph.chain(write, build_node("wait"), save)
    assert assert_fault(graph, "unchecked_effect_input").path == ("START", "choose", "write", "wait", "save")


def test_reduced_value_is_unchecked_if_any_part_is():
    nodes = [write, build_node("constant", returns=Draft), build_effect("effect", Draft)]
    assert_fault(build_chain(*nodes, reducers={Draft: max}), "unchecked_effect_input", node="effect")


def test_rejection_may_select_effect_that_does_not_read_it():
    for reads, is_valid in [(Ticket, True), (gw.Rejected[Draft], False)]:
        graph = gw.Graph("g", input=Ticket)
        graph.chain(gw.START, write, gate)
        graph.branch(gate, accept=gw.END, reject=(log := build_effect("log", reads)))
        graph.chain(log, gw.END)
        if is_valid:
            graph.check()
        else:
            assert_fault(graph, "unchecked_effect_input", node="log")


def test_retry_loop_may_branch_on_each_attempt():
    parse = build_node("parse", Draft, returns=Note | gw.Stop)
    check_note, save = build_gate("check_note", Note), build_effect("save", gw.Accepted[Note])
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, write, parse, check_note)
    graph.branch(check_note, accept=save, reject=gw.loop(write, attempts=3, then=gw.DEAD_LETTER))
    graph.chain(save, gw.END)
    assert graph.check().guards == {"save": ("check_note",)}


def test_failure_edges_to_dead_letter_or_fallback_are_valid():
    graph = build_chain(classify, write, gate, send)
    graph.on_failure(classify, gw.DEAD_LETTER)
    graph.on_failure(write, fallback := write.named("fallback"))
    graph.chain(fallback, gate)
    graph.check()


def test_model_failure_cannot_select_effect():
    for failing_node in (write, build_chain(write, name="inner", output=Draft), gw.parallel(write)):
        graph = build_chain(failing_node, gate, send)
        graph.on_failure(failing_node, alert := build_effect("alert", Ticket))
        graph.chain(alert, gw.END)
        assert_fault(graph, "unchecked_effect_condition", node="alert")


def test_judge_failure_may_lead_to_review_but_not_to_effect():
    judge, review, save = gw.judge(Draft, "It is polite."), gw.review(Draft), build_effect("save", Ticket)
    graph = build_chain(write, judge, save)
    graph.on_failure(judge, review)
    graph.branch(review, accept=save, reject=gw.DEAD_LETTER)
    assert graph.check().guards == {"save": ("judge_draft", "review_draft")}
    graph = build_chain(write, judge, save)
    graph.on_failure(judge, save)
    assert_fault(graph, "unchecked_effect_condition", node="save")


def test_proof_lists_guards_and_ungated_effects():
    proof = build_chain(
        build_effect("first", Ticket),
        write,
        build_effect("log", Draft, ungated=True),
        gated_graph,
        build_effect("effect", Note),
    ).check()
    assert proof.guards == {"first": (), "log": (), "effect": ("gated_graph/gate",)}
    assert proof.ungated == ("log",)
