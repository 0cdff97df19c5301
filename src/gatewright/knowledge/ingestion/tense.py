"""Decide from an English clause whether its date is before or after the time of writing."""

import re
from typing import NamedTuple

from gatewright.knowledge.domain.date_mentions import NAME_MASK

DATE_MASK = "\ufffb"
_MASK_CHARACTERS = NAME_MASK + DATE_MASK
_MAX_OTHER_WORDS = 2

_CLAUSE_BOUNDARY_PATTERN = re.compile(
    r"[,;:()]|[.!?] | - |\b(?:and|but|then|before|after|while|when|who|which|that|because|although|where)\b"
)
_PREPOSITION_PATTERN = re.compile(
    r"\b(in|on|at|since|from|until|till|through|to|by|for|effective|starting|as of)"
    r"(?:[ -](?:the|early|late|mid|end|start|beginning|middle|of))*[ -]$"
)
_FUNCTION_WORD_PATTERN = re.compile(
    r"\b(?:in|on|at|since|from|until|to|for|as|of|the|an?|has|have|had|was|were|s?he|they)\b"
)
_PAST_EVENT_PATTERN = re.compile(
    r"\b(?:(?:re)?joined|left|quit|resigned|retired|started|began|became|came|took over|moved|relocated|hired|fired"
    r"|promoted|laid off|stepped down|stopped|ended|adopted|dropped|migrated|switched|acquired|bought|sold|founded"
    r"|launched|opened|closed|attended|held|took place)\b"
)
_PAST_STATE_PATTERN = re.compile(
    r"\b(?:worked|lived|led|used|owned|ran|served|stayed|reported|depended|(?:was|were) based)\b"
)
_WILL_PATTERN = re.compile(r"\b(?:will|shall)\b|'ll\b")
_PLAN_PATTERN = re.compile(
    r"\b(?:(?:is|are|am) (?:due|set|going|about|scheduled|expected|planned|slated|to)|(?:plan|intend|expect)s? to"
    r"|joins|starts|begins|leaves|moves|retires|takes over|(?:is|are|am) (?:joining|starting|leaving|moving))\b"
)
_PRESENT_STATE_PATTERN = re.compile(r"\b(?:is|are|works|lives|leads|uses|owns|stays|remains|reports)\b")
_HYPOTHETICAL_PATTERN = re.compile(
    r"\b(?:would|could|should|might|may|if|(?:was|were) (?:due|set|going|to|\w+ed to))\b"
)
# "was hired to start in June" and "joined for the launch in June" have a past verb and a future date.
_PURPOSE_PATTERN = re.compile(
    rf"\b(?:to (?!the |an? |[{_MASK_CHARACTERS}])|for (?![{_MASK_CHARACTERS}])"
    r"|(?:is|are|be|gets?|due|ahead|starting|beginning)\b)"
)


class Tense(NamedTuple):
    is_future: bool
    is_certain: bool
    """Whether the clause is so short that its verb must refer to its date."""


def detect_tense(sentence: str, date_index: int, default_preposition: str | None) -> Tense | None:
    """Return the tense of the clause at `date_index`, or None if the wording does not show it.

    `sentence` is folded, with its names replaced by `NAME_MASK` and its dates by `DATE_MASK`.
    `default_preposition` is for a date that needs none, such as "this Friday".
    """
    preposition_match = _PREPOSITION_PATTERN.search(sentence, 0, date_index)
    preposition = preposition_match[1] if preposition_match else default_preposition
    clause = _extract_clause(sentence, date_index)
    if not preposition or _HYPOTHETICAL_PATTERN.search(clause):
        return None
    past_verb = _PAST_EVENT_PATTERN.search(clause) or _PAST_STATE_PATTERN.search(clause)
    if future_verb := _WILL_PATTERN.search(clause) or _PLAN_PATTERN.search(clause):
        if preposition == "since" or (past_verb and not clause[: past_verb.start()].endswith(" be ")):
            return None
        return Tense(is_future=True, is_certain=future_verb.re is _WILL_PATTERN and _is_short(clause, future_verb))
    if preposition == "since":
        return Tense(is_future=False, is_certain=True)
    is_end = preposition in ("until", "till", "through")
    if not past_verb:
        return Tense(is_future=True, is_certain=False) if is_end and _PRESENT_STATE_PATTERN.search(clause) else None
    is_range = past_verb.re is _PAST_STATE_PATTERN and (is_end or preposition in ("from", "to"))
    if _PURPOSE_PATTERN.search(clause) or not (is_range or preposition in ("in", "on", "at")):
        return None
    return Tense(is_future=False, is_certain=_is_short(clause, past_verb))


def is_future_clause(clause: str) -> bool:
    """Return whether `clause` announces an event, as "will join" and "is due to join" do."""
    return bool(re.search(r"\b(?:will|shall|(?:due|set|going|about|scheduled|expected|plans?|intends?) to)\b", clause))


def split_clauses(text: str) -> list[str]:
    return _CLAUSE_BOUNDARY_PATTERN.split(text)


def _extract_clause(sentence: str, index: int) -> str:
    """Return the clause at `index`. A clause with no verb, as in "In March, Dana left", includes its neighbours."""
    left_clauses, right_clauses = split_clauses(sentence[:index]), split_clauses(sentence[index:])
    clause = left_clauses.pop() + right_clauses.pop(0)
    if _count_content_words(clause):
        return clause
    previous_clause = next(filter(_count_content_words, reversed(left_clauses)), "")
    next_clause = next(filter(_count_content_words, right_clauses), "")
    return f"{previous_clause} {clause} {next_clause}"


def _is_short(clause: str, verb: re.Match[str]) -> bool:
    return _count_content_words(f"{clause[: verb.start()]} {clause[verb.end() :]}") <= _MAX_OTHER_WORDS


def _count_content_words(text: str) -> int:
    return len(re.findall(r"\w+", _FUNCTION_WORD_PATTERN.sub("", text)))
