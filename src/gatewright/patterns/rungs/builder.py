"""Building the start of a rung: the empty graph, the first search, and the gate on its strength."""

import gatewright as gw
from gatewright.patterns.common.types import Step
from gatewright.patterns.retrieval.retriever import Retrieved, Retriever, validate_passage_count
from gatewright.patterns.rungs.contracts import Answer, Question
from gatewright.patterns.tool_loop import create_stop

Rung = gw.Graph[Question, Answer]


def create_rung(name: str, retriever: Retriever, *settings: object) -> Rung:
    """Return an empty graph whose version covers the corpus and `settings`, so that a change makes results stale."""
    return gw.Graph(name, input=Question, output=Answer, version=repr((retriever.fingerprint, *settings)))


def create_retrieve_node(retriever: Retriever, k: int) -> gw.Node[[Question], Retrieved]:
    validate_passage_count(k)

    @gw.node
    def retrieve(question: Question) -> Retrieved:
        return retriever.search(question.question, k)

    return retrieve


def add_gated_retrieval(rung: Rung, retriever: Retriever, *, k: int, weak_below: float, then: Step) -> None:
    """Start `rung` with a search. Refuse if its strength is below `weak_below`, and otherwise continue at `then`."""
    retrieve = create_retrieve_node(retriever, k)
    if not 0 <= weak_below <= 1:
        raise gw.UsageError(
            f"weak_below must be from 0 to 1, got {weak_below!r}.",
            hint="Pass the fraction of a question's terms that a passage must contain, or 0 to never refuse early.",
        )

    @gw.gate
    def strong_enough(search_result: Retrieved) -> gw.Accept | gw.Reject:
        strength = search_result.strength
        if strength >= weak_below:
            return gw.Accept(score=strength)
        return gw.Reject(f"retrieval is weak: its strength is {strength:.2f}, below {weak_below:g}.", score=strength)

    rung.chain(gw.START, retrieve, strong_enough)
    rung.branch(strong_enough, accept=then, reject=refuse_early)
    rung.chain(refuse_early, gw.END)


@gw.node
def refuse_early(rejection: gw.Rejected[Retrieved]) -> gw.Stop:
    return create_stop("refused", rejection.reason)
