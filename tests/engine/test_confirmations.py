"""Confirmations around nested graphs, fan-outs, deadlines, changed code and crashes."""

from datetime import timedelta

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.testing import FakeClock, Recording
from tests.engine.factories import Done, Item, Ticket, Total, build_chain, gather, get_ticket_number


class Order(BaseModel):
    code: str


class Scan(BaseModel):
    file: gw.File


class Orders:
    """Builds graphs whose first node returns `code`. A code that starts with "ok" passes the gate unreviewed."""

    def __init__(self, engine):
        self.engine, self.code, self.written = engine, "bad", []

    def build_effect(self, name="save"):
        def save(ticket: Ticket, order: Order, key: gw.Key) -> None:
            self.written.append(order.code)

        return gw.effect(save, name=name)

    def build_graph(self, *tail, accepts_all=False, reviews=None):
        @gw.node
        def find_order(ticket: Ticket) -> Order:
            return Order(code=self.code)

        @gw.gate
        def is_valid(order: Order) -> gw.Accept | gw.Unsure:
            return gw.Accept() if accepts_all or self.code.startswith("ok") else gw.Unsure("Unusual code.")

        reviews, tail = reviews or [gw.review(Order, name="ask")], [*tail, gw.END]
        graph = gw.Graph("orders", input=Ticket, output=Order, id=get_ticket_number)
        graph.chain(gw.START, find_order, is_valid)
        graph.branch(is_valid, accept=tail[0], unsure=reviews[0])
        for review, target in zip(reviews, [*reviews[1:], tail[0]], strict=True):
            expiry = {"expired": target} if getattr(review, "deadline", None) else {}
            graph.branch(review, accept=target, reject=gw.DEAD_LETTER, **expiry)
        if len(tail) > 1:
            graph.chain(*tail)
        return graph

    def run(self, graph, **options):
        return self.engine.run(graph, Ticket(n=0), **options)

    def decide(self, decision):
        """Decide the only open review. `decision` is "accept", "reject" or the edited code."""
        (review,) = self.engine.reviews()
        if decision == "reject":
            self.engine.reject(review, "No such order.")
        else:
            self.engine.accept(review, **{} if decision == "accept" else {"edit": {"code": decision}})

    def run_reviewed(self, graph, *decisions):
        run = self.run(graph)
        for decision in decisions:
            self.decide(decision)
            run = self.engine.resume(run)
        return run


@pytest.fixture
def orders(tmp_path):
    with gw.Engine(tmp_path / "store.db") as engine:
        yield Orders(engine)


def list_items(ticket: Ticket) -> list[Item]:
    return [Item(n=0), Item(n=1)]


def build_each(orders):
    return [gw.each(build_chain(orders.build_effect(), name="worker", input=Item), limit=2, over=list_items)]


TWO_EFFECTS = {
    "each": build_each,
    "parallel": lambda orders: [gw.parallel(orders.build_effect(), orders.build_effect("send"))],
    "nested": lambda orders: [build_chain(orders.build_effect(), name="inner"), orders.build_effect("send")],
    "chain": lambda orders: [orders.build_effect(), orders.build_effect("send")],
}


@pytest.mark.parametrize("shape", TWO_EFFECTS)
@pytest.mark.parametrize(("decision", "status", "written"), [("edited", "done", 2), ("reject", "stopped", 0)])
def test_a_decision_on_an_unchanged_value_applies_to_every_effect(orders, shape, decision, status, written):
    orders.run_reviewed(orders.build_graph(), decision)
    run = orders.run(orders.build_graph(*TWO_EFFECTS[shape](orders), accepts_all=True), again=True)
    assert (run.status, orders.written, orders.engine.reviews()) == (status, ["edited"] * written, [])


@pytest.mark.parametrize("shape", TWO_EFFECTS)
@pytest.mark.parametrize("decision", ["edited", "reject"])
def test_one_confirmation_of_the_reviewed_type_precedes_every_effect(orders, shape, decision):
    orders.run_reviewed(orders.build_graph(), decision)
    orders.code = "ok-new"
    run = orders.run(orders.build_graph(*TWO_EFFECTS[shape](orders)), again=True)
    assert ([review.value for review in orders.engine.reviews()], orders.written) == ([{"code": "ok-new"}], [])
    orders.decide("confirmed")
    assert (orders.engine.resume(run).output, orders.written) == (Order(code="confirmed"), ["confirmed"] * 2)


