"""Detection of a prompt that the server truncated to fit its context window, which Ollama does without an error."""

import re

from gatewright.models.protocol import BilledUsage, ModelError, Reply, Request

# No context window is smaller, so a lower count is a placeholder and not the result of truncation.
_MIN_CONTEXT_TOKENS = 500
_CJK_RANGES = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# A match is at least one token in the tokenizers in use: a word, 16 characters without a space, or 3 CJK characters.
_MIN_TOKEN_PATTERN = re.compile(rf"[{_CJK_RANGES}]{{1,3}}|[^\W_][^\s{_CJK_RANGES}]{{0,15}}")
_TOLERANCE = 0.9


def check_prompt_truncation(model_name: str, request: Request, reply: Reply) -> None:
    """Raise an `invalid_request` error if `reply.input_tokens` is too low for the text of `request`."""
    texts = [part for message in request.messages for part in message.parts if isinstance(part, str)]
    texts.append(request.system or "")
    if not _MIN_CONTEXT_TOKENS <= reply.input_tokens < sum(map(len, texts)):
        return
    min_token_count = sum(len(_MIN_TOKEN_PATTERN.findall(text)) for text in texts)
    if reply.input_tokens < min_token_count * _TOLERANCE:
        raise ModelError(
            "invalid_request",
            f"{model_name}: the prompt has at least {min_token_count:,} tokens, but the server read "
            f"{reply.input_tokens:,}, so it dropped the rest.",
            code="prompt_truncated",
            hint="Increase the server's context length (Ollama: OLLAMA_CONTEXT_LENGTH or num_ctx; "
            "llama.cpp: --ctx-size), or split the input.",
            status=200,
            usage=BilledUsage(reply.input_tokens, reply.output_tokens, reply.cost),
        )
