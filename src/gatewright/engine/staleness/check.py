"""The part of the staleness check that runs the user's code: it needs the engine's loop, and no transaction."""

import time
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from gatewright._text import compute_hash
from gatewright.engine.compiler import format1
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.compiler.registry import GraphRegistry
from gatewright.engine.compiler.versions import has_result, is_format1
from gatewright.engine.reuse import StaleResults
from gatewright.engine.runtime.executor import Runtime
from gatewright.engine.staleness.comparison import RecordedRun, RunComparator, load_recorded_run
from gatewright.engine.staleness.sampling import Sample
from gatewright.store.database import Connection
from gatewright.store.tables import runs
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import VersionRow, replace_version, save_version

SAMPLE_TIMEOUT_SECONDS = 2.0
"""After this long, only the required runs of the sample are still compared."""


class RequestCheck:
    """Collects the finished runs that a call would return, and compares a sample with the current code."""

    def __init__(self, graphs: GraphRegistry, graph: CompiledGraph) -> None:
        self._graphs = graphs
        self._graph = graph
        self._sample = Sample(graph)
        self._has_passed = False
        self._format1_keys: dict[VersionRow, array[int]] = defaultdict(partial(array, "q"))

    @property
    def is_needed(self) -> bool:
        return self._sample.population_size > 0 and not self._has_passed

    def add_rows(self, connection: Connection, rows: Sequence[RunRow]) -> None:
        finished_rows = [row for row in rows if has_result(row) and row.branch_path is None]
        versions = [
            self._graphs.load_version(connection, version_id) for version_id in {row.version for row in finished_rows}
        ]
        format1_versions = {version.id: version for version in versions if is_format1(version)}
        for row in finished_rows:
            if row.version in format1_versions:
                self._format1_keys[format1_versions[row.version]].append(row.key)
        if not self._graph.roles:
            finished_rows = [row for row in finished_rows if row.version in format1_versions]
        self._sample.add_page(connection, finished_rows)

    async def require_current(self, runtime: Runtime) -> None:
        """Raise `StaleResults` if a sampled run differs. Otherwise record the fingerprint for format 1 runs."""
        if not self.is_needed:
            return
        graph, sample = self._graph, self._sample
        comparator = RunComparator(runtime.services, graph, runtime.committer.database.dialect)
        rerun_kinds = {version.id: format1.get_rerun_kinds(graph, version) for version in self._format1_keys}
        deadline, required_count = time.monotonic() + SAMPLE_TIMEOUT_SECONDS, len(sample.required_keys)
        changed_nodes: list[str] = []
        compared_count = 0
        for index, key in enumerate(sample.keys):
            if index >= required_count and time.monotonic() > deadline:
                break
            if record := await runtime.committer.read(partial(self._load_record, key=key)):
                node = await comparator.find_changed_node(record, rerun_kinds=rerun_kinds.get(record.row.version))
                changed_nodes += [node] if node else []
            compared_count += 1
        if changed_nodes:
            is_estimate = compared_count < sample.population_size
            count = round(len(changed_nodes) / compared_count * sample.population_size)
            estimate = f"; estimated from {compared_count:,} of them" if is_estimate else ""
            cause = f"other code or prompts (at {', '.join(sorted(set(changed_nodes)))}{estimate})"
            raise StaleResults(count, cause, has_effects=graph.has_effects)
        if self._format1_keys:
            await runtime.committer.write(self._upgrade_versions)
        self._has_passed = True

    def _load_record(self, connection: Connection, key: int) -> RecordedRun | None:
        row = runs.get_runs_by_key(connection, [key]).get(key)  # It may have been pruned meanwhile.
        return load_recorded_run(connection, self._graph, row) if row and has_result(row) else None

    def _upgrade_versions(self, connection: Connection) -> None:
        current_version = self._graphs.resolve_version(self._graph).version
        for old_version, keys in self._format1_keys.items():
            upgraded_version = current_version._replace(
                id=compute_hash(old_version.id, current_version.id),
                models=old_version.models,
                has_effects=old_version.has_effects,
            )
            save_version(connection, upgraded_version)
            replace_version(connection, keys, old_version.id, upgraded_version.id)
