"""Normalize, compare and tokenize the names of entities."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from gatewright._text import UNSEGMENTED_SCRIPT_PATTERN

_MAX_WORD_LENGTH = 64
# Replaces typographic quotes and dashes with ASCII, and deletes zero-width characters.
_PUNCTUATION_TABLE = str.maketrans("‘’ʼ“”‐‑‒–—−", "'''\"\"------", "\u00ad\u200b\u200e\u200f\u2060\ufeff")
_COMPANY_SUFFIX_PATTERN = re.compile(
    r"(?:,? & co|[ ,] ?(?:inc|incorporated|corp|corporation|co|company|ltd|limited|l\.?l\.?c|llp|plc|gmbh|ag|kg"
    r"|s\.?a|sarl|b\.?v|n\.?v|pty|pte|oy|ab|k\.k)| ?(?:股份)?有限公司|株式会社)\.?$"
)
_WORD_PATTERN = re.compile(r"[^\s\x00-/:-@\[-`{-\xbf\u2000-\u206f\u3000-\u303f]+[+#]{0,2}")


def fold_text(text: str) -> str:
    """Normalize the case, whitespace, Unicode form, quotes and dashes of `text`, for comparison."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_PUNCTUATION_TABLE))
        text = unicodedata.normalize("NFKC", text.casefold())
    return " ".join(text.lower().split())


def clean_name(name: str) -> str:
    """Collapse the whitespace of `name` and compose its accents, for storage and display."""
    return " ".join(unicodedata.normalize("NFC", name).split())


@lru_cache(maxsize=2**14)
def compute_name_key(name: str, is_company: bool = False) -> str:
    """Return the key that all spellings of `name` share. With `is_company`, the key omits suffixes such as "Inc."

    Accents, digits and symbols are significant: C, C++ and C# have three different keys.
    """
    key = fold_text(name).rstrip(".,; ")
    while is_company:
        stripped_key = _COMPANY_SUFFIX_PATTERN.sub("", key).rstrip(".,; ")
        if stripped_key in (key, "", "the"):
            break
        key = stripped_key
    return key


def choose_display_name(*names: str) -> str:
    """Prefer mixed case, then upper case, then the shortest name. The order of `names` has no effect."""
    return min(names, key=lambda name: (name.islower(), name.isupper(), len(name), name))


def split_words(text: str, *, use_bigrams: bool = True) -> list[str]:
    """Return the search tokens of `text`, without accents.

    With `use_bigrams`, text in a script that has no spaces becomes overlapping pairs of characters.
    """
    text = fold_text(text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text)))
        text = text.encode(errors="replace").decode()
        if use_bigrams:
            text = UNSEGMENTED_SCRIPT_PATTERN.sub(_format_bigrams, text)
    return [word[:_MAX_WORD_LENGTH] for word in _WORD_PATTERN.findall(text)]


def _format_bigrams(match: re.Match[str]) -> str:
    text = match[0]
    bigrams = [text[start : start + 2] for start in range(max(len(text) - 1, 1))]
    return f" {' '.join(bigrams)} "


def contains_phrase(text: str, phrase: str) -> bool:
    """Return whether `phrase` occurs in the folded `text` as whole words."""
    return next(find_phrase_indices(text, phrase), None) is not None


def find_phrase_indices(text: str, phrase: str) -> Iterator[int]:
    """Yield each index at which `phrase` occurs in the folded `text` as whole words.

    "postgres 1" occurs in neither "postgres 16" nor "postgres 1.5", and "c" does not occur in "c++".
    """
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        suffix = text[end : end + 2]
        has_name_suffix = re.match(r"\.\d", suffix) if phrase[-1].isdigit() else suffix == "++"
        if not (
            has_name_suffix
            or _is_inside_word(text[start - 1 : start], phrase[0])
            or _is_inside_word(phrase[-1], suffix[:1])
        ):
            yield start
        start = text.find(phrase, start + 1)


def _is_inside_word(left: str, right: str) -> bool:
    """Return whether there is no word boundary between the characters `left` and `right`."""
    return left.isalnum() and right.isalnum() and not UNSEGMENTED_SCRIPT_PATTERN.search(left + right)
