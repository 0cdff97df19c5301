"""`gatewright runs`."""

import json
from pathlib import Path

import pytest

from tests.cli.driver import run_cli
from tests.cli.helpers import get_statuses_by_id, triage_ticket


def test_list_shows_newest_runs_first_and_applies_filters(shop_with_runs):
    assert list(get_statuses_by_id()) == ["6", "5", "4", "3", "2", "1"]
    assert get_statuses_by_id("runs list --status failed --limit 1") == {"3": "failed"}
    assert get_statuses_by_id("runs list --graph other") == {}
    last_row = run_cli("runs list").out.splitlines()[-1]
    assert " ".join(last_row.split()) == "1 shop done 0 $0.00 item: pen; total: 4"


def test_show_and_stats_include_failed_calls(server):
    server.set_script("not JSON", triage_ticket)
    run_cli("run triage.py tickets.csv --concurrency 1")
    output = run_cli("runs show 001 --calls").out
    for expected_text in ("extract → order_is_real", "Ticket: I was charged twice", "not JSON", "malformed", "2 calls"):
        assert expected_text in output
    (run,) = run_cli("runs show triage/001 --calls --json").lines
    assert (run["input"]["id"], len(run["steps"]), run["requests"][0]["reply"]) == ("001", 2, "not JSON")
    (stats,) = run_cli("runs stats --json").lines
    assert (stats["runs"], stats["models"][0]["errors"]) == ({"done": 3}, {"malformed": 1})
    assert "4 calls, $0.0080; $0.0027" in run_cli("runs stats").out


@pytest.mark.parametrize(
    "command",
    ["runs show", "runs cancel", "runs fork", "resume", "review show", "review accept", "dead show", "dead redrive"],
)
def test_unknown_id_is_refused_and_changes_nothing(shop_with_runs, command):
    original_statuses = get_statuses_by_id()
    result = run_cli(command, "99")
    assert (result.status, result.out) == (1, "")
    assert "id 99" in result.err
    assert get_statuses_by_id() == original_statuses


def test_cancel_continues_after_a_refused_id(shop_with_runs):
    assert run_cli("runs cancel 1 4").status == 1
    statuses = get_statuses_by_id()
    assert (statuses["1"], statuses["4"]) == ("done", "cancelled")


def test_fork_creates_a_new_id_or_replaces_the_run(shop_with_runs):
    (fork,) = run_cli("runs fork 1 --at check_total --json").lines
    assert fork["id"].startswith("1~fork")
    assert fork["status"] == "done"
    Path("fixed").touch()
    assert get_statuses_by_id("runs fork 2 --replace") == {"2": "done"}


def test_prune_keeps_recent_runs_and_runs_with_open_items(shop_with_runs):
    for invalid_age in ("30", "5ms", "3 months", "-1d"):
        assert run_cli("runs prune", f"--older-than={invalid_age}").status == 2
    for age in ("30d", "2 hours", "10min", "1.5w"):
        assert run_cli("runs prune --json --older-than", age).lines == [{"pruned": 0}]
    assert run_cli("runs prune --older-than 0s").out == "Pruned 1 run.\n"
    assert set(get_statuses_by_id()) == {"2", "3", "4", "5", "6"}


def test_long_value_is_truncated_by_run_and_complete_in_show(shop):
    item = "a line of a document\n" * 50_000 + "\x1b[2Jthe end"
    Path("orders.jsonl").write_text(json.dumps({"id": 1, "item": item, "amount": 9000}))
    assert len(run_cli("run shop.py orders.jsonl").out) < 3000
    for command, expected_count in (("runs show 1", 1), ("review show 1", 2)):
        assert run_cli(command).out.count("  \\x1b[2Jthe end") == expected_count
