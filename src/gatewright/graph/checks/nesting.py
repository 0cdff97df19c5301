"""Limits on the depth and size of nested graphs. The other checks terminate only within these limits."""

from collections.abc import Iterator
from typing import NamedTuple

from gatewright.graph.diagnostics import Diagnostic
from gatewright.graph.nodes.base import BaseNode

MAX_DEPTH = 50
MAX_NODES = 100_000


class _Subtree(NamedTuple):
    height: int
    node_count: int
    """The number of nodes including the root, with one count for each use of a nested graph."""


class _StackEntry(NamedTuple):
    node: BaseNode
    children: tuple[BaseNode, ...]
    remaining_children: Iterator[BaseNode]


def check_nesting(root: BaseNode) -> Diagnostic | None:
    """Return a diagnostic if a graph in `root` contains itself, or if `root` exceeds `MAX_DEPTH` or `MAX_NODES`."""
    subtrees: dict[BaseNode, _Subtree] = {}
    stack = [_create_stack_entry(root)]
    while stack:
        node, children, remaining_children = stack[-1]
        child = next((child for child in remaining_children if child not in subtrees), None)
        if child is None:
            stack.pop()
            height = 1 + max((subtrees[child].height for child in children), default=-1)
            subtrees[node] = _Subtree(height, 1 + sum(subtrees[child].node_count for child in children))
            continue
        ancestors = [entry.node for entry in stack]
        if child in ancestors:
            fix = "Repeat work with gw.loop(...), or fan it out with gw.each(...)."
            path = tuple(ancestor.name for ancestor in [*ancestors, child])
            return Diagnostic("recursive_graph", child.name, child.source, "It contains itself.", fix, path)
        entry = _create_stack_entry(child)
        if not entry.children:
            subtrees[child] = _Subtree(height=0, node_count=1)
        elif len(stack) > MAX_DEPTH:
            return _create_depth_diagnostic(root)
        else:
            stack.append(entry)
    # Neither limit counts `root` itself.
    if subtrees[root].height - 1 > MAX_DEPTH:
        return _create_depth_diagnostic(root)
    node_count = subtrees[root].node_count - 1
    if node_count > MAX_NODES:
        problem = f"It has {node_count:,} nodes, counting each use of a nested graph. The limit is {MAX_NODES:,}."
        fix = "Use gw.each(...) instead of many copies of one node."
        return Diagnostic("too_many_nodes", root.name, root.source, problem, fix)
    return None


def _create_stack_entry(node: BaseNode) -> _StackEntry:
    children = node.declared_children
    return _StackEntry(node, children, iter(children))


def _create_depth_diagnostic(root: BaseNode) -> Diagnostic:
    problem = f"Its graphs and fan-outs are nested more than {MAX_DEPTH} deep."
    fix = "Run some of them in sequence, with chain(...)."
    return Diagnostic("nesting_too_deep", root.name, root.source, problem, fix)
