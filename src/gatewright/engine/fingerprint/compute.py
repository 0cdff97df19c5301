"""The fingerprint of a graph: the project's code and constants that its nodes can reach."""

import ast
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from types import FunctionType
from typing import Any, cast

from gatewright.engine.fingerprint import modules
from gatewright.engine.fingerprint.data_files import DataFile, DataFiles
from gatewright.engine.fingerprint.dependencies import Dependencies, Global, Stability
from gatewright.engine.fingerprint.modules import find_graph_variable
from gatewright.engine.fingerprint.snapshot import Snapshot
from gatewright.engine.fingerprint.source import SourceFile
from gatewright.engine.fingerprint.values import ValueFormatter, hash_text, is_secret_name
from gatewright.graph.contracts import Contract
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.judge import Judge

_CONTAINER_TYPES = (list, dict, set, defaultdict, Counter, OrderedDict)
_CONTAINER_NAMES = frozenset({"int", "float", *(container_type.__name__ for container_type in _CONTAINER_TYPES)})


@dataclass(frozen=True)
class Fingerprint:
    """The hashes that identify a graph's code and data, and the state needed to detect later edits."""

    code: str
    """A hash that is the same in every process that loads the same source."""
    constants: dict[str, str]
    """By name, a hash of the value of each global constant, and of the content of each data file."""
    is_volatile: bool
    """Whether the code reads the clock or a random source."""
    builds_set: bool
    """Whether the code builds a set, so that a request may list its items in another order in each process."""
    sources: Sequence[SourceFile]
    retained_files: Sequence[DataFile]
    files_modified_after_import: Sequence[str]
    snapshot: Snapshot

    def find_replaced_file(self) -> str | None:
        """Return the path of a file that no longer holds the code or data that this process loaded, if there is one."""
        replaced_code = (source.path for source in self.sources if source.has_code_changed())
        replaced_data = (file.path for file in self.retained_files if file.has_content_changed())
        return next(chain(self.files_modified_after_import, replaced_code, replaced_data), None)


def compute_fingerprint(nodes: Sequence[tuple[str, BaseNode]], contracts: Iterable[Contract]) -> Fingerprint:
    """Return the fingerprint of `nodes`, a graph and its descendants with their labels, which use `contracts`."""
    graphs = [node for _, node in nodes if isinstance(node, GraphDefinition)]
    packages = {modules.get_installed_package(graph.source.file) for graph in graphs if not graph.is_implicit}
    dependencies = Dependencies(frozenset(packages))
    formatter = ValueFormatter(dependencies)
    for label, node in nodes:
        dependencies.parts.add(f"{label} {_format_node(node, formatter)}")
    graph_variables = list(filter(None, map(find_graph_variable, graphs)))
    if formatter.has_opaque_data:
        # A node has an argument that cannot be hashed, so the statements that build the graph are hashed instead.
        for namespace, name in graph_variables:
            dependencies.add_definition(namespace, name)
    for contract in contracts:
        formatter.format_value(contract.type)
    for value in dependencies.iterate_new_values():
        formatter.format_value(value, include_data=False)
    for path in {node.source.file for _, node in nodes}:
        # Such a constant is read by its name as text, or is a marker that the user changes on purpose.
        if source := dependencies.load_source(path):
            dependencies.parts.update(map(ast.unparse, source.unreferenced_constants))
    code = hash_text("\0".join(sorted(dependencies.parts)))
    constants, unhashed_globals = _hash_constants(dependencies, formatter)
    for namespace, _ in graph_variables:
        dependencies.load_source(namespace["__file__"])
    for edge in (edge for graph in graphs for edge in graph.edge_declarations):
        dependencies.load_source(edge.source.file)
    modified_paths = [
        source.path
        for _, node in nodes
        if isinstance(node, Node)
        and (source := dependencies.load_source(node.source.file))
        and node.created_at < source.modified_at <= time.time()
    ]
    sources = [source for source in dependencies.sources.values() if source and source.is_on_disk]
    data_files = DataFiles(dependencies, [node for _, node in nodes if isinstance(node, Node)])
    is_volatile, builds_set = dependencies.is_volatile, dependencies.builds_set
    # Comparing requests then ignores dates or word order, so it could miss an edit to a prompt file.
    constants |= data_files.hash_files(unhashed_globals, include_prompts=is_volatile or builds_set)
    return Fingerprint(
        code,
        constants,
        is_volatile,
        builds_set,
        sources,
        data_files.retained_files,
        modified_paths,
        dependencies.snapshot,
    )


def _format_node(node: BaseNode, formatter: ValueFormatter) -> str:
    if isinstance(node, GraphDefinition):
        reducers = {contract.name: reducer for contract, reducer in node.reducers.items()}
        return f"{node.version} {formatter.format_value(reducers)}"
    if isinstance(node, Judge):
        assert node.request_template is not None
        examples = [(repr(prompt), answer.model_dump_json()) for prompt, answer in node.request_template.examples]
        contract_names = [parameter.contract.name for parameter in node.signature.reads if parameter.contract]
        return repr((list(node.criteria.values()), contract_names, examples))
    if isinstance(node, Node):
        return formatter.format_value(node.fn)
    return " ".join(formatter.format_value(getattr(node, name, None)) for name in ("over", "decide"))


def _hash_constants(dependencies: Dependencies, formatter: ValueFormatter) -> tuple[dict[str, str], list[Global]]:
    """Return a hash of each constant by name, and the globals whose value is not hashed in full."""
    unhashed_globals: list[Global] = []
    texts: dict[str, set[str]] = defaultdict(set)
    formatter.formats_globals = True
    for variable, stability in dependencies.list_globals():
        namespace, name, _ = variable
        value = namespace.get(name)
        is_module_name = value is namespace.get("__name__")  # The name is `__main__` in a script.
        if name not in namespace or is_module_name or (is_secret_name(name) and isinstance(value, str)):
            continue
        if stability is Stability.VOLATILE or not formatter.is_constant(name, value):
            unhashed_globals.append(variable)
            continue
        formatter.ignores_order = stability is Stability.UNORDERED
        dependencies.snapshot.watch_global(namespace, name)
        if issubclass(type(value), type):
            cls = cast(type[Any], value)
            texts[name].add(formatter.format_class_data(cls) if dependencies.is_project_class(cls) else "")
        elif type(value) is FunctionType:
            # A condition may choose among several definitions of the name.
            texts[name].add(formatter.format_value(value) if len(variable.statements) > 1 else "")
        elif not _is_container_literal(variable):
            texts[name].add(text := formatter.format_value(value))
            if formatter.ignores_order or not text:
                unhashed_globals.append(variable)
    digests = {name: hash_text("\0".join(sorted(values)))[:12] for name, values in sorted(texts.items()) if any(values)}
    return digests, unhashed_globals


def _is_container_literal(variable: Global) -> bool:
    """Return whether `variable` is a mutable container that the source assigns only as a literal or by an import.

    Such a container may since have been filled by code in a module that was not reached.
    """
    if type(variable.namespace[variable.name]) not in _CONTAINER_TYPES or not variable.statements:
        return False
    return all(map(_is_literal_or_import, variable.statements))


def _is_literal_or_import(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return isinstance(statement, ast.ImportFrom)
    if isinstance(call := statement.value, ast.Call):  # An empty container, such as `defaultdict(list)`.
        parts = (call.func, *call.args, *call.keywords)
        return all(ast.unparse(part).removeprefix("collections.") in _CONTAINER_NAMES for part in parts)
    try:
        ast.literal_eval(statement.value)
    except ValueError, TypeError:
        return False
    return True
