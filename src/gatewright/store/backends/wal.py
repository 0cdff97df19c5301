"""Syncs the write-ahead log of a SQLite store to the disk."""

import errno
import os
import sys
from io import FileIO
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_UNSUPPORTED_ERRNOS = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)


class WriteAheadLog:
    """The `-wal` file of the store at `store_path`."""

    def __init__(self, store_path: Path) -> None:
        self._path = f"{store_path}-wal"
        self._file: FileIO | None = None

    def sync(self) -> None:
        """Sync the log without blocking other commits. A checkpoint has synced any commit that is no longer in it."""
        file = self._file = self._file or FileIO(self._path, "r+")
        _sync_file(file.fileno())

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _sync_file(descriptor: int) -> None:
    # On macOS, `fsync` leaves the data in the drive's cache, and only `F_FULLFSYNC` flushes that cache.
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRNOS:  # Some file systems support only `fsync`.
                raise
    getattr(os, "fdatasync", os.fsync)(descriptor)
