"""Rung 1: one search and one model call, with no branch."""

import gatewright as gw
from gatewright.patterns.retrieval.retriever import DEFAULT_PASSAGE_COUNT, Retrieved, Retriever
from gatewright.patterns.rungs.builder import Rung, create_retrieve_node, create_rung
from gatewright.patterns.rungs.citations import finalize_draft
from gatewright.patterns.rungs.contracts import Answer, Draft
from gatewright.patterns.rungs.prompts import DRAFT_EXAMPLES, DRAFT_SYSTEM_PROMPT, MAX_TOKENS, format_question


@gw.llm(Draft, name="draft", system=DRAFT_SYSTEM_PROMPT, examples=DRAFT_EXAMPLES, temperature=0, max_tokens=MAX_TOKENS)
def write_draft(search_result: Retrieved) -> str:
    return format_question(search_result)


@gw.node
def parse(draft: Draft) -> Answer | gw.Stop:
    return finalize_draft(draft)


def chain_rung(retriever: Retriever, *, k: int = DEFAULT_PASSAGE_COUNT) -> Rung:
    """Build the rung that answers from one search in one model call, without validating citations.

    Args:
        retriever: The index of the corpus.
        k: The number of passages per search.

    Returns:
        The graph, named `chain`.

    Raises:
        UsageError: `k` is below 1.
    """
    rung = create_rung("chain", retriever, k)
    rung.chain(gw.START, create_retrieve_node(retriever, k), write_draft, parse, gw.END)
    return rung
