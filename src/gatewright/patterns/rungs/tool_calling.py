"""Rung 2: a tool loop in which the model can search again, read more of a document, answer or refuse."""

from pydantic import BaseModel

import gatewright as gw
from gatewright.patterns.retrieval.retriever import (
    DEFAULT_MIN_STRENGTH,
    DEFAULT_PASSAGE_COUNT,
    Passage,
    Retrieved,
    Retriever,
)
from gatewright.patterns.rungs.builder import Rung, add_gated_retrieval, create_rung
from gatewright.patterns.rungs.citations import find_citation_error
from gatewright.patterns.rungs.contracts import Answer
from gatewright.patterns.rungs.prompts import (
    BRIDGE_PROMPT,
    FERRY_PROMPT,
    INSTRUCTIONS,
    MAX_TOKENS,
    UNANSWERABLE_PROMPT,
    format_passages,
    format_question,
)
from gatewright.patterns.tool_loop import Refusal, ToolUse, tool_loop


class Search(BaseModel):
    query: str


class Read(BaseModel):
    id: str


_ACTION_EXAMPLES = [
    (BRIDGE_PROMPT, "answer", Answer(text="Ada Moss", citations=["bridges#2"])),
    (UNANSWERABLE_PROMPT, "search", Search(query="Orla mill closed")),
    (
        f'{UNANSWERABLE_PROMPT}\n\nYou called search({{"query": "Orla mill closed"}}):\nNothing new.',
        "refuse",
        Refusal(reason="No passage says."),
    ),
    (FERRY_PROMPT, "answer", Answer(text="batteries", citations=["ferry-7"])),
]


def tool_loop_rung(
    retriever: Retriever, *, k: int = DEFAULT_PASSAGE_COUNT, weak_below: float = DEFAULT_MIN_STRENGTH, budget: int = 3
) -> Rung:
    """Build the rung in which the model can call the tools `search` and `read` before it answers.

    Args:
        retriever: The index of the corpus.
        k: The number of passages per search.
        weak_below: The retrieval strength below which the rung refuses without a model call.
        budget: The maximum number of tool calls after the first search.

    Returns:
        The graph, named `tool_loop`.

    Raises:
        UsageError: `k` or `budget` is below 1, or `weak_below` is not from 0 to 1.
    """

    # The docstrings of these two tools are their descriptions in the prompt.
    @gw.node
    def search(request: Search, first_result: Retrieved, tool_uses: list[ToolUse] | None) -> list[Passage]:
        """Find passages by other words, given a query."""
        return _filter_new_passages(retriever.search(request.query, k).passages, first_result, tool_uses)

    @gw.node
    def read(request: Read, first_result: Retrieved, tool_uses: list[ToolUse] | None) -> list[Passage]:
        """Get more of one document, given its id."""
        matches = retriever.search(first_result.query, k, doc_id=request.id).passages
        if new_matches := _filter_new_passages(matches, first_result, tool_uses):
            return new_matches
        return _filter_new_passages(retriever.passages(request.id), first_result, tool_uses)[:k]

    agent = tool_loop(
        "agent",
        input=Retrieved,
        output=Answer,
        tools=[search, read],
        instructions=INSTRUCTIONS,
        budget=budget,
        check=check_citations,
        show=_format_input_or_result,
        examples=_ACTION_EXAMPLES,
        max_tokens=MAX_TOKENS,
    )
    rung = create_rung("tool_loop", retriever, k, weak_below, budget)
    add_gated_retrieval(rung, retriever, k=k, weak_below=weak_below, then=agent)
    rung.chain(agent, gw.END)
    return rung


@gw.gate
def check_citations(answer: Answer, first_result: Retrieved, tool_uses: list[ToolUse] | None) -> gw.Accept | gw.Reject:
    if not answer.text.strip():
        return gw.Reject("It has no text.")
    error = find_citation_error(answer.citations, _list_retrieved_passages(first_result, tool_uses))
    return gw.Reject(error) if error else gw.Accept()


def _list_retrieved_passages(first_result: Retrieved, tool_uses: list[ToolUse] | None) -> list[Passage]:
    passages = list(first_result.passages)
    for tool_use in tool_uses or []:
        if isinstance(tool_use.result, list):
            passages += map(Passage.model_validate, tool_use.result)
    return passages


def _filter_new_passages(
    candidates: list[Passage], first_result: Retrieved, tool_uses: list[ToolUse] | None
) -> list[Passage]:
    """Return the `candidates` that are not in the prompt yet."""
    retrieved_keys = {(passage.doc_id, passage.text) for passage in _list_retrieved_passages(first_result, tool_uses)}
    return [passage for passage in candidates if (passage.doc_id, passage.text) not in retrieved_keys]


def _format_input_or_result(value: Retrieved | list[Passage]) -> str:
    if isinstance(value, Retrieved):
        return format_question(value)
    return format_passages(value) or "Nothing new."
