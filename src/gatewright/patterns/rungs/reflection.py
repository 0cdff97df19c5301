"""Rung 3: a draft, a critique, and at most one revision."""

from typing import Any

from pydantic import BaseModel

import gatewright as gw
from gatewright.patterns.retrieval.retriever import DEFAULT_MIN_STRENGTH, DEFAULT_PASSAGE_COUNT, Retrieved, Retriever
from gatewright.patterns.rungs.builder import Rung, add_gated_retrieval, create_rung
from gatewright.patterns.rungs.chain import write_draft
from gatewright.patterns.rungs.citations import finalize_draft, find_citation_error
from gatewright.patterns.rungs.contracts import Answer, Draft
from gatewright.patterns.rungs.prompts import (
    BRIDGE_PROMPT,
    DRAFT_SYSTEM_PROMPT,
    EMPTY_DRAFT,
    FERRY_PROMPT,
    MAX_TOKENS,
    UNANSWERABLE_PROMPT,
    format_question,
)


class Critique(BaseModel):
    reason: str
    answerable: bool
    correct: bool


# A separate type, so that the state holds both the draft and its revision.
class Revision(Draft):
    pass


def _format_critique_prompt(question_prompt: str, answer: str | None) -> str:
    return f"{question_prompt}\nProposed answer: {answer or 'none'}"


def _format_revision_prompt(question_prompt: str, answer: str | None, feedback: str) -> str:
    return f"{_format_critique_prompt(question_prompt, answer)}\nCritique: {feedback}"


_CRITIQUE_SYSTEM_PROMPT = (
    "Check a proposed answer against the passages. Give a reason of one short sentence. "
    "answerable: a passage answers this very question. correct: the proposed answer is what that passage says."
)
_MILL_CRITIQUE = Critique(reason="1850 is when it opened, not when it closed.", answerable=False, correct=False)
_FERRY_CRITIQUE = Critique(reason="They run on batteries.", answerable=True, correct=False)
_BRIDGE_CRITIQUE = Critique(reason="Ada Moss designed it.", answerable=True, correct=True)
_CRITIQUE_EXAMPLES = [
    (_format_critique_prompt(UNANSWERABLE_PROMPT, "1850"), _MILL_CRITIQUE),
    (_format_critique_prompt(FERRY_PROMPT, "every hour"), _FERRY_CRITIQUE),
    (_format_critique_prompt(BRIDGE_PROMPT, "Ada Moss"), _BRIDGE_CRITIQUE),
]
_REVISION_EXAMPLES = [
    (
        _format_revision_prompt(UNANSWERABLE_PROMPT, "1850", f"No passage answers it. {_MILL_CRITIQUE.reason}"),
        EMPTY_DRAFT.model_dump(),
    ),
    (
        _format_revision_prompt(FERRY_PROMPT, "every hour", f"That is not the answer. {_FERRY_CRITIQUE.reason}"),
        Draft(answer="batteries", citations=["ferry-7"]).model_dump(),
    ),
]


@gw.llm(
    Critique,
    name="critique",
    system=_CRITIQUE_SYSTEM_PROMPT,
    examples=_CRITIQUE_EXAMPLES,
    temperature=0,
    max_tokens=MAX_TOKENS,
)
def write_critique(draft: Draft, search_result: Retrieved) -> str:
    return _format_critique_prompt(format_question(search_result), draft.answer)


@gw.gate(name="good_enough")
def check_draft(draft: Draft, critique: Critique, search_result: Retrieved) -> gw.Accept | gw.Reject:
    if not (draft.answer or "").strip():
        if critique.answerable:
            return gw.Reject(f"A passage does answer it. {critique.reason}")
        return gw.Accept(critique.reason)
    if not critique.answerable:
        return gw.Reject(f"No passage answers it. {critique.reason}")
    if not critique.correct:
        return gw.Reject(f"That is not the answer. {critique.reason}")
    error = find_citation_error(draft.citations, search_result.passages)
    return gw.Reject(error) if error else gw.Accept(critique.reason)


@gw.llm(Revision, system=DRAFT_SYSTEM_PROMPT, examples=_REVISION_EXAMPLES, temperature=0, max_tokens=MAX_TOKENS)
def revise(rejection: gw.Rejected[Draft], search_result: Retrieved) -> str:
    return _format_revision_prompt(format_question(search_result), rejection.value.answer, rejection.reason)


@gw.router
def differs(draft: Draft, revision: Revision) -> bool:
    return _normalize_draft(draft) != _normalize_draft(revision)


@gw.node
def keep_draft(draft: Draft, search_result: Retrieved) -> Answer | gw.Stop:
    return finalize_draft(draft, search_result.passages)


@gw.node
def take_revision(revision: Revision, search_result: Retrieved) -> Answer | gw.Stop:
    return finalize_draft(revision, search_result.passages)


def reflection_rung(
    retriever: Retriever, *, k: int = DEFAULT_PASSAGE_COUNT, weak_below: float = DEFAULT_MIN_STRENGTH
) -> Rung:
    """Build the rung in which the model critiques its draft and revises it at most once.

    Args:
        retriever: The index of the corpus.
        k: The number of passages per search.
        weak_below: The retrieval strength below which the rung refuses without a model call.

    Returns:
        The graph, named `reflection`.

    Raises:
        UsageError: `k` is below 1, or `weak_below` is not from 0 to 1.
    """
    rung = create_rung("reflection", retriever, k, weak_below)
    add_gated_retrieval(rung, retriever, k=k, weak_below=weak_below, then=write_draft)
    rung.chain(write_draft, write_critique, check_draft)
    rung.branch(check_draft, accept=keep_draft, reject=revise)
    rung.chain(revise, differs)
    rung.branch(differs, {True: take_revision, False: keep_draft})
    rung.chain(keep_draft, gw.END)
    rung.chain(take_revision, gw.END)
    return rung


def reflection_changed(run: gw.Run[Any]) -> bool | None:
    """Return whether reflection changed the words or the citations of the draft.

    Args:
        run: A run of the `reflection` rung.

    Returns:
        True or False, or None if `run` ended before it selected the draft or the revision.
    """
    if take_revision.name in run.path:
        return True
    if keep_draft.name in run.path:
        return False
    return None


def _normalize_draft(draft: Draft) -> tuple[list[str], set[str]]:
    """Return the case-folded words and the citations of `draft`. A draft with no words has no citations."""
    words = (draft.answer or "").casefold().split()
    return words, set(draft.citations if words else ())
