"""Values that the engine rebuilds from recorded parts: the total of a reducer, and a list of branch results."""

import operator

import pytest
from pydantic import BaseModel, Field

import gatewright as gw
from tests.engine.factories import Answer, Done, Ticket, Total, build_chain


def build_done_node(n):
    def produce(ticket: Ticket) -> Done:
        return Done(n=n)

    return gw.node(produce, name=f"produce_{n}")


def add_results(total, part):
    return Done(n=total.n + part.n)


def test_stopped_branch_does_not_reset_reducer_total(engine):
    @gw.node
    def produce(ticket: Ticket) -> list[Done]:
        return [Done(n=1)]

    @gw.node
    def stop(ticket: Ticket) -> list[Done] | gw.Stop:
        return gw.Stop("No results.")

    @gw.node
    def produce_other_type(ticket: Ticket) -> Answer:
        return Answer(text="")

    @gw.node
    def report(results: list[Done] | None, missed: list[gw.Missed]) -> Total:
        return Total(done=[result.n for result in results or []])

    fan_out = gw.parallel(stop, produce_other_type)
    graph = build_chain(produce, fan_out, report, output=Total, reducers={list[Done]: operator.add})
    assert engine.run(graph, Ticket(n=1)).output.done == [1]


def test_parallel_results_of_reduced_type_are_rejected(engine):
    @gw.node
    def report(result: Done) -> Total:
        return Total(done=[result.n])

    first, second, third, fourth = map(build_done_node, range(4))
    graph = build_chain(first, gw.parallel(second, third), fourth, report, output=Total, reducers={Done: add_results})
    with pytest.raises(gw.GraphError) as error_info:
        engine.run(graph, Ticket(n=1))
    assert [fault.code for fault in error_info.value.faults] == ["reducer_for_parallel_output"]


def test_total_that_violates_contract_creates_dead_letter(engine):
    class SingleItem(BaseModel):
        items: list[int] = Field(max_length=1)

    @gw.node
    def produce(ticket: Ticket) -> SingleItem:
        return SingleItem(items=[1])

    def extend_in_place(total, part):
        total.items += part.items
        return total

    nodes = produce, produce.named("produce_again")
    run = engine.run(build_chain(*nodes, output=SingleItem, reducers={SingleItem: extend_in_place}), Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "reducer")
    assert [dead_letter.run for dead_letter in engine.dead_letters()] == [run.id]


def test_no_node_reads_total_mutated_by_failed_reducer(engine):
    received_totals = []

    def extend_in_place(total, part):
        total.done += part.done
        if 3 in part.done:
            raise ValueError("too many")
        return total

    def build_total_node(n):
        def produce(ticket: Ticket) -> Total:
            return Total(done=[n])

        return gw.node(produce, name=f"produce_{n}")

    @gw.node
    def read(total: Total) -> None:
        received_totals.append(total.done)

    first, second, third = map(build_total_node, (1, 2, 3))
    review, read_after_review = gw.review(Ticket, name="review"), read.named("read_after_review")
    graph = gw.Graph("reducing", input=Ticket, output=None, reducers={Total: extend_in_place})
    graph.chain(gw.START, first, second, third, gw.END)
    graph.on_failure(third, read)
    graph.chain(read, review)
    graph.branch(review, accept=read_after_review, reject=gw.END)
    graph.chain(read_after_review, gw.END)
    run = engine.run(graph, Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "reducer")
    assert "Total" in run.reason
    assert received_totals == []


def accept_and_resume(engine, original_graph, changed_graph):
    """Accept the review that `original_graph` opens, and return the run after resuming it with `changed_graph`."""
    engine.run(original_graph, Ticket(n=1), id="a")
    [review] = engine.reviews()
    engine.accept(review.id)
    engine.run(changed_graph, Ticket(n=1), id="a")
    return engine.get("a")


def test_acceptance_does_not_apply_to_total_of_changed_reducer(engine):
    payments = []

    @gw.effect
    def pay(result: gw.Accepted[Done], key: gw.Key) -> None:
        payments.append(result.value)

    def build_graph(reducer):
        review = gw.review(Done, name="review")
        graph = gw.Graph("paying", input=Ticket, output=None, reducers={Done: reducer})
        graph.chain(gw.START, build_done_node(10), build_done_node(20), review)
        graph.branch(review, accept=pay, reject=gw.END)
        graph.chain(pay, gw.END)
        return graph

    original_graph = build_graph(lambda total, part: Done(n=max(total.n, part.n)))
    run = accept_and_resume(engine, original_graph, build_graph(lambda total, part: Done(n=total.n + part.n)))
    assert (run.status, run.reason_code) == ("paused", "code_changed")
    assert payments == []


def test_acceptance_does_not_apply_to_results_of_reordered_branches(engine):
    payments = []

    @gw.effect
    def pay(results: gw.Accepted[list[Done]], key: gw.Key) -> None:
        payments.append(results.value)

    def build_graph(branch_order):
        review = gw.review(list[Done], name="review")
        graph = gw.Graph("paying", input=Ticket, output=None)
        graph.chain(gw.START, gw.parallel(*map(build_done_node, branch_order), name="fan_out"), review)
        graph.branch(review, accept=pay, reject=gw.END)
        graph.chain(pay, gw.END)
        return graph

    run = accept_and_resume(engine, build_graph([1, 2]), build_graph([2, 1]))
    assert (run.status, run.reason_code) == ("paused", "code_changed")
    assert payments == []
