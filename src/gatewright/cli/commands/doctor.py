"""`gatewright doctor`: checks the installation, the settings, the store and the models, and suggests fixes."""

import asyncio
import dataclasses
import os
import platform
import shutil
import sqlite3
import stat
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.table import Table
from rich.text import Text

from gatewright._text import pluralize
from gatewright.cli.engine_factory import open_engine
from gatewright.cli.errors import format_error
from gatewright.cli.exit_status import FAILURE, SUCCESS
from gatewright.cli.options import DbOption, JsonOption, ModelOption, parse_models
from gatewright.cli.rendering.formatting import format_status
from gatewright.cli.rendering.live_display import show_live_status
from gatewright.cli.rendering.output import make_text, print_json, print_note, print_renderable
from gatewright.cli.targets import load_graph
from gatewright.errors import GatewrightError, get_install_hint
from gatewright.graph.nodes.function import DEFAULT_ROLE
from gatewright.models.diagnostics import diagnose_model
from gatewright.models.protocol import DiagnosticResult
from gatewright.models.settings import ModelSettings, Settings, load_settings

_MODULES_BY_EXTRA = {"local": "xllamacpp", "console": "fastapi", "distributed": "temporalio", "graphviz": "pygraphviz"}
"""An extra counts as installed if its module can be found."""
_MEGABYTE = 2**20
_MIN_FREE_DISK_BYTES = 100 * _MEGABYTE
_STATUS_COLUMN_WIDTH = 8


