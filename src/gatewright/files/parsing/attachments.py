"""Loading of the files whose paths appear in rows."""

from pathlib import Path

from gatewright._text import quote_value
from gatewright.errors import UsageError
from gatewright.files.errors import RowError, convert_to_row_error
from gatewright.graph.file import File


def load_file(path: Path, base_directory: Path | None) -> File:
    """Load `path`, which must stay inside `base_directory` unless that is None."""
    try:
        full_path = join_inside_directory(base_directory, path) if base_directory else path
        if not full_path.is_file():
            raise RowError(
                f"the file {quote_value(path)} does not exist in {base_directory or Path.cwd()}.",
                code="file_not_found",
                hint="Correct the path.",
            )
        return File.from_path(full_path)
    except UsageError as error:
        raise convert_to_row_error(error) from None
    except (OSError, ValueError, RuntimeError) as error:
        raise build_unreadable_file_error(path, error) from None


def join_inside_directory(directory: Path, path: Path) -> Path:
    """Return `directory / path`, or raise `RowError` if it resolves to a location outside `directory`.

    Rows are untrusted input, and must not be able to send other files on this machine to a model.
    """
    if not (directory / path).resolve().is_relative_to(directory.resolve()):
        raise RowError(
            f"the path {quote_value(path)} is outside the directory {directory.resolve()}.",
            code="path_outside_directory",
            hint="Copy the file into that directory.",
        )
    return directory / path


def build_unreadable_file_error(path: Path, error: Exception) -> RowError:
    return RowError(
        f"the file {quote_value(path)} cannot be read: {getattr(error, 'strerror', error)}.",
        code="file_unreadable",
        hint="Check its path and permissions.",
    )
