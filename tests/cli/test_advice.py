"""The commands that a batch's summary suggests do what the summary says."""

import re
from pathlib import Path

import pytest

from tests.cli.driver import run_cli
from tests.cli.helpers import list_statuses, read_csv, triage_ticket, unload_modules
from tests.models.loopback import build_error

FILING_SOURCE = """
from pydantic import BaseModel
import gatewright as gw

class Order(BaseModel):
    id: str
    amount: int

class Draft(BaseModel):
    total: int

@gw.node
def draft(order: Order) -> Draft:
    return Draft(total=100 // order.amount)

@gw.gate
def adds_up(draft: Draft, order: Order) -> gw.Accept | gw.Reject:
    return gw.Accept() if draft.total * order.amount == 100 else gw.Reject("It does not add up.")

@gw.effect
def file(draft: Draft) -> None:
    pass

ask = gw.review(Draft, name="ask")
filing = gw.Graph("filing", input=Order, output=Draft, id=lambda order: order.id)
filing.chain(gw.START, draft, adds_up)
filing.branch(adds_up, accept=file, reject=ask)
filing.branch(ask, accept=file, reject=gw.DEAD_LETTER)
filing.chain(file, gw.END)
"""
RUN_COMMAND = "run filing.py orders.csv"


@pytest.fixture
def filing(working_directory):
    Path("filing.py").write_text(FILING_SOURCE)
    return working_directory


def write_amounts(*rows):
    """Write orders.csv. Each row is `id,amount`. The amount 0 fails, and one that does not divide 100 is reviewed."""
    Path("orders.csv").write_text("\n".join(["id,amount", *rows]))


def edit_graph(directory, old_text, new_text):
    Path("filing.py").write_text(FILING_SOURCE.replace(old_text, new_text))
    unload_modules(directory)


def find_suggested_command(result, prefix):
    return re.search(rf"`gatewright ({prefix}[^`]*)`", result.err)[1]


def test_failed_run_suggests_redrive(filing):
    write_amounts("a,0")
    run_cli(RUN_COMMAND)
    edit_graph(filing, "100 // order.amount", "100 // (order.amount or 1)")
    assert list_statuses(find_suggested_command(run_cli(RUN_COMMAND), "dead redrive")) == ["waiting"]


def test_failed_run_with_a_dismissed_dead_letter_suggests_fork(filing):
    write_amounts("a,0")
    run_cli(RUN_COMMAND)
    run_cli("dead dismiss --all")
    edit_graph(filing, "100 // order.amount", "100 // (order.amount or 1)")
    assert list_statuses(find_suggested_command(run_cli(RUN_COMMAND), "runs fork")) == ["waiting"]


def test_corrected_replaces_a_run_unless_it_has_had_an_effect(filing):
    write_amounts("a,0", "b,5")
    run_cli(RUN_COMMAND)
    write_amounts("a,10", "b,20")
    summary = run_cli(RUN_COMMAND).err
    assert "add --corrected" in summary
    assert "cannot be read" not in summary
    result = run_cli(f"{RUN_COMMAND} --corrected --json")
    assert [(run["status"], run["reason_code"]) for run in result.lines] == [("done", None), ("failed", "id_conflict")]
    assert "has started an effect" in result.err
    assert "--corrected" not in result.err


def test_failing_id_function_is_reported_as_the_cause_of_bad_rows(filing):
    write_amounts("a,5")
    edit_graph(filing, "id=lambda order: order.id", "id=lambda order: order.missing")
    result = run_cli(f"{RUN_COMMAND} --json")
    assert [(run["id"], run["reason_code"]) for run in result.lines] == [(None, "id_function_error")]
    assert "id function failed on 1 row" in result.err


