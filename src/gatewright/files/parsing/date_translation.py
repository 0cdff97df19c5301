"""Translation of a date's month name, weekday and AM/PM marker into English."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache

lazy from dateparser.languages.loader import LocaleDataLoader  # type: ignore[import-untyped,unused-ignore]

MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
# No word names different months in two of these languages. Croatian is absent because its "listopad" is October, and
# the Polish and Czech one is November. Thai and Persian are absent because their years are not Gregorian.
_LANGUAGES = (
    "ar bg ca cs da de el es et fi fr he hi hu id is it ja ko lt lv ms nb nl pl pt ro ru sk sl sr-Cyrl sr-Latn sv tr "
    "uk vi zh zh-Hant"
)
_EXTRA_IGNORED_WORDS = {
    "ca": ["d", "a les"],
    "de": ["am", "den", "dem"],
    "es": ["el", "o"],
    "it": ["ore"],
    "lv": ["gada"],
    "pt": ["o"],
}
_EXTRA_MONTH_WORDS = {("fr", "july"): ["juill"], ("lt", "february"): ["vas"]}
_EXTRA_MARKERS = {"am": ["am", "凌晨", "清晨", "早上"], "pm": ["pm", "中午", "晚上"]}
_ROMAN_MONTHS = dict(zip("i ii iii iv v vi vii viii ix x xi xii".split(), MONTH_NAMES, strict=True))  # noqa: SIM905

_LETTER_REGEX = r"[^\W\d]"
_TIME_REGEX = r"(?<![\d:])(?P<hour>\d{1,2})(?P<after_hour>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
_TIME_WITH_UNITS_PATTERN = re.compile(
    r"(\d{1,2}) ?[時时点點시h](?: ?(\d{1,2}) ?[分분]?)?(?: ?(\d{1,2}) ?[秒초])?(?![\w:])"
)
_TIME_WITH_DOTS_PATTERN = re.compile(r"(?<= )(\d{1,2})\.(\d\d)(?:\.(\d\d))?(?=$| [^\d]+$)")


@dataclass(frozen=True)
class _DateVocabulary:
    months: dict[str, dict[str, str]]
    """For each word, its English month name by language."""
    ignored_words: dict[str, set[str]]
    """For each weekday or connecting word, the languages that have it."""
    word_pattern: re.Pattern[str]
    marker_patterns: list[tuple[re.Pattern[str], str]]
    """Pairs of a pattern that matches a time with its marker, and the English marker: "am" or "pm"."""


def translate_date(text: str) -> str | None:
    """Return lowercase `text` in English, or None if no single supported language has all of its words."""
    text = _remove_accents(text)
    if re.search(r"中午 ?1[01]\b|晚上 ?12\b", text):
        return None  # These hours are on the other side of noon or midnight from the rest of their period.
    is_year_first = re.search(r"[\u3400-\u9fff\uac00-\ud7af]", text)
    if ":" not in text:
        text = _TIME_WITH_DOTS_PATTERN.sub(_format_time, _TIME_WITH_UNITS_PATTERN.sub(_format_time, text))
    for pattern, marker in _load_vocabulary().marker_patterns:
        if match := pattern.search(text):
            hour = int(match["hour"]) or 12  # Japanese writes 12:30 PM as 午後0:30.
            text = f"{text[: match.start()]} {hour}{match['after_hour']} {marker}{text[match.end() :]}"
            break
    time_match = re.search(_TIME_REGEX, text)
    time_start = time_match.start() if time_match else len(text)
    day = _translate_day(text[:time_start])
    if day is None or (is_year_first and not re.search(r"[a-z]|\d{4}", day)):
        return None  # The Korean "26. 10. 17." is not 26 October 2017.
    time_text = re.sub(r" ?(?:uhr|uur|hr?s?)\.?$", "", text[time_start:])
    return f"{day} {time_text}".strip()


def _format_time(match: re.Match[str]) -> str:
    hour, minute, second = match.groups("0")
    return f"{hour}:{minute:0>2}:{second:0>2}"


@lru_cache(maxsize=4096)
def _translate_day(text: str) -> str | None:
    if roman_match := re.fullmatch(r"(\d{1,2})[-./ ]+([ivx]+)[-./ ]+(\d{2,4})[ ,r.]*", text):
        return f"{roman_match[1]} {_ROMAN_MONTHS.get(roman_match[2], '?')} {roman_match[3]}"
    vocabulary = _load_vocabulary()
    # The odd indexes hold vocabulary words, and the even indexes hold the text between them.
    parts = vocabulary.word_pattern.split(text)
    for language in _LANGUAGES.split():
        english_parts, has_month = list(parts), False
        # The search starts at the end, because the Spanish "mar, 3 mar 2026" starts with a Tuesday.
        for index in reversed(range(1, len(parts), 2)):
            word = parts[index]
            if not has_month and (month := vocabulary.months.get(word, {}).get(language)):
                english_parts[index], has_month = f" {month} ", True
            elif language in vocabulary.ignored_words.get(word, ()):
                english_parts[index] = " "
            else:
                break
        else:
            day = " ".join(re.sub(r"[()'’°،\u200e\u200f]", " ", "".join(english_parts)).split())
            # Without a month name, "etwa 2026" would become a year.
            if has_month or len(re.findall(r"\d+|[a-z]+", day)) >= 3:
                return day
    return None


@cache
def _load_vocabulary() -> _DateVocabulary:
    months: defaultdict[str, dict[str, str]] = defaultdict(dict)
    ignored_words: defaultdict[str, set[str]] = defaultdict(set)
    markers = {marker: set(words) for marker, words in _EXTRA_MARKERS.items()}
    for language in _LANGUAGES.split():
        locale_info = LocaleDataLoader().get_locale(language).info
        for month in MONTH_NAMES:
            # In these languages the caller has replaced a numbered month with its English name.
            english_words = [month] if language in ("ja", "ko", "vi", "zh", "zh-Hant") else []
            extra_words = _EXTRA_MONTH_WORDS.get((language, month), [])
            for word in _normalize_words([*locale_info[month], *english_words, *extra_words]):
                months[word][language] = month
        for key in (*_WEEKDAY_NAMES, "skip", "pertain", "year", "day"):
            for word in _normalize_words([*locale_info.get(key, []), *_EXTRA_IGNORED_WORDS.get(language, [])]):
                ignored_words[word].add(language)
        for marker, words in markers.items():
            words.update(_normalize_words(locale_info[marker]))
    alternatives = "|".join(map(re.escape, sorted({*months, *ignored_words}, key=len, reverse=True)))
    marker_patterns = []
    for template in (rf"{_TIME_REGEX} ?(?:%s)\.?(?!{_LETTER_REGEX})", rf"(?<![a-z])(?:%s)\.? ?{_TIME_REGEX}"):
        for marker, words in markers.items():
            # Each letter may have a period after it, as in "p. m." and "μ.μ.".
            word_regexes = (r"(?:\. ?)?".join(map(re.escape, word)) for word in sorted(words, key=len, reverse=True))
            marker_patterns.append((re.compile(template % "|".join(word_regexes)), marker))
    word_pattern = re.compile(rf"(?<!{_LETTER_REGEX})({alternatives})(?!{_LETTER_REGEX}|(?<=\d)\d)")
    return _DateVocabulary(dict(months), dict(ignored_words), word_pattern, marker_patterns)


def _normalize_words(words: list[str]) -> list[str]:
    normalized_words = (_remove_accents(word.lower()).strip(" .-:'()") for word in words)
    return [word for word in normalized_words if re.search(_LETTER_REGEX, word)]


def _remove_accents(text: str) -> str:
    decomposed_text = unicodedata.normalize("NFKD", text).replace("ı", "i")
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed_text))
