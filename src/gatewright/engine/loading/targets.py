"""Imports a target, and finds the target of a graph."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from gatewright._text import format_exception
from gatewright.engine.loading.script_guard import forbid_runs, require_guard
from gatewright.errors import GatewrightError, UsageError
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.store.project import find_project_directory
lazy from gatewright.engine.fingerprint.modules import find_graph_variable, find_module_files, is_project_file

_TARGET_HINT = "A target is file.py:name or module:name."


def find_target(graph: Graph[Any, Any]) -> str | None:
    """Return the target that loads `graph`, or None if no file holds it, as in a notebook."""
    variable = find_graph_variable(graph)
    if variable is None:
        return None
    namespace, name = variable
    spec = namespace.get("__spec__")
    if spec and ("." in spec.name or spec.submodule_search_locations):  # It belongs to a package.
        return f"{spec.name}:{name}"
    return f"{Path(namespace['__file__']).resolve()}:{name}"


def _import_target(target: str) -> tuple[ModuleType, str, str]:
    """Return the module of `target`, the part of `target` that names the module, and the variable's name or ""."""
    location, _, name = target.rpartition(":")
    if not location or not name.isidentifier():
        location, name = target, ""
    try:
        with forbid_runs(location):
            module = _load_file(Path(location)) if location.endswith(".py") else _load_module(location)
        has_no_candidate = not (name or any(isinstance(value, Graph) for value in vars(module).values()))
        for key in [key for key in vars(module) if has_no_candidate or key == name]:
            vars(module)[key] = getattr(module, key)  # It may be a lazy import.
        return module, location, name
    except GatewrightError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"Loading {location} failed: {format_exception(error)}", code="target_import_failed"
        ) from error


def load_object(target: str) -> Any:
    module, location, name = _import_target(target)
    if name not in vars(module):
        similar_names = get_close_matches(name, vars(module), 1)
        raise UsageError(
            f"{location} has nothing called {name!r}.",
            code="target_not_found",
            hint=f"Name it as {location}:{similar_names[0] if similar_names else 'NAME'}.",
        )
    return vars(module)[name]


def load_node(target: str) -> BaseNode:
    """Return the node or graph that `target` names. The name is optional for a module with exactly one graph."""
    module, location, name = _import_target(target)
    nodes = {key: value for key, value in vars(module).items() if isinstance(value, BaseNode)}
    if name in nodes:
        return nodes[name]
    graph_names = [key for key, value in nodes.items() if isinstance(value, Graph)]
    if not name and len(graph_names) == 1:
        return nodes[graph_names[0]]
    choices = " or ".join(f"{location}:{key}" for key in get_close_matches(name, nodes, 1) or graph_names)
    hint = f"Try {choices}." if choices else "Define a gw.Graph at its top level."
    if name:
        raise UsageError(f"{location} has no graph or node called {name}.", code="target_not_found", hint=hint)
    raise UsageError(f"Say which graph of {location} to use.", code="target_ambiguous", hint=hint)


def load_graph(target: str) -> Graph[Any, Any]:
    node = load_node(target)
    if not isinstance(node, Graph):
        raise UsageError(f"{target} is a single node.", code="not_a_graph", hint="Name a gw.Graph.")
    return node


def add_import_directories(directories: Iterable[Path]) -> None:
    """Append to `sys.path`, so that a project's file called email.py hides no installed module."""
    sys.path.extend(path for path in map(str, directories) if path not in sys.path)


def _load_module(name: str) -> ModuleType:
    add_import_directories([Path.cwd(), find_project_directory(Path.cwd())])
    if name not in sys.modules:
        for path in find_module_files(name, str(Path.cwd() / name)):
            if is_project_file(path):
                require_guard(path)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"There is no module {name}.", code="target_not_found", hint=_TARGET_HINT) from None


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UsageError(f"There is no file {path}.", code="target_not_found", hint=_TARGET_HINT)
    path = path.resolve()
    # Loaded twice, a file would define each of its types twice.
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and file.endswith(path.name) and Path(file).resolve() == path:
            return module
    require_guard(str(path))
    add_import_directories([path.parent])
    # Under another name if necessary, so that a file called email.py hides nothing.
    name = path.stem.replace(".", "_")
    existing_spec = None if name in sys.modules else importlib.util.find_spec(name)
    if name in sys.modules or (existing_spec and existing_spec.origin != str(path)):
        name = f"_gatewright_target_{len(sys.modules)}_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # From the source, since cached bytecode misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
