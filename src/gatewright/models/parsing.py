"""Extraction of the answer from a model's reply. An ambiguous or invalid reply is rejected, never repaired.

The messages of `MalformedReplyError` are quoted in corrective prompts, so rewording one changes request hashes.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from gatewright.models.schemas import Schema, drop_default_nulls, inline_root_reference
from gatewright.models.thinking import (
    END_MARKER_REGEX,
    MARKER_REGEX,
    AmbiguousThinkingError,
    UnclosedThinkingError,
    find_thinking_end,
    strip_thinking,
)

_THINKING_END_PATTERN = re.compile(END_MARKER_REGEX, re.IGNORECASE)
# Invalid JSON and arrays also start a value, so that an object nested in one is not mistaken for the answer.
_MARKER_OR_VALUE_PATTERN = re.compile(
    rf"""{MARKER_REGEX}|(?P<value>\{{(?=\s*+(?:["'“}}/]|\w++\s*+:|\Z))|\[(?=\s*+[\[{{]))""", re.IGNORECASE
)
_STRING_OR_BRACKET_PATTERN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\]]', re.DOTALL)
_NEXT_FIELD_PATTERN = re.compile(r'\s*+,\s*+"[^"\n]{0,200}+"\s*+:')
_EMPTY_OBJECT_PATTERN = re.compile(r"(?:```\w*+)?\s*+\{\s*+\}\s*+(?:```)?")

_UNCLOSED_THINKING_MESSAGE = "The reply ends in the middle of thinking, with no answer."
_AMBIGUOUS_THINKING_MESSAGE = (
    "The reply has a thinking block inside a sentence. Leave thinking out, and put a quoted tag in backticks."
)
_EXCESSIVE_NESTING_MESSAGE = "The JSON is nested too deeply."
_MAX_REPORTED_ERRORS = 5


class MalformedReplyError(Exception):
    """A reply does not contain the requested output. The message is addressed to the model."""


def parse_json_reply[T](text: str, schema: Schema, validate: Callable[[str], T]) -> T:
    """Extract the single JSON object that answers `schema` from a reply, and validate it.

    Args:
        text: The reply, which may include thinking, code fences and prose.
        schema: The JSON schema of the expected object.
        validate: Converts the object's JSON text to the result, or raises pydantic's `ValidationError`.

    Raises:
        MalformedReplyError: `text` does not contain exactly one valid answer.
    """
    text = text.strip()
    fields = inline_root_reference(schema).get("properties", {})
    value = _decode_json(text) if text.startswith("{") and text.endswith("}") else None
    if isinstance(value, dict):
        if value and (problem := _describe_non_answer(value, fields)):
            raise MalformedReplyError(problem)
    else:
        try:
            text = _find_answer(text, fields)
        except UnclosedThinkingError:
            raise MalformedReplyError(_UNCLOSED_THINKING_MESSAGE) from None
    try:
        return validate(_restore_defaults(text, schema))
    except ValidationError as error:
        raise MalformedReplyError(_format_validation_error(error)) from None


def parse_text_reply(text: str) -> str:
    """Return `text` without its thinking.

    Raises:
        MalformedReplyError: The answer is empty, or it cannot be separated from the thinking.
    """
    try:
        answer = strip_thinking(text)
    except UnclosedThinkingError:
        raise MalformedReplyError(_UNCLOSED_THINKING_MESSAGE) from None
    except AmbiguousThinkingError:
        raise MalformedReplyError(_AMBIGUOUS_THINKING_MESSAGE) from None
    if not answer:
        raise MalformedReplyError("The reply is empty. Give the answer as text.")
    return answer


def _restore_defaults(source: str, schema: Schema) -> str:
    """Remove each null that stands for a default. If there is none, return `source` unchanged."""
    if "null" not in source:
        return source
    value = json.loads(source)
    try:
        restored_value = drop_default_nulls(value, schema)
    except RecursionError:
        raise MalformedReplyError(_EXCESSIVE_NESTING_MESSAGE) from None
    return source if restored_value == value else json.dumps(restored_value)


def _find_answer(text: str, fields: dict[str, Any]) -> str:
    """Return the source of the only top-level object in `text` that can be the answer."""
    sources = _list_top_level_values(text)
    is_empty_object = len(sources) == 1 and _EMPTY_OBJECT_PATTERN.fullmatch(sources[0])
    if is_empty_object and _EMPTY_OBJECT_PATTERN.fullmatch(parse_text_reply(text)):
        return sources[0]
    answer_source, answer_value = None, None
    last_problem = "The reply holds no JSON object. Reply with one JSON object and nothing else."
    for source in sources:
        value = _decode_json(source)
        if isinstance(value, dict):
            if problem := _describe_non_answer(value, fields):
                last_problem = problem
            elif answer_source is None:
                answer_source, answer_value = source, value
            elif value != answer_value:
                raise MalformedReplyError("The reply holds two different JSON objects. Reply with exactly one.")
        elif "{" in source:
            last_problem = value if isinstance(value, str) else "The reply is a list. Reply with one JSON object."
            if answer_source is not None:  # The invalid value may be the model's correction of the earlier object.
                raise MalformedReplyError(last_problem)
    if answer_source is None:
        raise MalformedReplyError(last_problem)
    return answer_source


def _list_top_level_values(text: str) -> list[str]:
    """Return the source of each outermost object or array that is not inside thinking, in linear time."""
    sources: list[str] = []
    position = 0
    last_marker_end = max((marker.end() for marker in _THINKING_END_PATTERN.finditer(text)), default=0)
    while match := _MARKER_OR_VALUE_PATTERN.search(text, position):
        if match["start"]:
            position = find_thinking_end(match)
        elif not match["value"]:
            # The chat template wrote the start marker, so all the text before this end marker is thinking.
            sources.clear()
            position = match.end()
        elif end := _find_value_end(text, match.start()):
            if _NEXT_FIELD_PATTERN.match(text, end):
                raise MalformedReplyError(
                    "The JSON object closes before its last field. Reply with one valid JSON object."
                )
            sources.append(text[match.start() : end])
            position = end
        elif match.start() < last_marker_end and text.startswith(("\n", "\r"), last_marker_end):
            # The unclosed value is an abandoned draft inside thinking.
            sources.clear()
            position = last_marker_end
        else:
            raise MalformedReplyError("The JSON is never closed. Reply with one complete JSON object.")
    return sources


def _find_value_end(text: str, start: int) -> int | None:
    """Return the index after the bracket that closes the one at `start`, or None if it is never closed."""
    depth = 0
    for token in _STRING_OR_BRACKET_PATTERN.finditer(text, start):
        character = text[token.start()]
        if character != '"':
            depth += 1 if character in "{[" else -1
            if depth == 0:
                return token.end()
    return None


def _decode_json(source: str) -> object:
    """Return the object or array in `source`, or an error message as a `str` if `source` is not valid JSON."""
    try:
        return json.loads(source)
    except RecursionError:
        return _EXCESSIVE_NESTING_MESSAGE
    except ValueError as error:
        return f"The reply is not valid JSON: {error}."


def _describe_non_answer(value: dict[str, Any], fields: dict[str, Any]) -> str | None:
    """Return an error message if `value` is a copy of the schema or has none of its `fields`.

    Validation alone accepts such an object if every field has a default, or is named `title` or `type`.
    """
    properties = value.get("properties")
    has_schema_shape = isinstance(properties, dict) and (
        properties.keys() == fields.keys() if "properties" in fields else bool(properties.keys() & fields.keys())
    )
    repeats_field_schemas = bool(value) and all(
        isinstance(item, dict) and "title" in item and item == fields.get(name) for name, item in value.items()
    )
    if has_schema_shape or repeats_field_schemas or ("$defs" in value and "$defs" not in fields):
        return "The reply is the schema itself. Reply with an object that has a value for each field."
    if fields and fields.keys().isdisjoint(value):
        return f"The object has none of the fields that were asked for: {', '.join(fields)[:300]}."
    return None


def _format_validation_error(error: ValidationError) -> str:
    details = error.errors(include_url=False, include_input=False, include_context=False)
    problems = [
        f"{'.'.join(map(str, detail['loc']))[:100] or 'the object'}: {detail['msg'][:200]}"
        for detail in details[:_MAX_REPORTED_ERRORS]
    ]
    if omitted_count := error.error_count() - len(problems):
        problems.append(f"and {omitted_count} more")
    return f"The object does not fit the schema. {'; '.join(problems)}."
