"""The evaluator-optimizer pattern: write a draft, judge it, and revise it from the feedback."""

from typing import Any, Unpack

import gatewright as gw
from gatewright.patterns.common.types import PatternOptions, Step


def evaluator_optimizer[In, Out](
    name: str,
    *,
    write: Step,
    evaluate: Step,
    revise: Step | None = None,
    attempts: int = 3,
    input: type[In],
    output: type[Out],
    **options: Unpack[PatternOptions],
) -> gw.Graph[In, Out]:
    """Build a graph that revises a draft until `evaluate` accepts it.

    After `attempts` rejections the run is `stopped`, with the last draft as its output. A verdict other than
    `accept` or `reject` creates a dead letter.

    Args:
        name: The name of the graph.
        write: The step that writes the first draft.
        evaluate: A gate on `output`, usually a `gw.judge`.
        revise: The step that reads the last draft and its feedback as `gw.Rejected[output]`. Defaults to `write`.
        attempts: The maximum number of drafts.
        input: The input type of the graph.
        output: The type of a draft, and the output type of the graph.
        **options: Further arguments of `gw.Graph`.

    Returns:
        The graph.

    Raises:
        UsageError: `evaluate` is not a gate on `output`, or `revise` does not read `gw.Rejected[output]`.
    """
    subject = evaluate.signature.subject
    reviser = revise or write
    if evaluate.kind != "gate" or subject is None or subject.type != output:
        raise gw.UsageError(
            f"evaluate must be a gate on {output.__name__}, got {evaluate.name}.",
            code="invalid_gate",
            hint=f"Pass a gate such as gw.judge({output.__name__}, ...).",
        )
    if not any(
        param.contract is subject.as_rejected
        for node in reviser.iterate_descendants()
        for param in node.signature.reads
    ):
        # The first draft has no feedback, so a node that also writes it needs an optional parameter.
        annotation = f"gw.{subject.as_rejected.name} | None" if reviser is write else f"gw.{subject.as_rejected.name}"
        raise gw.UsageError(
            f"{reviser.name} does not read the feedback of {evaluate.name}.",
            code="feedback_not_read",
            hint=f"Add the parameter `rejection: {annotation}`.",
        )

    @gw.node(reads=[subject.as_rejected.type])
    def keep_last_draft(rejection: gw.Rejected[Any]) -> gw.Stop:
        return gw.Stop(f"Draft {attempts} of {attempts} was rejected: {rejection.reason}", output=rejection.value)

    graph: gw.Graph[In, Out] = gw.Graph(name, input=input, output=output, **options)
    graph.chain(gw.START, write, evaluate)
    targets: dict[str, Any] = {"accept": gw.END, "reject": gw.loop(reviser, attempts=attempts, then=keep_last_draft)}
    graph.branch(evaluate, {outcome: targets.get(outcome, gw.DEAD_LETTER) for outcome in evaluate.signature.outcomes})
    if reviser is not write:
        graph.chain(reviser, evaluate)
    graph.chain(keep_last_draft, gw.END)
    return graph
