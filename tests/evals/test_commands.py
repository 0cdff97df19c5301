"""The commands `eval`, `ladder` and `calibrate`."""

import csv
import json
from pathlib import Path

import pytest

import gatewright as gw
from tests.cli.driver import gatewright
from tests.evals.factories import Item
from tests.models.loopback import BAD_KEY, LoopbackServer

FACTORIES = "tests.evals.factories"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("golden.csv").write_text("text,expected\na,A\nb,B\nc,C\nlong,wrong\n")


@pytest.mark.parametrize(("option", "exit_status"), [("", 0), ("--pass-rate 0.75", 0), ("--pass-rate 0.76", 1)])
def test_pass_rate_sets_the_exit_status(option, exit_status):
    result = gatewright(f"eval {FACTORIES}:uppercase_graph golden.csv --json {option}")
    (report,) = result.lines
    assert (result.status, report["n"], report["passed"], report["pass_rate"]) == (exit_status, 4, 3, 0.75)
    assert report["low"] < 0.75 < report["high"]


def test_eval_prints_the_report_and_writes_csv_and_html():
    options = f"--scorer {FACTORIES}:is_short -o out.csv --html out.html"
    result = gatewright(f"eval {FACTORIES}:uppercase_graph golden.csv {options}")
    assert "3 passed, 1 failed, 0 unscored" in result.out
    assert "is_short" in result.out
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["outcome"] for row in rows] == ["pass", "pass", "pass", "fail"]
    assert Path("out.html").read_text().startswith("<!doctype html>")


def test_repeated_command_resumes_after_an_invalid_api_key(monkeypatch):
    with LoopbackServer({"answer": "A"}, BAD_KEY, {"answer": "B"}) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        options = f"--json --concurrency 1 --pass-rate 0.1 --model {server.model}"
        command = f"eval {FACTORIES}:model_graph golden.csv {options}"
        first_result = gatewright(command)
        assert (first_result.status, first_result.lines[0]["unscored"]) == (1, 3)
        second_result = gatewright(command)
        assert (second_result.status, second_result.lines[0]["passed"], len(server.requests)) == (0, 2, 5)


@pytest.mark.parametrize(
    "options", ["-o golden.csv", "--html golden.csv", "--html no/r.html", "--model jduge=local", "--scorer no.py:f"]
)
def test_invalid_option_fails_before_any_file_is_created(options):
    assert gatewright(f"eval {FACTORIES}:uppercase_graph golden.csv {options}").status == 2
    assert [path.name for path in Path().iterdir()] == ["golden.csv"]


def test_ladder_accepts_custom_graphs():
    Path("questions.jsonl").write_text(json.dumps({"question": "paris", "answers": ["Paris"]}))
    options = "--map text=question --pass-rate 0.9 --json -o runs.jsonl"
    result = gatewright(f"ladder questions.jsonl {FACTORIES}:uppercase_graph {options}")
    (report,) = result.lines
    assert (result.status, report["choice"]) == (0, "uppercase_graph")
    (rung,) = report["rungs"]
    assert rung["name"] == "uppercase_graph"
    assert (rung["pass_rate"], rung["calls_mean"], rung["refuses_early"]) == (1, 0, True)


@pytest.mark.parametrize("label_file", ["labels.csv", "labels.jsonl"])
def test_calibrate_reads_exported_review_decisions_as_labels(label_file):
    review = gw.review(Item)
    graph = gw.Graph("screen", input=Item)
    graph.chain(gw.START, review)
    graph.branch(review, default=gw.END)
    with gw.Engine() as engine:
        engine.run_many(graph, [Item(score=score) for score in (0.7, 0.8, 0.9)])
        first_review, second_review, third_review = engine.reviews()
        engine.accept(first_review)
        engine.reject(second_review)
        engine.accept(third_review, edit={"score": 0.1})
    assert gatewright(f"review export -o {label_file}").status == 0
    (report,) = gatewright(f"calibrate {FACTORIES}:score_gate {label_file} --label label --json").lines
    assert (report["n"], report["unscored"], report["false_reject"]["of"]) == (3, 0, 1)
    assert report["false_pass"] == {"count": 2, "of": 2, "rate": 1, "low": pytest.approx(0.158, abs=1e-3), "high": 1}
