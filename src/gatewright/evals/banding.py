"""The gate that applies calibrated thresholds to the score of another gate."""

import inspect

from gatewright.errors import UsageError
from gatewright.evals.statistics.thresholds import classify_score
from gatewright.graph.nodes.base import BaseNode
from gatewright.graph.nodes.panel import Panel, panel
from gatewright.graph.source_location import SourceLocation
from gatewright.graph.verdicts import Accept, Reject, Unsure, Verdict


def banded(gate: BaseNode, *, accept_above: float | None, reject_below: float | None, name: str | None = None) -> Panel:
    """Return a gate that runs `gate` and decides by its score alone.

    The outcome is `unsure` if the score is between the thresholds, equals a threshold, or is missing.

    Args:
        gate: A gate or a panel whose verdicts have a score.
        accept_above: Scores above this value are accepted. None accepts nothing.
        reject_below: Scores below this value are rejected. None rejects nothing.
        name: The name of the new gate. Defaults to `banded_<name of gate>`.

    Returns:
        A gate with the outcomes `accept`, `reject` and `unsure`.

    Raises:
        UsageError: `gate` is not a gate, or `reject_below` is greater than `accept_above`.
    """
    if getattr(gate, "kind", None) != "gate":
        raise UsageError(f"gate must be a gate, got {gate!r}.")
    if accept_above is not None and reject_below is not None and reject_below > accept_above:
        raise UsageError(
            f"reject_below={reject_below} is greater than accept_above={accept_above}.",
            code="inverted_thresholds",
            hint="Swap the two values.",
        )

    def decide(verdicts: list[Verdict]) -> Accept | Reject | Unsure:
        verdict = gate.decide.fn(verdicts) if isinstance(gate, Panel) else verdicts[0]
        score = verdict.score
        outcome = classify_score(score, accept_above, reject_below)
        # These reasons can reach the prompt of a retry, so rewording them changes request hashes.
        if outcome == "accept":
            return Accept(verdict.reason if isinstance(verdict, Accept) else f"Its score is {score:g}.", score=score)
        explanation = "It has no score." if score is None else f"Its score, {score:g}, is too low to accept."
        verdict_type = Reject if outcome == "reject" else Unsure
        return verdict_type(f"{explanation} {verdict.reason}".strip(), score=score)

    members = gate.members if isinstance(gate, Panel) else (gate,)
    banded_gate = panel(*members, decide=decide, name=name or f"banded_{gate.name}")
    # The thresholds are written in the caller's file, so an edit of that file must count as a change of code.
    frame = inspect.currentframe()
    if frame and frame.f_back:
        banded_gate.source = SourceLocation(frame.f_back.f_code.co_filename, frame.f_back.f_lineno)
    return banded_gate
