"""Validating the citations of a draft, and converting it to an answer."""

from collections.abc import Iterable

import gatewright as gw
from gatewright.patterns.retrieval import Passage
from gatewright.patterns.rungs.contracts import Answer, Draft
from gatewright.patterns.tool_loop import create_stop


def find_citation_error(citations: list[str], passages: Iterable[Passage]) -> str | None:
    """Return feedback for the model if `citations` is empty or has an id that is not in `passages`."""
    retrieved_ids = list(dict.fromkeys(passage.doc_id for passage in passages))
    unknown_ids = [doc_id for doc_id in citations if doc_id not in retrieved_ids]
    if citations and not unknown_ids:
        return None
    cause = f"It cites {', '.join(unknown_ids)}, which no search gave." if unknown_ids else "It cites nothing."
    return f"{cause} The ids to cite are: {', '.join(retrieved_ids)}"


def finalize_draft(draft: Draft, passages: Iterable[Passage] | None = None) -> Answer | gw.Stop:
    """Return the answer in `draft`, or a refusal. If `passages` is not None, the citations must be valid for it."""
    if not (text := (draft.answer or "").strip()):
        return create_stop("refused", "the model found no answer in the passages.")
    if passages is not None and (error := find_citation_error(draft.citations, passages)):
        return create_stop("refused", f"the answer was rejected. {error}")
    return Answer(text=text, citations=list(dict.fromkeys(draft.citations)))
