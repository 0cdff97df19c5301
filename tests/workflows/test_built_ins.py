from importlib import import_module
from pathlib import Path

import pytest

import gatewright as gw
from gatewright.graph.drawing import draw_mermaid
from gatewright.models.protocol import ModelError
from gatewright.testing import ScriptedModel
from gatewright.workflows import BUILT_IN_WORKFLOWS

REPOSITORY_ROOT = Path(__file__).parents[2]
DOC_PAGES = {
    "email": "patterns/gated-chain.md",
    "refund": "workflows.md",
    "route": "patterns/routing.md",
    "vote": "patterns/parallelization.md",
    "research": "patterns/orchestrator-workers.md",
    "refine": "patterns/evaluator-optimizer.md",
}


def load_workflow(name):
    return getattr(import_module(f"gatewright.workflows.{name}"), name)


def run_workflow(name, value, **replies_by_node):
    with gw.Engine(None, models=ScriptedModel(by_node=replies_by_node)) as engine:
        return engine.run(load_workflow(name), value)


@pytest.mark.parametrize("name", BUILT_IN_WORKFLOWS)
def test_workflow_passes_checks_without_warnings(name):
    assert (load_workflow(name).name, load_workflow(name).check().warnings) == (name, ())


@pytest.mark.parametrize("name", BUILT_IN_WORKFLOWS)
def test_diagram_in_docs_matches_workflow(name):
    assert (
        f"```mermaid\n{draw_mermaid(load_workflow(name)).strip()}\n```"
        in (REPOSITORY_ROOT / "docs" / DOC_PAGES[name]).read_text()
    )


def test_route_queues_request_or_answers_small_talk():
    banking_run = run_workflow("route", {"text": "pay my rent"}, classify=[{"value": "banking"}])
    small_talk_run = run_workflow("route", {"text": "hi"}, classify=[{"value": "small_talk"}], chat=["Hello!"])
    assert (banking_run.output.queue, banking_run.calls) == ("finance", 1)
    assert (small_talk_run.output.reply, small_talk_run.calls) == ("Hello!", 2)


@pytest.mark.parametrize(("text", "status"), [("Saving crashes 2.1", "done"), ("Saving crashes", "stopped")])
def test_vote_requires_two_of_three_gates(text, status):
    run = run_workflow(
        "vote",
        {"text": text},
        names_fault=[{"reason": "A crash.", "criterion_1": True}],
        names_trigger=[{"reason": "No action.", "criterion_1": False}],
        write=lambda request: request.node.split("/")[-2],
    )
    assert run.status == status
    if status == "done":
        assert list(run.output.sections) == ["title", "reproduce"]


def test_research_pairs_answers_with_questions_after_worker_fails():
    def reply_to_question(request):
        return ModelError("refused", "No.") if request.prompt == "b?" else request.prompt.upper()

    report = run_workflow(
        "research", {"question": "q"}, plan=[{"tasks": ["a?", "b?", "c?"]}], answer=reply_to_question
    ).output
    assert [(finding.question, finding.answer) for finding in report.findings] == [("a?", "A?"), ("c?", "C?")]
    assert report.unanswered == ["b?"]
    assert (
        run_workflow("research", {"question": "q"}, plan=[{"tasks": ["b?"]}], answer=reply_to_question).status
        == "stopped"
    )


def test_refine_revises_message_with_wrong_number():
    run = run_workflow(
        "refine",
        {"text": "pay the 40 now"},
        write=[{"text": "Please pay 50."}],
        revise=[{"text": "Please pay 40."}],
        reads_well=lambda _: {"reason": "Fine.", "criterion_1": True, "criterion_2": True},
    )
    assert (run.output.text, run.calls) == ("Please pay 40.", 4)
    assert any("It leaves out 40. The note does not have 50." in verdict.reason for verdict in run.verdicts)
