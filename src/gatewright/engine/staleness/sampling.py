"""Choosing the finished runs of a batch whose requests are rendered again."""

import heapq
from collections import Counter
from collections.abc import Sequence

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.store.database import Connection
from gatewright.store.tables.calls import find_runs_by_model_node
from gatewright.store.tables.runs import RunRow

SAMPLE_SIZE = 100
RUNS_PER_NODE = 5
"""Added to the sample for each model node, however few runs reach it."""


class Sample:
    """Takes a batch page by page in constant memory. The same rows always give the same sample."""

    def __init__(self, graph: CompiledGraph) -> None:
        self.population_size = 0
        self._missing_by_node = Counter({node.label: RUNS_PER_NODE for node in graph.nodes if node.definition.role})
        self._keys_by_node: dict[int, None] = {}
        self._by_digest: list[tuple[str, int]] = []
        self._by_age: list[tuple[float, int]] = []

    def add_page(self, connection: Connection, rows: Sequence[RunRow]) -> None:
        if not rows:
            return
        self.population_size += len(rows)
        # A digest is a hash of the input, so the smallest ones are a random sample.
        self._by_digest = heapq.nsmallest(SAMPLE_SIZE, [*self._by_digest, *((row.digest, row.key) for row in rows)])
        ages = [*self._by_age, *((row.updated, row.key) for row in rows)]
        self._by_age = [min(ages), max(ages)]
        if nodes := list(+self._missing_by_node):
            for node, key in find_runs_by_model_node(connection, [row.key for row in rows], nodes):
                if self._missing_by_node[node]:
                    self._missing_by_node[node] -= 1
                    self._keys_by_node[key] = None

    @property
    def required_keys(self) -> list[int]:
        """The oldest run, the newest, and some that reached each model node."""
        return list(dict.fromkeys([*(key for _, key in self._by_age), *self._keys_by_node]))

    @property
    def keys(self) -> list[int]:
        return list(dict.fromkeys([*self.required_keys, *(key for _, key in self._by_digest)]))
