"""A model's thinking: the markers that delimit it in a reply, and the output tokens reserved for it."""

import re

# Each value is above Anthropic's and Gemini's thinking budget for that effort.
_THINKING_TOKENS_BY_EFFORT = {
    "minimal": 2048,
    "low": 8192,
    "medium": 16384,
    "high": 32768,
    "xhigh": 49152,
    "max": 49152,
}
DEFAULT_EFFORT = "medium"
"""Assumed for a model that thinks although its role sets no effort."""

_TAG_NAMES = ("think", "thinking", "thought", "thoughts", "reasoning", "scratchpad", "inner_monologue", "seed:think")
_HARMONY_START_REGEX = r"(?:<\|start\|>assistant)?<\|channel\|>"
_DELIMITERS = (
    *((rf"<{name}(?: [^<>\n]{{0,80}}+)?>", rf"</{name} ?>") for name in _TAG_NAMES),
    (r"\[THINK\]", r"\[/THINK\]"),
    ("◁think▷", "◁/think▷"),
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    (r"<\|channel>thought", r"<channel\|>"),
    # gpt-oss: thinking lasts until the final channel. The second forms remain if a server drops special tokens.
    (
        rf"{_HARMONY_START_REGEX}(?:analysis|commentary)|\A(?-i:analysis(?=[A-Z]))",
        rf"{_HARMONY_START_REGEX}final ?(?:<\|constrain\|>)?\w{{0,20}}+<\|message\|>|(?-i:assistantfinal)",
    ),
)
_BLOCK_PATTERNS = [(re.compile(start, re.IGNORECASE), re.compile(end, re.IGNORECASE)) for start, end in _DELIMITERS]
_START_MARKER_REGEX = "|".join(start for start, _ in _DELIMITERS)
END_MARKER_REGEX = "|".join(end for _, end in _DELIMITERS)
# The look-ahead rejects most positions without trying each alternative.
MARKER_REGEX = rf"(?=[<\[◁a])(?:(?P<start>{_START_MARKER_REGEX})|(?P<end>{END_MARKER_REGEX}))"
SPECIAL_TOKENS = (
    *("<think>", "</think>", "[THINK]", "[/THINK]", "<seed:think>", "</seed:think>", "<|channel>", "<channel|>"),
    *("<|START_THINKING|>", "<|END_THINKING|>", "<|start|>", "<|channel|>", "<|message|>"),
)
"""Markers that some tokenizers define as special tokens, which llama.cpp omits from a reply unless they are listed."""

_MARKER_PATTERN = re.compile(MARKER_REGEX, re.IGNORECASE)
_MARKER_OR_FENCE_PATTERN = re.compile(rf"{MARKER_REGEX}|^(?P<fence>```)", re.IGNORECASE | re.MULTILINE)
_AFTER_WORD_OR_QUOTE_PATTERN = re.compile(r"(?<=[\w,:] )|(?<=[`\"'(“‘])")
_AFTER_QUOTE_PATTERN = re.compile(r"(?<=[`\"'“‘])")
_MAX_PLACEHOLDER_LENGTH = 3
"""The maximum length of the text between two markers that an answer only mentions, such as `...`."""
_LINE_END_PATTERN = re.compile(r"[ \t\r]*+(?:\n|\Z)")
_SENTENCE_END_PATTERN = re.compile(r"[.?!] \Z")
_END_OF_TURN_TOKENS = ("<|return|>", "<|end|>")


class UnclosedThinkingError(ValueError):
    """A thinking block has no end marker, so the reply has no answer after it."""


class AmbiguousThinkingError(ValueError):
    """A sentence contains a complete thinking block, which may be private thinking or an example in the answer."""


def compute_output_limit(answer_tokens: int | None, effort: str | None) -> int | None:
    """Return the token limit to send, given that providers count thinking at `effort` against it."""
    return answer_tokens and answer_tokens + _THINKING_TOKENS_BY_EFFORT.get(effort or "none", 0)


def has_thinking_marker(text: str) -> bool:
    return _MARKER_PATTERN.search(text) is not None


def find_thinking_end(start_marker: re.Match[str]) -> int:
    """Return the index after the end marker that matches `start_marker`, or raise `UnclosedThinkingError`."""
    text = start_marker.string
    end_pattern = next(end for start, end in _BLOCK_PATTERNS if start.match(text, start_marker.start()))
    if end_marker := end_pattern.search(text, start_marker.end()):
        return end_marker.end()
    raise UnclosedThinkingError


def _encloses_text(start_marker: re.Match[str], end_marker: re.Match[str]) -> bool:
    """Return whether two markers delimit a block, unlike those in `Use <think> and </think> as tags`."""
    text = start_marker.string
    content = text[start_marker.end() : end_marker.start()]
    is_prose = content.startswith((" ", ",")) and content.endswith(" ") and not _SENTENCE_END_PATTERN.search(content)
    is_quoted = _AFTER_QUOTE_PATTERN.match(text, start_marker.start())
    return len(content.strip()) > _MAX_PLACEHOLDER_LENGTH and not (is_prose or is_quoted)


def strip_thinking(text: str) -> str:
    """Return `text` without its thinking, or raise `UnclosedThinkingError` or `AmbiguousThinkingError`.

    A marker that the answer only mentions is preserved: one in a code block, after a quotation mark, or in a sentence.
    """
    text = text.strip()
    answer_parts: list[str] = []
    answer_start = position = 0
    is_in_code_block = False
    mentioned_start: re.Match[str] | None = None
    while marker := _MARKER_OR_FENCE_PATTERN.search(text, position):
        position = marker.end()
        is_in_sentence = _AFTER_WORD_OR_QUOTE_PATTERN.match(text, marker.start()) is not None
        if marker["fence"]:
            is_in_code_block = not is_in_code_block
        elif marker["start"]:
            if is_in_code_block or is_in_sentence:
                mentioned_start = marker
            else:
                answer_parts.append(text[answer_start : marker.start()])
                answer_start = position = find_thinking_end(marker)
        elif mentioned_start and (is_in_code_block or text[marker.start() - 1] != "\n"):
            if not is_in_code_block and _encloses_text(mentioned_start, marker):
                raise AmbiguousThinkingError
            mentioned_start = None
        elif not is_in_sentence or _LINE_END_PATTERN.match(text, position):
            # The chat template wrote the start marker, so all the text before this end marker is thinking.
            answer_parts.clear()
            answer_start = position
            is_in_code_block, mentioned_start = False, None
    answer = "".join(answer_parts) + text[answer_start:]
    if answer_start:
        for token in _END_OF_TURN_TOKENS:
            answer = answer.removesuffix(token)
    return answer.strip()
