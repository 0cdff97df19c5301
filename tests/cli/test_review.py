"""`gatewright review`."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.cli.driver import run_cli
from tests.cli.helpers import get_statuses_by_id, set_stdin, write_orders

EDITOR_SOURCE = """
import pathlib, sys

path = pathlib.Path(sys.argv[1])
text = path.read_text()
path.write_text(text.replace("lots", "7") if "lots" in text else text.replace("18000", "lots"))
"""
"""Makes an invalid edit, and corrects it when it is opened again."""
POST_SOURCE = """
from pathlib import Path
import gatewright as gw
from shop import Order

@gw.effect
def send(order: Order) -> None:
    if not Path("fixed").exists():
        raise TimeoutError
    Path(f"sent-{order.id}").touch()

post = gw.Graph("post", input=Order, id=lambda order: order.id)
post.chain(gw.START, send, gw.END)
"""


def review_interactively(monkeypatch, *responses):
    set_stdin(monkeypatch, *responses)
    return run_cli("review --by ann")


def list_decisions():
    reviews = run_cli("review list --status all --json").lines
    return [(review["status"], review["edit"], review["note"]) for review in reviews]


def test_decisions_apply_at_the_next_resume(shop_with_runs):
    review = run_cli("review list --json").lines[0]
    assert (review["id"], review["run"], review["node"], review["reason"]) == (1, "4", "approve", "It is a large bill.")
    assert review["value"] == {"item": "car", "total": "18000"}
    assert run_cli("review reject 3 --reason 'No buses.'").status == 0
    assert run_cli("review accept 2 --edit", '{"total": "15000.50"}').status == 0
    assert run_cli("review accept 1 --by ann").status == 0
    second_decision = run_cli("review reject 1")
    assert second_decision.status == 1
    assert "accepted by ann" in second_decision.err
    car, van, bus = run_cli("resume --json").lines
    assert (car["output"]["total"], van["output"]["total"], bus["status"]) == ("18000", "15000.50", "stopped")


@pytest.mark.parametrize(
    ("edit", "expected_status"), [("total=5", 2), ('{"totl": 5}', 1), ('{"total": "x"}', 1), ("null", 1)]
)
def test_invalid_edit_records_no_decision(shop_with_runs, edit, expected_status):
    assert run_cli("review accept 1 --edit", edit).status == expected_status
    assert list_decisions()[0] == ("open", None, None)


def test_export_writes_decisions_as_labels(shop_with_runs):
    assert run_cli("review export -o labels.csv").status == 1
    assert not Path("labels.csv").exists()
    run_cli("review accept 1")
    run_cli("review accept 2 --edit", '{"total": 1}')
    labels = [(row["item"], row["total"], row["label"]) for row in run_cli("review export").lines]
    assert labels == [("car", "18000", True), ("van", "16000", False)]
    assert "2 decisions" in run_cli("review export -o labels.csv").err
    (report,) = run_cli("calibrate shop.py:check_total labels.csv --label label --json").lines
    assert (report["n"], report["false_pass"]["count"], report["false_pass"]["of"]) == (2, 0, 1)


def test_interactive_review_prompts_again_after_an_invalid_edit(shop_with_runs, monkeypatch):
    monkeypatch.delenv("EDITOR", raising=False)
    monkeypatch.delenv("VISUAL", raising=False)
    unknown_actions, invalid_edit, valid_edit = ["", "what"], ["e", "", "lots"], ["e", "", "12.50"]
    result = review_interactively(monkeypatch, *unknown_actions, *invalid_edit, *valid_edit, "s", "r", "No buses.")
    assert "valid Bill" in result.err
    assert list_decisions() == [
        ("accepted", {"item": "car", "total": "12.50"}, None),
        ("open", None, None),
        ("rejected", None, "No buses."),
    ]


def test_interactive_review_reopens_a_refused_edit_in_the_editor(shop_with_runs, monkeypatch):
    Path("editor.py").write_text(EDITOR_SOURCE)
    monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "editor.py"]))
    assert "1 decision recorded; 2 still open" in review_interactively(monkeypatch, "e", "e", "q").err
    assert list_decisions()[0] == ("accepted", {"item": "car", "total": "7"}, None)


def test_unconfirmed_effect_is_retried_or_recorded_as_happened(shop, monkeypatch):
    Path("post.py").write_text(POST_SOURCE)
    write_orders("1,a,1", "2,b,1", "3,c,1")
    run_cli("run post.py orders.csv --concurrency 1")
    run_cli("dead redrive --all --concurrency 1")
    Path("fixed").touch()
    assert "Unconfirmed" in review_interactively(monkeypatch, "a", "t", "h", "", "q").out
    assert run_cli("review accept 3 --happened").status == 0
    assert get_statuses_by_id("resume") == {"1": "done", "2": "done", "3": "done"}
    assert [path.name for path in shop.glob("sent-*")] == ["sent-1"]
