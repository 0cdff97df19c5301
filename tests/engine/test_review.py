"""Opening, deciding, expiring and withdrawing reviews."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import gatewright as gw
from gatewright.testing import FakeClock, ScriptedModel
from tests.engine.factories import Answer, Done, Item, Ticket, Total, answer, build_chain, build_fan_out, raises_code
from tests.helpers import wait_until


def build_review_graph(deadline=None, **options):
    """Return a graph that sends every item to a review, and returns the accepted value."""

    @gw.gate
    def escalate(item: Item) -> gw.Accept | gw.Unsure:
        return gw.Unsure(f"Is {item.n} right?")

    @gw.node
    def finish(item: gw.Accepted[Item]) -> Done:
        return Done(n=item.value.n)

    review = gw.review(Item, name="review", deadline=deadline)
    graph = gw.Graph("reviewed", input=Item, output=Done, **options)
    graph.chain(gw.START, escalate)
    graph.branch(escalate, accept=finish, unsure=review)
    graph.branch(review, accept=finish, default=gw.DEAD_LETTER)
    graph.chain(finish, gw.END)
    return graph


def test_each_branch_receives_its_own_decision_after_restart(db):
    graph = build_fan_out(build_review_graph())
    with gw.Engine(db) as engine:
        run = engine.run(graph, Ticket(n=3), id="a")
    assert (run.status, run.reason_code) == ("waiting", "review_pending")
    with gw.Engine(db, graphs=[graph]) as engine:
        first, second, third = sorted(engine.reviews(), key=lambda review: review.value["n"])
        assert (third.run, third.node, third.reason, third.source["n"]) == ("a", "work/review", "Is 2 right?", 3)
        engine.reject(third, "Too large")
        assert engine.resume("a").status == "waiting"
        engine.accept(second)
        engine.accept(first, edit={"n": 10})
        assert engine.resume("a").output == Total(done=[10, 1], missed=[2])
        assert engine.reviews() == []
        assert [dead_letter.reason for dead_letter in engine.dead_letters()] == ["Too large"]


def test_rejection_records_reviewer_note_and_time(engine):
    run = engine.run(build_review_graph(), Item(n=1))
    [review] = engine.reviews()
    engine.reject(review, "Too large", by="ana")
    run = engine.resume(run)
    assert (run.status, run.reason_code) == ("stopped", "dead_letter")
    review = engine.review(review.id)
    assert (review.status, review.decided_by, review.note) == ("rejected", "ana", "Too large")
    assert review.decided_at >= review.created


def test_invalid_edit_leaves_review_open(engine):
    run = engine.run(build_review_graph(), Item(n=1))
    [review] = engine.reviews()
    for invalid_edit in ({"n": "many"}, {"m": 1}):
        with raises_code(gw.Refused, "invalid_edit", match="Item"):
            engine.accept(review, edit=invalid_edit)
    engine.accept(review, edit={"n": 10})
    assert engine.resume(run).output == Done(n=10)


def test_effect_in_nested_graph_receives_reviewed_value_after_restarts(db):
    published_texts = []

    @gw.effect
    def publish(draft: gw.Accepted[Answer]) -> None:
        published_texts.append(draft.value.text)

    review_node = gw.review(Answer)
    inner_graph = gw.Graph("inner", input=Ticket)
    inner_graph.chain(gw.START, answer, review_node)
    inner_graph.branch(review_node, accept=publish, reject=gw.DEAD_LETTER)
    inner_graph.chain(publish, gw.END)
    graph = build_chain(build_chain(inner_graph, name="middle"))
    model = ScriptedModel([{"text": "first"}, {"text": "second"}])
    for _ in range(2):
        with gw.Engine(db, models=model) as engine:
            engine.run(graph, Ticket(n=1), id="a")
    with gw.Engine(db, models=model, graphs=[graph]) as engine:
        [review] = engine.reviews()
        engine.accept(review)
        assert engine.resume("a").calls == 1
    assert review.value == {"text": "first"}
    assert published_texts == ["first"]


def test_only_one_of_two_concurrent_decisions_is_recorded(db, engine):
    engine.run_many(build_review_graph(), [Item(n=n) for n in range(10)])
    with gw.Engine(db) as other_engine, ThreadPoolExecutor() as pool:
        for review in engine.reviews():
            futures = [pool.submit(engine.accept, review.id), pool.submit(other_engine.reject, review.id)]
            [error] = [future.exception() for future in futures if future.exception()]
            [decided_review] = [future.result() for future in futures if not future.exception()]
            assert error.code == "review_already_decided"
            assert engine.review(review.id).status == decided_review.status


@pytest.mark.parametrize("review_id", [99, "abc", "001", "\0", "", -1, 10**30])
def test_accepting_unknown_review_raises_not_found(engine, review_id):
    engine.run(build_review_graph(), Item(n=1))
    with raises_code(gw.NotFound, "review_not_found"):
        engine.accept(review_id)
    assert len(engine.reviews()) == 1


def test_waiting_for_review_does_not_count_toward_graph_timeout(db):
    clock = FakeClock()
    with gw.Engine(db, clock=clock) as engine:
        run = engine.run(build_review_graph(timeout=10), Item(n=1))
        clock.advance(timedelta(days=2).total_seconds())
        engine.accept(engine.reviews()[0])
        assert engine.resume(run).status == "done"


def test_review_expires_after_deadline(db):
    clock = FakeClock()
    with gw.Engine(db, clock=clock) as engine:
        run = engine.run(build_review_graph(deadline=timedelta(hours=1)), Item(n=1))
        [review] = engine.reviews()
        clock.advance(3601)
        with raises_code(gw.Refused, "review_expired"):
            engine.accept(review)
        run = engine.resume(run)
        assert (run.status, run.verdicts[-1].outcome) == ("stopped", "expired")
        assert engine.review(review.id).status == "expired"


def test_watch_resumes_run_after_review_is_accepted_by_another_engine(db, engine):
    run = engine.run(build_review_graph(), Item(n=1))
    engine.watch()
    with gw.Engine(db) as other_engine:
        other_engine.accept(other_engine.reviews()[0])
    wait_until(lambda: engine.get(run).status == "done", description="the run to finish", timeout_seconds=10)


def test_cancelling_run_withdraws_its_reviews(engine):
    run = engine.run(build_review_graph(), Item(n=1))
    run = engine.cancel(run)
    assert (run.status, run.reason_code) == ("cancelled", "cancelled")
    assert engine.resume(run).status == "cancelled"
    assert engine.reviews() == []
