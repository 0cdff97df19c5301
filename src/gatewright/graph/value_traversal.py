"""Recursive operations on the fields and items of a contract's value."""

import dataclasses
from collections.abc import Iterator, Mapping
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from pydantic import BaseModel

from gatewright.graph.file import File


def iterate_files(value: Any) -> Iterator[File]:
    """Yield each `File` in `value`, at any depth."""
    if isinstance(value, File):
        yield value
    else:
        for child in (_get_children(value) or {}).values():
            yield from iterate_files(child)


def iterate_class_names(value: Any, path: str = "") -> Iterator[str]:
    """Yield `path:ClassName` for each pydantic model and dataclass in `value`, at any depth."""
    if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        yield f"{path}:{type(value).__name__}"
    for key, child in (_get_children(value) or {}).items():
        yield from iterate_class_names(child, f"{path}.{key}")


def canonicalize_data(data: Any) -> Any:
    """Return `data` with decimals normalized and sets sorted, so that equal values serialize identically."""
    if isinstance(data, Decimal):
        return data.normalize(Context(prec=MAX_PREC))
    if isinstance(data, set | frozenset):  # The iteration order of a set differs between processes.
        return sorted(map(canonicalize_data, data), key=repr)
    if isinstance(data, dict):
        return {key: canonicalize_data(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [canonicalize_data(item) for item in data]
    return data


def find_round_trip_difference(original: Any, copy: Any, path: str) -> str | None:
    """Describe the first field in which `copy`, read back from JSON, differs from `original`. None if none does."""
    if original == copy:
        return None
    original_children, copy_children = _get_children(original), _get_children(copy)
    if type(original) is not type(copy) and (original_children is not None or copy_children is not None):
        return f"{path} is a {type(original).__name__}, which would be read back as a {type(copy).__name__}"
    if original_children is None or copy_children is None or original_children.keys() != copy_children.keys():
        return f"{path} is {original!r:.80}, which would be read back from JSON as {copy!r:.80}"
    for key, child in original_children.items():
        if difference := find_round_trip_difference(child, copy_children[key], f"{path}.{key}"):
            return difference
    return None


def _get_children(value: Any) -> Mapping[Any, Any] | None:
    """Return the fields or items of `value` by name, key or index. Return None for a scalar."""
    if isinstance(value, BaseModel):
        fields = {name: getattr(value, name, None) for name in type(value).model_fields}
        return fields | (value.model_extra or {}) | (value.__pydantic_private__ or {})
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else None
