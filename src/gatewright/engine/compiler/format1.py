"""Checking results that were stored with the code hash of store format 1.

That hash covers the whole text of the files that define a graph and its nodes, Gatewright's own included, and no
imported module. It must be computed exactly as it was then.
"""

import dis
import inspect
import json
import linecache
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import pydantic

from gatewright._text import compute_hash
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.fingerprint.functions import iterate_bytecode_parts
from gatewright.engine.fingerprint.modules import find_graph_variable, is_gatewright_file
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.store.tables.versions import VersionRow

_MAX_WRAPPER_DEPTH = 20
_LIBRARY_DIRECTORIES = (f"{Path(dis.__file__).parent}{os.sep}", f"{Path(pydantic.__file__).parent.parent}{os.sep}")
"""The standard library's directory, and that of installed packages."""


def compare_files(graph: CompiledGraph, recorded: VersionRow) -> bool | None:
    """Return whether the files are unchanged, or None if the hash differs and covers one of Gatewright's files."""
    nodes = [node for _, node in graph.labeled_definitions]
    helpers = (getattr(node, name, None) for node in nodes for name in ("over", "decide"))
    nodes = [*nodes, *(helper for helper in helpers if isinstance(helper, Node))]
    files = {file: _read_source(file) for file in _list_files(graph.definition, nodes)}
    structure = json.dumps(json.loads(recorded.graph_structure) | {"calls": None})
    if compute_hash(structure, *_iterate_parts(nodes, files)) == recorded.code:
        return True
    return None if any(map(is_gatewright_file, files)) else False


def get_rerun_kinds(graph: CompiledGraph, recorded: VersionRow) -> tuple[str, ...]:
    """Return the kinds of node to call again on recorded values, to find the changes that the hash cannot show."""
    return ("gate", "router") if compare_files(graph, recorded) else ("gate", "router", "node")


def _list_files(graph: Graph[Any, Any], nodes: Sequence[BaseNode]) -> set[str]:
    variable = find_graph_variable(graph)
    graph_files = [variable[0]["__file__"]] if variable else []
    functions = [reducer for node in nodes if isinstance(node, GraphDefinition) for reducer in node.reducers.values()]
    functions += [node.fn for node in nodes if isinstance(node, Node)]
    function_files = [file for function in functions for file in _list_source_files(function)]
    return {*graph_files, *function_files, *(node.source.file for node in nodes)}


def _iterate_parts(nodes: Sequence[BaseNode], files: dict[str, str]) -> Iterator[str]:
    yield from sorted(set(files.values()))
    for node in nodes:
        if isinstance(node, GraphDefinition):
            yield node.version
            for reducer in node.reducers.values():
                yield from (getattr(layer, "__name__", "") for layer in _iterate_wrapped_functions(reducer))
                yield from _iterate_captured_constants(reducer)
        elif isinstance(node, Node):
            if question := node.request_template:
                yield repr((question.system, question.temperature, question.max_tokens))
                yield from (f"{prompt!r}{question.output.format_reply(answer)}" for prompt, answer in question.examples)
            yield from _iterate_captured_constants(node.fn)
            if hasattr(node.fn, "__code__") and (not files[node.source.file] or _was_edited_since(node)):
                yield from iterate_bytecode_parts(node.fn.__code__)


def _was_edited_since(node: Node[..., Any]) -> bool:
    """Return whether the file of `node` was edited after the node was created, as is usual in a notebook."""
    path = Path(node.source.file)
    return path.is_file() and node.created_at < path.stat().st_mtime <= time.time()


def _read_source(file: str) -> str:
    # A notebook's cells are in the line cache only.
    path = Path(file)
    return path.read_text("utf-8", errors="replace") if path.is_file() else "".join(linecache.getlines(file))


def _iterate_wrapped_functions(function: Any) -> Iterator[Any]:
    """Yield `function`, then each function that it wraps as a `partial`, a decorator or a callable object."""
    for _ in range(_MAX_WRAPPER_DEPTH):
        yield function
        if type(function) is partial:
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif not inspect.isfunction(function := type(function).__call__):
            return


def _list_source_files(function: Any) -> list[str]:
    """A library's decorator is left out, or upgrading that library would make every result stale."""
    codes = [getattr(layer, "__code__", None) for layer in _iterate_wrapped_functions(function)]
    files = [code.co_filename for code in codes if type(code) is CodeType]
    return [file for file in files[:-1] if not file.startswith(_LIBRARY_DIRECTORIES)] + files[-1:]


def _iterate_captured_constants(function: Any) -> Iterator[str]:
    for layer in _iterate_wrapped_functions(function):
        yield from _iterate_own_constants(layer)


def _iterate_own_constants(function: Any) -> Iterator[str]:
    if type(function) is partial:
        yield from map(repr, filter(_is_constant, (*function.args, *function.keywords.items())))
    elif getattr(function, "__closure__", None):
        assigned_names = {
            step.argval for step in dis.get_instructions(function.__code__) if step.opname == "STORE_DEREF"
        }
        for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True):
            with suppress(ValueError):  # It has no value yet.
                if name not in assigned_names and _is_constant(cell.cell_contents):
                    yield repr(cell.cell_contents)


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else isinstance(value, str | int | float)
