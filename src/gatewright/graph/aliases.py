"""Resolving `type` aliases and `Annotated` to the types that they denote."""

from collections.abc import Iterable, Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, TypeVar, TypeVarTuple, Union, Unpack, get_args, get_origin

from pydantic.fields import FieldInfo

from gatewright.errors import UsageError

UNDEFINED_TYPE_HINT = "Define or import the type at the top level of the module, outside `if TYPE_CHECKING`."
_MAX_ALIAS_DEPTH = 12

type _TypeBindings = Mapping[Any, Any]
"""The argument of each type parameter. A `TypeVarTuple` has a list of arguments."""


class UnresolvableTypeError(UsageError):
    """An annotation names an undefined type, or is infinitely recursive."""

    code = "unresolvable_type"


def expand_alias(annotation: Any) -> Any:
    """Return the value of an alias with its type arguments substituted. Return any other `annotation` unchanged."""
    alias = get_origin(annotation) or annotation
    if not isinstance(alias, TypeAliasType):
        return annotation
    try:
        bindings = _bind_type_parameters(alias.__type_params__, list(get_args(annotation)))
        return expand_alias(_substitute_type(alias.__value__, bindings))
    except UnresolvableTypeError:
        raise
    except Exception as error:
        raise UnresolvableTypeError(
            f"The alias {alias.__name__} cannot be resolved: {error}.",
            hint=f"{UNDEFINED_TYPE_HINT} The definition must precede any call that receives the alias.",
        ) from None


def normalize_annotation(annotation: Any) -> Any:
    """Expand aliases and remove `Annotated`, since neither makes a new type. Keep `Annotated` that has a constraint."""
    annotation = expand_alias(annotation)
    if get_origin(annotation) is Annotated and not any(map(_is_constraint, annotation.__metadata__)):
        return normalize_annotation(annotation.__origin__)
    return annotation


def get_union_members(annotation: Any) -> list[Any]:
    """Return the distinct members of a union. Any other type is its own only member."""
    annotation = normalize_annotation(annotation)
    if not isinstance(annotation, UnionType):
        return [annotation]
    members = [member for argument in get_args(annotation) for member in get_union_members(argument)]
    # A member may be unhashable, so a set cannot remove the duplicates.
    return [member for index, member in enumerate(members) if member not in members[:index]]


def get_type_key(annotation: Any, _enclosing_aliases: tuple[Any, ...] = ()) -> Any:
    """Return a value that is equal for two annotations that differ only in aliases, at any depth."""
    if isinstance(get_origin(annotation) or annotation, TypeAliasType):
        is_recursive = annotation in _enclosing_aliases or len(_enclosing_aliases) >= _MAX_ALIAS_DEPTH
        if is_recursive:
            return annotation
        return get_type_key(expand_alias(annotation), (*_enclosing_aliases, annotation))
    origin, arguments = split_generic(annotation)
    if origin is Annotated:
        # A `Field` changes the schema of the type that has this one as its argument.
        metadata = tuple(item for item in arguments[1:] if isinstance(item, FieldInfo) or _is_constraint(item))
        inner_key = get_type_key(arguments[0], _enclosing_aliases)
        return (Annotated, inner_key, metadata) if metadata else inner_key
    if origin in (None, Literal):
        return annotation
    keys = tuple(get_type_key(argument, _enclosing_aliases) for argument in arguments)
    if origin is UnionType:
        members = frozenset().union(*(key if isinstance(key, frozenset) else {key} for key in keys))
        return members if len(members) > 1 else next(iter(members))
    return origin, keys


def split_generic(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the origin and arguments of `annotation`, also for a parametrized pydantic model, which is a class."""
    if metadata := _get_generic_metadata(annotation):
        return metadata["origin"], metadata["args"]
    return get_origin(annotation), get_args(annotation)


def iterate_literal_values(literal: Any) -> Iterator[Any]:
    """Yield the values of the `Literal` type `literal`, including those of each alias among its arguments."""
    for argument in get_args(literal):
        if expand_alias(argument) is argument:
            yield argument
            continue
        for member in get_union_members(argument):
            if member is NoneType:
                yield None
            else:
                yield from iterate_literal_values(member)


def _get_generic_metadata(annotation: Any) -> Any:
    return getattr(annotation, "__dict__", {}).get("__pydantic_generic_metadata__")


def _is_constraint(metadata: Any) -> bool:
    """Return whether one metadata item of `Annotated` affects validation."""
    if isinstance(metadata, FieldInfo):
        return bool(metadata.metadata)
    if any(base.__module__ == "annotated_types" for base in type(metadata).__mro__):
        return True
    return hasattr(metadata, "__get_pydantic_core_schema__") and not isinstance(metadata, type)


def _bind_type_parameters(parameters: tuple[Any, ...], arguments: list[Any]) -> _TypeBindings:
    bindings: dict[Any, Any] = {}
    for index, parameter in enumerate(parameters):
        if isinstance(parameter, TypeVarTuple):
            variadic_count = max(len(arguments) - len(parameters[index + 1 :]), 0)
            bindings[parameter], arguments = arguments[:variadic_count], arguments[variadic_count:]
        elif arguments:
            bindings[parameter] = arguments.pop(0)
        else:
            bindings[parameter] = _substitute_type(parameter.__default__, bindings) if parameter.has_default() else Any
    return bindings


def _substitute_type(annotation: Any, bindings: _TypeBindings) -> Any:
    # Python's own substitution skips the arguments of a generic pydantic model, because that is a class.
    if isinstance(annotation, TypeVar):
        annotation = bindings.get(annotation, annotation)
    elif bindings and (metadata := _get_generic_metadata(annotation)):
        if not metadata["origin"]:
            return annotation
        return metadata["origin"][*_substitute_arguments(metadata["args"], bindings)]
    elif bindings and (origin := get_origin(annotation)) not in (None, Literal):
        if origin is Annotated:
            return Annotated[_substitute_type(annotation.__origin__, bindings), *annotation.__metadata__]
        if origin is Unpack:  # Python simplifies `Union[*Ts]` to `Unpack[Ts]`.
            return Union[*_substitute_arguments([annotation], bindings)]
        return origin[*_substitute_arguments(get_args(annotation), bindings)]
    return NoneType if annotation is None else annotation


def _substitute_arguments(arguments: Iterable[Any], bindings: _TypeBindings) -> Iterator[Any]:
    for argument in arguments:
        if get_origin(argument) is Unpack and get_args(argument)[0] in bindings:
            yield from bindings[get_args(argument)[0]]
        else:
            yield _substitute_type(argument, bindings)
