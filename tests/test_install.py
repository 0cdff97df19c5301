"""Installation outside the checkout, from a wheel and from a git URL, with no extra and with each extra."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from tests.models.loopback import LoopbackServer

PROJECT_ROOT = Path(__file__).parent.parent
UV_EXECUTABLE = Path(sys.executable).with_name("uv")
SMALLEST_LOCAL_MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def run_command(*command, cwd=None, env=None, expected_exit_code=0):
    process = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    assert process.returncode == expected_exit_code, process.stdout + process.stderr
    return process.stdout if expected_exit_code == 0 else process.stdout + process.stderr


def build_package_url(source, directory):
    """Copy the project to `directory`, and return the URL of its wheel or of its git repository."""
    shutil.copytree(PROJECT_ROOT / "src", directory / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT_ROOT / name, directory)
    if source == "wheel":
        run_command(UV_EXECUTABLE, "build", "--wheel", cwd=directory)
        return next(directory.glob("dist/*.whl")).as_uri()
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m copy"):
        run_command("git", *command.split(), cwd=directory)
    return f"git+{directory.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_with_no_extra_and_with_each_extra(tmp_path, postgres_db, source):
    venv, project_directory = tmp_path / "venv", tmp_path / "project"
    package_url = build_package_url(source, tmp_path / "source")
    project_directory.mkdir()
    run_command(UV_EXECUTABLE, "venv", "--python", sys.executable, venv)

    def install_extra(extra):
        run_command(
            UV_EXECUTABLE, "pip", "install", "--exact", "--python", venv, f"gatewright[{extra}] @ {package_url}"
        )

    def run_cli(*arguments, **options):
        return run_command(venv / "bin/gatewright", *arguments, cwd=project_directory, **options)

    def run_triage(*arguments, **options):
        lines = run_cli("run", "triage.py", "tickets.csv", "--json", *arguments, **options).splitlines()
        return [json.loads(line)["status"] for line in lines]

    def assert_triage_runs(db):
        with LoopbackServer({"team": "billing", "order": "A-1042"}) as server:
            statuses = run_triage("--model", server.model, "--db", db, "-o", "results.xlsx", env=server.env)
        assert statuses == ["done", "waiting", "waiting"]

    install_extra("")
    run_cli("init")
    assert_triage_runs("core.db")
    assert "flowchart" in run_cli("draw", "triage.py")
    assert "[graphviz]" in run_cli("draw", "triage.py", "-o", "triage.svg", expected_exit_code=2)
    assert "[local]" in run_cli("run", "triage.py", "tickets.csv", expected_exit_code=1)
    assert "[console]" in run_cli("console", expected_exit_code=2)
    assert "[distributed]" in run_cli("runs", "list", "--db", postgres_db, expected_exit_code=2)

    install_extra("graphviz")
    run_cli("draw", "triage.py", "-o", "triage.svg")
    assert "<svg" in (project_directory / "triage.svg").read_text()

    install_extra("local")
    assert len(run_triage("--model", SMALLEST_LOCAL_MODEL, "--db", "local.db")) == 3

    install_extra("distributed")
    run_command(venv / "bin/python", "-c", "import gatewright.distributed")
    assert_triage_runs(postgres_db)

    install_extra("console")
    assert_triage_runs("console.db")
    run_cli("draw", "triage.py", "-o", "console.svg")
    assert "<svg" in (project_directory / "console.svg").read_text()
    command = [venv / "bin/gatewright", "console", "--db", "console.db", "--port", "0"]
    with subprocess.Popen(
        command, cwd=project_directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as console:
        try:
            console_url = next(match[0] for line in console.stdout if (match := re.search(r"http://\S+", line)))
            assert "triage" in build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(console_url).read().decode()
        finally:
            console.terminate()

    install_extra("tracing")
    (project_directory / "gatewright.toml").write_text("trace = true")
    assert_triage_runs("traced.db")
