"""The script of a model server that fails a fraction of its requests and has one outage."""

import random
import time
from collections import Counter, defaultdict
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from gatewright.engine.execution.model_calls.dispatcher import HEALTH_CHECK_PROMPT
from tests.models.loopback import ERROR_IN_200, HANG, NO_CHOICES, RESET, MockReply, build_error, build_rate_limit_error

FAILURE_RATE = 0.2
OUTAGE_SECONDS = 20
"""This is longer than all the retries of one request."""
PRICE_PER_MILLION_TOKENS = 100
COST_PER_REPLY = (MockReply().input_tokens + MockReply().output_tokens) * PRICE_PER_MILLION_TOKENS / 1e6


class FailureMode(NamedTuple):
    response: Any
    weight: int
    is_billed: bool = False


FAILURE_MODES = {
    "429": FailureMode(build_rate_limit_error(), 10),
    "429 with Retry-After": FailureMode(build_rate_limit_error(0.1), 10),
    "503": FailureMode(build_error(503), 20),
    "connection reset": FailureMode(RESET, 15),
    "error in a 200": FailureMode(ERROR_IN_200, 10),
    "no choices": FailureMode(NO_CHOICES, 10),
    "not JSON": FailureMode("Certainly! Here you go.", 10, is_billed=True),
    "wrong schema": FailureMode({"echo": [1]}, 10, is_billed=True),
    "truncated": FailureMode(MockReply('{"echo": "sum', finish="truncated"), 2, is_billed=True),
    "400": FailureMode(build_error(400), 2),
    "timeout": FailureMode(HANG, 1),
}


class RequestRecord(NamedTuple):
    process_index: int
    has_valid_reply: bool


class FaultyProvider:
    """Answers requests and records them, so that the checks do not depend on the store's own records."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._requests_by_prompt: dict[str, list[RequestRecord]] = defaultdict(list)
        self._outage_end_time: float | None = None
        self.outage_threshold: float = inf
        """The outage starts when `answered_prompts` has this many items."""
        self.answered_prompts: set[str] = set()
        self.prompts_failed_by_outage: set[str] = set()
        """The prompts whose latest request arrived during the outage."""
        self.failure_counts: Counter[str] = Counter()
        self.billed_cost = 0.0

    def __call__(self, request: Any) -> Any:
        prompt = next(message["content"] for message in request.messages if message["role"] == "user")
        # `SoakRunner` ends the API key of each process with the index of that process.
        process_index = int(request.headers["authorization"].rpartition("-")[2])
        if self._outage_end_time is None and len(self.answered_prompts) >= self.outage_threshold:
            self._outage_end_time = time.monotonic() + OUTAGE_SECONDS
        is_outage = self._outage_end_time is not None and time.monotonic() < self._outage_end_time
        if prompt == HEALTH_CHECK_PROMPT:
            if is_outage:
                return build_error(503)
            self.billed_cost += COST_PER_REPLY
            return "OK"

        is_success = not is_outage and self._rng.random() >= FAILURE_RATE
        self._requests_by_prompt[prompt].append(RequestRecord(process_index, is_success))
        if is_outage:
            self.prompts_failed_by_outage.add(prompt)
            self.failure_counts["outage"] += 1
            return build_error(503)
        self.prompts_failed_by_outage.discard(prompt)
        if is_success:
            self.billed_cost += COST_PER_REPLY
            self.answered_prompts.add(prompt)
            return {"echo": prompt}
        [kind] = self._rng.choices(list(FAILURE_MODES), [mode.weight for mode in FAILURE_MODES.values()])
        self.failure_counts[kind] += 1
        if FAILURE_MODES[kind].is_billed:
            self.billed_cost += COST_PER_REPLY
        return FAILURE_MODES[kind].response

    def find_duplicate_requests(self) -> list[tuple[int, int]]:
        """Return, for each request that followed a valid reply, the indexes of the first and the repeating process."""
        return [
            (first_request.process_index, next_request.process_index)
            for requests in self._requests_by_prompt.values()
            for first_request, next_request in pairwise(requests)
            if first_request.has_valid_reply
        ]
