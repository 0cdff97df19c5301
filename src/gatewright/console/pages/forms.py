"""Builds the fields of an edit form from a JSON Schema. A type with no simpler control is edited as JSON."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

_MAX_DEPTH = 5
_MAX_LIST_ITEMS = 200


@dataclass
class FormField:
    control: Literal["text", "date", "number", "choice", "object", "list", "json"]
    value: Any
    name: str = ""
    description: str = ""
    is_nullable: bool = False
    html_attributes: dict[str, Any] = field(default_factory=dict)
    choices: list[Any] = field(default_factory=list)
    children: list[FormField] = field(default_factory=list)
    new_item: FormField | None = None
    """For a list, the field that its Add button inserts."""

    @property
    def json_text(self) -> str:
        return json.dumps(self.value, indent=2, ensure_ascii=False)


def build_form(root_schema: dict[str, Any], root_value: Any) -> FormField:
    """Return the tree of fields that edits `root_value`."""

    def resolve_reference(schema: dict[str, Any]) -> dict[str, Any]:
        return root_schema["$defs"][schema["$ref"].rpartition("/")[2]] | schema if "$ref" in schema else schema

    def build_field(schema: dict[str, Any], value: Any, name: str, depth: int) -> FormField:
        variants = schema.get("anyOf", [schema])
        non_null_variants = [variant for variant in variants if variant.get("type") != "null"]
        is_nullable = len(non_null_variants) < len(variants)
        form_field = FormField("json", value, name, schema.get("description", ""), is_nullable)
        variant_types = [variant.get("type") for variant in non_null_variants]
        if variant_types == ["number", "string"] and isinstance(value, str | None):
            non_null_variants = non_null_variants[1:]  # This is a Decimal, which is stored as a string.
        if len(non_null_variants) != 1 or depth > _MAX_DEPTH:
            return form_field
        schema = resolve_reference(non_null_variants[0])
        json_type = schema.get("type")
        if "enum" in schema or "const" in schema or json_type == "boolean":
            choices = schema.get("enum") or ([schema["const"]] if "const" in schema else [True, False])
            form_field.control = "choice"
            form_field.choices = [*choices, None] if is_nullable else list(choices)
        elif json_type == "string":
            form_field.control = "date" if schema.get("format") == "date" else "text"
        elif json_type in ("integer", "number"):
            form_field.control = "number"
            step = 1 if json_type == "integer" else "any"
            form_field.html_attributes = {"min": schema.get("minimum"), "max": schema.get("maximum"), "step": step}
        elif is_nullable:
            return form_field
        elif json_type == "object" and "properties" in schema and not schema.get("additionalProperties"):
            form_field.control = "object"
            form_field.children = [
                build_field(property_schema, (value or {}).get(key, property_schema.get("default")), key, depth + 1)
                for key, property_schema in schema["properties"].items()
            ]
        elif json_type == "array" and "items" in schema and len(value or ()) <= _MAX_LIST_ITEMS:
            form_field.control = "list"
            form_field.new_item = build_field(schema["items"], None, "", depth + 1)
            form_field.children = [build_field(schema["items"], item, "", depth + 1) for item in value or ()]
        return form_field

    return build_field(root_schema, root_value, "", 0)
