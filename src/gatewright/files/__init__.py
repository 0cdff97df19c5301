"""Read typed rows from files and data frames, and write tables of results."""

from gatewright.files.reading import read_rows, read_value
from gatewright.files.results import build_result_row, build_run_columns
from gatewright.files.rows import ReadOptions, Row
from gatewright.files.writers.atomic import replace_atomically
from gatewright.files.writers.table import AtomicTableWriter, check_writable, write_table

__all__ = [
    "AtomicTableWriter",
    "ReadOptions",
    "Row",
    "build_result_row",
    "build_run_columns",
    "check_writable",
    "read_rows",
    "read_value",
    "replace_atomically",
    "write_table",
]
