"""Model errors, and summaries of runs, for the tests of outages and of faults common to all rows."""

from collections import Counter

import gatewright as gw
from gatewright.testing import ModelError, Reply
from tests.engine.factories import Done, Item

UNAVAILABLE = ModelError("transient", "HTTP 503", status=503)
SERVER_ERROR = ModelError("transient", "HTTP 500", status=500)
RATE_LIMITED = ModelError("rate_limit", "HTTP 429", status=429)
BAD_REQUEST = ModelError("invalid_request", "HTTP 400: unknown parameter", status=400)
FORBIDDEN = ModelError("blocked", "HTTP 403", status=403)
TRUNCATED_REPLY = Reply('{"text": "cut', 10, 10, finish="truncated")
ask_item = gw.llm(Done, lambda item: f"Item {item.n}", name="ask_item", reads=[Item])


def count_statuses(runs):
    return dict(Counter(run.status for run in runs))


def get_pause_codes(runs):
    return {run.reason_code for run in runs if run.status == "paused"}
