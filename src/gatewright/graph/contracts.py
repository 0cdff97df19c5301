"""Contracts: named types whose values can be stored as JSON and read back equal."""

import dataclasses
import enum
import hashlib
import json
from collections.abc import Callable, Iterator
from datetime import date
from functools import cached_property
from types import UnionType
from typing import Annotated, Any, NewType, get_args, get_origin, is_typeddict
from uuid import UUID

from pydantic import BaseModel, TypeAdapter, ValidationError, create_model
from pydantic_core import PydanticSerializationError, to_jsonable_python

from gatewright.graph.aliases import (
    UnresolvableTypeError,
    expand_alias,
    get_type_key,
    normalize_annotation,
    split_generic,
)
from gatewright.graph.file import validate_file
from gatewright.graph.value_traversal import canonicalize_data, find_round_trip_difference, iterate_class_names
from gatewright.graph.verdicts import Accepted, Failure, Missed, Rejected
from gatewright.redaction import redact_secrets

MAX_VALUE_BYTES = 128 * 2**20
_MAX_LIST_DEPTH = 50
_MAX_REPORTED_ERRORS = 5

# These constants hold values of the `type` key of a pydantic core schema.
_NON_CANONICAL_SCHEMA_TYPES = ("set", "frozenset", "dict", "decimal", "any")
_UNION_SCHEMA_TYPES = ("union", "tagged-union")
_JSON_LOSSY_SCHEMA_TYPES = ("any", "float", "datetime", "time")
# For these, a copy through Python data equals a copy through JSON. Others differ: an untagged union may validate as
# another member, a set may change its order, and a custom codec may return the original object.
_DIRECTLY_COPYABLE_SCHEMA_TYPES = {
    *("model", "model-fields", "model-field", "dataclass", "dataclass-args", "dataclass-field", "function-after"),
    *("list", "tuple", "dict", "nullable", "default", "tagged-union", "any"),
    *("str", "int", "float", "bool", "none", "literal", "enum", "decimal", "uuid", "date", "datetime", "time"),
    *("definitions", "definition-ref", "no-info"),
}

FileContents = dict[str, bytes]
"""The bytes of `File` fields by SHA-256. The JSON of a value holds only the hash."""