def test_an_edit_holds_after_a_second_reviewer_accepts_it(orders):
    reviews = [gw.review(Order, name="ask"), gw.review(Order, name="approve")]
    orders.run_reviewed(orders.build_graph(reviews=reviews), "edited", "accept")
    assert orders.run(orders.build_graph(reviews=reviews), again=True).output == Order(code="edited")
    orders.code = "ok-new"
    run = orders.run(orders.build_graph(orders.build_effect(), reviews=reviews), again=True)
    assert (run.status, orders.written) == ("waiting", [])


def test_an_expired_review_does_not_reverse_a_rejection(tmp_path):
    with gw.Engine(tmp_path / "store.db", clock=(clock := FakeClock())) as engine:
        orders, ask = Orders(engine), gw.review(Order, name="ask", deadline=timedelta(days=1))
        orders.run_reviewed(orders.build_graph(orders.build_effect(), reviews=[ask]), "reject")
        engine.redrive(engine.dead_letters())
        clock.advance(timedelta(days=2))
        assert [engine.resume("0").status for _ in range(2)] == ["waiting", "waiting"]
        assert orders.written == []
        orders.decide("accept")
        assert (engine.resume("0").status, orders.written) == ("done", ["bad"])


@pytest.mark.parametrize(
    ("decision", "status", "written"),
    [("reject", "stopped", []), ("confirmed", "done", ["confirmed"]), ("accept", "done", ["ok-new"])],
)
def test_a_confirmation_holds_if_an_effect_is_added_before_its_run_resumes(orders, decision, status, written):
    orders.run_reviewed(orders.build_graph(), "reject")
    orders.code = "ok-new"
    orders.run(orders.build_graph(), again=True)
    orders.decide(decision)
    assert (orders.run(orders.build_graph(orders.build_effect())).status, orders.written) == (status, written)


@pytest.mark.parametrize("is_decided", [False, True])
def test_a_confirmation_does_not_cover_a_value_that_changed_after_it_opened(orders, is_decided):
    @gw.node
    def add_prefix(order: Order) -> Order:
        return Order(code=f"new-{order.code}")

    orders.run_reviewed(orders.build_graph(), "reject")
    orders.code = "ok"
    orders.run(orders.build_graph(orders.build_effect()), again=True)
    if is_decided:
        orders.decide("accept")
    run = orders.run(orders.build_graph(add_prefix, orders.build_effect()))
    assert ([review.value for review in orders.engine.reviews()], orders.written) == ([{"code": "new-ok"}], [])
    orders.decide("accept")
    assert (orders.engine.resume(run).status, orders.written) == ("done", ["new-ok"])


def test_an_open_confirmation_is_replaced_when_an_effect_is_added(orders):
    orders.run_reviewed(orders.build_graph(), "reject")
    orders.code = "ok"
    orders.run(orders.build_graph(), again=True)
    orders.run(orders.build_graph(orders.build_effect()))
    assert [review.node for review in orders.engine.reviews()] == ["save"]


def build_parallel_approval(orders):
    """Doubtful orders go to a reviewer in a branch of `gw.parallel`, and others straight to the effect."""

    @gw.node
    def find_order(ticket: Ticket) -> Order:
        return Order(code=orders.code)

    @gw.gate
    def is_valid(order: Order) -> gw.Accept | gw.Unsure:
        return gw.Accept() if order.code.startswith("ok") else gw.Unsure("Unusual code.")

    @gw.node
    def log_order(order: Order) -> None: ...

    @gw.gate
    def is_approved(order: Order, missed: list[gw.Missed]) -> gw.Accept | gw.Reject:
        return gw.Reject("Not approved.") if missed else gw.Accept()

    legal, ask, save = gw.Graph("legal", input=Order), gw.review(Order, name="ask"), orders.build_effect()
    legal.chain(gw.START, ask)
    legal.branch(ask, accept=gw.END, reject=gw.DEAD_LETTER)
    approvals = gw.parallel(legal, log_order, name="approvals")
    graph = gw.Graph("orders", input=Ticket, output=Order, id=get_ticket_number)
    graph.chain(gw.START, find_order, is_valid)
    graph.branch(is_valid, accept=save, unsure=approvals)
    graph.chain(approvals, is_approved)
    graph.branch(is_approved, accept=save, reject=gw.DEAD_LETTER)
    graph.chain(save, gw.END)
    return graph


