"""A file or a pipe that can be read repeatedly, as lines of bounded length."""

import json
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from gatewright.errors import UsageError
from gatewright.files.errors import convert_to_usage_error
from gatewright.files.limits import MAX_ROW_CHARS, build_row_too_long_error

STDIN_PATH = "-"
_PREFIX_BYTES = 4096
_MAX_SKIPPED_CHUNKS = 16
"""The number of chunks of `MAX_ROW_CHARS` that are skipped in an overlong line before the source is rejected."""


@dataclass(frozen=True)
class FileSource:
    """A regular file to read rows from.

    Attributes:
        path: The file, which is a temporary copy if the source is a pipe.
        name: The name of the source in messages.
        base_directory: The directory from which the paths in rows start.
        encoding: The text encoding, or None for UTF-8, UTF-16 or UTF-32.
        is_stdin: Whether the file is a copy of standard input.
    """

    path: Path
    name: str
    base_directory: Path
    encoding: str | None
    is_stdin: bool = False

    def read_prefix(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(_PREFIX_BYTES)

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """Open the file with universal newlines, positioned after any byte-order mark."""
        encoding = self.encoding or json.detect_encoding(self.read_prefix())
        try:
            with self.path.open(encoding=encoding) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError:
            raise UsageError(
                f"{self.name} is not {self.encoding or 'UTF-8'} text.",
                code="invalid_encoding",
                hint='Save it as UTF-8, or set its encoding: ReadOptions(encoding="cp1252") for Excel on Windows.',
            ) from None

    def read_lines(self) -> Iterator[str]:
        """Return the lines without an enclosing Markdown fence. A line is truncated to `MAX_ROW_CHARS + 1`."""
        lines = self._read_bounded_lines()
        first_line = next(lines, "")
        if re.fullmatch(r"```\w*\s*", first_line):
            return _remove_fence(lines)
        return chain([first_line], lines) if first_line else lines

    def _read_bounded_lines(self) -> Iterator[str]:
        with self.open_text() as file:
            while line := file.readline(MAX_ROW_CHARS + 1):
                yield line
                skipped_chunk_count = 0
                while len(line) > MAX_ROW_CHARS and not line.endswith("\n"):
                    skipped_chunk_count += 1
                    if skipped_chunk_count > _MAX_SKIPPED_CHUNKS:
                        location = f"{self.name} has an unterminated line"
                        raise convert_to_usage_error(location, build_row_too_long_error())
                    line = file.readline(MAX_ROW_CHARS + 1)


def _remove_fence(lines: Iterator[str]) -> Iterator[str]:
    """Yield the `lines` that follow an opening Markdown fence, without the closing fence.

    Rows that were copied from a chat have such a fence. A fence line is data if any text follows it.
    """
    yield "\n"  # This replaces the opening fence, so that line numbers stay correct.
    pending_lines: list[str] = []
    for line in lines:
        if line.strip():
            yield from pending_lines
            pending_lines = []
        if line.strip() == "```" or pending_lines:
            pending_lines.append(line)
        else:
            yield line


@contextmanager
def open_source(raw_path: str, encoding: str | None) -> Iterator[FileSource]:
    """Open a regular file, a pipe or, if `raw_path` is `STDIN_PATH`, standard input."""
    path, is_stdin = Path(raw_path), raw_path == STDIN_PATH
    if not is_stdin and path.is_file():
        yield FileSource(path, raw_path, path.parent, encoding)
        return
    if is_stdin and sys.stdin.isatty():
        raise UsageError(
            f"The source is {STDIN_PATH!r}, but standard input is a terminal.",
            code="stdin_is_terminal",
            hint="Pipe the rows in, or pass the path of a file.",
        )
    # A pipe can be read only once, and header detection and `ColumnConventions` need several passes.
    with TemporaryDirectory(prefix="gatewright-") as temporary_directory:
        copy_path = Path(temporary_directory, "rows")
        with copy_path.open("wb") as copy_file:
            if is_stdin:
                shutil.copyfileobj(sys.stdin.buffer, copy_file)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, copy_file)
        yield FileSource(copy_path, "standard input" if is_stdin else raw_path, Path(), encoding, is_stdin)
