"""Compare the dates and numbers of a question and its answer with those of the cited facts.

The reasons that are returned here are part of the prompt of a retry, and so of its request hash.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gatewright.files.parsing.dates import parse_date
from gatewright.knowledge.domain.date_mentions import DATE_MENTION_PATTERN, find_localized_dates, mask_names
from gatewright.knowledge.domain.facts import Fact
from gatewright.knowledge.domain.names import fold_text
from gatewright.knowledge.domain.timestamps import ISO_LENGTH_BY_PRECISION, parse_timestamp

_LEAP_YEAR = "2000"
_CITATION_MARKER_PATTERN = re.compile(r"[\[(]\d\d?(?:, ?\d\d?)*[\])]|\bfacts? \d+(?:(?:,| and) \d+)*")
_OPEN_PERIOD_PATTERN = re.compile(r"\b(?:before|after|since|until|till|by|between|from|vor|nach|seit|bis)\b")
_NEGATION_PATTERN = re.compile(r"\b(?:no|not|nein|nicht|non)\b|n't\b")


class TextDate(NamedTuple):
    text: str
    readings: tuple[str, ...]
    """ISO 8601 without a time: 2024, 2024-03 or 2024-03-15. With no year: -03 or -03-15."""

    def is_part_of(self, date: str) -> bool:
        return any(date.startswith(reading, 4 if reading[0] == "-" else 0) for reading in self.readings)


def find_dates(text: str, names: Iterable[str]) -> list[TextDate]:
    """Return the calendar dates in `text`, outside `names`."""
    text = mask_names(fold_text(text), names)
    # Each item has the phrase, the phrase with a year, and the length of a placeholder year to remove after parsing.
    phrases = []
    for match in DATE_MENTION_PATTERN.finditer(text):
        if match["absolute"]:
            phrases.append((match[0], match[0], 0))
        elif match["month_day"] and (match[0] != "may" or text.endswith((" in ", "since "), 0, match.start())):
            phrases.append((match[0], f"{match['month_day']} {_LEAP_YEAR}", len(_LEAP_YEAR)))
    english_phrases = {phrase for phrase, *_ in phrases}
    phrases += [(match[0], match[0], 0) for match in find_localized_dates(text) if match[0] not in english_phrases]
    dates = []
    for phrase, phrase_with_year, start in phrases:
        if parsed_date := parse_date(phrase_with_year):
            end = ISO_LENGTH_BY_PRECISION[parsed_date.precision]
            dates.append(TextDate(phrase, tuple(reading.isoformat()[start:end] for reading in parsed_date.candidates)))
    return dates


def check_dates_and_numbers(
    answer: str, question: str, cited_facts: Sequence[Fact], names: Sequence[str]
) -> str | None:
    """Return the reason if `answer` has a date or a number that is in neither `cited_facts` nor `question`."""
    fact_dates = _list_fact_dates(cited_facts)
    known_dates = fact_dates + [reading for date in find_dates(question, names) for reading in date.readings]
    dates = find_dates(answer, names)
    for date in dates:
        if not any(map(date.is_part_of, known_dates)) and date.text not in fold_text(question):
            return f"The date {date.text!r} is in none of the cited facts."
    known_numbers = _parse_numbers(" ".join([question, *names, *(fact_dates if dates else ())]))
    known_numbers |= {
        len(cited_facts),
        len({fact.subject for fact in cited_facts}),
        len({fact.object for fact in cited_facts}),
    }
    unknown_numbers = _parse_numbers(_CITATION_MARKER_PATTERN.sub("", fold_text(answer))) - known_numbers
    return f"The number {min(unknown_numbers)} is in none of the cited facts." if unknown_numbers else None


def check_period(answer: str, question: str, cited_facts: Sequence[Fact], names: Sequence[str]) -> str | None:
    """Return the reason if `question` asks about one period, and `answer` affirms facts that did not hold in it."""
    periods = [reading for date in find_dates(question, names) for reading in date.readings if reading[0] != "-"]
    if not periods or _OPEN_PERIOD_PATTERN.search(fold_text(question)) or _NEGATION_PATTERN.search(fold_text(answer)):
        return None
    for fact in cited_facts:
        for period in periods:
            period_start = parse_timestamp(period).ticks
            has_started = fact.start.startswith(period) or parse_timestamp(fact.start).ticks <= period_start
            is_ongoing = (
                fact.end is None or fact.end.startswith(period) or parse_timestamp(fact.end).ticks > period_start
            )
            if has_started and is_ongoing:
                return None
    return f"None of the cited facts held in {max(periods, key=len)}."


def _list_fact_dates(facts: Iterable[Fact]) -> list[str]:
    return [date for fact in facts for date in (fact.start, fact.end) if date]


def _parse_numbers(text: str) -> set[int]:
    return {int(digits) for digits in re.findall(r"\d{1,100}", text)}
