"""The scorers of the ladder, which check the refusal, the text and the citations of an answer to a question."""

from typing import Any

from gatewright.errors import UsageError
from gatewright.evals.datasets.cases import WHOLE_OUTPUT
from gatewright.evals.rendering.excerpts import format_excerpt
from gatewright.evals.scoring.matching import is_containment_match, is_f1_match
from gatewright.evals.scoring.samples import PASS, Sample, Score
from gatewright.evals.scoring.scorers import SampleScorer, Scorer
from gatewright.evals.scoring.tokens import extract_words
from gatewright.graph.graph import Graph
from gatewright.patterns.retrieval import Retriever
from gatewright.patterns.rungs import exit_of

MAX_EXTRA_WORDS = 40
"""An answer may add a sentence or two to the expected text. An answer that quotes whole passages fails."""
_TEXT_FIELDS = ("answer", "text")
_CITATION_FIELDS = ("citations", "doc_ids", "sources")


def build_answer_scorers(graph: Graph[Any, Any], retriever: Retriever | None) -> list[Scorer]:
    """Return the scorers `refusal`, `text` and `citations` for `graph`.

    The output of `graph` must be text or have a text field. It may also have citations and a field `refused`.
    """
    field_names = graph.output.field_names if graph.output else []
    text_field = next((name for name in _TEXT_FIELDS if name in field_names), None)
    citation_field = next((name for name in _CITATION_FIELDS if name in field_names), None)
    if text_field is None and not (graph.output and graph.output.is_text):
        raise UsageError(
            f"The graph {graph.name} cannot be a rung, because its output has no answer text.",
            code="invalid_rung_output",
            hint="Add a field `text` or `answer` to its output type.",
        )
    return [
        SampleScorer("refusal", _score_refusal),
        SampleScorer("text", lambda sample: _score_text(sample, text_field or WHOLE_OUTPUT)),
        SampleScorer("citations", lambda sample: _score_citations(sample, citation_field, retriever)),
    ]


def _score_refusal(sample: Sample) -> Score:
    if sample.status not in ("done", "stopped"):
        return sample.score_missing("answer")
    reason = sample.trial.run.reason or ""
    exit_kind = _get_exit_kind(sample)
    if exit_kind not in ("answered", "refused"):
        return Score(False, exit_kind.replace("_", " "), reason)
    has_refused = exit_kind == "refused"
    if has_refused == sample.case.expected["expect_refusal"]:
        return PASS
    if has_refused:
        return Score(False, "wrongly refused", reason or "The graph refused to answer.")
    return Score(False, "should have refused", "The graph answered a question that the corpus does not answer.")


def _score_text(sample: Sample, text_field: str) -> Score | None:
    expected_answers = sample.case.expected["answers"]
    if not expected_answers or not _has_answer_to_score(sample):
        return None
    text = str(sample.get_field(text_field) or "")
    contained_answers = [answer for answer in expected_answers if is_containment_match(text, answer)]
    word_count = len(extract_words(text))
    if any(word_count <= len(extract_words(answer)) + MAX_EXTRA_WORDS for answer in contained_answers):
        return PASS
    if any(_is_shortened_answer(text, answer) for answer in expected_answers):
        return PASS
    if contained_answers:
        reason = f"The answer has over {MAX_EXTRA_WORDS} words besides {format_excerpt(contained_answers[0])!r}."
        return Score(False, "too long", reason)
    return Score(False, "wrong answer", f"Expected: {' | '.join(expected_answers)}")


def _score_citations(sample: Sample, citation_field: str | None, retriever: Retriever | None) -> Score | None:
    expected_ids = sample.case.expected["expected_doc_ids"]
    if not expected_ids or not _has_answer_to_score(sample):
        return None
    citations = (sample.get_field(citation_field) if citation_field else None) or []
    if isinstance(citations, str):
        citations = [citations]
    cited_ids = [str(getattr(citation, "doc_id", citation)) for citation in citations]
    for doc_id in cited_ids:
        if retriever is not None and doc_id not in retriever:
            return Score(False, "invented citation", f"The corpus has no document {format_excerpt(doc_id)!r}.")
    if set(cited_ids) & set(expected_ids):
        return PASS
    return Score(False, "wrong citation" if cited_ids else "no citation", f"Expected: {', '.join(expected_ids)}")


def _has_answer_to_score(sample: Sample) -> bool:
    has_answered = sample.status == "done" and _get_exit_kind(sample) == "answered"
    return has_answered and not sample.case.expected["expect_refusal"]


def _get_exit_kind(sample: Sample) -> str:
    """Return `"answered"`, `"refused"`, or another exit of a tool loop, such as `"budget"`."""
    if sample.status == "done":
        return "refused" if getattr(sample.output, "refused", False) else "answered"
    return exit_of(sample.trial.run) or "refused"


def _is_shortened_answer(text: str, answer: str) -> bool:
    """Return whether `text` is most of `answer` and adds no word. For "May 1950", "1950" is and "May 1951" is not."""
    return set(extract_words(text)) <= set(extract_words(answer)) and is_f1_match(text, answer)
