"""Results become stale when code outside a node's body changes: a reducer, a `partial` or a decorator."""

import json
import subprocess
import sys
from functools import partial, wraps

import pytest

import gatewright as gw
from tests.engine.factories import Ticket, build_chain

FLOW_SOURCE = """
from typing import NewType
import gatewright as gw
from reducers import merge

Word = NewType("Word", str)

@gw.node
def echo(word: Word) -> Word:
    return Word("b")

flow = gw.Graph("flow", input=Word, output=Word, reducers={Word: merge})
flow.chain(gw.START, echo, gw.END)
"""
REDUCER_TEMPLATES = {
    "function": "def merge(old, new): return {}",
    "partial": "import functools\ndef join(_, old, new): return {}\nmerge = functools.partial(join, None)",
    "callable object": "class Merger:\n  def __call__(self, old, new): return {}\nmerge = Merger()",
    "wrapper": "import functools, posixpath\n@functools.wraps(posixpath.join)\ndef merge(old, new): return {}",
    "decorated": "import functools\n@functools.singledispatch\ndef merge(old, new): return {}",
}


@pytest.mark.parametrize("template", REDUCER_TEMPLATES.values(), ids=REDUCER_TEMPLATES)
def test_results_are_stale_after_a_reducer_in_another_file_changes(tmp_path, template):
    (tmp_path / "flow.py").write_text(FLOW_SOURCE)
    (tmp_path / "words.csv").write_text("word\na")

    def run_with_reducer(expression, *flags):
        (tmp_path / "reducers.py").write_text(template.format(expression))
        command = [sys.executable, "-B", "-m", "gatewright.cli", "run", "flow.py", "words.csv", "--json", *flags]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert json.loads(run_with_reducer("old + new").stdout)["output"] == "ab"
    refused_process = run_with_reducer("new + old")
    assert refused_process.returncode == 1
    assert "--again" in refused_process.stderr
    assert json.loads(run_with_reducer("new + old", "--again").stdout)["output"] == "ba"


def add_increment(ticket: Ticket, increment: int = 0) -> Ticket:
    return Ticket(n=ticket.n + increment)


def wrap_with_increment(increment, function):
    @wraps(function)
    def wrapper(ticket):
        return add_increment(function(ticket), increment)

    return wrapper


def build_partial(increment):
    return partial(add_increment, increment=increment)


def build_nested_wrappers(increment):
    return wrap_with_increment(0, wrap_with_increment(increment, add_increment))


@pytest.mark.parametrize("build_function", [build_partial, build_nested_wrappers])
def test_results_are_stale_after_a_bound_argument_changes(tmp_path, build_function):
    def run_with_increment(increment):
        graph = build_chain(gw.node(build_function(increment), reads=[Ticket]), output=Ticket)
        with gw.Engine(tmp_path / "store.db") as engine:
            return engine.run(graph, Ticket(n=1), "a").output.n

    assert run_with_increment(1) == 2
    assert run_with_increment(1) == 2
    with pytest.raises(gw.StaleResults):
        run_with_increment(2)
