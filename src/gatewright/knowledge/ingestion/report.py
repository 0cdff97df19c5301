"""The report of a call to `Knowledge.ingest` or `Knowledge.add`."""

from dataclasses import dataclass, field

import gatewright as gw
from gatewright.knowledge.ingestion.graphs import Committed, Outcome


@dataclass
class Report:
    """The result of loading episodes or claims.

    Attributes:
        rows: The number of input rows.
        stored: The number of claims that this call stored.
        known: The number of claims that were already in the store.
        in_review: The number of claims that are waiting for a review.
        rejected: The number of rejected claims.
        calls: The number of model calls of the runs that this call advanced.
        cost: The cost of those runs in US dollars, or None if a call has no known price.
        known_cost: The cost of the calls that have a known price.
        unpriced_calls: The number of calls that have no known price.
        retracted: The ids of the input episodes that are retracted. Loading does not restore them.
        errors: A message for each invalid row, and for each run that is neither done nor waiting.
        runs: The runs that processed the rows.
    """

    rows: int = 0
    stored: int = 0
    known: int = 0
    in_review: int = 0
    rejected: int = 0
    calls: int = 0
    cost: float | None = 0.0
    known_cost: float = 0.0
    unpriced_calls: int = 0
    retracted: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    runs: list[gw.Run[Outcome]] = field(default_factory=list, repr=False)


def add_run_to_report(report: Report, engine: gw.Engine, run: gw.Run[Outcome], started_at: float) -> None:
    """Add the totals of `run` to `report`. Work that ended before `started_at` belongs to an earlier call."""
    report.runs.append(run)
    is_stored_run = run.created is not None
    for step in engine.steps(run) if is_stored_run else ():
        if step.outcome == "reject":
            report.rejected += 1
        elif step.outcome == Committed.__name__ and "commit_claim" in step.node:  # Also matches `commit_claims`.
            report.known += step.data["known"]
            if step.ended >= started_at:
                report.stored += step.data["stored"]
            else:
                report.known += step.data["stored"]

    if run.status == "waiting":
        report.in_review += len(engine.reviews(run=run))
    elif run.status != "done":
        report.errors.append(f"Run {run.id} is {run.status}: {run.reason}")

    if (run.updated or 0) >= started_at:
        report.calls += run.calls
        report.known_cost += run.known_cost
        report.unpriced_calls += run.unpriced_calls
        report.cost = None if report.cost is None or run.cost is None else report.cost + run.cost
