"""Resolve and check the dates of a claim, which the model only copies from the passage."""

import re
from contextlib import suppress
from functools import lru_cache

from gatewright.files.parsing.dates import parse_date
from gatewright.knowledge.domain.claims import Passage
from gatewright.knowledge.domain.date_mentions import DATE_MENTION_PATTERN, find_localized_dates, mask_names
from gatewright.knowledge.domain.names import contains_phrase, find_phrase_indices, fold_text
from gatewright.knowledge.domain.timestamps import InvalidDateError, format_local_time, parse_timestamp
from gatewright.knowledge.ingestion.relative_dates import resolve_mentions
from gatewright.knowledge.ingestion.tense import split_clauses

_PREPOSITION_PATTERN = re.compile(
    r"^(?:(?:in|on|since|from|until|till|to|as|of|by|at|the|starting|effective|early|late|mid"
    r"|im|am|seit|ab|bis|en|le|depuis|desde|el|em|nel|dal|в|с) |mid-|[于自从] ?)+"
)
_POSTPOSITION_PATTERN = re.compile(r"(?:에|부터|까지|に|から|まで|起| г| года| году)$")
_YEAR_SUFFIX_PATTERN = re.compile(r"(?<=^\d{4}) ?[年년]$")
_YEAR_RANGE_PATTERN = re.compile(r"\d{4}[-/]\d\d")
_NON_DATE_PHRASES = {"", "now", "present", "currently", "current", "ongoing", "none", "null", "n/a", "unknown"}


def resolve_date(date_text: str | None, quote: str, passage: Passage, names: tuple[str, ...]) -> str | None:
    """Return `date_text` in ISO 8601, or unchanged if the passage does not determine it, for the gate to judge.

    Return None if it is empty or only part of one of `names`, such as the 16 of "Postgres 16".
    """
    phrase, quote, text = _strip_affixes(date_text or ""), fold_text(quote), fold_text(passage.text)
    is_part_of_name = contains_phrase(quote, phrase) and not contains_phrase(mask_names(quote, names), phrase)
    if phrase in _NON_DATE_PHRASES or is_part_of_name:
        return None
    indices = list(find_phrase_indices(text, phrase))
    quote_range = _locate_quote(quote, text)
    indices = [index for index in indices if index in quote_range] or indices
    # A model may copy only part of a date: the "March" of "March 2024".
    values = {
        mention.value
        for mention in resolve_mentions(text, format_local_time(passage.time), names)
        if any(mention.start <= index and index + len(phrase) <= mention.end for index in indices)
    }
    if len(values) == 1 and (value := values.pop()):
        return value
    with suppress(InvalidDateError):
        return parse_timestamp(phrase).text
    return date_text


def find_supported_dates(quote: str, passage: Passage, names: tuple[str, ...]) -> set[str]:
    """Return, in ISO 8601, each date that `passage` supports for a claim with the folded `quote`."""
    text = fold_text(passage.text)
    mentions = resolve_mentions(text, format_local_time(passage.time), names)
    quote_range = _locate_quote(quote, text)
    # The year inferred for another sentence's "3 June" says nothing about a "3 June" in the quote.
    if any(mention.is_inferred and mention.start in quote_range for mention in mentions):
        mentions = tuple(mention for mention in mentions if not mention.is_inferred or mention.start in quote_range)
    return {mention.value for mention in mentions if mention.value} | _find_years_and_localized_dates(text)


def find_omitted_date(quote: str, passage: Passage, subject: str, object: str) -> str | None:
    """Return a date that `quote` gives in the clause of `object`, unless it is the day of writing."""
    time = format_local_time(passage.time)
    for clause in split_clauses(fold_text(quote)):
        if contains_phrase(clause, fold_text(object)):
            for mention in resolve_mentions(clause, time, (subject, object)):
                phrase = clause[mention.start : mention.end]
                if phrase != "may" and mention.value != time[:10]:
                    return phrase
    return None


def is_vague_date(date_text: str | None, passage: Passage) -> bool:
    """Return whether `date_text` needs a reviewer to say which date it is, as "3 June", "Q3" and 03/04/2024 do.

    An impossible date, such as 30 February 2024, and text that is not in `passage` violate a rule instead.
    """
    if not date_text or date_text.isspace():
        return False
    is_in_passage = fold_text(date_text) in fold_text(passage.text)
    if parsed_date := parse_date(date_text):
        return parsed_date.is_ambiguous and is_in_passage
    if mention := DATE_MENTION_PATTERN.fullmatch(_strip_affixes(date_text)):
        return not mention["absolute"] or (is_in_passage and bool(_YEAR_RANGE_PATTERN.fullmatch(mention[0])))
    return is_in_passage


def _strip_affixes(date_text: str) -> str:
    phrase = _PREPOSITION_PATTERN.sub("", fold_text(date_text)).rstrip(".,")
    return _YEAR_SUFFIX_PATTERN.sub("", _POSTPOSITION_PATTERN.sub("", phrase))


def _locate_quote(quote: str, text: str) -> range:
    quote = quote.strip("\"'. ")
    start = text.find(quote)
    return range(start, start + len(quote)) if start >= 0 else range(0)


@lru_cache(maxsize=64)
def _find_years_and_localized_dates(text: str) -> frozenset[str]:
    localized_dates = (parse_timestamp(match[0]).text for match in find_localized_dates(text))
    return frozenset([*re.findall(r"(?<!\d)\d{4}(?!\d)", text), *localized_dates])
