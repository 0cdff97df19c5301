"""Forks, redrives and loops of one run repeat no effect and lose no item."""

import asyncio

import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import (
    Answer,
    Done,
    Item,
    Ticket,
    Total,
    answer,
    build_chain,
    call_unless_refused,
    echo_prompt,
    gather,
    get_ticket_number,
    raises_code,
    split,
)
from tests.engine.lineage_factories import (
    build_all_or_nothing_graph,
    build_writing_fan_out,
    do_nothing,
    prune_all,
    prune_matching,
)


class PaymentFlow:
    """A graph whose gate `authorize` rejects until `is_authorized` is set. Its effect appends to `payment_keys`."""

    def __init__(self, *later_nodes):
        self.is_authorized = False
        self.payment_keys = []

        @gw.gate
        def authorize(ticket: Ticket) -> gw.Accept | gw.Reject:
            return gw.Accept() if self.is_authorized else gw.Reject("Not authorized.")

        @gw.effect
        def pay(ticket: gw.Accepted[Ticket], key: gw.Key) -> None:
            self.payment_keys.append(key)

        self.graph = gw.Graph("payment", input=Ticket, output=None, id=get_ticket_number)
        self.graph.chain(gw.START, authorize)
        self.graph.branch(authorize, accept=pay, reject=gw.DEAD_LETTER)
        self.graph.chain(pay, *later_nodes, gw.END)


def test_redrive_does_not_repeat_the_effect_of_a_fork(engine):
    flow = PaymentFlow()
    run = engine.run(flow.graph, Ticket(n=1))
    flow.is_authorized = True
    assert engine.fork(run, "authorize").status == "done"
    assert engine.redrive() == []
    assert len(flow.payment_keys) == 1


def test_second_fork_does_not_repeat_the_effect_of_a_fork_that_failed_later(engine):
    @gw.node
    def notify(ticket: Ticket) -> None:
        raise ValueError("A bug.")

    flow = PaymentFlow(notify)
    run = engine.run(flow.graph, Ticket(n=1))
    flow.is_authorized = True
    fork = engine.fork(run, "authorize")
    assert (fork.status, fork.reason_code) == ("failed", "bug")
    with raises_code(gw.Refused, "fork_effect_conflict") as raised:
        engine.fork(run, "authorize")
    assert fork.id in raised.value.message
    assert len(flow.payment_keys) == 1


def test_second_fork_does_not_repeat_the_effect_of_a_replaced_fork(engine):
    flow = PaymentFlow(do_nothing)
    run = engine.run(flow.graph, Ticket(n=1))
    flow.is_authorized = True
    engine.fork(engine.fork(run, "authorize"), "do_nothing", replace=True)
    with raises_code(gw.Refused, "fork_effect_conflict"):
        engine.fork(run, "authorize")
    assert len(flow.payment_keys) == 1


def test_forks_of_a_pruned_replaced_run_still_share_its_effects(engine):
    flow = PaymentFlow()
    run = engine.run(flow.graph, Ticket(n=1))
    stopped_fork = engine.fork(run, "authorize")
    flow.is_authorized = True
    engine.fork(run, "authorize", replace=True)
    assert prune_matching(engine, "replaced = 1") == 1
    with raises_code(gw.Refused, "fork_effect_conflict"):
        engine.fork(stopped_fork, "authorize")
    assert len(flow.payment_keys) == 1


def test_only_the_latest_fork_has_an_open_dead_letter(engine):
    run = engine.run(PaymentFlow().graph, Ticket(n=1))
    engine.fork(run, "authorize")
    latest_fork = engine.fork(run, "authorize")
    assert [dead_letter.run for dead_letter in engine.dead_letters()] == [latest_fork.id]


def test_corrected_row_closes_the_dead_letters_of_its_old_input(engine):
    graph = PaymentFlow().graph
    engine.fork(engine.run(graph, Ticket(n=1, text="wrong")))
    engine.run_many(graph, [Ticket(n=1, text="right")], corrected=True)
    assert [dead_letter.source["text"] for dead_letter in engine.dead_letters()] == ["right"]


def test_redrive_of_a_branch_and_then_of_its_run_writes_the_item_once(engine):
    rejected_items, written_items = {2}, []
    engine.run(build_all_or_nothing_graph(build_writing_fan_out(rejected_items, written_items)), Ticket(n=3))
    rejected_items.clear()
    branch_dead_letter, run_dead_letter = engine.dead_letters()
    engine.redrive(branch_dead_letter.id)
    with raises_code(gw.Refused, "dead_letter_not_open"):
        engine.redrive(run_dead_letter.id)
    assert written_items == [0, 1, 2]


