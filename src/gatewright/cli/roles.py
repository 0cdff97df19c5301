"""Validates the roles in `--model ROLE=MODEL` before a command creates or changes a store."""

from collections.abc import Iterable, Sequence

from gatewright.cli.options import parse_models
from gatewright.clock import Clock
from gatewright.engine.engine import Engine
from gatewright.errors import Refused
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import DEFAULT_ROLE
from gatewright.models.registry import ModelRegistry


def validate_roles(model_specs: Sequence[str] | None, nodes: Iterable[object]) -> None:
    """Raise `UsageError` if `model_specs` names a role that no node in `nodes` has. Other objects are ignored."""
    descendants = [
        descendant for node in nodes if isinstance(node, BaseNode) for descendant in node.iterate_descendants()
    ]
    registry = ModelRegistry(parse_models(model_specs), {}, Clock())
    registry.validate_roles(node.role for node in descendants if node.role)


def validate_roles_for_runs(engine: Engine, model_specs: Sequence[str] | None, runs: Iterable[tuple[str, str]]) -> None:
    """Validate `model_specs` against the graphs of stored runs.

    `runs` yields each run's graph name and id. It is consumed only if `model_specs` names a role.
    """
    if parse_models(model_specs).keys() <= {DEFAULT_ROLE}:
        return
    run_service = engine.operations.runs
    one_run_per_graph = [run_service.find_run(f"{graph}/{run_id}") for graph, run_id in dict(runs).items()]
    try:
        graphs = [run_service.load_graph(run).definition for run in one_run_per_graph]
    except Refused:
        # The role may belong to the graph that cannot be loaded, and the command itself reports that error.
        return
    if graphs:
        validate_roles(model_specs, graphs)
