"""A trial is one run of an evaluation with its usage. This module builds trials and sums their usage."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from typing import Any

from gatewright.engine.engine import Engine
from gatewright.engine.operations.run_records import Step
from gatewright.engine.results import Run
from gatewright.evals.engine_access import BudgetCharge, CompletedCall, load_run_usage
from gatewright.evals.reports import UsageSummary


@dataclass(frozen=True, slots=True)
class Trial:
    """A run, and the usage that it would have if it reused nothing: a reused reply counts as its original call.

    Attributes:
        run: The run.
        steps: The steps of the run. Only failures keep their `data`, because results can be large.
        calls: The completed model calls.
        latency_seconds: The time during which a call or a step was in progress.
        reused_reply_count: The number of replies that an earlier evaluation obtained.
        budget_charge: What the run was charged to its budgets.
    """

    run: Run[Any]
    steps: Sequence[Step] = ()
    calls: Sequence[CompletedCall] = ()
    latency_seconds: float = 0
    reused_reply_count: int = 0
    budget_charge: BudgetCharge = field(default_factory=BudgetCharge)

    @property
    def is_finished(self) -> bool:
        return self.run.status in ("done", "stopped", "failed")

    @property
    def failure_category(self) -> str:
        """The category of the failure that ended the run."""
        return next((step.outcome for step in reversed(self.steps) if step.kind == "failure"), "bug")

    @property
    def token_count(self) -> int:
        return sum(call.tokens for call in self.calls)

    @property
    def known_cost(self) -> float:
        """The cost of the calls whose price is known, in US dollars."""
        return sum(call.cost for call in self.calls if call.cost is not None)


def load_trial(engine: Engine, run: Run[Any], *, timed_labels: Collection[str], last_earlier_call_id: int) -> Trial:
    """Return `run` with its steps and usage.

    Args:
        engine: The engine that executed `run`.
        run: A run of an evaluation.
        timed_labels: The labels of the nodes whose steps count towards the latency, in addition to model calls.
        last_earlier_call_id: The id of the last call before this evaluation. Replies up to it count as reused.
    """
    if run.created is None:  # The input could not be stored, so the run has no history.
        return Trial(run)
    steps = [step if step.kind == "failure" else replace(step, data=None) for step in engine.steps(run)]
    calls, budget_charge = load_run_usage(engine, run.reference)
    intervals = [(call.started_at, call.ended_at) for call in calls]
    intervals += [(step.started, step.ended) for step in steps if step.node in timed_labels]
    reused_reply_count = sum(call.has_reply and (call.is_reused or call.id <= last_earlier_call_id) for call in calls)
    return Trial(run, steps, calls, _compute_union_length(intervals), reused_reply_count, budget_charge)


def summarize_usage(trials: Iterable[Trial]) -> UsageSummary:
    """Return the totals and the distribution of usage over the finished trials among `trials`."""
    finished_trials = [trial for trial in trials if trial.is_finished]
    if not finished_trials:
        return UsageSummary()
    call_counts = [len(trial.calls) for trial in finished_trials]
    latencies = sorted(trial.latency_seconds for trial in finished_trials)
    known_cost = sum(trial.known_cost for trial in finished_trials)
    unpriced_call_count = sum(call.cost is None for trial in finished_trials for call in trial.calls)
    return UsageSummary(
        calls=sum(call_counts),
        reused_replies=sum(trial.reused_reply_count for trial in finished_trials),
        calls_min=min(call_counts),
        calls_mean=fmean(call_counts),
        calls_max=max(call_counts),
        tokens_mean=fmean(trial.token_count for trial in finished_trials),
        cost=None if unpriced_call_count else known_cost,
        cost_mean=None if unpriced_call_count else known_cost / len(finished_trials),
        known_cost=known_cost,
        unpriced_calls=unpriced_call_count,
        latency_median=median(latencies),
        latency_p95=latencies[math.ceil(0.95 * len(latencies)) - 1],
    )


def _compute_union_length(intervals: Iterable[tuple[float, float]]) -> float:
    """Return the length of the union of `intervals`. The gaps are time spent in queues, pauses and restarts."""
    total_length, latest_end = 0.0, -math.inf
    for start, end in sorted(intervals):
        total_length += max(end - max(start, latest_end), 0)
        latest_end = max(latest_end, end)
    return total_length
