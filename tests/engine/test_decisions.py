"""A reviewer's decision belongs to the piece of work, and holds in every run of it."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.testing import ModelError, ScriptedModel
from tests.engine.factories import (
    NO_WAIT,
    Done,
    Item,
    Ticket,
    Total,
    build_chain,
    fetch_rows,
    gather,
    get_ticket_number,
)


class Order(BaseModel):
    code: str


class Receipt(BaseModel):
    text: str


@gw.llm(Order)
def find_order(ticket: Ticket) -> str:
    return str(ticket.n)


def build_orders(written=None, *, accepts_all=False, after_review=(), review_name="ask", **options):
    """A code that starts with "ok" passes the gate, and any other goes to a reviewer. `written=None` has no effect."""

    @gw.gate
    def is_valid(order: Order) -> gw.Accept | gw.Unsure:
        return gw.Accept() if accepts_all or order.code.startswith("ok") else gw.Unsure("Unusual code.")

    @gw.effect
    def save(order: gw.Accepted[Order], ticket: Ticket, key: gw.Key) -> None:
        written.append((ticket.n, order.value.code))

    ask = gw.review(Order, name=review_name)
    tail = [*after_review, *([save] if written is not None else []), gw.END]
    graph = gw.Graph("orders", input=Ticket, output=Order, id=get_ticket_number, **options)
    graph.chain(gw.START, find_order, is_valid)
    graph.branch(is_valid, accept=tail[0], unsure=ask)
    graph.branch(ask, accept=tail[0], reject=gw.DEAD_LETTER)
    if len(tail) > 1:
        graph.chain(*tail)
    return graph


@pytest.fixture
def shop(db):
    """An engine whose model answers ticket `n` with `replies[n]`."""
    replies = {}

    def reply(request):
        code = replies[int(request.prompt)]
        return code if isinstance(code, ModelError) else {"code": code}

    model = ScriptedModel(reply)
    with gw.Engine(db, models=model, retry=NO_WAIT) as engine:
        yield SimpleNamespace(engine=engine, replies=replies, model=model, written=[])


def decide_first_ticket(shop, graph, edit=None):
    """Run ticket 0, whose code is "bad", and have a reviewer reject or edit it."""
    engine, shop.replies[0] = shop.engine, "bad"
    engine.run_many(graph, [Ticket(n=0)])
    (review,) = engine.reviews()
    if edit:
        engine.accept(review, edit={"code": edit}, by="ana")
    else:
        engine.reject(review, "No such order.", by="ana")
    return engine.resume("0")


def prune(engine):
    return engine.prune(older_than=timedelta(0))


def test_redrive_all_skips_a_row_that_a_reviewer_rejected(shop):
    engine, graph = shop.engine, build_orders(shop.written)
    decide_first_ticket(shop, graph)
    shop.replies.update({0: "ok-0", 1: ModelError("invalid_request", "HTTP 400")})
    engine.run_many(graph, [Ticket(n=1)])
    shop.replies[1] = "ok-1"
    assert [run.id for run in engine.redrive()] == ["1"]
    assert shop.written == [(1, "ok-1")]
    assert [letter.run for letter in engine.dead_letters()] == ["0"]
    assert engine.redrive() == []


RERUNS = {
    "redrive": lambda engine, graph: engine.redrive(engine.dead_letters()[0])[0],
    "fork": lambda engine, graph: engine.fork("0"),
    "fork in place": lambda engine, graph: engine.fork("0", replace=True),
    "fresh": lambda engine, graph: engine.run_many(graph, [Ticket(n=0)], fresh=True)[0],
    "single": lambda engine, graph: engine.run(graph, Ticket(n=0), fresh=True),
    "corrected": lambda engine, graph: engine.run_many(graph, [Ticket(n=0, text="fixed")], corrected=True)[0],
}


@pytest.mark.parametrize("rerun", RERUNS)
def test_a_new_value_of_rejected_work_needs_a_reviewer_before_the_effect(shop, rerun):
    engine, graph = shop.engine, build_orders(shop.written)
    decide_first_ticket(shop, graph)
    shop.replies[0] = "ok-new"
    run = RERUNS[rerun](engine, graph)
    (review,) = engine.reviews()
    assert (run.status, shop.written) == ("waiting", [])
    assert (review.node, review.kind, review.value) == ("save", "gate", {"code": "ok-new"})
    assert "No such order." in review.reason
    assert engine.resume(run).status == "waiting"
    engine.accept(review, edit={"code": "edited"})
    assert engine.resume(run).output == Order(code="edited")
    assert shop.written == [(0, "edited")]
    assert engine.reviews() == []


def test_a_rejected_confirmation_files_a_dead_letter_that_redrive_all_skips(shop):
    engine = shop.engine
    decide_first_ticket(shop, build_orders(shop.written))
    shop.replies[0] = "ok-new"
    engine.redrive(engine.dead_letters()[0])
    engine.reject(engine.reviews()[0], "Still no.")
    run = engine.resume("0")
    assert (run.status, run.reason) == ("stopped", "Still no.")
    assert engine.redrive() == []
    assert (engine.fork(run, "save").status, engine.reviews()) == ("stopped", [])
    assert engine.redrive(engine.dead_letters()[0])[0].status == "waiting"
    assert shop.written == []


def test_a_redrive_by_id_lets_a_reviewer_reverse_a_rejection(shop):
    engine = shop.engine
    decide_first_ticket(shop, build_orders(shop.written))
    engine.redrive(engine.dead_letters()[0])
    (review,) = engine.reviews()
    assert review.node == "ask"
    engine.accept(review)
    assert engine.resume("0").status == "done"
    assert shop.written == [(0, "bad")]


@pytest.mark.parametrize("change", [{}, {"accepts_all": True}, {"review_name": "look", "renamed": {"ask": "look"}}])
@pytest.mark.parametrize("option", ["again", "fresh"])
def test_decisions_on_unchanged_values_are_reused(shop, change, option):
    engine, tickets = shop.engine, [Ticket(n=n) for n in range(3)]
    shop.replies.update({0: "bad-0", 1: "bad-1", 2: "bad-2"})
    engine.run_many(build_orders(), tickets)
    reviews = {review.run: review for review in engine.reviews()}
    engine.accept(reviews["0"], edit={"code": "edited"})
    engine.reject(reviews["1"], "No such order.")
    engine.accept(reviews["2"])
    engine.resume()
    runs = engine.run_many(build_orders(shop.written, **change), tickets, **{option: True})
    assert [(run.status, run.output) for run in runs] == [
        ("done", Order(code="edited")),
        ("stopped", None),
        ("done", Order(code="bad-2")),
    ]
    assert runs[1].reason == "No such order."
    assert sorted(shop.written) == [(0, "edited"), (2, "bad-2")]
    assert len(engine.reviews(status=None)) == 3
    assert engine.redrive() == []


def test_an_edit_is_reused_by_a_redrive_for_a_later_gate(shop):
    is_open = False
    late = gw.gate(
        lambda order: gw.Accept() if is_open else gw.Reject("Closed."),
        name="late",
        reads=[Order],
        returns=gw.Accept | gw.Reject,
    )
    gated = gw.Graph("gated", input=Order, output=Order)
    gated.chain(gw.START, late)
    gated.branch(late, accept=gw.END, reject=gw.DEAD_LETTER)
    assert decide_first_ticket(shop, build_orders(after_review=[gated]), edit="edited").status == "stopped"
    is_open = True
    assert [run.output for run in shop.engine.redrive()] == [Order(code="edited")]


@pytest.mark.parametrize(("reply", "status"), [("ok-other", "waiting"), ("ok-edited", "done")])
def test_a_new_value_replaces_a_correction_only_if_it_equals_it(shop, reply, status):
    decide_first_ticket(shop, graph := build_orders(), edit="ok-edited")
    shop.replies[0] = reply
    assert shop.engine.run(graph, Ticket(n=0), fresh=True).status == status


def test_an_edit_is_not_applied_after_a_step_has_used_the_unedited_value(shop):
    describe = gw.node(lambda order: Receipt(text=order.code), name="describe", reads=[Order], returns=Receipt)
    decide_first_ticket(shop, build_orders(after_review=[describe]), edit="edited")
    run = shop.engine.run(build_orders(accepts_all=True, after_review=[describe]), Ticket(n=0), again=True)
    assert run.status == "waiting"
    assert '{"code":"edited"}' in shop.engine.reviews()[0].reason


def test_an_acceptance_is_not_reused_for_another_input_value_or_review_node(shop):
    engine, shop.replies[0] = shop.engine, "bad"
    reruns = [
        lambda: engine.run(build_orders(), Ticket(n=0)),
        lambda: engine.run(build_orders(review_name="finance"), Ticket(n=0), again=True),
        lambda: engine.run_many(build_orders(), [Ticket(n=0, text="fixed")], corrected=True)[0],
        lambda: shop.replies.update({0: "worse"}) or engine.run(build_orders(), Ticket(n=0, text="fixed"), fresh=True),
    ]
    for rerun in reruns:
        assert rerun().status == "waiting"
        engine.accept(engine.reviews()[0])
        assert engine.resume("0").status == "done"


def test_a_rejection_holds_after_a_cancel_and_a_prune_that_deletes_its_text(shop):
    engine, graph = shop.engine, build_orders(shop.written)
    shop.replies[0] = "bad"
    engine.run(graph, Ticket(n=0))
    engine.reject(engine.reviews()[0], "Private remark.")
    engine.cancel("0")
    assert prune(engine) == 1
    assert engine.reviews(status=None) == []
    assert "Private" not in str(fetch_rows(engine, "SELECT * FROM gw_pruned_decisions"))
    assert engine.run(build_orders(shop.written, accepts_all=True), Ticket(n=0)).status == "stopped"
    shop.replies[0] = "ok-new"
    assert engine.run(graph, Ticket(n=0), fresh=True).status == "waiting"
    assert shop.written == []


def test_a_rejection_holds_after_a_prune_when_the_effect_is_added_later(shop):
    engine = shop.engine
    decide_first_ticket(shop, build_orders())
    engine.dismiss(engine.dead_letters())
    assert prune(engine) == 1
    shop.replies[0] = "ok-new"
    assert [run.status for run in engine.run_many(build_orders(shop.written), [Ticket(n=0)])] == ["waiting"]
    assert shop.written == []


def test_an_edit_outlives_the_prune_of_the_run_that_it_was_made_in(shop):
    engine, graph = shop.engine, build_orders()
    decide_first_ticket(shop, graph, edit="edited")
    engine.run(graph, Ticket(n=0), again=True)
    with engine.database.transaction() as connection:
        connection.execute("UPDATE gw_runs SET updated = 0 WHERE replaced = 1")
    assert engine.prune(older_than=timedelta(days=1)) == 1
    assert engine.run(graph, Ticket(n=0), again=True).output == Order(code="edited")


def test_the_label_of_an_edited_review_has_the_correction(shop):
    decide_first_ticket(shop, build_orders(), edit="edited")
    label = shop.engine.reviews(status="accepted")[0].as_label()
    assert (label["code"], label["label"], label["review_edit"]) == ("bad", False, {"code": "edited"})


class Basket(BaseModel):
    items: list[Item]


def build_basket(written, doubtful):
    @gw.gate
    def is_usual(item: Item) -> gw.Accept | gw.Unsure:
        return gw.Unsure("Unusual item.") if item.n in doubtful else gw.Accept()

    @gw.effect
    def write(item: gw.Accepted[Item], key: gw.Key) -> Done:
        written.append(item.value.n)
        return Done(n=item.value.n)

    def get_items(basket: Basket) -> list[Item]:
        return basket.items

    finish = gw.node(lambda item: Done(n=item.n), name="finish", reads=[Item], returns=Done)
    last, look = finish if written is None else write, gw.review(Item, name="look")
    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, is_usual)
    worker.branch(is_usual, accept=last, unsure=look)
    worker.branch(look, accept=last, reject=gw.DEAD_LETTER)
    worker.chain(last, gw.END)
    work = gw.each(worker, limit=10, over=get_items, concurrency=1)
    return build_chain(work, gather, name="basket", input=Basket, output=Total, id=lambda basket: "b")


def create_basket(*numbers):
    return Basket(items=[Item(n=n) for n in numbers])


def test_a_rejected_branch_stays_rejected_and_holds_up_no_other(engine):
    engine.run(build_basket(None, {2}), create_basket(1, 2, 3))
    engine.reject(engine.reviews()[0])
    engine.resume()
    written = []
    run = engine.run(build_basket(written, set()), create_basket(1, 2, 3), again=True)
    assert (run.output, written) == (Total(done=[1, 3], missed=[1]), [1, 3])
    assert engine.redrive() == []
    assert engine.fork(run, "gather").output == run.output


def test_a_rejection_follows_its_item_to_another_index(engine):
    engine.run(build_basket(None, {2}), create_basket(1, 2))
    engine.reject(engine.reviews()[0])
    engine.resume()
    written = []
    engine.run_many(build_basket(written, set()), [create_basket(2, 5, 1)], corrected=True)
    assert written == [1]
    assert [review.value["n"] for review in engine.reviews()] == [2, 5]  # Item 5 may be item 2, corrected.


def test_equal_items_keep_their_own_decisions(engine):
    graph = build_basket(None, {7})
    engine.run(graph, create_basket(7, 7))
    first, second = engine.reviews()
    engine.reject(first)
    engine.accept(second)
    engine.resume()
    assert engine.run(graph, create_basket(7, 7), again=True).output == Total(done=[7], missed=[0])
