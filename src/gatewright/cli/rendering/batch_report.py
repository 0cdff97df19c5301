"""Prints each run of a batch as it ends, and then the summary of the batch."""

from collections import Counter, defaultdict
from typing import Any

from rich.text import Text

from gatewright._text import format_duration, pluralize, truncate_value
from gatewright.cli.rendering.advice import BatchAdvice, is_bad_row
from gatewright.cli.rendering.formatting import format_spend, format_status, get_status_style
from gatewright.cli.rendering.output import make_text, print_json, print_note, print_result
from gatewright.cli.rendering.progress import ProgressTracker
from gatewright.cli.rendering.run_views import print_abridged_run
from gatewright.engine.engine import Engine
from gatewright.engine.results import Run

MAX_DETAILED_RUNS = 20
"""A batch of at most this many rows prints the details of each run."""
_BAD_ROW = "bad row"
"""The status that is shown for a row that could not be run."""
_MAX_LISTED_BY_STATUS = {_BAD_ROW: 100, "failed": 10}
"""How many rows a larger batch lists, with one line each."""
_SUMMARY_ORDER = ("done", "stopped", "waiting", "paused", "failed", _BAD_ROW, "cancelled", "running", "queued")
_REASON_CODES_WITHOUT_ID = ("invalid_input", "id_function_error")
_MAX_DISTINCT_REASONS = 200
_MAX_SUMMARIZED_REASONS = 3
_MAX_REASON_LENGTH = 1000
_MAX_LISTED_REASON_LENGTH = 200


class BatchReport:
    """Call `add_run` for each run in row order, and then `print_summary`.

    Args:
        engine: The engine that executes the batch.
        row_count: The size of the batch.
        advice: Suggests the next commands at the end of the summary.
        as_json: Whether to print each run as JSON.
        verbose: Whether to print the details of each run in a batch of any size.
    """

    def __init__(
        self, engine: Engine, row_count: int, advice: BatchAdvice, *, as_json: bool, verbose: bool = False
    ) -> None:
        self.status_counts: Counter[str] = Counter()
        self._engine = engine
        self._row_count = row_count
        self._advice = advice
        self._as_json = as_json
        self._is_detailed = verbose or row_count <= MAX_DETAILED_RUNS
        self._reason_counts_by_status: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._call_count = 0
        self._known_cost = 0.0
        self._unpriced_calls = 0

    def add_run(self, run: Run[Any], row_location: str = "") -> None:
        """Count and print `run`. For a bad row, `row_location` is also prepended to `run.reason`."""
        status = _BAD_ROW if is_bad_row(run) else run.status
        # The file readers include the location in their errors. The engine does not know it.
        if status == _BAD_ROW and not (run.reason or "").startswith(row_location):
            run.reason = f"{row_location}: {run.reason}"
        self._count_run(run, status)
        self._advice.add_run(run)
        if self._as_json:
            has_no_id = status == _BAD_ROW and run.reason_code in _REASON_CODES_WITHOUT_ID
            print_json(run.to_json() | ({"id": None} if has_no_id else {}))
        else:
            self._print_run(run, status, row_location)

    def _count_run(self, run: Run[Any], status: str) -> None:
        self.status_counts[status] += 1
        self._call_count += run.calls
        self._known_cost += run.known_cost
        self._unpriced_calls += run.unpriced_calls
        if run.reason and status in ("stopped", "paused", "failed"):
            reason_counts, reason = self._reason_counts_by_status[status], run.reason[:_MAX_REASON_LENGTH]
            if len(reason_counts) < _MAX_DISTINCT_REASONS or reason in reason_counts:
                reason_counts[reason] += 1

    def _print_run(self, run: Run[Any], status: str, row_location: str) -> None:
        is_listed = self.status_counts[status] <= _MAX_LISTED_BY_STATUS.get(status, 0)
        if status == _BAD_ROW:
            if self._is_detailed or is_listed:
                print_result(format_status(status), "  ", run.reason, "\n" if self._is_detailed else "")
        elif self._is_detailed and status != "queued":
            print_abridged_run(run, self._engine.input(run), row_location)
        elif is_listed:
            reason = truncate_value(run.reason, _MAX_LISTED_REASON_LENGTH)
            print_result(format_status(status), f"  {row_location or run.id}: {reason}")

    def print_summary(self, progress: ProgressTracker) -> None:
        """Print the counts, the common reasons, the spend and the advice. Rows that never started count as queued."""
        status_counts = self.status_counts
        status_counts["queued"] += self._row_count - status_counts.total()
        lists_rows = not (self._as_json or self._is_detailed)
        if lists_rows and any(status_counts[status] for status in _MAX_LISTED_BY_STATUS):
            print_note()
        counts = [self._format_status_count(status) for status in _SUMMARY_ORDER if status_counts[status]]
        print_note(make_text(pluralize(self._row_count, "row"), "bold"), ": ", Text(", ").join(counts))
        if self._as_json or self._row_count > MAX_DETAILED_RUNS:
            self._print_common_reasons()
        print_note(f"{self._format_spend(progress)} · {format_duration(progress.elapsed_seconds)}", style="dim")
        if lists_rows and status_counts[_BAD_ROW] > _MAX_LISTED_BY_STATUS[_BAD_ROW]:
            print_note("To list all the bad rows, pass --verbose, --json or -o.")
        for line in self._advice.iterate_lines(status_counts, as_json=self._as_json):
            print_note(line)

    def _format_status_count(self, status: str) -> Text:
        count = self.status_counts[status]
        if status == _BAD_ROW:
            label = pluralize(count, _BAD_ROW)
        else:
            label = f"{count:,} {'not finished' if status == 'queued' else status}"
        return make_text(label, get_status_style(status))

    def _print_common_reasons(self) -> None:
        for status, reason_counts in self._reason_counts_by_status.items():
            # The reason for a pause includes its fix, so it is shown at length even if only one run has it.
            is_paused = status == "paused"
            max_length = _MAX_REASON_LENGTH if is_paused else _MAX_LISTED_REASON_LENGTH
            for reason, count in reason_counts.most_common(_MAX_SUMMARIZED_REASONS):
                if count > 1 or is_paused:
                    print_note("  ", format_status(status), f" ×{count:,}: ", truncate_value(reason, max_length))

    def _format_spend(self, progress: ProgressTracker) -> str:
        """Return the spend of the runs, preceded by the spend of this command if the two differ."""
        spend = format_spend(self._call_count, self._known_cost, self._unpriced_calls)
        if progress.call_count != self._call_count:
            command_spend = format_spend(progress.call_count, progress.known_cost, progress.unpriced_calls)
            spend = f"{command_spend} in this command; {spend} in total"
        return spend[0].upper() + spend[1:]
