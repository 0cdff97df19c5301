"""Pausing a batch whose rows all fail, whatever the cause: a request that is always refused, or a bug in a node."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gatewright.clock import Clock
from gatewright.engine.execution.reasons import format_error_reason
from gatewright.engine.execution.run_group import MonitoredStep, RunGroup
from gatewright.engine.results import Run, build_run
from gatewright.graph.retry import StepFailed
from gatewright.store.group_commit import GroupCommitter
from gatewright.store.tables import reopening, runs
from gatewright.store.tables.reopening import RunFailure
from gatewright.types import OUTAGE_CATEGORIES

FAILURE_THRESHOLD = 25
"""This many consecutive failures, of rows or of one node's model calls, pause a batch."""
_POLL_INTERVAL_SECONDS = 0.02


@dataclass(slots=True)
class _FailureStreak:
    """Failures with no success between them."""

    run_keys: set[int] = field(default_factory=set)
    counted_failures: dict[object, RunFailure] = field(default_factory=dict)

    @property
    def is_at_threshold(self) -> bool:
        return len(self.counted_failures) >= FAILURE_THRESHOLD

    def is_passed_by(self, run: Run[Any]) -> bool:
        """Return whether `run` went through a node at which a counted failure happened, or none is counted."""
        nodes = {failure.node.partition("/")[0] for failure in self.counted_failures.values()}
        return not nodes or not nodes.isdisjoint(run.path)

    def add_failure(
        self, run_key: int, identity: object, failure: RunFailure, group: RunGroup, overlaps_success: bool
    ) -> None:
        """`overlaps_success` says whether other work succeeded while the failed work was under way."""
        self.run_keys.add(run_key)
        # Scattered bad rows end together when retries delay them, and at the end of a batch.
        may_be_delayed = failure.category in OUTAGE_CATEGORIES or not group.slots or group.slots.is_producer_done
        # A failure that recurs after a pause is not counted, so that each resume reaches further rows.
        if not (failure.was_reopened or (overlaps_success and may_be_delayed)):
            self.counted_failures[identity] = failure

    def format_reason(self, noun: str) -> str:
        failures = self.counted_failures.values()
        [(cause, _)] = Counter((failure.node, failure.category) for failure in failures).most_common(1)
        example = next(failure for failure in failures if (failure.node, failure.category) == cause)
        return (
            f"Consecutive {noun} failed with no success between them, so the fault may be common to all rows. "
            f"{example.node} failed ({example.category}): {example.reason}"
        )


