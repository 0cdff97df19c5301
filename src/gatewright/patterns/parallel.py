"""The parallelization patterns: concurrent sections of one result, and a vote among several gates."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Unpack

import gatewright as gw
from gatewright.patterns.common.types import PatternOptions, Step


def sectioning[In, Out](
    name: str,
    *sections: Step,
    reducer: Callable[[Out, Out], Out],
    input: type[In],
    output: type[Out],
    **options: Unpack[PatternOptions],
) -> gw.Graph[In, Out]:
    """Build a graph that runs `sections` concurrently and combines their results.

    If a section stops, the run stops too, and its output combines the results of the other sections.

    Args:
        name: The name of the graph.
        *sections: Steps that each return an `output`.
        reducer: A pure function that combines two results. It is applied in the order of `sections`.
        input: The input type of the graph.
        output: The result type of each section, and the output type of the graph.
        **options: Further arguments of `gw.Graph`.

    Returns:
        The graph.

    Raises:
        UsageError: There are fewer than two sections.
    """
    if len(sections) < 2:
        raise gw.UsageError(
            f"sections must have at least 2 steps for the graph {name}, got {len(sections)}.", code="too_few_steps"
        )

    @gw.node(reads=[list[output], list[gw.Missed]], returns=output | gw.Stop)  # type: ignore[valid-type]
    def merge(results: list[Out], missed_branches: list[gw.Missed]) -> Out | gw.Stop:
        if missed_branches:
            reasons = "; ".join(f"{sections[branch.index].name}: {branch.reason}" for branch in missed_branches)
            return gw.Stop(f"A section is missing. {reasons}", output=reduce(reducer, results) if results else None)
        return reduce(reducer, results)

    graph: gw.Graph[In, Any] = gw.Graph(name, input=input, output=output, **options)
    graph.chain(gw.START, gw.parallel(*sections, name="sections"), merge, gw.END)
    return graph


def voting(name: str, *gates: Step, k: int) -> Step:
    """Build a gate that accepts if at least `k` of `gates` accept.

    Its score is the fraction of `gates` that accept. It is unsure if fewer than `k` accept and the unsure gates could
    bring the count to `k`. It has an `unsure` outcome only if one of `gates` has.

    Args:
        name: The name of the gate.
        *gates: The gates that vote.
        k: The number of votes needed to accept.

    Returns:
        The gate.

    Raises:
        UsageError: `k` is below 1 or above the number of gates.
    """
    if not 1 <= k <= len(gates):
        raise gw.UsageError(f"k must be from 1 to {len(gates)}, the number of gates in {name}, got {k!r}.")

    def count_votes(verdicts: list[gw.Verdict]) -> gw.Accept | gw.Reject:
        objections = [verdict.reason for verdict in verdicts if not isinstance(verdict, gw.Accept)]
        accept_count = len(verdicts) - len(objections)
        summary = f"{accept_count} of {len(verdicts)} accept, and it takes {k}."
        score = accept_count / len(verdicts)
        if accept_count >= k:
            return gw.Accept(summary, score=score)
        return gw.Reject(" ".join([summary, *objections]), score=score)

    def count_votes_with_unsure(verdicts: list[gw.Verdict]) -> gw.Accept | gw.Reject | gw.Unsure:
        result = count_votes(verdicts)
        max_accept_count = sum(not isinstance(verdict, gw.Reject) for verdict in verdicts)
        if isinstance(result, gw.Reject) and max_accept_count >= k:
            return gw.Unsure(result.reason, score=result.score)
        return result

    has_unsure_outcome = any("unsure" in gate.signature.outcomes for gate in gates)
    return gw.panel(*gates, decide=count_votes_with_unsure if has_unsure_outcome else count_votes, name=name)
