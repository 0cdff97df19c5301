"""Fan-outs, nested graphs, and loops that contain them."""

import asyncio
import gc
import tracemalloc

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
    build_fan_out,
    echo_prompt,
    gather,
    split,
)
from tests.helpers import wait_until


@gw.node
async def work(item: Item) -> Done:
    await asyncio.sleep((5 - item.n) / 1000)  # Later items finish first.
    return Done(n=item.n)


@pytest.mark.parametrize("item_count", [0, 5])
def test_next_node_runs_once_with_results_in_input_order(engine, item_count):
    run = engine.run(build_fan_out(work), Ticket(n=item_count))
    assert run.path == ["split", "work", "gather"]
    assert run.output.done == list(range(item_count))


def test_more_items_than_limit_fail_run_before_any_branch_starts():
    started_nodes, graph = [], build_chain(split, gw.each(work, limit=2, name="each"), gather, output=Total)
    with gw.Engine(None) as engine:
        engine.subscribe(lambda event: started_nodes.append(event.node), "step_started")
        run = engine.run(graph, Ticket(n=3))
    assert (run.status, run.reason_code) == ("failed", "bug")
    assert "3 items" in run.reason
    assert "limit of 2" in run.reason
    assert started_nodes == ["split", "each"]


def test_concurrency_limits_branches_over_selected_items():
    active_items, active_counts = set(), []

    def select_items(ticket: Ticket) -> list[Item]:
        return [Item(n=n) for n in range(ticket.n)]

    @gw.node
    async def count_active(item: Item) -> Done:
        active_items.add(item.n)
        active_counts.append(len(active_items))
        await asyncio.sleep(0.001)
        active_items.remove(item.n)
        return Done(n=item.n)

    graph = build_chain(gw.each(count_active, limit=20, over=select_items, concurrency=3), gather, output=Total)
    with gw.Engine(None) as engine:
        assert engine.run(graph, Ticket(n=10)).output.done == list(range(10))
    assert max(active_counts) == 3


def test_parallel_results_keep_declared_order_when_first_branch_waits_for_second(engine):
    second_branch_finished = asyncio.Event()

    @gw.node
    async def wait_for_second_branch(ticket: Ticket) -> Done:
        await asyncio.wait_for(second_branch_finished.wait(), 30)
        return Done(n=1)

    @gw.node
    async def finish(ticket: Ticket) -> Done:
        second_branch_finished.set()
        return Done(n=2)

    second_branch = build_chain(split, split.named("split_again"), finish, name="second", output=Done)
    run = engine.run(build_chain(gw.parallel(wait_for_second_branch, second_branch), gather, output=Total), Ticket(n=1))
    assert run.output.done == [1, 2]
    assert run.path.count("gather") == 1


def test_stopped_branch_is_reported_as_missed(engine):
    @gw.node
    def keep_even(item: Item) -> Done | gw.Stop:
        return gw.Stop("odd") if item.n % 2 else Done(n=item.n)

    run = engine.run(build_fan_out(keep_even), Ticket(n=4))
    assert run.output == Total(done=[0, 2], missed=[1, 3])
    assert run.missed == [gw.Missed(1, "work/keep_even", "odd"), gw.Missed(3, "work/keep_even", "odd")]


def test_redrive_executes_only_failed_branch(engine):
    executed_items = []

    @gw.node
    def fail_once(item: Item) -> Done:
        executed_items.append(item.n)
        if executed_items == [0, 1]:
            raise ValueError("First attempt at item 1.")
        return Done(n=item.n)

    run = engine.run(build_fan_out(fail_once, concurrency=1), Ticket(n=3))
    assert (run.status, run.reason_code) == ("failed", "bug")
    assert executed_items == [0, 1, 2]
    assert [dead_letter.value for dead_letter in engine.dead_letters()] == [{"n": 1}]
    assert engine.redrive()[0].output.done == [0, 1, 2]
    assert executed_items == [0, 1, 2, 1]


