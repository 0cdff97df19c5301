"""Leases on the chunks of a large fan-out, whose branches several workers record."""

import secrets

from gatewright.store.database import Connection, Database
from gatewright.store.tables.journal import BranchRange
from gatewright.store.tables.leases import Lease


class ChunkLease(Lease):
    """A lease that ends when either the chunk or its run changes owner.

    It also locks the run's row, so the ids of one run's entries increase in commit order, as readers assume.
    """

    depends_only_on_epoch = False

    def __init__(self, database: Database, run_key: int, epoch: int, fencing_token: int) -> None:
        self._fencing_token = fencing_token
        super().__init__(database, run_key, epoch)

    def build_condition(self, database: Database) -> str:
        return (
            "FROM gw_runs JOIN gw_chunks ON run = key "
            f"WHERE key = ? AND epoch = ? AND turn = {self._fencing_token}{database.for_update_clause}"
        )


def get_chunk_owner(connection: Connection, run_key: int, branches: BranchRange) -> str | None:
    query = "SELECT holder FROM gw_chunks WHERE run = ? AND place = ? AND first = ?"
    rows = connection.execute(query, (run_key, branches.fan_out, branches.indexes.start)).fetchall()
    return rows[0][0] if rows else None


def acquire_chunk(connection: Connection, run_key: int, branches: BranchRange, owner: str) -> int:
    """Make `owner` the chunk's owner, and return a fencing token that no other lease on a chunk of the run has."""
    fencing_token = secrets.randbits(62)
    connection.execute(
        "INSERT INTO gw_chunks VALUES (?, ?, ?, ?, ?) ON CONFLICT (run, place, first) "
        "DO UPDATE SET turn = excluded.turn, holder = excluded.holder",
        (run_key, branches.fan_out, branches.indexes.start, fencing_token, owner),
    )
    return fencing_token


def release_chunk(connection: Connection, run_key: int, fencing_token: int) -> None:
    statement = "UPDATE gw_chunks SET holder = NULL, turn = -1 WHERE run = ? AND turn = ?"
    connection.execute(statement, (run_key, fencing_token))
