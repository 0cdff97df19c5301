"""Typed, checked, durable LLM workflow graphs with quality gates."""

# The imports are lazy so that `--help`, the pytest plugin and a module that only defines graphs load no engine.
lazy from gatewright.engine.batch.batch import Batch
lazy from gatewright.engine.engine import Engine
lazy from gatewright.engine.events import Event
lazy from gatewright.engine.operations.queue_records import DeadLetter, Review
lazy from gatewright.engine.results import Run
lazy from gatewright.engine.reuse import StaleResults
lazy from gatewright.engine.submission.inputs import BadInput
lazy from gatewright.errors import GatewrightError, NotFound, Refused, StoreError, UsageError
lazy from gatewright.graph.diagnostics import GraphError
lazy from gatewright.graph.edges import DEAD_LETTER, END, START, loop
lazy from gatewright.graph.fan_out import each, parallel
lazy from gatewright.graph.file import File
lazy from gatewright.graph.graph import Graph
lazy from gatewright.graph.injection import LLM, Context, Key, Tx
lazy from gatewright.graph.nodes.decorators import effect, gate, llm, node, router
lazy from gatewright.graph.nodes.function import Node
lazy from gatewright.graph.nodes.judge import judge
lazy from gatewright.graph.nodes.panel import panel
lazy from gatewright.graph.nodes.review import review
lazy from gatewright.graph.retry import Blocked, Retry, StepFailed, Transient
lazy from gatewright.graph.verdicts import Accept, Accepted, Failure, Missed, Reject, Rejected, Stop, Unsure, Verdict
lazy from gatewright.types import Budget

__all__ = [
    "DEAD_LETTER",
    "END",
    "LLM",
    "START",
    "Accept",
    "Accepted",
    "BadInput",
    "Batch",
    "Blocked",
    "Budget",
    "Context",
    "DeadLetter",
    "Engine",
    "Event",
    "Failure",
    "File",
    "GatewrightError",
    "Graph",
    "GraphError",
    "Key",
    "Missed",
    "Node",
    "NotFound",
    "Refused",
    "Reject",
    "Rejected",
    "Retry",
    "Review",
    "Run",
    "StaleResults",
    "StepFailed",
    "Stop",
    "StoreError",
    "Transient",
    "Tx",
    "Unsure",
    "UsageError",
    "Verdict",
    "each",
    "effect",
    "gate",
    "judge",
    "llm",
    "loop",
    "node",
    "panel",
    "parallel",
    "review",
    "router",
]
