"""Comparison of a recorded text with new renderings of it, ignoring dates and random values."""

import calendar
import re
from collections.abc import Sequence
from itertools import takewhile

_MONTH_PATTERN = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
_WEEKDAY_PATTERN = "|".join([*calendar.day_name, *calendar.day_abbr])
_DAY_PATTERN = r"\d{1,2}(?:st|nd|rd|th)?"
_VOLATILE_VALUE_PATTERN = re.compile(
    "|".join(
        [
            r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
            r"\b(?=[a-f]*\d)[0-9a-f]{8,}(?:\.\d+)?\b",  # A hexadecimal token, or a Unix time.
            r"\b0\.\d{8,}",
            r"(?<!\d)\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}",
            r"(?<!\d)\d{1,2}:\d{2}(?::\d{2}(?:\.\d+)?)?(?: ?[AP]M)?",
            r"(?<!\d)\d{4} ?[년年] ?\d{1,2} ?[월月](?: ?\d{1,2} ?[일日])?",
            rf"\b(?:{_DAY_PATTERN}[ .-]+)?(?:{_MONTH_PATTERN})\b(?: +{_DAY_PATTERN}\b)?",
            rf"\b(?:{_WEEKDAY_PATTERN})\b",
            r"\b20\d\d(?:-\d\d)?\b",
        ]
    )
)


def mask_volatile_values(text: str) -> str:
    """Replace each date, time, UUID and random token in `text` with one placeholder."""
    return _VOLATILE_VALUE_PATTERN.sub("<volatile>", text)


def sort_tokens(text: str) -> str:
    """Return the words and symbols of `text` in sorted order, so that the order of a set in it does not count."""
    return " ".join(sorted(re.findall(r"\w+|\S", text)))


def matches_stable_words(recorded: str, renderings: Sequence[str]) -> bool:
    """Return whether `recorded` has every word that is the same in all `renderings` of one template."""
    if len(set(renderings)) == 1:
        return recorded == renderings[0]
    expected, samples = recorded.split(), [text.split() for text in renderings]
    if len({len(words) for words in samples}) == 1:
        columns = map(set, zip(*samples, strict=True))
        return len(expected) == len(samples[0]) and all(
            len(column) > 1 or word in column for word, column in zip(expected, columns, strict=True)
        )
    reversed_samples = [words[::-1] for words in samples]
    return _has_common_prefix(expected, samples) and _has_common_prefix(expected[::-1], reversed_samples)


def _has_common_prefix(expected: list[str], samples: list[list[str]]) -> bool:
    """Return whether `expected` starts with the words that all `samples` start with."""
    prefix = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*samples, strict=False))]
    return expected[: len(prefix)] == prefix
