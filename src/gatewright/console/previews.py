"""Shortens stored values so that a page renders quickly however large they are."""

from itertools import islice
from typing import Any

from pydantic_core import from_json

from gatewright._text import truncate_value

MAX_PREVIEW_JSON_LENGTH = 2_000
_MAX_TREE_NODES = 300
_MAX_TREE_DEPTH = 8
_MAX_LIST_ITEMS = 50
_MAX_TEXT_LENGTH = 50_000
_MAX_SUMMARY_ITEMS = 8


class OmissionMarker(str):
    """The text that takes the place of the items which `truncate_tree` leaves out."""


def truncate_tree(root: Any) -> Any:
    """Return JSON-compatible data with its size, depth, lists and strings cut to the limits of a page."""
    remaining_nodes = _MAX_TREE_NODES

    def truncate_node(node: Any, depth: int) -> Any:
        nonlocal remaining_nodes
        remaining_nodes -= 1
        if isinstance(node, str) and len(node) > _MAX_TEXT_LENGTH:
            return f"{node[:_MAX_TEXT_LENGTH]}… ({len(node) - _MAX_TEXT_LENGTH:,} more characters)"
        if not isinstance(node, dict | list):
            return node
        items = node.items() if isinstance(node, dict) else islice(enumerate(node), _MAX_LIST_ITEMS)
        children = {}
        for key, child in items:
            if remaining_nodes <= 0 or depth > _MAX_TREE_DEPTH:
                break
            children[key] = truncate_node(child, depth + 1)
        if len(children) < len(node):
            children["…"] = OmissionMarker(f"{len(node) - len(children):,} more")
        return children if isinstance(node, dict) else list(children.values())

    return truncate_node(root, 0)


def summarize_value(value: Any, max_length: int = 120) -> str:
    """Return the contents of `value` on one line, without field names or brackets."""
    if isinstance(value, dict):
        summaries = (summarize_value(item, max_length) for item in islice(value.values(), _MAX_SUMMARY_ITEMS))
        return truncate_value(" · ".join(filter(None, summaries)), max_length)
    if isinstance(value, list):
        summaries = (summarize_value(item, max_length) for item in value[:_MAX_SUMMARY_ITEMS])
        return truncate_value(", ".join(summaries), max_length)
    return "" if value is None else truncate_value(value, max_length)


def summarize_json(text: str | None) -> str:
    """Summarize the first `MAX_PREVIEW_JSON_LENGTH` characters of a JSON document."""
    if not text:
        return ""
    return summarize_value(from_json(text[:MAX_PREVIEW_JSON_LENGTH], allow_partial="trailing-strings"), 160)
