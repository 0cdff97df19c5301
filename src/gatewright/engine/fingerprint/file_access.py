"""Static detection of the data files that the project's code reads and writes."""

import ast
import inspect
import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType
from typing import Any, cast

from gatewright.engine.fingerprint import functions
from gatewright.engine.fingerprint.modules import Namespace
from gatewright.engine.fingerprint.path_expressions import UNKNOWN, evaluate_expression, format_path
from gatewright.engine.fingerprint.source import SourceFile

MAX_CALL_DEPTH = 8
_READING_PREFIXES = ("read", "load", "parse")
_WRITING_PREFIXES = ("write", "save", "dump", "to_", "touch", "unlink", "remove", "replace", "rename")


@dataclass
class FileAccess:
    """The paths that code reads and writes. A relative path in the source stays relative."""

    read_paths: set[str] = field(default_factory=set)
    cache_owners: dict[str, Namespace] = field(default_factory=dict)
    """For each path that is read under `functools.cache` or into a global, the globals of that function."""
    written_paths: set[str] = field(default_factory=set)


class FileAccessScanner:
    """Follows calls into the project's functions, with the arguments that are known before a run."""

    def __init__(self, load_source: Callable[[str], SourceFile | None]) -> None:
        self.access = FileAccess()
        self._load_source = load_source
        self._scanned_calls: set[object] = set()
        self._depth = 0
        self._cache_owner: Namespace | None = None

    def scan_source(self, root: ast.AST, namespace: Namespace, *, include_functions: bool = False) -> FileAccess:
        """Scan what `root` runs at import, and with `include_functions` also the functions that it only defines."""
        self._scan_node(root, ChainMap({}, cast(dict[str, object], namespace)), include_functions=include_functions)
        return self.access

    def scan_call(
        self, callee: Any, arguments: Sequence[object] = (), keywords: Mapping[str, object] | None = None
    ) -> bool:
        """Scan a call of `callee`, and return whether `callee` is the project's own code."""
        callee_type, keywords = type(callee), keywords or {}
        if callee_type is partial:
            return self.scan_call(callee.func, [*callee.args, *arguments], {**callee.keywords, **keywords})
        if callee_type is MethodType:
            return self.scan_call(callee.__func__, [callee.__self__, *arguments], keywords)
        if type(wrapped := inspect.getattr_static(callee, "__wrapped__", None)) is FunctionType:
            with self._set_cache_owner(
                wrapped.__globals__ if hasattr(callee_type, "cache_info") else self._cache_owner
            ):
                return self.scan_call(wrapped, arguments, keywords)
        if callee_type is not FunctionType:
            owner, name, instance = (
                (callee, "__init__", UNKNOWN) if issubclass(callee_type, type) else (callee_type, "__call__", callee)
            )
            method = inspect.getattr_static(owner, name, None)
            return type(method) is FunctionType and self.scan_call(method, [instance, *arguments], keywords)
        return self._scan_function(callee, arguments, keywords)

    @contextmanager
    def _set_cache_owner(self, cache_owner: Namespace | None) -> Iterator[None]:
        outer_owner, self._cache_owner = self._cache_owner, cache_owner
        try:
            yield
        finally:
            self._cache_owner = outer_owner

    def _scan_function(
        self, function: FunctionType, arguments: Sequence[object], keywords: Mapping[str, object]
    ) -> bool:
        code = function.__code__
        source = self._load_source(code.co_filename)
        if not (definition := source and source.find_function(code)):
            return False
        variables = dict.fromkeys((*code.co_varnames, *code.co_cellvars), UNKNOWN)
        variables.update([*functions.iterate_closure(function), *functions.iterate_defaults(function)])
        variables.update(zip(code.co_varnames[: code.co_argcount], arguments, strict=False), **keywords)
        key = (function, id(self._cache_owner), *(format_path(value) or id(value) for value in variables.values()))
        if key not in self._scanned_calls and self._depth < MAX_CALL_DEPTH:
            self._scanned_calls.add(key)
            self._depth += 1
            scope = ChainMap(variables, function.__globals__)
            for node in definition.body if isinstance(definition.body, list) else [definition.body]:
                self._scan_node(node, scope, include_functions=True)
            self._depth -= 1
        return True

    def _scan_node(self, root: ast.AST, variables: ChainMap[str, object], *, include_functions: bool) -> None:
        for node in _iterate_nodes(root, include_functions=include_functions):
            match node:
                case ast.Assign([ast.Name(name)], value) if self._depth and name not in variables.maps[0]:
                    with self._set_cache_owner(variables.maps[-1]):  # A function assigns a global.
                        self._scan_node(value, variables, include_functions=include_functions)
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    if (result := evaluate_expression(value, variables)) is not UNKNOWN or name in variables.maps[0]:
                        variables[name] = result
                case ast.Call():
                    self._scan_call_expression(node, variables)

    def _scan_call_expression(self, call: ast.Call, variables: Mapping[str, object]) -> None:
        arguments = [evaluate_expression(argument, variables) for argument in call.args]
        keywords = {
            keyword.arg: evaluate_expression(keyword.value, variables) for keyword in call.keywords if keyword.arg
        }
        if self.scan_call(evaluate_expression(call.func, variables), arguments, keywords):
            return
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if isinstance(call.func, ast.Attribute):
            receiver = evaluate_expression(call.func.value, variables)
            if format_path(receiver) and not issubclass(type(receiver), str):
                arguments.insert(0, receiver)
        if not arguments or not (path := format_path(arguments[0])):
            return
        if name == "open":
            mode = format_path(arguments[1] if len(arguments) > 1 else keywords.get("mode", "r"))
            name = "read" if mode and set(mode) <= set("rbt") else "write"
        if name.startswith(_WRITING_PREFIXES):
            self.access.written_paths.update(filter(None, map(format_path, arguments[:2])))
        elif name.startswith(_READING_PREFIXES) and self._cache_owner:
            self.access.cache_owners[os.path.normpath(path)] = self._cache_owner
        elif name.startswith(_READING_PREFIXES):
            self.access.read_paths.add(os.path.normpath(path))


def _iterate_nodes(root: ast.AST, *, include_functions: bool) -> Iterator[ast.AST]:
    """Yield the nodes of `root` in source order. Function bodies are skipped unless `include_functions` is set."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        children = list(ast.iter_child_nodes(node))
        if not include_functions and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            children = [*getattr(node, "decorator_list", ()), node.args]
        pending += reversed(children)
