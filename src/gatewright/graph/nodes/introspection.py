"""Building a node's `Signature` from the annotations of its function."""

import enum
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, SimpleNamespace
from typing import Annotated, Any, Literal, NamedTuple, get_origin, get_type_hints

from gatewright.graph.aliases import (
    UNDEFINED_TYPE_HINT,
    UnresolvableTypeError,
    get_union_members,
    iterate_literal_values,
    normalize_annotation,
)
from gatewright.graph.contracts import Contract, get_contract
from gatewright.graph.diagnostics import Violation
from gatewright.graph.injection import INJECTED_TYPES
from gatewright.graph.nodes.signature import NONE_OUTCOME, STOP_OUTCOME, NodeKind, Param, Signature
from gatewright.graph.verdicts import VERDICT_TYPES, Stop

EMPTY: Any = inspect.Parameter.empty
"""The marker for a missing annotation or default."""
_DEFAULT_GATE_OUTCOMES = ("accept", "reject")


class _AnnotatedParameter(NamedTuple):
    name: str
    annotation: Any
    default: Any


def inspect_function(fn: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `fn` with its annotations evaluated. An undefined name becomes a forward reference."""
    return inspect.signature(fn, annotation_format=Format.FORWARDREF)


def unwrap_function(fn: Callable[..., Any]) -> Any:
    """Return the function that `fn` wraps as a `functools.partial` or as a decorator's wrapper."""
    return inspect.unwrap(getattr(fn, "func", fn))


def build_signature(
    fn: Callable[..., Any],
    python_signature: inspect.Signature,
    kind: NodeKind,
    local_names: Mapping[str, Any],
    reads: Sequence[Any] | None,
    returns: Any,
) -> Signature:
    """Return the signature of a node. Errors in the annotations become its `violations`.

    Args:
        fn: The node's function. String annotations are evaluated in its globals.
        python_signature: The result of `inspect_function(fn)` when the node was created.
        kind: The kind of the node.
        local_names: Further names for string annotations.
        reads: Types that replace the parameter annotations, or None.
        returns: A type that replaces the return annotation, or `EMPTY`.
    """
    global_names = getattr(unwrap_function(fn), "__globals__", {})

    def resolve_annotation(annotation: Any) -> Any:
        if annotation is EMPTY:
            return EMPTY
        owner = SimpleNamespace(__annotations__={"value": annotation})
        hints = get_type_hints(owner, global_names, dict(local_names), include_extras=True)
        return normalize_annotation(hints["value"])

    try:
        if reads is None:
            parameters = [
                _AnnotatedParameter(parameter.name, resolve_annotation(parameter.annotation), parameter.default)
                for parameter in python_signature.parameters.values()
                if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            ]
        else:
            parameters = [
                _AnnotatedParameter(f"argument {position}", annotation, EMPTY)
                for position, annotation in enumerate(reads, 1)
            ]
        return_type = resolve_annotation(python_signature.return_annotation if returns is EMPTY else returns)
        return _build_resolved_signature(kind, parameters, return_type)
    except UnresolvableTypeError as error:
        violation = Violation(error.code, error.message, error.hint or UNDEFINED_TYPE_HINT)
    except Exception as error:  # Evaluating an annotation runs user code, which can raise anything.
        problem = f"An annotation cannot be resolved: {error}."
        violation = Violation(UnresolvableTypeError.code, problem, UNDEFINED_TYPE_HINT)
    return Signature(outcomes={NONE_OUTCOME: None}, violations=(violation,))


def check_named_contract(annotation: Any, description: str, violations: list[Violation]) -> Contract:
    """Return the contract of `annotation`. If it is not named, append a violation that starts with `description`."""
    contract = get_contract(annotation)
    if contract.is_named:
        return contract
    element = _get_innermost_contract(contract)
    if get_origin(element.type) is Annotated:
        problem = f"{description} has constraints in Annotated, which does not create a distinct type."
        fix = 'Name the type, so that the constraints are checked: `Note = NewType("Note", Annotated[...])`.'
        violations.append(Violation("unnamed_constraint", problem, fix))
    else:
        problem = f"{description} is a bare {contract.name}, so it could be confused with any other value of that type."
        fix = f'Name it: `Note = NewType("Note", {element.name})`, or use a pydantic model, a dataclass or an enum.'
        violations.append(Violation("unnamed_type", problem, fix))
    return contract


def _build_resolved_signature(kind: NodeKind, parameters: Sequence[_AnnotatedParameter], return_type: Any) -> Signature:
    violations: list[Violation] = []
    params = tuple(_build_param(parameter, violations) for parameter in parameters)
    if return_type is EMPTY:
        examples = {"gate": "`-> gw.Accept | gw.Reject`", "router": '`-> Literal["a", "b"]`'}
        fix = f"Add one: {examples.get(kind, '`-> YourType` or `-> None`')}."
        violations.append(Violation("missing_return_annotation", "It has no return annotation.", fix))
        labels = _DEFAULT_GATE_OUTCOMES if kind == "gate" else (NONE_OUTCOME,)
        return Signature(params, dict.fromkeys(labels), violations=tuple(violations))
    members = get_union_members(return_type)
    if kind == "gate":
        outcomes = _build_gate_outcomes(members, violations)
        return Signature(params, outcomes, violations=tuple(violations))
    if kind == "router":
        choices = _build_router_choices(members, violations)
        return Signature(params, dict.fromkeys(choices.values()), choices=choices, violations=tuple(violations))
    outcomes = _build_result_outcomes(members, violations)
    return Signature(params, outcomes, may_stop=Stop in members, violations=tuple(violations))


def _get_innermost_contract(contract: Contract) -> Contract:
    while argument := contract.item or contract.verdict_subject:
        contract = argument
    return contract


def _is_state_type(annotation: Any) -> bool:
    """Return whether a parameter with this annotation reads the state, even if it has a default.

    A named type inside `Annotated` counts, so that its constraints are reported instead of being ignored.
    """
    element = _get_innermost_contract(get_contract(annotation))
    if get_origin(element.type) is Annotated:
        return any(map(_is_state_type, get_union_members(element.type.__origin__)))
    return element.is_named


def _build_param(parameter: _AnnotatedParameter, violations: list[Violation]) -> Param:
    name, annotation, default = parameter
    if any(annotation is injected_type for injected_type in INJECTED_TYPES):
        return Param(name, injected_type=annotation)
    members = get_union_members(annotation)
    value_types = [member for member in members if member is not NoneType]
    has_default = default is not EMPTY
    if has_default and (annotation is EMPTY or not any(map(_is_state_type, value_types))):
        return Param(name, default=default)
    if annotation is EMPTY:
        fix = f"Annotate it with the type to read: `{name}: YourType`."
        violations.append(Violation("missing_parameter_annotation", f"The parameter `{name}` has no annotation.", fix))
        return Param(name)
    if len(value_types) != 1:
        fix = "Take one optional parameter for each type: `a: A | None, b: B | None`."
        violations.append(Violation("union_parameter", f"The parameter `{name}` must name exactly one type.", fix))
        return Param(name)
    contract = check_named_contract(value_types[0], f"The parameter `{name}`", violations)
    is_optional = has_default or NoneType in members
    return Param(name, contract, is_optional, default=default if has_default else None)


def _build_result_outcomes(members: Sequence[Any], violations: list[Violation]) -> dict[str, Contract | None]:
    outcomes: dict[str, Contract | None] = {}
    for member in members:
        if member is NoneType:
            outcomes[NONE_OUTCOME] = None
        elif member in VERDICT_TYPES.values():
            problem = f"It returns gw.{member.__name__}, which only a gate may return."
            violations.append(Violation("verdict_outside_gate", problem, "Decorate it with @gw.gate."))
        elif member is not Stop:
            contract = check_named_contract(member, "Its result", violations)
            if contract.name == STOP_OUTCOME:
                problem = "Its result type is named Stop, but is not gw.Stop."
                violations.append(Violation("reserved_type_name", problem, "Rename that type."))
            for other in outcomes.values():
                if other and not _is_distinguishable(contract, other):
                    problem = f"Its result types {other.name} and {contract.name} cannot be distinguished at run time."
                    fix = "Make each a pydantic model or a dataclass with a distinct name."
                    violations.append(Violation("ambiguous_result_types", problem, fix))
            outcomes[contract.name] = contract
    return outcomes


def _is_distinguishable(first: Contract, second: Contract) -> bool:
    if first.is_union or second.is_union:
        return False
    return first.name != second.name and first.python_class is not second.python_class


def _build_gate_outcomes(members: Sequence[Any], violations: list[Violation]) -> dict[str, Contract | None]:
    if not all(member in VERDICT_TYPES.values() for member in members):
        problem = "A gate must return gw.Accept, gw.Reject or gw.Unsure."
        fix = "Annotate it with the verdicts that it can return: `-> gw.Accept | gw.Reject | gw.Unsure`."
        violations.append(Violation("invalid_gate_result", problem, fix))
    labels = [label for label, verdict_type in VERDICT_TYPES.items() if verdict_type in members]
    return dict.fromkeys(labels or _DEFAULT_GATE_OUTCOMES)


def _build_router_choices(members: Sequence[Any], violations: list[Violation]) -> dict[Any, str]:
    values: list[Any] = []
    for member in members:
        if member is bool:
            values += [True, False]
        elif get_origin(member) is Literal:
            values += iterate_literal_values(member)
        elif isinstance(member, type) and issubclass(member, enum.Enum):
            values += list(member)
        else:
            problem = "A router must return a Literal, a bool or an enum."
            violations.append(Violation("invalid_router_result", problem, 'Write `-> Literal["a", "b"]`.'))
    # Pairing each value with its type keeps equal values such as 1 and True distinct.
    distinct_count = len({(type(value), value) for value in values})
    choices = {value: value.name if isinstance(value, enum.Enum) else str(value) for value in values}
    if len(set(choices.values())) < distinct_count:
        problem = "Two of its values are equal or have the same name."
        violations.append(Violation("ambiguous_router_values", problem, "Give each value a distinct name."))
    return choices
