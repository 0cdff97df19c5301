"""What is known of a graph before it runs: its proof, its structure and the fingerprint of its code."""

import dataclasses
import json
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gatewright._text import compute_hash
from gatewright.engine.compiler.compiled_scope import CompiledNode, CompiledScope
from gatewright.engine.loading.targets import find_target
from gatewright.errors import Refused, UsageError
from gatewright.graph.contracts import Contract
from gatewright.graph.fan_out import Parallel
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.review import ReviewGate
from gatewright.graph.retry import Retry, RetryPolicy
from gatewright.graph.serialization import GraphStructure
from gatewright.step_path import StepPath
lazy from gatewright.engine.fingerprint.compute import Fingerprint, compute_fingerprint
lazy from gatewright.graph.serialization import serialize_graph


class ReplacedCodeError(Refused):
    """A file that a graph depends on was edited after this process loaded it."""

    code = "code_replaced"


class CompiledGraph:
    """A graph that has passed its checks.

    Attributes:
        definition: The graph as the user declared it.
        nodes: Every node, those of nested graphs included.
        roles: The model roles that the nodes use.
        needs_store: Whether a run needs a store even on an engine that persists nothing.
        rebuilds_values: Whether some value is recorded only in parts, which other code could combine differently.
    """

    def __init__(self, definition: Graph[Any, Any], retry: Retry | None) -> None:
        if not isinstance(definition, Graph):
            raise UsageError(
                f"graph must be a gw.Graph, got {definition!r}.",
                code="not_a_graph",
                hint="To run one node, chain it from gw.START to gw.END.",
            )
        self.proof = definition.check(retry=retry)
        assert definition.input is not None
        self.definition = definition
        self.name = definition.name
        self.input = definition.input
        self.root_scope = CompiledScope(definition, "", RetryPolicy().with_overrides(retry))
        self._scopes = list(self.root_scope.iterate_scopes())
        self._edge_lists = [graph.edge_declarations for graph in {scope.graph for scope in self._scopes}]
        self._edge_count = sum(map(len, self._edge_lists))
        self.nodes = list(self.root_scope.iterate_nodes())
        definitions = [node.definition for node in self.nodes]
        self.roles = sorted({node.role for node in definitions if node.role})
        self.has_effects = any(node.kind == "effect" for node in self.nodes)
        self.has_renames = any(scope.renamed for scope in self._scopes)
        self.has_fan_outs = any(node.inner_scopes and not isinstance(node.definition, Graph) for node in self.nodes)
        self.holds_files = any(contract.has_files for contract in self.contracts.values())
        self.can_open_review = self.has_effects or any(isinstance(node, ReviewGate) for node in definitions)
        has_dead_letter_edge = any(node.has_dead_letter_edge for node in self.nodes)
        self.needs_store = bool(definition.id or has_dead_letter_edge or any(node.needs_store for node in definitions))
        has_shared_outputs = any(isinstance(node, Parallel) and node.shared_outputs for node in definitions)
        self.rebuilds_values = has_shared_outputs or any(scope.graph.reducers for scope in self._scopes)

    def is_current(self) -> bool:
        """Return False once an edge was added to a graph, or a global that its nodes read was reassigned."""
        has_same_globals = "fingerprint" not in vars(self) or self.fingerprint.snapshot.is_current()
        return has_same_globals and sum(map(len, self._edge_lists)) == self._edge_count

    def translate_path(self, recorded: StepPath) -> StepPath:
        """Return a recorded path with the node names that the graph has now."""
        if not (recorded and self.has_renames):
            return recorded
        segments = (segment for segment, _ in self.root_scope.resolve_path(recorded))
        return StepPath.from_segments(segments, is_scope=recorded.is_scope)

    def translate_type_name(self, recorded: str | None) -> str | None:
        """Return the current name of a recorded type."""
        if recorded is None or recorded in self.type_names:
            return recorded
        return next((scope.renamed[recorded] for scope in self._scopes if recorded in scope.renamed), recorded)

    def find_node(self, recorded: StepPath) -> CompiledNode | None:
        """Return the node that is now at the recorded step path, or None if the graph no longer has it."""
        resolved = self.root_scope.resolve_path(recorded)
        return resolved[-1][1] if resolved else None

    def require_loaded_code(self) -> None:
        """Raise `ReplacedCodeError` if a file that the graph depends on was edited since this process loaded it."""
        if path := self.fingerprint.find_replaced_file():
            raise ReplacedCodeError(
                f"{path} has changed since this process loaded the graph {self.name}, so the process would run "
                "replaced code. Nothing is lost.",
                hint="Restart the process, then resume.",
            )

    @cached_property
    def contracts(self) -> dict[tuple[str, int], Contract]:
        contracts = [self.input, *(contract for node in self.nodes for contract in _iterate_contracts(node))]
        return {(contract.name, id(contract)): contract for contract in contracts}

    @cached_property
    def type_names(self) -> set[str]:
        return {name for name, _ in self.contracts}

    @cached_property
    def target(self) -> str | None:
        return find_target(self.definition)

    @cached_property
    def structure(self) -> GraphStructure:
        bounds = self.proof.calls
        return {
            **serialize_graph(self.definition),
            "input": self.input.name,
            "reducers": sorted(
                scope.label + contract.name for scope in self._scopes for contract in scope.graph.reducers
            ),
            "fields": sorted({field for contract in self.contracts.values() for field in _describe_fields(contract)}),
            "calls": [bounds.min, bounds.max, bounds.max_with_retries],
        }

    @cached_property
    def labeled_definitions(self) -> list[tuple[str, BaseNode]]:
        """Each graph and then each node, with its label."""
        graphs = [(scope.label, scope.graph) for scope in self._scopes]
        return [*graphs, *((node.label, node.definition) for node in self.nodes)]

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return compute_fingerprint(self.labeled_definitions, self.contracts.values())

    @cached_property
    def code_hash(self) -> str:
        return compute_hash(json.dumps(self.structure | {"calls": None}), self.fingerprint.code)


def _iterate_contracts(node: CompiledNode) -> Iterator[Contract]:
    input_contracts = [param.contract for param in node.params]
    for contract in filter(None, [*input_contracts, *node.signature.outcomes.values()]):
        yield contract.verdict_subject or contract


def _describe_fields(contract: Contract) -> Iterator[str]:
    cls: Any = (contract.item or contract).python_class
    if hasattr(cls, "model_fields"):
        fields = [(name, field.annotation, field.is_required()) for name, field in cls.model_fields.items()]
    elif dataclasses.is_dataclass(cls):
        fields = [(field.name, field.type, field.default is field.default_factory) for field in dataclasses.fields(cls)]
    else:
        return
    for name, annotation, is_required in fields:
        # A qualified name would contain the module's name, which depends on how the file was loaded.
        type_name = getattr(annotation, "__name__", "union")
        yield f"{cls.__name__}.{name}: {type_name}{'' if is_required else ' (optional)'}"
