"""Hashing, escaping and formatting of text, for every layer."""

import hashlib
import json
import re
import sysconfig
import traceback
from datetime import datetime
from pathlib import Path

lazy from pydantic_core import to_jsonable_python

from gatewright.redaction import redact_secrets

# C0 except tab and newline, DEL, C1, line separators, bidi embeddings, overrides and isolates, and lone surrogates.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which spaces do not delimit words.
UNSEGMENTED_SCRIPT_PATTERN = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af]+"
)
_ENGINE_DIRECTORIES = tuple(str(Path(__file__).with_name(package)) for package in ("engine", "graph", "store"))


def compute_hash(*parts: str) -> str:
    """Return the first 24 hexadecimal digits of the SHA-256 of `parts`. Stores hold these hashes."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:24]


def escape_for_database(text: str) -> str:
    """Escape NUL and lone surrogates in `text`, which a database's text column cannot hold."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def escape_for_terminal(text: str) -> str:
    """Escape each character of `text` that could control a terminal, as in `\\x1b`."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def dump_json(value: object, *, ascii_only: bool = False) -> str:
    """Serialize `value`, which may contain pydantic models. NaN and infinity, which JSON lacks, become strings."""
    try:
        return json.dumps(value, ensure_ascii=ascii_only, allow_nan=False, default=to_jsonable_python)
    except ValueError:
        finite_value = json.loads(json.dumps(value, default=to_jsonable_python), parse_constant=str)
        return json.dumps(finite_value, ensure_ascii=ascii_only)


def quote_value(value: object) -> str:
    """Return `value` for an error message: quoted, escaped and at most 60 characters long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def truncate_value(value: object, length: int = 80) -> str:
    """Return `value` as one line of at most `length` characters."""
    text = value if isinstance(value, str) else dump_json(value)
    line = re.sub(r"\s+", " ", text[: length * 8]).strip()
    return line if len(line) <= length else line[: length - 1] + "…"


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` and its noun, such as `1 run` or `1,200 runs`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_cost(dollars: float | None) -> str:
    """Return an amount with enough decimals to be visible, or `cost unknown` for None."""
    if dollars is None:
        return "cost unknown"
    return f"${dollars:,.2f}" if dollars >= 1 or dollars == 0 else f"${dollars:.{4 if dollars >= 0.001 else 6}f}"


def format_total_cost(known_cost: float, unpriced_calls: int) -> str:
    """Return a total such as `$1.25 and 2 unpriced calls`, which never shows an unknown cost as zero."""
    if not unpriced_calls:
        return format_cost(known_cost)
    unpriced = pluralize(unpriced_calls, "unpriced call")
    return f"{format_cost(known_cost)} and {unpriced}" if known_cost else f"cost unknown ({unpriced})"


def format_timestamp(timestamp: float | None) -> str:
    """Return seconds since the epoch as local time, or an empty string for None."""
    return "" if timestamp is None else datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M:%S")


def format_duration(seconds: float | None) -> str:
    """Return a duration such as `40 ms` or `2 min 5 s`, or an empty string for None."""
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, remainder = divmod(round(seconds), 60)
    return f"{minutes} min {remainder} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def format_exception(error: BaseException) -> str:
    """Return the type and the redacted message of `error`, with the last line of user code in its traceback."""
    library_prefixes = (*_ENGINE_DIRECTORIES, sysconfig.get_path("stdlib"), "<frozen")
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        filename = frame.f_code.co_filename
        if not filename.startswith(library_prefixes) and "-packages" not in filename:
            location = f" ({Path(filename).name}:{line_number})"
    message = f": {redact_secrets(str(error))}" if str(error) else ""
    return f"{type(error).__name__}{message}{location}"
