"""The input and the output of a scorer: a sample, which is one run of one case, and its score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gatewright.engine.operations.run_records import Step
from gatewright.evals.datasets.cases import WHOLE_OUTPUT, Case
from gatewright.evals.trials import Trial
from gatewright.step_path import StepPath


class Score(NamedTuple):
    """The decision of one scorer on one sample.

    Attributes:
        passed: Whether the sample passed, or None if the scorer cannot decide.
        kind: The category under which the report counts a sample that did not pass. Stored reports hold it.
        reason: Why the sample did not pass.
    """

    passed: bool | None
    kind: str = ""
    reason: str = ""


PASS = Score(True)


@dataclass
class Sample:
    """One run of one case.

    Attributes:
        case: The case.
        trial: The run and its usage.
        status: The status of the run, or `"waiting"` or `"held"` if the sandbox ended it at a review or an effect.
        steps: The steps of the run, up to and including that review or effect.
        scores: The score from each scorer that applies to the sample, by scorer name.
    """

    case: Case
    trial: Trial
    status: str
    steps: Sequence[Step]
    scores: dict[str, Score] = field(default_factory=dict)

    @property
    def output(self) -> Any:
        return self.trial.run.output if self.status in ("done", "stopped") else None

    @property
    def has_result(self) -> bool:
        """Whether there is an output to score. The draft of a stopped run counts only if the case expects the stop."""
        return self.status in ("done", self.case.expected_status) and self.output is not None

    @property
    def is_held(self) -> bool:
        """Whether the sandbox ended the run at a review or an effect."""
        return self.status in ("waiting", "held")

    @property
    def has_unexpected_failure(self) -> bool:
        return self.status == "failed" and self.case.expected_status != "failed"

    @property
    def has_expected_early_exit(self) -> bool:
        """Whether the run has no output and the case expects a status other than `done`."""
        return self.case.expected_status not in (None, "done") and self.output is None

    def get_field(self, name: str) -> Any:
        """Return a field of the output, or None. `WHOLE_OUTPUT` names an output that has no fields."""
        output = self.output
        default = getattr(output, "root", output) if name == WHOLE_OUTPUT else None
        return getattr(output, name, default)

    def get_outcome(self, node_name: str) -> str | None:
        """Return the last outcome of a router or a gate outside fan-outs, or None if the run did not reach it."""
        for step in reversed(self.steps):
            is_in_branch = bool(StepPath(step.place).branch)
            if step.kind == "step" and not is_in_branch and step.node.rpartition("/")[2] == node_name:
                return step.outcome
        return None

    def score_missing(self, description: str) -> Score:
        """Return the score of a run that ended before it produced `description`, such as `"output"`."""
        if not self.is_held:
            return Score(False, self.status, self.trial.run.reason or f"The run has no {description}.")
        last_step = self.steps[-1]
        reason = f"The run reached {last_step.node}. {last_step.data['reason']}"
        if self.status == "held":
            return Score(None, "needs an effect", reason)
        if self.case.expected_status == "waiting":
            return Score(None, "needs a person", reason)
        # A graph sends its hardest cases to review, so leaving them unscored would inflate the pass rate.
        return Score(False, "went to a person", reason)
