"""Inference of a server's rate limit from its 429 responses."""

from bisect import bisect_left
from collections import deque
from math import inf

SECONDS_PER_MINUTE = 60.0
_MAX_NOISE_RATIO = 0.08
"""Rejections up to this fraction of a sample are treated as noise, which a lower rate would not reduce."""
_NEAR_LIMIT_GAIN = 0.01
"""The initial relative increase of the rate after a good sample, when the limit is known."""
_SEARCH_GAIN = 0.12
"""The same increase while the limit is unknown."""
_BACKOFF_FACTOR = 0.95
_CIRCUIT_OPEN_REJECTION_COUNT = 4
_CIRCUIT_OPEN_STREAK_SECONDS = 2.5
_MAX_REQUEST_INTERVAL_SECONDS = 15.0
_PROBES_PER_SECOND = 4
_LONG_STREAK_LENGTH = 30
_LONG_STREAK_REQUESTS_PER_SECOND = 25


class AdaptiveRateController:
    """Computes a request rate from the outcomes of requests, which must be recorded in the order of sending.

    Outcomes are evaluated in samples. A sample with too many rejections reduces the rate to just below the last good
    rate, and a second such sample reduces it to the rate that the server accepted. Each good sample increases the rate
    by a growing factor. If the server rejects every request, the circuit opens: requests pause, and only probes are
    sent until one is accepted.

    Attributes:
        paused_until: The time before which no request may be sent.
    """

    def __init__(self) -> None:
        self.paused_until = -inf
        self._rate = inf
        self._gain = _SEARCH_GAIN
        self._last_good_rate: float | None = None
        self._reduced_at = -inf
        self._acceptance_times: deque[float] = deque()
        """The send times of the accepted requests of the last minute."""
        self._streak_length = 0
        """The number of consecutive rejections."""
        self._streak_started_at = 0.0
        self._is_circuit_open = False
        self._sample_size = self._sample_rejection_count = 0
        self._sample_started_at = 0.0

    @property
    def rate(self) -> float:
        """Requests per second. A long streak of rejections caps it immediately, because each consumes a retry."""
        if self._is_circuit_open:
            return min(self._rate, _PROBES_PER_SECOND)
        if self._streak_length >= _LONG_STREAK_LENGTH:
            return min(self._rate, _LONG_STREAK_REQUESTS_PER_SECOND)
        return self._rate

    def record_rejection(self, sent_at: float, now: float, retry_after: float | None) -> None:
        if not self._streak_length:
            self._streak_started_at = sent_at
        self._streak_length += 1
        streak_seconds = sent_at - self._streak_started_at
        # One second is the smallest value of a Retry-After header, and often stands for a few milliseconds.
        server_delay = retry_after if retry_after and retry_after > 1 else 0
        is_sustained = server_delay or streak_seconds >= _CIRCUIT_OPEN_STREAK_SECONDS
        if self._streak_length >= _CIRCUIT_OPEN_REJECTION_COUNT and is_sustained:
            self._is_circuit_open = True
            delay = server_delay or min(streak_seconds / 8, _MAX_REQUEST_INTERVAL_SECONDS)
            self.paused_until = max(self.paused_until, now + delay)
        if sent_at > self._reduced_at:
            self._add_to_sample(sent_at)
            self._sample_rejection_count += 1

    def record_acceptance(self, sent_at: float, now: float) -> None:
        if self._is_circuit_open:
            self._close_circuit(sent_at, now)
        elif self._sample_size:
            self._evaluate_sample(sent_at - self._sample_started_at, now)
        if sent_at > self._reduced_at:
            self._add_to_sample(sent_at)
        self._streak_length = 0
        self._acceptance_times.append(sent_at)
        while self._acceptance_times[0] < sent_at - SECONDS_PER_MINUTE:
            self._acceptance_times.popleft()

    def _add_to_sample(self, sent_at: float) -> None:
        if not self._sample_size:
            self._sample_started_at = sent_at
        self._sample_size += 1

    def _reset_sample(self) -> None:
        self._sample_size = self._sample_rejection_count = 0

    def _close_circuit(self, sent_at: float, now: float) -> None:
        # The requests accepted before the circuit opened, averaged over the time since the first of them, estimate
        # the limit of a server whose window is at most a minute.
        times = self._acceptance_times
        rate = len(times) / min(max(sent_at - times[0], 1), SECONDS_PER_MINUTE) if times else 1
        self._is_circuit_open = False
        self._reduce_rate(rate, _SEARCH_GAIN, now)

    def _evaluate_sample(self, duration: float, now: float) -> None:
        size, rejection_count = self._sample_size, self._sample_rejection_count
        max_noise_count = _MAX_NOISE_RATIO * size
        min_duration = 1 if rejection_count > size / 4 else 0.6
        is_complete = (duration >= min_duration and size >= 20) or (duration >= 3 and size >= 4)
        is_over_limit = rejection_count > max_noise_count + 4 or (is_complete and rejection_count > max(1.5, size / 4))
        if is_over_limit and self._last_good_rate and self._rate < inf:
            self._reduce_rate(self._last_good_rate * _BACKOFF_FACTOR, _NEAR_LIMIT_GAIN, now)
        elif is_over_limit and is_complete and size / duration < self._rate / 3:
            # Requests came in bursts, which do not reveal the limit. Space them more evenly and sample again.
            self._reduce_rate(size / duration if self._rate == inf else self._rate / 3, _SEARCH_GAIN, now)
        elif is_over_limit and is_complete:
            # A short sample may lie entirely in the exhausted part of a window, so the last 2 seconds count too.
            recent_index = bisect_left(self._acceptance_times, self._sample_started_at + duration - 2)
            recent_count = len(self._acceptance_times) - recent_index
            recent_rate = recent_count / 2 if recent_count > 4 else 0
            self._reduce_rate(max((size - rejection_count) / duration, recent_rate), _SEARCH_GAIN / 2, now)
        elif is_complete and rejection_count <= max_noise_count:
            self._increase_rate(size / duration)
        elif is_complete and duration >= 2:
            self._reset_sample()

    def _increase_rate(self, observed_rate: float) -> None:
        self._last_good_rate = self._rate if observed_rate > 0.7 * self._rate else None
        self._rate *= 1 + self._gain
        self._gain = min(self._gain * 1.4, 1)
        if self._rate > 4 * observed_rate:
            self._rate = inf
        self._reset_sample()

    def _reduce_rate(self, rate: float, gain: float, now: float) -> None:
        self._rate = max(min(self._rate, rate), 1 / _MAX_REQUEST_INTERVAL_SECONDS)
        self._gain = gain
        self._last_good_rate = None
        self._reduced_at = now
        self._reset_sample()
