"""docs/errors.md lists exactly the codes that the source can produce.

Codes are string literals, so the test finds them in the syntax tree: every literal that is assigned to, or passed as,
a variable, attribute, key or parameter with a name such as `code`.
"""

import ast
import re
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import gatewright as gw
from gatewright.engine.execution.step_result import FailureNote
from gatewright.types import FailureCategory

SOURCE_DIRECTORY = Path(gw.__file__).parent
ERRORS_PAGE = Path(__file__).parent.parent / "docs" / "errors.md"
CODE_NAME_PATTERN = re.compile(r"(reason_|error_)?code|\w+_CODE")
CODE_PATTERN = re.compile(r"[a-z]+(_[a-z]+)*")


def get_name(node):
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
    return ""


def get_parameter_names(definition):
    """Return the positional parameters of a function or a constructor, or the fields of a dataclass."""
    if not isinstance(definition, ast.ClassDef):
        return [parameter.arg for parameter in definition.args.args if parameter.arg not in ("self", "cls")]
    for statement in definition.body:
        if isinstance(statement, ast.FunctionDef) and statement.name == "__init__":
            return get_parameter_names(statement)
    return [get_name(statement.target) for statement in definition.body if isinstance(statement, ast.AnnAssign)]


def iterate_bindings(node, signatures):
    """Yield a name and an expression for each assignment, argument or dict item in `node` itself."""
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            yield from zip(map(get_name, targets), values, strict=False)
        case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=value):
            yield get_name(target), value
        case ast.Dict(keys=keys, values=values):
            yield from zip(map(get_name, keys), values, strict=True)
        case ast.Call(func=function, args=arguments, keywords=keywords):
            yield from ((keyword.arg or "", keyword.value) for keyword in keywords)
            for parameter_names in signatures[get_name(function)]:
                yield from zip(parameter_names, arguments, strict=False)


def iterate_literals(expression):
    match expression:
        case ast.Constant(value=str(text)):
            yield text
        case ast.IfExp(body=first, orelse=second) | ast.BoolOp(values=[first, second]):
            yield from iterate_literals(first)
            yield from iterate_literals(second)


def iterate_table_codes(tree):
    """Yield the codes of a module that maps a database's errors to `(code, hint)` pairs in `_CODES_AND_HINTS`."""
    assignments = [statement for statement in tree.body if isinstance(statement, ast.Assign)]
    constants = {get_name(assignment.targets[0]): assignment.value for assignment in assignments}
    if table := constants.get("_CODES_AND_HINTS"):
        for pair in table.values:
            yield constants.get(get_name(pair), pair).elts[0].value


def collect_literal_codes(sources):
    trees = [ast.parse(source) for source in sources]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    signatures = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            signatures[node.name].append(get_parameter_names(node))
    codes = {code for tree in trees for code in iterate_table_codes(tree)}
    for node in nodes:
        for name, expression in iterate_bindings(node, signatures):
            if CODE_NAME_PATTERN.fullmatch(name):
                codes.update(filter(CODE_PATTERN.fullmatch, iterate_literals(expression)))
    return codes


def collect_source_codes():
    sources = [path.read_text(encoding="utf-8") for path in SOURCE_DIRECTORY.rglob("*.py")]
    # The engine computes these three groups of reason codes, so no literal is bound to a code's name.
    categories = set(get_args(FailureCategory)) - {"rejected"}  # A rejection follows an edge and fails no run.
    graph_failures = {note.value for note in FailureNote}
    budget_codes = {f"{scope}_{cap.name}_budget_exhausted" for scope in ("batch", "run") for cap in fields(gw.Budget)}
    return collect_literal_codes(sources) | categories | graph_failures | budget_codes


def collect_documented_codes():
    """Return the codes in each column of the page whose heading ends with "code"."""
    codes = set()
    for table in re.findall(r"(?:^\|.*\n)+", ERRORS_PAGE.read_text(encoding="utf-8"), re.M):
        headings, _, *rows = [re.split(r"(?<!\\)\|", line) for line in table.splitlines()]
        (index,) = [index for index, heading in enumerate(headings) if heading.strip().lower().endswith("code")]
        codes.update(code for row in rows for code in re.findall(r"`([^`]+)`", row[index]))
    return codes


def test_errors_page_lists_the_same_codes_as_the_source():
    source_codes, documented_codes = collect_source_codes(), collect_documented_codes()

    assert sorted(source_codes - documented_codes) == [], "docs/errors.md lacks these codes"
    assert sorted(documented_codes - source_codes) == [], "the source does not use these codes"


@pytest.mark.parametrize(
    ("source", "expected_codes"),
    [
        ('raise UsageError("cause", code="keyword", hint="fix")', {"keyword"}),
        ('class Error(Exception):\n    code = "class_default"', {"class_default"}),
        ('class Violation:\n    code: str\n    fix: str\nViolation("field", "fix")', {"field"}),
        ('def pause(self, reason, code): ...\ntoken.pause("reason", "positional")', {"positional"}),
        ('code, hint = "unpacked", "fix"', {"unpacked"}),
        ('code = "first" if condition else "second"', {"first", "second"}),
        ('result = {"code": "dict_item", "error": "cause"}', {"dict_item"}),
        ('PAIR = ("shared", "fix")\n_CODES_AND_HINTS = {1: PAIR, 2: ("inline", "fix")}', {"shared", "inline"}),
    ],
)
def test_collector_finds_each_way_to_set_a_code(source, expected_codes):
    assert collect_literal_codes([source]) == expected_codes
