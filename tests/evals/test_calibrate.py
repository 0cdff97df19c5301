"""`calibrate` and `banded`: the error rates of a gate, its labels and its thresholds."""

import math
from itertools import cycle

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright import evals
from gatewright.files import ReadOptions
from gatewright.testing import ScriptedModel
from tests.evals.factories import Item, Response, build_judge_reply, get_outcomes, politeness_judge, score_gate


def run_calibration(gate, rows, model=None, **options):
    with gw.Engine(None, models=model) as engine:
        return evals.calibrate(engine, gate, rows, **options)


def build_rows(*pairs):
    return [{"score": score, "label": label} for score, label in pairs]


def test_error_rates_use_separate_denominators_and_mistakes_are_ordered_by_confidence():
    rows = build_rows((0.6, False), (0.9, False), (0, False), (0.4, True), (0.1, True), *[(1, True)] * 3)
    report = run_calibration(score_gate, rows)
    assert (report.false_pass.count, report.false_pass.of) == (2, 3)
    assert (report.false_reject.count, report.false_reject.of) == (2, 5)
    assert [mistake.score for mistake in report.worst] == [0.9, 0.6, 0.1, 0.4]
    assert report.agreement is None


def test_malformed_verdicts_are_unscored():
    def generate_reply(request):
        return "pass" if "garble" in str(request.messages) else build_judge_reply("good" in request.prompt)

    kinds = ["good"] * 6 + ["bad", "garble"] * 2
    rows = [{"answer": f"{kind} {index}", "label": True} for index, kind in enumerate(kinds)]
    report = run_calibration(politeness_judge, rows, ScriptedModel(generate_reply))
    assert (report.n, report.unscored, report.false_reject.count, report.false_reject.of) == (10, 2, 2, 8)
    assert (report.false_pass.rate, report.false_pass.high) == (None, 1)


def test_agreement_uses_a_separate_model_call_for_each_repeat():
    alternating_verdicts = cycle([True, False])
    model = ScriptedModel(lambda request: build_judge_reply("clear" in request.prompt or next(alternating_verdicts)))
    rows = [{"answer": "clear", "label": 1}, {"answer": "ambiguous", "label": 0}]
    report = run_calibration(politeness_judge, rows, model, repeats=5)
    assert (len(model.requests), report.agreement.count, report.agreement.of) == (10, 1, 2)
    assert (report.false_pass.count, report.false_pass.of, len(report.worst)) == (3, 5, 1)


def test_common_label_spellings_are_parsed(tmp_path):
    true_labels = ["TRUE", " Yes ", "y", "1", "Pass.", "✔️", "WAHR"]
    false_labels = ["false", "NO", "0", "rejected", "❌", "faux"]
    lines = [f"0.9;{label}" for label in [*true_labels, *false_labels, "", "maybe", "2"]]
    path = tmp_path / "labels.csv"
    path.write_text("\n".join(["Score;Is OK", *lines]), "utf-8-sig")
    report = run_calibration(score_gate, path, label="is_ok")
    assert [result.label for result in report.results] == [True] * 7 + [False] * 6 + [None] * 3
    assert report.unscored == 3
    assert "line 16" in report.results[-2].reason
    assert "'maybe'" in report.results[-2].reason


def test_custom_labels_require_accept_labels():
    rows = build_rows((1, "Fully supported"), (1, "Generic"))
    with pytest.raises(gw.UsageError, match="accept_labels") as error_info:
        run_calibration(score_gate, rows)
    assert error_info.value.code == "no_usable_cases"
    with pytest.raises(gw.UsageError, match="'fully supported', 'generic'") as error_info:
        run_calibration(score_gate, rows, accept_labels=["supported"])
    assert error_info.value.code == "accept_label_not_found"
    report = run_calibration(score_gate, rows, accept_labels=["fully supported"])
    assert [result.label for result in report.results] == [True, False]


class Source(BaseModel):
    answer: str


class Hint(BaseModel):
    hint: str


