"""The edits to a project that generate its stored results stale, and those that do not."""

import linecache
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gatewright as gw
from tests.cli.driver import gatewright
from tests.staleness.factories import FLOW_IMPORTS, GATE_TEMPLATE, write_gate_flow

RULE_SOURCE = "def allows(n):\n    return n < 100\n"
RULE_CLASS_SOURCE = (
    "class Rule:\n  def __init__(self, limit): self.limit = limit\n  def allows(self, n): return n < self.limit\n"
)
# Each case has the arguments of `write_gate_flow`, and contains the number 100 exactly once.
DEPENDENCY_CASES = {
    "imported function": ("from rules import allows", "", "allows(ticket.n)", {"rules.py": RULE_SOURCE}),
    "module attribute": ("import rules as r", "", "r.allows(ticket.n)", {"rules.py": RULE_SOURCE}),
    "star import": ("from rules import *", "", "ticket.n < LIMIT", {"rules.py": "LIMIT = 100"}),
    "getattr": ("import rules", "", "getattr(rules, 'allows')(ticket.n)", {"rules.py": RULE_SOURCE}),
    "import in function": ("", "import rules", "rules.allows(ticket.n)", {"rules.py": RULE_SOURCE}),
    "lazy import": ("lazy from rules import allows", "", "allows(ticket.n)", {"rules.py": RULE_SOURCE}),
    "import_module": ("import importlib", "", "importlib.import_module('rules').allows(1)", {"rules.py": RULE_SOURCE}),
    "transitive": (
        "from a import allows",
        "",
        "allows(1)",
        {"a.py": "from rules import allows", "rules.py": RULE_SOURCE},
    ),
    "transitive in function": (
        "",
        "from pkg import inner",
        "inner.allows(1)",
        {"pkg/__init__.py": "", "pkg/inner.py": "from .rules import allows", "pkg/rules.py": RULE_SOURCE},
    ),
    "package": (
        "import pkg",
        "",
        "pkg.allows(1)",
        {"pkg/__init__.py": "from .rules import *", "pkg/rules.py": RULE_SOURCE},
    ),
    "namespace package": ("import pkg.rules", "", "pkg.rules.allows(1)", {"pkg/rules.py": RULE_SOURCE}),
    "cached function": (
        "from rules import allows",
        "",
        "allows(1)",
        {"rules.py": f"import functools\n@functools.cache\n{RULE_SOURCE}"},
    ),
    "instance": ("from rules import rule", "", "rule.allows(1)", {"rules.py": f"{RULE_CLASS_SOURCE}rule = Rule(100)"}),
    "registry": (
        "from registry import RULES\nimport rules",
        "",
        "all(rule(1) for rule in RULES)",
        {"registry.py": "RULES = []", "rules.py": f"from registry import RULES\n@RULES.append\n{RULE_SOURCE}"},
    ),
    "mutated at top level": ("LIMITS = {}\nLIMITS['n'] = 100", "", "ticket.n < LIMITS['n']", {}),
    "set by a function": ("def configure(n):\n  global LIMIT\n  LIMIT = n\nconfigure(100)", "", "0 < LIMIT", {}),
    "number from a file": ("LIMIT = int(Path('limit').read_text())", "", "0 < LIMIT", {"limit": "100"}),
    "list from a file": ("WORDS = Path('words').read_text().split()", "", "'a' not in WORDS", {"words": "b 100"}),
    "class attribute from a file": (
        "class Config:\n  limit = int(Path('limit').read_text())",
        "",
        "0 < Config.limit",
        {"limit": "100"},
    ),
    "instance from a file": (
        f"{RULE_CLASS_SOURCE}rule = Rule(int(Path('limit').read_text()))",
        "",
        "rule.allows(1)",
        {"limit": "100"},
    ),
    "type validator": (
        "from rules import Limited",
        "",
        "Limited(n=1)",
        {"rules.py": "import pydantic\nclass Limited(pydantic.BaseModel):\n  n: int = pydantic.Field(lt=100)"},
    ),
}


@pytest.mark.parametrize("case", DEPENDENCY_CASES.values(), ids=DEPENDENCY_CASES)
def test_editing_dependency_of_gate_makes_results_stale(project, case):
    write_gate_flow(project, *case)
    assert [run.status for run in project.run_rows()] == ["done"] * 3
    for path in project.directory.rglob("*.py"):
        path.write_text(f'"""A docstring."""\n# A comment.\n{path.read_text()}\n\n')
    project.assert_current()
    [name] = [name for name in ("flow.py", *case[3]) if "100" in Path(name).read_text()]
    project.edit_file(name, "100", "50")
    assert project.assert_stale().count == 3


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('gw.Reject("No.")', "gw.Reject(\n        'No.',  # Reformatted.\n    )"),
        ("gw.Reject:\n", 'gw.Reject:\n    """Documented."""\n'),
        ("from pathlib import Path\nimport re", "import re, json\nfrom pathlib import Path"),
        ("graph = gw", "def unused(): return 1\nticket = 5\nprint(ticket)\ngraph = gw"),
        ("print('driver')", "print('another driver')"),
    ],
)
def test_edit_outside_reachable_code_leaves_results_current(project, old, new):
    write_gate_flow(
        project, "import re\ndef main(): print('driver')\nif __name__ == '__main__': main()", "re.escape('')"
    )
    project.run_rows()
    project.edit_file("flow.py", old, new)
    project.assert_current()


