"""One model's circuit breaker. It decides whether a request with no retries left met an outage or is a bad row.

The circuit opens when a request exhausts its retries with no sign that the model is up. While it is open, requests are
held and one at a time is sent as a probe. An untried request is the preferred probe, because its success shows that
the held ones may be at fault themselves. If there is none, a health check takes that role: a minimal request that
holds no row's data.
"""

import asyncio
import time
from collections.abc import Hashable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Literal

from gatewright.clock import Clock
from gatewright.engine.execution.slots import POLL_INTERVAL_SECONDS, RunSlots
from gatewright.models.rate_limit.limiter import CLOCK_EPSILON_SECONDS

OUTAGE_TIMEOUT_SECONDS = 1800.0
OUTAGE_REQUEST_COUNT = 8
"""This many different requests that fail with no answer between them indicate an outage."""
_MIN_PROBE_INTERVAL_SECONDS, _MAX_PROBE_INTERVAL_SECONDS = 0.05, 30.0
_PROBE_INTERVAL_RATIO = 0.05
"""The interval between probes, as a fraction of the outage's duration so far."""
_UNTRIED_REQUEST_TIMEOUT_SECONDS = 5.0
_MAX_ANSWER_DELAY_SECONDS = 2.0
_DEGRADED_FAILURE_RATE = 0.25
_FAILURE_RATE_WEIGHT = 1 / 32

type Symptom = Literal["unavailable", "no_response", "ambiguous"]
"""The provider says that it is unavailable; the connection fails; or an error that one bad row can also cause."""
type Decision = Literal["probe", "health_check", "last_try", "retry", "fail", "pause"]


@dataclass(eq=False, slots=True)
class RequestState:
    """What the breaker knows of one request. Each `*_tick` is a value of the breaker's event counter."""

    slots: RunSlots | None
    is_in_batch: bool
    was_redriven: bool
    was_paused: bool
    """Whether the step's earlier failures paused its batch."""
    waits_between_retries: bool
    is_untried: bool = True
    is_exhausted: bool = False
    renewal_count: int = 0
    symptom: Symptom | None = None
    may_be_caused_by_row: bool = False
    """Whether its last error is a server failure that a health check can attribute to the row or to the model."""
    retry_after: float = 0.0
    failure_ticks: list[int] = field(default_factory=list)
    """Of the failures since its retries were last renewed."""
    held_at: float = 0.0


