"""Execution of an evaluation's batches under one budget, separately from production runs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

from gatewright.engine.batch.batch import Batch
from gatewright.engine.engine import Engine
from gatewright.engine.results import Run
from gatewright.errors import UsageError
from gatewright.evals.engine_access import get_nodes_by_label
from gatewright.evals.trials import Trial, load_trial
from gatewright.files import ReadOptions
from gatewright.graph.graph import Graph
from gatewright.types import EVALUATION_PREFIX, UNFINISHED_STATUSES, Budget

MAX_REPEATS = 1000
_CONTAINER_KINDS = ("graph", "each", "parallel")

type BatchFollower = Callable[[Batch[Any], str], Iterable[Run[Any]]]


class TrialOptions(TypedDict, total=False):
    """The keyword options that `evaluate`, `ladder` and `calibrate` share.

    Attributes:
        repeats: The number of runs of each case, from 1 to 1,000. Each run makes its own model calls.
        concurrency: The maximum number of concurrent runs.
        budget: The budget of the whole evaluation, including its scorers.
        run_budget: The budget of each run.
        keep: Accepted as for any batch, and ignored: an evaluation always runs the current code.
        again: Accepted and ignored, like `keep`.
        fresh: Whether to send every request again, without reusing recorded replies.
        read: The options for reading the file of cases.
        follow: A function that takes each batch and its title and yields the batch's runs, such as to show progress.
    """

    repeats: int
    concurrency: int
    budget: Budget | None
    run_budget: Budget | None
    keep: bool
    again: bool
    fresh: bool
    read: ReadOptions | None
    follow: BatchFollower


class EvaluationRunner:
    """Runs the batches of one evaluation under one budget.

    Attributes:
        repeats: The number of runs of each case.
        unfinished_reason: Why the first unfinished run could not finish, or None if every run has finished.
    """

    def __init__(self, engine: Engine, options: TrialOptions) -> None:
        option_names = TrialOptions.__annotations__.keys()
        if unknown_names := options.keys() - option_names:
            raise TypeError(f"Unknown option {min(unknown_names)!r}. The options are {', '.join(option_names)}.")
        self.repeats = options.get("repeats", 1)
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise UsageError(
                f"repeats must be from 1 to {MAX_REPEATS:,}, got {self.repeats!r}.", code="invalid_repeats"
            )
        self.unfinished_reason: str | None = None
        self._engine = engine
        self._model_names: dict[str, None] = {}
        self._follow: BatchFollower = options.get("follow", lambda batch, _title: batch)
        self._remaining_budget = options.get("budget")
        self._is_fresh = bool(options.get("fresh"))
        self._batch_options: dict[str, Any] = {
            name: value for name, value in options.items() if name in ("concurrency", "run_budget")
        }
        self._last_earlier_call_id = engine.operations.runs.get_last_call_id()

    @property
    def model_names(self) -> list[str]:
        """The models that the runs have called so far, in order of first use."""
        return list(self._model_names)

    def run_repeats(self, graph: Graph[Any, Any], inputs: Sequence[Any]) -> list[list[Trial]]:
        """Run `graph` on each input `repeats` times, and return the trials of each input.

        Equal rows of a batch are separate runs, so a later evaluation with more repeats reuses the earlier repeats.
        """
        trials = self.run_once(graph, list(inputs) * self.repeats)
        return [trials[index :: len(inputs)] for index in range(len(inputs))]

    def run_once(self, graph: Graph[Any, Any], inputs: Sequence[Any]) -> list[Trial]:
        """Run the current code of `graph` on each input, reusing only the replies to identical requests."""
        budget = self._remaining_budget
        was_interrupted = self._engine.operations.runs.cancel_outdated_runs(
            self._engine.graphs.compile_graph(graph), "Replaced by a later evaluation.", is_fresh=self._is_fresh
        )
        if was_interrupted and not self._is_fresh:
            # An interrupted evaluation first finishes its own batch, under that batch's budget.
            trials = self._run_batch(graph, inputs, budget, keep=True)
            # The outdated runs stay cancelled in that batch. The second batch runs their cases again.
            if not any(trial.run.status in UNFINISHED_STATUSES for trial in trials):
                trials = self._run_batch(graph, inputs, _subtract_usage(budget, trials), again=True)
        else:
            trials = self._run_batch(graph, inputs, budget, again=not self._is_fresh, fresh=self._is_fresh)
        unfinished_run = next((trial.run for trial in trials if not trial.is_finished), None)
        if unfinished_run is not None and self.unfinished_reason is None:
            self.unfinished_reason = unfinished_run.reason or f"A run is {unfinished_run.status}."
        self._remaining_budget = _subtract_usage(budget, trials)
        return trials

    def _run_batch(
        self, graph: Graph[Any, Any], inputs: Sequence[Any], budget: Budget | None, **reuse_options: bool
    ) -> list[Trial]:
        engine = self._engine
        title = graph.name.removeprefix(EVALUATION_PREFIX).partition("@")[0]
        options: dict[str, Any] = {**self._batch_options, **reuse_options, "budget": budget, "label": graph.name}
        batch = engine.stream(graph, inputs, **options)
        # The step of a container or a model node includes waits for a rate limit, which are not latency.
        timed_labels = {
            label
            for label, node in get_nodes_by_label(engine, graph).items()
            if node.kind not in _CONTAINER_KINDS and not node.role
        }
        try:
            trials = [
                load_trial(engine, run, timed_labels=timed_labels, last_earlier_call_id=self._last_earlier_call_id)
                for run in self._follow(batch, title)
            ]
        finally:
            # The report lists these failures, and no production work depends on them.
            if dead_letters := engine.dead_letters(graph=graph.name):
                engine.dismiss([dead_letter.id for dead_letter in dead_letters])
        self._model_names.update(dict.fromkeys(call.model for trial in trials for call in trial.calls))
        return trials


def _subtract_usage(budget: Budget | None, trials: Sequence[Trial]) -> Budget | None:
    """Return what remains of `budget` after `trials`.

    A reused reply counts as its original call, so that repeating an evaluation does not extend its budget.
    """
    if budget is None:
        return None
    call_count = sum(max(len(trial.calls), trial.budget_charge.calls) for trial in trials)
    token_count = sum(max(trial.token_count, trial.budget_charge.tokens) for trial in trials)
    cost = sum(max(trial.known_cost, trial.budget_charge.cost) for trial in trials)
    return Budget(
        calls=None if budget.calls is None else max(budget.calls - call_count, 0),
        tokens=None if budget.tokens is None else max(budget.tokens - token_count, 0),
        cost=None if budget.cost is None else max(budget.cost - cost, 0),
    )
