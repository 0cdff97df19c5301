"""`gatewright init`: creates the starter project."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from gatewright.cli.rendering.output import print_note
from gatewright.cli.rendering.tables import print_fields
from gatewright.errors import Refused

_SETTINGS_FILE = "gatewright.toml"
_DESCRIPTIONS_BY_FILE = {
    "triage.py": "the graph: a model call, a gate in code, a retry loop and a review",
    "tickets.csv": "sample inputs",
    "test_triage.py": "tests, which need no model",
    _SETTINGS_FILE: "the model settings",
}
_NEXT_COMMANDS = ("gatewright check triage.py", "pytest", "gatewright run triage.py tickets.csv -o results.csv")


def create_project(
    directory: Annotated[Path, Parameter(help="The project directory. Defaults to the current directory.")] = Path(), /
) -> None:
    """Create a starter graph with sample inputs and tests. No existing file is replaced."""
    descriptions = dict(_DESCRIPTIONS_BY_FILE)
    if (directory / _SETTINGS_FILE).exists():
        del descriptions[_SETTINGS_FILE]  # The starter graph works with any settings.
    for name in descriptions:
        if (directory / name).exists():
            raise Refused(
                f"{directory / name} exists, so nothing was written.",
                code="starter_file_exists",
                hint="Name a new directory: `gatewright init NAME`",
            )
    directory.mkdir(parents=True, exist_ok=True)
    templates = files("gatewright.cli") / "starter_files"
    for name in descriptions:
        with (directory / name).open("xb") as file:
            file.write((templates / f"{name}.in").read_bytes())
    print_fields((str(directory / name), description) for name, description in descriptions.items())
    commands = list(_NEXT_COMMANDS)
    if directory.resolve() != Path.cwd():
        commands.insert(0, f"cd {shlex.quote(str(directory))}")
    print_note("\nNext:", *(f"\n  `{command}`" for command in commands))
