"""Contracts, requests and provider responses for the model tests."""

from typing import NewType

from pydantic import BaseModel

from gatewright.models.protocol import Message, Request
from tests.models.loopback import MockResponse

Letter = NewType("Letter", str)
DEFAULT_CHAT_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
DEFAULT_USAGE = {"input_tokens": 100, "output_tokens": 10}


class Ticket(BaseModel):
    text: str


class Note(BaseModel):
    note: str


def build_request(*parts, **options):
    return Request((Message("user", parts or ("hi",)),), **options)


def build_chat_response(content, finish_reason="stop", *, usage=DEFAULT_CHAT_USAGE, message=None, **fields):
    message = {"role": "assistant", "content": content} | (message or {})
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    return MockResponse(200, body | fields)


def build_output_message(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content} | fields


def build_responses_response(text, status="completed", *, usage=DEFAULT_USAGE, **fields):
    body = {"id": "1", "object": "response", "created_at": 1, "model": "m", "status": status, "usage": usage}
    return MockResponse(200, body | {"output": [build_output_message(text)]} | fields)


def build_anthropic_response(text, stop_reason="end_turn", *, usage=DEFAULT_USAGE):
    body = {"id": "1", "type": "message", "role": "assistant", "model": "m", "stop_reason": stop_reason}
    return MockResponse(200, body | {"content": [{"type": "text", "text": text}], "usage": usage})
