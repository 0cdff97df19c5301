"""Stored reports: listing, loading, and the JSON of earlier releases."""

from pathlib import Path

import pytest

import gatewright as gw
from gatewright import evals
from tests.evals.factories import score_gate, uppercase_graph

FORMAT1_REPORTS = Path(__file__).with_name("format1_reports")


def test_list_reports_filters_by_kind_and_returns_the_newest_first(db):
    with gw.Engine(db) as engine:
        assert evals.list_reports(engine) == []
        evaluation = evals.evaluate(engine, uppercase_graph, [{"text": "a", "expected": "A"}])
        calibration = evals.calibrate(engine, score_gate, [{"score": 1, "label": True}])
        assert [entry.id for entry in evals.list_reports(engine)] == [calibration.id, evaluation.id]
        assert [entry.id for entry in evals.list_reports(engine, limit=1)] == [calibration.id]
        assert [entry.id for entry in evals.list_reports(engine, "eval")] == [evaluation.id]


@pytest.mark.parametrize("report_id", [7, "abc", "9" * 30])
def test_unknown_report_id_raises_not_found(db, report_id):
    with gw.Engine(db) as engine:
        evals.evaluate(engine, uppercase_graph, [{"text": "a", "expected": "A"}])
        with pytest.raises(gw.NotFound, match=str(report_id)) as error_info:
            evals.load_report(engine, report_id)
    assert error_info.value.code == "report_not_found"


@pytest.mark.parametrize(
    ("kind", "report_type", "figure"),
    [
        ("eval", evals.Evaluation, "$0.000400"),
        ("ladder", evals.Ladder, "$0.0016"),
        ("calibration", evals.Calibration, "1 of 2 (50%)"),
    ],
)
def test_format1_report_keeps_every_key_and_renders(kind, report_type, figure):
    report_json = (FORMAT1_REPORTS / f"{kind}.json").read_text("utf-8").strip()
    report = report_type.model_validate_json(report_json)
    assert report.model_dump_json(exclude_unset=True) == report_json
    assert figure in evals.html_page(report)
