"""Decide the gate's verdict on one claim: reject if it violates a rule, unsure if its evidence is weak."""

from functools import lru_cache

import gatewright as gw
from gatewright.knowledge.domain.claims import Claim, Passage
from gatewright.knowledge.domain.names import contains_phrase, fold_text
from gatewright.knowledge.domain.ontology import Ontology, normalize_term
from gatewright.knowledge.domain.rules import RuleViolationError, ValidatedClaim, validate_claim
from gatewright.knowledge.domain.timestamps import parse_timestamp
from gatewright.knowledge.ingestion.claim_dates import find_supported_dates, is_vague_date
from gatewright.knowledge.ingestion.cue_words import find_contradiction

_ACCEPT = gw.Accept()
_fold_passage_text = lru_cache(maxsize=64)(fold_text)


def judge_claim(claim: Claim, ontology: Ontology, passage: Passage | None = None) -> gw.Verdict:
    """Return the verdict of the knowledge gate on a claim. No model or store is used.

    Args:
        claim: The claim to check.
        ontology: The types and relations that the claim may use.
        passage: The text that the claim was extracted from. If it is set, the claim's names, dates and quote are
            checked against it.

    Returns:
        `Reject` if the claim violates a rule, `Unsure` if it needs a review, and otherwise `Accept`.
    """
    vague_fields = [field for field in ("start", "end") if passage and is_vague_date(getattr(claim, field), passage)]
    claim_without_vague_dates = claim.model_copy(update=dict.fromkeys(vague_fields)) if vague_fields else claim
    try:
        validated_claim = validate_claim(claim_without_vague_dates, ontology)
    except RuleViolationError as error:
        return gw.Reject(str(error))

    review_reasons = [
        f"The {field}, {getattr(claim, field)!r}, is not one date. Give the date, with its year, in an edit."
        for field in vague_fields
    ]
    if passage:
        for mention in (validated_claim.subject, validated_claim.object):
            term = normalize_term(mention.name)
            is_term = term in ontology.types or term in ontology.relations
            if is_term and not contains_phrase(_fold_passage_text(passage.text), fold_text(mention.name)):
                return gw.Reject(f"{mention.name!r} is a term of the ontology, not a name in the episode.")
        review_reasons += _check_evidence(validated_claim, ontology, passage, has_vague_end="end" in vague_fields)
    if claim.confidence is not None and claim.confidence < ontology.min_confidence:
        review_reasons.append(f"The confidence, {claim.confidence:g}, is below {ontology.min_confidence:g}.")
    if claim.doubt:
        review_reasons.append(claim.doubt)
    return gw.Unsure(" ".join(review_reasons)) if review_reasons else _ACCEPT


def _check_evidence(claim: ValidatedClaim, ontology: Ontology, passage: Passage, *, has_vague_end: bool) -> list[str]:
    """Return a reason for each name, date or quote of `claim` that `passage` does not support."""
    text = _fold_passage_text(passage.text)
    quote = fold_text(claim.quote or "").strip("\"'. ")
    name_keys = {
        mention.name: ontology.compute_name_key(mention.name, mention.type) for mention in (claim.subject, claim.object)
    }
    reasons = [
        f"The name {name!r} is not in the episode." for name, key in name_keys.items() if not contains_phrase(text, key)
    ]
    for field, timestamp in (("start", claim.start), ("end", claim.end)):
        if timestamp and timestamp.text != parse_timestamp(passage.time).text:
            dates = find_supported_dates(quote, passage, (claim.subject.name, claim.object.name))
            if not any(date.startswith(timestamp.text) or timestamp.text.startswith(f"{date}T") for date in dates):
                reasons.append(f"The {field}, {timestamp.text}, is not in the episode.")
    if not quote:
        reasons.append("The claim has no quote.")
    elif quote not in text:
        reasons.append("The quote is not in the episode.")
    elif not any(contains_phrase(quote, key) for key in name_keys.values()):
        reasons.append("The quote names neither the subject nor the object.")
    elif not has_vague_end and (contradiction := find_contradiction(claim, quote, name_keys[claim.object.name])):
        reasons.append(contradiction)
    return reasons
