"""The graphs that an engine knows, and the version (code and models) under which each run continues."""

import json
import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from gatewright._text import compute_hash
from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.loading.project_paths import ORIGIN_KEY, ProjectPaths
from gatewright.engine.loading.script_guard import require_not_loading
from gatewright.engine.loading.targets import load_graph
from gatewright.errors import Refused, UsageError
from gatewright.graph.checks import Proof
from gatewright.graph.graph import Graph
from gatewright.graph.retry import Retry, require_retry
from gatewright.models.registry import ModelRegistry, RoleBindings, compute_bindings_identity
from gatewright.store.database import Connection
from gatewright.store.tables.runs import RunRow
from gatewright.store.tables.versions import VersionRow, get_version
lazy from gatewright.engine.compiler import versions

_get_model_identity = lru_cache(64)(compute_bindings_identity)


class ResolvedVersion(NamedTuple):
    """A version as the store holds it, with the objects that execute it."""

    version: VersionRow
    role_bindings: RoleBindings
    graph: CompiledGraph


class GraphRegistry:
    """Compiles each graph once, loads the graphs of stored runs, and compares versions.

    With `workers_choose_models`, an engine that names no model accepts results from any model.
    """

    def __init__(
        self, models: ModelRegistry, retry: Retry | None, paths: ProjectPaths, *, workers_choose_models: bool = False
    ) -> None:
        self.models = models
        self._paths = paths
        self._retry = require_retry(retry)
        self._workers_choose_models = workers_choose_models
        self._compiled_graphs: dict[Graph[Any, Any], CompiledGraph] = {}
        self._registered_by_name: dict[str, Graph[Any, Any]] = {}
        self._loaded_by_name: dict[str, CompiledGraph] = {}
        self._resolved_versions: dict[tuple[CompiledGraph, str, bool], ResolvedVersion] = {}
        self._stored_versions: dict[str, VersionRow] = {}
        self._code_changes: dict[tuple[CompiledGraph, str], str | None] = {}
        self._load_lock = threading.RLock()

    def register_graphs(self, definitions: Iterable[Graph[Any, Any]]) -> None:
        """Make stored runs continue with `definitions`, and read their source now so that a later edit is noticed."""
        for definition in definitions:
            _ = self._get_or_compile(definition).fingerprint
            self._registered_by_name[definition.name] = definition

    def compile_graph(self, definition: Graph[Any, Any]) -> CompiledGraph:
        """Check `definition`, once. From now on, stored runs with its name continue with it."""
        require_not_loading()
        graph = self._get_or_compile(definition)
        self._registered_by_name[definition.name] = definition
        return graph

    def _get_or_compile(self, definition: Graph[Any, Any]) -> CompiledGraph:
        graph = self._compiled_graphs.get(definition)
        if graph is None or not graph.is_current():
            graph = self._compiled_graphs[definition] = CompiledGraph(definition, self._retry)
        return graph

    def check_graph(self, definition: Graph[Any, Any]) -> Proof:
        """Return the proof of `definition`, with the engine's retries and fallbacks in its call bound."""
        graph = self.compile_graph(definition)
        factors = self.resolve_version(graph).role_bindings.request_factors if graph.roles else {}
        if all(factor == 1 for factor in factors.values()):
            return graph.proof
        return definition.check(retry=self._retry, request_factors=factors)

    def find_graph(self, name: str) -> CompiledGraph | None:
        """Return the graph called `name` that was registered or run, if there is one."""
        definition = self._registered_by_name.get(name)
        return None if definition is None else self._get_or_compile(definition)

    def load_graph(self, row: RunRow, version: VersionRow) -> CompiledGraph:
        """Return the graph that a stored run continues with, importing its recorded target if necessary.

        Raise `Refused` if the target cannot be imported, or if its files were edited since this process loaded them.
        """
        require_not_loading()
        graph = self.find_graph(row.graph) or self._import_graph(row, version)
        graph.require_loaded_code()
        return graph

    def require_loaded_code(self, graph_name: str) -> None:
        """Raise `Refused` if the engine has loaded the graph `graph_name` and its files were edited since."""
        if graph := self.find_graph(graph_name) or self._loaded_by_name.get(graph_name):
            graph.require_loaded_code()

    def _import_graph(self, row: RunRow, version: VersionRow) -> CompiledGraph:
        if version.target is None:
            raise _build_load_error(
                f"The graph {row.graph} was not at the top level of a file, so it cannot be loaded."
            )
        with self._load_lock:
            # Projects that share a store may each have a file of the same name.
            for target in self._paths.list_targets(version):
                try:
                    definition = load_graph(target)
                except UsageError as error:
                    raise _build_load_error(f"The graph of run {row.id} cannot be loaded. {error}") from error
                if definition.name == row.graph:
                    graph = self._loaded_by_name[definition.name] = self._get_or_compile(definition)
                    return graph
        raise _build_load_error(f"{version.target} is now the graph {definition.name}, and was {row.graph}.")

    def load_version(self, connection: Connection, version_id: str) -> VersionRow:
        if version_id not in self._stored_versions:
            self._stored_versions[version_id] = get_version(connection, version_id)
        return self._stored_versions[version_id]

    def resolve_version(
        self, graph: CompiledGraph, previous: VersionRow | None = None, *, allow_model_change: bool = False
    ) -> ResolvedVersion:
        """Return the version for a new run of `graph`, or for a run that last executed under `previous`.

        A run keeps its recorded models unless the caller chooses others. With `allow_model_change`, models from the
        settings also replace them.
        """
        cache_key = (graph, previous.id if previous else "", allow_model_change)
        if cache_key not in self._resolved_versions:
            recorded_models = previous.models if previous else "{}"
            bindings = self.models.bind_roles(graph.roles, recorded_models, allow_model_change=allow_model_change)
            target, origin = self._get_recorded_target(graph, previous)
            extras = {versions.CONSTANTS_KEY: graph.fingerprint.constants, ORIGIN_KEY: origin}
            structure = json.dumps(graph.structure | extras)
            code_hash, models = graph.code_hash, bindings.serialized
            version_id = compute_hash(graph.name, target or "", code_hash, models, structure)
            version = VersionRow(version_id, graph.name, target, code_hash, models, structure, int(graph.has_effects))
            self._resolved_versions[cache_key] = ResolvedVersion(version, bindings, graph)
        return self._resolved_versions[cache_key]

    def _get_recorded_target(self, graph: CompiledGraph, previous: VersionRow | None) -> tuple[str | None, str | None]:
        if graph.target:
            return self._paths.make_relative(graph.target)
        return (previous.target, json.loads(previous.graph_structure).get(ORIGIN_KEY)) if previous else (None, None)

    def find_stale_cause(self, connection: Connection, row: RunRow, current: ResolvedVersion) -> str | None:
        """Describe what was different when `row` ended, such as `other models`. Return None if nothing was."""
        if row.version == current.version.id or not versions.has_result(row):
            return None
        recorded = self.load_version(connection, row.version)
        cache_key = (current.graph, recorded.id)
        if cache_key not in self._code_changes:
            self._code_changes[cache_key] = versions.describe_code_change(current.graph, recorded)
        if code_change := self._code_changes[cache_key]:
            return code_change
        if self._workers_choose_models and not self.models.has_assignments:
            return None
        return "other models" if _get_model_identity(recorded.models) != current.role_bindings.identity else None


def _build_load_error(message: str) -> Refused:
    hint = "Give the graph to the engine, as Engine(graphs=[...]), or name it with --target."
    return Refused(message, code="graph_not_loadable", hint=hint)
