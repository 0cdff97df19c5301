"""An evaluation runs the current code, and reuses only the replies to identical requests."""

import pytest

import gatewright as gw
from gatewright import evals
from tests.cli.driver import gatewright

FLOW = """
from pathlib import Path

@gw.llm(Answer)
def ask(ticket: Ticket) -> str:
    return f"{Path('prompt.txt').read_text()} {ticket.n}"

@gw.gate
def check(ticket: Ticket) -> gw.Accept | gw.Reject:
    return gw.Accept() if Path("rule.txt").read_text() == "accept" else gw.Reject("No.")

def build_graph(name, *nodes):
    graph = gw.Graph(name, input=Ticket)
    graph.chain(gw.START, *nodes, check)
    graph.branch(check, accept=gw.END, reject=gw.DEAD_LETTER)
    return graph

graph, gate_only = build_graph("asking", ask), build_graph("gate_only")
"""
CASES = [{"n": n} for n in range(4)]


@pytest.fixture(autouse=True)
def write_project(project):
    project.write_flow(FLOW)
    project.write_file("prompt.txt", "Answer")
    project.write_file("rule.txt", "accept")
    project.write_file("golden.csv", "n,label,expected_status\n1,true,done\n2,true,done\n")


def evaluate_cases(project, **options):
    with project.open_engine() as engine:
        return evals.evaluate(engine, project.load_graph(), CASES, scorers=["done"], concurrency=1, **options)


def test_evaluation_reuses_and_counts_only_identical_requests(project, db):
    project.db = db

    def get_counts(**options):
        report = evaluate_cases(project, **options)
        return report.passed, report.usage.reused_replies, len(project.model.requests)

    assert get_counts() == (4, 0, 4)
    project.write_file("rule.txt", "reject")
    assert get_counts(keep=True) == (0, 4, 4)
    project.write_file("prompt.txt", "Reply")
    assert get_counts() == (0, 0, 8)
    assert get_counts(fresh=True) == (0, 0, 12)
    assert "replies reused: 4 of 4" in evals.html_page(evaluate_cases(project))


@pytest.mark.parametrize(
    "edit",
    [
        ("rule.txt", "accept", "reject"),
        (
            "flow.py",
            '"asking", ask',
            '"asking", gw.node(lambda: gw.Stop("No."), reads=[], returns=gw.Stop | None), ask',
        ),
    ],
)
def test_interrupted_evaluation_applies_edit_to_finished_cases(project, edit):
    assert evaluate_cases(project, budget=gw.Budget(calls=2)).passed == 2
    project.edit_file(*edit)
    report = evaluate_cases(project, budget=gw.Budget(calls=10))
    assert (report.passed, report.failed, report.unfinished) == (0, 4, None)
    assert len(project.model.requests) <= 4


def test_repeated_evaluation_stays_within_budget(project):
    for _ in range(3):
        assert evaluate_cases(project, budget=gw.Budget(calls=2)).unfinished
    assert len(project.model.requests) == 2


def test_eval_and_calibrate_commands_report_current_gate(project):
    def count_false_rejects():
        return gatewright("calibrate flow.py:check golden.csv --json").lines[0]["false_reject"]["count"]

    eval_command = "eval flow.py:gate_only golden.csv --pass-rate 0.9"
    assert gatewright(eval_command).status == 0
    assert count_false_rejects() == 0
    project.write_file("rule.txt", "reject")
    assert gatewright(eval_command).status == 1
    assert count_false_rejects() == 2


def test_ladder_reports_current_code(project):
    project.write_flow("""
        from pathlib import Path
        from pydantic import BaseModel

        class Question(BaseModel):
            question: str

        @gw.node
        def answer(question: Question) -> Answer:
            return Answer(text=Path("prompt.txt").read_text())

        graph = build_chain(answer, name="answering", input=Question, output=Answer)
    """)
    project.write_file("questions.csv", "question,answer\nWhat?,Answer\n")
    command = "ladder questions.csv flow.py:graph --pass-rate 0.9 --json"
    assert gatewright(command).lines[0]["choice"] == "answering"
    project.write_file("prompt.txt", "Wrong")
    assert gatewright(command).lines[0]["choice"] is None