def diagnose_setup(
    target: Annotated[str | None, Parameter(help="A graph to load and check as well.")] = None,
    /,
    *,
    call: Annotated[
        bool, Parameter(help="Send one small request to each model. Without it, nothing is downloaded or billed.")
    ] = False,
    model_specs: ModelOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> int:
    """Check the installation, the store and each configured model."""
    problem_count = 0
    with show_live_status(lambda: "Checking"):
        for subject, result in _run_checks(target, parse_models(model_specs), db, call=call):
            if not result.ok:
                problem_count += 1
            if as_json:
                print_json({"subject": subject, **dataclasses.asdict(result)})
            else:
                _print_diagnostic(subject, result)
    print_note("\n", f"{pluralize(problem_count, 'problem')}." if problem_count else "No problems.", style="bold")
    return FAILURE if problem_count else SUCCESS


def _print_diagnostic(subject: str, result: DiagnosticResult) -> None:
    description = Text.assemble(make_text(f"{subject}: ", "bold"), make_text(result.text))
    if result.fix:
        description.append_text(make_text(f"\n{result.fix}", "cyan"))
    grid = Table.grid(padding=(0, 1))
    grid.add_column(width=_STATUS_COLUMN_WIDTH)
    grid.add_column(overflow="fold")
    grid.add_row(format_status("ok" if result.ok else "problem"), description)
    print_renderable(grid)


def _run_checks(
    target: str | None, model_overrides: dict[str, str], db: str | None, *, call: bool
) -> Iterator[tuple[str, DiagnosticResult]]:
    """Yield the subject and the result of each check as it finishes."""
    versions = f"{version('gatewright')}, on Python {platform.python_version()} with SQLite {sqlite3.sqlite_version}."
    yield "Gatewright", DiagnosticResult(True, versions)
    yield "Extras", _check_extras()
    try:
        settings = load_settings()
    except GatewrightError as error:
        fix = "Correct the settings, so that the store and the models can be checked."
        yield "Settings", DiagnosticResult(False, format_error(error), fix)
        return
    yield "Settings", _describe_settings(settings)
    for result in _check_store(db or settings.store_location):
        yield "Store", result
    if target:
        yield "Graph", _check_graph(target)
    for model, roles in _group_roles_by_model(settings, model_overrides).items():
        for result in _check_model(model, call=call):
            yield f"Model for {', '.join(roles)}", result


def _check_extras() -> DiagnosticResult:
    missing_extras = [extra for extra, module in _MODULES_BY_EXTRA.items() if not find_spec(module)]
    states = [f"{extra} ({'not installed' if extra in missing_extras else 'installed'})" for extra in _MODULES_BY_EXTRA]
    fix = get_install_hint(",".join(missing_extras)) if missing_extras else None
    return DiagnosticResult(True, f"{', '.join(states)}.", fix)


def _describe_settings(settings: Settings) -> DiagnosticResult:
    path = settings.directory / "gatewright.toml"
    if path.exists():
        return DiagnosticResult(True, f"{path} is valid.")
    return DiagnosticResult(True, f"This project has no {path.name}, so the defaults apply.")


def _check_graph(target: str) -> DiagnosticResult:
    try:
        graph = load_graph(target)
        warnings = " ".join(map(str, graph.check().warnings))
    except GatewrightError as error:
        return DiagnosticResult(False, format_error(error))
    return DiagnosticResult(True, f"{graph.name} passes its checks.", warnings or None)


def _group_roles_by_model(settings: Settings, overrides: dict[str, str]) -> dict[ModelSettings | str, list[str]]:
    """Return the roles of each model. An override that names a model of `settings` uses that model's settings."""
    settings_by_name = {model_settings.model: model_settings for model_settings in settings.models.values()}
    models_by_role: dict[str, ModelSettings | str] = {DEFAULT_ROLE: "local", **settings.models}
    for role, name in overrides.items():
        models_by_role[role] = settings_by_name.get(name, name)
    roles_by_model: dict[ModelSettings | str, list[str]] = {}
    for role, model in models_by_role.items():
        roles_by_model.setdefault(model, []).append(role)
    return roles_by_model


def _check_model(model: ModelSettings | str, *, call: bool) -> list[DiagnosticResult]:
    try:
        return asyncio.run(diagnose_model(model, call=call))
    except GatewrightError as error:
        return [DiagnosticResult(False, format_error(error))]


def _check_store(location: str) -> Iterator[DiagnosticResult]:
    path = None if "://" in location else Path(location).expanduser()
    if path is None or os.path.exists(path):
        try:
            summary = _summarize_store(location)
        except GatewrightError as error:
            yield DiagnosticResult(False, format_error(error))
            return
        yield DiagnosticResult(True, summary)
    if path is not None:
        yield from _check_store_path(path)


def _summarize_store(location: str) -> str:
    with open_engine(location) as engine:
        counts, store_name = engine.counts(), engine.database.name
    runs = ", ".join(f"{count:,} {status}" for status, count in counts.runs.items()) or "no runs"
    reviews = pluralize(counts.open_reviews, "open review")
    dead_letters = pluralize(counts.open_dead_letters, "open dead letter")
    return f"{store_name} has {runs}; {reviews}, {dead_letters}."


def _check_store_path(path: Path) -> Iterator[DiagnosticResult]:
    directory = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not (directory.is_dir() and os.access(directory, os.W_OK)):
        fix = "Make it a writable directory, or name another store with --db."
        yield DiagnosticResult(False, f"{directory} is not a writable directory.", fix)
    elif not path.exists():
        yield DiagnosticResult(True, f"The first run will create {path}.")
    elif _is_readable_by_others(path):
        message = f"Other users can read {path}, which contains prompts and replies."
        yield DiagnosticResult(False, message, f"Run: chmod 600 {path}")
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < _MIN_FREE_DISK_BYTES:
        message = f"The store's disk has only {free_bytes // _MEGABYTE} MB free."
        yield DiagnosticResult(False, message, "Free some disk space, or run `gatewright runs prune`.")


def _is_readable_by_others(path: Path) -> bool:
    if os.name != "posix":
        return False
    can_read_file = path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
    can_enter_directory = path.parent.stat().st_mode & (stat.S_IXGRP | stat.S_IXOTH)
    return bool(can_read_file and can_enter_directory)
