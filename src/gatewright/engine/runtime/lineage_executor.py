"""Executes a stored run together with its redriven branches.

A run lets its redriven branches finish first, so that its later steps get their results. After a redriven branch, the
run that it was merged into continues.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.execution.run_group import RunGroup
from gatewright.engine.results import Run, RunSummary
from gatewright.engine.runtime.executor import Runtime, StoredRunRequest
from gatewright.store.database import Connection
from gatewright.store.tables import lineage, runs
from gatewright.store.tables.runs import RunRow
from gatewright.types import UNFINISHED_STATUSES


def may_have_branches(graph: CompiledGraph, row: RunRow) -> bool:
    """Return whether the result of `row` may depend on a redriven branch. It needs no query."""
    if not graph.has_fan_outs or row.branch_path:
        return False
    if row.status in UNFINISHED_STATUSES:
        return bool(row.epoch or row.derivation_kind)
    return bool(RunSummary.from_json(row.summary).missed)


@dataclass(slots=True)
class LineageExecutor:
    """`wait_for_owner` and `sync` apply to each run, as in `RunRequest`."""

    runtime: Runtime
    graph: CompiledGraph
    group: RunGroup
    wait_for_owner: bool
    sync: bool

    async def execute_run(self, row: RunRow, *, take_over: bool = False) -> Run[Any]:
        row = await self.execute_branches(row)
        run = await self._execute(row.id, row.key, row, take_over)
        if run.id != row.id and may_have_branches(self.graph, row):  # A merge replaced it meanwhile.
            run = await self._execute(row.id, (await self._load_successor(row)).key)
        if row.branch_path:
            await self._execute_related_runs(row, lineage.list_due_merges)
        return run

    async def execute_branches(self, row: RunRow) -> RunRow:
        """Execute the redriven branches of `row`, and return the run that has its id afterwards."""
        if not may_have_branches(self.graph, row):
            return row
        list_branches = partial(lineage.list_due_branches, now=self.runtime.services.clock.now())
        return await self._load_successor(row) if await self._execute_related_runs(row, list_branches) else row

    async def _execute_related_runs(self, row: RunRow, list_runs: Callable[[Connection, int], list[RunRow]]) -> bool:
        """Execute each run that `list_runs` finds in the lineage of `row` once. Return whether there was any."""
        executed_keys: set[int] = set()
        while not self.group.token.status:
            related_rows = await self.runtime.committer.read(
                lambda connection: list_runs(connection, lineage.get_root(connection, row.key))
            )
            new_rows = [related for related in related_rows if related.key not in executed_keys]
            if not new_rows:
                break
            for related in new_rows:
                executed_keys.add(related.key)
                await self._execute(related.id, related.key)
        return bool(executed_keys)

    async def _execute(self, run_id: str, key: int, row: RunRow | None = None, take_over: bool = False) -> Run[Any]:
        request = StoredRunRequest(
            self.graph, run_id, key, row, take_over, wait_for_owner=self.wait_for_owner, sync=self.sync
        )
        return await self.runtime.executor.execute(request, self.group)

    async def _load_successor(self, row: RunRow) -> RunRow:
        rows_by_id = await self.runtime.committer.read(
            lambda connection: runs.get_runs_by_id(connection, row.graph, [row.id])
        )
        return rows_by_id.get(row.id, row)
