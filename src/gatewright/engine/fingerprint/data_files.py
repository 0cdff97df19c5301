"""The data files that a graph depends on: those that the project's code reads and does not write."""

import ast
import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from gatewright.engine.fingerprint.dependencies import Dependencies, Global
from gatewright.engine.fingerprint.file_access import FileAccess, FileAccessScanner
from gatewright.engine.fingerprint.modules import Namespace, get_import_identity
from gatewright.engine.fingerprint.source import get_file_status
from gatewright.engine.fingerprint.values import is_secret_name
from gatewright.graph.nodes.function import Node


class DataFile:
    """A hash of the content of `path` at the time of construction."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self._verified_status = get_file_status(self.path)
        self.digest = self._hash_content()

    def _hash_content(self) -> str | None:
        with suppress(OSError):
            if os.path.isfile(self.path):
                with open(self.path, "rb") as file:
                    return hashlib.file_digest(file, "sha256").hexdigest()[:12]
        return None

    def has_content_changed(self) -> bool:
        status = get_file_status(self.path)
        if status != self._verified_status:
            if self._hash_content() != self.digest:
                return True
            self._verified_status = status
        return False


_retained_files: dict[tuple[str, str], tuple[object, DataFile]] = {}
"""By the paths of a module and of a data file: the spec of the module, and the file when it was first seen."""


class DataFiles:
    def __init__(self, dependencies: Dependencies, nodes: Sequence[Node[..., object]]) -> None:
        self._dependencies = dependencies
        self._nodes = nodes
        modules = dependencies.list_loaded_modules()
        self._access_by_statement = {
            statement: (namespace, self._create_scanner().scan_source(statement, namespace))
            for namespace, source in modules
            for statement in source.module.body
        }
        node_access = self._scan_functions([*(node.fn for node in nodes), *dependencies.functions])
        # A file that any part of a module writes is state, such as a cache that a script saves when it ends.
        accesses = [node_access]
        for namespace, source in modules:
            accesses.append(self._create_scanner().scan_source(source.tree, namespace, include_functions=True))
        self._written_paths = {os.path.abspath(path) for access in accesses for path in access.written_paths}
        self._retained: dict[str, DataFile] = {}
        for namespace, access in self._access_by_statement.values():
            self._retain_files([*access.read_paths, *access.cache_owners], namespace)
        for path, namespace in node_access.cache_owners.items():
            if "__file__" in namespace:  # A notebook replaces its cache by running a cell again.
                self._retain_files([path], namespace)

    def _create_scanner(self) -> FileAccessScanner:
        return FileAccessScanner(self._dependencies.load_source)

    def _scan_functions(self, functions: Iterable[object]) -> FileAccess:
        scanner = self._create_scanner()
        for function in functions:
            scanner.scan_call(function)
        return scanner.access

    def _select_inputs(self, paths: Iterable[str]) -> list[str]:
        return sorted(
            path for path in paths if os.path.isfile(path) and os.path.abspath(path) not in self._written_paths
        )

    def _retain_files(self, paths: Iterable[str], namespace: Namespace) -> None:
        spec = get_import_identity(namespace)
        for path in self._select_inputs(paths):
            key = (namespace["__file__"], os.path.abspath(path))
            if path not in self._retained:
                if key not in _retained_files or _retained_files[key][0] is not spec:
                    _retained_files[key] = spec, DataFile(path)
                self._retained[path] = _retained_files[key][1]

    @property
    def retained_files(self) -> list[DataFile]:
        """The files whose content this process retains, because a module read them at import or a cache holds them."""
        return list(self._retained.values())

    def hash_files(self, unhashed_globals: Iterable[Global], *, include_prompts: bool) -> dict[str, str]:
        """Return a hash by name for each file whose edits the other checks do not detect.

        Those are the files that nodes read while they run, and the files that `unhashed_globals` were read from.
        """
        nodes = [
            node for node in self._nodes if node.kind != "effect" and (include_prompts or not node.request_template)
        ]
        access = self._scan_functions(node.fn for node in nodes)
        files = {path: DataFile(path) for path in self._select_inputs(access.read_paths)}
        for file in files.values():
            self._dependencies.snapshot.watch_file(file.has_content_changed)
        retained_paths = set(access.cache_owners)
        for variable in unhashed_globals:
            for statement, (namespace, statement_access) in self._access_by_statement.items():
                paths = {*statement_access.read_paths, *statement_access.cache_owners}
                if paths and namespace is variable.namespace and _defines_global(statement, variable):
                    retained_paths |= paths
        files |= {path: self._retained[path] for path in retained_paths if path in self._retained}
        digests: dict[str, list[str]] = {}
        for path, file in files.items():
            # The directory is omitted, because it differs between copies of one project.
            if file.digest and not is_secret_name(Path(path).stem):
                digests.setdefault(f"the file {Path(path).name}", []).append(file.digest)
        return {name: " ".join(sorted(set(values))) for name, values in sorted(digests.items())}


def _defines_global(statement: ast.stmt, variable: Global) -> bool:
    """Return whether `statement` assigns `variable`, or calls a method of it as `config.read("rules.ini")` does."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(variable.name)))):
            return True
    return any(node in variable.statements for node in ast.walk(statement))
