"""Comparing the version that a run recorded with the current one."""

import json

from gatewright.engine.compiler import format1
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.graph.serialization import diff_structures
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import VersionRow

CONSTANTS_KEY = "constants"
"""In a recorded structure: `Fingerprint.constants`."""


def has_result(row: RunRow) -> bool:
    """Return whether `row` has a result that can be stale. A run that failed or was pruned has none."""
    return row.status in ("done", "stopped") and row.input is not None


def is_format1(version: VersionRow) -> bool:
    """Return whether `version.code` is the file hash of store format 1 instead of a fingerprint."""
    return CONSTANTS_KEY not in json.loads(version.graph_structure)


def describe_code_change(graph: CompiledGraph, recorded: VersionRow) -> str | None:
    """Return how the code or the constants of `graph` differ from `recorded`, or None if they do not."""
    structure = json.loads(recorded.graph_structure)
    if is_format1(recorded):
        return (
            "other code"
            if diff_structures(structure, graph.structure) or format1.compare_files(graph, recorded) is False
            else None
        )
    if recorded.code != graph.code_hash:
        return "other code"
    # A global that only one process defines, as under a `__main__` guard, is no evidence of a change.
    constants = graph.fingerprint.constants
    changed_names = [name for name, digest in structure[CONSTANTS_KEY].items() if constants.get(name, digest) != digest]
    return f"other code or data (a change to {', '.join(changed_names)})" if changed_names else None
