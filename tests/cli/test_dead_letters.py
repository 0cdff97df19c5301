"""`gatewright dead`."""

from pathlib import Path

from tests.cli.driver import run_cli
from tests.cli.helpers import get_statuses_by_id, list_statuses, triage_ticket
from tests.models.loopback import build_error


def test_dead_letters_are_listed_filtered_grouped_and_shown(shop_with_runs):
    dead_letter, _ = run_cli("dead list --json").lines
    assert [dead_letter[key] for key in ("id", "run", "node", "category")] == [1, "2", "price", "bug"]
    assert dead_letter["value"] == {"id": "2", "item": "broken", "amount": "1"}
    assert [record["run"] for record in run_cli("dead list --json --reason 'ORDER 3'").lines] == ["3"]
    assert run_cli("dead list --json --category malformed").lines == []
    (group,) = run_cli("dead list --group --json").lines
    assert (group["size"], group["ids"]) == (2, [1, 2])
    assert run_cli("dead list --group").out.splitlines()[1].split()[:3] == ["2", "price", "bug"]
    assert "no price for order 3" in run_cli("dead show 2").out


def test_redrive_and_dismiss_require_either_ids_or_filters(shop_with_runs):
    for invalid_command in ("dead redrive", "dead dismiss", "dead dismiss 1 --all", "dead dismiss --reason ''"):
        assert run_cli(invalid_command).status == 2
    Path("fixed").touch()
    assert run_cli("dead dismiss --all --node other --json").lines == [{"dismissed": 0}]
    assert get_statuses_by_id("dead redrive --run 3") == {"3": "done"}
    assert run_cli("dead dismiss 1").out == "Dismissed 1 dead letter.\n"
    assert list_statuses("dead list --status all") == ["dismissed", "redriven"]
    assert "dismissed" in run_cli("dead list --status all").out


def test_redrive_sends_only_the_failed_request_again(server):
    server.set_script(lambda request: build_error(400) if "B-2210" in request.prompt else triage_ticket(request))
    assert run_cli("run triage.py tickets.csv").status == 1
    server.set_script(triage_ticket)
    assert get_statuses_by_id("dead redrive --all") == {"002": "done"}
    assert len(server.requests) == 4


def test_exported_dead_letters_are_valid_input(shop_with_runs):
    run_cli("dead export -o dead.csv")
    assert "no price" in run_cli("dead export").lines[0]["dead_reason"]
    Path("fixed").touch()
    assert get_statuses_by_id("run shop.py dead.csv --db trial.db") == {"2": "done", "3": "done"}
