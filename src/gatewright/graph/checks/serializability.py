"""Checks that a contract can be stored as JSON, contains no verdict and, as a model's output, has a JSON schema."""

from collections.abc import Iterator
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, Secret, SecretBytes, SecretStr
from pydantic_core import SchemaError

from gatewright.graph.contracts import Contract
from gatewright.graph.definition import GraphDefinition
from gatewright.graph.diagnostics import Violation
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.verdicts import Accepted, Rejected

_UNSERIALIZABLE_SCHEMA_TYPES = {"callable": "a function", "is-subclass": "a class", "generator": "an iterator"}
_OPAQUE_SCHEMA_TYPES = ("function-plain", "is-instance", "call")
"""The only core schema types that can lack a JSON schema."""
_SUBSCHEMA_KEYS = (
    "schema",
    "items_schema",
    "keys_schema",
    "values_schema",
    "json_schema",
    "lax_schema",
    "choices",
    "steps",
)
_SCALAR_TYPES = (str, int, float, bool)
_PLAIN_DATA_FIX = (
    "Use fields of plain data: text, numbers, dates, enums, lists, dicts, models, dataclasses or gw.File. "
    "Pass objects such as clients to Engine(resources=...)."
)


def check_serializability(node: BaseNode, valid_contracts: set[Contract]) -> Iterator[Violation]:
    """Check the types that `node` adds to the state. `valid_contracts` caches those that can be stored."""
    if isinstance(node, GraphDefinition):
        contracts = [("input", node.input), ("output", node.output)]
    elif isinstance(node, Node):
        contracts = [("result", result) for result in node.signature.outcomes.values()]
    else:
        return
    for usage, contract in contracts:
        if contract is None or not contract.is_named:
            continue
        if contract not in valid_contracts and (violation := _check_storage(f"Its {usage} {contract.name}", contract)):
            yield violation
            continue
        valid_contracts.add(contract)
        if node.kind == "llm" and (violation := _check_model_output(contract)):
            yield violation


def _get_element_contract(contract: Contract) -> Contract:
    while contract.item:
        contract = contract.item
    return contract


def _is_scalar(contract: Contract) -> bool:
    return getattr(contract.type, "__supertype__", None) in _SCALAR_TYPES


def _check_storage(description: str, contract: Contract) -> Violation | None:
    element = _get_element_contract(contract)
    if _is_scalar(element):
        return None
    try:
        if element.verdict_subject or any(_is_verdict_class(schema.get("cls")) for schema in element.core_schemas):
            problem = f"{description} contains a verdict, and only a gate can add one to the state."
            fix = "Use the value itself (`accepted.value`). A node reads a verdict as a parameter: `x: gw.Accepted[T]`."
            return Violation("verdict_in_contract", problem, fix)
    except PydanticUndefinedAnnotation as error:
        problem = f"{description} names the type {error.name}, which is not defined."
        return Violation("unresolvable_type", problem, "Define it at the top level.")
    except (PydanticUserError, SchemaError, TypeError) as error:
        cause: str | None = _get_first_sentence(error)
    else:
        cause = _find_unserializable_field(element.adapter.core_schema, element.name)
    if cause is None:
        return None
    return Violation("not_serializable", f"{description} cannot be stored as JSON: {cause}.", _PLAIN_DATA_FIX)


def _check_model_output(contract: Contract) -> Violation | None:
    element = _get_element_contract(contract)
    if _is_scalar(element):
        return None
    if element.has_files:
        problem = f"Its result {contract.name} contains a gw.File, which a model cannot return."
        fix = "Ask the model for text or data, and create the file in a plain node."
        return Violation("file_in_model_output", problem, fix)
    # Generating a JSON schema is slow, so it is tried only where it can fail.
    if any(schema.get("type") in _OPAQUE_SCHEMA_TYPES for schema in element.core_schemas):
        try:
            _ = contract.reply_schema
        except PydanticUserError as error:
            problem = f"Its result {contract.name} has no JSON schema for the model: {_get_first_sentence(error)}."
            fix = "Use fields of plain data, or describe the field with pydantic's WithJsonSchema."
            return Violation("missing_json_schema", problem, fix)
    return None


def _is_verdict_class(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, Accepted | Rejected)


def _find_unserializable_field(root_schema: Any, type_name: str) -> str | None:
    """Describe the first field of a pydantic core schema that no JSON value satisfies. Return None if there is none."""
    stack: list[tuple[Any, str]] = [(root_schema, type_name)]
    while stack:
        schema, path = stack.pop()
        if isinstance(schema, list | tuple):
            stack += [(subschema, path) for subschema in schema]
        if not isinstance(schema, dict):
            continue
        schema_type = schema.get("type", "")
        if _is_secret(schema):
            return f"{path} is a secret, which is serialized as asterisks and could not be read back"
        if schema_type in _UNSERIALIZABLE_SCHEMA_TYPES:
            return f"{path} is {_UNSERIALIZABLE_SCHEMA_TYPES[schema_type]}"
        if schema_type == "is-instance":
            return f"{path} is a {getattr(schema['cls'], '__name__', schema['cls'])}, which has no JSON form"
        has_custom_codec = schema_type in ("function-before", "function-wrap") and "serialization" in schema
        if not has_custom_codec:
            stack += _iterate_subschemas(schema, path)
    return None


def _iterate_subschemas(schema: dict[str, Any], path: str) -> Iterator[tuple[Any, str]]:
    """Yield each part of `schema` that validates JSON input, with its field path."""
    # The `fields` of a dataclass schema are only names. Its inner `dataclass-args` schema holds their schemas.
    fields = schema.get("fields", ()) if schema.get("type") != "dataclass" else ()
    named_fields = fields.items() if isinstance(fields, dict) else [(field["name"], field) for field in fields]
    for name, field in named_fields:
        yield field, f"{path}.{name}"
    for definition in schema.get("definitions", ()):
        yield definition, definition.get("cls", type).__name__
    for key in _SUBSCHEMA_KEYS:
        subschema = schema.get(key)
        if key == "choices" and isinstance(subschema, dict):
            subschema = list(subschema.values())
        yield subschema, path


def _is_secret(schema: dict[str, Any]) -> bool:
    choices = schema.get("python_schema", {}).get("choices", ())
    return any(isinstance(choice, dict) and choice.get("cls") in (Secret, SecretStr, SecretBytes) for choice in choices)


def _get_first_sentence(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
