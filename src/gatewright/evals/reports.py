"""The reports of `evaluate`, `ladder` and `calibrate`.

Reports are stored as JSON, so each field name is a stored key, and a new field needs a default.
"""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel

from gatewright.evals.statistics.rates import PairedDifference, Rate
from gatewright.evals.statistics.thresholds import Thresholds

_KEYS_OMITTED_FROM_RUNGS = ("id", "kind", "file", "models", "cases", "repeats", "unfinished", "target", "confusion")


class UsageSummary(BaseModel):
    """The usage of the finished runs. A reused reply counts as its original call. Costs are in US dollars.

    Attributes:
        calls: The total number of model calls.
        reused_replies: How many of `calls` reused the reply to an identical request of an earlier evaluation.
        calls_min: The minimum number of calls in a run.
        calls_mean: The mean number of calls per run.
        calls_max: The maximum number of calls in a run.
        tokens_mean: The mean number of input and output tokens per run.
        cost: The total cost, or None if the price of any call is unknown.
        cost_mean: The mean cost per run, or None if the price of any call is unknown.
        known_cost: The total cost of the calls whose price is known.
        unpriced_calls: The number of calls whose price is unknown.
        latency_median: The median latency of a run in seconds, excluding time spent in queues.
        latency_p95: The 95th percentile of that latency.
    """

    calls: int = 0
    reused_replies: int = 0
    calls_min: int = 0
    calls_mean: float = 0
    calls_max: int = 0
    tokens_mean: float = 0
    cost: float | None = 0
    cost_mean: float | None = 0
    known_cost: float = 0
    unpriced_calls: int = 0
    latency_median: float = 0
    latency_p95: float = 0


class BaseReport(BaseModel):
    """The fields and methods that every report has.

    Attributes:
        id: The id of the report in the store. None if it is unfinished or the engine has no persistent store.
        name: The name of the graph or the gate.
        file: The name of the file of cases.
        models: The models that the runs called.
        cases: The number of rows in the file.
        repeats: The number of runs of each case.
        unfinished: Why some runs are paused, or None. Repeating the same call resumes them.
        errors: The number of runs that failed, had an invalid row, or caused an error in a scorer.
    """

    id: int | None = None
    name: str
    file: str
    models: list[str]
    cases: int
    repeats: int
    unfinished: str | None
    errors: int

    def to_json(self) -> dict[str, Any]:
        """Return the figures of the report as plain data, without the result of each run. `--json` prints this."""
        return _flatten_report(self.model_dump(mode="json"))

    def rows(self) -> list[dict[str, Any]]:
        """Return a dict for each run. The rows of a ladder also have the key `rung`."""
        fields = self.model_dump(mode="json")
        if "rungs" in fields:
            return [{"rung": rung["name"]} | row for rung in fields["rungs"] for row in rung["results"]]
        return list(fields["results"])


class CaseResult(BaseModel):
    """The result of one run of one case.

    Attributes:
        case: The position of the case among the rows, starting at 1.
        line: The line of the case in the file.
        repeat: The number of the repeat, starting at 1.
        outcome: Whether the run passed, failed or could not be scored.
        kind: The category of the failure, or of the reason that the run is unscored.
        reason: Why the run did not pass.
        input: An excerpt of the input.
        output: An excerpt of the output.
        run: The reference of the run, or None if the row is invalid.
    """

    case: int
    line: int
    repeat: int
    outcome: Literal["pass", "fail", "unscored"]
    kind: str = ""
    reason: str = ""
    input: str
    output: str = ""
    run: str | None = None


class ConfusionMatrix(BaseModel):
    """How often each expected label got each actual label.

    Attributes:
        of: The name of the router, the gate or the output field.
        counts: The number of runs, as `counts[expected][actual]`.
    """

    of: str
    counts: dict[str, dict[str, int]]


class Evaluation(BaseReport):
    """The report of `evaluate`. It also has the attributes of `BaseReport`.

    Attributes:
        kind: Always `"eval"`.
        n: The number of runs: `cases * repeats`, or `passed + failed + unscored`.
        passed: The number of runs that passed every scorer.
        failed: The number of runs that failed.
        unscored: The number of runs that could not be scored.
        scored: The denominator of `pass_rate`: `passed + failed`.
        pass_rate: The fraction of the scored runs that passed, or None if no run was scored.
        low: The lower bound of the 95% confidence interval of `pass_rate`.
        high: The upper bound of that interval.
        target: The required pass rate, if one was set.
        meets_target: Whether `passed / n` reaches `target`, so unscored runs count as not passed.
        unsteady: The number of cases that passed in some repeats and failed in others.
        scorers: The pass rate of each scorer, by name.
        failures: The number of failed runs of each kind.
        unscored_by: The number of unscored runs of each kind.
        confusion: A matrix for each router, gate and output field that has expected labels.
        stood_in: A description of what replaced each effect and review, by node name.
        usage: The calls, cost and latency of the graph, without those of its scorers.
        results: The result of each run.
    """

    kind: Literal["eval"] = "eval"
    n: int
    passed: int
    failed: int
    unscored: int
    scored: int
    pass_rate: float | None
    low: float
    high: float
    target: float | None
    meets_target: bool | None
    unsteady: int
    scorers: dict[str, Rate]
    failures: dict[str, int]
    unscored_by: dict[str, int]
    confusion: list[ConfusionMatrix]
    stood_in: dict[str, str]
    usage: UsageSummary
    results: list[CaseResult]


