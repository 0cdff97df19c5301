"""Resolve the date mentions of a passage against the time of writing. An undetermined date gives None."""

import re
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from gatewright.files.parsing.dates import parse_date
from gatewright.knowledge.domain.date_mentions import (
    DATE_MENTION_PATTERN,
    DAY_OFFSETS,
    NAME_MASK,
    NUMBER_WORDS,
    WEEKDAYS,
    mask_names,
)
from gatewright.knowledge.domain.timestamps import InvalidDateError, parse_timestamp
from gatewright.knowledge.ingestion.tense import DATE_MASK, Tense, detect_tense

_MODIFIER_OFFSETS = {"last": -1, "this": 0, "next": 1}
_SENTENCE_END_PATTERN = re.compile(r"[.!?] |[。！？]")
_COMPANY_SUFFIX_PATTERN = re.compile(r",? (?:inc|ltd|corp|co)\.")
_YEAR_PATTERN = re.compile(r"(?<!\d)(?:1[89]|2[01])\d\d(?!\d)")
_TWO_DIGIT_YEAR_PATTERN = re.compile(r"[,.]? ?'?\d\d(?![\d:])")
_DURATION_PATTERN = re.compile(r"\b(?:week|month|year|decade)s?\b")
_OFFSET_PREFIX_PATTERN = re.compile(r"\b(?:day|week|month|year)s? (?:ago|from|before|after) $")
# The maximum distance from the time of writing, by `Tense.is_certain`. An uncertain tense must agree with the nearest
# occurrence. A certain one is not trusted within a week of the opposite occurrence: "will join on 1 May" on 2 May.
_MAX_DISTANCE_DAYS = {False: 183, True: 358}


class ResolvedMention(NamedTuple):
    start: int
    end: int
    value: str | None
    """ISO 8601, or None if the text does not determine the date."""
    is_inferred: bool
    """Whether `value` depends on the surrounding words."""


@lru_cache(maxsize=256)
def resolve_mentions(text: str, time: str, names: tuple[str, ...]) -> tuple[ResolvedMention, ...]:
    """Return each date in the folded `text`, outside `names`. `time` is ISO 8601 in the writer's own UTC offset."""
    masked_text = mask_names(text, names)
    matches = list(DATE_MENTION_PATTERN.finditer(masked_text))
    masked_text = DATE_MENTION_PATTERN.sub(lambda match: DATE_MASK * len(match[0]), masked_text)
    # The period of a company suffix does not end a sentence.
    masked_text = _COMPANY_SUFFIX_PATTERN.sub(lambda match: NAME_MASK * len(match[0]), masked_text)
    boundaries = [0, *(match.end() for match in _SENTENCE_END_PATTERN.finditer(masked_text)), len(masked_text)]
    values = {match: _resolve_explicit(match, time) for match in matches}
    # In a text that names another year, "in March" may mean March of that year.
    years = {
        *_YEAR_PATTERN.findall(text),
        *(value[:4] for match, value in values.items() if value and not match["absolute"]),
    }
    matches_by_sentence: dict[int, list[re.Match[str]]] = defaultdict(list)
    for match in filter(_needs_tense, matches):
        matches_by_sentence[bisect_right(boundaries, match.start())].append(match)
    for index, sentence_matches in matches_by_sentence.items():
        start, end = boundaries[index - 1 : index + 1]
        if not _DURATION_PATTERN.search(masked_text, start, end):
            tenses = {
                match: detect_tense(masked_text[start:end], match.start() - start, "on" if match["modifier"] else None)
                for match in sentence_matches
            }
            values |= _resolve_by_tense({match: tense for match, tense in tenses.items() if tense}, time, years)
    return tuple(
        ResolvedMention(*match.span(), value if _fits_context(match, value) else None, _needs_tense(match))
        for match, value in values.items()
    )


def _needs_tense(match: re.Match[str]) -> bool:
    has_direction = match["year_modifier"] or match["modifier"] in ("last", "next")
    return bool(match["month_day"] or match["weekday"]) and not has_direction


def _fits_context(match: re.Match[str], value: str | None) -> bool:
    """Return False for "a week from today", "March '19", and "Monday 3 June" in a year where that is no Monday."""
    if not value or match["absolute"]:
        return True
    if _OFFSET_PREFIX_PATTERN.search(match.string, max(match.start() - 20, 0), match.start()):
        return False
    if match["month_day"] and _TWO_DIGIT_YEAR_PATTERN.match(match.string, match.end()):
        return False
    weekday = match["stated_weekday"]
    return not weekday or (len(value) == 10 and WEEKDAYS[date.fromisoformat(value).weekday()] == weekday)


