"""Validation of the collection that a Python caller passes as the inputs of a batch."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from pydantic import BaseModel

from gatewright.errors import UsageError
from gatewright.files.readers.data_frame import DataFrame, is_data_frame, read_frame_dicts
from gatewright.files.reading import read_rows
from gatewright.files.rows import Row

type BatchInputs[In] = Iterable[In | Row[In]] | DataFrame


def iterate_inputs(values: Any, input_type: Any) -> Iterable[Any]:
    """Return one item for each run: a `Row` for each row of a data frame, or else the items of `values`."""
    if is_data_frame(values):
        return read_rows(values, input_type)
    return require_collection(values, "values")


def iterate_dicts(rows: Any, parameter: str) -> Iterable[Any]:
    """Return a dict for each row of a data frame, or else the items of `rows`."""
    return read_frame_dicts(rows) if is_data_frame(rows) else require_collection(rows, parameter)


def require_collection(values: Any, parameter: str) -> Iterable[Any]:
    """Return `values`, or raise `UsageError` if it is not iterable or iterates over its keys or fields."""
    type_name = type(values).__name__
    if isinstance(values, Mapping):
        raise UsageError(
            f"{parameter} must be a collection of inputs, got a {type_name}, which iterates over its keys.",
            code="not_a_collection",
            hint=f"Pass [{parameter}] for one input, {parameter}.values() for its values, or a data frame for columns.",
        )
    iteration_method = getattr(type(values), "__iter__", None) or getattr(type(values), "__getitem__", None)
    if iteration_method in (None, BaseModel.__iter__):
        raise UsageError(
            f"{parameter} must be a collection of inputs, such as a list or a data frame, got a single {type_name}.",
            code="not_a_collection",
            hint=f"Pass [{parameter}] for one input.",
        )
    return cast("Iterable[Any]", values)
