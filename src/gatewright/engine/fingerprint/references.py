"""The global names and the modules that compiled code refers to."""

import ast
import dis
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

_VOLATILE_NAMES = frozenset(
    {
        *("now", "utcnow", "today", "time_ns", "monotonic", "perf_counter", "localtime", "gmtime", "ctime"),
        *("random", "secrets", "urandom", "uuid1", "uuid4", "uuid7", "getpid", "gethostname", "tempfile"),
    }
)
_VOLATILE_PATHS = frozenset({("time",), ("time", "time"), ("time", "strftime"), ("strftime",), ("id",)})

type AttributePath = tuple[str, ...]
"""A global name and the attributes that are read from it, such as `("rules", "LIMIT")`."""


@dataclass
class References:
    paths: set[AttributePath] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    """Names that an import may load. A relative name starts with dots."""
    is_volatile: bool = False
    """Whether the code reads the clock, a random source or the identity of its process."""
    builds_set: bool = False
    """Whether the code builds a set, whose strings have another order in each process."""


def iterate_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and every code object that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_code_objects(constant)


def scan_references(code: CodeType) -> References:
    references = References()
    for nested_code in iterate_code_objects(code):
        instructions = [
            instruction for instruction in dis.get_instructions(nested_code) if instruction.opname != "EXTENDED_ARG"
        ]
        references.is_volatile |= not _VOLATILE_NAMES.isdisjoint(nested_code.co_names)
        references.builds_set |= any(instruction.opname == "BUILD_SET" for instruction in instructions)
        for index, instruction in enumerate(instructions):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
                path = [instruction.argval]
                while (next_instruction := instructions[index + len(path)]).opname == "LOAD_ATTR":
                    path.append(next_instruction.argval)
                references.paths.add(tuple(path))
                if path[-1] in ("import_module", "__import__"):
                    is_null_pushed = next_instruction.opname == "PUSH_NULL"
                    argument = instructions[index + len(path) + 1] if is_null_pushed else next_instruction
                    if argument.opname == "LOAD_CONST":
                        references.modules.add(argument.argval)
            elif instruction.opname == "IMPORT_NAME":
                level, members = instructions[index - 2].argval, instructions[index - 1].argval
                module = "." * level + instruction.argval
                references.modules.add(module)
                if isinstance(members, tuple):
                    references.modules.update(join_module_name(module, member) for member in members)
    references.is_volatile |= not _VOLATILE_PATHS.isdisjoint(references.paths)
    references.builds_set |= not references.paths.isdisjoint({("set",), ("frozenset",)})
    return references


def join_module_name(package: str, member: str) -> str:
    return f"{package}{member}" if package.endswith(".") else f"{package}.{member}"


def is_volatile_module(name: str) -> bool:
    return name in _VOLATILE_NAMES


def is_volatile_expression(expression: ast.expr) -> bool:
    """Return whether `expression` itself reads the clock, a random source or the identity of its process."""
    for node in ast.walk(expression):
        match node:
            case ast.Name(name) | ast.Attribute(attr=name) if name in _VOLATILE_NAMES:
                return True
            case ast.Call(callee) if tuple(ast.unparse(callee).split(".")) in _VOLATILE_PATHS:
                return True
    return False
