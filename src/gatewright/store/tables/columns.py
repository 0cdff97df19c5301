"""Maps the attributes of the row types to their columns, whose names are part of the store's format."""

from collections.abc import Iterable

_COLUMNS_BY_ATTRIBUTE = {
    "branch_path": "focus",
    "call_id": "call",
    "context_values": "given",
    "derivation_kind": "link",
    "graph_structure": "shape",
    "is_replaced": "replaced",
    "is_reused": "reused",
    "next_node": "next",
    "prefix_id": "preamble",
    "question_key": "ask",
    "redrive_count": "round",
    "request_hash": "request",
    "run_key": "run",
    "step_path": "place",
    "termination_kind": "ends",
}


def get_column_names(attributes: Iterable[str]) -> tuple[str, ...]:
    return tuple(_COLUMNS_BY_ATTRIBUTE.get(attribute, attribute) for attribute in attributes)


def join_columns(attributes: Iterable[str]) -> str:
    """Return the columns of `attributes` as a list for a SELECT or an INSERT."""
    return ", ".join(get_column_names(attributes))
