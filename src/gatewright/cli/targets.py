"""Loads the graph or node that a TARGET argument names. A target may also be the name of a built-in workflow."""

from typing import Any

from gatewright.engine.loading import targets
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.workflows import expand_target


def load_graph(target: str) -> Graph[Any, Any]:
    return targets.load_graph(expand_target(target))


def load_node(target: str) -> BaseNode:
    return targets.load_node(expand_target(target))
