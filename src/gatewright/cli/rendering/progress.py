"""Shows the progress of a batch: rows, calls, cost and the estimated time left."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from rich.console import RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table

from gatewright._text import format_duration, format_total_cost, pluralize
from gatewright.cli.rendering.live_display import show_live_status
from gatewright.cli.rendering.output import get_console, make_text, print_note
from gatewright.engine.engine import Engine
from gatewright.engine.events import Event

LOG_INTERVAL_SECONDS = 30
"""The time between progress lines when standard error is not a terminal."""
_SAMPLE_INTERVAL_SECONDS = 1
_MAX_SAMPLES = 120
_RETRY_NOTICE_EXTRA_SECONDS = 1
_MIN_BAR_WIDTH = 8
_MAX_BAR_WIDTH = 30
_SPINNER_AND_PADDING_WIDTH = 4


class _ProgressSample(NamedTuple):
    time: float
    ended_count: int


class ProgressTracker:
    """Counts the runs and the model calls of an engine from its events, which may arrive on any thread."""

    def __init__(self, total_rows: int, title: str) -> None:
        self.call_count = 0
        self.known_cost = 0.0
        self.unpriced_calls = 0
        self._total_rows = total_rows
        self._title = title
        self._ended_count = 0
        self._failed_count = 0
        self._retry_notice = ""
        self._retry_notice_expiry = 0.0
        self._start_time = self._last_end_time = time.monotonic()
        self._samples = deque([_ProgressSample(self._start_time, 0)], maxlen=_MAX_SAMPLES)
        """The estimate of the time left uses the throughput since the oldest sample."""
        self._lock = threading.Lock()

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    def handle_event(self, event: Event) -> None:
        with self._lock:
            now = time.monotonic()
            match event.kind:
                case "run_ended":
                    self._count_ended_run(event.data["result"].status, now)
                case "call_started":
                    if not self.call_count:
                        # Downloading and loading a model happens once, so it must not affect the estimate.
                        self._samples = deque([_ProgressSample(now, self._ended_count)], maxlen=_MAX_SAMPLES)
                    self.call_count += 1
                case "call_ended" if event.data["cost"] is None:
                    self.unpriced_calls += 1
                case "call_ended":
                    self.known_cost += event.data["cost"]
                case "retry" if event.data["wait"]:
                    self._retry_notice = f"retrying: {event.data['category'].replace('_', ' ')}"
                    expiry = now + event.data["wait"] + _RETRY_NOTICE_EXTRA_SECONDS
                    self._retry_notice_expiry = max(self._retry_notice_expiry, expiry)

    def _count_ended_run(self, status: str, now: float) -> None:
        self._ended_count += 1
        if status == "failed":
            self._failed_count += 1
        self._last_end_time = now
        if now - self._samples[-1].time >= _SAMPLE_INTERVAL_SECONDS:
            self._samples.append(_ProgressSample(now, self._ended_count))

    def log_periodically(self, stop_event: threading.Event) -> None:
        prefix = f"{self._title}: " if self._title else ""
        while not stop_event.wait(LOG_INTERVAL_SECONDS):
            print_note(prefix, ", ".join(self._format_metrics()))

    def render_status(self) -> RenderableType:
        metrics = make_text(" · ".join(filter(None, [self._title, *self._format_metrics()])))
        free_width = get_console(stderr=True).width - metrics.cell_len - _SPINNER_AND_PADDING_WIDTH
        if not self._total_rows or free_width < _MIN_BAR_WIDTH:
            return metrics
        bar_width = min(free_width, _MAX_BAR_WIDTH)
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(self._total_rows, self._ended_count, width=bar_width, complete_style="cyan"), metrics)
        return line

    def _format_metrics(self) -> list[str]:
        now = time.monotonic()
        if self._total_rows:
            metrics = [f"{min(self._ended_count, self._total_rows):,}/{self._total_rows:,} rows"]
        else:
            metrics = [pluralize(self._ended_count, "row")]
        if self._failed_count:
            metrics.append(f"{self._failed_count:,} failed")
        if self.call_count:
            metrics += [pluralize(self.call_count, "call"), format_total_cost(self.known_cost, self.unpriced_calls)]
        if (remaining_seconds := self._estimate_remaining_seconds(now)) >= 1:
            metrics.append(f"{format_duration(remaining_seconds)} left")
        if now < self._retry_notice_expiry:
            metrics.append(self._retry_notice)
        return metrics

    def _estimate_remaining_seconds(self, now: float) -> float:
        """Return 0 if no run has ended since the oldest sample."""
        oldest_sample, ended_count = self._samples[0], self._ended_count
        if not oldest_sample.ended_count < ended_count < self._total_rows:
            return 0
        seconds_per_run = (self._last_end_time - oldest_sample.time) / (ended_count - oldest_sample.ended_count)
        return seconds_per_run * (self._total_rows - ended_count) - (now - self._last_end_time)


@contextmanager
def track_progress(engine: Engine, total_rows: int, title: str = "") -> Iterator[ProgressTracker]:
    """Show the progress of `engine` through `total_rows` runs: live on a terminal, and otherwise as log lines."""
    tracker = ProgressTracker(total_rows, title)
    with show_live_status(tracker.render_status) as is_live, ExitStack() as stack:
        unsubscribe = engine.subscribe(tracker.handle_event, "run_ended", "call_started", "call_ended", "retry")
        stack.callback(unsubscribe)
        if not is_live:
            stop_event = threading.Event()
            log_thread = threading.Thread(target=tracker.log_periodically, args=(stop_event,), daemon=True)
            log_thread.start()
            stack.callback(log_thread.join)
            stack.callback(stop_event.set)
        yield tracker
