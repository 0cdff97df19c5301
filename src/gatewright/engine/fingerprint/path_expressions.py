"""Evaluation of an expression that names a file, without running any of the project's code."""

import ast
import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

UNKNOWN = object()
"""The value of an expression that depends on a run, or that cannot be evaluated without running code."""

_PATH_FUNCTIONS: tuple[object, ...] = (
    *(Path, PurePath, Path.cwd, str, os.fspath, os.getcwd, os.getenv, os.environ.get),
    *(os.path.join, os.path.dirname, os.path.abspath, os.path.realpath, os.path.expanduser),
)
_PATH_METHODS = frozenset({"resolve", "absolute", "expanduser", "joinpath", "with_name", "with_suffix"})


def evaluate_expression(expression: ast.expr, variables: Mapping[str, object]) -> object:
    """Return the value of a literal, a variable, an attribute or a path that is built from those; else `UNKNOWN`."""
    with suppress(TypeError, ValueError, IndexError, OSError, RuntimeError):
        return _evaluate(expression, variables)
    return UNKNOWN


def _evaluate(expression: ast.expr, variables: Mapping[str, object]) -> object:
    match expression:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return variables.get(name, UNKNOWN)
        case ast.Attribute(owner, name):
            return _get_attribute(_evaluate(owner, variables), name)
        case ast.BinOp(left, ast.Div(), right):
            return Path(_evaluate_path(left, variables), _evaluate_path(right, variables))
        case ast.BinOp(left, ast.Add(), right):
            return _evaluate_path(left, variables) + _evaluate_path(right, variables)
        case ast.JoinedStr(parts):
            return "".join(_evaluate_path(part, variables) for part in parts)
        case ast.FormattedValue(part):
            return _evaluate_path(part, variables)
        case ast.Subscript(ast.Attribute(owner, "parents"), ast.Constant(int(index))):
            return Path(_evaluate_path(owner, variables)).parents[index]
        case ast.Subscript(owner, ast.Constant(str(key))):
            mapping: Any = _evaluate(owner, variables)
            return mapping.get(key, UNKNOWN) if type(mapping) is dict or mapping is os.environ else UNKNOWN
        case ast.Call(ast.Attribute(owner, name), arguments) if name in _PATH_METHODS:
            method = getattr(Path(_evaluate_path(owner, variables)), name)
            return method(*(_evaluate_path(argument, variables) for argument in arguments))
        case ast.Call(callee, arguments):
            function: Any = _evaluate(callee, variables)
            if type(function) in (type, FunctionType, BuiltinFunctionType, MethodType) and function in _PATH_FUNCTIONS:
                return function(*(_evaluate_path(argument, variables) for argument in arguments))
    return UNKNOWN


def _evaluate_path(expression: ast.expr, variables: Mapping[str, object]) -> str:
    if (path := format_path(_evaluate(expression, variables))) is None:
        raise TypeError
    return path


def format_path(value: object) -> str | None:
    """Return `value` as text if it is a string or a path. `isinstance` would run the code of a proxy object."""
    return str(value) if issubclass(type(value), str | PurePath) else None


def _get_attribute(owner: object, name: str) -> object:
    if owner is UNKNOWN:
        return UNKNOWN
    if issubclass(type(owner), PurePath) and name == "parent":
        return Path(str(owner)).parent
    value = inspect.getattr_static(owner, name, UNKNOWN)
    if type(value) in (staticmethod, classmethod):
        return value.__get__(None, owner if issubclass(type(owner), type) else type(owner))
    is_method = type(value) is FunctionType and not issubclass(type(owner), type | ModuleType)
    return MethodType(value, owner) if is_method else value
