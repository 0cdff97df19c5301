"""Detection and parsing of the columns of a golden file that hold expected values."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, create_model

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.evals.datasets.cases import WHOLE_OUTPUT, Case
from gatewright.evals.datasets.dataset import Dataset, is_blank, remove_extra_fields
from gatewright.files.column_names import normalize_name, remove_repeat_suffix
from gatewright.files.parsing.scalars import normalize_label
from gatewright.files.schema import RowSchema as RowSchema
from gatewright.files.schema import get_item_type
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode

_ExpectedStatus = Literal["done", "stopped", "waiting", "failed"]
_COLUMN_HINT = "Name a column expected_NAME, pass expect={NAME: COLUMN}, or pass a custom scorer in scorers=."


class _Target(NamedTuple):
    """What a column is compared with.

    Attributes:
        kind: An output `"field"`, the output as an `"object"` with some of its fields, the `"outcome"` of a router
            or a gate, the `"status"` of the run, or a `"node"` that the run reaches.
        name: The name of the field, the router or the gate.
    """

    kind: Literal["field", "object", "outcome", "status", "node"]
    name: str = ""


class ExpectationReader:
    """Matches the columns of a dataset to the output fields, routers and gates of a graph, and reads them."""

    def __init__(self, dataset: Dataset, graph: Graph[Any, Any], cases: list[Case], expect: Mapping[str, str]) -> None:
        self._dataset = dataset
        self._graph = graph
        self._cases = cases
        schema = RowSchema(graph.output.type, {}) if graph.output else None
        self._is_scalar_output = bool(schema and schema.is_bare)
        self._field_types = {
            WHOLE_OUTPUT if self._is_scalar_output else field.name: field.type
            for field in (schema.fields if schema else ())
        }
        self._decision_nodes = {node.name: node for node in _iterate_decision_nodes(graph)}
        self._first_router = next((name for name, node in self._decision_nodes.items() if node.kind == "router"), None)
        self._columns: dict[_Target, str] = {}
        self._unmatched_columns: list[str] = []
        for name, column_name in expect.items():
            column = dataset.find_column(column_name, parameter="expect", code="expected_column_not_found")
            if not self._assign_column(normalize_name(name), column):
                raise UsageError(
                    f"The column {quote_value(column)} cannot be compared with {name!r}. {self._format_choices()}",
                    code="unknown_expectation_name",
                )
        self._detect_columns()

    def require_expected_columns(self) -> None:
        """Raise `UsageError` if no column holds an expected value, or an `expected_*` column matches nothing."""
        if self._unmatched_columns:
            raise UsageError(
                f"The column {quote_value(self._unmatched_columns[0])} matches nothing. {self._format_choices()}",
                code="unmatched_expected_column",
                hint=_COLUMN_HINT,
            )
        if not self._columns:
            raise UsageError(
                f"There is no column of expected values in {self._dataset.name}. {self._format_choices()}",
                code="no_expected_columns",
                hint=_COLUMN_HINT,
            )

    def populate_cases(self) -> None:
        """Read the expected values into the cases. Each is parsed as the type of the value it is compared with."""
        if not self._columns:
            return
        targets = {f"expected_{index}": target for index, target in enumerate(self._columns)}
        column_map = {key: self._columns[target] for key, target in targets.items()}
        fields: dict[str, Any] = {key: (self._get_type(target) | None, None) for key, target in targets.items()}
        row_model = create_model("Expected", __config__=ConfigDict(extra="allow"), **fields)
        fields_by_column = {
            normalize_name(column): target.name for target, column in self._columns.items() if target.kind == "field"
        }
        # If the column `expected` holds one field, a custom scorer gets that value without a dict around it.
        sole_field = fields_by_column.get("expected")
        for case, row in zip(self._cases, self._dataset.read_rows(row_model, column_map), strict=True):
            remove_extra_fields(case.input, column_map.values())
            error = row.error
            try:
                for key, target in targets.items():
                    if row.value is not None and key in row.value.model_fields_set:
                        self._set_expectation(case, target, getattr(row.value, key))
            except ValueError as value_error:
                error = f"{row.where}: {value_error}"
            if sole_field:
                case.expected = case.expected_fields.get(sole_field)
            elif case.expected_fields:
                case.expected = case.expected_fields
            if error and not case.error:
                case.error = _restore_column_names(error, column_map)

    def _get_unprefixed_names(self) -> list[str]:
        """Return the names that a column may have without the prefix `expected`."""
        return [*self._field_types, "route"] if self._first_router else list(self._field_types)

    def _format_choices(self) -> str:
        names = dict.fromkeys([*self._get_unprefixed_names(), *self._decision_nodes, "status", "node"])
        return f"A row for {self._graph.name} can expect: {', '.join(names)}."

    def _detect_columns(self) -> None:
        """Assign the `expected_*` columns or, if there are none, the columns that are named after output fields."""
        assert self._graph.input is not None
        input_columns = [*self._graph.input.field_names, *self._dataset.options.map.values(), "input"]
        used_names = {normalize_name(column) for column in (*input_columns, *self._columns.values())}
        unused_columns = [column for column in self._dataset.columns if normalize_name(column) not in used_names]
        for column in unused_columns:
            if not normalize_name(column).startswith("expected") or self._is_list_continuation(column):
                continue
            if self._get_cells(column) and not self._assign_column(
                normalize_name(column).removeprefix("expected"), column
            ):
                self._unmatched_columns.append(column)
        if not self._columns and not self._unmatched_columns:
            unprefixed_names = {normalize_name(name) for name in self._get_unprefixed_names()}
            for column in unused_columns:
                if normalize_name(column) in unprefixed_names:
                    self._assign_column(normalize_name(column), column)

    def _is_list_continuation(self, column: str) -> bool:
        """Return whether `column` repeats the column of a list field, which reads all of its repeats."""
        return any(
            first_column == remove_repeat_suffix(column) and get_item_type(self._field_types.get(target.name))
            for target, first_column in self._columns.items()
        )

    def _get_cells(self, column: str) -> list[Any]:
        """Return the cells of `column` that are not blank."""
        return [case.row[column] for case in self._cases if not is_blank(case.row.get(column))]

    def _assign_column(self, name: str, column: str) -> bool:
        """Record that `column` holds the expected value of `name`. Return False if `name` matches nothing."""
        target = self._find_target(name, column)
        if target is None:
            return False
        first_column = self._columns.setdefault(target, column)
        if first_column != column:
            raise UsageError(
                f"The columns {quote_value(first_column)} and {quote_value(column)} hold the same expected value.",
                code="duplicate_expected_column",
                hint="Remove one of them.",
            )
        return True

    def _find_target(self, name: str, column: str) -> _Target | None:
        """Return what the normalized `name` refers to, or None."""
        for field_name in self._field_types:
            if normalize_name(field_name) == name:
                return _Target("field", field_name)
        for node_name in self._decision_nodes:
            if normalize_name(node_name) == name:
                return _Target("outcome", node_name)
        if name == "status":
            return _Target("status")
        if name == "node":
            return _Target("node")
        if name == "route" and self._first_router:
            return _Target("outcome", self._first_router)
        if name in ("", WHOLE_OUTPUT):
            return self._infer_target(self._get_cells(column))
        if name.startswith(WHOLE_OUTPUT):
            return self._find_target(name.removeprefix(WHOLE_OUTPUT), column)
        return None

    def _infer_target(self, cells: list[Any]) -> _Target | None:
        """Return the target of a column named `expected` or `expected_output`, judging by its `cells`."""
        has_objects = any(isinstance(cell, dict) or str(cell).lstrip().startswith('{"') for cell in cells)
        if has_objects and self._field_types and not self._is_scalar_output:
            return _Target("object")
        if len(self._field_types) == 1:
            return _Target("field", next(iter(self._field_types)))
        router_name = self._first_router
        if router_name and all(_parse_outcome(self._decision_nodes[router_name], cell) for cell in cells):
            return _Target("outcome", router_name)
        return None

    def _get_type(self, target: _Target) -> Any:
        match target.kind:
            case "field":
                return self._field_types[target.name]
            case "object":
                # The fields use aliases, because an output field may have a name that a pydantic model cannot have.
                fields: dict[str, Any] = {
                    f"field_{index}": (field_type | None, Field(None, alias=name))
                    for index, (name, field_type) in enumerate(self._field_types.items())
                }
                return create_model("Output", __config__=ConfigDict(extra="forbid"), **fields)
            case "status":
                return _ExpectedStatus
            case _:
                return str

    def _set_expectation(self, case: Case, target: _Target, value: Any) -> None:
        """Store `value` in `case`. Raise `ValueError` if it names an outcome or a node that does not exist."""
        if target.kind == "field":
            case.expected_fields[target.name] = value
        elif is_blank(value):
            return
        elif target.kind == "object":
            case.expected_fields |= _get_fields_by_alias(value)
        elif target.kind == "status":
            case.expected_status = value
        elif target.kind == "outcome":
            decision_node = self._decision_nodes[target.name]
            outcome = _parse_outcome(decision_node, value)
            if not outcome:
                choices = ", ".join(decision_node.signature.outcomes)
                raise ValueError(f"{target.name} has no outcome {quote_value(value)}. Use one of: {choices}.")
            case.expected_outcomes[target.name] = outcome
        else:
            node = next(
                (
                    node
                    for node in self._graph.iterate_descendants()
                    if normalize_name(node.name) == normalize_name(value)
                ),
                None,
            )
            if node is None:
                raise ValueError(f"{self._graph.name} has no node {quote_value(value)}. Correct the name.")
            case.expected_node = node.name


def _iterate_decision_nodes(graph: Graph[Any, Any]) -> Iterator[BaseNode]:
    """Yield the routers and gates of `graph`, except those in fan-outs, which have many outcomes in one run."""
    for node in graph.children:
        if isinstance(node, Graph):
            yield from _iterate_decision_nodes(node)
        elif node.kind in ("router", "gate"):
            yield node


def _parse_outcome(node: BaseNode, cell: Any) -> str | None:
    """Return the outcome of `node` that `cell` names exactly, or else unambiguously after normalization."""
    outcomes_by_text = {outcome: outcome for outcome in node.signature.outcomes}
    for value, outcome in node.signature.choices.items():
        outcomes_by_text[str(getattr(value, "value", value))] = outcome
    if exact_match := outcomes_by_text.get(str(cell).strip()):
        return exact_match
    normalized_cell = normalize_label(str(cell))
    matches = {outcome for text, outcome in outcomes_by_text.items() if normalize_label(text) == normalized_cell}
    return matches.pop() if len(matches) == 1 else None


def _get_fields_by_alias(model: BaseModel) -> dict[str, Any]:
    """Return the fields that were explicitly set on `model`, keyed by alias."""
    return {
        field.alias or name: getattr(model, name)
        for name, field in type(model).model_fields.items()
        if name in model.model_fields_set
    }


def _restore_column_names(error: str, column_map: Mapping[str, str]) -> str:
    """Replace each generated field name in `error` with the name of its column."""
    # The reverse order replaces expected_10 before its prefix, expected_1.
    for field_name, column in reversed(list(column_map.items())):
        error = error.replace(field_name, column)
    return error
