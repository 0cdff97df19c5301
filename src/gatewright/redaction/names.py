"""Classification of parameter names, variable names and values as secret or ordinary."""

import re
from enum import Enum, auto

SECRET_KEYWORD_REGEX = (
    r"pass(?:word|wd|phrase|code)?|pwd|secret|credential|authorization|cookie|token|key|sig|signature|auth|jwt|hmac"
    r"|session(?:_?id)?|code"
)
"""The pattern of the last word of a secret's name."""

_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CREDENTIAL_NAME_PATTERN = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secret|credential|authorization|cookie|pwd|\b(?:db|pg|ssh)?pass"
    r"|(?:api|access|secret|private|account|subscription|signing|encryption|licen[cs]e|master|auth|app) ?key"
    r"|(?:api|access|refresh|auth|\bid|session|bearer|security|bot|private|csrf) ?token)s?$"
)
_ORDINARY_NAME_PATTERN = re.compile(
    r"\b(?:primary|foreign|unique|duplicate|sort|partition|cache|idempotency|public|object|row|s) keys?$"
)
_AMBIGUOUS_NAME_PATTERN = re.compile(r"(?:token|\bkey|\b(?:sig|signature|auth|jwt|hmac))$")
_QUERY_NAME_PATTERN = re.compile(r"(?:\bcode|session(?: ?id)?)$")
_SECRET_VARIABLE_PATTERN = re.compile(
    r"(?:pass(?:word|wd|phrase|code)|secret|credential|key|token|hook|cookie)s?\b"
    r"|\b(?:pass|pw|auth|authorization|bearer|pat|jwt|salt|sas|signature)\b|\w ?(?<!\bold)pwd\b"
)
_METADATA_VARIABLE_PATTERN = re.compile(
    r"\b(?:path|file|dir|directory|sock|name|user|username|column|field|type|mode|method|provider|backend|algorithm"
    r"|prefix|limit|count|length|timeout|ttl|region|host|domain|scopes?|version|model|env|email|enabled)$"
    r"|\b(?:max|min|num) .*\btokens$"
)
_PLAIN_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]{1,15}")
_PLACEHOLDER_PATTERN = re.compile(
    r"none|null|nil|true|false|undefined|required|missing|invalid|expired|empty|unset|disabled|enabled|default",
    re.IGNORECASE,
)
_RANDOM_RUN_PATTERN = re.compile(r"[A-Za-z0-9]{8,}+")
_MIXED_CHARACTERS_PATTERN = re.compile(r"\d[A-Za-z]|(?:[a-z][A-Z].{0,2}){3}|[A-Za-z]{20}")


class Sensitivity(Enum):
    """The conditions under which a parameter's name marks its value as a secret."""

    ORDINARY = auto()
    QUERY_ONLY = auto()
    """Secret only as a long value in a URL's query, such as OAuth's `code`."""
    AMBIGUOUS = auto()
    """Secret in a URL's query, and elsewhere if the value appears to be randomly generated, such as `key`."""
    CREDENTIAL = auto()
    """Secret whatever the value, such as `password`."""


def normalize_name(name: str) -> str:
    """Return the words of `name` in lower case: `X-Api-Key`, `xApiKey` and `X_API_KEY_2` give `x api key`."""
    return " ".join(_WORD_PATTERN.findall(name)).lower()


def classify_parameter(name: str) -> Sensitivity:
    words = normalize_name(name)
    if _CREDENTIAL_NAME_PATTERN.search(words):
        return Sensitivity.CREDENTIAL
    if _AMBIGUOUS_NAME_PATTERN.search(words) and not _ORDINARY_NAME_PATTERN.search(words):
        return Sensitivity.AMBIGUOUS
    return Sensitivity.QUERY_ONLY if _QUERY_NAME_PATTERN.search(words) else Sensitivity.ORDINARY


def is_secret_variable(name: str) -> bool:
    """Return True for `STRIPE_KEY_LIVE` and `MYSQL_PWD`, and False for `SSH_KEY_PATH`, `SORT_KEY` and `PWD`."""
    words = normalize_name(name)
    return bool(_SECRET_VARIABLE_PATTERN.search(words)) and not (
        _METADATA_VARIABLE_PATTERN.search(words) or _ORDINARY_NAME_PATTERN.search(words)
    )


def is_plain_word(value: str) -> bool:
    return bool(_PLAIN_WORD_PATTERN.fullmatch(value))


def is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER_PATTERN.fullmatch(value))


def is_generated_value(value: str) -> bool:
    """Return True for a value such as `f3Xk9a0qLm2Z`, and False for `customer_id` or `ORDER-2026-0042`."""
    return len(value) >= 12 and any(_MIXED_CHARACTERS_PATTERN.search(run) for run in _RANDOM_RUN_PATTERN.findall(value))
