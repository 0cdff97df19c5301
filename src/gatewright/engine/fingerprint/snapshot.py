"""A fast check for reassignment of the objects that a fingerprint covers, as by a notebook cell."""

import operator
from collections.abc import Callable, Collection, Mapping
from types import FunctionType
from typing import Any

MAX_WATCHED_ITEMS = 200
"""A longer container is not compared item by item, because the check runs before every `Engine.run`."""


class Snapshot:
    def __init__(self) -> None:
        self._globals: list[tuple[Mapping[str, Any], str, object]] = []
        self._functions: list[tuple[FunctionType, object]] = []
        self._containers: list[tuple[Collection[object], list[object]]] = []
        self._file_checks: list[Callable[[], bool]] = []

    def watch_global(self, namespace: Mapping[str, Any], name: str) -> None:
        self._globals.append((namespace, name, namespace.get(name)))

    def watch_function(self, function: FunctionType) -> None:
        self._functions.append((function, function.__code__))

    def watch_items(self, container: Collection[object]) -> None:
        if len(container) <= MAX_WATCHED_ITEMS:
            self._containers.append((container, list(container)))

    def watch_file(self, has_content_changed: Callable[[], bool]) -> None:
        self._file_checks.append(has_content_changed)

    def is_current(self) -> bool:
        return (
            all(namespace.get(name) is value for namespace, name, value in self._globals)
            and not any(has_content_changed() for has_content_changed in self._file_checks)
            and all(function.__code__ is code for function, code in self._functions)
            and all(
                len(container) == len(items) and all(map(operator.is_, list(container), items, strict=False))
                for container, items in self._containers
            )
        )
