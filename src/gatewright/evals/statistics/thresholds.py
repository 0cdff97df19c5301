"""The choice of two thresholds on a gate's score that bound its false pass and false reject rates."""

import math
from collections.abc import Sequence

from pydantic import BaseModel
lazy from scipy.special import bdtr

from gatewright.errors import UsageError
from gatewright.evals.statistics.rates import CONFIDENCE, Rate, compute_rate

_MIN_ERROR_LIMIT = 1e-9


class Thresholds(BaseModel):
    """Thresholds on a score, and their rates on the items from which they were chosen.

    Attributes:
        accept_above: Scores above this value are accepted. None, if there are too few labels, accepts nothing.
        reject_below: Scores below this value are rejected. None, if there are too few labels, rejects nothing.
        max_false_pass: The bound on the true false pass rate.
        max_false_reject: The bound on the true false reject rate.
        confidence: The confidence level of each bound.
        false_pass: Of the items to reject, the fraction that the thresholds accept.
        false_reject: Of the items to accept, the fraction that the thresholds reject.
        review: The fraction of all items that the thresholds leave undecided.
    """

    accept_above: float | None
    reject_below: float | None
    max_false_pass: float
    max_false_reject: float
    confidence: float = CONFIDENCE
    false_pass: Rate
    false_reject: Rate
    review: Rate

    def outcome(self, score: float | None) -> str:
        """Return the outcome that the thresholds assign to `score`.

        Args:
            score: The score of a verdict, or None if it has no score.

        Returns:
            `"accept"`, `"reject"` or `"unsure"`.
        """
        return classify_score(score, self.accept_above, self.reject_below)


def choose_thresholds(
    scored: Sequence[tuple[float | None, bool]], max_false_pass: float, max_false_reject: float | None = None
) -> Thresholds:
    """Return the thresholds that decide the most items while each bounds its error rate at 95% confidence.

    Args:
        scored: Independent pairs of a score and a label. The label is true if the item should be accepted.
        max_false_pass: The bound on the false pass rate, above 0 and below 1.
        max_false_reject: The bound on the false reject rate. Defaults to `max_false_pass`.

    Returns:
        The thresholds, and their rates on `scored`.

    Raises:
        UsageError: A bound is not above 0 and below 1.
    """
    max_false_reject = max_false_pass if max_false_reject is None else max_false_reject
    validate_error_limits(max_false_pass, max_false_reject)
    finite_pairs = [(score, label) for score, label in scored if score is not None and math.isfinite(score)]
    negative_scores = sorted((score for score, label in finite_pairs if not label), reverse=True)
    positive_scores = sorted(score for score, label in finite_pairs if label)
    accept_above = _choose_threshold(negative_scores, max_false_pass)
    reject_below = _choose_threshold(positive_scores, max_false_reject)
    if accept_above is not None and reject_below is not None and reject_below > accept_above:
        # Any single threshold between the two satisfies both bounds.
        accept_above = reject_below = (accept_above + reject_below) / 2
    outcomes = [(classify_score(score, accept_above, reject_below), label) for score, label in scored]
    return Thresholds(
        accept_above=accept_above,
        reject_below=reject_below,
        max_false_pass=max_false_pass,
        max_false_reject=max_false_reject,
        false_pass=compute_rate([outcome == "accept"] for outcome, label in outcomes if not label),
        false_reject=compute_rate([outcome == "reject"] for outcome, label in outcomes if label),
        review=compute_rate([outcome == "unsure"] for outcome, _ in outcomes),
    )


def classify_score(score: float | None, accept_above: float | None, reject_below: float | None) -> str:
    """Return `"accept"`, `"reject"` or `"unsure"`. Both comparisons are strict."""
    if score is None or not math.isfinite(score):
        return "unsure"
    if accept_above is not None and score > accept_above:
        return "accept"
    if reject_below is not None and score < reject_below:
        return "reject"
    return "unsure"


def validate_error_limits(max_false_pass: float | None, max_false_reject: float | None) -> None:
    if max_false_pass is None and max_false_reject is not None:
        raise UsageError(
            f"max_false_reject={max_false_reject:g} requires max_false_pass.", code="max_false_pass_required"
        )
    for name, limit in (("max_false_pass", max_false_pass), ("max_false_reject", max_false_reject)):
        if limit is not None and not _MIN_ERROR_LIMIT <= limit < 1:
            raise UsageError(
                f"{name} must be above 0 and below 1, such as 0.05, got {limit:g}.", code="invalid_error_limit"
            )


def compute_required_labels(error_limit: float) -> int:
    """Return the minimum number of items of one label that can show an error rate to be within `error_limit`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-error_limit))


def _choose_threshold(scores: Sequence[float], error_limit: float) -> float | None:
    """Return the threshold for the `scores` of one label, which are sorted with the most misleading score first."""
    # If more than `error_limit` of the population were beyond scores[k], a sample would have at most k items beyond
    # it with probability at most bdtr(k, n, error_limit). This holds for any distribution of scores, and it holds
    # with ties because the comparison with the threshold is strict.
    probabilities = bdtr(range(len(scores)), len(scores), error_limit)
    valid_threshold_count = int((probabilities <= 1 - CONFIDENCE).sum())
    return scores[valid_threshold_count - 1] if valid_threshold_count else None