def test_redrive_of_a_run_retries_a_rejected_branch_that_precedes_finished_effects(engine):
    rejected_items, written_items = {0}, []
    engine.run(build_all_or_nothing_graph(build_writing_fan_out(rejected_items, written_items)), Ticket(n=3))
    rejected_items.clear()
    engine.redrive()
    assert sorted(written_items) == [0, 1, 2]
    assert engine.dead_letters() == []


def test_redriven_branch_that_fails_under_an_on_failure_edge_files_a_dead_letter(engine):
    @gw.node
    def stop(failure: gw.Failure) -> gw.Stop:
        return gw.Stop(failure.reason)

    failing_items = set()
    fan_out = build_writing_fan_out({1}, [], failing_items)
    graph = build_chain(split, fan_out, gather, output=Total)
    graph.on_failure(fan_out, stop)
    graph.chain(stop, gw.END)
    engine.run(graph, Ticket(n=3))
    failing_items.add(1)
    assert [(run.status, run.reason_code) for run in engine.redrive()] == [("failed", "bug")]
    assert [dead_letter.category for dead_letter in engine.dead_letters()] == ["bug"]


def test_run_stopped_by_the_on_failure_edge_of_a_fan_out_can_be_redriven(engine):
    failing_items = {0}
    fan_out = build_writing_fan_out(set(), [], failing_items)
    graph = build_chain(split, fan_out, gather, output=Total)
    graph.on_failure(fan_out, gw.DEAD_LETTER)
    run = engine.run(graph, Ticket(n=3))
    assert (run.status, run.reason_code) == ("stopped", "dead_letter")
    failing_items.clear()
    assert [run.status for run in engine.redrive()] == ["done"]


@pytest.mark.parametrize("failure_mode", ["exception", "timeout"])
def test_unkeyed_effect_in_a_nested_graph_needs_a_review_before_a_loop_repeats_it(engine, failure_mode):
    sent_tickets = []

    @gw.effect
    async def send(ticket: Ticket) -> None:
        sent_tickets.append(ticket.n)
        if failure_mode == "exception":
            raise ConnectionError("The response was lost.")
        await asyncio.sleep(5)

    inner_graph = build_chain(send, name="inner", timeout=0.2)
    graph = build_chain(inner_graph)
    graph.on_failure(inner_graph, gw.loop(inner_graph, attempts=3, then=gw.DEAD_LETTER))
    run = engine.run(graph, Ticket(n=1))
    assert (run.status, run.reason_code) == ("waiting", "review_pending")
    assert sent_tickets == [1]


def test_effect_is_not_repeated_after_a_rerun_without_it_and_a_prune(engine):
    payment_keys = []

    @gw.effect
    def pay(ticket: Ticket, key: gw.Key) -> None:
        payment_keys.append(key)

    engine.run_many(build_chain(pay, id=get_ticket_number), [Ticket(n=1)])
    call_unless_refused(engine.run_many, build_chain(do_nothing, id=get_ticket_number), [Ticket(n=1)], again=True)
    prune_all(engine)
    engine.run_many(build_chain(pay, id=get_ticket_number), [Ticket(n=1)], keep=True)
    assert len(payment_keys) == 1


def test_rejected_branch_before_a_later_effect_is_redriven_separately_from_its_run(engine):
    rejected_items, written_items, notification_keys = {0}, [], []

    @gw.effect
    def notify(key: gw.Key) -> None:
        notification_keys.append(key)

    @gw.gate
    def reject_total(total: Total) -> gw.Accept | gw.Reject:
        return gw.Reject("Invalid total.")

    graph = gw.Graph("notifying", input=Ticket)
    graph.chain(gw.START, split, build_writing_fan_out(rejected_items, written_items), gather, notify, reject_total)
    graph.branch(reject_total, accept=gw.END, reject=gw.DEAD_LETTER)
    engine.run(graph, Ticket(n=2))
    rejected_items.clear()
    engine.redrive(engine.dead_letters(node="reject_total")[0])
    assert [dead_letter.node for dead_letter in engine.dead_letters()] == ["work/check_item", "reject_total"]
    engine.redrive()
    assert written_items == [1, 0]
    assert len(notification_keys) == 1


