"""Atomic writing of rows in constant memory, in the format that the path's suffix selects."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Protocol, Self

from gatewright.errors import UsageError
from gatewright.files.writers.atomic import build_write_error, convert_write_errors, replace_atomically
from gatewright.files.writers.text import CsvWriter, JsonLinesWriter
from gatewright.files.writers.xlsx import XlsxWriter


class FormatWriter(Protocol):
    """Writes one file format. It is constructed with a spool, which is a temporary file that buffers the rows."""

    def add_row(self, row: Mapping[str, Any]) -> None:
        """Append `row` to the spool."""

    def save(self, path: Path) -> None:
        """Write the spooled rows to `path`. The caller has rewound the spool."""


_WRITERS_BY_SUFFIX: dict[str, Callable[[IO[str]], FormatWriter]] = {
    ".jsonl": JsonLinesWriter,
    ".csv": partial(CsvWriter, separator=","),
    ".tsv": partial(CsvWriter, separator="\t"),
    ".xlsx": XlsxWriter,
}


def check_writable(path: str | os.PathLike[str]) -> None:
    """Check that `write_table` can write to `path`, before the rows are computed.

    Args:
        path: The file to check. It is neither created nor changed.

    Raises:
        UsageError: The suffix is unsupported, the directory does not exist, or the file cannot be written.
    """
    path = Path(path)
    if path.suffix.lower() not in _WRITERS_BY_SUFFIX:
        raise UsageError(
            f"{path} has the suffix {path.suffix!r}, which is not a supported output format.",
            code="unsupported_format",
            hint=f"End its name with one of: {', '.join(_WRITERS_BY_SUFFIX)}.",
        )
    with convert_write_errors(path):
        directory = path.resolve().parent
        if not directory.is_dir():
            raise UsageError(
                f"{path} cannot be written: the directory {directory} does not exist.",
                code="directory_not_found",
                hint="Create it first.",
            )
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise UsageError(
                f"{path} cannot be replaced: it is read-only or not a file.",
                code="file_unwritable",
                hint="Choose another name.",
            )
        TemporaryFile(dir=directory).close()


class AtomicTableWriter:
    """Collects rows and then writes them to a file atomically. Use it as a context manager.

    The rows are spooled to a temporary file in the same directory, because the header is known only after the last
    row. Leaving the context without `save` discards them.

    Args:
        path: The file to write. Its suffix selects the format: `.jsonl`, `.csv`, `.tsv` or `.xlsx`.

    Attributes:
        path: The file to write.
        row_count: The number of rows added so far.

    Raises:
        UsageError: `check_writable` rejects `path`.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        check_writable(path)
        self.path = Path(path)
        self.row_count = 0
        with convert_write_errors(self.path):
            self._spool = TemporaryFile(  # noqa: SIM115 (`__exit__` closes it)
                "w+", encoding="utf-8", errors="backslashreplace", newline="", dir=self.path.resolve().parent
            )
        self._writer = _WRITERS_BY_SUFFIX[self.path.suffix.lower()](self._spool)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # On a full disk, closing fails to flush rows that are discarded anyway.
            self._spool.close()

    def add_row(self, row: Mapping[str, Any]) -> None:
        """Append a row.

        Args:
            row: The cells by column name. A new name adds a column at the end.

        Raises:
            UsageError: The temporary file cannot be written.
        """
        try:
            self._writer.add_row(row)
        except OSError as error:
            raise build_write_error(self.path, error) from None
        self.row_count += 1

    def save(self) -> None:
        """Replace the file with the rows.

        Raises:
            UsageError: The file cannot be written, or the rows exceed a workbook's limits. The file is unchanged.
        """
        with replace_atomically(self.path) as temporary_path:
            self._spool.seek(0)
            self._writer.save(temporary_path)


def write_table(path: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]]) -> int:
    """Write `rows` to a file atomically. If an error occurs, an existing file is unchanged.

    Args:
        path: The file to write. Its suffix selects the format: `.jsonl`, `.csv`, `.tsv` or `.xlsx`.
        rows: The cells of each row by column name. The columns are the union of all names, in order of appearance.

    Returns:
        The number of rows written.

    Raises:
        UsageError: The suffix is unsupported, the file cannot be written, or the rows exceed a workbook's limits.
    """
    with AtomicTableWriter(path) as writer:
        for row in rows:
            writer.add_row(row)
        writer.save()
    return writer.row_count
