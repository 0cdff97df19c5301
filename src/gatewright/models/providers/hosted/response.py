"""Conversion of a pydantic-ai response to a `Reply`."""

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart

from gatewright.models.finish_reasons import build_incomplete_error, classify_finish
from gatewright.models.protocol import BilledUsage, Finish, ModelError, Reply
from gatewright.models.providers.hosted.billing import measure_response
from gatewright.models.providers.hosted.transport import RawResponse
from gatewright.models.settings import ModelSettings
from gatewright.models.thinking import has_thinking_marker


def build_reply(
    settings: ModelSettings, response: ModelResponse, raw_response: RawResponse, output_limit: int | None
) -> Reply:
    """Return the reply in `response`, or raise a `ModelError` with the billed usage if it has none that is usable."""
    usage, has_usage = measure_response(settings, response, raw_response)
    failure_usage = usage if has_usage else BilledUsage(cost=usage.cost)
    details = response.provider_details or {}
    has_reached_limit = output_limit is not None and usage.output_tokens >= output_limit
    finish = _get_finish(response, raw_response, has_reached_limit=has_reached_limit)
    if finish is None:
        finish_reason = details.get("finish_reason") or response.finish_reason
        raise build_incomplete_error(settings.model, finish_reason, failure_usage, raw_response.status)
    text = _get_text(response)
    if finish == "refused":
        text = text or str(details.get("refusal", ""))
    if finish == "stop" and not text.strip():
        if any(isinstance(part, ThinkingPart) and part.content.strip() for part in response.parts):
            raise ModelError(
                "malformed",
                f"{settings.model}: the reply's content is empty, and all its text is thinking (reasoning_content).",
                code="thinking_only_reply",
                hint="Check that the server's reasoning parser matches the model, or set the role's effort to none.",
                status=raw_response.status,
                usage=failure_usage,
            )
        if not response.parts and not usage.output_tokens:
            message = f"{settings.model}: the response contains no reply."
            raise ModelError(
                "transient", message, code="empty_response", status=raw_response.status, usage=failure_usage
            )
    return Reply(text, usage.input_tokens, usage.output_tokens, usage.cost, finish, has_usage)


def has_thinking(response: ModelResponse) -> bool:
    return (
        any(isinstance(part, ThinkingPart) for part in response.parts)
        or response.usage.details.get("reasoning_tokens", 0) > 0
        or has_thinking_marker(response.text or "")
    )


def _get_finish(response: ModelResponse, raw_response: RawResponse, *, has_reached_limit: bool) -> Finish | None:
    """Return None if the provider failed, or if the reply is not known to be complete."""
    provider_reason = (response.provider_details or {}).get("finish_reason")
    if response.state != "complete" or response.finish_reason == "error":
        return None
    reasons = {response.finish_reason, provider_reason}
    if raw_response.api == "responses" and raw_response.body:
        items = [raw_response.body, *raw_response.body["output"]]
        if any(item.get("status") == "incomplete" for item in items):
            reasons.add("incomplete")
    finish = classify_finish(reasons)
    # Some servers in OpenAI's formats omit the finish reason. A full body under the token limit is then complete.
    has_openai_body = raw_response.body and raw_response.api in ("completions", "responses")
    if finish in ("stop", None) and not provider_reason and has_openai_body:
        return "truncated" if has_reached_limit else "stop"
    return finish


def _get_text(response: ModelResponse) -> str:
    if response.tool_calls:
        # Each tool call becomes one JSON object, so that the parser can reject two that differ.
        calls = response.tool_calls
        return "\n".join(call.args if isinstance(call.args, str) else call.args_as_json_str() for call in calls)
    # The Responses API marks as commentary the text that a model writes before its answer.
    return "".join(
        part.content
        for part in response.parts
        if isinstance(part, TextPart) and (part.provider_details or {}).get("phase") != "commentary"
    )
