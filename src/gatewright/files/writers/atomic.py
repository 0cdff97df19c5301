"""Atomic replacement of a file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gatewright.errors import UsageError


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Provide a temporary file that replaces `path` if the block succeeds, and is deleted if the block raises.

    Args:
        path: The file to create or replace. A symbolic link is followed, and an existing file keeps its mode.

    Yields:
        The path of an empty file in the same directory, for the block to write.

    Raises:
        UsageError: An `OSError` occurred, in the block or in the replacement. `path` is unchanged.
    """
    with convert_write_errors(path):
        real_path = path.resolve()
        temporary_path = real_path.with_name(f".gatewright-{secrets.token_hex(6)}.tmp")
        temporary_path.touch(exist_ok=False)
        try:
            if real_path.exists():
                shutil.copymode(real_path, temporary_path)
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(real_path)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def convert_write_errors(path: Path) -> Iterator[None]:
    """Raise an `OSError` from the block as a `UsageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise build_write_error(path, error) from None


def build_write_error(path: Path, error: OSError) -> UsageError:
    return UsageError(
        f"{path} cannot be written: {error.strerror or error}.",
        code="file_unwritable",
        hint="Check the directory's permissions and free space, and close the file if another program has it open.",
    )
