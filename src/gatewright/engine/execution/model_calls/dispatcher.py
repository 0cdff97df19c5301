"""One call to a model in three parts: `begin_call`, the transport, and `complete_call`.

A request is rate limited, charged and recorded before it is sent, and its reply is recorded before it is used.
"""

import asyncio
import json
import os
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, NewType

from gatewright.engine.execution.backoff import compute_backoff
from gatewright.engine.execution.model_calls.call_site import CallSite
from gatewright.engine.execution.model_calls.request import UnboundRequest, build_request
from gatewright.engine.execution.model_calls.transport import send_request
from gatewright.engine.execution.reasons import format_error_reason
from gatewright.engine.execution.recorder import CallRecord
from gatewright.engine.execution.usage_estimator import RequestSize
from gatewright.graph.contracts import get_contract
from gatewright.graph.nodes.function import Node, RequestTemplate
from gatewright.graph.retry import StepFailed
from gatewright.models.protocol import ModelError, Reply
from gatewright.models.rate_limit.limiter import Permit
from gatewright.models.registry import ModelEndpoint
from gatewright.store.tables.budgets import Spend
from gatewright.store.tables.calls import HEALTH_CHECK, CallRow
from gatewright.types import OUTAGE_CATEGORIES

HEALTH_CHECK_PROMPT = "Reply with the word OK."
_HEALTH_CHECK_MAX_TOKENS = 16
"""The lowest limit that OpenAI accepts."""
_REASONS_BY_FINISH = {
    "truncated": "The reply was cut off at the token limit. Raise max_tokens, or ask for less.",
    "refused": "The model refused to answer.",
}


class CallResult(NamedTuple):
    call: CallRow
    error: ModelError | None = None


@dataclass(slots=True)
class PendingCall:
    """A request that is recorded and charged, and has no outcome yet."""

    call: CallRow
    record: CallRecord
    permit: Permit
    size: RequestSize
    start_tick: int = 0


