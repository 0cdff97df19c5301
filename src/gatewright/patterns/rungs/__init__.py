"""The rungs of the ladder: four graphs that answer questions from one corpus, in order of increasing autonomy."""

from gatewright.patterns.rungs.chain import chain_rung
from gatewright.patterns.rungs.contracts import Answer, Question
from gatewright.patterns.rungs.ladder import rungs
from gatewright.patterns.rungs.multi_agent import multi_agent_rung
from gatewright.patterns.rungs.reflection import reflection_changed, reflection_rung
from gatewright.patterns.rungs.tool_calling import tool_loop_rung
from gatewright.patterns.tool_loop import exit_of

__all__ = [
    "Answer",
    "Question",
    "chain_rung",
    "exit_of",
    "multi_agent_rung",
    "reflection_changed",
    "reflection_rung",
    "rungs",
    "tool_loop_rung",
]
