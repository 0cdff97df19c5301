import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.patterns import evaluator_optimizer
from tests.patterns.factories import Query, run_graph


class Slogan(BaseModel):
    text: str


@gw.llm(Slogan)
def write(query: Query, rejection: gw.Rejected[Slogan] | None) -> str:
    return f"{rejection.value.text} / {rejection.reason}" if rejection else query


judge = gw.judge(Slogan, "It is short.", "It rhymes.", name="judge")
graph = evaluator_optimizer("slogans", write=write, evaluate=judge, attempts=2, input=Query, output=Slogan)


def test_revision_prompt_names_failed_criterion():
    verdicts = [judge.answer("All good, pass.", [True, False]), judge.answer("Fine.", True)]
    run = run_graph(graph, write=lambda request: Slogan(text=request.prompt), judge=verdicts)
    assert (run.status, run.output.text) == ("done", "hello / All good, pass. (Not met: It rhymes.)")


def test_run_stops_with_last_draft_after_max_attempts():
    drafts = [Slogan(text="first"), Slogan(text="second")]
    run = run_graph(graph, write=drafts, judge=[judge.answer("Dull.", False)] * 2)
    assert (run.status, run.output, run.calls) == ("stopped", drafts[1], graph.check().calls.max)
    assert "Dull." in run.reason


def test_reviser_that_ignores_feedback_is_rejected():
    write_once = gw.llm(Slogan, lambda query: query, name="write_once", reads=[Query])
    with pytest.raises(gw.UsageError, match="write_once") as exc_info:
        evaluator_optimizer("slogans", write=write_once, evaluate=judge, input=Query, output=Slogan)
    assert exc_info.value.code == "feedback_not_read"
    assert "gw.Rejected[Slogan] | None" in exc_info.value.hint
