"""A graph's structure as JSON data, and the difference between two structures.

The store keeps the structure of each graph version, so that a run can be drawn without its code. The code hash covers
its JSON text, so the keys, their order and their values must not change.
"""

from collections.abc import Iterator
from typing import Any

from gatewright.graph.definition import GraphDefinition
from gatewright.graph.fan_out import Each, Parallel, wrap_in_graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.judge import Judge
from gatewright.graph.nodes.panel import Panel
from gatewright.graph.nodes.review import ReviewGate

type GraphStructure = dict[str, Any]

_GATE_KINDS = {Judge: "judge", Panel: "panel", ReviewGate: "review"}


def serialize_graph(graph: GraphDefinition) -> GraphStructure:
    """Return the structure of `graph`, including nested graphs. The graph need not pass its checks.

    A node is identified by its path, such as `each_page/summarise`. The keys are:

    - `nodes`: the kind of each node, by path.
    - `edges`: the fields of each `Edge`, and under `graph` the path prefix of the graph that contains it.
    - `gates`: `"judge"`, `"panel"` or `"review"` for each such gate, by path.
    - `limits`: the `limit` of each `gw.each`, by path.
    """
    structure: GraphStructure = {"nodes": {}, "edges": [], "gates": {}, "limits": {}}
    _add_graph(structure, graph, "", (graph,))
    return structure


def _add_graph(structure: GraphStructure, graph: GraphDefinition, prefix: str, ancestors: tuple[BaseNode, ...]) -> None:
    structure["nodes"] |= {prefix + node.name: node.kind for node in graph.children}
    if not graph.is_implicit:
        structure["edges"] += [{"graph": prefix, **vars(edge)} for edge in graph.routing_table.iterate_edges()]
    for node in graph.children:
        path = prefix + node.name
        if type(node) in _GATE_KINDS:
            structure["gates"][path] = _GATE_KINDS[type(node)]
        if isinstance(node, Each):
            structure["limits"][path] = node.limit
        if node in ancestors:  # A graph that contains itself fails its checks, but can still be drawn.
            continue
        for body in _get_bodies(node):
            is_named_branch = isinstance(node, Parallel | Panel) and not body.is_implicit
            _add_graph(structure, body, f"{path}/{body.name}/" if is_named_branch else f"{path}/", (*ancestors, node))


def _get_bodies(node: BaseNode) -> list[GraphDefinition]:
    if isinstance(node, GraphDefinition):
        return [node]
    return [wrap_in_graph(child, None) for child in node.children]


def diff_structures(old: GraphStructure, new: GraphStructure) -> list[str]:
    """Return a `- ` line for each node, edge, reducer and field that only `old` has, then a `+ ` line for `new`.

    `reducers` and `fields` are lists of names that the engine adds to the result of `serialize_graph`.
    """
    old_lines = dict.fromkeys(_iterate_lines(old))
    new_lines = dict.fromkeys(_iterate_lines(new))
    removals = [f"- {line}" for line in old_lines if line not in new_lines]
    additions = [f"+ {line}" for line in new_lines if line not in old_lines]
    return removals + additions


def _iterate_lines(structure: GraphStructure) -> Iterator[str]:
    for path, kind in structure["nodes"].items():
        yield f"{kind} {path}"
    for edge in structure["edges"]:
        prefix = edge["graph"]
        yield f"edge {prefix}{edge['origin']} -{edge['label']}-> {prefix}{edge['target']}"
    for type_name in structure.get("reducers", ()):
        yield f"reducer for {type_name}"
    for field in structure.get("fields", ()):
        yield f"field {field}"
