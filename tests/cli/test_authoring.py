"""`init`, `check`, `draw`, `doctor`, the help and the generated reference."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.cli import reference
from tests.cli.driver import run_cli
from tests.models.loopback import BAD_KEY


def test_starter_project_passes_its_own_tests(working_directory):
    assert "`cd 'my job'`" in run_cli("init 'my job'").err
    process = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="my job", capture_output=True, text=True)
    assert "3 passed" in process.stdout


def test_init_writes_nothing_if_a_file_exists(working_directory):
    Path("tickets.csv").write_text("original")
    assert run_cli("init").status == 1
    assert [(path.name, path.read_text()) for path in working_directory.iterdir()] == [("tickets.csv", "original")]


def test_check_reports_nodes_edges_and_call_bounds(working_directory):
    (proof,) = run_cli("check email --json").lines
    assert len(proof["nodes"]) == 5
    assert len(proof["edges"]) == 8
    assert sum(edge["conditional"] for edge in proof["edges"]) == 3
    assert (proof["edges"][0]["from"], proof["edges"][0]["to"]) == ("START", "extract_points")
    assert proof["calls"]["max"] == 8
    assert "4 to 8" in run_cli("check email").out
    assert list(working_directory.iterdir()) == []


def test_check_reports_guards_warnings_and_errors(server):
    source = Path("triage.py").read_text()
    effect = "@gw.effect\ndef save(triage: gw.Accepted[Triage], tx: gw.Tx) -> None: ...\n"
    source_with_effect = source.replace("triage = gw.Graph", f"{effect}triage = gw.Graph")
    source_with_effect = source_with_effect.replace("accept=gw.END", "accept=save")
    Path("guarded.py").write_text(source_with_effect + "triage.chain(save, gw.END)\n")
    assert "save is guarded by" in run_cli("check guarded.py").out

    Path("no_feedback.py").write_text(source.replace(", rejection: gw.Rejected[Triage] | None", ""))
    assert "Warning: extract" in run_cli("check no_feedback.py").err

    Path("missing_edge.py").write_text(source_with_effect)
    result = run_cli("check missing_edge.py --json")
    assert (result.status, result.out) == (2, "")
    assert "Fix:" in result.err


def test_draw_prints_mermaid_or_writes_a_file(shop):
    assert run_cli("draw shop.py").out.startswith("flowchart")
    assert run_cli("draw shop.py -o shop.svg").status == 0
    assert "approve" in "".join(ElementTree.parse("shop.svg").getroot().itertext())
    for invalid_path in ("shop.py", "missing/shop.svg"):
        assert run_cli("draw shop.py -o", invalid_path).status == 2


def test_doctor_sends_requests_only_with_call(server):
    assert run_cli("doctor triage.py").status == 0
    assert server.requests == []
    assert not Path(".gatewright").exists()
    server.set_script(BAD_KEY)
    result = run_cli("doctor --call --json")
    assert result.status == 1
    assert [check["subject"] for check in result.lines if not check["ok"]] == ["Model for default"]


def test_doctor_reports_each_problem(server, working_directory):
    run_cli("run triage.py tickets.csv --db store.db")
    working_directory.chmod(0o755)
    Path("store.db").chmod(0o644)
    output = run_cli("doctor missing.py --db store.db --model judge=local:./missing.gguf").out
    for expected_text in ("3 done", "chmod 600 store.db", "missing.py", "Model for judge"):
        assert expected_text in output
    Path("gatewright.toml").write_text("[modles]")
    assert "'models'" in run_cli("doctor").out


def test_misspelled_command_gets_a_suggestion():
    result = run_cli("reveiw")
    assert result.status == 2
    assert "review" in result.err


def test_help_imports_neither_pydantic_nor_the_engine():
    code = "import sys; from gatewright.cli import main; main(['--help']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "resume" in words
    assert "pydantic" not in words
    assert "gatewright.engine" not in words


def test_reference_is_up_to_date():
    assert reference.PAGE_PATH.read_text("utf-8") == reference.build_page(), "Run: python -m tests.cli.reference"