def _resolve_explicit(match: re.Match[str], time: str) -> str | None:
    """Resolve a mention that needs no tense. Return None if `time` is too coarse for it."""
    with suppress(InvalidDateError, ValueError, OverflowError):
        if match["absolute"]:
            return parse_timestamp(match[0].removesuffix("号")).text
        if match["day"]:
            return _shift_time(time, "day", DAY_OFFSETS[match["day"]])
        if match["period"]:
            return _shift_time(time, match["period"], _MODIFIER_OFFSETS[match["period_modifier"]])
        if count := match["count"]:
            return _shift_time(time, match["unit"], -(int(count) if count.isdecimal() else NUMBER_WORDS.get(count, 1)))
        if match["year_modifier"]:
            year = _shift_time(time, "year", _MODIFIER_OFFSETS[match["year_modifier"]])
            return parse_timestamp(f"{match['month_day']} {year}").text
        if match["modifier"] == "last":
            return _find_occurrence(match, time, is_future=False)
        if match["modifier"] == "next" and (value := _find_occurrence(match, time, is_future=True)):
            # Written on a Thursday, "next Friday" means tomorrow to some writers and eight days later to others.
            if match["weekday"]:
                return value if WEEKDAYS.index(match["weekday"]) <= date.fromisoformat(time[:10]).weekday() else None
            return value if value[:4] != time[:4] else None
    return None


def _shift_time(time: str, unit: str, count: int) -> str:
    """Add `count` of `unit` to `time`. Raise ValueError if `time` is coarser than `unit`."""
    if unit == "year":
        return f"{int(time[:4]) + count:04}"
    if unit == "month":
        year, month = divmod(int(time[:4]) * 12 + int(time[5:7]) - 1 + count, 12)
        return f"{year:04}-{month + 1:02}"
    return (date.fromisoformat(time[:10]) + timedelta(count * (7 if unit == "week" else 1))).isoformat()


def _find_occurrence(match: re.Match[str], time: str, *, is_future: bool) -> str | None:
    """Return the first occurrence of a weekday, month or day of the year strictly after or before `time`."""
    step = 1 if is_future else -1
    if match["weekday"]:
        difference = WEEKDAYS.index(match["weekday"]) - date.fromisoformat(time[:10]).weekday()
        return _shift_time(time, "day", step * (step * difference % 7 or 7))
    for year in (int(time[:4]), int(time[:4]) + step):
        with suppress(InvalidDateError):
            value = parse_timestamp(f"{match['month_day']} {year:04}").text
            if len(value) > len(time) and value.startswith(time):
                return None
            if not time.startswith(value) and (value > time) == is_future:
                return value
    return None


def _resolve_by_tense(tenses: dict[re.Match[str], Tense], time: str, years: set[str]) -> dict[re.Match[str], str]:
    """Resolve the mentions of one sentence. `years` are all the years that the passage names."""
    values = {}
    for match, tense in tenses.items():
        with suppress(ValueError, OverflowError):
            if _is_day_of_writing(match, time):
                values[match] = time[:10]
            elif value := _find_occurrence(match, time, is_future=tense.is_future):
                values[match] = value
    for is_future in (False, True):
        # Written in May, "joined in March and left in June" cannot mean the latest March and the latest June.
        dates = [value for match, value in values.items() if tenses[match].is_future == is_future]
        if dates != sorted(dates):
            return {}
    return {
        match: value for match, value in values.items() if _is_unambiguous(match, value, tenses[match], time, years)
    }


def _is_day_of_writing(match: re.Match[str], time: str) -> bool:
    parsed_date = parse_date(f"{match['month_day']} {time[:4]}") if match["month_day"] else None
    return parsed_date is not None and parsed_date.precision == "day" and parsed_date.day.isoformat() == time[:10]


def _is_unambiguous(match: re.Match[str], value: str, tense: Tense, time: str, years: set[str]) -> bool:
    if any(year > value[:4] if tense.is_future else year < value[:4] for year in years):
        return False
    if value[5:] == time[5:7]:  # Written in May, "in May" can be this month or a year away.
        return False
    # A month with no day is measured from its 15th.
    distance_days = abs(date.fromisoformat(f"{value}-15"[:10]) - date.fromisoformat(f"{time}-15"[:10])).days
    if match["weekday"]:  # Written on a Monday, "on Monday" can be that day or a week away.
        return distance_days < 7
    return distance_days <= _MAX_DISTANCE_DAYS[tense.is_certain]
