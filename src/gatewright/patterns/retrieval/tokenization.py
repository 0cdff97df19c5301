"""Text normalization and term extraction, shared by documents and queries."""

import re
import unicodedata
from itertools import pairwise

from gatewright._text import UNSEGMENTED_SCRIPT_PATTERN

MAX_QUERY_TERMS = 256

_ENGLISH_STOP_WORDS = """
    a about after all also am an and another any are as at be been before being between both but by can could d did
    didn do does doesn don during each for from had has have he her here him his how i if in into is isn it its ll m
    many me might much must my no not of on one or other our please re s shall she should so some such t tell than
    that the their them then there these they this those to us ve was wasn we were what when where which while who
    whom whose why will with would you your
"""
_STOP_WORDS = frozenset(_ENGLISH_STOP_WORDS.split())


def normalize_text(text: str) -> str:
    """Return `text` in case-folded NFKC form, with unsegmented scripts split into characters and bigrams."""
    return UNSEGMENTED_SCRIPT_PATTERN.sub(_expand_to_ngrams, unicodedata.normalize("NFKC", text).casefold())


def extract_query_terms(query: str) -> list[str]:
    """Return the distinct terms of `query`, without stop words unless it has no other terms.

    A term has only letters, marks and digits, so FTS5 cannot parse any part of a query as syntax. A stop word in upper
    case, such as `IT`, is kept as an acronym.
    """
    terms = list(dict.fromkeys(_split_into_words(normalize_text(query))))
    acronyms = set()
    if not query.isupper():
        acronyms = {word.lower() for word in _split_into_words(query) if word.isupper() and len(word) > 1}
    content_terms = [term for term in terms if term not in _STOP_WORDS or term in acronyms]
    return (content_terms or terms)[:MAX_QUERY_TERMS]


def is_bigram(term: str) -> bool:
    """Return whether `term` is a bigram of an unsegmented script.

    Bigrams improve ranking, but a missing one is weak evidence, because half of them span two words.
    """
    return len(term) == 2 and bool(UNSEGMENTED_SCRIPT_PATTERN.fullmatch(term))


def _split_into_words(text: str) -> list[str]:
    return "".join(character if unicodedata.category(character)[0] in "LMN" else " " for character in text).split()


def _expand_to_ngrams(match: re.Match[str]) -> str:
    characters = match[0]
    bigrams = map("".join, pairwise(characters))
    return f" {' '.join([*characters, *bigrams])} "