def test_loop_iteration_sees_only_its_own_results_across_restart(db):
    iteration_results, pending_errors = [], [gw.Blocked("No key.")]

    @gw.node
    def create_items(context: gw.Context) -> list[Item]:
        if context.visit == 2 and pending_errors:
            raise pending_errors.pop()
        return [Item(n=context.visit)] * context.visit

    @gw.gate
    def reject(total: Total) -> gw.Accept | gw.Reject:
        iteration_results.append(total.done)
        return gw.Reject("no")

    graph = gw.Graph("looping", input=Ticket, output=Total)
    graph.chain(gw.START, create_items, gw.each(work, limit=5), gather, reject)
    graph.branch(reject, accept=gw.END, reject=gw.loop(create_items, attempts=3, then=gw.END))
    with gw.Engine(db) as engine:
        run = engine.run(graph, Ticket(n=1))
    assert (run.status, run.reason_code) == ("paused", "node_blocked")
    with gw.Engine(db, graphs=[graph]) as engine:
        engine.resume()
        engine.run(graph, Ticket(n=2))
    assert iteration_results == [[1], [2, 2], [3, 3, 3]] * 2


def test_nested_graph_exposes_only_its_output():
    @gw.node
    def overwrite(ticket: Ticket) -> Ticket:
        return Ticket(n=99)

    @gw.node
    def finish(ticket: Ticket) -> Done:
        return Done(n=ticket.n)

    @gw.node
    def combine(ticket: Ticket, result: Done) -> Total:
        return Total(done=[ticket.n, result.n])

    inner_graph = build_chain(overwrite, finish, name="inner", output=Done)
    with gw.Engine(None) as engine:
        assert engine.run(build_chain(inner_graph, combine, output=Total), Ticket(n=1)).output.done == [1, 99]


def test_cancel_stops_nested_loop_without_losing_steps_or_leaking_tasks(db):
    inner_graph = gw.Graph("inner", input=Ticket, output=Answer)
    inner_graph.chain(gw.START, answer, gw.loop(answer, attempts=50, then=gw.END))

    async def hang_on_third_request(request):
        if len(model.requests) == 3:
            await asyncio.sleep(60)
        return echo_prompt(request)

    async def main():
        async with gw.Engine(db, models=model) as engine:
            task = asyncio.create_task(engine.arun(build_chain(inner_graph, output=Answer), Ticket(n=1), id="a"))
            await asyncio.to_thread(wait_until, lambda: len(model.requests) == 3, description="the third request")
            with gw.Engine(db) as other_engine:
                other_engine.cancel("a")
            run = await task
            assert (run.status, run.reason_code) == ("cancelled", "cancelled")
            assert len(engine.steps("a")) == 2
        assert asyncio.all_tasks() == {asyncio.current_task()}

    model = ScriptedModel(hang_on_third_request)
    asyncio.run(main())
    assert len(model.requests) == 3


def test_fan_out_of_single_steps_that_never_wait_yields_to_the_event_loop():
    loop_iterations = []

    @gw.node
    async def copy_item(item: Item) -> Done:
        if item.n == 0:
            asyncio.get_running_loop().call_soon(loop_iterations.append, True)
        return Done(n=len(loop_iterations))

    with gw.Engine(None) as engine:
        engine.subscribe(lambda event: None, "step_ended")
        run = engine.run(build_fan_out(copy_item, concurrency=1), Ticket(n=500))
    assert (run.output.done[0], run.output.done[-1]) == (0, 1)


def test_failed_branches_do_not_keep_their_prompts_in_memory(store_path):
    prompt_bytes, traced_bytes = 200_000, []

    @gw.node(max_calls=1)
    async def fail_after_call(item: Item, llm: gw.LLM) -> Done:
        model.requests.clear()
        gc.collect(1)
        traced_bytes.append(tracemalloc.get_traced_memory()[0])
        await llm.ask(f"{item.n}".ljust(prompt_bytes, "x"), Done)
        raise ValueError("always")

    model = ScriptedModel(lambda request: {"n": 1})
    tracemalloc.start()
    try:
        with gw.Engine(store_path, models=model) as engine:
            run = engine.run(build_fan_out(fail_after_call, concurrency=1), Ticket(n=40))
    finally:
        tracemalloc.stop()
    assert run.reason_code == "bug"
    assert traced_bytes[-1] - traced_bytes[5] < 10 * prompt_bytes


def test_resumed_run_has_no_reason_while_it_executes(db):
    observed_runs = []

    @gw.node
    def block_once(ticket: Ticket) -> Done:
        observed_runs.append(engine.get("r"))
        if len(observed_runs) == 1:
            raise gw.Blocked("closed")
        return Done(n=1)

    with gw.Engine(db) as engine:
        assert engine.run(build_chain(block_once), Ticket(n=1), "r").reason_code == "node_blocked"
        assert engine.resume("r").status == "done"
    assert (observed_runs[1].status, observed_runs[1].reason, observed_runs[1].reason_code) == ("running", None, None)
