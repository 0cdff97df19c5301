"""Values that meet a JSON schema and mean nothing, for tests that are about edges and not about content."""

from math import ceil, floor, inf
from typing import Any

from gatewright.models.protocol import Request

_PLACEHOLDER_TEXT = "placeholder"
_TEXT_BY_FORMAT = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "time": "00:00:00",
    "duration": "PT1S",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
}


def placeholder_reply(request: Request) -> Any:
    """Return a reply that meets the schema of a request. Use it as a script: `ScriptedModel(placeholder_reply)`.

    Args:
        request: The request to answer.
    """
    return _PLACEHOLDER_TEXT if request.schema is None else build_placeholder(request.schema)


def build_placeholder(schema: dict[str, Any]) -> Any:
    return _build_value(schema, schema.get("$defs", {}), ())


def _build_value(schema: Any, definitions: dict[str, Any], enclosing_refs: tuple[str, ...]) -> Any:
    if not isinstance(schema, dict):
        return _PLACEHOLDER_TEXT
    if "const" in schema:
        return schema["const"]
    if choices := schema.get("examples") or schema.get("enum"):
        return choices[0]
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return _build_value(definitions[name], definitions, (*enclosing_refs, name))
    # A recursive type ends at its first repetition, with empty lists and no optional fields.
    is_repeating = len(set(enclosing_refs)) < len(enclosing_refs)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        member = min(members, key=lambda candidate: is_repeating and "$ref" in candidate)
        return _build_value(member, definitions, enclosing_refs)
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            names = schema.get("required", []) if is_repeating else fields
            return {name: _build_value(fields.get(name), definitions, enclosing_refs) for name in names}
        case "array":
            count = min(schema.get("minItems", 0 if is_repeating else 1), schema.get("maxItems", inf))
            items = schema.get("prefixItems") or [schema.get("items")] * count
            return [_build_value(item, definitions, enclosing_refs) for item in items]
        case "integer" | "number":
            return _build_number(schema)
        case "boolean":
            return True
        case "null":
            return None
    text = _TEXT_BY_FORMAT.get(schema.get("format", ""), _PLACEHOLDER_TEXT)
    return text.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]


def _build_number(schema: dict[str, Any]) -> float:
    exclusive_low, exclusive_high = schema.get("exclusiveMinimum", -inf), schema.get("exclusiveMaximum", inf)
    low: float = max(schema.get("minimum", -inf), exclusive_low)
    high: float = min(schema.get("maximum", inf), exclusive_high)
    closest_to_one = min(max(1, low), high)
    integers = (ceil(closest_to_one), floor(closest_to_one), ceil(closest_to_one) + 1, floor(closest_to_one) - 1)
    return next(
        (value for value in integers if low <= value <= high and exclusive_low < value < exclusive_high),
        (low + high) / 2,
    )
