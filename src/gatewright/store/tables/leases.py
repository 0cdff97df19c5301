"""Leases, which make each write of a run's owner conditional on the run's epoch."""

from functools import lru_cache

from gatewright.store.database import Connection, Database
from gatewright.store.errors import LeaseLostError
from gatewright.store.tables import journal
from gatewright.store.tables.journal import JournalEntry


class Lease:
    """The right to write to the run `run_key` while its epoch is `epoch`.

    Each method raises `LeaseLostError`, and writes nothing, if the lease has ended.

    Attributes:
        run_key: The key of the run.
        token: The run's key and epoch, which are the parameters of `condition`.
        condition: The FROM and WHERE clauses of a SELECT that finds and locks the run only while the lease is valid.
    """

    __slots__ = ("_append_statement", "condition", "run_key", "token")

    depends_only_on_epoch = True
    """False in a subclass whose `condition` checks more than the epoch."""

    def __init__(self, database: Database, run_key: int, epoch: int) -> None:
        self.run_key = run_key
        self.token = (run_key, epoch)
        self.condition = self.build_condition(database)
        self._append_statement = _build_append_statement(type(database), self.condition)

    def build_condition(self, database: Database) -> str:
        return f"FROM gw_runs WHERE key = ? AND epoch = ?{database.for_update_clause}"

    def check(self, connection: Connection) -> None:
        """Keep the lease valid until the transaction of `connection` ends."""
        if not connection.execute(f"SELECT 1 {self.condition}", self.token).fetchall():
            raise LeaseLostError

    def append(self, connection: Connection, entry: JournalEntry) -> None:
        """Append `entry` to the journal in the transaction of `connection`."""
        if not connection.execute(self._append_statement, entry + self.token).rowcount:
            raise LeaseLostError

    def commit_entry(self, database: Database, entry: JournalEntry, *, wait: bool) -> None:
        """Append `entry` to the journal in a transaction of its own."""
        if not database.write(self._append_statement, entry + self.token, wait=wait):
            raise LeaseLostError


@lru_cache(64)
def _build_append_statement(backend: type[Database], condition: str) -> str:
    return backend.build_conditional_insert("gw_entries", (*journal.COLUMN_NAMES, "run"), condition)
