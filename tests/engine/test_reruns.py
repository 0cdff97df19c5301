"""A rerun repeats an effect only with `repeat_effects`, and is never blocked for a row that had no effect."""

import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import (
    Answer,
    Ticket,
    answer,
    build_chain,
    build_tickets,
    echo_prompt,
    fetch_rows,
    get_ticket_number,
    raises_code,
)
from tests.engine.lineage_factories import prune_all, prune_matching


@pytest.fixture
def model():
    return ScriptedModel(echo_prompt)


@pytest.fixture
def engine(db, model):
    with gw.Engine(db, models=model) as engine:
        with engine.database.transaction() as connection:
            connection.execute("CREATE TABLE saved (n INTEGER)")
        yield engine


def build_graph(*, has_effect, has_review=False):
    @gw.effect(ungated=True)
    def save(ticket: Ticket, tx: gw.Tx) -> None:
        tx.execute("INSERT INTO saved VALUES (?)", (ticket.n,))

    graph = gw.Graph("saving", input=Ticket, output=Answer, id=get_ticket_number)
    last_target = save if has_effect else gw.END
    if has_review:
        review_answer = gw.review(Answer, name="review_answer")
        graph.chain(gw.START, answer, review_answer)
        graph.branch(review_answer, accept=last_target, reject=gw.DEAD_LETTER)
    else:
        graph.chain(gw.START, answer, last_target)
    if has_effect:
        graph.chain(save, gw.END)
    return graph


def build_graph_with_final_review(node):
    review_ticket = gw.review(Ticket, name="review_ticket")
    graph = gw.Graph("saving", input=Ticket, id=get_ticket_number)
    graph.chain(gw.START, node, review_ticket)
    graph.branch(review_ticket, accept=gw.END, reject=gw.END)
    return graph


def list_saved_numbers(engine):
    return [n for (n,) in fetch_rows(engine, "SELECT n FROM saved ORDER BY n")]


def test_rerun_after_an_effect_is_added_reuses_recorded_replies(engine, model):
    engine.run_many(build_graph(has_effect=False), build_tickets(2))
    graph = build_graph(has_effect=True)
    with pytest.raises(gw.StaleResults) as raised:
        engine.run_many(graph, build_tickets(3))
    assert (raised.value.code, raised.value.has_effects) == ("stale_results", True)
    assert [run.status for run in engine.run_many(graph, build_tickets(3), again=True)] == ["done"] * 3
    assert list_saved_numbers(engine) == [0, 1, 2]
    assert len(model.requests) == 3


def test_rows_that_had_an_effect_are_rerun_only_with_repeat_effects(engine, model):
    graph = build_graph(has_effect=True)
    engine.run_many(build_graph(has_effect=False), build_tickets(2))
    engine.run(graph, Ticket(n=0), again=True)

    # A batch skips the row that had the effect, and is refused if every row had it.
    batch = engine.stream(graph, build_tickets(2), again=True)
    assert [len(run.notes) for run in batch] == [1, 0]
    assert batch.withheld == 1
    assert list_saved_numbers(engine) == [0, 1]
    with raises_code(gw.Refused, "effect_would_repeat") as raised:
        engine.run_many(graph, build_tickets(2), again=True)
    assert "repeat_effects" in raised.value.hint

    engine.run_many(graph, build_tickets(2), again=True, repeat_effects=True)
    assert list_saved_numbers(engine) == [0, 0, 1, 1]
    assert len(model.requests) == 2


def test_fresh_single_run_is_refused_after_an_effect(engine):
    graph = build_graph(has_effect=True)
    engine.run(graph, Ticket(n=0))
    with raises_code(gw.Refused, "effect_would_repeat") as raised:
        engine.run(graph, Ticket(n=0), fresh=True)
    assert "repeat_effects" in raised.value.hint
    assert list_saved_numbers(engine) == [0]


def test_repeat_effects_requires_a_rerun_option():
    with (
        gw.Engine(None, models=ScriptedModel(echo_prompt)) as engine,
        raises_code(gw.UsageError, "repeat_effects_without_rerun"),
    ):
        engine.run_many(build_graph(has_effect=True), build_tickets(2), repeat_effects=True)


@pytest.mark.parametrize(("option", "text"), [("keep", ""), ("again", ""), ("corrected", "fixed")])
@pytest.mark.parametrize("is_pruned", [False, True])
def test_effect_of_a_fork_counts_for_its_original(engine, option, text, is_pruned):
    engine.run_many(build_graph(has_effect=False), build_tickets(1))
    graph = build_graph(has_effect=True)
    engine.check(graph)
    engine.fork("0")
    if is_pruned:
        assert prune_all(engine) == 2
    engine.run_many(graph, [Ticket(n=0, text=text), Ticket(n=1)], **{option: True})
    assert list_saved_numbers(engine) == [0, 1]


