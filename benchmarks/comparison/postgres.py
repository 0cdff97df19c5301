"""A separate PostgreSQL database for each sample."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg

_DATABASE_NAME = "benchmark"


def get_server_version(server_url: str) -> str:
    with psycopg.connect(server_url) as connection:
        [(server_version,)] = connection.execute("SHOW server_version").fetchall()
    return server_version.split()[0]


@contextmanager
def create_temporary_database(server_url: str, *, synchronous_commit: bool) -> Iterator[str]:
    """Yield the URL of an empty database, then drop it so that its autovacuum cannot slow the next sample."""
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {_DATABASE_NAME}")
        try:
            setting = "on" if synchronous_commit else "off"
            connection.execute(f"ALTER DATABASE {_DATABASE_NAME} SET synchronous_commit = {setting}")
            yield urlsplit(server_url)._replace(path=f"/{_DATABASE_NAME}").geturl()
        finally:
            connection.execute(f"DROP DATABASE {_DATABASE_NAME} WITH (FORCE)")
