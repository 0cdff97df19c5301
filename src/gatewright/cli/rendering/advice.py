"""Suggests the next commands to run, from the statuses and reason codes of a batch's runs."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from gatewright._text import pluralize
from gatewright.cli.rendering.formatting import format_command
from gatewright.engine.engine import Engine
from gatewright.engine.results import Run

REPEAT_COMMAND_INSTRUCTION = "run the same command again"
_BAD_ROW_REASON_CODES = ("invalid_input", "id_function_error", "id_conflict", "run_pruned")
_BUDGET_FLAGS_BY_REASON_CODE = {
    "batch_calls_budget_exhausted": "--max-calls",
    "batch_tokens_budget_exhausted": "--max-tokens",
    "batch_cost_budget_exhausted": "--max-cost",
    "run_calls_budget_exhausted": "--max-run-calls",
    "run_tokens_budget_exhausted": "--max-run-tokens",
    "run_cost_budget_exhausted": "--max-run-cost",
}
_PAUSE_CODES_WITH_ADVICE = (*_BUDGET_FLAGS_BY_REASON_CODE, "code_changed", "model_blocked")


def is_bad_row(run: Run[Any]) -> bool:
    """Return whether `run` represents a row that could not be run. The store has no record of such a run."""
    return run.status == "failed" and run.reason_code in _BAD_ROW_REASON_CODES


class BatchAdvice:
    """Call `add_run` for each run of a batch, and then `iterate_lines`.

    Args:
        engine: The engine that executes the batch.
        db: The value of `--db`, which each suggested command repeats.
        resume_instruction: How to continue the batch, if `gatewright resume` would not do the same work.
        allows_corrections: Whether `--corrected` was passed.
    """

    def __init__(
        self, engine: Engine, db: str | None, *, resume_instruction: str | None = None, allows_corrections: bool = False
    ) -> None:
        self.pruned_count = 0
        self._engine = engine
        self._db = db
        self._resume_instruction = resume_instruction
        self._allows_corrections = allows_corrections
        self._duplicate_count = 0
        self._bad_row_counts: Counter[str | None] = Counter()
        self._paused_runs_by_code: dict[str | None, Run[Any]] = {}
        """The first paused run of each reason code. The codes with no specific advice share the key None."""
        self._last_run: Run[Any] | None = None
        self._last_failed_run: Run[Any] | None = None

    def add_run(self, run: Run[Any]) -> None:
        if is_bad_row(run):
            if run.reason_code == "run_pruned":
                self.pruned_count += 1
            else:
                self._bad_row_counts[run.reason_code] += 1
            return
        if run.duplicate_of is not None:
            self._duplicate_count += 1
        if run.status == "paused":
            code = run.reason_code if run.reason_code in _PAUSE_CODES_WITH_ADVICE else None
            self._paused_runs_by_code.setdefault(code, run)
        elif self._is_pruned(run):
            self.pruned_count += 1
        else:
            self._last_run = run
            if run.status == "failed":
                self._last_failed_run = run

    def _is_pruned(self, run: Run[Any]) -> bool:
        # Only a run with a reason and no path can be pruned, so most runs need no query.
        may_be_pruned = bool(run.reason) and not run.path and run.status != "queued"
        return may_be_pruned and self._engine.input(run) is None

    def iterate_lines(self, status_counts: Counter[str], *, as_json: bool) -> Iterator[str]:
        if self._duplicate_count:
            yield f"Duplicates of an earlier row, which ran only once: {pluralize(self._duplicate_count, 'row')}."
        if self.pruned_count:
            yield f"Pruned, so there is no result and the work is not repeated: {pluralize(self.pruned_count, 'row')}."
        if status_counts["queued"]:
            yield f"Finished steps are saved. To continue: {self._format_resume()}"
        for run in self._paused_runs_by_code.values():
            yield f"Finished steps are saved. {self._format_pause_advice(run)}"
        if status_counts["running"]:
            yield "Another process is executing the running rows."
        if status_counts["waiting"]:
            yield f"To decide the open reviews: {format_command('review', self._db)}, and then {self._format_resume()}"
        yield from self._iterate_bad_row_advice()
        if self._last_failed_run:
            yield from self._iterate_failure_advice(self._last_failed_run)
        elif self._last_run and self._has_dead_letters(self._last_run.graph):
            yield f"To list the dead letters: {format_command('dead list', self._db)}"
        elif (
            self._last_run and not as_json and status_counts["done"] + status_counts["stopped"] == status_counts.total()
        ):
            yield f"To inspect a run: {format_command('runs show', self._db, self._last_run.id)}"

    def _has_dead_letters(self, graph_name: str) -> bool:
        return bool(self._engine.dead_letters(graph=graph_name, limit=1))

    def _format_resume(self, *arguments: str) -> str:
        if self._resume_instruction is None:
            return format_command("resume", self._db, *arguments)
        return f"{self._resume_instruction}, with {' '.join(arguments)}" if arguments else self._resume_instruction

    def _format_fork(self, run: Run[Any]) -> str:
        return format_command("runs fork", self._db, run.id, "--replace")

    def _format_pause_advice(self, run: Run[Any]) -> str:
        if flag := _BUDGET_FLAGS_BY_REASON_CODE.get(run.reason_code or ""):
            resume = self._format_resume(flag, "N")
            return f"To continue with a total budget of N: {resume}. To remove the budget, pass --no-budget."
        if run.reason_code == "code_changed":
            return (
                f"To continue after you restore the old code: {self._format_resume()}. "
                f"To restart a run with the new code: {self._format_fork(run)}"
            )
        advice = f"To continue after you fix the cause of the pause: {self._format_resume()}"
        if run.reason_code == "model_blocked":
            # `run` would refuse the rows that ended under the old model as stale. `resume` does not select those.
            advice += f". To continue with another model: {format_command('resume', self._db, '--model', 'MODEL')}"
        return advice

    def _iterate_bad_row_advice(self) -> Iterator[str]:
        if self._bad_row_counts["invalid_input"]:
            yield f"Correct the rows that cannot be read, and {self._resume_instruction or REPEAT_COMMAND_INSTRUCTION}."
        if failure_count := self._bad_row_counts["id_function_error"]:
            yield f"The graph's id function failed on {pluralize(failure_count, 'row')}. Check that function."
        if not self._bad_row_counts["id_conflict"]:
            return
        if self._allows_corrections:
            yield (
                "A changed row cannot replace a run that has started an effect, is running or was pruned, or whose id "
                "another row also has. Revert the row, remove it, or give it a new id if it is new work."
            )
        else:
            yield "If a row's id is in use, give new work a new id, or add --corrected to replace the earlier run."

    def _iterate_failure_advice(self, run: Run[Any]) -> Iterator[str]:
        if self._has_dead_letters(run.graph):
            yield f"To list the failures: {format_command('dead list', self._db)}"
            retry_command = format_command("dead redrive --all", self._db)
        else:
            retry_command = self._format_fork(run)
        yield f"`run` and `resume` do not retry failed runs. To retry with the current code: {retry_command}"
        if self._resume_instruction:
            yield f"Then {self._resume_instruction}, with --keep if the code has changed."
