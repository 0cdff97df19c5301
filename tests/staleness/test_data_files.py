"""Staleness after an edit to a data file, and independence from the iteration order of sets."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gatewright as gw
from tests.staleness.factories import write_gate_flow, write_prompt_flow

IMPORTS = "import configparser, datetime, functools, json, os, types\n"
LOADER_SOURCE = (
    "def load(name):\n  with open(os.path.join(os.path.dirname(__file__), f'{name}.txt')) as f: return f.read()\n"
)
RULES_CLASS_SOURCE = (
    "class Rules:\n  def __init__(self, path): self.path = path\n  def read(self): return self.path.read_text()\n"
)
# Each case has the top-level code of flow.py and the first statement of its gate.
FILE_READ_CASES = {
    "literal": ("", "Path('rules.txt').read_text()"),
    "constant": ("RULES = Path(__file__).resolve().parent / 'rules.txt'", "RULES.read_bytes()"),
    "local variable": ("", "path = Path(os.environ.get('UNSET', 'rules.txt')); path.open('rb').close()"),
    "argument": (LOADER_SOURCE, "load('rules')"),
    "method": (f"{RULES_CLASS_SOURCE}rules = Rules(Path('rules.txt'))", "rules.read()"),
    "cached": (f"@functools.cache\n{LOADER_SOURCE}", "load('rules')"),
    "library object": ("config = configparser.ConfigParser()\nconfig.read('rules.txt')", "config['a']"),
    "namespace": (f"{LOADER_SOURCE}config = types.SimpleNamespace(text=load('rules'))", "config.text"),
    "duration": (f"{LOADER_SOURCE}WINDOW = datetime.timedelta(int(load('rules')[-3:]))", "WINDOW"),
    "shadowed name": (f"{LOADER_SOURCE}def build():\n  a = {{}}\n  a[0] = load('rules')\n  return a\na = build()", "a"),
    "conditional definition": (
        f"{LOADER_SOURCE}if '100' in load('rules'):\n  def get(): return 1\nelse:\n  def get(): return 2",
        "get()",
    ),
    "assigned by a function": (f"{LOADER_SOURCE}def setup():\n  global TEXT\n  TEXT = load('rules')\nsetup()", "TEXT"),
}


@pytest.mark.parametrize(("top_level", "statement"), FILE_READ_CASES.values(), ids=FILE_READ_CASES)
def test_editing_data_file_of_gate_makes_results_stale(project, top_level, statement):
    write_gate_flow(project, IMPORTS + top_level, statement, files={"rules.txt": "[a]\nlimit = 100"})
    assert [run.status for run in project.run_rows()] == ["done"] * 3
    Path("rules.txt").touch()
    project.assert_current()
    project.edit_file("rules.txt", "100", "500")
    assert project.assert_stale().count == 3
    project.run_rows(again=True)
    project.assert_current()


def test_same_engine_detects_edit_to_data_file_of_gate(project):
    write_gate_flow(project, condition="Path('rules.txt').read_text() == 'yes'", files={"rules.txt": "yes"})
    graph = project.load_graph()
    with project.open_engine() as engine:
        assert engine.run(graph, {"n": 1}, "a").status == "done"
        project.write_file("rules.txt", "no")
        with pytest.raises(gw.StaleResults, match="rules.txt"):
            engine.run(graph, {"n": 1}, "a")
        assert engine.run(graph, {"n": 1}, "a", again=True).status == "stopped"


@pytest.mark.parametrize(
    ("top_level", "statement"),
    [
        ("LOG = Path('state.txt')", "LOG.write_text(LOG.read_text() + ' ')"),
        ("cache = json.loads(Path('state.txt').read_text())\ndef save(): open('state.txt', 'w')", "cache['a'] = 1"),
        ("", "Path('api_key.txt').read_text()"),
    ],
)
def test_editing_state_or_secret_file_leaves_results_current(project, top_level, statement):
    write_gate_flow(project, IMPORTS + top_level, statement, files={"state.txt": "{}", "api_key.txt": "first"})
    assert project.run_rows(1)[0].status == "done"
    project.write_file("state.txt", '{"b": 1}')
    project.write_file("api_key.txt", "second")
    project.assert_current(1)


def test_container_mutated_by_helper_leaves_results_current(project):
    top_level = "from collections import defaultdict\nLOG = defaultdict(list)\ndef record(log): log[0].append(1)"
    write_gate_flow(project, top_level, "record(LOG)")
    project.run_rows()
    with project.open_engine() as engine:
        assert engine.run_many(sys.modules["flow"].graph, [{"n": 1}])[0].status == "done"


@pytest.mark.parametrize(
    ("top_level", "arguments", "is_retained"),
    [
        ("PROMPT = read_prompt()", "lambda: PROMPT", True),
        ("", "lambda: 'Hi', system=read_prompt()", True),
        ("import functools\n@functools.cache\ndef get_prompt(): return read_prompt()", "lambda: get_prompt()", True),
        (
            "CACHE = ''\ndef get():\n  global CACHE\n  CACHE = CACHE or read_prompt()\n  return CACHE",
            "lambda: get()",
            True,
        ),
        ("", "lambda: read_prompt()", False),
    ],
)
def test_fork_is_refused_only_if_process_retains_old_prompt(project, top_level, arguments, is_retained):
    write_prompt_flow(project, f"{top_level}\ngraph = build_chain(gw.llm(Answer, {arguments}, name='ask', reads=[]))")
    with project.open_engine() as engine:
        run = engine.run(project.load_graph(), {"n": 1}, "a")
        Path("prompt.txt").touch()
        assert engine.fork(run.id).status == "done"
        project.edit_file("prompt.txt", "50", "80")
        if is_retained:
            with pytest.raises(gw.Refused, match="prompt.txt", check=lambda error: error.code == "code_replaced"):
                engine.fork(run.id)
            project.unload_modules()
    with project.open_engine() as engine:
        assert engine.fork(run.id).status == "done"
    assert "80" in f"{project.model.requests[-1].system}{project.model.requests[-1].prompt}"


def test_editing_date_in_prompt_file_makes_results_stale_when_code_reads_clock(project):
    write_prompt_flow(
        project, "graph = build_chain(gw.llm(Answer, lambda: f'{time.time()} {read_prompt()}', reads=[]))"
    )
    project.write_file("prompt.txt", "The deadline is 2027-01-31")
    project.run_rows()
    project.edit_file("prompt.txt", "01-31", "02-28")
    project.assert_stale()


def test_set_order_leaves_results_current_in_another_process(project):
    write_prompt_flow(
        project,
        """
LABELS = {"billing", "shipping", "returns", "account", "other"}
LABEL_PATTERN, LABEL_LIST = "|".join(LABELS), list(LABELS)
import enum
Label = enum.Enum("Label", LABEL_LIST)
ask = gw.llm(Answer, lambda: f"{LABELS} {LABEL_PATTERN} {LABEL_LIST} {Label.other.name} {read_prompt()}", reads=[])
graph = build_chain(ask)""",
    )
    script = (
        "import flow; from gatewright.testing import ScriptedModel\n"
        "with flow.gw.Engine(models=ScriptedModel([{'text': 'A'}])) as engine:\n"
        "    engine.run_many(flow.graph, [{'n': 0}])"
    )
    for seed in "12":
        subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
    project.assert_current(1)
    project.write_file("prompt.txt", "Answer words in 50")
    project.assert_stale(1)
