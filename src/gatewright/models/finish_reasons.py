"""Mapping of a provider's finish reason to `Reply.finish`. An unknown reason never maps to `stop`."""

from collections.abc import Iterable

from gatewright.models.errors import sanitize_message
from gatewright.models.protocol import BilledUsage, Finish, ModelError

# In order of precedence. These are the reasons of pydantic-ai, of the providers and of compatible servers.
_FINISH_REASONS: dict[Finish, set[str]] = {
    "refused": {"content_filter", "content_filtered", "refusal", "safety", "sensitive", "recitation"},
    "truncated": {"length", "model_length", "max_tokens", "max_output_tokens", "incomplete"},
    "stop": {"stop", "tool_call", "tool_calls", "eos", "eos_token", "end_turn", "stop_sequence"},
}


def classify_finish(finish_reasons: Iterable[str | None]) -> Finish | None:
    """Return the most severe finish among the reasons of one reply, or None if all are errors or unknown."""
    reasons = {reason.lower() for reason in finish_reasons if reason}
    return next((finish for finish, names in _FINISH_REASONS.items() if reasons & names), None)


def build_incomplete_error(
    model_name: str, finish_reason: str | None, usage: BilledUsage, status: int | None = None
) -> ModelError:
    cause = f"finish reason {sanitize_message(finish_reason)!r}" if finish_reason else "no finish reason"
    message = f"{model_name}: the reply is incomplete: it ended with {cause}."
    return ModelError("transient", message, code="incomplete_reply", status=status, usage=usage)
