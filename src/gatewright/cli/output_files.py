"""Validates and writes the files that `--output` names."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from gatewright._text import pluralize
from gatewright.cli.rendering.output import make_text, print_json, print_note
from gatewright.errors import Refused, UsageError
from gatewright.files import check_writable, write_table
from gatewright.files.writers.permissions import create_owner_only


def validate_output_path(output_path: Path, *input_locations: str | None) -> None:
    """Raise `UsageError` if `output_path` cannot be written, is an input file, or is inside an input directory."""
    check_writable(output_path)
    input_paths = [Path(location) for location in input_locations if location and location != "-"]
    for input_path in input_paths:
        if output_path.resolve().is_relative_to(input_path.resolve()):
            conflict = "would be read as a row by the next run" if input_path.is_dir() else "would replace the input"
            raise UsageError(f"{output_path} {conflict}.", code="output_overlaps_input", hint="Pass another --output.")


def export_rows(rows: Iterable[Mapping[str, Any]], output_path: Path | None, noun: str) -> None:
    """Write `rows` to `output_path`, or print them as JSON Lines if it is None. `noun` names one row in messages.

    Raise `Refused` if there are no rows, so that an existing file is not replaced by an empty one.
    """
    iterator = iter(rows)
    first_row = next(iterator, None)
    if first_row is None:
        raise Refused(f"No {noun} matches, so nothing was written.", code="nothing_to_export")
    all_rows = chain([first_row], iterator)
    if output_path is None:
        for row in all_rows:
            print_json(row)
        return
    with create_owner_only(output_path):
        row_count = write_table(output_path, all_rows)
    print_note(f"Wrote {pluralize(row_count, noun)} to ", make_text(output_path, "bold"), ".")
