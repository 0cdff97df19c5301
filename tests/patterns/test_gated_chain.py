import pytest

import gatewright as gw
from gatewright.patterns import Gated, gated_chain
from tests.patterns.factories import GRAPH_TYPES, Draft, Query, Result, check_draft, get_verdict, run_graph, write_draft


@gw.llm(Result)
def finalize(draft: gw.Accepted[Draft]) -> str:
    return draft.value


check_result = gw.gate(get_verdict, name="check_result", reads=[Result], returns=gw.Verdict)


def test_gate_retries_only_the_preceding_step():
    graph = gated_chain("chain", write_draft, check_draft, finalize, Gated(check_result, attempts=2), **GRAPH_TYPES)
    run = run_graph(graph, write_draft=["reject", "accept"], finalize=["reject", "reject"])
    assert run.path == ["write_draft", "check_draft"] * 2 + ["finalize", "check_result"] * 2 + ["stop_check_result"]
    assert (run.status, run.reason) == ("stopped", "Invalid.")
    assert graph.check().calls.max == 5


def test_gate_on_input_stops_run_before_any_call():
    reject_all = gw.gate(
        lambda query: gw.Reject("No."), name="reject_all", reads=[Query], returns=gw.Accept | gw.Reject
    )
    graph = gated_chain("chain", reject_all, write_draft, check_draft, finalize, **GRAPH_TYPES)
    run = run_graph(graph)
    assert graph.check().refuses_early
    assert (run.status, run.calls) == ("stopped", 0)


def test_unsure_verdict_stops_run_by_default():
    run = run_graph(gated_chain("chain", write_draft, check_draft, finalize, **GRAPH_TYPES), ["unsure"])
    assert (run.status, run.reason, run.calls) == ("stopped", "Ambiguous.", 1)


def test_unsure_verdict_can_open_review():
    gate = Gated(check_draft, unsure=gw.review(Draft, name="review"))
    graph = gated_chain("chain", write_draft, gate, finalize, **GRAPH_TYPES)
    run = run_graph(graph, ["unsure"])
    assert (run.status, run.node) == ("waiting", "review")
    assert graph.next("review", "accept") is finalize


def test_ungated_effect_fails_graph_check():
    @gw.effect
    def publish_draft(draft: Draft) -> None: ...

    with pytest.raises(gw.GraphError, match="publish_draft"):
        gated_chain("chain", write_draft, publish_draft, input=Query, output=None).check()


def test_empty_chain_is_rejected():
    with pytest.raises(gw.UsageError, match="empty_chain") as exc_info:
        gated_chain("empty_chain", **GRAPH_TYPES)
    assert exc_info.value.code == "too_few_steps"
