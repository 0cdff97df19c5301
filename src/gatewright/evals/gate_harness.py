"""A graph that runs one gate in isolation: it puts the gate's inputs into the state, then runs the gate."""

from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from gatewright.engine.results import GateResult
from gatewright.errors import UsageError
from gatewright.evals.trials import Trial
from gatewright.graph.contracts import Contract
from gatewright.graph.edges import END, START
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.function import Node
from gatewright.graph.nodes.review import ReviewGate
from gatewright.graph.verdicts import Accept, Reject
from gatewright.types import EVALUATION_PREFIX


class GateHarness:
    """Wraps a gate in a graph, so that its calls are recorded, budgeted and reused like those of any run.

    Attributes:
        contracts: The contracts that the gate reads, starting with its subject, and whether each is required.
        graph: The graph, named `eval:<gate>@<name_suffix>`.
    """

    def __init__(self, gate: BaseNode, name_suffix: str) -> None:
        _validate_gate(gate)
        self._gate = gate
        self.contracts: dict[Contract, bool] = {}
        for parameter in gate.signature.reads:
            assert parameter.contract is not None
            contract = parameter.contract.verdict_subject or parameter.contract
            self.contracts[contract] = self.contracts.get(contract, False) or not parameter.is_optional
        # The names of the input model, its fields and the nodes are stored with each run.
        self._field_names = {contract: f"value_{index}" for index, contract in enumerate(self.contracts, 1)}
        fields: dict[str, Any] = {name: (contract.type | None, None) for contract, name in self._field_names.items()}
        self._input_model = create_model("Exhibit", **fields)
        self.graph = self._build_graph(f"{EVALUATION_PREFIX}{gate.name}@{name_suffix}")

    def build_input(self, values: Mapping[Contract, Any]) -> Any:
        """Return the input of `graph` that passes `values` to the gate."""
        fields = {name: values.get(contract) for contract, name in self._field_names.items()}
        return self._input_model.model_construct(**fields)

    def get_verdict(self, trial: Trial) -> GateResult | None:
        """Return the gate's verdict in `trial`, or None if the run did not complete."""
        return trial.run.verdicts[-1] if trial.run.status == "done" else None

    def _build_graph(self, name: str) -> Graph[Any, Any]:
        graph: Graph[Any, Any] = Graph(name, input=self._input_model)
        next_node = self._gate
        graph.branch(next_node, default=END)
        for contract, is_required in reversed(self.contracts.items()):
            reader, verdict_stub = self._build_reader(contract), self._build_verdict_stub(contract)
            if is_required:
                graph.chain(reader, verdict_stub or next_node)
            else:
                graph.branch(reader, {contract.type: verdict_stub or next_node, None: next_node})
            if verdict_stub:
                graph.branch(verdict_stub, default=next_node)
            next_node = reader
        graph.chain(START, next_node)
        # The graph is attributed to the gate's file, so that errors name that file. It is not a loadable target.
        for node in (graph, *graph.children):
            node.source = self._gate.source
        graph.defining_globals = []
        return graph

    def _build_reader(self, contract: Contract) -> BaseNode:
        """Return a node that copies the value of `contract` from the graph's input into the state."""
        field_name = self._field_names[contract]
        return Node(
            lambda row: getattr(row, field_name),
            "node",
            name=f"read {field_name}",
            reads=[self._input_model],
            returns=contract.type if self.contracts[contract] else contract.type | None,
        )

    def _build_verdict_stub(self, contract: Contract) -> BaseNode | None:
        """Return a gate that gives the earlier verdict on `contract` that the gate reads, or None if it reads none."""
        parameters = {parameter.contract: parameter for parameter in self._gate.signature.reads}
        parameter = parameters.get(contract.as_accepted) or parameters.get(contract.as_rejected)
        if parameter is None:
            return None
        verdict = Reject("") if parameter.contract is contract.as_rejected and not parameter.is_optional else Accept()
        return Node(
            lambda _: verdict,
            "gate",
            name=f"stamp {self._field_names[contract]}",
            reads=[contract.type],
            returns=Accept | Reject if parameter.is_optional else type(verdict),
        )


def _validate_gate(gate: BaseNode) -> None:
    if getattr(gate, "kind", None) != "gate":
        raise UsageError(
            f"Expected a gate, got {gate!r}.",
            code="not_a_gate",
            hint="Use a node made with @gw.gate or gw.judge. To measure a graph, use evals.evaluate.",
        )
    if isinstance(gate, ReviewGate):
        raise UsageError(
            f"The gate {gate.name!r} is a review, which only a person can decide.",
            code="gate_is_review",
            hint="Use a node made with @gw.gate or gw.judge.",
        )
    if gate.signature.violations:
        violation = gate.signature.violations[0]
        raise UsageError(f"{gate.name}: {violation.problem}", code="invalid_gate_signature", hint=violation.fix)
