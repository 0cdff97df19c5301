"""Conversion of a request to the prompt tokens and the grammar that llama.cpp receives."""

import json
import re
import secrets
from typing import Any

from gatewright.models.protocol import ModelError, Request
from gatewright.models.providers.local.process import ServerProcess
from gatewright.models.schemas import Schema, iterate_subschemas

# The JSON is one line: indentation costs time, and a model may generate unlimited whitespace if the grammar allows it.
_GUIDANCE_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
_UNSUPPORTED_REGEX_PATTERN = re.compile(r"\(\?<?[=!]|\\[1-9bB]")
"""Lookaround, backreferences and word boundaries, which a grammar cannot express."""
_SCHEMA_MAP_KEYWORDS = ("properties", "$defs", "patternProperties")
_SUBSCHEMA_KEYWORDS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


def build_chat_messages(request: Request) -> list[tuple[str, str]]:
    """Return the role and the text of each message, or raise an `invalid_request` error if one has a file."""
    system = request.system or ""
    if request.schema is not None and len(request.messages) == 1:
        # The model cannot see the grammar, so without examples the prompt must show the schema.
        system += f"\n\nAnswer in JSON that fits this schema: {json.dumps(request.schema, ensure_ascii=False)}"
        system = system.lstrip()
    elif request.schema is not None and (descriptions := _list_field_descriptions(request.schema, system)):
        system = "\n".join([system, "\nThe fields of the answer:", *descriptions]).lstrip()
    messages = [("system", system)] if system else []
    for message in request.messages:
        if not all(isinstance(part, str) for part in message.parts):
            raise ModelError(
                "invalid_request",
                "The prompt has a file, and a local model reads only text.",
                code="unsupported_file",
                hint="Give this node a model that reads images and PDFs.",
            )
        messages.append((message.role, message.text))
    return messages


def _list_field_descriptions(schema: Schema, system: str) -> list[str]:
    """Return a line for each field whose description is not in `system` already."""
    return [
        f"- {name}: {field['description']}"
        for node in iterate_subschemas(schema)
        for name, field in node.get("properties", {}).items()
        if field.get("description", "") not in system
    ]


async def tokenize_chat(server: ServerProcess, messages: list[tuple[str, str]], start_tokens: list[int]) -> list[int]:
    """Apply the chat template to `messages`, and return tokens that begin with `start_tokens`.

    Only the template may produce special tokens. A message that contains the text of one, such as `<|im_end|>`, is
    replaced by a placeholder in the template and tokenized separately as plain text.
    """
    delimiter = secrets.token_hex()
    placeholder_tokens: list[list[int]] = []
    chat = []
    for role, text in messages:
        content = text
        plain_tokens = await tokenize_text(server, text, parse_special=False)
        if plain_tokens != await tokenize_text(server, text, parse_special=True):
            content = f"{delimiter}{len(placeholder_tokens)}{delimiter}"
            placeholder_tokens.append(plain_tokens)
        chat.append({"role": role, "content": content})
    response = await server.send_request(
        "/apply-template", {"messages": chat, "chat_template_kwargs": {"enable_thinking": False}}
    )
    tokens = []
    for index, segment in enumerate(response["prompt"].split(delimiter)):
        if index % 2:
            tokens += placeholder_tokens[int(segment)]
        else:
            tokens += await tokenize_text(server, segment, parse_special=True)
    return tokens if tokens[: len(start_tokens)] == start_tokens else start_tokens + tokens


async def tokenize_text(server: ServerProcess, text: str, **options: bool) -> list[int]:
    response = await server.send_request("/tokenize", {"content": text, **options})
    return list(response["tokens"])


def build_grammar(schema: Schema) -> str:
    """Return an llguidance grammar, which generates properties in the schema's order, including optional ones."""
    return "%llguidance {}\nstart: %json " + json.dumps(_adapt_schema(schema) | {"x-guidance": _GUIDANCE_OPTIONS})


def _adapt_schema(schema: Any) -> Any:
    """Return a copy of `schema` without unsupported patterns, in which objects forbid additional properties."""
    if isinstance(schema, list):
        return [_adapt_schema(subschema) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    result = dict(schema)
    for keyword in schema.keys() & _SUBSCHEMA_KEYWORDS:
        result[keyword] = _adapt_schema(schema[keyword])
    for keyword in schema.keys() & _SCHEMA_MAP_KEYWORDS:
        result[keyword] = {name: _adapt_schema(subschema) for name, subschema in schema[keyword].items()}
    if _UNSUPPORTED_REGEX_PATTERN.search(schema.get("pattern", "")):
        del result["pattern"]  # It would invalidate the entire grammar. Validation of the reply still enforces it.
    if "properties" in schema:
        result.setdefault("additionalProperties", False)
    return result