@pytest.mark.parametrize(
    ("top_level", "statement"),
    [
        ("import time\nSTARTED = time.time()\nDEADLINE = STARTED + 60", "DEADLINE"),
        ("from uuid import uuid4 as generate\nSESSION = str(generate())", "SESSION"),
        ("from random import randrange\ndef generate(): return randrange(10**9)\nSEED = generate()", "SEED"),
        ("import os\nAPI_KEY = os.environ['ROTATED']", "API_KEY"),
        ("import os\nSERVER = 'https://' + os.environ['ROTATED']", "SERVER"),
        ("cache = {}", "cache[ticket.n] = ticket"),
        ("count = 0", "global count; count += 1"),
        ("class Stats:\n  def __init__(self): self.count = 0\nstats = Stats()", "stats.count += 1"),
        ("lazy import rules", "rules.allows(1)"),
    ],
)
def test_state_secrets_and_volatile_globals_leave_results_current(project, monkeypatch, top_level, statement):
    write_gate_flow(project, top_level, statement, files={"rules.py": RULE_SOURCE})
    monkeypatch.setenv("ROTATED", "first")
    project.run_rows()
    with project.open_engine() as engine:  # The same modules, after the run has changed their state.
        assert engine.run_many(sys.modules["flow"].graph, [{"n": 1}])[0].status == "done"
    monkeypatch.setenv("ROTATED", "second")
    project.assert_current()


def test_unread_constant_is_fingerprinted_unless_main_block_reads_it(project):
    write_gate_flow(project, "RULES_VERSION = 1\nROWS = [1]\nif __name__ == '__main__': print(ROWS)")
    project.run_rows()
    project.edit_file("flow.py", "ROWS = [1]", "ROWS = [1, 2]")
    project.assert_current()
    project.edit_file("flow.py", "RULES_VERSION = 1", "RULES_VERSION = 2")
    project.assert_stale()


def test_environment_constant_is_named_in_error_and_its_value_is_not_stored(project, monkeypatch):
    write_gate_flow(project, "import os\nBANNED = os.environ['BANNED']", condition="ticket.text != BANNED")
    monkeypatch.setenv("BANNED", "sentinel-value")
    project.run_rows()
    monkeypatch.setenv("BANNED", "other")
    assert "BANNED" in str(project.assert_stale())
    assert b"sentinel-value" not in project.db.read_bytes()


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("cell", ["LIMIT = 0", "def allows(n): return False", "BANNED.append(1)"])
def test_running_notebook_cell_makes_results_stale_on_same_engine(project, monkeypatch, cell, has_source):
    namespace = {"__name__": "__main__"}

    def run_cell(text):
        name = f"<cell-{hash(text)}>"
        if has_source:
            monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(keepends=True), name))
        exec(compile(text, name, "exec"), namespace)

    graph_cell = FLOW_IMPORTS + GATE_TEMPLATE.format(top_level="", statement="", condition="allows(ticket.n)")
    run_cell("LIMIT = 5\nBANNED = []\ndef allows(n): return n < LIMIT and n not in BANNED")
    run_cell(graph_cell)
    with project.open_engine() as engine:
        engine.run_many(namespace["graph"], [{"n": 1}])
        run_cell(f"# Run again.\n{graph_cell}")
        assert engine.run_many(namespace["graph"], [{"n": 1}])[0].status == "done"
        run_cell(cell)
        with pytest.raises(gw.StaleResults):
            engine.run_many(namespace["graph"], [{"n": 1}])
        assert engine.run_many(namespace["graph"], [{"n": 1}], again=True)[0].status == "stopped"


def test_fingerprint_is_equal_for_script_import_and_cli_in_project_copy(project, tmp_path, monkeypatch):
    top_level = "import os, rules\nDIRECTORY = os.path.dirname(os.path.abspath(__file__))\nKINDS = {'a', 'b', 'c'}"
    top_level += "\nNAME, LARGE = __name__, 10**5000"
    write_gate_flow(
        project,
        top_level,
        "DIRECTORY, KINDS, NAME, LARGE, lambda: 1, lambda: 2",
        "rules.allows(1)",
        {"rules.py": RULE_SOURCE},
    )
    with Path("flow.py").open("a") as file:
        file.write("if __name__ == '__main__':\n  with gw.Engine() as engine: engine.run_many(graph, [{'n': 1}])")
    subprocess.run([sys.executable, "flow.py"], check=True)
    project.assert_current(2)
    project.unload_modules()
    sys.path.remove(str(project.directory))
    monkeypatch.chdir(shutil.copytree(project.directory, tmp_path / "copy"))
    result = gatewright("run flow.py --input 1")
    assert result.status == 0
    assert "0 to run" in result.err


