"""How the columns of a golden file become inputs and expected values."""

from datetime import date
from decimal import Decimal
from typing import Literal, NewType

import pandas as pd
import pytest
from pydantic import BaseModel, ConfigDict

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.evals.factories import Response, Ticket, build_chain, get_outcomes, router_graph, run_evaluation


class Labels(BaseModel):
    labels: list[str]


class Invoice(BaseModel):
    total: Decimal
    day: date
    paid: bool
    tags: list[str]


@gw.router
def choose_language(ticket: Ticket) -> Literal["C++", "other"]:
    return "C++"


@gw.node
def split_labels(ticket: Ticket) -> Labels:
    return Labels(labels=ticket.text.split())


@gw.node
def extract_invoice(ticket: Ticket) -> Invoice:
    return Invoice(total=Decimal("1234.5"), day=date(2026, 4, 25), paid=True, tags=["a", "b"])


label_graph = gw.Graph("labels", input=Ticket, output=Labels)
label_graph.chain(gw.START, choose_language)
label_graph.branch(choose_language, {"C++": split_labels, "other": split_labels})
label_graph.chain(split_labels, gw.END)

invoice_graph = build_chain("invoices", extract_invoice, output=Invoice)


def test_expected_status_and_node_are_compared_with_the_run():
    rows_and_kinds = [
        ({"text": "stop", "expected_status": "Stopped"}, ""),
        ({"text": "crash", "expected_status": "failed"}, ""),
        ({"text": "pay", "expected_node": "accounts"}, ""),
        ({"text": "stop", "expected": "STOP"}, "stopped"),
        ({"text": "hi", "expected_status": "stopped"}, "wrong status"),
        ({"text": "hi", "expected_node": "accounts"}, "wrong route"),
        ({"text": "hi"}, "nothing expected"),
        ({"text": "hi", "expected_node": "nowhere"}, "bad row"),
    ]
    report = run_evaluation(router_graph, [row for row, _ in rows_and_kinds])
    assert [result.kind for result in report.results] == [kind for _, kind in rows_and_kinds]


@pytest.mark.parametrize("column", ["expected_route", "expected_triage", "route", "Expected Route"])
def test_expected_route_produces_a_confusion_matrix(column):
    pairs = [("pay", "billing"), ("pay me", "Tech Support"), ("bug", "tech_support"), ("bill", "billing")]
    report = run_evaluation(router_graph, [{"text": text, column: route} for text, route in pairs])
    (matrix,) = report.confusion
    row_counts = {"billing": 1, "tech_support": 1}
    assert (matrix.of, matrix.counts) == ("triage", {"billing": row_counts, "tech_support": row_counts})
    assert report.failures == {"wrong route": 2}


def test_expected_route_keeps_its_symbols():
    report = run_evaluation(label_graph, [{"text": "a", "expected_route": route} for route in ("c++", "C#")])
    assert (report.passed, report.scored, report.cases) == (1, 1, 2)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.csv", "Golden set\nText;Expected total;expected.day;EXPECTED_PAID\nx;1.234,50;25.04.2026;yes\ny;;;no\n"),
        ("b.csv", "text,tags,paid\nx,a; b,TRUE\ny,b,\n"),
        (
            "c.jsonl",
            '{"input": {"text": "x"}, "expected": {"total": 1234.5}}\n'
            '{"input": {"text": "y"}, "expected": {"paid": false}}',
        ),
        ("d.json", '[{"input": "x", "expected": {"day": "2026-04-25"}}, {"input": "y", "expected": {"tags": []}}]'),
        ("e.csv", 'text,expected\nx,"{""paid"": true}"\ny,"{""total"": 3}"\n'),
    ],
)
def test_expected_values_are_parsed_as_the_output_field_types(tmp_path, file_name, content):
    path = tmp_path / file_name
    path.write_text(content)
    assert get_outcomes(run_evaluation(invoice_graph, path)) == ["pass", "fail"]


def test_misspelled_expected_field_never_passes():
    rows = [{"text": "x", "expected": {"paid": True}}, {"text": "y", "expected": {"payed": False}}]
    assert run_evaluation(invoice_graph, rows).unscored_by == {"bad row": 1}
    with pytest.raises(gw.UsageError, match="'expected_payed'.*total, day") as error_info:
        run_evaluation(invoice_graph, [{"text": "x", "expected_paid": True, "expected_payed": False}])
    assert error_info.value.code == "unmatched_expected_column"


def test_output_without_fields_is_compared_as_one_value():
    Slogan = NewType("Slogan", str)
    repeat_text = gw.node(lambda ticket: ticket.text * 2, name="repeat_text", reads=[Ticket], returns=Slogan)
    graph = build_chain("slogans", repeat_text, output=Slogan)
    report = run_evaluation(graph, [{"text": "a", "expected": "aa"}, {"text": "b", "expected": "b"}])
    assert get_outcomes(report) == ["pass", "fail"]


def test_expected_columns_are_removed_from_the_extra_fields_of_the_input():
    class OpenTicket(BaseModel):
        model_config = ConfigDict(extra="allow")
        text: str

    show_input = gw.llm(Response, lambda ticket: repr(ticket), name="show_input", reads=[OpenTicket])
    model = ScriptedModel([{"answer": "a"}])
    rows = [{"text": "a", "note": "visible", "expected": "secret"}]
    run_evaluation(build_chain("open", show_input, input=OpenTicket), rows, model)
    assert model.requests[0].prompt == "OpenTicket(text='a', note='visible')"


def test_repeated_expected_columns_form_one_list(tmp_path):
    path = tmp_path / "golden.csv"
    path.write_text("text,expected_labels,expected_labels\na b,a,b\na,a,b\n")
    assert get_outcomes(run_evaluation(label_graph, path)) == ["pass", "fail"]


@pytest.mark.parametrize("scorer", ["loose", "contains"])
def test_data_frame_provides_one_case_per_row(scorer):
    frame = pd.DataFrame({"text": ["$50", "$50"], "expected_labels": [["$50."], ["-$50"]]})
    assert get_outcomes(run_evaluation(label_graph, frame, scorers=[scorer])) == ["pass", "fail"]


def test_single_dict_is_rejected():
    with pytest.raises(gw.UsageError, match=r"\[cases\]"):
        run_evaluation(label_graph, {"text": "a"})
