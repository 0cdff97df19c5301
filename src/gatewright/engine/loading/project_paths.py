"""Recording a graph's file relative to its project, and finding the file again in a copy of the project."""

import json
from os import PathLike
from pathlib import Path

from gatewright.engine.loading.targets import add_import_directories
from gatewright.store.factory import get_store_path
from gatewright.store.project import find_store_project_directory
from gatewright.store.tables.versions import VersionRow

ORIGIN_KEY = "project_directory"
"""In a recorded structure: the directory that the target is relative to, if the store is not in that project."""


class ProjectPaths:
    def __init__(self, directory: Path, store_location: str | PathLike[str] | None) -> None:
        """`directory` is the project that the engine is created in."""
        self.directory = directory.resolve()
        self.store_path = (path := get_store_path(store_location)) and path.resolve()

    def make_relative(self, target: str) -> tuple[str, str | None]:
        """Return `target` as it is recorded, and the value for `ORIGIN_KEY`."""
        file, _, name = target.rpartition(":")
        store_project = self.store_path and find_store_project_directory(self.store_path)
        if not (path := Path(file)).is_absolute():
            return target, None if store_project == self.directory else str(self.directory)
        containing_directories = [
            base for base in (store_project, self.directory) if base and path.is_relative_to(base)
        ]
        base = max(containing_directories, key=lambda directory: len(directory.parts), default=self.directory)
        if base.anchor != path.anchor:
            return target, None
        return f"{path.relative_to(base, walk_up=True).as_posix()}:{name}", None if base == store_project else str(base)

    def _list_base_directories(self, version: VersionRow) -> list[Path]:
        """Return the directories that the target of `version` may be relative to, in order of preference."""
        if origin := json.loads(version.graph_structure).get(ORIGIN_KEY):
            return [self.directory, Path(origin)]
        if self.store_path:
            return [find_store_project_directory(self.store_path), self.store_path.parent]
        return [self.directory]

    def list_targets(self, version: VersionRow) -> list[str]:
        """Return the target of `version` for each absolute path that its file may now have, in order of preference.

        For a target that names a module, add its possible directories to `sys.path` instead.
        """
        file, _, name = (version.target or "").rpartition(":")
        bases = self._list_base_directories(version)
        if not file.endswith(".py"):
            add_import_directories(bases)
            return [f"{file}:{name}"]
        path = Path(file)
        candidates = [base / path for base in bases]
        if path.is_absolute() and not path.is_relative_to(bases[0]):
            # Store format 1 recorded absolute paths. A copied project has the file under the same last parts.
            candidates[:0] = [bases[0].joinpath(*path.parts[start:]) for start in range(1, len(path.parts))]
        return [f"{candidate}:{name}" for candidate in list(filter(Path.is_file, candidates)) or [bases[0] / path]]
