"""The parameter types of the functions that build patterns."""

from collections.abc import Callable
from typing import Any

from gatewright.graph.graph import GraphOptions
from gatewright.graph.nodes.base import BaseNode

type Step = BaseNode
"""A node of any kind, or a graph."""


class PatternOptions(GraphOptions, total=False):
    """The keyword arguments that a pattern passes on to `gw.Graph`."""

    id: Callable[[Any], object] | None
