"""Translates the errors of SQLite and of the file system into `StoreError`."""

import errno
import sqlite3

from gatewright.errors import StoreError

_NOT_WRITABLE = (
    "store_not_writable",
    "Make the file and its directory writable, or pass another db to gw.Engine.",
)
_CODES_AND_HINTS = {
    sqlite3.SQLITE_FULL: ("store_disk_full", "Free some disk space, then retry."),
    sqlite3.SQLITE_IOERR: ("store_io_error", "Check that the disk has space and works, then retry."),
    sqlite3.SQLITE_READONLY: _NOT_WRITABLE,
    sqlite3.SQLITE_CANTOPEN: _NOT_WRITABLE,
    sqlite3.SQLITE_CORRUPT: ("store_corrupt", "Restore it from a backup, or try the .recover command of sqlite3."),
}
"""The error code and the hint for each SQLite result code that is a failure of the store, and not of a statement."""
_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


def translate_error(error: sqlite3.Error | OSError, store_name: str) -> Exception:
    """Return a `StoreError` for a failure of the store, and `error` itself for a failure of one statement."""
    if isinstance(error, OSError):
        cause = error.strerror
        result_code = sqlite3.SQLITE_IOERR if error.errno in _DISK_ERRNOS else sqlite3.SQLITE_CANTOPEN
    else:
        cause = str(error)
        result_code = get_result_code(error)
    if result_code == sqlite3.SQLITE_NOTADB:
        return build_not_a_store_error(store_name)
    if result_code not in _CODES_AND_HINTS:
        return error
    code, hint = _CODES_AND_HINTS[result_code]
    return StoreError(f"The store {store_name} cannot be used: {cause}.", code=code, hint=hint)


def build_not_a_store_error(store_name: str) -> StoreError:
    return StoreError(
        f"{store_name} is not a Gatewright store. The file was not changed.",
        code="not_a_store",
        hint="Pass another db to gw.Engine.",
    )


def get_result_code(error: sqlite3.Error) -> int:
    """Return the primary SQLite result code of `error`, or 0 if the `sqlite3` module raised it."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