class ModelCallDispatcher:
    """Makes the calls of one step to one endpoint."""

    def __init__(self, site: CallSite, endpoint: ModelEndpoint) -> None:
        self._site = site
        self._context = site.context
        self._endpoint = endpoint
        self._breaker, self._estimator = site.context.services.get_endpoint_state(endpoint)

    @property
    def _timeout_seconds(self) -> float:
        node, endpoint = self._site.node.definition, self._endpoint
        node_timeout = node.timeout if isinstance(node, Node) and node.request_template else None
        return node_timeout or endpoint.settings.timeout or endpoint.model.timeout

    async def dispatch(
        self, request: UnboundRequest, question_key: str, request_hash: str, failure_counts: Counter[str]
    ) -> CallResult:
        """Return the recorded call: a reply that is reused from a replaced run, or the outcome of a new request.

        `failure_counts` holds the earlier failures of this answer by category, which set the wait before a retry.
        """
        site = self._site
        call = CallRow(
            0,
            site.step_path,
            site.pending_step.redrive_count,
            question_key,
            request_hash,
            site.node.label,
            site.role,
            self._endpoint.settings.model,
            request.prefix.id,
            request.messages_json,
            self._context.now(),
        )
        if reused_call := self._find_reusable_reply(call):
            return CallResult(await self._context.durable_recorder.record_reused_call(reused_call, request.prefix.json))
        pending_call = await self.begin_call(call, request)
        try:
            outcome = await send_request(self._endpoint, request, site.node.label, self._timeout_seconds)
        except BaseException as error:
            self._abandon_call(pending_call, error)
            raise
        call = await self.complete_call(pending_call, outcome, failure_counts)
        return CallResult(call, outcome if isinstance(outcome, ModelError) else None)

    async def send_health_check(self) -> ModelError | None:
        """Send a minimal request, recorded and charged as a call of this step. Return its error, if it has one."""
        template = RequestTemplate(get_contract(NewType("Text", str)), None, None, (), _HEALTH_CHECK_MAX_TOKENS)
        request = build_request(template, HEALTH_CHECK_PROMPT)
        return (await self.dispatch(request, HEALTH_CHECK, HEALTH_CHECK, Counter())).error

    def _find_reusable_reply(self, call: CallRow) -> CallRow | None:
        source = self._context.history.reusable_replies.get((call.step_path, call.question_key, call.request_hash))
        if source is None or call.redrive_count or (source.category and self._site.pending_step.is_reopened):
            return None
        return call._replace(
            ended=call.started, is_reused=1, cost=0.0, reply=source.reply, category=source.category, error=source.error
        )

    async def begin_call(self, call: CallRow, request: UnboundRequest) -> PendingCall:
        """Wait for the rate limiter and the budgets, then record `call` durably."""
        context, endpoint, token = self._context, self._endpoint, self._context.group.token
        await self._prepare_endpoint()
        output_limit = endpoint.model.get_output_limit(request.template.max_tokens or endpoint.settings.max_tokens)
        size = request.measure_size(HEALTH_CHECK if call.question_key == HEALTH_CHECK else call.node, output_limit)
        record = context.durable_recorder.create_call_record(self._estimator, size, self._timeout_seconds, token)
        limiter, estimated_tokens = endpoint.rate_limiter, record.estimate.tokens
        permit = limiter.try_acquire(estimated_tokens) or await token.await_or_cancel(limiter.acquire(estimated_tokens))
        pending_call = PendingCall(call, record, permit, size)
        try:
            call = pending_call.call = await record.begin(call, request.prefix.json)
            context.events.trigger_fault_point("request_recorded", call.step_path)
        except BaseException as error:
            self._abandon_call(pending_call, error)
            raise
        if "call_started" in context.events.listeners:
            options = {name: getattr(request.template, name) for name in ("system", "temperature", "max_tokens")}
            details = {"call": call.id, "model": call.model, "role": call.role, "messages": call.messages}
            context.events.emit("call_started", call.node, call.step_path, **details, **options)
        pending_call.start_tick = self._breaker.increment_tick()
        return pending_call

    async def _prepare_endpoint(self) -> None:
        endpoint = self._endpoint
        if endpoint.model.is_real and os.environ.get("GATEWRIGHT_REAL_MODELS") == "0":
            raise StepFailed(
                "blocked",
                f"{endpoint.settings.model} is a real model, and this is a test. Give the engine a "
                "gatewright.testing.ScriptedModel, or mark the test with @pytest.mark.real_models.",
            )
        if not endpoint.is_ready:
            try:
                await self._context.group.token.await_or_cancel(endpoint.prepare())
            except ModelError as error:
                raise StepFailed("blocked", error.reason) from None

    def _abandon_call(self, pending_call: PendingCall, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError):
            pending_call.record.abandon()
        self._release_permit(pending_call.permit, None)

    def _release_permit(self, permit: Permit, outcome: Reply | ModelError | None) -> None:
        limiter = self._endpoint.rate_limiter
        if isinstance(outcome, ModelError) and outcome.category == "rate_limit":
            limiter.release(permit, rate_limited=True, retry_after=outcome.retry_after)
        elif isinstance(outcome, Reply) and outcome.has_usage:
            limiter.release(permit, tokens=outcome.input_tokens + outcome.output_tokens)
        else:
            limiter.release(permit)

    async def complete_call(
        self, pending_call: PendingCall, outcome: Reply | ModelError, failure_counts: Counter[str]
    ) -> CallRow:
        """Record `outcome` durably, settle the budgets, and return the finished call."""
        context, breaker = self._context, self._breaker
        self._release_permit(pending_call.permit, outcome)
        context.events.trigger_fault_point("reply_received", pending_call.call.step_path)
        call = self._apply_outcome(pending_call.call, outcome, failure_counts)
        call, unreported = self._apply_usage(call, pending_call.size, outcome)
        if call.question_key == HEALTH_CHECK:
            call = call._replace(reply=None)  # A stored reply counts as progress of the step, and is reused.
        elif call.category in OUTAGE_CATEGORIES and not call.output_tokens:  # A model that generates text is up.
            breaker.record_failure(
                (context.durable_recorder.run_key, call.step_path, call.question_key), call.error or ""
            )
        elif call.category not in ("blocked", "bug"):
            breaker.record_answer(pending_call.start_tick, call.started)
        await pending_call.record.complete(call, unreported)
        context.events.trigger_fault_point("reply_recorded", call.step_path)
        if "call_ended" in context.events.listeners:
            usage = {"input_tokens": call.input_tokens, "output_tokens": call.output_tokens, "cost": call.cost}
            result = {"category": call.category, "error": call.error, "reply": getattr(outcome, "text", None)}
            context.events.emit(
                "call_ended", call.node, call.step_path, call=call.id, model=call.model, **usage, **result
            )
        return call

    def _apply_outcome(self, call: CallRow, outcome: Reply | ModelError, failure_counts: Counter[str]) -> CallRow:
        now = self._context.now()
        if isinstance(outcome, Reply):
            category = None if outcome.finish == "stop" else outcome.finish
            error = _REASONS_BY_FINISH.get(outcome.finish)
            return call._replace(ended=now, category=category, error=error, reply=json.dumps(outcome.text))
        retry_at = None
        if outcome.category in OUTAGE_CATEGORIES:
            failure_count = failure_counts[outcome.category] + 1
            retry_at = now + compute_backoff(self._site.node.retry_policy, failure_count, outcome.retry_after)
        error = format_error_reason(outcome.reason)
        return call._replace(ended=now, category=outcome.category, error=error, retry_at=retry_at)

    def _apply_usage(self, call: CallRow, size: RequestSize, outcome: Reply | ModelError) -> tuple[CallRow, Spend]:
        """Return `call` with the usage that the provider reported, and an estimate of the usage that it did not."""
        endpoint, estimator = self._endpoint, self._estimator
        usage = outcome if isinstance(outcome, Reply) else outcome.usage
        if usage is None:
            return call._replace(cost=0.0), Spend(1, 0, 0.0)
        tokens, cost = (usage.input_tokens, usage.output_tokens), usage.cost
        if usage.has_usage if isinstance(usage, Reply) else any(tokens):
            if cost is None and endpoint.is_priced and not endpoint.model.reports_cost:
                cost = endpoint.model.price(*tokens)
            estimated_cost = estimator.estimate_unlisted_cost(*tokens) if cost is None else 0.0
            estimator.record_usage(size, *tokens, cost or estimated_cost, is_reply=isinstance(usage, Reply))
            call = call._replace(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens, cost=cost)
            return call, Spend(1, 0, estimated_cost)
        if isinstance(usage, Reply):
            estimator.record_reply_without_usage(size, usage)
        elif cost is None and estimator.is_free:
            cost = 0.0
        estimate = estimator.estimate_usage(size, usage.text if isinstance(usage, Reply) else None)
        return call._replace(cost=cost), estimate if cost is None else estimate._replace(cost=0.0)
