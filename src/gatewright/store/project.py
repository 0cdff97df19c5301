"""Finds the project directory, which holds `gatewright.toml` and the default store."""

import os
import stat
from pathlib import Path

SETTINGS_FILE = "gatewright.toml"
STORE_DIRECTORY = ".gatewright"
DEFAULT_STORE = f"{STORE_DIRECTORY}/store.db"


def find_project_directory(start: Path) -> Path:
    """Return the nearest directory, from `start` upward, that has settings or a default store; else `start`.

    The search ends at the root of a git repository. It also ends below a home directory, a world-writable directory
    and another user's files, so that a stray store there captures no unrelated project.
    """
    absolute_start = start.resolve()
    for directory in (absolute_start, *absolute_start.parents):
        markers = [directory / name for name in (SETTINGS_FILE, DEFAULT_STORE) if os.path.exists(directory / name)]
        if directory != absolute_start and not _is_private(directory, markers):
            break
        if markers:
            return start if directory == absolute_start else directory
        if os.path.exists(directory / ".git"):
            break
    return start


def find_store_project_directory(store_path: Path) -> Path:
    """Return the project directory of the SQLite store at the absolute `store_path`."""
    directory = store_path.parent
    return directory.parent if directory.name == STORE_DIRECTORY else find_project_directory(directory)


def _is_private(directory: Path, markers: list[Path]) -> bool:
    if directory in (directory.parent, Path(os.path.expanduser("~")).resolve()):
        return False
    if os.name != "posix":
        return True
    return not directory.stat().st_mode & stat.S_IWOTH and all(path.stat().st_uid == os.geteuid() for path in markers)
