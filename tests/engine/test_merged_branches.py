"""The result of a redriven branch reaches the result of the run that it came from."""

import pytest

import gatewright as gw
from gatewright.testing import Recording, ScriptedModel
from tests.engine.factories import Answer, Done, Item, Ticket, Total, build_chain, gather, get_ticket_number, split
from tests.engine.test_related_runs import writer


def build_document(work, *after, **options):
    return build_chain(split, work, gather, *after, output=Total, id=get_ticket_number, **options)


def build_publisher(published):
    return gw.effect(
        lambda total, key: published.append(total.done), name="publish", reads=[Total, gw.Key], returns=type(None)
    )


def test_the_batch_gives_the_whole_result_after_a_chunk_is_redriven(engine):
    refused, written = {1}, []
    graph = build_document(writer(refused, written))
    engine.run_many(graph, [Ticket(n=3)])
    refused.clear()
    engine.redrive()
    (run,) = engine.run_many(graph, [Ticket(n=3)])
    assert (run.output, run.missed, run.linked) == (Total(done=[0, 1, 2]), [], [])
    assert written == [0, 2, 1]


def test_a_result_names_the_redriven_branch_if_a_later_step_had_an_effect(engine):
    refused, published = {1}, []
    engine.run(build_document(writer(refused, []), build_publisher(published)), Ticket(n=3))
    refused.clear()
    (branch,) = engine.redrive()
    run = engine.get("3")
    assert (run.output, run.linked) == (Total(done=[0, 2], missed=[1]), [branch.id])
    assert branch.id in run.notes[0]
    assert published == [[0, 2]]


def test_a_branch_that_dies_twice_is_merged_after_its_siblings(engine):
    refused, written = {0, 1, 2}, []
    engine.run(build_document(writer(refused, written)), Ticket(n=4))
    for fixed, done in ((1, [1, 3]), (2, [1, 2, 3]), (0, [0, 1, 2, 3])):
        refused.remove(fixed)
        engine.redrive()
        assert engine.get("4").output.done == done
    assert (written, engine.dead_letters()) == ([3, 1, 2, 0], [])


@pytest.mark.parametrize("concurrency", [1, 32])
def test_a_failed_run_waits_for_its_redriven_branch_before_its_effect(engine, concurrency):
    refused, broken, published = {0}, {1}, []
    graph = build_document(writer(refused, [], broken), build_publisher(published))
    assert engine.run(graph, Ticket(n=3)).status == "failed"
    refused.clear()
    broken.clear()
    assert [run.status for run in engine.redrive(concurrency=concurrency)] == ["done", "done"]
    assert published == [[0, 1, 2]]


def build_reviewed_worker(refused):
    @gw.gate
    def fit(item: Item) -> gw.Accept | gw.Reject | gw.Unsure:
        return gw.Reject("Unfit.") if item.n in refused else gw.Unsure("Unusual.") if item.n == 1 else gw.Accept()

    finish = gw.node(lambda item: Done(n=item.n), name="finish", reads=[Item], returns=Done)
    worker, look = gw.Graph("worker", input=Item, output=Done), gw.review(Item, name="look")
    worker.chain(gw.START, fit)
    worker.branch(fit, accept=finish, unsure=look, reject=gw.DEAD_LETTER)
    worker.branch(look, accept=finish, reject=gw.DEAD_LETTER)
    worker.chain(finish, gw.END)
    return gw.each(worker, limit=10)


def test_the_open_review_of_another_branch_survives_a_merge(engine):
    refused, published = {0}, []
    engine.run(build_document(build_reviewed_worker(refused), build_publisher(published)), Ticket(n=2))
    (review,) = engine.reviews()
    refused.clear()
    engine.redrive()
    assert engine.reviews() == [review]
    engine.accept(review)
    engine.resume()
    assert published == [[0, 1]]


def test_a_review_of_the_partial_result_is_withdrawn_for_one_of_the_whole(engine):
    refused, look = {0}, gw.review(Total, name="look")
    graph = gw.Graph("reviewed", input=Ticket, output=Total)
    graph.chain(gw.START, split, writer(refused, []), gather, look)
    graph.branch(look, accept=gw.END, reject=gw.DEAD_LETTER)
    engine.run(graph, Ticket(n=2))
    refused.clear()
    engine.redrive()
    assert [review.value["done"] for review in engine.reviews()] == [[0, 1]]


