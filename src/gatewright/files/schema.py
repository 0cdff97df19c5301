"""The fields that a contract requires of a row, derived from its type annotation."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, NewType, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, PlainValidator, RootModel, WrapValidator
from pydantic.fields import FieldInfo

from gatewright.errors import UsageError
from gatewright.files.column_names import normalize_name
from gatewright.graph.aliases import expand_alias
from gatewright.graph.file import File

BARE_VALUE_KEY = "value"
"""The key of the only field of a bare schema."""


@dataclass(frozen=True)
class SchemaField:
    """One field of a contract.

    Attributes:
        name: The attribute name.
        key: The key under which pydantic expects the value.
        aliases: The validation aliases.
        type: The type without `None`, `Annotated` and `NewType`. It is `Any` if a validator parses the raw cell.
        is_nullable: Whether the field accepts None.
        has_default: Whether the field may be omitted.
    """

    name: str
    key: str
    aliases: tuple[str, ...]
    type: Any
    is_nullable: bool = False
    has_default: bool = False

    @property
    def is_required(self) -> bool:
        return not (self.is_nullable or self.has_default)


class RowSchema:
    """The fields of a contract, and the columns that the caller maps to them.

    Attributes:
        is_bare: Whether the contract is neither a model nor a dataclass. It then has one field, named after its type.
        is_list: Whether the contract is a list type.
        fields: The fields, in declaration order.
        extra: Pydantic's policy for unknown keys: "ignore", "allow" or "forbid".
        column_map: `ReadOptions.map`, with each top-level key replaced by the exact name of its field.
    """

    def __init__(self, annotation: Any, column_map: Mapping[str, str]) -> None:
        value_type, _ = unwrap_type(annotation)
        self.is_bare = not has_fields(value_type)
        self.is_list = get_origin(value_type) is list
        self.fields = [_build_bare_field(annotation, value_type)] if self.is_bare else get_fields(value_type)
        config = getattr(value_type, "model_config", None) or getattr(value_type, "__pydantic_config__", {})
        self.extra: str = config.get("extra") or "ignore"
        self.column_map = {self._resolve_field_path(path): column for path, column in column_map.items()}

    @property
    def field_names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def required_fields(self) -> list[SchemaField]:
        return [field for field in self.fields if field.is_required]

    def _resolve_field_path(self, path: str) -> str:
        name, dot, nested_path = path.partition(".")
        for field in self.fields:
            if normalize_name(name) in map(normalize_name, (field.name, *field.aliases)):
                return field.name + dot + nested_path
        raise UsageError(
            f"The option map names {path!r}, which is not a field. The fields are: {', '.join(self.field_names)}.",
            code="mapped_field_not_found",
            hint="Write ReadOptions(map={FIELD: COLUMN}).",
        )


def unwrap_type(annotation: Any) -> tuple[Any, bool]:
    """Return the type inside any alias, `Annotated`, `| None`, `RootModel` or `NewType`, and whether it is nullable."""
    annotation = expand_alias(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner_type, is_nullable = unwrap_type(arguments[0])
        return Any if _has_raw_validator(arguments[1:]) else inner_type, is_nullable
    if origin is UnionType:
        members = [member for member in map(expand_alias, arguments) if member is not NoneType]
        if len(members) == 1:
            return unwrap_type(members[0])[0], True
        return annotation, len(members) < len(arguments) or any(unwrap_type(member)[1] for member in members)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, RootModel):
        return unwrap_type(annotation.model_fields["root"].annotation)
    if isinstance(annotation, NewType):
        return unwrap_type(annotation.__supertype__)
    return annotation, False


def get_item_type(annotation: Any) -> Any:
    """Return the type of the items of a list, a set or a variable-length tuple, or None for any other type."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (list, set, frozenset, Sequence) or (origin is tuple and arguments[-1:] == (...,)):
        return unwrap_type(arguments[0])[0] if arguments else Any
    return None


def has_fields(annotation: Any) -> bool:
    """Return whether `annotation` is a pydantic model or a dataclass other than `File`."""
    if get_origin(annotation) or not isinstance(annotation, type) or annotation is File:
        return False
    return issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)


@lru_cache(maxsize=256)
def get_fields(model: Any) -> list[SchemaField]:
    """Return the fields of a pydantic model or a dataclass."""
    validators = model.__pydantic_decorators__.field_validators if hasattr(model, "__pydantic_decorators__") else {}
    raw_field_names = {
        name for validator in validators.values() if validator.info.mode != "after" for name in validator.info.fields
    }
    return [
        _build_field(name, info, has_raw_validator=name in raw_field_names or _has_raw_validator(info.metadata))
        for name, info in _get_field_infos(model).items()
    ]


def _get_field_infos(model: Any) -> dict[str, FieldInfo]:
    infos: dict[str, FieldInfo] | None = getattr(model, "__pydantic_fields__", None)
    if infos is not None:
        return infos
    annotations = get_type_hints(model, include_extras=True)
    init_fields: list[Any] = [field for field in dataclasses.fields(model) if field.init]
    return {field.name: FieldInfo.from_annotated_attribute(annotations[field.name], field) for field in init_fields}


def _has_raw_validator(metadata: Iterable[Any]) -> bool:
    """Return whether `metadata` has a validator that receives the input before pydantic converts it."""
    return any(isinstance(item, BeforeValidator | PlainValidator | WrapValidator) for item in metadata)


def _build_field(name: str, info: FieldInfo, *, has_raw_validator: bool) -> SchemaField:
    field_type, is_nullable = unwrap_type(info.annotation)
    if has_raw_validator and not (get_origin(field_type) or has_fields(field_type) or field_type in (str, File)):
        field_type = Any
    alias = info.validation_alias or info.alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    aliases = tuple(choice for choice in choices if isinstance(choice, str))
    # A field with an `AliasPath` needs no column: pydantic resolves the path in the unbound keys.
    has_default = not info.is_required() or any(isinstance(choice, AliasPath) for choice in choices)
    return SchemaField(name, aliases[0] if aliases else name, aliases, field_type, is_nullable, has_default)


def _build_bare_field(annotation: Any, value_type: Any) -> SchemaField:
    """Return a field named `topic` for the contract `Topic`, or `topics` for `list[Topic]`."""
    if get_origin(annotation) is list:
        item_name = _get_snake_case_name(get_args(annotation)[0])
        return SchemaField(f"{item_name}s", BARE_VALUE_KEY, (item_name, BARE_VALUE_KEY), value_type)
    return SchemaField(_get_snake_case_name(annotation), BARE_VALUE_KEY, (BARE_VALUE_KEY,), value_type)


def _get_snake_case_name(annotation: Any) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", getattr(annotation, "__name__", BARE_VALUE_KEY)).lower()
