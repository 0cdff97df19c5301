"""Determines which runs have started an effect, across the versions of their graph."""

import json
from functools import lru_cache

from gatewright.store.database import Connection, build_placeholders


@lru_cache(64)
def _parse_node_kinds(graph_structure: str) -> dict[str, str]:
    node_kinds: dict[str, str] = json.loads(graph_structure)["nodes"]
    return node_kinds


def list_effect_nodes(connection: Connection, graph: str) -> set[str]:
    """Return the label of every node that is an effect in any stored version of `graph`."""
    rows = connection.execute("SELECT shape FROM gw_versions WHERE graph = ? AND has_effects = 1", (graph,)).fetchall()
    return {
        label
        for (graph_structure,) in rows
        for label, kind in _parse_node_kinds(graph_structure).items()
        if kind == "effect"
    }


def narrow_effect_nodes(connection: Connection, run_key: int, effect_nodes: set[str]) -> set[str]:
    """Return `effect_nodes` without those that were plain nodes in the run, and became effects later."""
    query = "SELECT had_effects, shape FROM gw_runs JOIN gw_versions v ON v.id = version WHERE key = ?"
    [(had_effects, graph_structure)] = connection.execute(query, (run_key,)).fetchall()
    if had_effects:
        return set(effect_nodes)
    node_kinds = _parse_node_kinds(graph_structure)
    return {label for label in effect_nodes if node_kinds.get(label, "effect") == "effect"}


def has_started_effect(connection: Connection, run_key: int, effect_nodes: set[str]) -> bool:
    """Return whether the journal of an unpruned run has the start or the result of one of `effect_nodes`."""
    labels = narrow_effect_nodes(connection, run_key, effect_nodes) if effect_nodes else set()
    if not labels:
        return False
    query = (
        "SELECT 1 FROM gw_journal WHERE run = ? AND kind IN ('step', 'start') "
        f"AND node IN ({build_placeholders(labels)}) LIMIT 1"
    )
    return bool(connection.execute(query, (run_key, *labels)).fetchall())


def record_started_effects(connection: Connection, run_key: int, graph: str) -> None:
    """Set the run's `had_effects`. Call it before a change of version, which may make its effects plain nodes."""
    if has_started_effect(connection, run_key, list_effect_nodes(connection, graph)):
        connection.execute("UPDATE gw_runs SET had_effects = 1 WHERE key = ?", (run_key,))
