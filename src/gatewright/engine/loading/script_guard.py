"""Refusing to load a script that would repeat its work, because that work is not under a `__main__` guard."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gatewright.errors import UsageError
lazy from gatewright.engine.fingerprint.source import SourceFile

_ENGINE_ACTIONS = frozenset(
    {
        *("run", "arun", "run_many", "arun_many", "stream", "submit", "submit_many", "events", "aevents", "watch"),
        *("resume", "aresume", "redrive", "aredrive", "requeue", "fork", "accept", "reject", "dismiss", "prune"),
    }
)
_EVALUATIONS = frozenset({"evaluate", "ladder", "calibrate"})
_loading_target: ContextVar[str | None] = ContextVar("loading_target", default=None)


@contextmanager
def forbid_runs(target: str) -> Iterator[None]:
    """While `target` loads, make `require_not_loading` raise. This catches what `require_guard` cannot see."""
    token = _loading_target.set(target)
    try:
        yield
    finally:
        _loading_target.reset(token)


def require_not_loading() -> None:
    if target := _loading_target.get():
        raise _build_error(target)


def require_guard(path: str) -> None:
    """Raise `UsageError`, before any of the file runs, if its top level makes an engine and gives it work."""
    source = SourceFile(path)
    calls = list(_iterate_top_level_calls(source))
    if not any(_get_called_name(call) == "Engine" for call in calls):
        return
    for call in calls:
        receiver = ast.unparse(call.func).partition(".")[0]
        is_module_function = any(isinstance(statement, ast.Import) for statement in source.bindings.get(receiver, []))
        is_method = isinstance(call.func, ast.Attribute) and not is_module_function
        if _get_called_name(call) in (_ENGINE_ACTIONS | _EVALUATIONS if is_method else _EVALUATIONS):
            raise _build_error(f"{path}:{call.lineno}")


def _iterate_top_level_calls(source: SourceFile) -> Iterator[ast.Call]:
    """Yield the calls at the top level of `source`, and those in the functions of the file that they call."""
    pending: list[ast.AST] = [source.module]
    entered: set[ast.stmt] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Call):
            yield node
            for definition in source.bindings.get(ast.unparse(node.func), []):
                if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef) and definition not in entered:
                    entered.add(definition)
                    pending += definition.body
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _get_called_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def _build_error(location: str) -> UsageError:
    return UsageError(
        f"{location} gives an engine work at its top level, and loading it would repeat that work.",
        code="unguarded_script",
        hint='Put that part of the script under `if __name__ == "__main__":`.',
    )
