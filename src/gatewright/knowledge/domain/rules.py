"""Validate a claim against the rules that every stored claim must meet, even one that a reviewer accepted."""

import re
from functools import lru_cache
from typing import NamedTuple

from gatewright.knowledge.domain.claims import Claim
from gatewright.knowledge.domain.names import clean_name, compute_name_key
from gatewright.knowledge.domain.ontology import Ontology, normalize_term
from gatewright.knowledge.domain.timestamps import InvalidDateError, Timestamp, parse_timestamp

REQUIRED_CLAIM_FIELDS = ("subject", "subject_type", "relation", "object", "object_type")
EXTERNAL_ID_KEY_PREFIX = "#"
NAME_KEY_PREFIX = "="
_MAX_NAME_LENGTH = 300
_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

type EntityKey = tuple[str, str]
"""The `type` and the `key` of a `Mention`, which together identify an entity."""


class RuleViolationError(Exception):
    """A claim or an episode violates a rule. The message becomes the reason of the rejection."""


class Mention(NamedTuple):
    """The subject or the object of a claim."""

    type: str
    key: str
    """`EXTERNAL_ID_KEY_PREFIX` and the claim's id for the entity, or else `NAME_KEY_PREFIX` and the name's key."""
    name: str

    @property
    def entity_key(self) -> EntityKey:
        return self.type, self.key


class ValidatedClaim(NamedTuple):
    """A claim that meets every rule, with normalized terms and parsed dates."""

    subject: Mention
    relation: str
    object: Mention
    start: Timestamp | None
    end: Timestamp | None
    time: Timestamp | None
    episode: str | None
    quote: str | None


def validate_claim(claim: Claim, ontology: Ontology) -> ValidatedClaim:
    """Return `claim` in normalized form, or raise `RuleViolationError`."""
    for field in REQUIRED_CLAIM_FIELDS:
        if not getattr(claim, field).strip():
            raise RuleViolationError(f"The claim has no {field}.")
    subject_type, relation, object_type = map(normalize_term, (claim.subject_type, claim.relation, claim.object_type))
    if violation := ontology.find_violation(subject_type, relation, object_type):
        raise RuleViolationError(violation)

    subject = build_mention(claim.subject, subject_type, claim.subject_id, ontology.is_company(subject_type), "subject")
    object = build_mention(claim.object, object_type, claim.object_id, ontology.is_company(object_type), "object")
    if subject.entity_key == object.entity_key:
        raise RuleViolationError(f"The subject and the object are the same entity, {subject.name!r}.")

    start, end = _parse_date_field(claim.start, "start"), _parse_date_field(claim.end, "end")
    if start and end and end.ticks < start.ticks:
        reason = f"The end, {end.text}, is before the start, {start.text}."
        if start.text.startswith(end.text):
            reason += " A date stands for its first instant, so give the end more precisely."
        raise RuleViolationError(reason)
    if claim.confidence is not None and not 0 <= claim.confidence <= 1:
        raise RuleViolationError(f"The confidence, {claim.confidence:g}, is not between 0 and 1.")

    episode = validate_label(claim.episode, "episode")
    time = _parse_date_field(claim.time, "time")
    return ValidatedClaim(subject, relation, object, start, end, time, episode, claim.quote or None)


@lru_cache(maxsize=2**14)  # The gate and the commit both validate each claim, and names recur.
def build_mention(name: str, entity_type: str, external_id: str | None, is_company: bool, field: str) -> Mention:
    """Return the mention of an entity. Raise `RuleViolationError`, naming `field`, if its name or id is invalid."""
    display_name = validate_label(name, field) or ""
    external_id = validate_label(external_id, f"{field}_id")
    name_key = compute_name_key(display_name, is_company)
    if not name_key.strip("-?_ ") or len(name_key) > 2 * _MAX_NAME_LENGTH:
        raise RuleViolationError(f"The {field}, {display_name!r}, is not a name.")
    key = EXTERNAL_ID_KEY_PREFIX + external_id if external_id else NAME_KEY_PREFIX + name_key
    return Mention(entity_type, key, display_name)


def validate_label(text: str | None, field: str) -> str | None:
    """Return the name or id `text` in its stored form, or None if it is blank.

    Raise `RuleViolationError`, naming `field`, if it is too long or has a control character.
    """
    if not text:
        return None
    if len(text) > _MAX_NAME_LENGTH:
        raise RuleViolationError(f"The {field} is over the limit of {_MAX_NAME_LENGTH} characters.")
    label = clean_name(text)
    if _CONTROL_CHARACTER_PATTERN.search(label):
        raise RuleViolationError(f"The {field}, {label!r}, contains a control character.")
    return label or None


def _parse_date_field(text: str | None, field: str) -> Timestamp | None:
    if not text or text.isspace():
        return None
    try:
        return parse_timestamp(text)
    except InvalidDateError as error:
        raise RuleViolationError(f"The {field} {error}") from None
