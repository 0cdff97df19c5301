"""Budget flags and cost totals."""

from pathlib import Path

import pytest

from tests.cli.driver import run_cli
from tests.cli.helpers import triage_ticket
from tests.models.loopback import HANG


def write_tickets(count):
    Path("many.csv").write_text("id,text\n" + "".join(f"{index},Help {index}\n" for index in range(count)))


@pytest.mark.parametrize(
    ("flag", "cap", "expected_request_count"),
    [
        ("--max-calls", 2, 2),
        ("--max-tokens", 0, 0),
        ("--max-cost", 0, 0),
        ("--max-run-calls", 0, 0),
        ("--max-run-tokens", 0, 0),
        ("--max-run-cost", 0, 0),
    ],
)
def test_budget_pauses_the_batch_until_its_flag_is_raised(server, flag, cap, expected_request_count):
    result = run_cli("run triage.py tickets.csv --concurrency 1 --json", flag, cap)
    assert (result.status, result.lines[-1]["status"]) == (1, "paused")
    assert len(server.requests) == expected_request_count
    assert f"`gatewright resume {flag} N`" in result.err

    assert run_cli("resume").status == 1
    assert len(server.requests) == expected_request_count

    assert run_cli("resume", flag, 100_000).status == 0
    assert len(server.requests) == 3


def test_stored_cap_applies_until_no_budget_is_passed(server):
    write_tickets(10)
    assert run_cli("run triage.py many.csv --max-cost 0.005").status == 1
    write_tickets(11)
    result = run_cli("run triage.py many.csv")
    assert (result.status, len(server.requests)) == (1, 3)
    assert "--no-budget" in result.err
    assert run_cli("resume --no-budget --max-cost 1").status == 2
    assert run_cli("resume --no-budget").status == 0
    assert len(server.requests) == 11


def test_totals_show_the_known_cost_and_the_unpriced_calls(server):
    settings_path = Path("gatewright.toml")
    settings_path.write_text(settings_path.read_text().replace(" }", ", timeout = 1 }"))
    write_tickets(3)
    server.set_script(HANG, triage_ticket)
    assert "4 calls, $0.0060 and 1 unpriced call" in run_cli("run triage.py many.csv").err
    assert "$0.0060 and 1 unpriced call" in run_cli("runs stats").out
    (stats,) = run_cli("runs stats --json").lines
    assert (stats["cost"], stats["known_cost"], stats["unpriced_calls"]) == (None, pytest.approx(0.006), 1)
