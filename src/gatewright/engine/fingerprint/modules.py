"""Lookup of the project's own modules, and of the source that this process loaded for each."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from gatewright.engine.fingerprint.source import SourceFile
from gatewright.graph.definition import GraphDefinition

type Namespace = Mapping[str, Any]
"""The globals of a module."""

_GATEWRIGHT_PATH_PREFIX = f"{Path(__file__).parents[2]}{os.sep}"
_STANDARD_LIBRARY_PATH_PREFIXES = (f"{sysconfig.get_path('stdlib')}{os.sep}", "<frozen")
_PACKAGE_DIRECTORIES = ("site-packages", "dist-packages")
_loaded_sources: dict[str, tuple[object, SourceFile]] = {}
"""By path: the spec of the module, which each import or reload replaces, and the source when it was first seen."""


def find_graph_variable(graph: GraphDefinition) -> tuple[dict[str, Any], str] | None:
    """Return the globals of the file that holds `graph` at its top level, and the name of that variable."""
    for namespace in graph.defining_globals:
        name = next((name for name, value in list(namespace.items()) if value is graph), None)
        if name and namespace.get("__file__"):
            return namespace, name
    return None


def is_gatewright_file(path: str) -> bool:
    return path.startswith(_GATEWRIGHT_PATH_PREFIX)


def get_installed_package(path: str) -> str | None:
    """Return the name of the top-level entry of `site-packages` that contains `path`, if one does."""
    parts = PurePath(path).parts
    return next((parts[index + 1] for index, part in enumerate(parts[:-1]) if part in _PACKAGE_DIRECTORIES), None)


def is_project_file(path: str, project_packages: frozenset[str | None] = frozenset()) -> bool:
    """Return False for Gatewright, the standard library and each installed package outside `project_packages`."""
    if is_gatewright_file(path):
        return False
    package = get_installed_package(path)
    return package in project_packages if package else not path.startswith(_STANDARD_LIBRARY_PATH_PREFIXES)


def get_import_identity(namespace: Namespace) -> object:
    """Return an object that each import or reload of the module replaces."""
    return namespace.get("__spec__") or namespace.get("__loader__") or namespace


def get_loaded_source(path: str, namespace: Namespace | None) -> SourceFile:
    """Return the source of `path` as this process first saw it for the module whose globals are `namespace`.

    With no `namespace` the module is not imported yet, so the current content is what an import would run.
    """
    if not os.path.isfile(path) and path not in _loaded_sources:
        return SourceFile(path)
    path = os.path.realpath(path)
    spec = None if namespace is None else get_import_identity(namespace)
    cached_spec, source = _loaded_sources.get(path, (None, None))
    is_same_import = spec is not None and (cached_spec is None or cached_spec is spec)
    if source is None or (not is_same_import and source.is_modified()):
        source = SourceFile(path)
    _loaded_sources[path] = spec, source
    return source


def find_module_files(name: str, importer_path: str) -> Iterator[str]:
    """Yield the path of each source file that `import name` in `importer_path` runs, importing nothing.

    `name` may be relative, and its last part may be an attribute instead of a module.
    """
    directory = Path(importer_path).parent
    level = len(name) - len(name.lstrip("."))
    parts = name[level:].split(".") if name[level:] else []
    if level:
        directories = [directory.joinpath(*[os.pardir] * (level - 1)).resolve()]
        parts = parts or ["__init__"]
    else:
        directories = _find_parent_directories(parts[0]) or [directory]
    for part in parts:
        candidates = [parent / file for parent in directories for file in (f"{part}/__init__.py", f"{part}.py")]
        if path := next(filter(os.path.isfile, candidates), None):
            yield str(path)
        directories = [parent / part for parent in directories]


def _find_parent_directories(top_level_name: str) -> list[Path]:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(top_level_name):
            return [Path(path).parent for path in spec.submodule_search_locations or [spec.origin or os.curdir]]
    return []


def index_loaded_modules() -> dict[str, Namespace]:
    """Return the globals of each imported module by the path of its file."""
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    return {
        os.path.abspath(path): namespace
        for namespace in namespaces
        if isinstance(path := namespace.get("__file__"), str)
    }


def is_gatewright_module(name: str) -> bool:
    return name.partition(".")[0] == "gatewright"