def test_cancelling_the_last_branch_merges_the_others(engine):
    refused = {0, 2}
    engine.run(build_document(writer(refused, [])), Ticket(n=3))
    refused.clear()
    engine.requeue()
    second, first = (run for run in engine.runs() if run.status == "queued")
    engine.resume(first)
    engine.cancel(second)
    assert engine.resume("3").output == Total(done=[0, 1], missed=[2])


def test_a_branch_inside_a_branch_reaches_the_outermost_result(engine):
    @gw.node
    def list_sizes() -> list[Ticket]:
        return [Ticket(n=2), Ticket(n=3)]

    @gw.node
    def count(totals: list[Total], missed: list[gw.Missed]) -> Done:
        return Done(n=sum(len(total.done) for total in totals))

    refused, written = {1}, []
    section = build_chain(split, writer(refused, written), gather, name="section", output=Total)
    run = engine.run(build_chain(list_sizes, gw.each(section, limit=2), count, output=Done), Ticket(n=0))
    assert run.output == Done(n=3)
    refused.clear()
    engine.redrive()
    assert (engine.get(run).output, len(written)) == (Done(n=5), 5)


def test_replies_are_reused_by_a_merge_and_by_a_later_run_again(db):
    @gw.llm(Done)
    def read(item: Item) -> str:
        return f"Read {item.n}"

    @gw.gate
    def is_right(done: Done, item: Item) -> gw.Accept | gw.Reject:
        return gw.Accept() if done.n == item.n else gw.Reject("Wrong.")

    @gw.llm(Answer)
    def write_title(ticket: Ticket) -> str:
        return "Title"

    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, read, is_right)
    worker.branch(is_right, accept=gw.END, reject=gw.DEAD_LETTER)
    graph = build_document(gw.each(worker, limit=2, concurrency=1), write_title)
    model = ScriptedModel([{"n": 0}, {"n": 9}, {"text": "A title"}, {"n": 1}])
    with gw.Engine(db, models=model) as engine:
        engine.run(graph, Ticket(n=2))
        engine.redrive()
        for again in (False, True):
            assert engine.run(graph, Ticket(n=2), again=again).output == Total(done=[0, 1])
            assert Recording.of(engine, "2").replay(graph).output == Total(done=[0, 1])
    assert len(model.requests) == 4


@pytest.mark.parametrize("is_batch", [False, True])
def test_the_same_run_again_finishes_a_redriven_branch(engine, is_batch):
    refused = {1}
    graph = build_document(build_reviewed_worker(refused))
    engine.run(graph, Ticket(n=2))
    refused.clear()
    engine.redrive()
    engine.accept(engine.reviews()[0])
    run = engine.run_many(graph, [Ticket(n=2)])[0] if is_batch else engine.run(graph, Ticket(n=2))
    assert run.output == Total(done=[0, 1])


def test_a_single_run_waits_for_its_queued_branch_before_its_effect(engine):
    refused, broken, published = {0}, {1}, []
    graph = build_document(writer(refused, [], broken), build_publisher(published))
    engine.run(graph, Ticket(n=3))
    refused.clear()
    broken.clear()
    engine.requeue()
    assert (engine.run(graph, Ticket(n=3)).status, published) == ("done", [[0, 1, 2]])


def test_a_paused_run_waits_for_its_paused_branch_before_its_effect(engine):
    errors, published = {0: None, 1: ValueError("A bug.")}, []

    @gw.gate
    def fit(item: Item) -> gw.Accept | gw.Reject:
        if error := errors.get(item.n):
            raise error
        return gw.Reject("Unfit.") if item.n in errors else gw.Accept()

    finish = gw.node(lambda item: Done(n=item.n), name="finish", reads=[Item], returns=Done)
    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, fit)
    worker.branch(fit, accept=finish, reject=gw.DEAD_LETTER)
    worker.chain(finish, gw.END)
    engine.run(build_document(gw.each(worker, limit=3), build_publisher(published)), Ticket(n=3))
    errors.update(dict.fromkeys(errors, gw.Blocked("The service is down.")))
    assert [run.status for run in engine.redrive()] == ["paused", "paused"]
    errors.clear()
    engine.resume(concurrency=1)
    assert published == [[0, 1, 2]]
