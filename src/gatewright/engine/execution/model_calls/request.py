"""Builds and hashes requests. Stores hold these hashes: a change to the JSON here invalidates recorded replies."""

import json
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

from gatewright._text import compute_hash
from gatewright.engine.compiler.compiled_scope import CompiledNode
from gatewright.engine.execution.usage_estimator import CHARACTERS_PER_TOKEN, RequestSize
from gatewright.graph.contracts import ContractError
from gatewright.graph.file import File
from gatewright.graph.injection import Prompt
from gatewright.graph.nodes.function import Node, RequestTemplate
from gatewright.models.protocol import Message
from gatewright.models.registry import ModelEndpoint


class RequestPrefix(NamedTuple):
    """What every request from one template starts with. The store holds it once."""

    id: str
    json: str
    examples: tuple[Message, ...]


class UnboundRequest:
    """A request with no model yet."""

    def __init__(self, template: RequestTemplate, prefix: RequestPrefix, messages: tuple[Message, ...]) -> None:
        self.template = template
        self.prefix = prefix
        self.messages = messages
        self.messages_json = json.dumps(_serialize_messages(messages))

    def with_correction(self, reply: str, problem: str) -> UnboundRequest:
        """Return the request that shows the model its unusable `reply` and asks again."""
        expected = "the text" if self.template.output.is_text else "one JSON object that meets the schema"
        correction = f"That reply cannot be used: {problem}\nAnswer again, with {expected} and nothing else."
        messages = (Message("assistant", (reply or "(nothing)",)), Message("user", (correction,)))
        return UnboundRequest(self.template, self.prefix, self.messages + messages)

    def compute_question_hash(self) -> str:
        return compute_hash(self.prefix.id, self.messages_json)

    def compute_request_hash(self, endpoint: ModelEndpoint) -> str:
        return compute_hash(endpoint.identity, self.prefix.id, self.messages_json)

    def measure_size(self, node_label: str, output_limit: int | None) -> RequestSize:
        files = [part for message in self.messages for part in message.parts if isinstance(part, File)]
        image_count = sum(file.media_type.startswith("image/") for file in files)
        text_tokens = (len(self.prefix.json) + len(self.messages_json)) // CHARACTERS_PER_TOKEN
        return RequestSize(node_label, text_tokens, image_count, len(files) - image_count, output_limit)


_prefixes_by_node: WeakKeyDictionary[CompiledNode, RequestPrefix] = WeakKeyDictionary()


def build_request(template: RequestTemplate, prompt: Prompt) -> UnboundRequest:
    return UnboundRequest(template, _build_prefix(template), (_build_message("user", prompt),))


def build_node_request(node: CompiledNode, prompt: Prompt) -> UnboundRequest:
    """Like `build_request`, with the template of a `gw.llm` or `gw.judge` node, whose prefix is built once."""
    definition = node.definition
    assert isinstance(definition, Node) and definition.request_template is not None
    prefix = _prefixes_by_node.get(node)
    if prefix is None:
        prefix = _prefixes_by_node[node] = _build_prefix(definition.request_template)
    return UnboundRequest(definition.request_template, prefix, (_build_message("user", prompt),))


def _build_prefix(template: RequestTemplate) -> RequestPrefix:
    examples = tuple(
        message
        for prompt, answer in template.examples
        for message in (_build_message("user", prompt), Message("assistant", (template.output.format_reply(answer),)))
    )
    options = {"system": template.system, "temperature": template.temperature, "max_tokens": template.max_tokens}
    text = json.dumps(options | {"schema": template.output.reply_schema, "examples": _serialize_messages(examples)})
    return RequestPrefix(compute_hash(text), text, examples)


def _build_message(role: Literal["user", "assistant"], prompt: Prompt) -> Message:
    parts = tuple(prompt) if isinstance(prompt, list | tuple) else (prompt,)
    if not parts or not all(isinstance(part, str | File) for part in parts):
        raise ContractError(f"A prompt must be text, or a list of text and gw.File, got {prompt!r:.80}")
    return Message(role, parts)


def _serialize_messages(messages: tuple[Message, ...]) -> list[dict[str, Any]]:
    return [{"role": message.role, "parts": list(map(_serialize_part, message.parts))} for message in messages]


def _serialize_part(part: str | File) -> Any:
    return part if isinstance(part, str) else {"sha256": part.sha256, "media_type": part.media_type}
