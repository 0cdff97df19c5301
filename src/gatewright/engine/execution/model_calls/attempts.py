"""The requests for one answer: corrections, retries by category, and fallbacks."""

import json
from collections import Counter, deque
from typing import NamedTuple

from gatewright.engine.execution.circuit_breaker import CircuitBreaker
from gatewright.engine.execution.model_calls.call_site import CallSite
from gatewright.engine.execution.model_calls.dispatcher import ModelCallDispatcher
from gatewright.engine.execution.model_calls.outage_guard import OutageGuard
from gatewright.engine.execution.model_calls.request import UnboundRequest
from gatewright.engine.execution.reasons import format_error_reason
from gatewright.engine.execution.state import SerializedValue
from gatewright.graph.contracts import Contract, ContractError, FileContents
from gatewright.graph.retry import StepFailed
from gatewright.models.errors import may_depend_on_content
from gatewright.models.parsing import MalformedReplyError, parse_json_reply, parse_text_reply
from gatewright.models.protocol import ModelError
from gatewright.models.registry import ModelEndpoint
from gatewright.store.tables.calls import CallRow
from gatewright.types import OUTAGE_CATEGORIES

_FALLBACK_CATEGORIES = ("malformed", "rate_limit", "transient", "blocked")


class Answer(NamedTuple):
    """A validated value, and the call that it came from."""

    value: SerializedValue
    call: CallRow