def test_fork_retries_failed_branches_and_inherits_the_dead_letter_of_a_rejected_branch(engine):
    rejected_items, written_items, failing_items = {0}, [], {1, 2}
    fan_out = build_writing_fan_out(rejected_items, written_items, failing_items)
    run = engine.run(build_chain(split, fan_out, gather, output=Total), Ticket(n=3))
    rejected_items.clear()
    failing_items.clear()
    fork = engine.fork(run, "work#1[2]")
    assert fork.output == Total(done=[1, 2], missed=[0])
    assert [dead_letter.run for dead_letter in engine.dead_letters()] == [fork.id]
    engine.redrive()
    assert written_items == [1, 2, 0]


def test_rejected_branch_can_be_redriven_after_a_fork_cancels_its_run(engine):
    rejected_items, written_items = {0}, []
    review = gw.review(Total, name="review")
    graph = gw.Graph("reviewed", input=Ticket)
    graph.chain(gw.START, split, build_writing_fan_out(rejected_items, written_items), gather, review)
    graph.branch(review, accept=gw.END, reject=gw.END)
    engine.fork(engine.run(graph, Ticket(n=2)), "review")
    rejected_items.clear()
    assert [run.status for run in engine.redrive()] == ["done"]
    assert written_items == [1, 0]


def test_redriven_branch_does_not_block_a_fork_after_the_fan_out(engine):
    rejected_items, written_items = {0}, []
    run = engine.run(build_chain(split, build_writing_fan_out(rejected_items, written_items), gather), Ticket(n=2))
    rejected_items.clear()
    engine.redrive()
    assert engine.fork(run, "gather").status == "done"
    assert written_items == [1, 0]


def build_graph_with_reject_edge(reject_target, written_items):
    """Return a fan-out whose gate sends item 0 to `reject_target` and any other item to a reviewer."""

    @gw.gate
    def check_item(item: Item) -> gw.Accept | gw.Reject | gw.Unsure:
        return gw.Unsure("Unusual item.") if item.n else gw.Reject("Invalid item.")

    @gw.effect
    def write(item: Item) -> Done:
        written_items.append(item.n)
        return Done(n=item.n)

    review = gw.review(Item, name="review")
    targets = {"write": write, "review": review, "dead_letter": gw.DEAD_LETTER}
    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, check_item)
    worker.branch(check_item, accept=write, unsure=review, reject=targets[reject_target])
    worker.branch(review, accept=write, reject=gw.DEAD_LETTER)
    worker.chain(write, gw.END)
    return build_chain(split, gw.each(worker, limit=2), gather, output=Total)


def test_rejected_branch_is_written_once_after_its_reject_edge_changes(engine):
    written_items = []
    run = engine.run(build_graph_with_reject_edge("dead_letter", written_items), Ticket(n=2))
    engine.check(build_graph_with_reject_edge("write", written_items))
    engine.redrive()
    engine.accept(engine.reviews()[0])
    assert engine.resume(run).output == Total(done=[0, 1])
    assert written_items == [0, 1]


def test_fork_pauses_if_a_recorded_step_would_file_a_dead_letter_under_the_new_code(engine):
    run = engine.run(build_graph_with_reject_edge("review", []), Ticket(n=1))
    engine.check(build_graph_with_reject_edge("dead_letter", []))
    fork = engine.fork(run, "each_worker/review")
    assert (fork.status, fork.reason_code) == ("paused", "code_changed")
    assert "check_item" in fork.reason
    assert "dead letter" in fork.reason


@pytest.mark.parametrize("new_name", ["log", "renamed"])
def test_finished_effect_that_may_return_stop_is_not_redriven(engine, new_name):
    log_entries = []

    def build_graph(effect_name):
        log = gw.effect(lambda tx: log_entries.append(1), name=effect_name, reads=[gw.Tx], returns=gw.Stop | None)
        graph = gw.Graph("logging", input=Ticket)
        graph.chain(gw.START, log, gw.DEAD_LETTER)
        return graph

    engine.run(build_graph("log"), Ticket(n=1))
    engine.check(build_graph(new_name))
    with raises_code(gw.Refused, "redrive_repeats_effect"):
        engine.redrive()
    assert log_entries == [1]


def test_rerun_of_a_fork_reuses_the_replies_that_it_inherited(db):
    graph, model = build_chain(answer, do_nothing, output=Answer), ScriptedModel(echo_prompt)
    with gw.Engine(db, models=model) as engine:
        engine.fork(engine.run(graph, Ticket(n=1), id="a"), "do_nothing", replace=True)
        assert engine.run(graph, Ticket(n=1), id="a", again=True).status == "done"
    assert len(model.requests) == 1
