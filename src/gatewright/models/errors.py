"""Classification of provider errors. The HTTP status alone is unreliable, so the response text is matched too."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from gatewright.models.protocol import BilledUsage, ModelError
from gatewright.redaction import redact_secrets
from gatewright.types import FailureCategory

_MAX_MESSAGE_LENGTH = 600
_MAX_SCAN_LENGTH = 20_000
_MAX_RETRY_AFTER_SECONDS = 86_400.0
"""A longer delay is invalid, because no provider's rate limit window exceeds a day."""
_MAX_RATE_WINDOW_SECONDS = 3600.0
"""A quota that is restored within this time is a rate limit."""


def _compile_alternatives(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_QUOTA_EXHAUSTED_PATTERN = _compile_alternatives(
    r"insufficient[_ ](quota|credits?|balance|funds)",
    r"credit balance is too low|billing_hard_limit|billing_not_active|billing_error",
    r"(reached|exceeded) your (specified )?(api |monthly )?(usage|spend\w*) limits?",
    r"quotaId\W+\w*PerDay",
)
# Gemini and Cerebras report a per-minute limit in the words of an exhausted quota, but add a retry delay.
_AMBIGUOUS_QUOTA_PATTERN = _compile_alternatives(
    r"exceeded your current quota|quota[_ ]exceeded|have no quota|premium requests? allowance"
)
_TEMPORARY_LIMIT_PATTERN = _compile_alternatives(r"per.?(minute|second)|try again later")
_PROMPT_TOO_LONG_PATTERN = _compile_alternatives(
    r"context[_ ](length|window|size)|prompt is too long|input is too long|request[_ ]too[_ ]large",
    r"exceeds the maximum number of tokens|reduce the length",
)
_INVALID_KEY_PATTERN = _compile_alternatives(
    r"api[_ ]key[_ ](not valid|invalid|expired)|(invalid|incorrect)[_ ](x-)?api[_ -]key"
)
_MODEL_NOT_FOUND_PATTERN = _compile_alternatives(
    r"model_not_found|model_not_supported|model_decommissioned|(invalid|unknown) model|not a valid model",
    r"model \S+ (is not available|does not exist|not found)",
)
_UNSUPPORTED_EFFORT_PATTERN = _compile_alternatives(
    r"reasoning[_ .-]effort|output_config\.effort|effort (parameter|level)"
)
_INVALID_OUTPUT_PATTERN = _compile_alternatives(r"tool_use_failed|json_validate_failed|output_parse_failed")
_CONTENT_FILTER_PATTERN = _compile_alternatives(
    r"content_filter|content_policy_violation|flagged_input|usage polic|content management policy"
)
_RATE_LIMIT_PATTERN = _compile_alternatives(r"rate[_ ]limit|too many requests|resource_exhausted")
_ACCOUNT_ERROR_PATTERNS = (
    _QUOTA_EXHAUSTED_PATTERN,
    _AMBIGUOUS_QUOTA_PATTERN,
    _INVALID_KEY_PATTERN,
    _MODEL_NOT_FOUND_PATTERN,
)

_RETRY_DELAY_PATTERN = _compile_alternatives(
    r"(?:try again|retry)\s(?:in|after)\s(?P<duration>(?:\d+(?:\.\d+)?\s?[a-z]+\s?){1,3})",
    r"retry_?(?:delay|after)['\"]?:\s?['\"]?(?P<seconds>\d+(?:\.\d+)?)",
)
_DURATION_PART_PATTERN = re.compile(r"([\d.]+)\s?(ms|milli|s|m|h)", re.IGNORECASE)
_SECONDS_PER_UNIT = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60, "h": 3600}


class ErrorClassification(NamedTuple):
    """The `category`, `code` and `hint` of a `ModelError`. `code` is None if only the category is known."""

    category: FailureCategory
    code: str | None = None
    hint: str | None = None


_REDIRECTED = ErrorClassification("blocked", "redirected", "The server redirects. Set base_url to its final URL.")
_QUOTA_EXHAUSTED = ErrorClassification(
    "blocked", "quota_exhausted", "The quota or the credit is exhausted. Increase it, then resume."
)
_INVALID_API_KEY = ErrorClassification("blocked", "invalid_api_key", "Check the API key, then resume.")
_PROMPT_TOO_LONG = ErrorClassification(
    "invalid_request", "prompt_too_long", "The prompt is too long for this model. Shorten or split the input."
)
_MODEL_NOT_FOUND = ErrorClassification(
    "blocked", "model_not_found", "Check the model's name, and base_url if it is set."
)
_UNSUPPORTED_EFFORT = ErrorClassification(
    "blocked",
    "unsupported_effort",
    "The model rejects this effort. Give the role another effort, or none, then resume.",
)
_ACCESS_DENIED = ErrorClassification(
    "blocked", "access_denied", "Check that the API key has access to this model at this URL."
)


