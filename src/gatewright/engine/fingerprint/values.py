"""Formatting of the functions, classes and data that a node can reach, as text that is equal in every process."""

import ast
import dataclasses
import enum
import hashlib
import inspect
import os
import re
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, partial
from pathlib import PurePath
from string import Template
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from gatewright.engine.fingerprint import functions, modules
from gatewright.engine.fingerprint.dependencies import Dependencies
from gatewright.engine.fingerprint.references import is_volatile_expression, scan_references
from gatewright.engine.fingerprint.source import SourceFile
from gatewright.engine.fingerprint.volatile_text import sort_tokens
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node

MAX_DEPTH = 40
_SCALAR_TYPES = (str, bytes, int, float, complex, Decimal, Fraction, range)
_SECRET_NAME_PATTERN = re.compile(r"(^|_)(api_?key|key|token|secret|password|passwd|credentials?|dsn)$", re.IGNORECASE)
_URL_PATTERN = re.compile(r"[a-z][a-z0-9+]*://\S*")
_initial_argument_texts: WeakKeyDictionary[object, dict[object, tuple[int, str]]] = WeakKeyDictionary()
"""By function and parameter name: the id of a mutable argument, and its text when it was first formatted."""


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME_PATTERN.search(name.lstrip(".")))


class ValueFormatter:
    """Formats values, and reports the project's code that they refer to to `dependencies`."""

    def __init__(self, dependencies: Dependencies) -> None:
        self._dependencies = dependencies
        self._function_hashes: dict[FunctionType, str] = {}
        self._visited_classes: set[type] = set()
        self._texts: dict[tuple[int, bool, bool], tuple[object, str]] = {}
        """By the id of a value, `include_data` and `ignores_order`. Holding the value prevents reuse of its id."""
        self._depth = 0
        self.formats_globals = False
        """Whether the values are global constants. The snapshot then detects mutation of their containers."""
        self.ignores_order = False
        """Whether the order of a sequence's items, and of a string's words, is ignored."""
        self.has_opaque_data = False
        """Whether a value was omitted because a library or Gatewright defines its type."""

    def is_constant(self, name: str, value: object) -> bool:
        """Return whether the variable or attribute `name` holds a constant, as opposed to state or a secret."""
        mutated_names = self._dependencies.mutated_names
        is_mutated = name in mutated_names or (f"{name}[]" in mutated_names and not isinstance(value, _SCALAR_TYPES))
        return not (is_mutated or (isinstance(value, str) and is_secret_name(name)))

    def format_value(self, value: object, *, include_data: bool = True) -> str:
        """Return the text of `value`, or "" for an opaque object. Without `include_data`, only code is formatted."""
        value_type = type(value)  # `isinstance` would run the code of a proxy object.
        if value is None or (issubclass(value_type, _SCALAR_TYPES) and not issubclass(value_type, enum.Enum)):
            if not include_data or _is_location(value):
                return ""
            if self.ignores_order and value_type is str:
                return sort_tokens(str(value))
            return f"{value:#x}" if value_type is int else repr(value)  # `repr` refuses an integer of many digits.
        if value_type is FunctionType:
            return self._hash_function(typing.cast(FunctionType, value))
        if (key := (id(value), include_data, self.ignores_order)) not in self._texts:
            self._texts[key] = value, ""  # The placeholder ends recursion if `value` contains itself.
            self._depth += 1
            parts = list(filter(None, self._iterate_parts(value, include_data))) if self._depth < MAX_DEPTH else []
            self._depth -= 1
            self._texts[key] = value, hash_text(",".join(parts)) if parts else ""
        return self._texts[key][1]

    def _iterate_parts(self, value: typing.Any, include_data: bool) -> Iterator[str]:
        value_type, format_item = type(value), partial(self.format_value, include_data=include_data)
        if issubclass(value_type, type):
            self._visit_class(value)
            yield "" if modules.is_gatewright_module(value.__module__) else value.__name__
        elif issubclass(value_type, ModuleType):
            self._dependencies.add_module(value)
        elif issubclass(value_type, (dict, MappingProxyType, list, tuple, set, frozenset)):
            yield from self._iterate_items(value, include_data)
        elif issubclass(value_type, BaseNode):
            yield from (format_item(node.fn) for node in value.iterate_descendants() if isinstance(node, Node))
        elif value_type is partial:
            yield from self._iterate_partial(value, include_data)
        elif value_type is MethodType:
            yield from (format_item(value.__func__), format_item(value.__self__))
        elif value_type is BuiltinFunctionType:
            yield value.__qualname__
        elif value_type is re.Pattern:
            yield format_item((value.pattern, int(value.flags)))
        elif value_type is Template:
            yield format_item(value.template)
        elif self.formats_globals and issubclass(value_type, (date, time, timedelta)):
            yield format_item(str(value))
        elif value_type is SimpleNamespace:
            yield from (
                self._format_named(f".{name}", item, include_data) for name, item in sorted(vars(value).items())
            )
        elif value_type is typing.NewType:
            yield format_item(value.__supertype__)
        elif value_type is typing.TypeAliasType:
            with suppress(NameError):  # The alias may name a type that is imported only for type checkers.
                yield format_item(value.__value__)
        elif value_type.__module__ in ("typing", "types"):
            yield format_item((typing.get_origin(value), *typing.get_args(value)) if typing.get_args(value) else ())
        else:
            yield from self._iterate_attributes(value, include_data)

    def _iterate_items(self, container: typing.Any, include_data: bool) -> Iterator[str]:
        format_item = partial(self.format_value, include_data=include_data)
        is_mapping = isinstance(container, Mapping)
        if include_data and self.formats_globals and isinstance(container, dict | list | set):
            self._dependencies.snapshot.watch_items(container.values() if isinstance(container, dict) else container)
        if not is_mapping:
            texts = list(map(format_item, list(container)))
            yield from sorted(texts) if self.ignores_order or isinstance(container, set | frozenset) else texts
        else:
            # A dictionary that is built from a set has another order in each process.
            yield from sorted(
                format_item(key) + self._format_named(key, item, include_data) for key, item in list(container.items())
            )
        yield "." if include_data else ""

    def _format_named(self, name: object, value: object, include_data: bool) -> str:
        is_constant = not isinstance(name, str) or self.is_constant(name, value)
        return self.format_value(value, include_data=include_data and is_constant)

    def _format_argument(self, owner: object, name: object, value: object, *, include_data: bool = True) -> str:
        """Format a value that the function `owner` holds. Mutation after the first call counts as state."""
        text = self._format_named(name, value, include_data)
        if isinstance(value, _SCALAR_TYPES) or callable(value):
            return text
        first_id, first_text = _initial_argument_texts.setdefault(owner, {}).setdefault(name, (id(value), text))
        return first_text if first_id == id(value) else text

    def _iterate_partial(self, value: partial[object], include_data: bool) -> Iterator[str]:
        yield self.format_value(value.func)
        code = getattr(inspect.unwrap(value.func), "__code__", None)
        names = (
            code.co_varnames[: code.co_argcount] if code and not modules.is_gatewright_file(code.co_filename) else ()
        )
        positional = [
            (names[index] if index < len(names) else index, argument) for index, argument in enumerate(value.args)
        ]
        for name, argument in [*positional, *value.keywords.items()]:
            yield (
                f"{name} {self._format_argument(value, name, argument)}"
                if include_data
                else self.format_value(argument, include_data=False)
            )

    def _iterate_attributes(self, value: typing.Any, include_data: bool) -> Iterator[str]:
        value_type = type(value)
        self._visit_class(value_type)
        if isinstance(wrapped := inspect.getattr_static(value, "__wrapped__", None), FunctionType):
            yield self._hash_function(wrapped)
        is_project_class = self._dependencies.is_project_class(value_type)
        self.has_opaque_data |= include_data and not is_project_class
        if issubclass(value_type, enum.Enum):
            attributes = {"name": value.name, "value": value.value}
        elif dataclasses.is_dataclass(value_type):
            attributes = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value_type)}
        elif is_project_class or value_type.__module__.startswith("gatewright.patterns."):
            attributes = dict(getattr(value, "__dict__", {}))
        else:
            return
        if is_project_class and include_data and self.formats_globals:
            self._dependencies.snapshot.watch_items(getattr(value, "__dict__", {}).values())
        is_gatewright_class = modules.is_gatewright_module(value_type.__module__)
        include_data &= not is_gatewright_class
        yield value_type.__name__ if include_data else ""
        # Gatewright's attributes stay in declaration order, which a rename does not change.
        for name, attribute in attributes.items() if is_gatewright_class else sorted(attributes.items()):
            if not isinstance(getattr(value_type, name, None), cached_property):
                yield self._format_named(f".{name}", attribute, include_data)

    def _hash_function(self, function: FunctionType) -> str:
        if function not in self._function_hashes:
            self._function_hashes[function] = ""  # The placeholder ends recursion if `function` refers to itself.
            self._function_hashes[function] = hash_text(" ".join(filter(None, self._iterate_function(function))))
        return self._function_hashes[function]

    def _iterate_function(self, function: FunctionType) -> Iterator[str]:
        path = function.__code__.co_filename
        closure = list(functions.iterate_closure(function))
        if source := self._dependencies.load_source(path):
            yield from self._iterate_project_function(function, source)
            yield from (self._format_argument(function, name, value) for name, value in closure)
        elif modules.is_gatewright_file(path):
            yield from self._iterate_gatewright_closure(function)
        else:
            self.has_opaque_data |= bool(closure)
            yield function.__qualname__
            # A library's decorator may hold the project's function without setting `__wrapped__`.
            for _, value in closure:
                self.format_value(value if type(value) is FunctionType else None)
        if wrapped := vars(function).get("__wrapped__"):
            yield self.format_value(wrapped)
        self.format_value(vars(function).get("registry"), include_data=False)  # Set by `singledispatch`.

    def _iterate_gatewright_closure(self, function: FunctionType) -> Iterator[str]:
        """Yield the arguments that a built-in node was created with, independently of Gatewright's variable names."""
        for index, value in enumerate(functions.list_closure_by_first_use(function)):
            # The index distinguishes `accept_above=0.5` from `reject_below=0.5`, because None has no text.
            if text := self.format_value(value, include_data=type(value) is not dict):
                yield f"{index}={text}"

    def _iterate_project_function(self, function: FunctionType, source: SourceFile) -> Iterator[str]:
        dependencies, code, namespace = self._dependencies, function.__code__, function.__globals__
        dependencies.snapshot.watch_function(function)
        dependencies.functions.append(function)
        dependencies.add_references(scan_references(code), namespace, source.path)
        has_constant_defaults = True
        if definition := source.find_function(code):
            text = ast.unparse(definition)
            defaults = [*definition.args.defaults, *filter(None, definition.args.kw_defaults)]
            has_constant_defaults = not any(map(is_volatile_expression, defaults))
            for expression in getattr(definition, "decorator_list", ()):
                dependencies.add_references(source.get_references(expression), namespace, source.path)
        else:
            text = " ".join(functions.iterate_bytecode_parts(code))
            dependencies.mutated_names |= functions.infer_mutated_names(code)
        dependencies.parts.add(text)
        yield text
        for name, value in functions.iterate_defaults(function):
            yield self._format_argument(function, name, value, include_data=has_constant_defaults)

    def _visit_class(self, cls: type) -> None:
        if cls in self._visited_classes:
            return
        self._visited_classes.add(cls)
        dependencies = self._dependencies
        if not dependencies.is_project_class(cls):
            if issubclass(cls, BaseModel):  # A generic model may be parametrised with the project's types.
                self.format_value([field.annotation for field in cls.model_fields.values()])
            return
        is_top_level = dependencies.add_definition(dependencies.get_class_namespace(cls), cls.__qualname__)
        for base in cls.__bases__:
            self._visit_class(base)
        for member in list(vars(cls).values()):
            if function := _get_method_function(member):
                self._hash_function(function)
        # The data of a top-level class is hashed with the other global constants.
        text = self.format_class_data(cls, include_data=not is_top_level)
        if not is_top_level:
            dependencies.parts.add(f"{cls.__name__} {text}")

    def format_class_data(self, cls: type, *, include_data: bool = True) -> str:
        """Return the text of the public attributes of `cls`, and of its fields if it is a pydantic model."""
        if self.ignores_order and issubclass(cls, enum.Enum):  # Automatic values follow the order of the members.
            return " ".join(sorted(cls.__members__))
        members = {
            name: value
            for name, value in vars(cls).items()
            if not (name.startswith("_") or _get_method_function(value))
        }
        if issubclass(cls, BaseModel):
            for name, field in cls.model_fields.items():
                members[name] = (field.annotation, field.default, field.default_factory, *field.metadata)
        return " ".join(name + self._format_named(f".{name}", value, include_data) for name, value in members.items())


def _get_method_function(member: object) -> FunctionType | None:
    """Return the function behind a method or a property, unless Python or a library generated it."""
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    elif isinstance(member, property):
        member = member.fget
    elif isinstance(member, cached_property):
        member = member.func
    if not isinstance(member, FunctionType):
        return None
    original = inspect.unwrap(member)
    is_generated = original.__code__.co_filename == "<string>" and "__create_fn__" in original.__code__.co_qualname
    return None if is_generated or original.__name__ == "__annotate__" else member


def _is_location(value: object) -> bool:
    """Return whether `value` is a URL or an absolute path, which differ between copies of one project."""
    if not isinstance(value, str) or "\n" in value:
        return False
    return bool(_URL_PATTERN.fullmatch(value)) or (
        os.path.isabs(value) and os.path.isdir(PurePath(*PurePath(value).parts[:2]))
    )
