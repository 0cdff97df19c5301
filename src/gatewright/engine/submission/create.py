"""Creates runs, and decides what happens to the stored run of an id that is given again."""

from enum import Enum, auto

from gatewright.engine.compiler.registry import ResolvedVersion
from gatewright.engine.lineage.rerun import RerunPolicy
from gatewright.engine.reuse import ReuseOptions
from gatewright.graph.contracts import FileContents
from gatewright.store.database import Connection
from gatewright.store.tables import runs
from gatewright.store.tables.files import save_files
from gatewright.store.tables.runs import DerivationKind, NewRun, RunRow
from gatewright.types import UNFINISHED_STATUSES


class ExistingRunAction(Enum):
    RESUME = auto()
    """The run has not ended."""
    RETURN = auto()
    """The run has ended, and its result stands."""
    RESTART = auto()
    """The run was pruned, and its id is free."""
    RERUN = auto()
    """The caller asked for `again` or `fresh`."""
    WITHHOLD = auto()
    """Like `RERUN`, except that running it again could repeat an effect."""


class RunFactory:
    """Creates the runs of one call. Each method that takes a connection runs inside a transaction."""

    def __init__(self, resolved: ResolvedVersion, reuse: ReuseOptions, now: float) -> None:
        self.resolved = resolved
        self.reuse = reuse
        self.now = now
        self._policy: RerunPolicy | None = None

    def get_policy(self, connection: Connection) -> RerunPolicy:
        self._policy = self._policy or RerunPolicy(connection, self.resolved.graph, self.reuse)
        return self._policy

    def build_new_run(self, run_id: str, digest: str, input_json: str, batch_id: str | None = None) -> NewRun:
        version = self.resolved.version
        return NewRun(version.graph, run_id, version.id, digest, input_json, self.now, batch_id)

    def create_run(
        self, connection: Connection, new_run: NewRun, files: FileContents, owner: str | None
    ) -> RunRow | None:
        """Return the created run, or None if its id is taken. Without `owner`, the run is queued."""
        row = runs.create_run(connection, new_run, owner)
        if row:
            save_files(connection, row.key, files)
        return row

    def replace_run(
        self, connection: Connection, row: RunRow, new_run: NewRun, files: FileContents, derivation_kind: DerivationKind
    ) -> RunRow | None:
        """Queue `new_run` under the id of `row`. Return None if `row` has changed since it was read."""
        created_row = self.get_policy(connection).replace_run(
            connection, row, new_run._replace(derivation_kind=derivation_kind)
        )
        if created_row:
            save_files(connection, created_row.key, files)
        return created_row

    def choose_action(self, connection: Connection, row: RunRow, *, may_rerun: bool = True) -> ExistingRunAction:
        """Decide about `row`, whose input equals the new one. `may_rerun` is False if a rerun has produced it."""
        if row.status in UNFINISHED_STATUSES:
            return ExistingRunAction.RESUME
        policy = self.get_policy(connection)
        if policy.is_restartable(connection, row):
            return ExistingRunAction.RESTART
        if not (self.reuse.is_rerun and may_rerun):
            return ExistingRunAction.RETURN
        return ExistingRunAction.WITHHOLD if policy.find_effect_conflict(connection, row) else ExistingRunAction.RERUN

    def get_derivation_kind(self, action: ExistingRunAction) -> DerivationKind | None:
        """Return how the run that `action` creates derives from the stored one, or None if it creates none."""
        if action is ExistingRunAction.RERUN:
            return "fresh" if self.reuse.fresh else "again"
        return "restart" if action is ExistingRunAction.RESTART else None
