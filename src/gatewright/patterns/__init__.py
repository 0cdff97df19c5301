"""Functions that build common graphs: the five workflow patterns, a tool loop and the rungs of the ladder.

Stores record the names of the nodes and contracts in this package, and a hash of each request. Renaming one, or
editing a prompt, pauses unfinished runs or makes results stale. The docstring of a pydantic class is part of its
JSON schema, and so of the prompt, which is why contracts are described in comments.
"""

from gatewright.patterns.chain import Gated, gated_chain
from gatewright.patterns.common.types import Step
from gatewright.patterns.evaluator import evaluator_optimizer
from gatewright.patterns.orchestrator import orchestrator_workers
from gatewright.patterns.parallel import sectioning, voting
from gatewright.patterns.retrieval import Retriever
from gatewright.patterns.routes import Difficulty, Route, cheap_or_strong, routing
from gatewright.patterns.rungs import Answer, Question, rungs
from gatewright.patterns.tool_loop import exit_of, tool_loop

__all__ = [
    "Answer",
    "Difficulty",
    "Gated",
    "Question",
    "Retriever",
    "Route",
    "Step",
    "cheap_or_strong",
    "evaluator_optimizer",
    "exit_of",
    "gated_chain",
    "orchestrator_workers",
    "routing",
    "rungs",
    "sectioning",
    "tool_loop",
    "voting",
]