@gw.gate
def source_gate(
    response: Response, source: gw.Accepted[Source], hint: Hint | None, rejection: gw.Rejected[Response] | None
) -> gw.Verdict:
    if hint:
        return gw.Unsure(hint.hint)
    return gw.Accept() if response.answer == source.value.answer else gw.Reject("differs from the source")


def test_gate_with_several_inputs_reads_each_from_its_own_columns():
    nested_rows = [
        {"answer": "a", "Source": {"answer": "b"}, "label": True},
        {"answer": "a", "Source": {"answer": "a"}, "label": True, "hint": "check"},
    ]
    assert get_outcomes(run_calibration(source_gate, nested_rows)) == ["reject", "unsure"]
    flat_rows = [{"answer": "a", "original": "b", "label": True}]
    report = run_calibration(source_gate, flat_rows, read=ReadOptions(map={"source.answer": "original"}))
    assert report.false_reject.count == 1
    with pytest.raises(gw.UsageError, match="'source.answer'") as error_info:
        run_calibration(source_gate, flat_rows)
    assert error_info.value.code == "ambiguous_field_name"


def test_banded_gate_sends_scores_between_the_thresholds_to_review():
    rows = build_rows(*[(index / 100, False) for index in range(60)], *[(1 - index / 100, True) for index in range(60)])
    thresholds = run_calibration(score_gate, rows, max_false_pass=0.05, repeats=2).thresholds
    assert (thresholds.accept_above, thresholds.reject_below, thresholds.review.of) == (0.59, pytest.approx(0.41), 120)
    gate = evals.banded(score_gate, accept_above=thresholds.accept_above, reject_below=thresholds.reject_below)
    review = gw.review(Item)
    graph = gw.Graph("screen", input=Item, output=Item)
    graph.chain(gw.START, gate)
    graph.branch(gate, accept=gw.END, reject=gw.DEAD_LETTER, unsure=review)
    graph.branch(review, accept=gw.END, reject=gw.DEAD_LETTER)
    with gw.Engine(None) as engine:
        runs = engine.run_many(graph, [Item(score=score) for score in (0.6, 0.59, 0.45, 0.4)])
        assert [run.status for run in runs] == ["done", "waiting", "waiting", "stopped"]
        assert evals.calibrate(engine, gate, rows).unsure == thresholds.review


def test_banded_panel_is_unsure_when_the_score_is_nan():
    def use_first_score(verdicts: list[gw.Verdict]) -> gw.Accept | gw.Reject:
        return gw.Accept(score=verdicts[0].score or math.nan)

    panel = gw.panel(score_gate, decide=use_first_score, name="panel")
    gate = evals.banded(panel, accept_above=0.5, reject_below=0.5)
    report = run_calibration(gate, build_rows((0.9, True), (0.1, True), (0, True)))
    assert get_outcomes(report) == ["accept", "reject", "unsure"]


@gw.gate
def gate_without_score(item: Item) -> gw.Accept:
    return gw.Accept()


@pytest.mark.parametrize(
    ("gate", "options", "code", "value_pattern"),
    [
        (score_gate, {"label": "lable"}, "label_column_not_found", r"'lable'.*'label'\?"),
        (score_gate, {"max_false_pass": 5}, "invalid_error_limit", "max_false_pass.*got 5"),
        (score_gate, {"max_false_reject": 0.1}, "max_false_pass_required", "max_false_reject=0.1"),
        (score_gate, {"read": ReadOptions(map={"scoer": "score"})}, "unused_map_field", "'scoer'"),
        (gw.review(Item), {}, "gate_is_review", "review_item"),
        (gate_without_score, {"max_false_pass": 0.1}, "gate_has_no_score", "max_false_pass"),
    ],
)
def test_invalid_argument_raises_usage_error(gate, options, code, value_pattern):
    with pytest.raises(gw.UsageError, match=value_pattern) as error_info:
        run_calibration(gate, build_rows((1, True)), **options)
    assert error_info.value.code == code
