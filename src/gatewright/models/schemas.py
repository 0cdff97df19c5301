"""Rewriting a contract's JSON schema for a provider, and restoring the defaults that the rewrite removes."""

import json
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

type Schema = dict[str, Any]

_UNION_KEYWORDS = ("anyOf", "oneOf")


def inline_root_reference(schema: Schema) -> Schema:
    """Return `schema` with an object at its root. Pydantic puts a `$ref` there for a recursive type."""
    if "$ref" not in schema:
        return schema
    return _resolve_reference(schema, schema) | {"$defs": schema["$defs"]}


def has_open_values(schema: Schema) -> bool:
    """Return whether `schema` allows unlisted keys or untyped values, which no provider's strict mode can express."""
    return any(
        node.get("additionalProperties", False) is not False
        or (node.get("type") == "object" and "properties" not in node)
        or node.keys().isdisjoint(("type", "$ref", "enum", "const", "allOf", *_UNION_KEYWORDS))
        for node in iterate_subschemas(schema)
    )


def require_all_properties(schema: Schema) -> Schema:
    """Return a copy of `schema` in which every property is required, and null stands for a property's default.

    `drop_default_nulls` is the inverse, applied to the reply.
    """
    strict_schema = deepcopy(schema)
    for node in list(iterate_subschemas(strict_schema)):
        properties = node.get("properties", {})
        for name in properties.keys() - node.get("required", ()):
            field = properties[name]
            default = json.dumps(field.get("default"), ensure_ascii=False)
            if _null_means_default(field, schema):
                note = f"Give null for the default, {default}." if "default" in field else "Give null for the default."
                field.pop("default", None)
                properties[name] = {"anyOf": [field, {"type": "null"}]}
            elif field.get("default") is not None and "const" not in field:
                note = f"The default is {default}."
            else:
                continue
            properties[name]["description"] = f"{field.pop('description', '')} {note}".lstrip()
        if properties:
            node["required"] = list(properties)
    return strict_schema


def drop_default_nulls(value: Any, schema: Schema) -> Any:
    """Return `value` without each null that stands for a default, so that validation supplies the default."""

    def drop_nulls(item: Any, item_schemas: list[Any]) -> Any:
        if not isinstance(item, list | dict):
            return item
        members = [member for item_schema in item_schemas for member in _iterate_members(item_schema, schema)]
        if isinstance(item, list):
            return [
                drop_nulls(element, [_get_item_schema(member, index) for member in members])
                for index, element in enumerate(item)
            ]
        members = [member for member in members if _has_matching_tags(item, member)]
        members = [member for member in members if member.get("properties", {}).keys() == item.keys()] or members
        restored_item = {}
        for name, element in item.items():
            owners = [member for member in members if name in member.get("properties", {})]
            fields = [owner["properties"][name] for owner in owners]
            is_optional = bool(owners) and all(name not in owner.get("required", ()) for owner in owners)
            if element is None and is_optional and all(_null_means_default(field, schema) for field in fields):
                continue
            restored_item[name] = drop_nulls(
                element, fields or [member.get("additionalProperties") for member in members]
            )
        return restored_item

    return drop_nulls(value, [schema])


def iterate_subschemas(schema: Any) -> Iterator[Schema]:
    """Yield `schema` and every schema nested in it, without following references."""
    if isinstance(schema, dict):
        yield schema
        children = [schema.get("items"), schema.get("additionalProperties")]
        for keyword in ("properties", "patternProperties", "$defs"):
            children += schema.get(keyword, {}).values()
        for keyword in ("prefixItems", "allOf", *_UNION_KEYWORDS):
            children += schema.get(keyword, ())
        for child in children:
            yield from iterate_subschemas(child)


def _resolve_reference(node: Schema, root: Schema) -> Schema:
    definition: Schema = root.get("$defs", {}).get(node["$ref"].rpartition("/")[2], {})
    return definition


def _iterate_members(node: Any, root: Schema) -> Iterator[Schema]:
    """Yield the members of a union, with references resolved. Any other schema is its only member."""
    if not isinstance(node, dict):
        return
    if "$ref" in node:
        yield from _iterate_members(_resolve_reference(node, root), root)
    elif members := [member for keyword in _UNION_KEYWORDS for member in node.get(keyword, ())]:
        for member in members:
            yield from _iterate_members(member, root)
    else:
        yield node


def _null_means_default(field: Schema, root: Schema) -> bool:
    """Return False if null is a valid value of `field`, or if `field` is a constant such as a union's tag."""
    return "const" not in field and all(
        member.get("type") != "null" and None not in member.get("enum", ()) and member.keys() & {"type", "enum"}
        for member in _iterate_members(field, root)
    )


def _has_matching_tags(item: dict[str, Any], member: Schema) -> bool:
    fields = member.get("properties", {})
    return all(item[name] == field["const"] for name, field in fields.items() if "const" in field and name in item)


def _get_item_schema(array_schema: Schema, index: int) -> Any:
    prefix_items = array_schema.get("prefixItems", ())
    return prefix_items[index] if index < len(prefix_items) else array_schema.get("items")
