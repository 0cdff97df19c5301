"""A redriven branch replays its parent run up to the fan-out, even after a prune or a code change."""

import asyncio
import operator

import pytest
from pydantic import BaseModel

import gatewright as gw
from tests.engine.factories import Done, Item, Ticket, Total, build_chain, fetch_rows, gather, raises_code, split
from tests.engine.lineage_factories import (
    build_all_or_nothing_graph,
    build_worker,
    build_writing_fan_out,
    build_writing_worker,
    prune_all,
)


class Order(BaseModel):
    items: list[Item]


class Page(BaseModel):
    scan: gw.File


class Cover(BaseModel):
    scan: gw.File


COVER = Cover(scan=gw.File(b"cover", "image/png"))


def get_items(order: Order) -> list[Item]:
    return order.items


def build_order_graph(worker, over=get_items, **options):
    return build_chain(gw.each(worker, limit=1000, over=over, **options), gather, input=Order, output=Total)


def build_order(item_count):
    return Order(items=[Item(n=n) for n in range(item_count)])


def test_redriven_branches_share_one_stored_input_and_one_replay(engine):
    rejected_items, written_items, selector_calls = set(range(200)), [], []

    def select_items(order: Order) -> list[Item]:
        selector_calls.append(order)
        return order.items

    engine.run(build_order_graph(build_writing_worker(rejected_items, written_items), select_items), build_order(200))
    rejected_items.clear()
    # Concurrent branches file their dead letters in any order, and `redrive` returns its runs in that order.
    expected_outputs = [Done(n=dead_letter.value["n"]) for dead_letter in engine.dead_letters()]
    assert sorted(output.n for output in expected_outputs) == list(range(200))
    assert [run.output for run in engine.redrive()] == expected_outputs
    assert sorted(written_items) == list(range(200))
    assert len(selector_calls) == 3  # The original run, all branches together, and the merged run.
    # Only the original run and the merged run store the input.
    assert fetch_rows(engine, "SELECT COUNT(*) FROM gw_inputs WHERE length(input) > 10") == [(2,)]


def test_branch_shows_the_input_of_its_parent_and_only_its_own_steps(engine):
    engine.run(build_order_graph(build_writing_worker({1}, [])), build_order(2))
    (branch,) = engine.redrive()
    (dead_letter,) = engine.dead_letters()
    assert engine.input(branch) == dead_letter.source == build_order(2).model_dump()
    assert branch.path == ["check_item"]
    assert [step.place for step in engine.steps(branch)] == ["each_worker#1[1]/check_item#1"]


def test_parent_is_pruned_only_together_with_its_branches(engine):
    rejected_items = {0, 1}

    @gw.gate
    def check_item(item: Item) -> gw.Accept | gw.Reject:
        return gw.Reject("Invalid item.") if item.n in rejected_items else gw.Accept()

    engine.run(build_order_graph(build_worker(check_item), concurrency=1), build_order(2))
    rejected_items.remove(0)
    engine.redrive()
    assert prune_all(engine) == 1
    rejected_items.clear()
    assert [run.output for run in engine.redrive()] == [Done(n=1)]
    assert prune_all(engine) == 4
    assert fetch_rows(engine, "SELECT key FROM gw_runs") == []


def test_fork_of_a_branch_runs_only_that_branch(engine):
    rejected_items, written_items = {1}, []
    engine.run(build_chain(split, build_writing_fan_out(rejected_items, written_items), gather), Ticket(n=3))
    (branch,) = engine.redrive()
    rejected_items.clear()
    assert engine.fork(branch).output == Done(n=1)
    assert written_items == [0, 2, 1]


def test_branch_cannot_be_forked_at_a_step_of_its_parent(engine):
    engine.run(build_chain(split, build_writing_fan_out({1}, []), gather), Ticket(n=3))
    (branch,) = engine.redrive()
    with raises_code(gw.NotFound, "step_not_found") as raised:
        engine.fork(branch, "split")
    assert "split" in raised.value.message
    assert raised.value.hint is not None  # Only a branch's error has a hint, which points to the parent.


@pytest.mark.parametrize(
    ("renamed", "expected_state", "expected_items"),
    [({"work": "process"}, ("done", None), [0, 2, 1]), ({}, ("paused", "code_changed"), [0, 2])],
    ids=["declared", "undeclared"],
)
def test_renaming_the_fan_out_repeats_no_other_branch(engine, renamed, expected_state, expected_items):
    written_items = []
    engine.run(build_chain(split, build_writing_fan_out({1}, written_items), gather), Ticket(n=3))
    renamed_fan_out = build_writing_fan_out(set(), written_items).named("process")
    engine.check(build_chain(split, renamed_fan_out, gather, renamed=renamed))
    assert [(run.status, run.reason_code) for run in engine.redrive()] == [expected_state]
    assert written_items == expected_items


def test_branch_pauses_if_a_node_was_added_before_its_fan_out(engine):
    notification_keys = []

    @gw.effect
    def notify(key: gw.Key) -> None:
        notification_keys.append(key)

    fan_out = build_writing_fan_out({0, 1}, [])
    parent = engine.run(build_chain(split, fan_out, gather), Ticket(n=2))
    engine.check(build_chain(split, notify, fan_out, gather))
    branches = engine.redrive()
    assert [(branch.status, branch.reason_code) for branch in branches] == [("paused", "code_changed")] * 2
    assert "notify" in branches[1].reason
    assert notification_keys == []

    # The reason recommends these two operations, and they must work.
    assert "cancel" in branches[1].reason
    assert "fork" in branches[1].reason
    assert [engine.cancel(branch).status for branch in branches] == ["cancelled"] * 2
    assert engine.fork(parent).status == "done"
    assert len(notification_keys) == 1


