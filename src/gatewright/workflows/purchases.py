"""Parsing a purchase from a ticket, for the `refund` workflow. The model only selects the phrases to parse."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from pydantic import AliasChoices, BaseModel, Field

from gatewright.files.parsing.dates import parse_date


# The input of the workflow.
class Ticket(BaseModel):
    text: str = Field(pattern=r"\S", max_length=100_000, validation_alias=AliasChoices("text", "ticket"))
    received: date | None = None
    """The date on which the age of the purchase is measured. Defaults to the date of the run."""


# This docstring is part of the reply schema, and so of the prompt.
class Extract(BaseModel):
    """The model's reading of a ticket, in the ticket's own words."""

    plan: str | None = Field(max_length=60)
    purchase_date: str | None = Field(max_length=60)
    request: Literal["refund", "other"]


# The input of a refund policy.
class Purchase(BaseModel):
    plan: str
    bought: date
    received: date

    @property
    def age(self) -> int:
        """The number of days from `bought` to `received`."""
        return (self.received - self.bought).days


@dataclass(frozen=True)
class ExtractionProblem:
    """The reason that no purchase could be parsed."""

    customer_message: str
    model_feedback: str | None = None
    """The correction for the next attempt, or None if a retry cannot help."""


_MONTH_PATTERN = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY_PATTERN = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_PATTERN = r"(?:(?:,? |,)(?:of |in )?\d{4}|,? ['’]\d\d|,? (?:of )?(?:last|this) year|[ -]\d\d(?![:\d]| [a-z]+s\b))"
_DATE_PATTERN = re.compile(
    rf"(?<![\w$€£])(?<!\d[-/.])(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)"
    rf"|\d\d?-{_MONTH_PATTERN}-\d{{4}}"
    rf"|{_DAY_PATTERN}(?: of |\. |[ -]){_MONTH_PATTERN}{_YEAR_PATTERN}?"
    rf"|{_MONTH_PATTERN} (?:the )?{_DAY_PATTERN}{_YEAR_PATTERN}?"
    r"|(?:the day before )?yesterday|today|\d{1,3} days? ago)(?:(?=t\d\d:)|(?!\w|[-/]\d))"
)
_YEARLESS_DATE_PATTERN = re.compile(rf"{_DAY_PATTERN}\D+{_MONTH_PATTERN}|{_MONTH_PATTERN}\D+{_DAY_PATTERN}")
_YEAR_MENTION_PATTERN = re.compile(r"\b(?:(?:19|20)\d\d|(?:last|previous) year|years? (?:ago|back))\b")
_APPROXIMATION_PATTERN = re.compile(r"\b(?:about|around|roughly|approximately|maybe|before|after|over|than) (?:the )?$")
_CLAUSE_END_PATTERN = re.compile(r"[.,;!?]|\b(?:and|but|so)\b")
_PURCHASE_VERB_PATTERN = re.compile(
    r"\b(?:bought|purchased|paid|signed up|subscribed|ordered|upgraded|renewed|charged)\b"
)
_FUTURE_PATTERN = re.compile(r"['’]ll\b|\b(?:will|due|going to|next|upcoming|until|renews|expires|ends|starts)\b")
_CONTEXT_LENGTH = 100
"""The number of characters on each side of a date phrase that are searched for its clause."""
_DAYS_AGO_BY_PHRASE = {"today": 0, "yesterday": 1, "the day before yesterday": 2}
_PLAN_NOUNS = ("plan", "subscription", "membership", "tier", "package", "licence", "license")
_COMMON_PLAN_NAMES = {"basic", "starter", "standard", "pro", "premium", "enterprise", "monthly", "annual", "yearly"}
_STOP_WORDS = (
    "a an the my our your this that new old current paid whole same which for of to is was and i cancel refund please"
)
_NON_NAME_WORDS = {*_PLAN_NOUNS, *_STOP_WORDS.split()}


def find_purchase(extract: Extract, ticket: Ticket) -> Purchase | ExtractionProblem:
    """Return the purchase if `ticket` contains the plan and exactly one past date that `extract` refers to."""
    if extract.request != "refund":
        return ExtractionProblem("The ticket does not ask for a refund.")
    text = normalize_text(ticket.text)
    received_date = ticket.received or date.today()
    plan = _find_plan(text, extract.plan or "")
    date_phrases = _find_date_phrases(text)
    dates = _resolve_dates(date_phrases, normalize_text(extract.purchase_date or ""), received_date)
    if plan and len(dates) == 1 and dates[0] <= received_date:
        return Purchase(plan=plan, bought=dates[0], received=received_date)

    corrections = []
    if not plan and any(word in _COMMON_PLAN_NAMES or word in _PLAN_NOUNS for word in _split_into_words(text)):
        corrections.append("Copy the name of the plan from the ticket, or give null.")
    if not dates and date_phrases:
        corrections.append("Copy the purchase date from the ticket, or give null.")
    return ExtractionProblem(_build_customer_question(plan, dates, received_date), " ".join(corrections) or None)


def format_date(value: date) -> str:
    return f"{value.day} {value:%B %Y}"


def normalize_text(text: str) -> str:
    """Return `text` case-folded, with each run of whitespace replaced by one space."""
    return " ".join(text.casefold().split())


def _build_customer_question(plan: str | None, dates: list[date], received_date: date) -> str:
    if not plan:
        if len(dates) == 1 and dates[0] <= received_date:
            return f"Which plan did you buy on {format_date(dates[0])}?"
        return "Which plan did you buy, and on what date?"
    if len(dates) == 2 and max(dates) <= received_date:
        return f"Did you buy the {plan} plan on {format_date(dates[0])} or on {format_date(dates[1])}?"
    return f"On what date (day, month and year) did you buy the {plan} plan?"


def _split_into_words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _has_phrase(text: str, phrase: str, suffix_pattern: str = "") -> bool:
    return bool(phrase and re.search(rf"(?<!\w){re.escape(phrase)}(?!\w){suffix_pattern}", text))


def _find_date_phrases(text: str) -> list[str]:
    """Return the distinct phrases in `text` that could be the purchase date."""
    matches = filter(_is_purchase_date_candidate, _DATE_PATTERN.finditer(text))
    phrases = list(dict.fromkeys(match[0].rstrip(".") for match in matches))
    # In "3 March, back in 2024" the year is outside the date phrase, so the most recent 3 March could be wrong.
    if _YEAR_MENTION_PATTERN.search(_DATE_PATTERN.sub("", text)):
        return [phrase for phrase in phrases if not _YEARLESS_DATE_PATTERN.fullmatch(phrase)]
    return phrases


def _is_purchase_date_candidate(match: re.Match[str]) -> bool:
    prefix = match.string[max(match.start() - _CONTEXT_LENGTH, 0) : match.start()]
    suffix = match.string[match.end() : match.end() + _CONTEXT_LENGTH]
    if _APPROXIMATION_PATTERN.search(prefix):
        return False
    clause = f"{_CLAUSE_END_PATTERN.split(prefix)[-1]} {_CLAUSE_END_PATTERN.split(suffix)[0]}"
    # A relative date counts only in a clause about the purchase, which excludes "refund me today".
    if match[0].endswith(("day", "ago")):
        return bool(_PURCHASE_VERB_PATTERN.search(clause))
    # A date with no year is parsed as a past date, which would be wrong for "it renews on 3 June".
    return not (_YEARLESS_DATE_PATTERN.fullmatch(match[0].rstrip(".")) and _FUTURE_PATTERN.search(clause))


def _find_plan(text: str, quote: str) -> str | None:
    """Return the capitalized plan name in `quote`, if `text` uses those words as the name of a plan."""
    words = [word for word in _split_into_words(quote) if word.casefold() not in _NON_NAME_WORDS]
    name = normalize_text(" ".join(words))
    text = " ".join(_split_into_words(text))
    has_plan_noun = _has_phrase(text, name, f" (?:{'|'.join(_PLAN_NOUNS)})") or _has_phrase(text, f"plan {name}")
    is_common_name = _has_phrase(text, name) and not _COMMON_PLAN_NAMES.isdisjoint(name.split())
    if words and (has_plan_noun or is_common_name):
        return " ".join(word[0].upper() + word[1:] for word in words)
    return None


def _resolve_dates(ticket_phrases: list[str], quote: str, received_date: date) -> list[date]:
    """Return the possible dates of the `ticket_phrases` that `quote` refers to, preferring past dates.

    `quote` only selects phrases. Each date is parsed from the ticket, so a date that the model invents is ignored.
    """
    quoted_dates = set(_parse_date_phrase(quote, received_date))
    quoted_phrases = [match[0].rstrip(".") for match in _DATE_PATTERN.finditer(quote)]
    selected_phrases = [phrase for phrase in ticket_phrases if phrase in quoted_phrases]
    if not selected_phrases:
        selected_phrases = [
            phrase
            for phrase in ticket_phrases
            if any(_has_phrase(phrase, quoted_phrase) for quoted_phrase in quoted_phrases)
            or quoted_dates.intersection(_parse_date_phrase(phrase, received_date))
        ]
    dates = dict.fromkeys(value for phrase in selected_phrases for value in _parse_date_phrase(phrase, received_date))
    return [value for value in dates if value <= received_date] or list(dates)


def _parse_date_phrase(phrase: str, received_date: date) -> tuple[date, ...]:
    """Return each date that `phrase` can mean. `02/03/2026` has two, and a month with no day has none."""
    if phrase in _DAYS_AGO_BY_PHRASE:
        return (received_date - timedelta(days=_DAYS_AGO_BY_PHRASE[phrase]),)
    if match := re.fullmatch(r"(\d{1,3}) days? ago", phrase):
        return (received_date - timedelta(days=int(match[1])),)
    phrase = phrase.replace("last year", str(received_date.year - 1)).replace("this year", str(received_date.year))
    if parsed_date := parse_date(re.sub(r"\bin |['’]", "", phrase)):
        return parsed_date.candidates if parsed_date.precision == "day" else ()
    # A date with no year is its most recent occurrence on or before `received_date`.
    for year in (received_date.year, received_date.year - 1):
        parsed_date = parse_date(f"{phrase} {year}")
        if parsed_date and parsed_date.precision == "day" and parsed_date.candidates[0] <= received_date:
            return parsed_date.candidates
    return ()
