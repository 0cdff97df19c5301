"""The contents of files, stored once by SHA-256, and the runs that refer to them."""

import re
from collections.abc import Iterable, Mapping

from gatewright.store.database import Connection

_SHA256_PATTERN = re.compile(r"[0-9a-f]{64}")


def save_files(connection: Connection, run_key: int, files: Mapping[str, bytes]) -> None:
    """Store `files`, which maps each SHA-256 to its contents, and attach them to the run."""
    for digest, data in files.items():
        connection.execute("INSERT INTO gw_files VALUES (?, ?) ON CONFLICT DO NOTHING", (digest, data))
        connection.execute("INSERT INTO gw_run_files VALUES (?, ?) ON CONFLICT DO NOTHING", (run_key, digest))


def load_files(connection: Connection, run_key: int) -> dict[str, bytes]:
    """Return the contents of the run's files by SHA-256."""
    query = "SELECT sha256, data FROM gw_run_files JOIN gw_files USING (sha256) WHERE run = ?"
    return {digest: bytes(data) for digest, data in connection.execute(query, (run_key,)).fetchall()}


def share_files(connection: Connection, source_key: int, run_key: int) -> None:
    """Attach every file of the run `source_key` to the run `run_key`."""
    statement = "INSERT INTO gw_run_files SELECT ?, sha256 FROM gw_run_files WHERE run = ?"
    connection.execute(statement, (run_key, source_key))


def attach_referenced_files(connection: Connection, run_key: int, json_values: Iterable[str]) -> None:
    """Attach to the run each stored file whose SHA-256 occurs in `json_values`."""
    digests = {digest for value in json_values for digest in _SHA256_PATTERN.findall(value)}
    statement = "INSERT INTO gw_run_files SELECT ?, sha256 FROM gw_files WHERE sha256 = ? ON CONFLICT DO NOTHING"
    connection.executemany(statement, [(run_key, digest) for digest in digests])


def find_file(connection: Connection, sha256: str) -> bytes | None:
    rows = connection.execute("SELECT data FROM gw_files WHERE sha256 = ?", (sha256,)).fetchall()
    return bytes(rows[0][0]) if rows else None