def copy_gatewright(tmp_path):
    return shutil.copytree(Path(gw.__file__).parent, tmp_path / "upgraded/gatewright")


def assert_current_after_upgrade(package_directory):
    """Assert that a process that imports Gatewright from `package_directory` reuses a stored result."""
    script = (
        "import flow, gatewright.testing as testing; assert 'upgraded' in testing.__file__\n"
        "with flow.gw.Engine(models=testing.ScriptedModel()) as engine:\n"
        "    print(engine.run_many(flow.graph, [{'n': 1}])[0].status)"
    )
    environment = os.environ | {"PYTHONPATH": f"{package_directory.parent}{os.pathsep}{os.environ['PYTHONPATH']}"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "done\n"


def test_upgrading_gatewright_leaves_results_current(project, tmp_path):
    project.write_flow("""
        judge = gw.judge(Ticket, "It is polite.")
        graph = gw.Graph("judged", input=Ticket)
        graph.chain(gw.START, judge)
        graph.branch(judge, accept=gw.END, reject=gw.DEAD_LETTER)
    """)
    project.run_rows()
    package_directory = copy_gatewright(tmp_path)
    project.edit_file(package_directory / "graph/nodes/judge.py", "Give a short reason", "Give a reason")
    assert_current_after_upgrade(package_directory)
    project.edit_file("flow.py", "polite", "short")
    project.assert_stale()


BANDED_FLOW = """
from gatewright.evals import banded

@gw.gate
def score(ticket: Ticket) -> gw.Accept | gw.Reject:
    return gw.Accept(score=0.9)

gate = banded(score, {thresholds})
graph = gw.Graph("banded", input=Ticket)
graph.chain(gw.START, gate)
graph.branch(gate, default=gw.END)
"""


def test_renaming_closure_variable_in_gatewright_leaves_results_current(project, tmp_path):
    project.write_flow(BANDED_FLOW.format(thresholds="accept_above=0.8, reject_below=0.2"))
    project.run_rows()
    package_directory = copy_gatewright(tmp_path)
    path = package_directory / "evals/banding.py"
    # The new name sorts after the other closure variables, `accept_above` and `reject_below`.
    source, rename_count = re.subn(r"""(?<!["'])\bgate\b""", "scoring_gate", path.read_text())
    assert rename_count > 0
    path.write_text(source)
    assert_current_after_upgrade(package_directory)


def test_moving_value_to_another_argument_of_built_in_node_makes_results_stale(project):
    project.write_flow(BANDED_FLOW.format(thresholds="accept_above=0.5, reject_below=None"))
    project.run_rows()
    project.write_flow(BANDED_FLOW.format(thresholds="accept_above=None, reject_below=0.5"))
    project.assert_stale()


@pytest.mark.parametrize(
    "argument",
    ["100", "[1, 100]", "datetime.timedelta(100)", "lambda: 100", "operator.itemgetter(100)", "CyclicValue(100)"],
)
def test_editing_factory_argument_makes_results_stale(project, argument):
    project.write_flow(f"""
        import datetime, operator

        class CyclicValue:
            def __init__(self, size):
                self.parts = [[]]
                for _ in range(size):
                    self.parts = [self, size, self.parts, self.parts]

        def build(argument):
            return build_chain(gw.node(lambda: argument and None, name="work", reads=[], returns=type(None)))

        graph = build({argument})
    """)
    project.run_rows()
    project.assert_current()
    project.edit_file("flow.py", "100", "50")
    project.assert_stale()


def test_mutated_factory_argument_leaves_results_current(project):
    project.write_flow("""
        def build(log):
            return build_chain(gw.node(lambda: list.append(log, 1), name="work", reads=[], returns=type(None)))

        graph = build([])
    """)
    project.run_rows()
    with project.open_engine() as engine:
        assert engine.run_many(sys.modules["flow"].graph, [{"n": 1}])[0].status == "done"


def test_fingerprint_is_equal_for_run_path_and_import(project):
    write_gate_flow(project, f"{RULE_CLASS_SOURCE}rule = Rule(100)", condition="rule.allows(1)")
    project.run_rows()
    project.unload_modules()
    with project.open_engine() as engine:
        assert engine.run_many(runpy.run_path("flow.py")["graph"], [{"n": 1}])[0].status == "done"


def test_only_installed_package_that_defines_graph_is_fingerprinted(project):
    sys.path.append(str(project.directory / "site-packages"))
    flow = FLOW_IMPORTS + GATE_TEMPLATE.format(
        top_level="import library\nfrom . import rules", statement="", condition="library.allows(1) and rules.allows(1)"
    )
    for name, text in {"library.py": RULE_SOURCE, "app/__init__.py": flow, "app/rules.py": RULE_SOURCE}.items():
        project.write_file(f"site-packages/{name}", text)
    project.write_file("flow.py", "from app import graph")
    project.run_rows()
    project.edit_file("site-packages/library.py", "100", "50")
    project.assert_current()
    project.edit_file("site-packages/app/rules.py", "100", "50")
    project.assert_stale()
