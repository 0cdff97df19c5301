"""Locate date expressions in text that `names.fold_text` has normalized."""

import re
from collections.abc import Iterable

from gatewright.files.parsing.dates import parse_date
from gatewright.knowledge.domain.names import find_phrase_indices, fold_text

NAME_MASK = "\ufffc"
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY_OFFSETS = {
    "day before yesterday": -2,
    "day after tomorrow": 2,
    "tomorrow": 1,
    **dict.fromkeys(("yesterday", "last night"), -1),
    **dict.fromkeys(("today", "tonight", "this morning", "this afternoon", "this evening"), 0),
}
NUMBER_WORDS = {
    word: value
    for value, word in enumerate(
        ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"), 1
    )
}

_MONTH_PATTERN = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY_PATTERN = r"\d\d?(?:st|nd|rd|th)?"
_MONTH_DAY_PATTERN = (
    rf"(?:{_DAY_PATTERN}\.? (?:of )?{_MONTH_PATTERN}|{_MONTH_PATTERN}(?:\.? (?:the )?{_DAY_PATTERN}\b)?)"
)
_WEEKDAY_PATTERN = "|".join(WEEKDAYS)
_ABSOLUTE_PATTERN = (
    r"\d{4} ?[年년] ?\d\d? ?[月월](?: ?\d\d? ?[日일号])?|\d{4}\. \d\d?\. \d\d?|\d{4}[-/.]\d\d?(?:[-/.]\d\d?)?"
    rf"|\d\d?[-/]{_MONTH_PATTERN}[-/]\d{{4}}|(?:\d\d?[-/.])?\d\d?[-/.]\d{{4}}"
    rf"|(?:(?:{_WEEKDAY_PATTERN}),? (?:the )?)?{_MONTH_DAY_PATTERN}\.?,? (?:of )?\d{{4}}|\d{{4}}"
)
# In "the last Monday of March" and "the next month", the reference is not the time of writing.
_MODIFIER_PATTERN = r"(?<!\bthe )(?<!\bher )(?<!\bhis )(?<!\btheir )(?:last|this|next)"
DATE_MENTION_PATTERN = re.compile(
    rf"(?<![a-z\d])(?:(?P<absolute>{_ABSOLUTE_PATTERN})"
    rf"|(?:(?P<modifier>{_MODIFIER_PATTERN}) )?(?:"
    rf"(?:(?P<stated_weekday>{_WEEKDAY_PATTERN}),? (?:the )?)?(?P<month_day>{_MONTH_DAY_PATTERN})"
    r"(?:,? (?:of )?(?P<year_modifier>last|this|next) year)?"
    rf"|(?P<weekday>{_WEEKDAY_PATTERN})(?! (?:of|in) {_MONTH_PATTERN}))"
    rf"|(?P<day>{'|'.join(DAY_OFFSETS)})|(?P<period_modifier>{_MODIFIER_PATTERN}) (?P<period>month|year)"
    rf"|(?<!ty[ -])(?<!half )(?<!\d[.,])(?P<count>\d{{1,3}}|a|{'|'.join(NUMBER_WORDS)}) "
    r"(?P<unit>day|week|month|year)s? ago)(?![a-z\d](?<!\dt))"
)
"""Exactly one of the groups `absolute`, `month_day`, `weekday`, `day`, `period` and `count` matches."""

_WORD_AND_YEAR_PATTERN = re.compile(
    r"(?<![^\W_])(?:\d\d?(?:\.|er|o)? (?:de )?)?(?!(?:since|from|until|before|after|during|and|the|year) )"
    r"[^\W\d]{3,}\.? (?:del? )?\d{4}(?!\d)"
)
_DATE_PREFIX_PATTERN = re.compile(r"(?:\b(?:in|on|since|until|last|next|this)|\d(?:st|nd|rd|th)?(?: of)?) $")


def mask_names(text: str, names: Iterable[str]) -> str:
    """Replace each character of each name in `text` with `NAME_MASK`, so that "Summit 2024" contains no date.

    A name that is also a month stays where it is used as a month: the second "April" of "April joined in April".
    """
    characters = list(text)
    for name in map(fold_text, names):
        is_month = re.fullmatch(_MONTH_PATTERN, name)
        for start in find_phrase_indices(text, name):
            end = start + len(name)
            if not (is_month and _has_date_context(text, start, end)):
                characters[start:end] = NAME_MASK * len(name)
    return "".join(characters)


def _has_date_context(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` follows a preposition or a day, or precedes a number."""
    return bool(_DATE_PREFIX_PATTERN.search(text[:start][-12:]) or re.match(r" \d", text[end : end + 2]))


def find_localized_dates(text: str) -> list[re.Match[str]]:
    """Return the dates that consist of a month name in any supported language and a year, such as "3. märz 2021"."""
    return [match for match in _WORD_AND_YEAR_PATTERN.finditer(text) if parse_date(match[0])]
