"""Prepares the reason of a run, a verdict or a dead letter for storage."""

from gatewright._text import escape_for_database
from gatewright.redaction import redact_secrets

MAX_REASON_LENGTH = 20_000


def truncate_reason(text: object) -> str:
    """Return a person's or a model's `text`, escaped and within `MAX_REASON_LENGTH`."""
    return escape_for_database(str(text))[:MAX_REASON_LENGTH]


def format_error_reason(error: object) -> str:
    """Like `truncate_reason`, for the text of an error, which may contain a secret."""
    return truncate_reason(redact_secrets(str(error)))
