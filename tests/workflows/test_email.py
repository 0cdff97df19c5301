"""The built-in email workflow, and common mistakes in the design of a gate."""

from typing import Literal

import pytest

import gatewright as gw
from gatewright.patterns import Gated, gated_chain
from gatewright.testing import ScriptedModel
from gatewright.workflows.email import (
    Email,
    Points,
    Topic,
    check_points,
    email,
    extract_points,
    fail_validation,
    polish_final,
    write_draft,
)

DEADLINE_TOPIC = Topic(topic="Request for project deadline extension due to technical challenges")
VAGUE_TOPIC = Topic(topic="The meaning of life and happiness")
ACTIONABLE_POINTS = Points(points=["The migration is late.", "Please allow two more weeks."])
VAGUE_POINTS = [Points(points=[text]) for text in ("We all need meaning.", "Joy is fleeting.", "Life is a journey.")]
EXPECTED_EMAIL = Email(subject="Two more weeks", body="May we have two more weeks?")
ACCEPT_REPLY = check_points.answer("It asks for time.", True)
REJECT_REPLY = check_points.answer("Nothing to act on.", False)


def run_email(graph, topic, points, verdicts=()):
    model = ScriptedModel(
        by_node={
            "extract_points": points,
            "check_points": verdicts,
            "write_draft": [{"text": "two more weeks?"}],
            "polish_final": [EXPECTED_EMAIL],
        }
    )
    with gw.Engine(None, models=model) as engine:
        return engine.run(graph, topic), model.requests


def build_email_variant(extract=extract_points, gate=check_points):
    steps = extract, Gated(gate, then=fail_validation), write_draft, polish_final
    return gated_chain("variant", *steps, input=Topic, output=Email)


def test_check_reports_structure_and_call_bounds():
    proof = email.check()
    assert (len(proof.nodes), len(proof.edges), sum(edge.conditional for edge in proof.edges)) == (5, 8, 3)
    assert (proof.calls.min, proof.calls.max, proof.warnings, email.max_steps) == (4, 8, (), 12)


def test_accepted_topic_produces_email_in_four_calls():
    run, requests = run_email(email, DEADLINE_TOPIC, [ACTIONABLE_POINTS], [ACCEPT_REPLY])
    assert (run.status, run.output, run.calls) == ("done", EXPECTED_EMAIL, 4)
    assert run.path == ["extract_points", "check_points", "write_draft", "polish_final"]
    assert [request.temperature for request in requests[:2]] == [0.7, 0]


def test_three_rejections_stop_run_before_draft():
    run, requests = run_email(email, VAGUE_TOPIC, VAGUE_POINTS, [REJECT_REPLY] * 3)
    assert (run.status, run.node, run.calls, run.notes) == ("stopped", "fail_validation", 6, [])
    assert "write_draft" not in run.path
    assert "Nothing to act on." in run.reason
    assert "Nothing to act on." in requests[2].prompt


def test_keyword_gate_accepts_vague_topic():
    @gw.gate
    def has_keyword(points: Points) -> gw.Accept | gw.Reject:
        has_match = any(word in " ".join(points.points) for word in ("need", "please", "deadline"))
        return gw.Accept() if has_match else gw.Reject("No action word.")

    keyword_run, _ = run_email(build_email_variant(gate=has_keyword), VAGUE_TOPIC, VAGUE_POINTS)
    judge_run, _ = run_email(email, VAGUE_TOPIC, VAGUE_POINTS, [REJECT_REPLY] * 3)
    assert (keyword_run.status, judge_run.status) == ("done", "stopped")


def test_retry_without_feedback_produces_warning_and_notes():
    @gw.llm(Points, temperature=0, name="extract_points")
    def ignore_feedback(topic: Topic) -> str:
        return topic.topic

    graph = build_email_variant(extract=ignore_feedback)
    (warning,) = graph.check().warnings
    assert "temperature 0" in str(warning)
    assert "gw.Rejected[Points]" in str(warning)

    run, requests = run_email(graph, VAGUE_TOPIC, [VAGUE_POINTS[0]] * 3, [REJECT_REPLY] * 3)
    assert len({request.prompt for request in requests[::2]}) == 1
    for visit, note in zip((2, 3), run.notes, strict=True):
        assert "extract_points" in note
        assert f"visit {visit}" in note


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_retry_with_feedback_produces_no_warning(temperature):
    assert not build_email_variant(extract=gw.llm(Points, extract_points.fn, temperature=temperature)).check().warnings


def test_unbounded_retry_fails_at_max_steps():
    @gw.router
    def always_retry(rejection: gw.Rejected[Points]) -> Literal["retry", "give_up"]:
        return "retry"

    def build_unbounded_graph(**options):
        graph = gw.Graph("unbounded", input=Topic, output=Email, **options)
        graph.chain(gw.START, extract_points, check_points)
        graph.branch(check_points, accept=write_draft, reject=always_retry)
        graph.branch(always_retry, retry=extract_points, give_up=fail_validation)
        graph.chain(write_draft, polish_final, gw.END)
        graph.chain(fail_validation, gw.END)
        return graph

    with pytest.raises(gw.GraphError, match="max_steps"):
        build_unbounded_graph().check()
    run, _ = run_email(build_unbounded_graph(max_steps=12), VAGUE_TOPIC, VAGUE_POINTS * 9, [REJECT_REPLY] * 27)
    assert (run.status, run.calls) == ("failed", 8)
    assert run.path[:12] == ["extract_points", "check_points", "always_retry"] * 4
    assert "max_steps" in run.reason
    assert "always_retry" in run.reason


def test_only_content_gate_rejects_well_typed_placeholder():
    placeholder_points = Points(points=["N/A", "N/A"])

    @gw.gate
    def check_types(points: Points) -> gw.Accept | gw.Reject:
        return gw.Accept() if all(isinstance(point, str) for point in points.points) else gw.Reject("Not text.")

    type_check_run, requests = run_email(build_email_variant(gate=check_types), DEADLINE_TOPIC, [placeholder_points])
    assert type_check_run.status == "done"
    assert "N/A" in requests[1].prompt
    judge_run, _ = run_email(
        email, DEADLINE_TOPIC, [placeholder_points, ACTIONABLE_POINTS], [REJECT_REPLY, ACCEPT_REPLY]
    )
    assert [verdict.outcome for verdict in judge_run.verdicts] == ["reject", "accept"]
