"""The pytest plugin, in a temporary project that a pytest subprocess tests."""

import os
import subprocess
import sys

import pytest

from tests.models.loopback import LoopbackServer

FLOW = """
from typing import NewType
import gatewright as gw

Number, Text = NewType("Number", int), NewType("Text", str)

@gw.gate
def even(n: Number) -> gw.Accept | gw.Reject:
    return gw.Reject("Odd.") if n % 2 else gw.Accept()

@gw.llm(Text)
def spell(n: Number) -> str:
    return f"Spell {n}"

even_filter = gw.Graph("even_filter", input=Number)
even_filter.chain(gw.START, even)
even_filter.branch(even, accept=gw.END, reject=gw.DEAD_LETTER)
speller = gw.Graph("speller", input=Number, output=Text)
speller.chain(gw.START, spell, gw.END)

def run_graph(graph, n, **options):
    with gw.Engine(None, **options) as engine:
        return engine.run(graph, n)
"""
EDGE_TESTS = """
from flow import run_graph, even_filter

def test_even():
    assert run_graph(even_filter, 2).status == "done"

def test_odd(fake_clock):
    assert run_graph(even_filter, 1, clock=fake_clock).status == "stopped"
"""
MODEL_TESTS = """
import subprocess, sys
import pytest
from flow import run_graph, speller

IMPORT_TIME_RUN = run_graph(speller, 1, models="openai-chat:loopback")

@pytest.mark.real_models
def test_marked():
    assert run_graph(speller, 2, models="openai-chat:loopback").output == "two"

def test_unmarked():
    for run in (IMPORT_TIME_RUN, run_graph(speller, 3, models="openai-chat:loopback")):
        assert run.status == "paused"
        assert "pytest.mark.real_models" in run.reason

def test_subprocess():
    code = "from flow import *; print(run_graph(speller, 4, models='openai-chat:loopback').status)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "paused\\n"
"""


@pytest.fixture
def run_pytest(tmp_path):
    """A function that writes a project, runs pytest in it, and returns the exit code and the output."""

    def run_pytest(tests, *arguments, ini="", env=None):
        for name, text in {"flow.py": FLOW, "test_project.py": tests, "pytest.ini": f"[pytest]\n{ini}"}.items():
            (tmp_path / name).write_text(text)
        inherited_environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "gatewright", *arguments]
        process = subprocess.run(
            command, cwd=tmp_path, env=inherited_environment | (env or {}), capture_output=True, text=True
        )
        return process.returncode, process.stdout + process.stderr

    return run_pytest


def test_unused_plugin_imports_no_other_module(run_pytest):
    loaded_modules = "sorted(name for name in sys.modules if name.startswith(('gatewright', 'pydantic', 'asyncio')))"
    expected_modules = ["gatewright", "gatewright.testing", "gatewright.testing.plugin"]
    tests = f"import sys\ndef test_project():\n    assert {loaded_modules} == {expected_modules}"
    exit_code, output = run_pytest(tests, "-pno:debugging")  # pdb loads asyncio.
    assert exit_code == 0, output
    assert "edge coverage" not in output, output


def test_untaken_edge_is_reported_and_fails_suite(run_pytest):
    exit_code, output = run_pytest(EDGE_TESTS, "-k", "even", ini="gatewright_edges_fail_under = 100")
    assert exit_code == 1, output
    assert "1 passed" in output, output
    assert "not taken: even -reject-> DEAD_LETTER" in output
    assert "2 of 3 edges (66.6%)" in output


def test_coverage_merges_xdist_workers_and_includes_configured_graph_with_no_runs(run_pytest):
    arguments = ["-p", "xdist", "-n", "2", "-v", "--edges-fail-under", "61"]
    exit_code, output = run_pytest(
        EDGE_TESTS, *arguments, ini="gatewright_graphs =\n  flow.py:even_filter\n  flow:speller"
    )
    assert "[gw0]" in output, output
    assert "[gw1]" in output, output
    assert "2 passed" in output, output
    assert exit_code == 1
    assert "3 of 3 edges" in output
    assert "0 of 2 edges" in output
    assert "3 of 5 edges (60%)" in output


def test_suite_passes_when_threshold_is_met(run_pytest):
    exit_code, output = run_pytest(
        EDGE_TESTS, "--edges-fail-under", "100", ini="gatewright_graphs = flow.py:even_filter"
    )
    assert exit_code == 0, output
    assert "3 of 3 edges (100%)" in output, output


@pytest.mark.parametrize(
    ("ini", "expected_text"),
    [
        ("gatewright_edges_fail_under = high", "0 to 100"),
        ("gatewright_edges_fail_under = 50", "No test ran a graph"),
        ("gatewright_edges_fail_under = 0\ngatewright_graphs = missing.py:graph", "missing.py"),
    ],
)
def test_invalid_or_empty_coverage_setting_fails_suite(run_pytest, ini, expected_text):
    exit_code, output = run_pytest("def test_project(): pass", ini=ini)
    assert exit_code != 0, output
    assert expected_text in output, output


def test_only_marked_test_calls_real_model(run_pytest):
    with LoopbackServer("two") as server:
        exit_code, output = run_pytest(MODEL_TESTS, "--strict-markers", env=server.env)
    assert exit_code == 0, output
    assert "3 passed" in output, output
    assert [request.prompt for request in server.requests] == ["Spell 2"]


def test_ini_option_allows_real_models_in_every_test(run_pytest):
    tests = "import os\ndef test_project():\n    assert os.environ['GATEWRIGHT_REAL_MODELS'] == '1'"
    assert run_pytest(tests, ini="gatewright_real_models = true", env={"GATEWRIGHT_REAL_MODELS": "0"})[0] == 0
