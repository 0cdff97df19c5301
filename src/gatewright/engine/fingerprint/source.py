"""A Python source file, parsed so that comments, docstrings, formatting and its `__main__` block do not count."""

import ast
import linecache
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import CodeType

from gatewright.engine.fingerprint.references import (
    References,
    is_volatile_expression,
    iterate_code_objects,
    scan_references,
)

MUTATING_METHODS = frozenset(
    {
        *("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "register"),
        *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse"),
        *("chain", "branch", "on_failure"),
    }
)
_FUNCTION_NODE_TYPES = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITION_NODE_TYPES = (*_FUNCTION_NODE_TYPES, ast.ClassDef)
_CONSTRUCTOR_NAMES = ("__init__", "__post_init__", "model_post_init")

type FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class SourceFile:
    """The content of `path` at the time of construction. Missing or invalid source is treated as empty."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._status = self._verified_status = get_file_status(path)
        self.is_on_disk = self._status is not None
        self.modified_at = self._status[0] if self._status else 0.0
        self._references: dict[ast.AST, References] = {}
        try:
            # A notebook's cells are only in the line cache.
            content = Path(path).read_bytes() if self.is_on_disk else "".join(linecache.getlines(path))
            with warnings.catch_warnings(action="ignore"):
                self._code = compile(content, path, "exec", dont_inherit=True)
                tree = ast.parse(content)
        except OSError, SyntaxError, ValueError:
            self._code, tree = compile("", path, "exec"), ast.parse("")
        self.tree = tree
        for node in ast.walk(tree):
            if isinstance(node, (ast.Module, *_DEFINITION_NODE_TYPES)):
                statements = [statement for statement in node.body if not _is_placeholder(statement)]
                node.body = statements or [ast.Pass(lineno=1, col_offset=0)]
        self.module = ast.Module(_remove_main_blocks(tree.body), [])
        """The statements that run when the file is imported."""

    @cached_property
    def text(self) -> str:
        return ast.unparse(self.module)

    def is_modified(self) -> bool:
        return get_file_status(self.path) != self._status

    def has_code_changed(self) -> bool:
        """Return whether the file was modified in more than comments, formatting and its `__main__` block."""
        status = get_file_status(self.path)
        if status != self._verified_status:
            if SourceFile(self.path).text != self.text:
                return True
            self._verified_status = status
        return False

    def get_references(self, node: ast.Module | ast.stmt | ast.expr) -> References:
        if node not in self._references:
            statement = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.expr) else node
            module = statement if isinstance(statement, ast.Module) else ast.Module([statement], [])
            with warnings.catch_warnings(action="ignore"):
                code = compile(module, self.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            self._references[node] = scan_references(code)
        return self._references[node]

    def find_function(self, code: CodeType) -> FunctionNode | None:
        """Return the definition that `code` was compiled from, or None if this source does not compile to `code`."""
        if code not in self._code_objects:
            return None
        candidates = self._functions.get((code.co_firstlineno, code.co_name), [])
        if code.co_name == "<lambda>":
            spans = {tuple(position) for position in code.co_positions()}
            exact_matches: list[FunctionNode] = [
                node for node in candidates if isinstance(node, ast.Lambda) and _get_span(node.body) in spans
            ]
            candidates = exact_matches or candidates
        return candidates[0] if len(candidates) == 1 else None

    @cached_property
    def _code_objects(self) -> set[CodeType]:
        return set(iterate_code_objects(self._code))

    @cached_property
    def _functions(self) -> dict[tuple[int, str], list[FunctionNode]]:
        functions: dict[tuple[int, str], list[FunctionNode]] = defaultdict(list)
        for node in ast.walk(self.tree):
            if isinstance(node, _FUNCTION_NODE_TYPES):
                functions[min(part.lineno for part in (node, *node.decorator_list)), node.name].append(node)
            elif isinstance(node, ast.Lambda):
                functions[node.lineno, "<lambda>"].append(node)
        return functions

    @cached_property
    def bindings(self) -> dict[str, list[ast.stmt]]:
        """For each global name, the top-level statements that assign or mutate it. `*` has the star imports."""
        bindings: dict[str, list[ast.stmt]] = defaultdict(list)
        for statement in _iterate_simple_statements(self.module.body):
            names: set[str]
            match statement:
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    names = {name}
                case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                    names = {get_bound_name(alias) for alias in aliases}
                case ast.Expr(ast.Call(ast.Name(function))):
                    names = {name.removesuffix("[]") for name in _find_mutated_names(bindings.get(function, []))}
                case _:
                    names = {_get_root_name(target) for target in _iterate_targets(statement)}
            for name in names:
                bindings[name].append(statement)
        return dict(bindings) if self.is_on_disk else {}

    @cached_property
    def unreferenced_constants(self) -> list[ast.stmt]:
        """The assignments of upper-case names that no code in the file reads, such as `PROMPT_VERSION = 2`."""
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        read_names = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        return [
            statement
            for name, statements in self.bindings.items()
            if name.isupper() and name not in read_names
            for statement in statements
            if isinstance(statement, ast.Assign | ast.AnnAssign)
        ]

    @cached_property
    def mutated_names(self) -> frozenset[str]:
        """The names that hold state instead of a constant, because a function changes them or reads the clock for them.

        An attribute is written `.name`. The suffix `[]` marks a container that is mutated in place.
        """
        functions = [node for nodes in self._functions.values() for node in nodes]
        names = set(
            _find_mutated_names(node for node in functions if getattr(node, "name", "") not in _CONSTRUCTOR_NAMES)
        )
        for node in (node for function in functions for node in ast.walk(function)):
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and is_volatile_expression(node.value):
                names.update(map(_get_last_name, _iterate_targets(node)))
        return frozenset(names)


def get_bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def get_file_status(path: str) -> tuple[float, float, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime, status.st_ctime, status.st_size


def _get_span(node: ast.expr) -> tuple[int | None, ...]:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def _is_placeholder(statement: ast.stmt) -> bool:
    """Return whether `statement` is a docstring, `...` or `pass`."""
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


def _remove_main_blocks(statements: list[ast.stmt]) -> list[ast.stmt]:
    remaining_statements: list[ast.stmt] = []
    for statement in statements:
        if isinstance(statement, ast.If) and _requires_main(statement.test):
            remaining_statements += statement.orelse
        else:
            remaining_statements.append(statement)
    return remaining_statements


def _requires_main(condition: ast.expr) -> bool:
    if isinstance(condition, ast.BoolOp) and isinstance(condition.op, ast.And):
        return any(map(_requires_main, condition.values))
    if not (isinstance(condition, ast.Compare) and isinstance(condition.ops[0], ast.Eq | ast.In)):
        return False
    return {"__name__", "'__main__'"} <= {ast.unparse(node) for node in ast.walk(condition)}


def _iterate_simple_statements(nodes: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Yield the definitions and simple statements among `nodes`, and those in their `if`, `with` and other blocks."""
    for node in nodes:
        if not isinstance(node, _DEFINITION_NODE_TYPES) and (hasattr(node, "body") or isinstance(node, ast.Match)):
            yield from _iterate_simple_statements(ast.iter_child_nodes(node))
        elif isinstance(node, ast.stmt):
            yield node


def _iterate_targets(root: ast.AST) -> Iterator[ast.expr]:
    """Yield each expression within `root` that is assigned, deleted or has a mutating method called."""
    for node in ast.walk(root):
        match node:
            case ast.Name() | ast.Attribute() | ast.Subscript() if not isinstance(node.ctx, ast.Load):
                yield node
            case ast.Call(ast.Attribute(receiver, method)) if method in MUTATING_METHODS:
                yield ast.Subscript(receiver, node)


def _get_root_name(target: ast.expr) -> str:
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    return target.id if isinstance(target, ast.Name) else ""


def _find_mutated_names(definitions: Iterable[ast.AST]) -> Iterator[str]:
    for definition in definitions:
        nodes = list(ast.walk(definition))
        shared_names = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
        yield from shared_names
        targets = list(_iterate_targets(definition))
        local_names = {target.id for target in targets if isinstance(target, ast.Name)} - shared_names
        for target in targets:
            if not isinstance(target, ast.Name) and _get_last_name(target) not in local_names:
                suffix = "[]" if isinstance(target, ast.Subscript) else ""
                yield _get_last_name(target) + suffix


def _get_last_name(target: ast.expr) -> str:
    while isinstance(target, ast.Subscript):
        target = target.value
    return f".{target.attr}" if isinstance(target, ast.Attribute) else _get_root_name(target)
