"""Queries on which entities are merged, and which are declared distinct. An alias is a merged entity."""

from collections.abc import Iterable
from typing import Literal

from gatewright.knowledge.domain.timestamps import INFINITY
from gatewright.knowledge.storage.fetch import (
    ReadConnection,
    WriteConnection,
    fetch_rows,
    fetch_rows_for_values,
    fetch_value,
)

type _MergeColumn = Literal["entity", "target"]


class MergeForest:
    """The merges that were known at `known_at`, by default now, as trees that are loaded on demand.

    A claim refers to the entities that it named. A fact refers to the roots of their trees.
    """

    def __init__(self, connection: ReadConnection, known_at: int | None = None) -> None:
        self._connection = connection
        self._known_at = INFINITY - 1 if known_at is None else known_at
        self.has_merges = bool(fetch_rows(connection, "SELECT 1 FROM gw_kg_merges LIMIT 1"))
        # By the column that is searched: "entity" maps a child to its parent, and "target" a parent to its children.
        self._edges: dict[_MergeColumn, dict[int, list[int]]] = {"entity": {}, "target": {}}
        self._roots: dict[int, int] = {}
        self._members: dict[int, list[int]] = {}

    def prefetch_edges(self, entity_ids: Iterable[int]) -> None:
        """Load the parents and children of all `entity_ids` in two queries, instead of two for each entity."""
        if self.has_merges:
            unique_ids = set(entity_ids)
            self._load_edges("entity", unique_ids)
            self._load_edges("target", unique_ids)

    def is_merged(self, entity_id: int) -> bool:
        """Return whether the entity is merged into another."""
        return bool(self._get_neighbours("entity", entity_id))

    def find_root(self, entity_id: int) -> int:
        path = []
        while entity_id not in self._roots and (parents := self._get_neighbours("entity", entity_id)):
            path.append(entity_id)
            (entity_id,) = parents
        root_id = self._roots.get(entity_id, entity_id)
        self._roots.update(dict.fromkeys(path, root_id))
        return root_id

    def list_members(self, root_id: int) -> list[int]:
        """Return `root_id` and then its descendants, or an empty list if it is merged into another entity."""
        if root_id not in self._members:
            members = [] if self.is_merged(root_id) else [root_id]
            for member in members:  # A breadth-first search: the list grows during the loop.
                if children := self._get_neighbours("target", member):
                    self.prefetch_edges(children)
                    members += children
            self._members[root_id] = members
        return self._members[root_id]

    def _get_neighbours(self, column: _MergeColumn, entity_id: int) -> list[int]:
        if self.has_merges and entity_id not in self._edges[column]:
            self._load_edges(column, [entity_id])
        return self._edges[column].get(entity_id, [])

    def _load_edges(self, column: _MergeColumn, entity_ids: Iterable[int]) -> None:
        edges = self._edges[column]
        missing_ids = [entity_id for entity_id in entity_ids if entity_id not in edges]
        edges.update((entity_id, []) for entity_id in missing_ids)
        other_column = "target" if column == "entity" else "entity"
        sql = (
            f"SELECT {column}, {other_column} FROM gw_kg_merges WHERE {column} IN ({{}}) "
            f"AND known_from <= {self._known_at} AND known_to > {self._known_at}"
        )
        for entity_id, neighbour_id in fetch_rows_for_values(self._connection, sql, missing_ids):
            edges[entity_id].append(neighbour_id)


def list_merges(connection: ReadConnection) -> list[tuple[int, int]]:
    """Return the entity id and the target id of each current merge, oldest first."""
    sql = "SELECT entity, target FROM gw_kg_merges WHERE known_to = ? ORDER BY known_from"
    return fetch_rows(connection, sql, INFINITY)


def open_merge(connection: WriteConnection, entity_id: int, target_id: int, write_time: int) -> None:
    connection.execute("INSERT INTO gw_kg_merges VALUES (?, ?, ?, ?)", (entity_id, target_id, write_time, INFINITY))


def close_merge(connection: WriteConnection, entity_id: int, write_time: int) -> int:
    """End the current merge of `entity_id`, and return the id of its target."""
    sql = "UPDATE gw_kg_merges SET known_to = ? WHERE entity = ? AND known_to = ? RETURNING target"
    return int(fetch_value(connection, sql, write_time, entity_id, INFINITY))


def list_distinct_pairs(connection: ReadConnection) -> list[tuple[int, int]]:
    """Return the pairs of entity ids whose proposed merge was declined."""
    return fetch_rows(connection, "SELECT entity, other FROM gw_kg_apart")


def insert_distinct_pair(connection: WriteConnection, entity_id: int, other_id: int) -> None:
    connection.execute("INSERT INTO gw_kg_apart VALUES (?, ?) ON CONFLICT DO NOTHING", sorted((entity_id, other_id)))
