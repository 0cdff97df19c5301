"""Normalization and deduplication of column names."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

# Whitespace, ASCII punctuation and control characters, zero-width characters and the byte-order mark.
_IGNORED_CHARACTERS_PATTERN = re.compile(r"[\s\x00-/:-@\[-`{-\x7f\u200b-\u200f\ufeff]+")
# The suffixes that result files, pandas and Polars add to a repeated column name.
_REPEAT_SUFFIX_PATTERN = re.compile(r"(?: \(\d+\)|\.[1-9]\d*|_duplicated_\d+)$")


@lru_cache(maxsize=1024)
def normalize_name(name: str) -> str:
    """Return `name` without case, whitespace and punctuation. A name of punctuation only keeps it."""
    folded_name = unicodedata.normalize("NFKC", name).casefold()
    return _IGNORED_CHARACTERS_PATTERN.sub("", folded_name) or folded_name.strip()


def remove_repeat_suffix(name: str) -> str:
    return _REPEAT_SUFFIX_PATTERN.sub("", name)


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return unique, non-empty names: an empty third name becomes "column 3", and a second "note" "note (2)"."""
    used_names = set(names)
    counts: dict[str, int] = {}
    unique_names = []
    for column_number, name in enumerate(names, 1):
        unique_name = base_name = name or f"column {column_number}"
        if name and name not in counts:
            counts[name] = 1
        else:
            while unique_name in used_names:
                counts[base_name] = counts.get(base_name, 1) + 1
                unique_name = f"{base_name} ({counts[base_name]})"
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names
