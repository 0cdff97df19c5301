"""Find the words of an answer that are used like names, so that verification also covers names that are not stored."""

import re
from collections.abc import Iterator

_WORD_PATTERN = re.compile(r"[^\W\d_]+")
_GERMAN_WORD_PATTERN = re.compile(
    r"\b(?:der|die|das|de[mn]|ein(?:e[mnr]?)?|ist|sind|war|hat|beim?|für|vo[mn]|seit|als|im|zu[mr]|arbeite\w+|wohnt|lebt)\b"
)
_LOCATIVE_PREPOSITIONS = frozenset({"in", "at", "near"})
_GERMAN_PREPOSITIONS = frozenset({"in", "bei", "aus", "mit", "für", "nach", "von"})
_COMMON_WORDS = frozenset(
    {"fact", "facts", "total", "present", "all", "least", "general", "question", "time", "times", "i", "inc", "ltd"}
)
_SENTENCE_TERMINATORS = tuple(".!?:。")


def iterate_name_candidates(answer: str) -> Iterator[tuple[str, str]]:
    """Yield each word that may be a name, and in German the word that it may describe, as in "bei Firma Norvik".

    Such a word ends a clause after "in", "at" or "near", or has a capital letter inside a sentence. German capitalises
    every noun, so there it must also follow a preposition with no article: "in Bergen", and not "bei der Firma".
    """
    matches = list(_WORD_PATTERN.finditer(answer))
    is_german = bool(_GERMAN_WORD_PATTERN.search(answer))
    has_lower_case = any(match[0].islower() for match in matches)
    for previous_match, match, next_match in zip(matches, matches[1:], [*matches[2:], None], strict=False):
        word, previous_word = match[0], previous_match[0].lower()
        separator = answer[previous_match.end() : match.start()]
        if word.lower() in _COMMON_WORDS or any(mark in separator for mark in _SENTENCE_TERMINATORS):
            continue
        ends_clause = next_match is None or not answer[match.end() : next_match.start()].isspace()
        is_capitalized = has_lower_case and word[0].isupper()
        is_location = previous_word in _LOCATIVE_PREPOSITIONS and separator.isspace() and ends_clause
        is_proper_noun = is_capitalized and (not is_german or previous_word in _GERMAN_PREPOSITIONS)
        if is_location or is_proper_noun:
            head_noun = next_match[0] if is_german and next_match and not ends_clause else ""
            yield word, head_noun
