"""The tutorial's commands that need a model, which the tests of the manual do not execute."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.cli.driver import run_cli
from tests.cli.helpers import set_stdin, triage_ticket

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text("utf-8")


def extract_filing_source():
    return re.search(r"# filing.py\n(.*?)```", TUTORIAL, re.S)[1]


def test_tutorial_writes_one_row_per_ticket(server, monkeypatch):
    def reply_with_wrong_order_for_login_ticket(request):
        return triage_ticket(request) | ({"order": "A-1"} if "log in" in request.prompt else {})

    server.set_script(reply_with_wrong_order_for_login_ticket)
    set_stdin(monkeypatch, "a")
    Path("filing.py").write_text(extract_filing_source())
    commands = re.findall(r"^\$ gatewright (.*)", TUTORIAL, re.M)
    assert [run_cli(command).status for command in commands] == [0] * 6
    assert Path("results.csv").read_text().count(",done,") == 3
    run_cli("review accept 2")
    run_cli(commands[-1])
    with closing(sqlite3.connect(".gatewright/store.db")) as connection:
        rows = connection.execute("SELECT ticket FROM queue ORDER BY 1").fetchall()
    assert rows == [("001",), ("002",), ("003",)]


def test_tutorial_shows_the_actual_output_of_check(server):
    result = run_cli("check triage.py")
    assert result.status == 0
    assert result.out in TUTORIAL


def test_tutorial_effect_fails_the_check_without_its_gate(server):
    Path("filing.py").write_text(extract_filing_source().replace("gw.Accepted[Triage]", "Triage"))
    result = run_cli("check filing.py")
    assert result.status == 2
    assert "file_ticket" in result.err
