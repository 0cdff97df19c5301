"""Replacement of the secrets in a text, including those that are percent-encoded or escaped."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from gatewright.redaction.environment import collect_environment_secrets, find_secret_values, list_encodings
from gatewright.redaction.forms import REDACTION_MARKER, Span, find_secret_forms

_MAX_ENCODING_DEPTH = 3
_ESCAPE_PATTERN = re.compile(
    r"""(?:%|\\x|\\u00)(?P<hex>[0-9A-Fa-f]{2}) | \\[nrt"'/\\] | &(?:amp|quot|lt|gt|\#39|\#x27);""",
    re.VERBOSE,
)
_NAMED_ESCAPES = {
    "\\n": "\n",
    "\\r": "\r",
    "\\t": "\t",
    "&amp;": "&",
    "&lt;": "<",
    "&gt;": ">",
    "&quot;": '"',
    "&#39;": "'",
    "&#x27;": "'",
}


def redact_secrets(text: str, keys: Iterable[str] = ()) -> str:
    """Replace each secret in an error message with `[key]`.

    A secret is one of `keys`, the value of a secret environment variable, or text in the form of a credential.

    Args:
        text: The text to redact.
        keys: Additional values to treat as secrets.

    Returns:
        The redacted text.
    """
    secrets = collect_environment_secrets().union(*(list_encodings(key.strip()) for key in keys if key.strip()))

    def find_secrets(decoded_text: str) -> Iterator[Span]:
        return chain(find_secret_values(decoded_text, secrets), find_secret_forms(decoded_text))

    return _replace_spans(text, _search_encodings(text, find_secrets))


def redact_environment_secrets(text: str) -> str:
    """Replace only the values of secret environment variables with `[key]`.

    Use this function for prose, where text in the form of a credential is often not a secret.

    Args:
        text: The text to redact.

    Returns:
        The redacted text.
    """
    secrets = collect_environment_secrets()
    spans = _search_encodings(text, lambda decoded_text: find_secret_values(decoded_text, secrets))
    return _replace_spans(text, spans)


def _search_encodings(
    text: str, find_spans: Callable[[str], Iterable[Span]], depth: int = _MAX_ENCODING_DEPTH
) -> Iterator[Span]:
    """Yield the spans that `find_spans` reports in `text` itself and under up to `depth` layers of escapes."""
    yield from find_spans(text)
    if not depth or not _ESCAPE_PATTERN.search(text):
        return
    # After each escape, its end in the decoded text and the number of characters that decoding has removed so far.
    decoded_ends, removed_counts = [0], [0]

    def decode_escape(escape: re.Match[str]) -> str:
        removed_counts.append(removed_counts[-1] + len(escape[0]) - 1)
        decoded_ends.append(escape.end() - removed_counts[-1])
        return chr(int(escape["hex"], 16)) if escape["hex"] else _NAMED_ESCAPES.get(escape[0], escape[0][-1])

    def get_original_index(index: int) -> int:
        return index + removed_counts[bisect_right(decoded_ends, index) - 1]

    for start, end in _search_encodings(_ESCAPE_PATTERN.sub(decode_escape, text), find_spans, depth - 1):
        yield get_original_index(start), get_original_index(end)


def _replace_spans(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not parts:
            parts += [text[position:start], REDACTION_MARKER]
        position = max(position, end)
    return "".join([*parts, text[position:]])
