"""Building all four rungs with the same settings."""

from gatewright.patterns.retrieval.retriever import DEFAULT_MIN_STRENGTH, DEFAULT_PASSAGE_COUNT, Retriever
from gatewright.patterns.rungs.builder import Rung
from gatewright.patterns.rungs.chain import chain_rung
from gatewright.patterns.rungs.multi_agent import multi_agent_rung
from gatewright.patterns.rungs.reflection import reflection_rung
from gatewright.patterns.rungs.tool_calling import tool_loop_rung


def rungs(
    retriever: Retriever, *, k: int = DEFAULT_PASSAGE_COUNT, weak_below: float = DEFAULT_MIN_STRENGTH
) -> list[Rung]:
    """Build the four rungs for one corpus.

    Args:
        retriever: The index of the corpus.
        k: The number of passages per search.
        weak_below: The retrieval strength below which every rung except `chain` refuses without a model call.

    Returns:
        The graphs `chain`, `tool_loop`, `reflection` and `multi_agent`, in that order.

    Raises:
        UsageError: `k` is below 1, or `weak_below` is not from 0 to 1.
    """
    return [
        chain_rung(retriever, k=k),
        tool_loop_rung(retriever, k=k, weak_below=weak_below),
        reflection_rung(retriever, k=k, weak_below=weak_below),
        multi_agent_rung(retriever, k=k, weak_below=weak_below),
    ]
