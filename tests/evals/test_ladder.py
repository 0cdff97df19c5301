"""`ladder`: the choice of a rung, and the scoring of answers."""

import json

import pytest

import gatewright as gw
from gatewright import evals
from gatewright.patterns.rungs import Answer, Question
from gatewright.testing import ScriptedModel
from tests.evals.factories import build_chain, get_outcomes


def build_rung(name, answer_question):
    node = gw.node(answer_question, name="answer", reads=[Question], returns=Answer | gw.Stop)
    return build_chain(name, node, input=Question, output=Answer)


def build_partly_correct_rung(name, correct_count):
    def answer_question(question):
        return Answer(text="right" if int(question.question) < correct_count else "wrong", citations=["d"])

    return build_rung(name, answer_question)


def build_questions(count):
    return [{"question": str(index), "answers": ["right"], "expected_doc_ids": ["d"]} for index in range(count)]


def run_ladder(rows, rungs, pass_rate=0.8, model=None, **options):
    with gw.Engine(None, models=model) as engine:
        return evals.ladder(engine, rows, rungs=rungs, pass_rate=pass_rate, **options)


@pytest.fixture
def corpus(tmp_path):
    texts = {"mill": "The Harlow mill opened in 1850.", "ferry": "The ferry runs on batteries.", "x": "Owls hunt mice."}
    path = tmp_path / "corpus.jsonl"
    path.write_text("\n".join(json.dumps({"doc_id": doc_id, "text": text}) for doc_id, text in texts.items()))
    return path


def test_lowest_passing_rung_is_chosen_with_paired_differences():
    rungs = [build_partly_correct_rung(name, count) for name, count in [("low", 10), ("middle", 39), ("top", 40)]]
    report = run_ladder(build_questions(40), rungs)
    assert (report.choice, report.too_small) == ("middle", False)
    low_difference, middle_difference, top_difference = (rung.difference for rung in report.rungs)
    assert low_difference is None
    assert (middle_difference.mean, middle_difference.better, middle_difference.worse) == (29 / 40, 29, 0)
    assert top_difference.low < 0 < middle_difference.low


@pytest.mark.parametrize(
    ("case_count", "correct_count", "choice", "is_too_small"),
    [(5, 5, "only", True), (5, 3, None, True), (40, 10, None, False)],
)
def test_report_flags_a_sample_that_is_too_small(case_count, correct_count, choice, is_too_small):
    report = run_ladder(build_questions(case_count), [build_partly_correct_rung("only", correct_count)])
    assert (report.choice, report.too_small) == (choice, is_too_small)
    assert ("too small" in evals.html_page(report)) is is_too_small
    assert ((report.cases_needed or 0) > case_count) is is_too_small


def test_rungs_with_the_same_name_do_not_share_runs():
    rungs = [build_partly_correct_rung("same", 0), build_partly_correct_rung("same", 2)]
    report = run_ladder(build_questions(2), rungs)
    assert [(rung.name, rung.passed) for rung in report.rungs] == [("same", 0), ("same (2)", 2)]


@pytest.mark.parametrize(
    ("output", "expect_refusal", "failure_kind"),
    [
        (Answer(text="It was in May 1950.", citations=["other", "d"]), False, ""),
        (Answer(text="1950", citations=["d"]), False, ""),
        (Answer(text="May 1951", citations=["d"]), False, "wrong answer"),
        (Answer(text="", citations=["d"]), False, "wrong answer"),
        (Answer(text="May 1950" + " word" * 41, citations=["d"]), False, "too long"),
        (Answer(text="May 1950", citations=["other"]), False, "wrong citation"),
        (Answer(text="May 1950", citations=[]), False, "no citation"),
        (Answer(text="May 1950", citations=["d"]), True, "should have refused"),
        (gw.Stop("I do not know"), True, ""),
        (gw.Stop("refused: weak"), False, "wrongly refused"),
        (gw.Stop("budget: spent"), True, "budget"),
    ],
)
def test_answer_is_scored_on_refusal_text_and_citations(output, expect_refusal, failure_kind):
    row = {"question": "When?", "answers": ["May 1950"], "expected_doc_ids": ["d"], "expect_refusal": expect_refusal}
    (result,) = run_ladder([row], [build_rung("constant", lambda _: output)]).rungs[0].results
    assert (result.outcome, result.kind) == ("fail" if failure_kind else "pass", failure_kind)


def test_built_in_rungs_report_refusals_reflection_and_usage(corpus, tmp_path):
    golden_path = tmp_path / "golden.csv"
    golden_path.write_text(
        "Question,Answers,Expected doc ids,Expect refusal\n"
        "The Harlow mill opened in?,1850; eighteen fifty,mill,no\n"
        "Which quasar is brightest?,,,yes\n"
        "The ferry runs on?,batteries,boat,\n"
    )
    critique = {"reason": "It is.", "answerable": True, "correct": True}
    model = ScriptedModel(lambda _: {"answer": "1850", "citations": ["mill"]}, by_node={"critique": [critique]})
    report = run_ladder(golden_path, ["chain", "reflection"], 0.6, model, corpus=corpus)
    chain, reflection = report.rungs
    assert (chain.failures, chain.refuses_early, chain.unchanged) == ({"should have refused": 1}, False, None)
    assert (reflection.passed, reflection.refuses_early, reflection.unchanged.rate) == (2, True, 1)
    assert (reflection.usage.calls_min, reflection.usage.calls_mean, reflection.usage.calls_max) == (0, 1, 2)
    assert chain.results[2].kind == "bad row"
    assert "'boat'" in chain.results[2].reason
    assert report.choice == "reflection"


def test_no_rung_is_chosen_while_the_shared_budget_is_exhausted(corpus):
    model = ScriptedModel(lambda _: {"answer": "1850", "citations": ["mill"]})
    rows = [{"question": "The Harlow mill opened in?", "answers": ["1850"]}]
    report = run_ladder(rows, [], model=model, corpus=corpus, budget=gw.Budget(calls=1))
    assert [rung.name for rung in report.rungs] == ["chain", "tool_loop", "reflection", "multi_agent"]
    assert (len(model.requests), report.rungs[0].passed, report.choice) == (1, 1, None)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.csv", 'question,answer\nq,"It came in 1950, and the box was torn."\nr,"It came late, and never in 1950."'),
        ("b.jsonl", '{"question": "q", "answer": 1950}\n{"question": "r", "answer": ["1951", "1952"]}'),
    ],
)
def test_singular_answer_column_is_not_split_at_commas(tmp_path, file_name, content):
    path = tmp_path / file_name
    path.write_text(content)
    rung = build_rung("constant", lambda _: Answer(text="It came in 1950, and the box was torn.", citations=[]))
    assert get_outcomes(run_ladder(path, [rung]).rungs[0]) == ["pass", "fail"]
