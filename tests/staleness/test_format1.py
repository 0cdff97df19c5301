"""A store of format 1, whose runs have a hash of whole files and an absolute target.

`format1_project` has the project, and a dump of the store that the release with that format wrote for it.
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

FIXTURE_DIRECTORY = Path(__file__).with_name("format1_project")


def simulate_upgrade(monkeypatch):
    """Change the text that is read from Gatewright's `judge.py`, which the hash of format 1 covers."""
    read_text = Path.read_text

    def read_upgraded_text(path, *arguments, **options):
        text = read_text(path, *arguments, **options)
        return f"{text}# Upgraded.\n" if path.name == "judge.py" else text

    monkeypatch.setattr(Path, "read_text", read_upgraded_text)


@pytest.fixture(autouse=True, params=["checked", "judged", "judged after an upgrade"])
def load_format1_store(request, project, monkeypatch):
    for path in FIXTURE_DIRECTORY.glob("*.in"):
        project.write_file(path.stem, path.read_text())
    project.db.parent.mkdir()
    with closing(sqlite3.connect(project.db)) as connection:
        connection.executescript((FIXTURE_DIRECTORY / "store.sql").read_text())
    project.graph_name = request.param.split()[0]
    if "upgrade" in request.param:
        simulate_upgrade(monkeypatch)


def test_stored_results_are_reused_until_fingerprint_changes(project):
    project.assert_current(2)
    project.edit_file("flow.py", "@gw.gate", "# A comment.\n@gw.gate")
    project.assert_current(2)
    project.edit_file("rules.py", "100", "99")
    project.assert_stale(2)
    assert [run.output.text for run in project.run_rows(2, again=True)] == ["A reply"] * 2
    assert project.model.requests == []


@pytest.mark.parametrize(
    "edit",
    [
        ("prompt.txt", "50", "80"),
        ("rules.py", "100", "0"),
        ("flow.py", "Polish", "Shorten"),
        ("flow.py", "[:20]", "[:3]"),
        ("flow.py", "It is polite.", "It is short."),
    ],
)
def test_edit_makes_results_stale(project, edit):
    project.edit_file(*edit)
    assert project.assert_stale(2).count == 2


def test_waiting_run_resumes_with_code_of_moved_project(project):
    with project.open_engine() as engine:
        engine.accept(engine.reviews()[0])
        assert engine.resume("reviewed/0").status == "done"
    assert sys.modules["flow"].__file__ == str(project.directory / "flow.py")
    assert project.model.requests == []
