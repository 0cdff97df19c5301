"""`evaluate`: repeats, resumption, budgets, failures and scorers."""

from itertools import cycle
from typing import NewType

import pytest

import gatewright as gw
from gatewright import evals
from gatewright.models.protocol import ModelError
from gatewright.testing import Reply, ScriptedModel
from tests.evals.factories import (
    Response,
    Ticket,
    build_chain,
    build_judge_reply,
    model_graph,
    politeness_judge,
    respond,
    run_evaluation,
    uppercase_graph,
)


def echo_prompt(request):
    return {"answer": request.prompt}


def build_rows(*texts):
    return [{"text": text, "expected": text} for text in texts]


def get_counts(report):
    return report.passed, report.failed, report.unscored


def test_malformed_verdicts_are_unscored_and_excluded_from_the_pass_rate():
    def generate_reply(request):
        if "GARBLE" in str(request.messages):
            return "I pass on judging this."
        return build_judge_reply("GOOD" in request.prompt)

    rows = [{"text": f"{kind} {index}"} for index, kind in enumerate(["good"] * 6 + ["bad"] * 2 + ["garble"] * 2)]
    model = ScriptedModel(generate_reply)
    report = run_evaluation(uppercase_graph, rows, model, scorers=[politeness_judge], pass_rate=0.7)
    assert get_counts(report) == (6, 2, 2)
    assert (report.n, report.scored, report.pass_rate) == (10, 8, 0.75)
    assert "75% of 8 scored" in evals.html_page(report)
    assert report.meets_target is False


def test_repeats_make_separate_calls_but_count_as_one_case():
    answers = cycle(["yes", "no"])
    model = ScriptedModel(lambda _: {"answer": next(answers)})
    report = run_evaluation(model_graph, build_rows("yes"), model, repeats=5)
    assert len(model.requests) == 5
    assert get_counts(report) == (3, 2, 0)
    assert (report.unsteady, report.cases) == (1, 1)
    assert report.high - report.low > 0.98


def test_id_function_neither_merges_repeats_nor_affects_production_runs():
    graph = build_chain("keyed", respond, id=lambda _: "constant")
    model = ScriptedModel(echo_prompt)
    with gw.Engine(None, models=model) as engine:
        assert evals.evaluate(engine, graph, build_rows("a", "b"), repeats=2).passed == 4
        assert engine.runs(graph="keyed") == []
        assert engine.run(graph, Ticket(text="c")).output == Response(answer="c")
    assert len(model.requests) == 5


def test_resumed_evaluation_and_added_repeats_reuse_recorded_replies(db):
    model = ScriptedModel(echo_prompt)
    rows = build_rows(*"abcd")
    with gw.Engine(db, models=model) as engine:
        paused_report = evals.evaluate(engine, model_graph, rows, budget=gw.Budget(calls=3), concurrency=1)
        assert get_counts(paused_report) == (3, 0, 1)
        assert (paused_report.unscored_by, paused_report.id) == ({"paused": 1}, None)
        assert "budget" in paused_report.unfinished
        assert engine.resume() == []
    with gw.Engine(db, models=model) as engine:
        resumed_report = evals.evaluate(engine, model_graph, rows, budget=gw.Budget())
        assert (resumed_report.passed, resumed_report.usage.reused_replies, len(model.requests)) == (4, 3, 4)
        repeated_report = evals.evaluate(engine, model_graph, rows)
        assert repeated_report.results == resumed_report.results
        assert repeated_report.usage.reused_replies == 4
        assert evals.evaluate(engine, model_graph, rows, repeats=2).passed == 8
        assert len(model.requests) == 8
        assert [entry.kind for entry in evals.list_reports(engine)] == ["eval"] * 3
        assert evals.load_report(engine, resumed_report.id) == resumed_report


def test_paused_evaluation_finishes_in_one_call_after_a_code_change(db):
    @gw.node
    def inspect_ticket(ticket: Ticket) -> None:
        return None

    model = ScriptedModel(echo_prompt)
    rows = build_rows(*"abcd")
    with gw.Engine(db, models=model) as engine:
        old_graph = build_chain("versioned", inspect_ticket, respond, version="1")
        assert evals.evaluate(engine, old_graph, rows, budget=gw.Budget(calls=2), concurrency=1).unfinished
        new_graph = build_chain("versioned", inspect_ticket, respond, version="2")
        report = evals.evaluate(engine, new_graph, rows, budget=gw.Budget())
    assert (report.passed, report.unfinished, len(model.requests)) == (4, None, 4)


def test_budget_covers_both_the_graph_and_its_judge():
    model = ScriptedModel(echo_prompt, by_node={"politeness_judge": lambda _: build_judge_reply(True)})
    rows = build_rows(*"abc")
    report = run_evaluation(model_graph, rows, model, scorers=[politeness_judge], budget=gw.Budget(calls=4))
    assert len(model.requests) == 4
    assert get_counts(report) == (1, 0, 2)


