"""Detect English words that mark a beginning, an ending or a negation. Other languages are not checked."""

import re

from gatewright.knowledge.domain.date_mentions import mask_names
from gatewright.knowledge.domain.names import find_phrase_indices, fold_text
from gatewright.knowledge.domain.rules import ValidatedClaim
from gatewright.knowledge.ingestion.tense import is_future_clause

_MAX_CONTEXT_WORDS = 5
_CLAUSE_BOUNDARY_PATTERN = re.compile(r"[,;:]| (?:and|but|then|before|after|while|who|which) ")
_ENDING_PATTERN = re.compile(
    r"\b(?:left|leaves?|leaving|quits?|resign\w+|retired|fired|laid off|no longer|former\w*|stop\w+|dropped|sold"
    r"|stepped down|moved (?:out|away|off|from)|migrated (?:away|off|from)|used to|until)\b"
)
_NEGATION_PATTERN = re.compile(r"\b(?:not|never|neither|nor|might|whether)\b|n't\b")
_BEGINNING_PATTERN = re.compile(r"\b(?:(?:re)?join\w*|hired|started|began|adopted|now|moved to|works|lives|uses)\b")
_TRANSITION_PATTERN = re.compile(r".*\b(?:left|leaves?|leaving|quits?|dropped|from) .+? (?:for|to) ")


def has_only_ending_cues(quote: str) -> bool:
    """Return whether `quote` reports an ending and no beginning, so that any date in it is the date of that ending."""
    quote = fold_text(quote)
    has_beginning = _BEGINNING_PATTERN.search(quote) or re.search(r"\b(?:since|from) ", quote)
    return bool(_ENDING_PATTERN.search(quote)) and not has_beginning


def find_contradiction(claim: ValidatedClaim, quote: str, object_key: str) -> str | None:
    """Return a review reason if the words before `object_key` in the folded `quote` contradict `claim`.

    This heuristic can only send a claim to review. It never rejects one.
    """
    object_index = next(find_phrase_indices(quote, object_key), None)
    if object_index is None:
        return None
    # In "left Acme for Globex", the words before "for" refer to Acme.
    clause = _TRANSITION_PATTERN.sub("", _CLAUSE_BOUNDARY_PATTERN.split(quote[:object_index])[-1])
    context = " ".join(clause.split()[-_MAX_CONTEXT_WORDS:])
    negative_cue = _ENDING_PATTERN.search(context) or _NEGATION_PATTERN.search(context)
    if claim.end is None and negative_cue:
        return f"The quote says {negative_cue[0]!r}, and the claim says that the fact holds."
    is_undated = not claim.start and claim.end in (None, claim.time)
    if is_undated and is_future_clause(mask_names(clause, [claim.subject.name])):
        return "The quote is about the future, and the claim has no date. Give its start or end in an edit."
    has_only_end = claim.end and not claim.start
    if has_only_end and not negative_cue and "until" not in quote and (cue := _BEGINNING_PATTERN.search(context)):
        return f"The quote says {cue[0]!r}, and the claim says that the fact ended."
    return None
