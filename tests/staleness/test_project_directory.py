"""Finding a project's store and settings from its subdirectories."""

import os
from pathlib import Path

import pytest

import gatewright as gw
from gatewright.models.providers.local.weights import find_weights
from gatewright.models.settings import load_settings
from tests.cli.driver import gatewright

FLOW = """
@gw.effect
def send(ticket: Ticket) -> None:
    with open(__file__ + ".sent", "a") as file:
        file.write("sent")

graph = build_chain(send, id=get_ticket_number)
"""


def enter_subdirectory(monkeypatch, name="data/2027"):
    Path(name).mkdir(parents=True)
    monkeypatch.chdir(name)


@pytest.mark.parametrize(("settings", "store"), [(None, ".gatewright/store.db"), ('db = "var/runs.db"', "var/runs.db")])
def test_run_from_subdirectory_uses_project_store(project, monkeypatch, settings, store):
    project.write_flow(FLOW)
    if settings:
        project.write_file("gatewright.toml", settings)
    assert store in gatewright("run flow.py --input 1").err.replace("\n", "")
    enter_subdirectory(monkeypatch)
    result = gatewright("run ../../flow.py --input 1")
    assert result.status == 0
    assert "new store" not in result.err
    with gw.Engine() as engine:
        assert len(engine.runs()) == 1
    assert (project.directory / "flow.py.sent").read_text() == "sent"
    assert os.listdir() == []


def test_relative_paths_in_settings_are_relative_to_the_file(project, monkeypatch):
    project.write_file("gatewright.toml", '[models.default]\nmodel = "copilot:a"\nworking_directory = "work"')
    project.write_file("weights.gguf", "")
    enter_subdirectory(monkeypatch)
    assert load_settings().models["default"].working_directory == str(project.directory / "work")
    assert find_weights("local:weights.gguf") == project.directory / "weights.gguf"


@pytest.mark.parametrize("boundary", ["home", "world-writable", "another user", "git repository", "own settings"])
def test_store_search_stops_at_boundary(project, monkeypatch, boundary):
    gw.Engine().close()
    enter_subdirectory(monkeypatch, "unrelated")
    if boundary == "home":
        monkeypatch.setenv("HOME", str(project.directory))
    elif boundary == "world-writable":
        project.directory.chmod(0o1777)
    elif boundary == "another user":
        monkeypatch.setattr(os, "geteuid", lambda: project.db.stat().st_uid + 1)
    else:
        Path(".git" if boundary == "git repository" else "gatewright.toml").touch()
    gw.Engine().close()
    assert Path(".gatewright/store.db").exists()