def test_branch_pauses_if_the_reducers_of_its_parent_changed(engine):
    written_items, reducers = [], {list[Item]: operator.add}
    engine.run(build_chain(split, build_writing_fan_out({1}, written_items), gather, reducers=reducers), Ticket(n=2))
    engine.check(build_chain(split, build_writing_fan_out(set(), written_items), gather))
    (branch,) = engine.redrive()
    assert (branch.status, branch.reason_code) == ("paused", "code_changed")
    assert "reducers" in branch.reason
    assert written_items == [0]


def test_branch_inherits_the_timeout_of_its_fan_out_but_not_its_on_failure_edge(engine):
    delay_seconds = 0

    @gw.node
    async def stop_after_delay(item: Item) -> Done | gw.Stop:
        await asyncio.sleep(delay_seconds)
        return gw.Stop("Not ready.")

    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, stop_after_delay)
    worker.branch(stop_after_delay, {Done: gw.END, gw.Stop: gw.DEAD_LETTER})
    engine.run(build_chain(split, gw.each(worker, limit=1), gather), Ticket(n=1))
    fan_out = gw.each(worker, limit=1, timeout=0.2)
    graph = build_chain(split, fan_out, gather)
    graph.on_failure(fan_out, gw.END)
    engine.check(graph)
    delay_seconds = 60
    assert [(run.status, run.reason_code) for run in engine.redrive()] == [("failed", "timeout")]
    (dead_letter,) = engine.dead_letters()
    assert "each_worker" in dead_letter.reason
    assert "0.2 s" in dead_letter.reason


def test_branch_reads_the_files_of_its_parent_and_references_only_those_in_its_own_values(db):
    is_legible = False

    @gw.node
    def list_pages(cover: Cover) -> list[Page]:
        return [Page(scan=gw.File(bytes([n]), "image/png")) for n in range(5)]

    @gw.gate
    def check_page(page: Page, cover: Cover) -> gw.Accept | gw.Reject:
        return gw.Accept() if is_legible else gw.Reject("Illegible.")

    @gw.node
    def discard(covers: list[Cover], missed: list[gw.Missed]) -> None: ...

    worker = gw.Graph("worker", input=Page, output=Cover)
    worker.chain(gw.START, check_page)
    worker.branch(check_page, accept=gw.END, reject=gw.DEAD_LETTER)
    with gw.Engine(db) as engine:
        engine.run(build_chain(list_pages, gw.each(worker, limit=5), discard, input=Cover), COVER)
        is_legible = True
        branches = engine.redrive()
        assert [branch.output for branch in branches] == [COVER] * 5
        assert [engine.get(branch).output for branch in branches] == [COVER] * 5
        # The parent and the merged run reference all 6 files. Each of the 5 branches references 2.
        assert fetch_rows(engine, "SELECT COUNT(*) FROM gw_run_files") == [(2 * 6 + 5 * 2,)]


def test_edit_in_a_branch_can_reference_a_file_of_its_parent(engine):
    @gw.node
    def list_pages(cover: Cover) -> list[Page]:
        return [Page(scan=gw.File(b"page", "image/png"))]

    @gw.node
    def discard(missed: list[gw.Missed]) -> None: ...

    review_page = gw.review(Page, name="review_page", given=[Cover])
    worker = gw.Graph("worker", input=Page, output=Page)
    worker.chain(gw.START, review_page)
    worker.branch(review_page, accept=gw.END, reject=gw.DEAD_LETTER)
    engine.run(build_chain(list_pages, gw.each(worker, limit=1), discard, input=Cover), COVER)
    engine.reject(engine.reviews()[0])
    engine.resume()
    (branch,) = engine.redrive(engine.dead_letters())
    (review,) = engine.reviews()
    engine.accept(review, edit=review.given["Cover"])
    assert engine.resume(branch).output == Page(scan=COVER.scan)


def test_unconfirmed_effect_from_an_earlier_loop_iteration_needs_a_review(engine):
    checked_items, sent_items = [], []

    @gw.gate
    def reject_second_iteration(item: Item) -> gw.Accept | gw.Reject:
        checked_items.append(item)
        return gw.Reject("Second iteration.") if len(checked_items) == 2 else gw.Accept()

    @gw.effect
    def send(item: gw.Accepted[Item]) -> Done:
        sent_items.append(item)
        raise ConnectionError("The response was lost.")

    fan_out = gw.each(build_worker(reject_second_iteration, send), limit=1)
    graph = build_chain(split, fan_out, gather)
    graph.on_failure(fan_out, gw.loop(fan_out, attempts=2, then=gw.END))
    engine.run(graph, Ticket(n=1))
    assert [(run.status, run.reason_code) for run in engine.redrive()] == [("waiting", "review_pending")]
    assert len(sent_items) == 1


def test_redriven_branch_completes_a_run_that_stopped_because_it_was_missed(engine):
    rejected_items, written_items = {1}, []
    run = engine.run(build_all_or_nothing_graph(build_writing_fan_out(rejected_items, written_items)), Ticket(n=3))
    rejected_items.clear()
    engine.redrive(engine.dead_letters()[0])
    assert engine.get(run).output == Total(done=[0, 1, 2])
    assert engine.dead_letters() == []
    assert written_items == [0, 2, 1]