class CallAttempts:
    """Reads the recorded calls of `question_key` in order before it sends any, so a resumed step repeats none."""

    def __init__(self, site: CallSite, question_key: str) -> None:
        assert site.context.role_bindings is not None
        self._site = site
        self._question_key = question_key
        self._endpoints = site.context.role_bindings.endpoints_by_role[site.role]
        last_endpoint = self._endpoints[-1]
        self._guard = OutageGuard(
            site, self._get_breaker(last_endpoint), ModelCallDispatcher(site, last_endpoint).send_health_check
        )
        self._unread_calls: dict[str, deque[CallRow]] = {}
        self._read_replies: list[CallRow] = []
        self._was_last_call_sent = False
        self._last_error: ModelError | None = None

    def _get_breaker(self, endpoint: ModelEndpoint) -> CircuitBreaker:
        return self._site.context.services.get_endpoint_state(endpoint).breaker

    async def request_answer(self, request: UnboundRequest) -> Answer:
        async with self._guard:
            while True:
                try:
                    return await self._request_with_fallbacks(request)
                except StepFailed as failure:
                    if not await self._should_start_over(failure):
                        raise
                    if failure.category in (*OUTAGE_CATEGORIES, "blocked"):
                        self._rewind_replies()
                    self._read_replies.clear()

    async def _request_with_fallbacks(self, request: UnboundRequest) -> Answer:
        for index, endpoint in enumerate(self._endpoints[:-1]):
            if self._should_skip(endpoint, self._endpoints[index + 1 :], request):
                continue
            try:
                return await self._request_until_valid(endpoint, request)
            except StepFailed as failure:
                if failure.category not in _FALLBACK_CATEGORIES:
                    raise
                if failure.category in OUTAGE_CATEGORIES:
                    self._get_breaker(endpoint).begin_bypass()
        return await self._request_until_valid(self._endpoints[-1], request)

    def _should_skip(self, endpoint: ModelEndpoint, fallbacks: list[ModelEndpoint], request: UnboundRequest) -> bool:
        def has_reply(candidate: ModelEndpoint) -> bool:
            key = (self._question_key, request.compute_request_hash(candidate))
            return any(call.category is None for call in self._site.pending_step.calls.get(key, ()))

        # A fallback's recorded reply must not be requested again from a model that has recovered since.
        return not has_reply(endpoint) and (
            any(map(has_reply, fallbacks)) or self._get_breaker(endpoint).should_bypass()
        )

    async def _should_start_over(self, failure: StepFailed) -> bool:
        """Return whether to ask again with new retries. Raise `RunSuspended` if `failure` pauses the batch."""
        pending_step, token = self._site.pending_step, self._site.context.group.token
        is_outage = failure.category in OUTAGE_CATEGORIES
        if not self._was_last_call_sent:
            # The failure was recorded before a pause or an interrupt, or in an earlier attempt at the node.
            self._guard.mark_tried()
            was_held = is_outage and not pending_step.retry_count
            return was_held or failure.category == "blocked" or pending_step.is_reopened
        if failure.category == "blocked" and not self._may_be_bad_row():
            token.pause(failure.reason, code="model_blocked", only_requests=True)
            token.raise_if_set()
        return is_outage and await self._guard.should_retry(failure)

    def _may_be_bad_row(self) -> bool:
        """Return whether the last `blocked` error is left to the batch's fault monitor, which sees the other rows."""
        error = self._last_error
        if not (self._site.context.group.fault_monitor and error and may_depend_on_content(error)):
            return False
        # Following an `on_failure` edge cannot be undone, so that needs proof that the key works.
        return self._get_breaker(self._endpoints[-1]).has_answered or not self._site.has_failure_handler

    def _rewind_replies(self) -> None:
        for call in reversed(self._read_replies):
            self._unread_calls[call.request_hash].appendleft(call)

    async def _request_until_valid(self, endpoint: ModelEndpoint, request: UnboundRequest) -> Answer:
        site, context = self._site, self._site.context
        failure_counts: Counter[str] = Counter()
        while True:
            call = await self._get_next_call(endpoint, request, failure_counts)
            category, problem = call.category, call.error or ""
            if call.reply is not None and category in (None, "malformed"):
                text = json.loads(call.reply)
                try:
                    return Answer(parse_answer(text, request.template.output, context.files), call)
                except MalformedReplyError as error:
                    category, problem = "malformed", format_error_reason(error)
                if call.category is None:
                    await context.durable_recorder.mark_malformed(call.id, problem)
                request = request.with_correction(text, problem)
            assert category is not None
            failure_counts[category] += 1
            if category in OUTAGE_CATEGORIES:
                self._guard.suspend_timeouts()
            is_failed_probe = self._guard.is_probe and category in OUTAGE_CATEGORIES
            if is_failed_probe or failure_counts[category] > site.node.retry_policy.get_max_retries(category):
                model_name = endpoint.settings.model
                raise StepFailed(category, problem if problem.startswith(model_name) else f"{model_name}: {problem}")
            wait_seconds = max((call.retry_at or 0) - context.now(), 0)
            if self._was_last_call_sent:
                site.emit_retry(category, problem, wait_seconds)
            if wait_seconds:
                await context.sleep(wait_seconds)

    async def _get_next_call(
        self, endpoint: ModelEndpoint, request: UnboundRequest, failure_counts: Counter[str]
    ) -> CallRow:
        request_hash = request.compute_request_hash(endpoint)
        recorded_calls = self._site.pending_step.calls.setdefault((self._question_key, request_hash), [])
        if request_hash not in self._unread_calls:
            self._unread_calls[request_hash] = deque(recorded_calls)
        self._was_last_call_sent = not self._unread_calls[request_hash]
        if self._was_last_call_sent:
            call = await self._send_call(endpoint, request, request_hash, failure_counts)
            recorded_calls.append(call)
        else:
            call = self._unread_calls[request_hash].popleft()
        if call.reply is not None:
            self._read_replies.append(call)
        return call

    async def _send_call(
        self, endpoint: ModelEndpoint, request: UnboundRequest, request_hash: str, failure_counts: Counter[str]
    ) -> CallRow:
        is_last_endpoint, self._last_error = endpoint is self._endpoints[-1], None
        if is_last_endpoint:
            await self._guard.wait_if_open()
        dispatcher = ModelCallDispatcher(self._site, endpoint)
        call, self._last_error = await dispatcher.dispatch(request, self._question_key, request_hash, failure_counts)
        if is_last_endpoint and not call.is_reused:
            self._guard.record_try(self._last_error, is_real_model=endpoint.model.is_real)
        return call


def parse_answer(text: str, output: Contract, files: FileContents) -> SerializedValue:
    """Return the value in a reply. Raise `Malformed` if it does not meet `output`."""
    schema = output.reply_schema
    value = parse_text_reply(text) if schema is None else parse_json_reply(text, schema, output.parse_reply)
    try:
        return SerializedValue.encode(output, value, files)
    except ContractError as error:
        raise MalformedReplyError(str(error)) from None
