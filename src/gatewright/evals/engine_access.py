"""Reads code hashes, compiled nodes and run usage from the engine, for evaluations."""

from typing import Any, NamedTuple

from gatewright.engine.compiler.compiled_graph import CompiledGraph
from gatewright.engine.engine import Engine
from gatewright.graph.graph import Graph
from gatewright.graph.nodes.base import BaseNode


class CompletedCall(NamedTuple):
    """A model call that has ended, with or without a reply.

    Attributes:
        id: The id of the call in the store. Ids increase over time.
        model: The name of the model.
        tokens: The number of input and output tokens.
        cost: The cost in US dollars, or None if the price is unknown.
        started_at: The start time, in seconds since the epoch.
        ended_at: The end time, in seconds since the epoch.
        has_reply: Whether the model replied.
        is_reused: Whether this is a reused reply whose original call is no longer stored.
    """

    id: int
    model: str
    tokens: int
    cost: float | None
    started_at: float
    ended_at: float
    has_reply: bool
    is_reused: bool


class BudgetCharge(NamedTuple):
    """What a run was charged to its budgets. `cost` includes estimates for unpriced calls."""

    calls: int = 0
    tokens: int = 0
    cost: float = 0.0


def compute_code_hash(graph: Graph[Any, Any]) -> str:
    """Return the hash of the structure and the code of `graph`, or raise `GraphError` if it fails its checks."""
    return CompiledGraph(graph, None).code_hash


def get_nodes_by_label(engine: Engine, graph: Graph[Any, Any]) -> dict[str, BaseNode]:
    """Return the nodes of `graph` at every depth, keyed by the label that their steps have in `Step.node`."""
    return {node.label: node.definition for node in engine.graphs.compile_graph(graph).nodes}


def load_run_usage(engine: Engine, run_reference: str) -> tuple[list[CompletedCall], BudgetCharge]:
    """Return the completed model calls of a run, and what the run was charged to its budgets.

    Each reused reply is represented by the original call of an earlier run, with that call's tokens, cost and times.
    """
    runs = engine.operations.runs
    record = runs.get_record(run_reference)
    call_rows, spend = runs.list_original_calls(record), runs.get_spend(record)
    completed_calls = [
        CompletedCall(
            id=call.id,
            model=call.model,
            tokens=call.input_tokens + call.output_tokens,
            cost=call.cost,
            started_at=call.started,
            ended_at=call.ended,
            has_reply=call.reply is not None,
            is_reused=bool(call.is_reused),
        )
        for call in call_rows
        if call.ended is not None
    ]
    return completed_calls, BudgetCharge(spend.calls, spend.tokens, spend.cost)
