"""`gatewright run` and `resume`: inputs, output, result files, models and stores."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel
from python_calamine import CalamineWorkbook

from gatewright.files import read_rows
from tests.cli.driver import run_cli
from tests.cli.helpers import list_statuses, read_csv, triage_ticket, unload_modules, write_orders
from tests.models.loopback import API_KEY, BAD_KEY

MIXED_ORDERS = """\
id,item,amount,shelf
007,pen,2.50,a
2,gift,1,b
3,broken,4,c
4,car,9000,d
5,ink,lots,e
007,other,3,f
"""
"""The rows are done, stopped, failed, waiting, invalid, and in conflict with the id of the first."""
SLOW_SOURCE = """
import time, typing
import gatewright as gw

Word = typing.NewType("Word", str)

@gw.node
def wait(word: Word) -> None:
    time.sleep(0.5)

slow = gw.Graph("slow", input=Word, output=None)
slow.chain(gw.START, wait, gw.END)
"""


@pytest.fixture
def mixed_orders(shop):
    path = Path("orders.csv")
    path.write_text(MIXED_ORDERS)
    return path


def test_json_has_every_row_in_input_order(mixed_orders):
    result = run_cli("run shop.py orders.csv --json")
    assert result.status == 1
    assert [run["status"] for run in result.lines] == ["done", "stopped", "failed", "waiting", "failed", "failed"]
    done_run, *_, invalid_row, conflicting_row = result.lines
    assert (done_run["id"], done_run["path"]) == ("007", ["price", "check_total"])
    assert done_run["output"] == {"item": "pen", "total": "5.00"}
    assert invalid_row["reason_code"] == "invalid_input"
    assert invalid_row["reason"].startswith("orders.csv, line 6: amount: 'lots'")
    assert (conflicting_row["id"], conflicting_row["reason_code"]) == ("007", "id_conflict")
    assert conflicting_row["reason"].startswith("orders.csv, line 7: ")
    assert "6 rows: 1 done, 1 stopped, 1 waiting, 1 failed, 2 bad rows" in result.err


def test_small_batch_shows_each_run_and_suggests_commands(mixed_orders):
    result = run_cli("run shop.py orders.csv --db 'my runs.db'")
    assert "price → check_total → approve" in result.out
    assert "check_total unsure: It is a large bill." in result.out
    assert "total: 5.00" in result.out
    assert "line 6: amount" in result.out
    assert "`gatewright review --db 'my runs.db'`" in result.err
    assert "`gatewright dead list --db 'my runs.db'`" in result.err


def test_large_batch_lists_only_failed_and_bad_rows(shop):
    items = ["pen", "gift", "broken"] * 20
    write_orders(*(f"{index},{item},1" for index, item in enumerate(items)), "x,pen,?")
    result = run_cli("run shop.py orders.csv")
    assert [line.split()[0] for line in result.out.splitlines()] == ["failed"] * 10 + ["bad"]
    assert "20 done, 20 stopped, 20 failed, 1 bad row" in result.err
    assert "stopped ×20: Gifts are free." in result.err
    assert run_cli("run shop.py orders.csv --verbose").out.count("Path") == 60


def test_result_file_includes_the_input_columns(mixed_orders):
    run_cli("run shop.py orders.csv -o out.csv")
    rows = read_csv("out.csv")
    assert list(rows[0])[:6] == ["id", "item", "amount", "shelf", "status", "reason"]
    assert [(row["id"], row["shelf"], row["status"], row["total"]) for row in rows] == [
        ("007", "a", "done", "5.00"),
        ("2", "b", "stopped", ""),
        ("3", "c", "failed", ""),
        ("4", "d", "waiting", ""),
        ("5", "e", "failed", ""),
        ("007", "f", "failed", ""),
    ]


@pytest.mark.parametrize("output_path", ["out.csv", "out.tsv", "out.xlsx", "out.jsonl"])
def test_result_file_round_trips(shop, output_path):
    class ResultRow(BaseModel):
        id: str
        item: str
        total: Decimal

    write_orders("007,=1+1,0.617", "8,thé,0.061728394506172839")
    assert run_cli("run shop.py orders.csv -o", output_path).status == 0
    assert [row.value for row in read_rows(output_path, ResultRow)] == [
        ResultRow(id="007", item="=1+1", total=Decimal("1.234")),
        ResultRow(id="8", item="thé", total=Decimal("0.123456789012345678")),
    ]
    if output_path.endswith("xlsx"):
        sheet = CalamineWorkbook.from_path(output_path).get_sheet_by_index(0, load_merged_cells=False)
        assert sheet.to_python()[1][-1] == 1.234


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("shop.py", "--input"),
        ("shop.py orders.csv --input x", "either FILE or --input"),
        ("shop.py missing.csv", "missing.csv"),
        ("missing.py orders.csv", "missing.py"),
        ("shop.py:shpo orders.csv", "shop.py:shop"),
        ("shop.py orders.csv -o orders.csv", "would replace the input"),
        ("shop.py . -o out.csv", "would be read as a row"),
        ("shop.py orders.csv -o out.pdf", "out.pdf"),
        ("shop.py orders.csv --map item", "FIELD=COLUMN"),
        ("shop.py orders.csv --map item=thing", "'shelf'"),
        ("shop.py orders.csv --concurrency 0", "--concurrency"),
        ("shop.py orders.csv --max-cost nan", "got nan"),
        ("shop.py orders.csv --max-cals 3", "--max-calls"),
        ("shop.py --input pen", "JSON"),
    ],
)
def test_usage_error_names_its_cause_and_changes_nothing(mixed_orders, arguments, expected_text):
    result = run_cli(f"run {arguments}")
    assert (result.status, result.out) == (2, "")
    assert expected_text in result.err
    assert mixed_orders.read_text() == MIXED_ORDERS
    assert not Path(".gatewright").exists()


def test_file_options_resolve_an_ambiguous_file(shop):
    Path("orders.txt").write_bytes("id;Ware;amount\n1;thé;1.234\n".encode("cp1252"))
    command = "run shop.py orders.txt --json --format csv --encoding cp1252 --map item=Ware"
    assert "--decimal" in run_cli(command).err
    assert run_cli(command, "--decimal", ".").lines[0]["output"] == {"item": "thé", "total": "2.468"}


def test_input_option_supplies_rows(shop):
    first_row, second_row = [json.dumps({"id": amount, "item": "pen", "amount": amount}) for amount in (1, 2)]
    result = run_cli("run shop.py --json -o out.jsonl --input", first_row, "--input", second_row)
    assert [run["output"]["total"] for run in result.lines] == ["2", "4"]
    assert json.loads(Path("out.jsonl").read_text().splitlines()[1])["amount"] == "2"


def test_directory_input_creates_one_run_per_file(server):
    Path("mail").mkdir()
    Path("mail/a.txt").write_text("Where is A-1042?")
    Path("mail/b.md").write_text("Hello")
    runs = run_cli("run triage.py mail --json").lines
    assert [(run["id"], run["output"]["order"]) for run in runs] == [("a.txt", "A-1042"), ("b.md", None)]


def test_markup_and_control_characters_are_printed_literally(shop):
    Path("orders.jsonl").write_text(json.dumps({"id": "[b]1", "item": "[/x]\x1b[2J\x9b:smile:", "amount": 900}))
    for command in ("run shop.py orders.jsonl", "runs show [b]1", "review list", "review show 1"):
        assert r"[/x]\x1b[2J\x9b:smile:" in run_cli(command).out
    assert run_cli("review list --json").out.isascii()


def test_json_redirects_node_output_to_stderr(shop):
    write_orders("1,verbose,1")
    result = run_cli("run shop.py orders.csv --json")
    assert len(result.lines) == 1
    assert "pricing 1" in result.err


def test_header_shows_the_call_bound_and_a_repeated_command_sends_no_request(server):
    first_result = run_cli("run triage.py tickets.csv")
    assert first_result.err.splitlines()[1].startswith("triage: 3 rows. At most 6 model calls")
    assert "3 calls, $0.0060" in first_result.err
    second_result = run_cli("run triage.py tickets.csv")
    assert (second_result.status, second_result.out) == (0, first_result.out)
    assert len(server.requests) == 3
    assert "No calls in this command; 3 calls, $0.0060 in total" in second_result.err


def test_invalid_api_key_pauses_the_batch_and_is_not_printed(server):
    server.set_script(BAD_KEY)
    result = run_cli("run triage.py tickets.csv")
    assert result.status == 1
    assert "3 paused" in result.err
    assert API_KEY not in result.out + result.err
    server.set_script(triage_ticket)
    assert list_statuses("resume") == ["done"] * 3
    assert "nothing to resume" in run_cli("resume").err


def test_changed_code_requires_keep_again_or_fresh(server, working_directory):
    run_cli("run triage.py tickets.csv")
    with Path("triage.py").open("a") as file:
        file.write("UNUSED = 1\n")
    unload_modules(working_directory)
    result = run_cli("run triage.py tickets.csv")
    assert result.status == 1
    assert "--keep" in result.err
    for flag, expected_request_count in (("--keep", 3), ("--again", 3), ("--fresh", 6)):
        assert run_cli("run triage.py tickets.csv", flag).status == 0
        assert len(server.requests) == expected_request_count


def test_model_option_sets_the_default_role_and_refuses_an_unknown_role(server):
    result = run_cli("run triage.py tickets.csv --model defualt=openai-chat:other")
    assert (result.status, server.requests) == (2, [])
    assert "roles are: default" in result.err
    assert "Model: openai-chat:other" in run_cli("run triage.py tickets.csv --model openai-chat:other").err
    assert {request.body["model"] for request in server.requests} == {"other"}


def test_target_option_locates_a_moved_graph(shop):
    write_orders("1,car,9000")
    run_cli("run shop.py orders.csv")
    run_cli("review accept 1")
    Path("shop.py").rename("moved.py")
    unload_modules(shop)
    result = run_cli("resume")
    assert result.status == 1
    assert "--target" in result.out
    assert list_statuses("resume --target moved.py") == ["done"]


@pytest.mark.parametrize("command", ["run shop.py orders.csv", "runs list", "doctor --model local:x"])
def test_file_that_is_not_a_store_is_not_modified(mixed_orders, command):
    result = run_cli(f"{command} --db orders.csv")
    assert result.status != 0
    assert "not a Gatewright store" in result.out + result.err
    assert mixed_orders.read_text() == MIXED_ORDERS


def test_store_with_a_newer_format_is_not_modified(mixed_orders):
    run_cli("run shop.py orders.csv --db store.db")
    with closing(sqlite3.connect("store.db")) as connection:
        connection.executescript("UPDATE gw_meta SET value = 999 WHERE name != 'id'")
    original_bytes = Path("store.db").read_bytes()
    result = run_cli("run shop.py orders.csv --db store.db")
    assert result.status == 2
    assert "999" in result.err
    assert Path("store.db").read_bytes() == original_bytes


@pytest.mark.parametrize("command", ["resume", "runs list", "runs stats", "review", "review list", "dead list"])
def test_commands_that_start_no_work_create_no_store(working_directory, command):
    result = run_cli(command)
    assert result.status == 2
    assert "no store" in result.err
    assert list(working_directory.iterdir()) == []


def test_progress_is_logged_during_a_long_step_without_a_terminal(working_directory, monkeypatch):
    monkeypatch.setattr("gatewright.cli.rendering.progress.LOG_INTERVAL_SECONDS", 0.01)
    Path("slow.py").write_text(SLOW_SOURCE)
    assert "0/1 rows" in run_cli("run slow.py --input hello").err
