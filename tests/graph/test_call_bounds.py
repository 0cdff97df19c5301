"""The bounds on model calls, and the warnings, in the proofs of explicitly declared graphs."""

from typing import Literal, NewType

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
    build_router,
    fail_if_called,
)

write, judge = build_llm("write", Ticket, returns=Draft), gw.judge(Draft, "It is polite.", name="judge")


def get_bounds(graph, **options):
    calls = graph.check(**options).calls
    assert calls.exact
    return calls.min, calls.max


def build_retry_graph(generator=write, attempts=3, **options):
    draft, refine = build_llm("draft", gw.Accepted[Draft], returns=Note), build_llm("refine", Note, returns=Note)
    abort = build_node("abort", gw.Rejected[Draft], returns=gw.Stop)
    graph = gw.Graph("email", input=Ticket, output=Note, **options)
    graph.chain(gw.START, generator, judge)
    graph.branch(judge, accept=draft, reject=gw.loop(generator, attempts=attempts, then=abort))
    graph.chain(draft, refine, gw.END)
    graph.chain(abort, gw.END)
    return graph


def test_proof_describes_retry_loop():
    proof = build_retry_graph(max_steps=12).check()
    assert (len(proof.nodes), len(proof.edges), sum(edge.conditional for edge in proof.edges)) == (5, 8, 3)
    assert (proof.calls.min, proof.calls.max, proof.calls.max_with_retries) == (4, 8, 8 * 16)
    assert (proof.earliest_exits, proof.refuses_early, proof.warnings) == ({"judge": 2}, False, ())


def test_bounds_are_exact_for_huge_attempts_and_max_steps():
    assert get_bounds(build_retry_graph(attempts=10**9)) == (4, 2 * 10**9 + 2)
    assert get_bounds(build_retry_graph(attempts=1000, max_steps=101)) == (4, 101)
    should_repeat, graph = build_router("should_repeat", Draft), gw.Graph("g", input=Ticket, max_steps=10**9 + 1)
    graph.chain(gw.START, write, should_repeat)
    graph.branch(should_repeat, {True: write, False: gw.END})
    assert get_bounds(graph) == (1, 10**9 // 2 + 1)


def test_insufficient_max_steps_is_a_warning():
    assert build_retry_graph(max_steps=3).check().warnings[0].code == "max_steps_too_low"


def test_attempt_count_resets_only_in_nested_graph():
    def build_outer_loop(first, last):
        graph = gw.Graph("g", input=Ticket)
        graph.chain(gw.START, first)
        graph.chain(last, gw.loop(first, attempts=2, then=gw.END))
        return graph

    last = build_node("last")
    flat_graph = build_outer_loop(write, last)
    flat_graph.chain(write, judge)
    flat_graph.branch(judge, accept=last, reject=gw.loop(write, attempts=3, then=last))
    assert get_bounds(flat_graph) == (4, 8)
    inner = build_retry_graph()
    assert get_bounds(build_outer_loop(inner, inner)) == (6, 16)


def test_fan_outs_and_panels_sum_their_calls():
    def decide(verdicts) -> gw.Accept | gw.Reject: ...

    assert get_bounds(build_chain(gw.each(write, limit=7), input=list[Ticket])) == (0, 7)
    graph = build_chain(gw.parallel(write, build_retry_graph()), build_node("read_missed", list[gw.Missed]))
    assert get_bounds(graph) == (5, 9)
    panel = gw.panel(judge, judge.named("second"), build_gate("code", Draft), decide=decide, name="panel")
    assert build_chain(write, panel).check().earliest_exits == {"panel": 3}


def test_retry_bound_uses_innermost_policy_and_role_factor():
    @gw.node(max_calls=3, model="fast", retry=gw.Retry(transient=1))
    async def agent(llm: gw.LLM) -> None: ...

    graph = build_chain(write, build_chain(agent, name="inner", retry=gw.Retry(malformed=2)))
    fallback = write.named("fallback")
    graph.on_failure(write, fallback)
    graph.chain(fallback, build_llm("repair", returns=Note), graph.next(write))
    calls = graph.check(retry=gw.Retry(rate_limit=0, transient=0), request_factors={"fast": 6}).calls
    assert (calls.min, calls.max, calls.max_with_retries) == (1, 4, 3 * 2 + 2 * 3 * 4 * 6)


def test_function_gate_can_stop_run_before_any_call():
    proof = build_chain(build_gate("in_scope", Ticket), build_retry_graph()).check()
    assert proof.refuses_early
    assert proof.earliest_exits == {"in_scope": 0, "email/judge": 2}


def test_retry_without_feedback_is_a_warning():
    (warning,) = build_retry_graph(build_llm("write", Ticket, returns=Draft, temperature=0)).check().warnings
    assert (warning.code, warning.node) == ("retry_without_feedback", "write")
    assert "gw.Rejected[Draft] | None" in warning.fix
    write_with_feedback = build_llm("write", gw.Rejected[Draft] | None, returns=Draft, temperature=0)
    assert build_retry_graph(write_with_feedback).check().warnings == ()


@pytest.mark.parametrize(
    ("get_back_index", "expected_max_calls"),
    [
        (lambda index: index, 333 * 1000),
        (lambda index: max(0, index - 1), 333 + 999 * (1 + 2 * 332)),
        (lambda index: 0, 333 + 999 * sum(range(1, 334))),
    ],
    ids=["sequential", "overlapping", "nested"],
)
def test_bounds_are_exact_for_1000_nodes_in_loops(get_back_index, expected_max_calls):
    types = [NewType(f"T{index}", str) for index in range(334)]
    generators = [
        *(build_llm(f"generate{index}", types[index], returns=types[index + 1]) for index in range(333)),
        build_effect("save"),
    ]
    graph = gw.Graph("g", input=types[0])
    graph.chain(gw.START, generators[0])
    for index, result_type in enumerate(types[1:]):
        gate = build_gate(f"gate{index}", result_type)
        graph.chain(generators[index], gate)
        abort = build_node(f"abort{index}", gw.Rejected[result_type], returns=gw.Stop)
        graph.branch(
            gate,
            accept=generators[index + 1],
            reject=gw.loop(generators[get_back_index(index)], attempts=1000, then=abort),
        )
    graph.chain(generators[-1], gw.END)
    assert get_bounds(graph) == (333, expected_max_calls)


def test_long_and_wide_graphs_stay_within_recursion_limit():
    long_graph = build_chain(*(write.named(f"write{index}") for index in range(3000)), build_effect("save"))
    assert get_bounds(long_graph) == (3000, 3000)
    wide_router = gw.router(fail_if_called, name="wide_router", reads=[], returns=Literal[tuple(range(1000))])
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, wide_router)
    for index in range(1000):
        branch_node = write.named(f"write{index}")
        graph.branch(wide_router, {index: branch_node})
        graph.chain(branch_node, gw.END)
    assert get_bounds(graph) == (1, 1)
