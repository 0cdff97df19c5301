"""Executes a batch with signal handling and a progress display."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from gatewright.cli.exit_status import SUCCESS, compute_exit_status
from gatewright.cli.rendering.batch_report import BatchReport
from gatewright.cli.rendering.progress import track_progress
from gatewright.cli.signals import interrupt_on_signal
from gatewright.engine.batch.batch import Batch
from gatewright.engine.engine import Engine
from gatewright.engine.results import Run


def execute_batch(
    engine: Engine, batch: Batch[Any], report: BatchReport, on_run: Callable[[Run[Any]], None] | None = None
) -> int:
    """Execute `batch`, print its runs and its summary through `report`, and return the exit status.

    If `on_run` is given, it receives each run in row order, and must add the run to `report` itself.
    """
    handle_run = on_run or report.add_run
    with (
        interrupt_on_signal(batch) as interrupt,
        track_progress(engine, batch.pending) as progress,
        closing(iter(batch)) as runs,  # type: ignore[type-var]  # The iterator is a generator.
    ):
        for run in runs:
            handle_run(run)
    if not batch.size:
        return SUCCESS
    report.print_summary(progress)
    if interrupt.exit_status and report.status_counts["queued"]:
        return interrupt.exit_status
    return compute_exit_status(status for status, count in report.status_counts.items() if count)


def iterate_with_progress[Out](engine: Engine, batch: Batch[Out], title: str) -> Iterator[Run[Out]]:
    """Yield the runs of `batch`, for the `follow` parameter of `evals` and `knowledge` functions.

    Raise `SignalInterrupt` at the end if a signal interrupted the batch.
    """
    with interrupt_on_signal(batch) as interrupt, track_progress(engine, batch.pending, title):
        yield from batch
    if interrupt.exit_status:
        raise interrupt
