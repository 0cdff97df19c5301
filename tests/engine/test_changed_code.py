"""Resuming and forking runs that were started under another version of the code."""

import pytest
from pydantic import create_model

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import Done, Ticket, build_chain, double, echo_prompt, get_ticket_number, raises_code


def build_graph(*, prompt="Write", fields=None, review_name="review", first_nodes=(), converter=None, renamed=None):
    """Return a version of one graph. The default arguments give the original version."""
    draft_type = create_model("Draft", text=(str, ...), **(fields or {}))
    write = gw.llm(draft_type, lambda: prompt, name="write", reads=[])
    review = gw.review(draft_type, name=review_name)
    converters = {draft_type: converter} if converter else {}
    graph = gw.Graph("deployed", input=Ticket, output=draft_type, convert=converters, renamed=renamed or {})
    graph.chain(gw.START, *first_nodes, write, review)
    graph.branch(review, accept=gw.END, reject=gw.DEAD_LETTER)
    return graph


@pytest.fixture
def resume_with(db):
    """A function that resumes, with the graph passed to it, a run whose review was accepted under the original."""
    model = ScriptedModel(echo_prompt)
    with gw.Engine(db, models=model) as engine:
        engine.run(build_graph(), Ticket(n=1), id="a")
        engine.accept(engine.reviews()[0])

    def resume(graph):
        with gw.Engine(db, models=model, graphs=[graph]) as engine:
            run = engine.resume("a")
        assert len(model.requests) == 1
        return run

    return resume


@pytest.mark.parametrize("change", [{"prompt": "Reworded"}, {"fields": {"tone": (str, "plain")}}])
def test_run_resumes_after_prompt_change_or_new_optional_field(resume_with, change):
    run = resume_with(build_graph(**change))
    assert (run.status, run.output.text) == ("done", "Write")


def test_new_required_field_pauses_run_until_converter_is_provided(resume_with):
    fields = {"tone": (str, ...)}
    run = resume_with(build_graph(fields=fields))
    assert (run.status, run.reason_code) == ("paused", "code_changed")
    assert "+ field Draft.tone: str" in run.reason
    run = resume_with(build_graph(fields=fields, converter=lambda data: data | {"tone": "plain"}))
    assert (run.status, run.reason_code, run.output.tone) == ("done", None, "plain")


def test_renamed_node_pauses_run_until_rename_is_declared(resume_with):
    run = resume_with(build_graph(review_name="approve"))
    assert (run.status, run.reason_code) == ("paused", "code_changed")
    assert "- gate review" in run.reason
    assert "+ gate approve" in run.reason
    assert resume_with(build_graph(review_name="approve", renamed={"review": "approve"})).status == "done"


def test_new_step_before_recorded_step_pauses_run_until_code_is_reverted(resume_with):
    calls = []
    new_node = gw.node(lambda: calls.append("new_node"), name="new_node", reads=[], returns=type(None))
    run = resume_with(build_graph(first_nodes=[new_node]))
    assert (run.status, run.reason_code) == ("paused", "code_changed")
    assert "new_node" in run.reason.splitlines()[0]
    assert calls == []
    assert resume_with(build_graph()).status == "done"


def test_resume_without_importable_graph_pauses_run(db):
    with gw.Engine(db) as engine:
        engine.submit(build_chain(double), Ticket(n=1))
    with gw.Engine(db) as engine:
        [run] = engine.resume()
    assert (run.status, run.reason_code) == ("paused", "graph_not_loadable")


def test_fork_reuses_earlier_steps_without_changing_source_run(db):
    @gw.node
    def first(ticket: Ticket, context: gw.Context) -> Done:
        return Done(n=context.resources.pop())

    @gw.node
    def second(result: Done, context: gw.Context) -> Done:
        return Done(n=result.n + context.resources.pop())

    with gw.Engine(db, resources=[300, 20, 1]) as engine:
        run = engine.run(build_chain(first, second, output=Done), Ticket(n=1))
        assert engine.fork(run, "second").output.n == 301
        assert engine.get(run).output.n == 21


def test_fork_at_unknown_step_lists_existing_steps(engine):
    run = engine.run(build_chain(double.named("first"), double.named("second")), Ticket(n=1))
    with raises_code(gw.NotFound, "step_not_found", match="first, second"):
        engine.fork(run, "third")


def test_fork_repeats_effect_only_with_repeat_effects(engine):
    sent_rows = []

    @gw.effect
    def send(ticket: Ticket) -> None:
        sent_rows.append(ticket.n)

    run = engine.run(build_chain(send, id=get_ticket_number), Ticket(n=1))
    with raises_code(gw.Refused, "fork_repeats_effect", match="repeat_effects"):
        engine.fork(run)
    assert engine.fork(run, repeat_effects=True).status == "done"
    assert sent_rows == [1, 1]
