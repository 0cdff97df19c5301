"""Recorded and newly built requests as comparable text, and a `gw.LLM` that answers from the record."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gatewright.engine.execution.model_calls.attempts import Answer, parse_answer
from gatewright.engine.execution.model_calls.call_site import CallSite
from gatewright.engine.execution.model_calls.client import StepModelClient
from gatewright.engine.execution.model_calls.request import UnboundRequest
from gatewright.graph.retry import StepFailed
from gatewright.models.parsing import MalformedReplyError
from gatewright.store.tables.calls import CallRow


class NotComparable(BaseException):
    """The step needs something that the record lacks. A node's `except Exception` must not catch this."""


class UnrecordedRequest(BaseException):
    """The node made a request that no recorded reply can answer, so it cannot continue."""


class RecordedRequest(NamedTuple):
    text: str
    last_call: CallRow
    """The end of its retries and corrections."""


def list_recorded_requests(step_calls: Sequence[CallRow], prefixes: Mapping[str, str]) -> list[RecordedRequest]:
    requests: dict[str, RecordedRequest] = {}
    for call in step_calls:
        earlier_request = requests.get(call.question_key)
        text = (
            earlier_request.text if earlier_request else _format_json_request(prefixes[call.prefix_id], call.messages)
        )
        requests[call.question_key] = RecordedRequest(text, call)
    return list(requests.values())


def format_request(request: UnboundRequest) -> str:
    return _format_json_request(request.prefix.json, request.messages_json)


def _format_json_request(prefix: str, messages: str) -> str:
    return flatten_json([json.loads(prefix), json.loads(messages)])


def flatten_json(value: object) -> str:
    """Return the keys and values in `value`, one a line and with no escapes, so that words can be compared."""
    if isinstance(value, dict):
        return flatten_json([list(item) for item in value.items()])
    return "\n".join(map(flatten_json, value)) if isinstance(value, list) else str(value)


class ReplayClient(StepModelClient):
    """Answers each request of a node with the reply to an equal recorded request, or else with the next reply."""

    def __init__(self, site: CallSite, recorded: Sequence[RecordedRequest], normalize: Callable[[str], str]) -> None:
        super().__init__(site)
        self._files = site.context.files
        self._recorded = recorded
        self._normalize = normalize
        self._unmatched_records = {index: normalize(request.text) for index, request in enumerate(recorded)}
        self._unmatched_texts: list[str] = []
        self._unused_indexes = dict.fromkeys(range(len(recorded)))

    async def request_answer(self, request: UnboundRequest) -> Answer:
        text = self._normalize(format_request(request))
        index = next((index for index, recorded in self._unmatched_records.items() if recorded == text), None)
        if index is not None:
            del self._unmatched_records[index]
        else:
            self._unmatched_texts.append(text)
            if (index := next(iter(self._unused_indexes), None)) is None:
                raise UnrecordedRequest
        self._unused_indexes.pop(index, None)
        call = self._recorded[index].last_call
        if call.reply is None or call.category:
            raise StepFailed(call.category or "transient", call.error or "")
        try:
            return Answer(parse_answer(json.loads(call.reply), request.template.output, self._files), call)
        except MalformedReplyError:
            raise (UnrecordedRequest if self._unmatched_texts else NotComparable) from None

    def join_requests(self, *, include_unasked: bool) -> str:
        """Return the text of the node's requests in the order of the record.

        Each new request takes the position of a recorded one that the node did not make. With `include_unasked`, any
        other such recorded request stays.
        """
        new_texts = iter(self._unmatched_texts)
        texts = [
            next(new_texts, request.text if include_unasked else "")
            if index in self._unmatched_records
            else request.text
            for index, request in enumerate(self._recorded)
        ]
        return "\n".join([*texts, *new_texts])