class ContractError(Exception):
    """A value does not satisfy its contract. The message gives the path of the field."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_secrets(message))  # The message may quote a validator's exception.


class Contract:
    """A type that identifies one value in a run's state, with its JSON codec.

    `get_contract` returns one instance for each type, so compare contracts with `is`.

    Attributes:
        type: The annotation.
        name: The name of the type, such as `list[Draft]`. The journal stores it.
        item: For `list[T]`, the contract of `T`.
        verdict_subject: For `Accepted[T]` and `Rejected[T]`, the contract of `T`.
    """

    def __init__(
        self, annotation: Any, *, item: Contract | None = None, verdict_subject: Contract | None = None
    ) -> None:
        self.type = annotation
        self.item = item
        self.verdict_subject = verdict_subject
        argument = item or verdict_subject
        self.name: str = (
            f"{get_origin(annotation).__name__}[{argument.name}]" if argument else _get_type_name(annotation)
        )

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def as_accepted(self) -> Contract:
        """The contract of `Accepted[T]`, where this is the contract of `T`."""
        return Contract(Accepted.__class_getitem__(self.type), verdict_subject=self)  # type: ignore[attr-defined]

    @cached_property
    def as_rejected(self) -> Contract:
        """The contract of `Rejected[T]`, where this is the contract of `T`."""
        return Contract(Rejected.__class_getitem__(self.type), verdict_subject=self)  # type: ignore[attr-defined]

    @cached_property
    def as_list(self) -> Contract:
        """The contract of `list[T]`, where this is the contract of `T`."""
        return Contract(list.__class_getitem__(self.type), item=self)

    @cached_property
    def is_named(self) -> bool:
        """Whether the type is a pydantic model, a dataclass, an enum or a `NewType`, or a list or verdict of one."""
        if argument := self.item or self.verdict_subject:
            return argument.is_named
        if isinstance(self.type, NewType):
            return True
        cls = get_origin(self.type) or self.type
        return isinstance(cls, type) and (issubclass(cls, BaseModel | enum.Enum) or dataclasses.is_dataclass(cls))

    @cached_property
    def _origin(self) -> Any:
        """The type without aliases, `NewType`, `Annotated` and type arguments."""
        annotation = expand_alias(self.type)
        while isinstance(annotation, NewType) or get_origin(annotation) is Annotated:
            supertype = annotation.__supertype__ if isinstance(annotation, NewType) else annotation.__origin__
            annotation = expand_alias(supertype)
        return get_origin(annotation) or annotation

    @cached_property
    def is_union(self) -> bool:
        return self._origin is UnionType

    @cached_property
    def is_text(self) -> bool:
        """Whether a model replies with plain text for this type instead of JSON."""
        return isinstance(self.type, NewType) and self.python_class is str

    @cached_property
    def python_class(self) -> type:
        """The class of which every value of this contract is an instance."""
        if is_typeddict(self._origin):
            return dict
        return self._origin if isinstance(self._origin, type) and not self.is_union else object

    def is_instance(self, value: Any) -> bool:
        """Return `isinstance(value, python_class)`, but count `Box(item=Out(...))` as an instance of `Box[Out]`."""
        if isinstance(value, self.python_class):
            return True
        generic_class = split_generic(self.python_class)[0]
        if generic_class is None or not isinstance(value, generic_class):
            return False
        try:
            self.adapter.validate_python(value, strict=True, by_name=True)
        except ValidationError:
            return False
        return True

    def is_typed_value(self, value: Any) -> bool:
        """Return whether the class of `value` shows that it needs no conversion, unlike plain data such as a dict."""
        return isinstance(value, self.python_class) and not (self.item or self.is_union)

    @cached_property
    def field_names(self) -> list[str]:
        cls = self.python_class
        if issubclass(cls, BaseModel):
            return list(cls.model_fields)
        return [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        adapter: TypeAdapter[Any] = TypeAdapter(self.type)
        adapter.rebuild()
        return adapter

    @cached_property
    def core_schemas(self) -> list[dict[str, Any]]:
        """Every pydantic core schema in the type, at any depth."""
        return list(_iterate_nested_dicts(self.adapter.core_schema))

    @cached_property
    def has_files(self) -> bool:
        """Whether the type has a `File` field, at any depth."""
        return any(schema.get("function") is validate_file for schema in self.core_schemas)

    @cached_property
    def _schema_types(self) -> set[str]:
        return {schema["type"] for schema in self.core_schemas if isinstance(schema.get("type"), str)}

    @cached_property
    def _is_comparable_by_fields(self) -> bool:
        """Whether equal `__dict__`s imply equal values. That test is several times faster than pydantic's `==`."""
        cls = self.python_class
        return (
            issubclass(cls, BaseModel) and not cls.__private_attributes__ and cls.model_config.get("extra") != "allow"
        )

    @cached_property
    def _to_json(self) -> Callable[..., bytes]:
        return self.adapter.serializer.to_json

    @cached_property
    def _from_json(self) -> Callable[..., Any]:
        return self.adapter.validator.validate_json

    def encode(self, value: Any, files: FileContents) -> tuple[bytes, Any]:
        """Return `value` as JSON, and the copy that is read back from that JSON. Add its file contents to `files`.

        Raises:
            ContractError: `value` is invalid, is over `MAX_VALUE_BYTES`, or differs from the copy.
        """
        to_json, from_json = self._to_json, self._from_json
        context = {"files": files} if self.has_files else None
        try:
            data = to_json(value, by_alias=False, round_trip=True, warnings=False, context=context)
            if len(data) > MAX_VALUE_BYTES:
                raise ContractError(
                    f"{self.name} is over the limit of {MAX_VALUE_BYTES // 2**20} MB for one value. "
                    "Split it, or keep the bulk in a gw.File."
                )
            copy = from_json(data, by_alias=False, by_name=True, context=context)
        except ContractError:
            raise
        except ValidationError as error:
            raise self._convert_error(error) from None
        except (PydanticSerializationError, ValueError) as error:
            raise ContractError(f"{self.name} cannot be stored as JSON: {error}") from None
        except Exception as error:
            raise self._convert_error(error) from None
        if self._is_comparable_by_fields and type(value) is type(copy) and value.__dict__ == copy.__dict__:
            return data, copy
        if copy != value and (difference := find_round_trip_difference(value, copy, self.name)):
            raise ContractError(difference)
        return data, copy

    def _convert_error(self, error: Exception) -> ContractError:
        if isinstance(error, ValidationError):
            return ContractError(format_validation_error(error, self.name))
        # Pydantic propagates any other exception that a validator of the type raises.
        return ContractError(f"A validator of {self.name} raised {redact_secrets(repr(error)):.500}")

    def dump(self, value: Any, files: FileContents) -> bytes:
        """Return `value` as JSON without the round trip of `encode`. `value` must have been read from JSON."""
        context = {"files": files} if self.has_files else None
        return self._to_json(value, by_alias=False, round_trip=True, warnings=False, context=context)

    def decode(self, data: bytes | str, files: FileContents) -> Any:
        """Return the value that the JSON `data` holds, or raise `ContractError`."""
        context = {"files": files} if self.has_files else None
        try:
            return self._from_json(data, by_alias=False, by_name=True, context=context)
        except Exception as error:
            raise self._convert_error(error) from None

    def copy_value(self, value: Any) -> Any:
        """Return the copy that `decode` would return for `value`, which must have been read from JSON.

        The copy shares its strings with `value`, so their length adds no cost. Return None if a copy needs JSON.
        """
        if not self._is_directly_copyable:
            return None
        try:
            data = self.adapter.serializer.to_python(value, by_alias=False, round_trip=True, warnings=False)
            return self.adapter.validator.validate_python(data, strict=False, by_alias=False, by_name=True)
        except PydanticSerializationError, ValueError, TypeError:
            return None

    def copy_and_verify(self, value: Any) -> Any:
        """Return `copy_value(value)` for a value that was not read from JSON, or None if JSON might alter it."""
        copy = self.copy_value(value) if self._is_verifiable_without_json else None
        return copy if copy == value else None

    @cached_property
    def _is_directly_copyable(self) -> bool:
        return self._schema_types <= _DIRECTLY_COPYABLE_SCHEMA_TYPES

    @cached_property
    def _is_verifiable_without_json(self) -> bool:
        has_extra_fields = any(schema.get("extra_fields_behavior") == "allow" for schema in self.core_schemas)
        return not has_extra_fields and self._schema_types.isdisjoint(_JSON_LOSSY_SCHEMA_TYPES)

    def coerce(self, value: Any, files: FileContents | None = None) -> Any:
        """Convert an instance or plain data, such as a dict, to a value of this contract, or raise `ContractError`."""
        if self.is_typed_value(value):
            return value
        try:
            return self.adapter.validate_python(value, by_name=True, context={"files": files or {}})
        except Exception as error:
            raise self._convert_error(error) from None

    def compute_digest(self, value: Any, excluded_fields: set[str] | None = None) -> str:
        """Return a hash that is equal for equal values in any process, also after the type gains a default field."""
        is_canonical = self._schema_types.isdisjoint(_NON_CANONICAL_SCHEMA_TYPES)
        serialize = self._to_json if is_canonical else self.adapter.serializer.to_python
        data = serialize(
            value, context={"files": {}}, exclude=excluded_fields, exclude_defaults=True, by_alias=False, warnings=False
        )
        if not is_canonical:
            data = json.dumps(to_jsonable_python(canonicalize_data(data)), sort_keys=True).encode()
        if not self._schema_types.isdisjoint(_UNION_SCHEMA_TYPES):
            # Members of a union may differ only in a tag field, which `exclude_defaults` omits.
            data += " ".join(sorted(iterate_class_names(value))).encode()
        return hashlib.sha256(data).hexdigest()[:20]

    def get_generated_fields(self, value: Any) -> set[str] | None:
        """Return the fields of `value` that a default factory set to a scalar, such as a timestamp or a random id."""
        if not self._factory_fields:
            return None
        unset_fields = self._factory_fields - value.model_fields_set
        return {name for name in unset_fields if isinstance(getattr(value, name), str | int | float | date | UUID)}

    @cached_property
    def _factory_fields(self) -> set[str]:
        fields = self.python_class.model_fields if issubclass(self.python_class, BaseModel) else {}
        return {name for name, field in fields.items() if field.default_factory}

    @cached_property
    def _reply_wrapper(self) -> type[BaseModel] | None:
        """A model with the single field `value`, or None for an object type. Providers require an object schema."""
        schema = self.adapter.json_schema()
        root = schema["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
        return None if root.get("type") == "object" else create_model("Answer", value=(self.type, ...))

    @cached_property
    def reply_schema(self) -> dict[str, Any] | None:
        """The JSON schema of a model's reply, or None for plain text."""
        if self.is_text:
            return None
        return self._reply_wrapper.model_json_schema() if self._reply_wrapper else self.adapter.json_schema()

    def parse_reply(self, text: str) -> Any:
        """Return the value in the JSON reply `text`, or raise pydantic's `ValidationError`."""
        if self._reply_wrapper:
            return self._reply_wrapper.model_validate_json(text).value  # type: ignore[attr-defined]
        return self.adapter.validate_json(text)

    def format_reply(self, value: Any) -> str:
        """Return the text of a model reply that would be parsed as `value`."""
        if self.is_text:
            return str(value)
        data = json.loads(self.adapter.dump_json(self.coerce(value), by_alias=True))
        # `json.dumps` spaces its output as models do, and small models follow such examples best.
        return json.dumps({"value": data} if self._reply_wrapper else data, ensure_ascii=False)


_contracts: dict[Any, Contract] = {}


def get_contract(annotation: Any, _list_depth: int = 0) -> Contract:
    """Return the unique `Contract` for `annotation`, or raise `UnresolvableTypeError`."""
    if _list_depth > _MAX_LIST_DEPTH:
        raise UnresolvableTypeError(
            f"The type {_get_type_name(annotation)} is a list that contains only itself.",
            code="recursive_type",
            hint="Make it a pydantic model.",
        )
    annotation = normalize_annotation(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if arguments and origin is list:
        return get_contract(arguments[0], _list_depth + 1).as_list
    if origin is Accepted:
        return get_contract(arguments[0]).as_accepted
    if origin is Rejected:
        return get_contract(arguments[0]).as_rejected
    try:
        # The contract keeps its first annotation, because its name and schema are in stored runs and request hashes.
        key = get_type_key(annotation)
        return _contracts.get(key) or _contracts.setdefault(key, Contract(annotation))
    except TypeError:  # The key is unhashable: `Annotated` holds a list or a dict, as it may for a plain parameter.
        return Contract(annotation)


def format_validation_error(error: ValidationError, type_name: str) -> str:
    """Return the first few errors of `error`, each with the path of its field starting at `type_name`."""
    details = error.errors(include_url=False, include_input=False)
    messages = [
        f"{'.'.join([type_name, *map(str, detail['loc'])])}: {detail['msg']}"
        for detail in details[:_MAX_REPORTED_ERRORS]
    ]
    if len(details) > _MAX_REPORTED_ERRORS:
        messages.append(f"and {len(details) - _MAX_REPORTED_ERRORS} more")
    return "; ".join(messages)


def _get_type_name(annotation: Any) -> str:
    if get_origin(annotation) is None and hasattr(annotation, "__name__"):
        return str(annotation.__name__)
    return str(annotation).replace("typing.", "")


def _iterate_nested_dicts(root: Any) -> Iterator[dict[str, Any]]:
    visited_ids: set[int] = set()
    stack = [root]
    while stack:
        element = stack.pop()
        if isinstance(element, dict | list | tuple) and id(element) not in visited_ids:
            visited_ids.add(id(element))
            if isinstance(element, dict):
                yield element
            stack.extend(element.values() if isinstance(element, dict) else element)


MISSED = get_contract(list[Missed])
FAILURE = get_contract(Failure)
