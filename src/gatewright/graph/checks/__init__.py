"""The static checks behind `Graph.check`. `checker.py` lists them in the order in which they run."""

from gatewright.graph.checks.checker import check_graph
from gatewright.graph.checks.proof import Calls, Proof

__all__ = ["Calls", "Proof", "check_graph"]
