"""Choosing the budget scope of a batch, so that a cap follows a file's rows when the file changes."""

from gatewright._text import compute_hash
from gatewright.engine.batch.input_spool import SpooledRow
from gatewright.engine.compiler.registry import ResolvedVersion
from gatewright.engine.reuse import ReuseOptions
from gatewright.store.database import Connection
from gatewright.store.tables import budgets
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES, UNLIMITED, Budget


class BatchBudget:
    """Call `observe_run` for each stored row, then `choose_scope`, `assign_runs` for each page, and `recount_spend`.

    A batch continues the budget of its unfinished rows, if they have one. Otherwise it gets a scope of its own, and
    the earlier spend of its rows counts against it.
    """

    def __init__(self, resolved: ResolvedVersion, reuse: ReuseOptions) -> None:
        self._graph = resolved.graph
        self._rerun_id = None
        if reuse.is_rerun:
            self._rerun_id = compute_hash(resolved.version.code, resolved.role_bindings.identity, str(reuse.fresh))
        self._scope = ""
        self._scopes: set[str | None] = set()
        self._unfinished_scopes: set[str] = set()
        self.needs_assignment = False
        """Whether `assign_runs` may have a run to move."""

    def observe_run(self, run: RunRow) -> None:
        self._scopes.add(run.shared_scope)
        if run.status in UNFINISHED_STATUSES and run.shared_scope:
            self._unfinished_scopes.add(run.shared_scope)

    def continues_rerun(self, connection: Connection) -> bool:
        """Return whether the same `again` or `fresh` command has left rows unfinished under a budget."""
        rerun_ids = budgets.get_rerun_ids(connection, self._unfinished_scopes)
        return self._rerun_id is not None and self._rerun_id in rerun_ids.values()

    def choose_scope(self, connection: Connection, batch_id: str, budget: Budget | None) -> None:
        inherited_scopes = sorted(budgets.get_rerun_ids(connection, self._unfinished_scopes))
        is_new_rerun = self._rerun_id is not None and budget is not None and not self.continues_rerun(connection)
        if is_new_rerun or budget == UNLIMITED:
            inherited_scopes = []
        self._scope, *other_scopes = inherited_scopes or [batch_id]
        for other_scope in other_scopes:
            budgets.merge_scopes(connection, other_scope, self._scope)
        budgets.set_budget(connection, self._scope, budget)
        if self._rerun_id is not None:
            budgets.mark_rerun(connection, self._scope, self._rerun_id)
        # A run that replaces another inherits a scope that was not observed, and must not escape a given cap.
        has_other_scopes = budget is not None or self._scopes | {self._scope} != {batch_id}
        self.needs_assignment = has_other_scopes and bool(self._graph.roles)

    def assign_runs(self, connection: Connection, page: list[SpooledRow]) -> None:
        if self.needs_assignment:
            budgets.assign_scope(connection, self._graph.name, [row.id for row in page], self._scope)

    def recount_spend(self, connection: Connection) -> None:
        if self.needs_assignment:
            budgets.recount_spend(connection, self._scope)