def test_reused_reply_counts_with_its_original_cost(db):
    model = ScriptedModel(lambda _: Reply('{"answer": "a"}', 10, 5, 0.25))
    with gw.Engine(db, models=model) as engine:
        evals.evaluate(engine, build_chain("versioned", respond, version="1"), build_rows("a"))
        for version in ("2", "3"):
            usage = evals.evaluate(engine, build_chain("versioned", respond, version=version), build_rows("a")).usage
            assert (len(model.requests), usage.calls, usage.cost, usage.tokens_mean) == (1, 1, 0.25, 15)


def test_graph_failure_fails_but_provider_outage_is_unscored():
    def generate_reply(request):
        return ModelError("transient", "503") if request.prompt == "outage" else "no JSON"

    with gw.Engine(None, models=ScriptedModel(generate_reply), retry=gw.Retry(transient=0)) as engine:
        report = evals.evaluate(engine, model_graph, build_rows("outage", "malformed"))
        assert (report.failures, report.unscored_by) == ({"malformed": 1}, {"transient": 1})
        assert engine.dead_letters() == []


def test_again_repeats_only_the_requests_that_met_an_outage(db):
    model = ScriptedModel([{"answer": "a"}, ModelError("transient", "503"), {"answer": "b"}])
    with gw.Engine(db, models=model, retry=gw.Retry(transient=0)) as engine:
        assert evals.evaluate(engine, model_graph, build_rows("a", "b"), concurrency=1).unscored == 1
        assert evals.evaluate(engine, model_graph, build_rows("a", "b"), again=True).passed == 2


def test_custom_scorer_receives_its_named_arguments_and_may_abstain():
    async def custom(input, output, row, run):
        assert input.text != "assertion"
        assert (output.answer, run.status) == (row["text"].upper(), "done")
        return {"true": True, "reject": gw.Reject("too plain"), "none": None, "float": 0.5}[input.text]

    expected_kinds = {
        "true": "",
        "reject": "custom",
        "none": "unsure",
        "float": "scorer error",
        "exception": "scorer error",
        "assertion": "custom",
        "stop": "stopped",
    }
    report = run_evaluation(uppercase_graph, [{"text": text} for text in expected_kinds], scorers=[custom])
    assert [result.kind for result in report.results] == list(expected_kinds.values())
    assert get_counts(report) == (1, 3, 3)
    assert report.results[1].reason == "too plain"


@pytest.mark.parametrize(("column", "argument"), [("expected", "x"), ("expected_answer", {"answer": "x"})])
def test_custom_scorer_receives_the_expected_value(column, argument):
    rows = [{"text": "a", column: "x"}]
    assert run_evaluation(uppercase_graph, rows, scorers=[lambda expected: expected == argument]).passed == 1


def test_judge_reads_a_reference_from_the_row():
    Reference = NewType("Reference", str)
    judge = gw.judge(Response, "It agrees with the reference.", given=[Ticket, Reference])
    model = ScriptedModel([build_judge_reply(True)])
    assert run_evaluation(uppercase_graph, [{"text": "hi", "reference": "Hello"}], model, scorers=[judge]).passed == 1
    assert model.requests[0].prompt == 'Ticket: {"text":"hi"}\nReference: "Hello"\nResponse: {"answer":"HI"}'


@pytest.mark.parametrize(
    ("rows", "options", "code", "value_pattern"),
    [
        ([{"text": "a"}], {}, "no_expected_columns", "answer, status, node"),
        (build_rows("a"), {"pass_rate": 90}, "invalid_pass_rate", "pass_rate.*90"),
        (build_rows("a"), {"repeats": 0}, "invalid_repeats", "repeats.*got 0"),
        (build_rows("a"), {"scorers": ["exakt"]}, "scorer_not_found", "'exakt'"),
        (build_rows("a"), {"scorers": [lambda actual: True]}, "unknown_scorer_parameter", "'actual'"),
        (build_rows("a"), {"expect": {"answr": "expected"}}, "unknown_expectation_name", "'answr'.*answer"),
        (build_rows("a"), {"expect": {"answer": "reply"}}, "expected_column_not_found", "'reply'"),
        (build_rows("a"), {"stand_ins": {"pay": print}}, "effect_not_found", "'pay'"),
    ],
)
def test_invalid_argument_raises_before_any_model_call(rows, options, code, value_pattern):
    model = ScriptedModel(echo_prompt)
    with pytest.raises(gw.UsageError, match=value_pattern) as error_info:
        run_evaluation(model_graph, rows, model, **options)
    assert error_info.value.code == code
    assert model.requests == []


@pytest.mark.parametrize(("rows", "value_pattern"), [([{"body": "a", "expected": "a"}], "'text'"), ([], "the cases")])
def test_unreadable_cases_raise_before_any_model_call(rows, value_pattern):
    model = ScriptedModel(echo_prompt)
    with pytest.raises(gw.UsageError, match=value_pattern) as error_info:
        run_evaluation(model_graph, rows, model)
    assert "cases.jsonl" not in str(error_info.value)  # That is the name of the temporary copy.
    assert model.requests == []