class FaultMonitor:
    """Watches the runs of one batch. At the threshold it lets work in flight end, since that may yet succeed."""

    def __init__(self, committer: GroupCommitter, clock: Clock) -> None:
        self._committer = committer
        self._clock = clock
        self._active_run_count = self._run_success_count = 0
        self._run_streak = _FailureStreak()
        self._active_answer_counts: Counter[str] = Counter()
        self._answer_success_counts: Counter[str] = Counter()
        self._answer_streaks: defaultdict[str, _FailureStreak] = defaultdict(_FailureStreak)
        self._has_done_run = False
        self.pause_reason: str | None = None
        self._pause_code = ""

    @property
    def is_idle(self) -> bool:
        """Whether it has no state worth keeping."""
        return not (self._active_run_count or self._run_streak.run_keys or self._answer_streaks)

    async def execute_run(self, run_key: int, group: RunGroup, job: Callable[[], Awaitable[Run[Any]]]) -> Run[Any]:
        """Return the result of `job`. In a local batch, a failure is returned only once it is known to be the row's."""
        if self._run_streak.is_at_threshold:
            with _mark_blocked(group, run_key):
                while self._run_streak.is_at_threshold and self._active_run_count and not self.pause_reason:
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        self._propagate_pause(group)
        self._active_run_count += 1
        earlier_success_count = self._run_success_count
        try:
            run = await job()
            failure = await self._get_suspect_failure(run_key) if run.status == "failed" else None
        finally:
            self._active_run_count -= 1
        # A row that a filter stopped before the failing node says nothing about that node.
        is_stopped = run.status == "stopped" or bool(failure and failure.is_deliberate)
        if run.status in ("done", "waiting") or (is_stopped and self._run_streak.is_passed_by(run)):
            self._run_success_count += 1
            if self._run_streak.run_keys and not self.pause_reason:
                self._run_streak = _FailureStreak()
        streak, failure = self._run_streak, None if is_stopped else failure
        if failure:
            streak.add_failure(run_key, run_key, failure, group, self._run_success_count > earlier_success_count)
        if streak.is_at_threshold and not self._active_run_count:
            await self._pause_batch(group, streak.format_reason("rows"), "common_fault")
        if failure and group.slots:
            await self._wait_for_other_rows(run_key, group, streak, failure)
        self._propagate_pause(group)
        has_failed_step = run.status == "failed" or any(
            run_key in answer_streak.run_keys for answer_streak in self._answer_streaks.values()
        )
        if has_failed_step and group.token.status == "paused" and run.status in ("failed", "paused") and not is_stopped:
            await self._reopen_runs([run_key])
            # A worker may have reopened it too.
            return build_run(await self._committer.read(partial(runs.get_run, key=run_key)))
        return run

    def _propagate_pause(self, group: RunGroup) -> None:
        """On a worker each run has its own `group`, and another run may have paused the batch."""
        if self.pause_reason and not group.token.status:
            group.token.pause(self.pause_reason, code=self._pause_code, only_requests=True)

    async def _get_suspect_failure(self, run_key: int) -> RunFailure | None:
        """Return the failure of a failed run, unless it is already known to be the row's own."""
        failure = await self._committer.read(partial(reopening.get_failure, run_key=run_key))
        # After a pause, a second failure is final where other rows have shown that the graph can work.
        if failure and failure.was_reopened and failure.category != "blocked" and await self._find_done_run(run_key):
            return None
        return failure

    async def _find_done_run(self, run_key: int) -> bool:
        if not self._has_done_run:
            self._has_done_run = await self._committer.read(partial(runs.has_done_run, key=run_key))
        return self._has_done_run

    async def _wait_for_other_rows(
        self, run_key: int, group: RunGroup, streak: _FailureStreak, failure: RunFailure
    ) -> None:
        assert group.slots is not None
        group.slots.release_slot(run_key)
        try:
            with group.slots.mark_blocked(run_key):
                while self._run_streak is streak and not self.pause_reason and not group.token.is_interrupted:
                    if group.slots.is_stalled and not self._active_run_count:
                        # No row is left to try. Access that was refused to every row is no fault of the rows.
                        if failure.category == "blocked" and not await self._find_done_run(run_key):
                            await self._pause_batch(group, failure.reason, "model_blocked")
                        self._run_streak = _FailureStreak()
                        break
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        finally:
            group.slots.force_reacquire_slot(run_key)

    async def _pause_batch(self, group: RunGroup, reason: str, code: str) -> None:
        if self.pause_reason is None:
            self.pause_reason, self._pause_code = format_error_reason(reason), code
            group.token.pause(self.pause_reason, code=self._pause_code, only_requests=True)
            await self._reopen_runs(sorted(self._run_streak.run_keys))

    async def _reopen_runs(self, run_keys: Iterable[int]) -> None:
        if self.pause_reason is None:
            return
        committer = self._committer
        reopen = partial(
            reopening.reopen_run,
            database=committer.database,
            reason=self.pause_reason,
            reason_code=self._pause_code,
            now=self._clock.now(),
        )
        await asyncio.gather(*(committer.enqueue(partial(reopen, run_key=key), key) for key in run_keys))

    async def monitor_answer[T](self, group: RunGroup, step: MonitoredStep, answer: Awaitable[T]) -> T:
        """Return the result of `answer`, a model's answer to `step`. Raise `RunSuspended` at the threshold.

        This stops a fan-out, or a graph with an `on_failure` edge, long before its rows end.
        """
        node = step.node_label
        self._active_answer_counts[node] += 1
        earlier_success_count = self._answer_success_counts[node]
        try:
            result = await answer
        except StepFailed as error:
            failure = error
        else:
            self._answer_success_counts[node] += 1
            if not self.pause_reason:
                self._answer_streaks.pop(node, None)
            return result
        finally:
            self._active_answer_counts[node] -= 1
        # A refusal that the graph handles is one of its declared outcomes.
        if not (failure.category == "refused" and step.has_failure_handler):
            await self._check_answer_streak(
                group, step, failure, self._answer_success_counts[node] > earlier_success_count
            )
        raise failure

    async def _check_answer_streak(
        self, group: RunGroup, step: MonitoredStep, error: StepFailed, overlaps_success: bool
    ) -> None:
        node, run_key = step.node_label, step.run_key
        streak, failure = self._answer_streaks[node], RunFailure(node, error.category, error.reason, step.was_reopened)
        streak.add_failure(run_key, (run_key, step.step_path), failure, group, overlaps_success)
        if not streak.is_at_threshold:
            return
        with _mark_blocked(group, run_key):
            while self._answer_streaks.get(node) is streak and self._active_answer_counts[node]:
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        if self._answer_streaks.get(node) is streak:
            reason = streak.format_reason("model calls")
            await self._pause_batch(group, reason, "common_fault")
            await step.pause(self.pause_reason or reason, self._pause_code)


def _mark_blocked(group: RunGroup, run_key: int) -> AbstractContextManager[None]:
    return group.slots.mark_blocked(run_key) if group.slots else nullcontext()