def classify_error(
    status: int | None, text: str, *, sdk_category: FailureCategory | None = None, retry_after: float | None = None
) -> ErrorClassification:
    """Classify a provider's error response.

    Args:
        status: The HTTP status, or None if no response arrived.
        text: The response body, or the provider's error message.
        sdk_category: The category that the SDK's exception class implies. It applies if `text` has no known cause.
        retry_after: The retry delay in seconds that the response requests, if any.
    """
    text = text[:_MAX_SCAN_LENGTH]
    if status is not None and status < 300:  # The error is in the body, as when the body is truncated.
        status = None
    if status is not None and status < 400:
        return _REDIRECTED
    if status == 402 or _is_quota_exhausted(text, retry_after):
        return _QUOTA_EXHAUSTED
    if status == 401 or _INVALID_KEY_PATTERN.search(text):
        return _INVALID_API_KEY
    if status == 413 or _PROMPT_TOO_LONG_PATTERN.search(text):
        return _PROMPT_TOO_LONG
    if status is None or status < 500:
        if _CONTENT_FILTER_PATTERN.search(text):
            return ErrorClassification("refused", "content_filtered")
        if _INVALID_OUTPUT_PATTERN.search(text):
            return ErrorClassification("malformed", "invalid_output")
        if status == 404 or _MODEL_NOT_FOUND_PATTERN.search(text):
            return _MODEL_NOT_FOUND
        if _UNSUPPORTED_EFFORT_PATTERN.search(text):
            return _UNSUPPORTED_EFFORT
    if sdk_category:
        return ErrorClassification(sdk_category)
    if status == 429 or (status in (None, 403, 500) and _RATE_LIMIT_PATTERN.search(text)):
        return ErrorClassification("rate_limit")
    if status in (403, 405, 407, 410):
        return _ACCESS_DENIED
    if status is None or status >= 500 or status in (408, 409, 424, 425, 498, 499):
        return ErrorClassification("transient")
    return ErrorClassification("invalid_request")


def _is_quota_exhausted(text: str, retry_after: float | None) -> bool:
    is_temporary = (
        _parse_delay_in_body(text) > 0
        or _TEMPORARY_LIMIT_PATTERN.search(text)
        or 0 < (retry_after or 0) <= _MAX_RATE_WINDOW_SECONDS
    )
    return bool(_QUOTA_EXHAUSTED_PATTERN.search(text) or (_AMBIGUOUS_QUOTA_PATTERN.search(text) and not is_temporary))


def may_depend_on_content(error: ModelError) -> bool:
    """Return whether a `blocked` error may concern only this request, as a firewall's 403 does."""
    return error.status == 403 and not any(pattern.search(error.message) for pattern in _ACCOUNT_ERROR_PATTERNS)


def parse_retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Return the retry delay in seconds that a response requests, or None if it has no valid one.

    The names in `headers` must be lowercase.
    """
    parsers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: _parse_delay_as_date(headers),
        lambda: _parse_delay_in_body(body[:_MAX_SCAN_LENGTH]),
    )
    for parse_delay in parsers:
        with suppress(KeyError, ValueError, OverflowError):
            seconds = parse_delay()
            if 0 < seconds <= _MAX_RETRY_AFTER_SECONDS:
                return seconds
    return None


def _parse_delay_as_date(headers: Mapping[str, str]) -> float:
    server_time = _parse_http_date(headers["date"]) if "date" in headers else time.time()
    return _parse_http_date(headers["retry-after"]) - server_time


def _parse_http_date(text: str) -> float:
    date = parsedate_to_datetime(text)
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _parse_delay_in_body(body: str) -> float:
    """Return the seconds in a phrase such as `try again in 1m2.5s`, or 0 if `body` has none."""
    match = _RETRY_DELAY_PATTERN.search(body)
    if not match:
        return 0
    if match["seconds"]:
        return float(match["seconds"])
    parts = _DURATION_PART_PATTERN.findall(match["duration"])
    return sum(float(amount) * _SECONDS_PER_UNIT[unit.lower()] for amount, unit in parts)


def sanitize_message(text: str, api_keys: Iterable[str] = ()) -> str:
    """Return a provider's `text` as one short printable line, with `api_keys` and other secrets redacted."""
    line = " ".join(redact_secrets(text, api_keys)[: 10 * _MAX_MESSAGE_LENGTH].split())
    line = "".join(filter(str.isprintable, line))
    return line if len(line) <= _MAX_MESSAGE_LENGTH else f"{line[:_MAX_MESSAGE_LENGTH]}..."


def build_model_error(
    classification: ErrorClassification,
    model_name: str,
    provider_message: str,
    *,
    api_keys: Iterable[str] = (),
    retry_after: float | None = None,
    status: int | None = None,
    usage: BilledUsage | None = None,
) -> ModelError:
    """Return an error that quotes `provider_message` without `api_keys`. Only a retryable one keeps `retry_after`."""
    category, code, hint = classification
    return ModelError(
        category,
        f"{model_name}: {sanitize_message(provider_message, api_keys).rstrip('.')}.",
        code=code,
        hint=hint,
        retry_after=retry_after if category in ("rate_limit", "transient") else None,
        status=status,
        usage=usage,
    )
