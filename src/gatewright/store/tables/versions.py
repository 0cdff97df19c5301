"""Graph versions: the code and the models under which runs execute."""

from collections.abc import Iterable
from typing import NamedTuple

from gatewright.store.database import Connection, build_placeholders
from gatewright.store.tables.columns import join_columns


class VersionRow(NamedTuple):
    """A row of `gw_versions`.

    Attributes:
        target: Where to import the graph from, if that is known.
        code: The fingerprint of the graph's code.
        models: The model of each role, as JSON.
        graph_structure: The graph's nodes and edges, as JSON.
    """

    id: str
    graph: str
    target: str | None
    code: str
    models: str
    graph_structure: str
    has_effects: int


_COLUMNS = join_columns(VersionRow._fields)


def save_version(connection: Connection, version: VersionRow) -> None:
    statement = f"INSERT INTO gw_versions ({_COLUMNS}) VALUES ({build_placeholders(version)}) ON CONFLICT DO NOTHING"
    connection.execute(statement, version)


def get_version(connection: Connection, version_id: str) -> VersionRow:
    [row] = connection.execute(f"SELECT {_COLUMNS} FROM gw_versions WHERE id = ?", (version_id,)).fetchall()
    return VersionRow._make(row)


def replace_version(connection: Connection, run_keys: Iterable[int], old_version_id: str, new_version_id: str) -> None:
    """Set the version of those of `run_keys` that still have `old_version_id`."""
    connection.executemany(
        "UPDATE gw_runs SET version = ? WHERE key = ? AND version = ?",
        [(new_version_id, run_key, old_version_id) for run_key in run_keys],
    )
