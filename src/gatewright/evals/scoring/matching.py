"""The comparisons behind the built-in scorers `exact`, `loose`, `contains` and `f1`."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from gatewright.evals.scoring.tokens import Token, extract_words, tokenize

type Matcher = Callable[[Any, Any], bool]
"""A function that returns whether an actual value matches an expected value."""

MIN_F1 = 0.5
RELATIVE_TOLERANCE = 1e-13
"""This absorbs floating-point rounding error, and still distinguishes amounts of up to 12 digits."""
_MULTIPLIERS = ("hundred", "thousand", "million", "billion", "trillion", "^", "万", "亿", "億")
_AUXILIARY_VERBS = ("can", "could", "will", "would", "should", "must", "may", "is", "are", "was", "were", "do", "does")


def is_exact_match(actual: Any, expected: Any) -> bool:
    """Return whether the values are equal, apart from whitespace around text and rounding error in floats."""
    return _is_equal(actual, expected, lambda left, right: _trim_text(left) == _trim_text(right))


def is_loose_match(actual: Any, expected: Any) -> bool:
    """Return whether the values are equal, ignoring case, sentence punctuation, articles and the order of a list."""
    if not (isinstance(actual, list) and isinstance(expected, list)):
        return _is_equal(actual, expected, _has_same_tokens)
    unmatched_items = list(actual)
    for expected_item in expected:
        for index, item in enumerate(unmatched_items):
            if is_loose_match(item, expected_item):
                del unmatched_items[index]
                break
        else:
            return False
    return not unmatched_items


def is_containment_match(actual: Any, expected: Any) -> bool:
    """Return whether a text contains the expected phrase, or a collection contains every expected item."""
    if isinstance(actual, str) and isinstance(expected, str):
        return _has_same_tokens(actual, expected) or _has_phrase(tokenize(actual), tokenize(expected))
    if isinstance(actual, list | set) and isinstance(expected, list | set):
        return all(any(is_containment_match(item, expected_item) for item in actual) for expected_item in expected)
    return is_loose_match(actual, expected)


def is_f1_match(actual: Any, expected: Any) -> bool:
    """Return whether the words of two texts overlap with an F1 of at least `MIN_F1`, without a contradiction."""
    if not (isinstance(actual, str) and isinstance(expected, str)):
        return is_loose_match(actual, expected)
    if _has_same_tokens(actual, expected):
        return True
    actual_counts, expected_counts = Counter(extract_words(actual)), Counter(extract_words(expected))
    shared_count = (actual_counts & expected_counts).total()
    has_overlap = 2 * shared_count >= MIN_F1 * (actual_counts.total() + expected_counts.total())
    return has_overlap and not _has_contradiction(actual, expected)


MATCHERS: dict[str, Matcher] = {
    "exact": is_exact_match,
    "loose": is_loose_match,
    "contains": is_containment_match,
    "f1": is_f1_match,
}


def _is_equal(actual: Any, expected: Any, is_same_text: Callable[[str, str], bool]) -> bool:
    if isinstance(actual, str) and isinstance(expected, str):
        return is_same_text(actual, expected)
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE)
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        return len(actual) == len(expected) and all(
            _is_equal(item, expected_item, is_same_text) for item, expected_item in zip(actual, expected, strict=True)
        )
    return bool(actual == expected)


def _trim_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()


def _has_same_tokens(actual: str, expected: str) -> bool:
    tokens = tokenize(actual)
    return _match_tokens(tokens, 0, tokenize(expected)) == len(tokens)


def _match_tokens(tokens: list[Token], start: int, phrase: list[Token]) -> int | None:
    """Return the index after `phrase` if it is at `start` in `tokens`. Either side may lack an article."""
    index = start
    for expected_token in phrase:
        while index < len(tokens) and tokens[index].is_article and tokens[index].text != expected_token.text:
            index += 1
        if index < len(tokens) and tokens[index].text == expected_token.text:
            index += 1
        elif not expected_token.is_article:
            return None
    return index


def _has_phrase(tokens: list[Token], phrase: list[Token]) -> bool:
    """Return whether `tokens` include `phrase` with no adjacent token that changes its meaning."""
    article_count = next((index for index, token in enumerate(phrase) if not token.is_article), None)
    if article_count is None:
        return False
    phrase_body = phrase[article_count:]
    for start, token in enumerate(tokens):
        if token.text != phrase_body[0].text or token.qualifier:
            continue
        end = _match_tokens(tokens, start, phrase_body)
        if end is None:
            continue
        previous_text = tokens[start - 1].text if start else ""
        if article_count and previous_text != phrase[article_count - 1].text:
            # The article may be part of a name: "The Times" is not in "three times", nor "A shares" in "B shares".
            is_other_letter = len(previous_text) == 1 and previous_text.isalpha() and not tokens[start - 1].is_article
            if is_other_letter or (phrase_body[0].is_capitalized and not token.is_capitalized):
                continue
        last_text = phrase_body[-1].text
        next_text = tokens[end].text if end < len(tokens) else ""
        is_multiplied = last_text[-1].isdigit() and next_text in _MULTIPLIERS
        is_negated = last_text in _AUXILIARY_VERBS and next_text == "not"
        if not (is_multiplied or is_negated):
            return True
    return False


def _has_contradiction(actual: str, expected: str) -> bool:
    """Return whether a shared word is negated in only one text, or each text has a literal that the other lacks."""
    actual_qualifiers, expected_qualifiers = _get_qualifiers_by_word(actual), _get_qualifiers_by_word(expected)
    actual_words, expected_words = actual_qualifiers.keys(), expected_qualifiers.keys()
    if any(actual_qualifiers[word].isdisjoint(expected_qualifiers[word]) for word in actual_words & expected_words):
        return True
    return any(map(_is_literal, actual_words - expected_words)) and any(map(_is_literal, expected_words - actual_words))


def _get_qualifiers_by_word(text: str) -> dict[str, set[str]]:
    qualifiers: dict[str, set[str]] = defaultdict(set)
    for token in tokenize(text):
        if not token.is_article:
            qualifiers[token.text].add(token.qualifier)
    return qualifiers


def _is_literal(word: str) -> bool:
    """Return whether `word` is a number, a symbol or a letter used as a name, none of which has a paraphrase."""
    is_single_letter = len(word) == 1 and word.isascii()
    return is_single_letter or any(unicodedata.category(character)[0] in "NSP" for character in word)
