"""Resolution of the global names and the imports that the project's code refers to."""

import ast
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from types import FunctionType, LazyImportType, ModuleType
from typing import NamedTuple

from gatewright.engine.fingerprint import modules
from gatewright.engine.fingerprint.modules import Namespace
from gatewright.engine.fingerprint.references import AttributePath, References, is_volatile_module, join_module_name
from gatewright.engine.fingerprint.snapshot import Snapshot
from gatewright.engine.fingerprint.source import SourceFile, get_bound_name

type _GlobalKey = tuple[int, str]
"""The id of a module's globals, and a name in them."""


class Stability(Enum):
    STABLE = auto()
    UNORDERED = auto()
    """The value is computed from a set, as `", ".join(LABELS)` is."""
    VOLATILE = auto()
    """The value is computed from the clock or a random source."""


class Global(NamedTuple):
    namespace: Namespace
    name: str
    statements: list[ast.stmt]
    """The top-level statements that assign or mutate it."""


class Dependencies:
    """The code and globals reached so far. `project_packages` names installed packages that count as project code."""

    def __init__(self, project_packages: frozenset[str | None]) -> None:
        self.parts: set[str] = set()
        """The normalized text of each function, statement and module that was reached."""
        self.mutated_names: set[str] = set()
        self.functions: list[FunctionType] = []
        self.is_volatile = False
        self.builds_set = False
        self.snapshot = Snapshot()
        self.sources: dict[str, SourceFile | None] = {}
        self._project_packages = project_packages
        self._pending: list[tuple[Namespace, AttributePath, _GlobalKey | None]] = []
        self._globals: dict[_GlobalKey, Global] = {}
        self._dependents: dict[_GlobalKey, set[_GlobalKey]] = defaultdict(set)
        self._volatile_keys: set[_GlobalKey] = set()
        self._set_keys: set[_GlobalKey] = set()
        self._namespaces: dict[str | None, Namespace] = {}
        self._added_files: set[str] = set()

    @cached_property
    def _loaded_modules(self) -> dict[str, Namespace]:
        return modules.index_loaded_modules()

    def load_source(self, path: str) -> SourceFile | None:
        """Return the parsed source of `path`, or None if it is not one of the project's files."""
        if path not in self.sources:
            self.sources[path] = None
            if modules.is_project_file(path, self._project_packages):
                namespace = self._loaded_modules.get(os.path.abspath(path))
                self.sources[path] = source = modules.get_loaded_source(path, namespace)
                self.snapshot.watch_global(namespace or {}, "__spec__")  # A reload replaces `__spec__`.
                self.mutated_names |= source.mutated_names
        return self.sources[path]

    def _load_module_source(self, namespace: Namespace) -> SourceFile | None:
        path = namespace.get("__file__")
        return self.load_source(path) if isinstance(path, str) else None

    def list_loaded_modules(self) -> list[tuple[Namespace, SourceFile]]:
        """Return the globals and the source of each imported module of the project that was reached."""
        return [
            (namespace, source)
            for path, source in self.sources.items()
            if source and (namespace := self._loaded_modules.get(os.path.abspath(path)))
        ]

    def get_class_namespace(self, cls: type) -> Namespace:
        """Return the globals of the module of `cls`. One that was run from its path may not be in `sys.modules`."""
        return self._namespaces.get(cls.__module__) or getattr(sys.modules.get(cls.__module__), "__dict__", {})

    def is_project_class(self, cls: type) -> bool:
        path = self.get_class_namespace(cls).get("__file__")
        if path is None:  # A built-in module, or a notebook.
            return cls.__module__.partition(".")[0] not in sys.stdlib_module_names
        return modules.is_project_file(path, self._project_packages)

    def add_definition(self, namespace: Namespace, qualified_name: str) -> bool:
        """Add the top-level statement that defines `qualified_name`. Return False if the source has none."""
        source, name = self._load_module_source(namespace), qualified_name.partition(".")[0]
        if is_top_level := source is not None and name in source.bindings and "<locals>" not in qualified_name:
            self._pending.append((namespace, (name,), None))
        return is_top_level

    def add_references(
        self, references: References, namespace: Namespace, path: str, dependent: _GlobalKey | None = None
    ) -> None:
        self._namespaces.setdefault(namespace.get("__name__"), namespace)
        self._pending += [(namespace, attribute_path, dependent) for attribute_path in sorted(references.paths)]
        self._add_imports(references, path)
        if references.is_volatile and dependent:
            self._volatile_keys.add(dependent)
        if references.builds_set and dependent:
            self._set_keys.add(dependent)

    def add_module(self, module: ModuleType) -> None:
        if isinstance(path := vars(module).get("__file__"), str):
            self._add_files([path])

    def _add_imports(self, references: References, importer_path: str) -> None:
        self.is_volatile |= references.is_volatile
        self.builds_set |= references.builds_set
        self._add_files(
            [path for name in references.modules for path in modules.find_module_files(name, importer_path)]
        )

    def _add_files(self, paths: list[str]) -> None:
        """Add whole modules by their source alone, so that the result is the same before and after their import."""
        while paths:
            path = paths.pop()
            if path not in self._added_files and (source := self.load_source(path)):
                self._added_files.add(path)
                self.parts.add(source.text)
                references = source.get_references(source.module)
                self.is_volatile |= references.is_volatile
                self.builds_set |= references.builds_set
                for name in references.modules:
                    paths += modules.find_module_files(name, path)

    def iterate_new_values(self) -> Iterator[object]:
        """Follow each pending reference, including those added meanwhile, and yield each global's value once."""
        while self._pending:
            namespace, (name, *attributes), dependent = self._pending.pop()
            key, value = (id(namespace), name), namespace.get(name)
            if dependent:
                self._dependents[key].add(dependent)
            source = self._load_module_source(namespace)
            if name.startswith("__") or (source and self._add_lazy_imports(source, name)):
                continue
            if type(value) is ModuleType and attributes:
                members = vars(value)
                if self._load_module_source(members) or ("__path__" in members and not members.get("__file__")):
                    self._pending.append((members, tuple(attributes), dependent))
                    continue
            if key not in self._globals and type(value) is not LazyImportType:
                statements = (source.bindings.get(name) or source.bindings.get("*", [])) if source else []
                self._globals[key] = Global(namespace, name, statements)
                for statement in statements:
                    assert source is not None
                    self._add_statement(source, namespace, name, statement)
                yield value

    def _add_lazy_imports(self, source: SourceFile, name: str) -> bool:
        lazy_imports = [statement for statement in source.bindings.get(name, []) if getattr(statement, "is_lazy", 0)]
        for statement in lazy_imports:
            self._add_imports(source.get_references(statement), source.path)
        return bool(lazy_imports)

    def _add_statement(self, source: SourceFile, namespace: Namespace, name: str, statement: ast.stmt) -> None:
        key = (id(namespace), name)
        if isinstance(statement, ast.Import):
            self.parts.update(f"{name} {alias.name}" for alias in statement.names if get_bound_name(alias) == name)
        elif isinstance(statement, ast.ImportFrom):
            module_name = "." * statement.level + (statement.module or "")
            for alias in statement.names:
                if get_bound_name(alias) in (name, "*"):
                    self._add_imported_name(source, module_name, alias, key)
        else:
            self.parts.add(ast.unparse(statement))
            self.add_references(source.get_references(statement), namespace, source.path, key)

    def _add_imported_name(self, importer: SourceFile, module_name: str, alias: ast.alias, key: _GlobalKey) -> None:
        paths = list(modules.find_module_files(module_name, importer.path))
        origin = self._loaded_modules.get(os.path.abspath(paths[-1])) if paths else None
        if origin is not None and self._load_module_source(origin):
            member = key[1] if alias.name == "*" else alias.name
            if type(origin.get(member)) is not ModuleType:
                self._pending.append((origin, (member,), key))
        elif alias.name != "*":
            self.parts.add(f"{key[1]} {join_module_name(module_name, alias.name)}")
            if is_volatile_module(module_name) or is_volatile_module(alias.name):
                self.is_volatile = True
                self._volatile_keys.add(key)

    def list_globals(self) -> list[tuple[Global, Stability]]:
        """Return each global that was reached, and how much of its value is the same in every process."""
        stabilities = dict.fromkeys(self._find_dependents(self._set_keys), Stability.UNORDERED)
        stabilities |= dict.fromkeys(self._find_dependents(self._volatile_keys), Stability.VOLATILE)
        return [(variable, stabilities.get(key, Stability.STABLE)) for key, variable in self._globals.items()]

    def _find_dependents(self, roots: set[_GlobalKey]) -> set[_GlobalKey]:
        """Return `roots` and every global that is computed from one of them."""
        keys, pending = set(roots), list(roots)
        while pending:
            dependents = self._dependents[pending.pop()] - keys
            keys |= dependents
            pending += dependents
        return keys