class Rung(Evaluation):
    """The evaluation of one rung of a ladder. It also has the attributes of `Evaluation`.

    Attributes:
        difference: The pass rate of this rung minus that of the rung below, or None if there is nothing to compare.
        refuses_early: Whether the graph can refuse before its first model call.
        unchanged: Of the runs that reflected on a draft, the fraction that returned the draft unchanged.
    """

    difference: PairedDifference | None
    refuses_early: bool
    unchanged: Rate | None


class Ladder(BaseReport):
    """The report of `ladder`. It also has the attributes of `BaseReport`.

    Attributes:
        kind: Always `"ladder"`.
        target: The required pass rate.
        rungs: The evaluation of each rung, lowest first.
        choice: The name of the lowest rung that meets `target`, or None.
        too_small: Whether the confidence intervals are consistent with a different choice.
        cases_needed: An estimate of the number of cases that would make the choice certain at the observed rates.
    """

    kind: Literal["ladder"] = "ladder"
    target: float
    rungs: list[Rung]
    choice: str | None
    too_small: bool
    cases_needed: int | None


class CalibrationResult(BaseModel):
    """The verdict of a gate on one labelled row.

    Attributes:
        case: The position of the row among the rows, starting at 1.
        line: The line of the row in the file.
        repeat: The number of the repeat, starting at 1.
        label: Whether the gate should accept the row, or None if the label is invalid.
        outcome: The outcome of the gate, or None if the run is unscored.
        score: The score of the verdict, if it has a finite score.
        reason: The reason of the verdict, or why the run is unscored.
        value: An excerpt of the values that the gate read.
        run: The reference of the run, or None if the row is invalid.
    """

    case: int
    line: int
    repeat: int
    label: bool | None
    outcome: str | None = None
    score: float | None = None
    reason: str
    value: str
    run: str | None = None


class Calibration(BaseReport):
    """The report of `calibrate`. It also has the attributes of `BaseReport`.

    Attributes:
        kind: Always `"calibration"`.
        n: The number of runs: `cases * repeats`.
        unscored: The number of runs with no usable label, value or verdict.
        false_pass: Of the items to reject, the fraction that the gate accepted.
        false_reject: Of the items to accept, the fraction that the gate rejected.
        unsure: The fraction of the verdicts that are `unsure`.
        agreement: The fraction of the items that got the same outcome in every repeat, or None without repeats.
        thresholds: The thresholds on the score, if `max_false_pass` was set and every run has finished.
        worst: Up to ten false passes, then up to ten false rejects, the most confident first.
        usage: The calls, cost and latency of the gate.
        results: The verdict of each run.
    """

    kind: Literal["calibration"] = "calibration"
    n: int
    unscored: int
    false_pass: Rate
    false_reject: Rate
    unsure: Rate
    agreement: Rate | None
    thresholds: Thresholds | None
    worst: list[CalibrationResult]
    usage: UsageSummary
    results: list[CalibrationResult]


type Report = Evaluation | Ladder | Calibration


def group_passes_by_case(results: Sequence[CaseResult]) -> list[list[bool]]:
    """Return, for each case, whether each of its scored runs passed."""
    passes_by_case: dict[int, list[bool]] = {result.case: [] for result in results}
    for result in results:
        if result.outcome != "unscored":
            passes_by_case[result.case].append(result.outcome == "pass")
    return list(passes_by_case.values())


def _flatten_report(fields: dict[str, Any]) -> dict[str, Any]:
    """Return `fields` without `results`, and with the keys of `usage` at the top level."""
    flat_fields = {key: value for key, value in fields.items() if key not in ("results", "usage")}
    flat_fields.update(fields.get("usage", {}))
    if "rungs" in fields:
        flat_fields["rungs"] = [
            {key: value for key, value in _flatten_report(rung).items() if key not in _KEYS_OMITTED_FROM_RUNGS}
            for rung in fields["rungs"]
        ]
    return flat_fields