def test_run_paused_by_a_code_change_suggests_fork(filing):
    write_amounts("a,3")
    run_cli(RUN_COMMAND)
    run_cli("review accept 1")
    edit_graph(filing, "gw.START, draft,", "gw.START, draft.named('outline'),")
    # The fork reuses the decision, so it does not wait for a second review.
    assert list_statuses(find_suggested_command(run_cli("resume"), "runs fork")) == ["done"]


def test_exhausted_budget_suggests_its_flag(server):
    command = find_suggested_command(run_cli("run triage.py tickets.csv --max-calls 1"), "resume --max-calls")
    assert set(list_statuses(command.replace(" N", " 9"))) == {"done"}


def test_unknown_model_suggests_the_model_flag(server):
    server.set_script(lambda request: build_error(404) if request.body["model"] == "nope" else triage_ticket(request))
    command = find_suggested_command(run_cli("run triage.py tickets.csv --model openai-chat:nope"), "resume --model")
    assert list_statuses(command.replace("MODEL", server.model)) == ["done"] * 3


def test_model_without_a_provider_creates_no_store(server):
    assert run_cli("run triage.py tickets.csv --model gpt-4o").status == 2
    assert not Path(".gatewright").exists()


@pytest.mark.parametrize("command", ["resume", "resume b", "runs fork b", "dead redrive --all", "check filing.py"])
def test_unknown_role_is_refused_before_any_run_changes(filing, command):
    write_amounts("a,0", "b,3")
    run_cli(RUN_COMMAND)
    original_listing = run_cli("runs list --json")
    result = run_cli(f"{command} --model writer=openai-chat:other")
    assert result.status == 2
    assert "role writer" in result.err
    assert run_cli("runs list --json") == original_listing


def test_pruned_rows_do_not_overwrite_an_existing_result_file(filing):
    write_amounts("a,5")
    run_cli(f"{RUN_COMMAND} -o out.csv")
    original_results = Path("out.csv").read_text()
    run_cli("runs prune --older-than 0s")
    result = run_cli(f"{RUN_COMMAND} -o out.csv")
    assert result.status == 1
    assert "Pruned" in result.err
    assert Path("out.csv").read_text() == original_results
    assert run_cli(f"{RUN_COMMAND} -o new.csv").status == 0
    assert Path("new.csv").exists()


def test_duplicate_row_has_a_note_and_invalid_row_has_no_id(filing):
    write_amounts("a,5", "a,5", "b,many")
    result = run_cli(f"{RUN_COMMAND} --json -o out.csv")
    assert [(run["id"], run["duplicate_of"]) for run in result.lines] == [("a", None), ("a", 1), (None, None)]
    assert "only once: 1 row" in result.err
    first_notes, duplicate_notes, invalid_notes = [row["run_notes"] for row in read_csv("out.csv")]
    assert (first_notes, invalid_notes) == ("", "")
    assert "row 1" in duplicate_notes


def test_reviewed_case_fails_and_evaluation_runs_are_not_listed(filing):
    Path("golden.csv").write_text("id,amount,expected_total\na,5,20\nb,3,33\n")
    (report,) = run_cli("eval filing.py golden.csv --json").lines
    assert (report["pass_rate"], report["failures"]) == (0.5, {"went to a person": 1})
    assert list_statuses("runs list") == []
    listing = run_cli("runs list --graph eval:filing --json")
    assert len(listing.lines) == 2
    assert "(bug)" not in listing.out


@pytest.mark.parametrize("labels_path", ["labels.csv", "labels.jsonl", "labels.xlsx"])
def test_exported_decisions_calibrate_a_gate_that_reads_the_input(filing, labels_path):
    write_amounts("a,3", "b,7")
    run_cli(RUN_COMMAND)
    run_cli("review accept 1")
    run_cli("review reject 2")
    run_cli(f"review export -o {labels_path}")
    (report,) = run_cli(f"calibrate filing.py:adds_up {labels_path} --json").lines
    assert (report["unscored"], report["false_reject"]["count"], report["false_pass"]["of"]) == (0, 1, 1)
