"""Introspection of a function's closure, defaults and bytecode."""

import dis
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from types import CodeType, FunctionType

from gatewright.engine.fingerprint.references import iterate_code_objects
from gatewright.engine.fingerprint.source import MUTATING_METHODS


def iterate_closure(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable has no value yet.
            yield name, cell.cell_contents


def list_closure_by_first_use(function: FunctionType) -> list[object]:
    """Return the closure values of `function` in the order in which its source first refers to them.

    `co_freevars` is alphabetical, so its order changes when a variable is renamed.
    """
    uses = [
        ((instruction.positions.lineno or 0, instruction.positions.col_offset or 0), instruction.argval)
        for code in iterate_code_objects(function.__code__)
        for instruction in dis.get_instructions(code)
        if instruction.opname.endswith("_DEREF") and instruction.positions
    ]
    values = dict(iterate_closure(function))
    names = dict.fromkeys(name for _, name in sorted(uses, key=itemgetter(0)))
    return [values[name] for name in names if name in values]


def iterate_defaults(function: FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    yield from zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def iterate_bytecode_parts(code: CodeType) -> Iterator[str]:
    """Yield text that identifies `code`, for a function whose source is not available."""
    yield code.co_code.hex() + " ".join(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_bytecode_parts(constant)
        else:
            yield repr(sorted(constant, key=repr) if isinstance(constant, frozenset) else constant)


def infer_mutated_names(code: CodeType) -> set[str]:
    """Approximate `SourceFile.mutated_names`: code that mutates a container counts as mutating every name in it."""
    names: set[str] = set()
    for nested_code in iterate_code_objects(code):
        instructions = list(dis.get_instructions(nested_code))
        names.update(
            instruction.argval for instruction in instructions if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF")
        )
        if code.co_name != "__init__":
            names.update(f".{instruction.argval}" for instruction in instructions if instruction.opname == "STORE_ATTR")
        assigns_item = any(instruction.opname == "STORE_SUBSCR" for instruction in instructions)
        if assigns_item or not MUTATING_METHODS.isdisjoint(nested_code.co_names):
            for name in (*nested_code.co_names, *nested_code.co_freevars, *nested_code.co_varnames):
                names.update((f"{name}[]", f".{name}[]"))
    return names
