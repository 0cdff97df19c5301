"""The `project` fixture: a temporary project whose files a test edits between runs."""

import importlib
import sys
import textwrap
from pathlib import Path

import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.cli.conftest import forget_modules
from tests.staleness.factories import FLOW_IMPORTS


def build_reply(request):
    return {"reason": "Fine.", "criterion_1": True} if "criterion_1" in (request.system or "") else {"text": "A reply"}


class Project:
    """Source files in a temporary directory. `load_graph` imports them again, as a new process would."""

    def __init__(self, directory):
        self.directory = directory
        self.model = ScriptedModel(build_reply)
        self.db = directory / ".gatewright/store.db"
        self.graph_name = "graph"

    def write_file(self, name, text):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def write_flow(self, text):
        self.write_file("flow.py", FLOW_IMPORTS + textwrap.dedent(text))

    def edit_file(self, name, old, new):
        text = (self.directory / name).read_text()
        assert old in text
        (self.directory / name).write_text(text.replace(old, new))

    def unload_modules(self):
        forget_modules(self.directory)
        importlib.invalidate_caches()

    def load_graph(self):
        self.unload_modules()
        return getattr(importlib.import_module("flow"), self.graph_name)

    def open_engine(self, **options):
        return gw.Engine(self.db, models=self.model, **options)

    def run_rows(self, row_count=3, **options):
        with self.open_engine() as engine:
            return engine.run_many(self.load_graph(), [{"n": n} for n in range(row_count)], **options)

    def assert_current(self, row_count=3):
        request_count = len(self.model.requests)
        assert {run.status for run in self.run_rows(row_count)} <= {"done", "stopped"}
        assert len(self.model.requests) == request_count

    def assert_stale(self, row_count=3):
        request_count = len(self.model.requests)
        with pytest.raises(gw.StaleResults) as exception_info:
            self.run_rows(row_count)
        assert len(self.model.requests) == request_count
        return exception_info.value


@pytest.fixture
def project(tmp_path, monkeypatch):
    directory = tmp_path / "project"
    directory.mkdir()
    monkeypatch.chdir(directory)
    monkeypatch.setattr(sys, "path", [str(directory), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    yield Project(directory)
    forget_modules(tmp_path)
