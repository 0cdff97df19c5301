"""The command line words the library's errors in terms of flags."""

import ast
import re
from pathlib import Path

import pytest

import gatewright as gw
from gatewright.cli import errors
from tests.cli import reference
from tests.cli.driver import run_cli
from tests.cli.helpers import write_orders

PACKAGE_DIRECTORY = Path(gw.__file__).parent
PYTHON_SYNTAX_PATTERN = re.compile(r"=True|=False|ReadOptions|gw\.Engine|engine\.\w+\(")
CLAIM_HEADER = "subject,subject_type,relation,object,object_type"
CLAIM = "Dana,Person,works_at,Acme,Organization"


def collect_library_strings():
    """Return every string literal of the package outside `cli/`."""
    paths = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if not path.is_relative_to(PACKAGE_DIRECTORY / "cli")]
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_bytes())))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def test_every_mapped_code_exists_in_the_library():
    mapped_codes = {*errors.HINTS_BY_CODE, *errors.MESSAGES_BY_CODE, *errors.PARAMETERS_BY_CODE}
    assert mapped_codes - collect_library_strings() == set()


def test_every_flag_that_an_error_names_exists():
    commands = [command for _, _, command in reference.iterate_commands()]
    flags = {name for command in commands for argument in reference.list_arguments(command) for name in argument.names}
    text = " ".join([*errors.HINTS_BY_CODE.values(), *errors.MESSAGES_BY_CODE.values()])
    named_flags = set(re.findall(r"--[a-z][a-z-]*", text))
    for parameters in errors.PARAMETERS_BY_CODE.values():
        named_flags.update(f"--{parameter.replace('_', '-')}" for parameter in parameters)
    assert named_flags - flags == set()


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("run shop.py orders.csv --keep --again", "--keep"),
        ("run shop.py orders.csv --repeat-effects", "--corrected"),
        ("run shop.py no_amount.csv", "--map FIELD=COLUMN"),
        ("run shop.py cp1252.csv", "--encoding"),
        ("runs list --db missing.db", "--db"),
        ("runs show 99", "`gatewright runs list`"),
        ("runs cancel 99", "`gatewright runs list`"),
        ("review accept 99", "`gatewright review list`"),
        ("dead show 99", "`gatewright dead list`"),
        ("eval shop.py orders.csv", "--expect NAME=COLUMN"),
        ("eval shop.py orders.csv --scorer done --pass-rate 7", "--pass-rate"),
        ("eval shop.py orders.csv --scorer done --repeats 0", "--repeats"),
        ("calibrate shop.py:check_total orders.csv --max-false-reject 0.1", "--max-false-pass"),
        ("ladder orders.csv --pass-rate 0.5", "--corpus"),
        ("kg add ambiguous_date.csv", "--dates"),
        ("kg add unmapped_date.csv", "--map"),
        ("kg facts --history --as-of 2024", "--as-of"),
        ("kg facts --known-at never", "--known-at"),
        ("kg ask Why --max-chars 0", "--max-chars"),
    ],
)
def test_error_names_a_flag_and_no_python_parameter(shop, command, expected_text):
    write_orders("1,pen,1")
    Path("no_amount.csv").write_text("id,item\n1,pen\n")
    Path("cp1252.csv").write_bytes("id,item,amount\n1,thé,1\n".encode("cp1252"))
    Path("ambiguous_date.csv").write_text(f"{CLAIM_HEADER},start\n{CLAIM},03/04/2024\n")
    Path("unmapped_date.csv").write_text(f"{CLAIM_HEADER},Valid to\n{CLAIM},2024-03-04\n")
    run_cli("run shop.py orders.csv")
    result = run_cli(command)
    assert result.status != 0
    assert expected_text in result.err
    assert PYTHON_SYNTAX_PATTERN.findall(result.err) == []


@pytest.mark.parametrize("has_effects", [True, False])
def test_stale_results_name_repeat_effects_only_for_a_graph_with_effects(has_effects):
    message = errors.format_error(gw.StaleResults(2, "other code", has_effects=has_effects))
    assert "--keep" in message
    assert ("--repeat-effects" in message) == has_effects


def test_error_with_an_unmapped_code_keeps_its_hint():
    error = gw.UsageError("The cause.", code="unmapped_code", hint="The fix.")
    assert errors.format_error(error) == "The cause. The fix."
