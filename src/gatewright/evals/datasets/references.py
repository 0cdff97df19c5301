"""Resolution of `{"same_as": ID}`, by which an export of reviews or dead letters refers to a value in another row."""

import dataclasses
import re
from typing import Any

from gatewright.engine.operations.run_inputs import SAME_AS
from gatewright.files import Row
from gatewright.files.column_names import normalize_name

_REFERENCE_PATTERN = re.compile(rf'\{{"{SAME_AS}": ?(\d+)\}}')


def resolve_references(rows: list[Row[Any]], type_name: str) -> list[Row[Any]]:
    """Return `rows`, which hold values of the type `type_name`, with each reference replaced by its value."""
    rows_by_id = {str(_get_row_id(row)): row for row in rows}
    value_column = next(
        (column for column in rows[0].columns if normalize_name(column) == normalize_name(type_name)), None
    )

    def resolve_row(row: Row[Any]) -> Row[Any]:
        target_id = _parse_reference(row.columns.get(value_column)) if value_column else None
        if target_id is None and (value_column is None or row.error):
            target_id = row.columns.get(SAME_AS)
        if not target_id or not _get_row_id(row):
            return row
        if target_row := rows_by_id.get(str(target_id)):
            return dataclasses.replace(row, value=target_row.value, error=target_row.error)
        error = (
            f"{row.where}: its {type_name} is in the row with the id {target_id}, which is missing. "
            "Export the file again."
        )
        return dataclasses.replace(row, value=None, error=error)

    return [resolve_row(row) for row in rows]


def _get_row_id(row: Row[Any]) -> Any:
    return row.columns.get("dead_id") or row.columns.get("review_id")


def _parse_reference(cell: Any) -> Any:
    """Return the id that `cell` refers to, or None if `cell` is not a reference."""
    if isinstance(cell, dict):
        return cell.get(SAME_AS) if len(cell) == 1 else None
    match = _REFERENCE_PATTERN.fullmatch(cell) if isinstance(cell, str) else None
    return match[1] if match else None
