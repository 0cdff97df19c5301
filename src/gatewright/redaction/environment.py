"""Detection of secrets by the values that environment variables hold."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from gatewright.redaction.forms import Span, find_generated_segments, find_secret_forms
from gatewright.redaction.names import is_generated_value, is_placeholder, is_plain_word, is_secret_variable

_MIN_SECRET_LENGTH = 6
_MIN_EMBEDDED_LENGTH = 8
"""A shorter secret matches only as a whole word."""
_MIN_FRAGMENT_LENGTH = 16
_ANCHOR_LENGTH = 6
_ELLIPSES = ("...", "…")
_STOCK_PASSWORDS = frozenset(["password", "postgres", "secret", "example", "localhost"])
"""Public defaults of development setups, which are also words of error messages."""
_URL_PATTERN = re.compile(r"[a-z][\w+.:-]{0,30}://(?:[^/:@]*:(?P<password>[^/]*)@)?[^/?]*(?P<path>\S*)", re.IGNORECASE)
_FILE_PATH_PATTERN = re.compile(r"(?:~|\.{0,2})(?:/[\w.@ -]+)+/?|[A-Za-z]:\\.*")


def collect_environment_secrets() -> set[str]:
    return {secret for name, value in os.environ.items() for secret in _extract_secrets(name, value)}


@lru_cache(4096)
def _extract_secrets(name: str, value: str) -> frozenset[str]:
    """Return the secrets in one variable, each in every encoding in which an error may quote it."""
    value = value.strip()
    secrets = [value[start:end] for start, end in find_secret_forms(value)]
    if url := _URL_PATTERN.fullmatch(value):
        secrets += [url["password"] or "", unquote(url["password"] or "")]
        secrets += [value[start:end] for start, end in find_generated_segments(value, *url.span("path"))]
        if re.search("HOOK|SECRET|PRIVATE|SIGNED", name, re.IGNORECASE):
            # HTTP clients report the host and the path separately.
            parts = [url["path"], *re.split(r"[/?&=]", url["path"])]
            secrets += [value, *(part for part in parts if len(part) >= 12 and not is_plain_word(part))]
    elif is_secret_variable(name) and not _is_file_path(value):
        secrets += [value, *(part for part in re.split(r"[\s,;:]", value) if is_generated_value(part))]
    return frozenset(
        encoding
        for secret in secrets
        if len(secret) >= _MIN_SECRET_LENGTH and secret.lower() not in _STOCK_PASSWORDS and not is_placeholder(secret)
        for encoding in list_encodings(secret)
    )


def _is_file_path(value: str) -> bool:
    is_base64 = bool(re.fullmatch(r"[A-Za-z0-9+/]{20,}", value)) and is_generated_value(value)
    return bool(_FILE_PATH_PATTERN.fullmatch(value)) and not is_base64


def list_encodings(secret: str) -> set[str]:
    data = os.fsencode(secret)
    return {secret, quote(data), quote(data, safe=""), quote_plus(data), json.dumps(secret)[1:-1], repr(data)[2:-1]}


def find_secret_values(text: str, secrets: Iterable[str]) -> Iterator[Span]:
    """Yield the spans of `text` that hold one of `secrets`, complete or truncated. They may overlap."""
    for secret in secrets:
        if secret in text:
            pattern = re.escape(secret) if len(secret) >= _MIN_EMBEDDED_LENGTH else rf"(?<!\w){re.escape(secret)}(?!\w)"
            yield from (match.span() for match in re.finditer(pattern, text))
        if len(secret) >= 2 * _ANCHOR_LENGTH and not re.search(r"\s|://|^/|%2F%2F|^%2F", secret):
            yield from _find_fragments(text, secret)


def _find_fragments(text: str, secret: str) -> Iterator[Span]:
    """Yield the prefixes and suffixes of `secret` that remain when a library abbreviates a long value."""
    start = 0
    while (start := text.find(secret[:_ANCHOR_LENGTH], start)) >= 0:
        end = start + _count_common_prefix(text[start : start + len(secret)], secret)
        if end - start >= _MIN_FRAGMENT_LENGTH or text.startswith(_ELLIPSES, end):
            yield start, end
        start = end
    end = len(text)
    while (index := text.rfind(secret[-_ANCHOR_LENGTH:], 0, end)) >= 0:
        end = index + _ANCHOR_LENGTH
        start = end - _count_common_prefix(text[max(end - len(secret), 0) : end][::-1], secret[::-1])
        if end - start >= _MIN_FRAGMENT_LENGTH or text.endswith(_ELLIPSES, 0, start):
            yield start, end
        end = start


def _count_common_prefix(candidate: str, secret: str) -> int:
    pairs = enumerate(zip(candidate, secret, strict=False))
    return next((index for index, (left, right) in pairs if left != right), len(candidate))
