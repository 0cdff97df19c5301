"""One answer's use of its model's circuit breaker: when to wait, probe, retry, fail or pause."""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack, nullcontext
from typing import Self

from gatewright.engine.execution.circuit_breaker import (
    OUTAGE_TIMEOUT_SECONDS,
    CircuitBreaker,
    Decision,
    RequestState,
    Symptom,
)
from gatewright.engine.execution.model_calls.call_site import CallSite
from gatewright.engine.execution.timeouts import suspend_timeouts
from gatewright.graph.retry import StepFailed
from gatewright.models.protocol import ModelError
from gatewright.types import OUTAGE_CATEGORIES

_UNAVAILABLE_STATUSES = (429, 502, 503, 529)
_MAX_RENEWALS, _MAX_DEGRADED_RENEWALS = 3, 20
"""How often one request's retries are renewed: after an outage ends, and while the model fails many requests."""


def _get_symptom(error: ModelError, *, is_real_model: bool) -> Symptom:
    if error.category == "rate_limit" or error.status in _UNAVAILABLE_STATUSES:
        return "unavailable"
    # A request that may have been billed, as after a timeout, did reach the provider.
    return "no_response" if is_real_model and error.status is None and error.usage is None else "ambiguous"


def _is_server_failure(error: ModelError, *, is_real_model: bool) -> bool:
    """Return whether `error` is a 5xx, a 408, a timeout or a failed connection."""
    if error.category != "transient":
        return False
    return is_real_model if error.status is None else error.status >= 500 or error.status == 408


class OutageGuard:
    """An async context manager around one answer. `breaker` belongs to the last model of the role."""

    def __init__(
        self, site: CallSite, breaker: CircuitBreaker, send_health_check: Callable[[], Awaitable[ModelError | None]]
    ) -> None:
        group, policy = site.context.group, site.node.retry_policy
        self._site = site
        self._breaker = breaker
        self._send_health_check = send_health_check
        self._run_key = site.context.durable_recorder.run_key
        self._state = RequestState(
            group.slots,
            is_in_batch=group.fault_monitor is not None,
            was_redriven=site.pending_step.redrive_count > 0,
            was_paused=site.pending_step.is_reopened,
            waits_between_retries=policy.max_backoff > 0 and policy.transient > 0,
        )
        self._has_released_slot = self._is_last_try = False
        self._timeout_suspension: ExitStack | None = None
        self.is_probe = False
        """While it is set, each model gets one try."""

    async def __aenter__(self) -> Self:
        self._breaker.active_count += 1
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._breaker.active_count -= 1
        if self.is_probe and error_type is None and not self._is_last_try:
            self._breaker.close()  # An earlier model of the role may have given the answer.
        self._breaker.end_probe(self._state)
        with self._timeout_suspension or nullcontext():
            if error_type is None:
                await self._reacquire_slot()
            elif self._has_released_slot and self._state.slots:
                self._state.slots.force_reacquire_slot(self._run_key)

    def suspend_timeouts(self) -> None:
        """In a batch, stop the enclosing `timeout=` timers until this answer ends, so that an outage fails no row."""
        if self._state.is_in_batch and self._timeout_suspension is None:
            self._timeout_suspension = ExitStack()
            self._timeout_suspension.enter_context(suspend_timeouts(self._site.context))

    def mark_tried(self) -> None:
        self._state.is_untried = False

    def record_try(self, error: ModelError | None, *, is_real_model: bool) -> None:
        """Record a request to the last model, with its error if it had one."""
        state = self._state
        failure = error if error and error.category in OUTAGE_CATEGORIES else None
        if state.is_untried and not self.is_probe:
            self._breaker.record_first_try(failed=failure is not None)
        state.is_untried = False
        if failure:
            state.symptom = _get_symptom(failure, is_real_model=is_real_model)
            state.may_be_caused_by_row = _is_server_failure(failure, is_real_model=is_real_model)
            state.retry_after = failure.retry_after or 0.0
            state.failure_ticks.append(self._breaker.increment_tick())

    async def wait_if_open(self) -> None:
        """Before a request to the last model, wait while the circuit is open. Retries under way are not held."""
        if self._breaker.is_open and not (self.is_probe or self._state.failure_ticks):
            await self._hold()

    async def should_retry(self, failure: StepFailed) -> bool:
        """Return whether to start over after `failure` exhausted the retries. The outage timeout pauses the batch."""
        state, breaker = self._state, self._breaker
        if not state.failure_ticks:
            return False
        if self._is_last_try and state.may_be_caused_by_row:
            breaker.record_bad_row()
            return False
        if self.is_probe and not breaker.is_open:
            await self._renew_retries()
            return True
        if not self.is_probe:
            is_degraded = state.symptom == "unavailable" and breaker.is_degraded
            state.is_exhausted = True
            if breaker.has_answered_since(state.failure_ticks[-2:][0]):
                if not is_degraded or state.renewal_count >= _MAX_DEGRADED_RENEWALS:
                    breaker.record_bad_row()
                    return False
                await self._renew_retries()
                return True
            if state.renewal_count >= _MAX_RENEWALS and state.symptom == "ambiguous":
                return False
        self._site.emit_retry(failure.category, failure.reason, breaker.probe_interval)
        return await self._hold()

    async def _hold(self) -> bool:
        state, slots = self._state, self._state.slots
        # One slot stays free for an untried row: the request that opens the circuit releases one, as does each later
        # row once it has been tried.
        opens_circuit = not self._breaker.is_open
        if slots and (opens_circuit or not (state.is_untried or state.is_exhausted)):
            slots.release_slot(self._run_key)
            self._has_released_slot = True
        self.suspend_timeouts()
        decision = await self._wait_for_decision()
        self._is_last_try = decision == "last_try"
        self.is_probe = decision == "probe" or self._is_last_try
        if decision == "pause":
            await self._site.pause_batch(
                f"The model has been failing for {OUTAGE_TIMEOUT_SECONDS / 60:g} minutes. "
                f"Resume when it is available, or with another model. {self._breaker.last_reason}",
                "model_outage",
            )
        if decision == "retry":
            await self._renew_retries()
        return decision != "fail"

    async def _wait_for_decision(self) -> Decision:
        """Return the breaker's decision, after sending each health check that it asks for."""
        state, slots, token = self._state, self._state.slots, self._site.context.group.token
        decision: Decision | None = None
        while decision is None:
            token.raise_if_set()
            with slots.mark_blocked(self._run_key) if slots else nullcontext():
                decision = await token.await_or_cancel(self._breaker.hold_request(state))
            if decision == "health_check":
                error = await self._send_health_check()
                state.retry_after = (error and error.retry_after) or 0.0
                has_failed = error and (error.category == "rate_limit" or _is_server_failure(error, is_real_model=True))
                decision = self._breaker.record_health_check(state, passed=not has_failed)
        return decision

    async def _renew_retries(self) -> None:
        state = self._state
        state.renewal_count += state.is_exhausted
        state.is_exhausted = self.is_probe = self._is_last_try = False
        state.failure_ticks.clear()
        await self._reacquire_slot()

    async def _reacquire_slot(self) -> None:
        if self._has_released_slot and self._state.slots:
            self._has_released_slot = False
            await self._state.slots.reacquire_slot(self._run_key)