class CircuitBreaker:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.active_count = 0
        """Requests that are being answered with this model as their last resort, held ones included."""
        self._tick = 0
        self._answer_start_tick = self._answer_end_tick = 0
        self._failing_requests: set[Hashable] = set()
        """Those that have failed since the last answer, up to `OUTAGE_REQUEST_COUNT`."""
        self._first_try_failure_rate = 0.0
        self._held: dict[RequestState, asyncio.Future[Decision]] = {}
        self._prober: asyncio.Task[None] | None = None
        self._probe: RequestState | None = None
        self._probe_ended = asyncio.Event()
        self._opened_tick = 0
        self._has_failed_health_check = False
        """Since the circuit opened."""
        self.probe_interval = _MIN_PROBE_INTERVAL_SECONDS
        self.last_reason = ""
        self._bypassed_since: float | None = None
        self._bypassed_until = 0.0

    @property
    def is_open(self) -> bool:
        return self._prober is not None

    @property
    def has_answered(self) -> bool:
        return self._answer_end_tick > 0

    @property
    def is_degraded(self) -> bool:
        """Whether so many first tries fail that a good row can spend all its retries by chance."""
        return self._first_try_failure_rate > _DEGRADED_FAILURE_RATE

    @property
    def _has_many_failing_requests(self) -> bool:
        return len(self._failing_requests) >= OUTAGE_REQUEST_COUNT

    def increment_tick(self) -> int:
        self._tick += 1
        return self._tick

    def record_answer(self, start_tick: int, started_at: float) -> None:
        """Record a response that shows the model is up: a reply, or an error about the request itself."""
        if self.is_open and start_tick > self._opened_tick:
            for request in [request for request in self._held if self._is_refuted(request, started_at)]:
                # An outage may have ended between the request's last failure and this answer.
                self._decide(request, "last_try" if self._is_checkable(request) else "fail")
            self.close()
        self._answer_start_tick = max(self._answer_start_tick, start_tick)
        self._answer_end_tick = self.increment_tick()
        self._failing_requests.clear()
        self._bypassed_since = None

    def record_failure(self, request_id: Hashable, reason: str) -> None:
        self.last_reason = reason
        if not self._has_many_failing_requests:
            self._failing_requests.add(request_id)

    def record_health_check(self, sender: RequestState, *, passed: bool) -> Decision | None:
        """Return the decision on `sender`, which is not held while it sends the check. None means to hold it again."""
        if self._probe is not sender:
            return "retry"  # An answer closed the circuit meanwhile.
        if not passed:
            self._has_failed_health_check = True
            return None
        for request in list(self._held):
            self._decide(request, self._decide_after_health_check(request))
        self._failing_requests.clear()
        self.close()
        return self._decide_after_health_check(sender)

    def _decide_after_health_check(self, request: RequestState) -> Decision:
        if self._has_failed_health_check or not (request.is_exhausted and self._is_checkable(request)):
            return "retry"
        # An outage may have ended since the request's last failure, so a passed check is no proof against the row.
        return "last_try" if request.symptom == "ambiguous" or request.renewal_count else "retry"

    def record_bad_row(self) -> None:
        """Record that a request failed among answers, so the recent failures are no sign of an outage."""
        self._failing_requests.clear()

    def record_first_try(self, *, failed: bool) -> None:
        self._first_try_failure_rate += _FAILURE_RATE_WEIGHT * (failed - self._first_try_failure_rate)

    def has_answered_since(self, tick: int) -> bool:
        """Return whether a request that was sent after `tick` has been answered."""
        return self._answer_start_tick > tick

    def begin_bypass(self) -> None:
        """Record that a request went to a fallback after its retries. In an outage, later ones skip this model."""
        if self._has_many_failing_requests and self._bypassed_since is None:
            self._bypassed_since = self._bypassed_until = self._clock.now()

    def should_bypass(self) -> bool:
        """Return whether to use the fallback at once. One request in each probe interval is told to try this model."""
        if self._bypassed_since is None:
            return False
        now = self._clock.now()
        if now < self._bypassed_until:
            return True
        self._bypassed_until = now + _get_probe_interval(now - self._bypassed_since)
        return False

    async def hold_request(self, request: RequestState) -> Decision:
        """Open the circuit if it is closed, and wait for the decision on `request`. Safe to cancel."""
        request.held_at = self._clock.now()
        decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._held[request] = decision
        self.end_probe(request)
        if self._prober is None:
            self._opened_tick = self.increment_tick()
            self._has_failed_health_check = False
            self._prober = asyncio.create_task(self._send_probes(request.retry_after), context=Context())
        try:
            return await decision
        finally:
            self._held.pop(request, None)
            self._close_if_idle()

    def end_probe(self, request: RequestState) -> None:
        if self._probe is request:
            self._probe = None
            self._probe_ended.set()
            self._close_if_idle()

    def close(self, decision: Decision = "retry") -> None:
        """Close the circuit, and give `decision` to every held request."""
        if self._prober:
            self._prober.cancel()
        self._prober = self._probe = None
        for request in list(self._held):
            self._decide(request, decision)

    def _close_if_idle(self) -> None:
        if not self._held and self._probe is None:
            self.close()

    def _decide(self, request: RequestState, decision: Decision) -> None:
        if not (future := self._held.pop(request)).done():
            future.set_result(decision)

    def _is_refuted(self, request: RequestState, answer_started_at: float) -> bool:
        """Return whether an answer to another request shows that `request` is a bad row."""
        if not request.is_exhausted or answer_started_at - request.held_at > _MAX_ANSWER_DELAY_SECONDS:
            return False
        if self._has_failed_health_check:
            return False
        if request.symptom == "unavailable" and self.is_degraded:
            return False
        failed_among_answers = request.symptom == "ambiguous" and self.has_answered_since(request.failure_ticks[0])
        return len(self._failing_requests) <= 1 or request.renewal_count > 0 or failed_among_answers

    async def _send_probes(self, first_delay: float) -> None:
        clock = self._clock
        opened_at = clock.now()
        deadline, due = opened_at + OUTAGE_TIMEOUT_SECONDS, opened_at + first_delay
        last_decision: Decision = "probe"
        while self._prober is asyncio.current_task():
            probe = await self._choose_probe()
            if clock.now() >= deadline:
                self._failing_requests.clear()
                self.close("pause")
            elif probe and clock.now() < due - CLOCK_EPSILON_SECONDS:
                await clock.sleep(min(due, deadline) - clock.now())
            elif probe:
                self._probe = probe
                self._probe_ended.clear()
                # The two alternate: only the row's own request shows that an earlier model of its role has recovered.
                last_decision = "health_check" if last_decision == "probe" and self._is_checkable(probe) else "probe"
                self._decide(probe, last_decision)
                await self._probe_ended.wait()
                self.probe_interval = max(probe.retry_after, _get_probe_interval(clock.now() - opened_at))
                due = clock.now() + self.probe_interval

    async def _choose_probe(self) -> RequestState | None:
        """Return an untried request, or else a held one that indicates an outage. Close the circuit if none does."""
        # Rows reach the model in real time, whatever the engine's clock does.
        deadline = time.monotonic() + _UNTRIED_REQUEST_TIMEOUT_SECONDS
        while not (untried := next((request for request in self._held if request.is_untried), None)):
            if self._is_stalled() or time.monotonic() > deadline:
                break
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
        if untried:
            return untried
        suspects = self._select_outage_suspects()
        if suspects or self._is_stalled():
            suspects = self._select_health_check_senders() or suspects
        if not suspects and self._is_stalled():
            for request in [request for request in self._held if request.is_exhausted]:
                self._decide(request, "fail")
                if request.renewal_count or self._answer_end_tick > request.failure_ticks[0]:
                    self.record_bad_row()
            self.close()
        return next(iter(suspects), None)

    def _is_stalled(self) -> bool:
        """Return whether no request other than the held ones can reach the model."""
        all_slots = {request.slots for request in self._held if request.slots}
        return self.active_count <= len(self._held) and all(slots.is_stalled for slots in all_slots)

    def _is_checkable(self, request: RequestState) -> bool:
        """Return whether a health check is evidence of the cause of `request`'s failures."""
        if not (request.failure_ticks and request.may_be_caused_by_row and request.waits_between_retries):
            return False
        return request.is_in_batch and not (request.symptom == "unavailable" and self.is_degraded)

    def _select_health_check_senders(self) -> list[RequestState]:
        """Return the held requests that have had no sign, since they began to fail, that the model is up."""
        # The only request of a process fails as a run outside a batch does.
        is_alone = len(self._held) == 1 and not (self.has_answered or self._has_failed_health_check)
        return [
            request
            for request in self._held
            if self._is_checkable(request)
            and not self.has_answered_since(request.failure_ticks[0])
            and (request.was_paused or not is_alone)
        ]

    def _select_outage_suspects(self) -> list[RequestState]:
        """Return the held requests whose failures are better explained by an outage than by a bad row."""
        failing = [request for request in self._held if request.failure_ticks]
        # Scattered bad rows each fail among answers. In an outage, few requests have an earlier failure.
        refuted_count = sum(self.has_answered_since(request.failure_ticks[0]) for request in failing)
        if 2 * refuted_count > len(failing):
            return []
        return [request for request in failing if self._indicates_outage(request, len(failing))]

    def _indicates_outage(self, request: RequestState, failing_count: int) -> bool:
        if request.symptom == "ambiguous":
            # At the end of a batch no later request exists, so an answer that merely arrived later counts.
            answer_tick = self._answer_end_tick if request.slots else self._answer_start_tick
            failed_before = request.was_redriven or request.was_paused or request.renewal_count
            if failed_before or answer_tick > request.failure_ticks[0]:
                return False
        if self._has_many_failing_requests:
            return True
        if not request.waits_between_retries:
            return False
        if request.symptom == "unavailable":
            return request.is_in_batch or failing_count > 1
        return failing_count > 1 and (request.symptom == "no_response" or not self.has_answered)


def _get_probe_interval(outage_seconds: float) -> float:
    return min(max(_PROBE_INTERVAL_RATIO * outage_seconds, _MIN_PROBE_INTERVAL_SECONDS), _MAX_PROBE_INTERVAL_SECONDS)