def test_a_rejection_in_a_parallel_branch_holds_when_the_fan_out_is_bypassed(orders):
    engine, graph = orders.engine, build_parallel_approval(orders)
    orders.run_reviewed(graph, "reject")
    assert (orders.run(graph, again=True).status, engine.reviews()) == ("stopped", [])
    orders.code = "ok-new"
    assert engine.redrive() == []
    assert (orders.run(graph, again=True).status, orders.written) == ("waiting", [])
    orders.decide("accept")
    assert (engine.resume("0").status, orders.written) == ("done", ["ok-new"])


@pytest.mark.parametrize("node", ["approvals/legal/ask", "is_approved"])
def test_a_rejection_in_a_parallel_branch_is_reversed_with_one_review(orders, node):
    engine = orders.engine
    orders.run_reviewed(build_parallel_approval(orders), "reject")
    engine.redrive(engine.dead_letters(node=node))
    orders.decide("accept")
    engine.resume()
    assert (engine.get("0").status, orders.written) == ("done", ["bad"])


def test_a_decision_is_not_confused_with_a_pruned_one_that_had_its_keys(orders):
    graph = orders.build_graph()
    orders.run_reviewed(graph, "accept")
    orders.run(graph, again=True)
    orders.engine.prune(older_than=timedelta(0))
    orders.run_reviewed(graph, "reject")
    assert orders.run(graph, again=True).status == "stopped"


@pytest.mark.parametrize("shape", ["end", "each", "chain"])
@pytest.mark.parametrize("decision", ["confirmed", "reject"])
def test_a_recording_replays_a_confirmation(orders, shape, decision):
    orders.run_reviewed(orders.build_graph(), "reject")
    orders.code = "ok-new"
    graph = orders.build_graph(*TWO_EFFECTS[shape](orders) if shape != "end" else [])
    orders.run(graph, again=True)
    orders.decide(decision)
    run = orders.engine.resume("0")
    replayed = Recording.of(orders.engine, run).replay(graph)
    assert (replayed.status, replayed.output) == (run.status, run.output)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_confirmation_before_a_fan_out_holds_for_a_redriven_branch_and_its_merge(db, is_nested):
    refused = {1}

    @gw.gate
    def is_fit(item: Item) -> gw.Accept | gw.Reject:
        return gw.Reject("Unfit.") if item.n in refused else gw.Accept()

    @gw.effect
    def save_item(item: Item, order: Order, key: gw.Key) -> Done:
        orders.written.append((item.n, order.code))
        return Done(n=item.n)

    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, is_fit)
    worker.branch(is_fit, accept=save_item, reject=gw.DEAD_LETTER)
    worker.chain(save_item, gw.END)
    tail = [gw.each(worker, limit=2, over=list_items), gather]
    with gw.Engine(db) as engine:
        orders = Orders(engine)
        orders.run_reviewed(orders.build_graph(), "reject")
        orders.code = "ok-new"
        graph = orders.build_graph(*[build_chain(*tail, name="inner", output=Total)] if is_nested else tail)
        orders.run(graph, again=True)
        orders.decide("confirmed")
        engine.resume()
        refused.clear()
        engine.redrive()
        run = engine.get("0")
        assert (run.status, run.missed, engine.reviews()) == ("done", [], [])
        assert orders.written == [(0, "confirmed"), (1, "confirmed")]
        assert Recording.of(engine, run).replay(graph).output == Order(code="confirmed")


def test_an_edit_that_added_a_file_in_a_fork_is_reused_by_its_original(orders):
    engine, ask = orders.engine, gw.review(Scan, name="ask")
    graph = gw.Graph("scans", input=Scan, output=Scan, id=lambda scan: "0")
    graph.chain(gw.START, ask)
    graph.branch(ask, accept=gw.END, reject=gw.DEAD_LETTER)
    blurred, sharp = (Scan(file=gw.File(data, "text/plain")) for data in (b"blurred", b"sharp"))
    engine.run(graph, blurred)
    engine.fork("0")
    engine.cancel("0")
    engine.accept(engine.reviews()[0], edit=sharp)
    engine.resume()
    assert engine.run(graph, blurred, again=True).output == sharp
