"""Creates a batch from stored runs, for `resume` and `redrive`."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict

from gatewright.engine.batch.batch import Batch
from gatewright.engine.batch.input_spool import MAX_PAGE_CHARACTERS, MAX_PAGE_ROWS
from gatewright.engine.batch.jobs import create_job
from gatewright.engine.batch.ordered_results import Job
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import build_run
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.runtime.lifecycle import EngineLifecycle
from gatewright.engine.runtime.scheduler import load_run_graph
from gatewright.errors import Refused
from gatewright.store.database import Connection
from gatewright.store.queries.scheduling import list_unfinished_keys
from gatewright.store.tables import budgets, runs
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES, Budget

_PAGE_GROWTH_FACTOR = 8


class ResumeOptions(TypedDict, total=False):
    """The options of `Engine.resume`, which describes them."""

    concurrency: int
    budget: Budget | None
    run_budget: Budget | None
    take_over: bool


def create_resumed_batch(
    lifecycle: EngineLifecycle,
    selected_rows: Sequence[RunRow] | None,
    graph_name: str | None = None,
    *,
    concurrency: int,
    budget: Budget | None = None,
    run_budget: Budget | None = None,
    take_over: bool = False,
) -> Batch[Any]:
    """Resume `selected_rows` or, if that is None, every unfinished run of `graph_name` or of the store."""
    budgets.has_cost_cap(budget, run_budget)  # Validates their types.
    if selected_rows is None:
        with lifecycle.get_database().read_only_connection() as connection:
            keys = list_unfinished_keys(connection, graph_name)
    else:
        keys = [row.key for row in selected_rows]
    resumption = _Resumption(keys, selected_rows is not None, budget, run_budget, take_over)
    return Batch(lifecycle, resumption.iterate_jobs, len(keys), concurrency)


@dataclass
class _Resumption:
    """Runs that the caller selected wait for their owners, and raise if their graph cannot be loaded."""

    keys: list[int]
    is_selected: bool
    budget: Budget | None
    run_budget: Budget | None
    take_over: bool
    groups_by_scope: dict[str | int, RunGroup] = field(default_factory=dict)
    """One for each original batch, so that a batch that pauses holds up no other."""

    async def iterate_jobs(self, runtime: Runtime, group: RunGroup) -> AsyncGenerator[list[Job]]:
        start, page_size = 0, 1
        while page_keys := self.keys[start : start + page_size]:
            rows_by_key = await runtime.committer.read(partial(runs.get_runs_by_key, keys=page_keys))
            rows = [rows_by_key[key] for key in page_keys if key in rows_by_key]
            # The inputs of the next page are assumed to be as long as these.
            max_input_length = max((len(row.input or "") for row in rows), default=0)
            start += page_size
            page_size = min(
                _PAGE_GROWTH_FACTOR * page_size, MAX_PAGE_ROWS, MAX_PAGE_CHARACTERS // (max_input_length + 1) + 1
            )
            if self.budget or self.run_budget:
                await runtime.committer.write(partial(self._replace_budgets, rows=rows))
            yield [await self._create_job(runtime, group, row) for row in rows]

    def _replace_budgets(self, connection: Connection, rows: list[RunRow]) -> None:
        for scope in dict.fromkeys(row.shared_scope or row.key for row in rows):
            if scope not in self.groups_by_scope:
                budgets.set_budget(connection, scope, self.budget)
        for row in rows:
            budgets.set_budget(connection, row.key, self.run_budget)

    async def _create_job(self, runtime: Runtime, parent_group: RunGroup, row: RunRow) -> Job:
        scope = row.shared_scope or row.key
        if scope not in self.groups_by_scope:
            self.groups_by_scope[scope] = parent_group.create_child()
        try:
            graph = await load_run_graph(runtime, row)
        except Refused as error:
            if row.status not in UNFINISHED_STATUSES:
                return build_run(row)
            if self.is_selected:
                raise
            return build_run(row._replace(status="paused", reason=str(error), reason_code=error.code))
        group = self.groups_by_scope[scope]
        return create_job(runtime, graph, row, group, take_over=self.take_over, wait_for_owner=self.is_selected)
