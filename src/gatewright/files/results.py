"""The columns of a result file: the input's columns, then the run's columns, then the output's fields."""

from collections.abc import Mapping, Sequence, Sized
from decimal import Decimal
from functools import lru_cache
from typing import Any, Protocol, SupportsFloat

from pydantic_core import to_jsonable_python

from gatewright.files.column_names import normalize_name

_COST_DECIMAL_PLACES = 8


class ReportableRun(Protocol):
    """The attributes of `gatewright.Run` that a result file records."""

    @property
    def id(self) -> str: ...
    @property
    def status(self) -> str: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def created(self) -> object: ...
    @property
    def calls(self) -> int: ...
    @property
    def cost(self) -> SupportsFloat | None: ...
    @property
    def missed(self) -> Sized: ...
    @property
    def notes(self) -> Sequence[str]: ...


def build_run_columns(run: ReportableRun) -> dict[str, Any]:
    """Return the columns that describe `run` in a result file.

    Args:
        run: The run of one input row.

    Returns:
        `status`, `reason`, `run_id`, `run_calls` and `run_cost`, then `run_missed` and `run_notes` if the run has
        missed branches or notes. `run_id` is None if the run was not stored, and `run_cost` if the cost is unknown.
    """
    columns: dict[str, Any] = {
        "status": run.status,
        "reason": run.reason,
        "run_id": run.id if run.created else None,
        "run_calls": run.calls,
        "run_cost": None if run.cost is None else round(float(run.cost), _COST_DECIMAL_PLACES),
    }
    if run.missed:
        columns["run_missed"] = len(run.missed)
    if run.notes:
        columns["run_notes"] = " ".join(run.notes)
    return columns


def build_result_row(input_columns: Mapping[str, Any], run_columns: Mapping[str, Any], output: Any) -> dict[str, Any]:
    """Merge an input row, its run and its output into one row of a result file.

    Args:
        input_columns: The cells of the input row. A name that conflicts with `run_columns` becomes `input.NAME`.
        run_columns: The result of `build_run_columns`. These names never change.
        output: The run's output. A field that conflicts with another column becomes `output.NAME`. An output that
            has no fields is written to the column `output`, and None adds no column.

    Returns:
        The cells by column name, in the order of the arguments.
    """
    output_columns = _build_output_columns(output)
    names = _resolve_name_conflicts(tuple(input_columns), tuple(run_columns), tuple(output_columns))
    return dict(zip(names, [*input_columns.values(), *run_columns.values(), *output_columns.values()], strict=True))


def _build_output_columns(output: Any) -> dict[str, Any]:
    # Serialization turns a `Decimal` into text. It is restored so that a workbook can store it as a number.
    json_value = to_jsonable_python(output, by_alias=False)
    if isinstance(json_value, dict):
        decimals = {name: value for name in json_value if isinstance(value := getattr(output, name, None), Decimal)}
        return json_value | decimals
    if json_value is None:
        return {}
    return {"output": output if isinstance(output, Decimal) else json_value}


@lru_cache(maxsize=64)
def _resolve_name_conflicts(
    input_names: tuple[str, ...], run_names: tuple[str, ...], output_names: tuple[str, ...]
) -> list[str]:
    names = [*_prefix_conflicting_names("input", input_names, run_names), *run_names]
    return names + _prefix_conflicting_names("output", output_names, names)


def _prefix_conflicting_names(prefix: str, names: Sequence[str], reserved_names: Sequence[str]) -> list[str]:
    """Return `names`, with `prefix` repeated before each one that matches a reserved name until it is unique."""
    normalized_reserved_names = set(map(normalize_name, reserved_names))
    used_names = {*names, *reserved_names}
    unique_names = []
    for name in names:
        if normalize_name(name) in normalized_reserved_names:
            while name in used_names:
                name = f"{prefix}.{name}"
            used_names.add(name)
        unique_names.append(name)
    return unique_names