def test_effect_of_a_fork_counts_for_an_original_that_was_pruned_earlier(engine):
    engine.run_many(build_graph(has_effect=False), build_tickets(1))
    fork = engine.fork("0")
    assert prune_matching(engine, "id = '0'") == 1
    graph = build_graph(has_effect=True)
    engine.check(graph)
    engine.fork(fork)
    engine.run_many(graph, build_tickets(1))
    assert list_saved_numbers(engine) == [0]


@pytest.mark.parametrize("is_fork_first", [False, True])
def test_effect_added_while_a_run_and_its_fork_wait_runs_once(engine, is_fork_first):
    original = engine.run(build_graph(has_effect=False, has_review=True), Ticket(n=0))
    fork = engine.fork(original)
    engine.check(build_graph(has_effect=True, has_review=True))
    for review in engine.reviews():
        engine.accept(review)
    runs = [engine.resume(run) for run in ([fork, original] if is_fork_first else [original, fork])]
    assert [(run.status, run.reason_code) for run in runs] == [("done", None), ("cancelled", "cancelled")]
    assert list_saved_numbers(engine) == [0]


def test_fork_cannot_be_forked_after_its_original_has_had_an_effect(engine):
    original = engine.run(build_graph(has_effect=False, has_review=True), Ticket(n=0), id="original")
    fork = engine.cancel(engine.fork(original))
    engine.check(build_graph(has_effect=True, has_review=True))
    engine.accept(engine.reviews()[0])
    engine.resume()
    with raises_code(gw.Refused, "fork_effect_conflict") as raised:
        engine.fork(fork)
    assert original.id in raised.value.message.replace(fork.id, "")


@pytest.mark.parametrize("text", ["", "changed"])
def test_prune_frees_the_id_of_a_cancelled_run_that_had_no_effect(engine, text):
    graph = build_graph(has_effect=True, has_review=True)
    engine.cancel(engine.run(graph, Ticket(n=0)))
    assert prune_all(engine) == 1
    assert engine.runs() == []
    engine.run_many(graph, [Ticket(n=0, text=text)])
    engine.accept(engine.reviews()[0])
    engine.resume()
    assert list_saved_numbers(engine) == [0]


def test_prune_keeps_the_id_of_a_cancelled_run_that_had_an_effect(engine):
    graph = build_graph_with_final_review(build_graph(has_effect=True))
    engine.cancel(engine.run(graph, Ticket(n=0)))
    prune_all(engine)
    assert engine.run(graph, Ticket(n=0)).status == "cancelled"
    assert list_saved_numbers(engine) == [0]


def test_result_of_a_run_links_to_its_fork(engine):
    graph = build_chain(answer, output=Answer, id=get_ticket_number)
    fork = engine.fork(engine.run(graph, Ticket(n=0)))
    (run,) = engine.run_many(graph, build_tickets(1))
    assert run.linked == [fork.id]
    assert fork.id in run.notes[0]


def test_plain_node_that_becomes_an_effect_does_not_block_a_rerun(engine):
    saved_tickets = []

    def build_saving_graph(decorator):
        save = decorator(saved_tickets.append, name="save", reads=[Ticket], returns=type(None))
        return build_chain(save, id=get_ticket_number)

    engine.run_many(build_saving_graph(gw.node), build_tickets(1))
    saved_tickets.clear()
    engine.run_many(build_saving_graph(gw.effect), build_tickets(1), again=True)
    assert saved_tickets == build_tickets(1)


def test_effect_that_becomes_a_plain_node_while_its_run_waits_still_blocks_a_rerun(engine):
    def build_saving_graph(decorator):
        return build_graph_with_final_review(decorator(lambda: None, name="save", reads=[], returns=type(None)))

    engine.run(build_saving_graph(gw.effect), Ticket(n=0))
    engine.accept(engine.reviews()[0])
    assert engine.run(build_saving_graph(gw.node), Ticket(n=0)).status == "done"
    with raises_code(gw.Refused, "effect_would_repeat"):
        engine.run(build_saving_graph(gw.effect), Ticket(n=0), again=True)


def test_rerun_keeps_replies_and_decisions_when_an_id_function_is_added_with_the_effect(engine, model):
    review_answer = gw.review(Answer, name="review_answer")
    trial_graph = gw.Graph("saving", input=Ticket, output=Answer)
    trial_graph.chain(gw.START, answer, review_answer)
    trial_graph.branch(review_answer, accept=gw.END, reject=gw.DEAD_LETTER)
    engine.run_many(trial_graph, build_tickets(2))
    reviews_by_number = {review.source["n"]: review for review in engine.reviews()}
    engine.reject(reviews_by_number[0])
    engine.accept(reviews_by_number[1])
    engine.resume()
    runs = engine.run_many(build_graph(has_effect=True), build_tickets(2), again=True)
    assert [(run.id, run.status) for run in runs] == [("0", "stopped"), ("1", "done")]
    assert list_saved_numbers(engine) == [1]
    assert len(model.requests) == 2
