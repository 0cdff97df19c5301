"""Opens the database backend that a path or a URL names."""

import logging
import os
import re
from os import PathLike, fspath
from pathlib import Path

from gatewright.errors import UsageError, get_install_hint
from gatewright.store.backends.sqlite import SqliteDatabase
from gatewright.store.database import Database

_POSTGRES_URL_PATTERN = re.compile(r"postgres(ql)?(\+\w+)?://", re.I)
# Treated as a path, a connection string would become a file with the password in its name.
_CONNECTION_STRING_PATTERN = re.compile(
    r"://|^postgres(ql)?(\+\w+)?:|(^|[\s;])(password|dbname|host)\s*=|^\w\w+:.+@", re.I
)
_logger = logging.getLogger("gatewright")


def get_store_path(location: str | PathLike[str] | None) -> Path | None:
    """Return the path of the SQLite file that `location` names, or None if it is a connection string or None."""
    if location is None or _CONNECTION_STRING_PATTERN.search(fspath(location).strip()):
        return None
    return Path(location).expanduser()


def open_database(location: str | PathLike[str] | None, *, create: bool = True) -> Database:
    """Open a store, and migrate it to the latest format.

    Args:
        location: The path of a SQLite file, a PostgreSQL URL, or None for a temporary store.
        create: Whether to create the store if it does not exist.

    Raises:
        UsageError: `location` is neither a path nor a PostgreSQL URL, or psycopg is not installed.
        StoreError: The store cannot be opened.
    """
    if location is None:
        return SqliteDatabase(None, create=create)
    text = fspath(location).strip()
    if _POSTGRES_URL_PATTERN.match(text):
        try:
            from gatewright.store.backends.postgres import PostgresDatabase
        except ModuleNotFoundError:
            raise UsageError(
                "A PostgreSQL store needs psycopg.", code="missing_dependency", hint=get_install_hint("distributed")
            ) from None
        return PostgresDatabase(text, create=create)
    if (path := get_store_path(location)) is None:
        # The message omits `location`, which may contain a password.
        raise UsageError(
            "The store's location is neither a file path nor a PostgreSQL URL.",
            code="invalid_store_location",
            hint="Pass a path, or a string of the form postgresql://USER@HOST:PORT/DATABASE.",
        )
    if create and not os.path.exists(path):
        _logger.info("Creating a new store at %s.", path.absolute())
    return SqliteDatabase(path, create=create)
