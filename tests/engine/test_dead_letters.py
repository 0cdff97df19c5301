"""What a dead letter records about rejected or failed work, and how it is redriven."""

import dataclasses
import json
import pickle
import uuid

import pytest
from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.testing import ModelError, ScriptedModel
from tests.engine.factories import (
    Answer,
    Done,
    Item,
    Ticket,
    answer,
    build_answering_graph,
    build_chain,
    build_fan_out,
    build_tickets,
    echo_prompt,
    raises_code,
)
from tests.engine.lineage_factories import build_worker, build_writing_worker, do_nothing, prune_all

REJECTED_REPLY = {"text": "long"}
ACCEPTED_REPLY = {"text": "ok"}


@gw.gate
def is_short(reply: Answer) -> gw.Accept | gw.Reject:
    return gw.Accept() if len(reply.text) < 3 else gw.Reject(f"{reply.text!r} has {len(reply.text)} characters")


def build_gated_graph():
    graph = gw.Graph("gated", input=Ticket, output=Answer)
    graph.chain(gw.START, answer, is_short)
    graph.branch(is_short, accept=gw.END, reject=gw.DEAD_LETTER)
    return graph


def test_redrive_runs_only_the_failed_rows(db):
    failing_prompts = {"Answer 2", "Answer 5", "Answer 9"}

    def respond(request):
        return ModelError("invalid_request", "too long") if request.prompt in failing_prompts else echo_prompt(request)

    model = ScriptedModel(respond)
    with gw.Engine(db, models=model) as engine:
        runs = engine.run_many(build_answering_graph(), build_tickets(10))
        reason_codes = {index: run.reason_code for index, run in enumerate(runs) if run.status != "done"}
        assert reason_codes == dict.fromkeys([2, 5, 9], "invalid_request")
        dead_letters = engine.dead_letters(category="invalid_request", node="answer", reason="TOO LONG")
        assert sorted(dead_letter.source["n"] for dead_letter in dead_letters) == [2, 5, 9]
        failing_prompts.clear()
        assert [(run.status, run.reason_code) for run in engine.redrive()] == [("done", None)] * 3
        assert len(model.requests) == 13
        assert engine.dead_letters() == []


def test_dead_letter_cannot_be_redriven_twice(db):
    with gw.Engine(db, models=ScriptedModel([ModelError("invalid_request", "too long"), ACCEPTED_REPLY])) as engine:
        engine.run(build_answering_graph(), Ticket(n=1))
        (dead_letter,) = engine.dead_letters()
        engine.redrive()
        with raises_code(gw.Refused, "dead_letter_not_open") as raised:
            engine.redrive(dead_letter.id)
    assert "redriven" in raised.value.message


def test_dead_letter_of_a_rejection_records_its_value_source_and_replies(db):
    with gw.Engine(db, models=ScriptedModel(["not JSON", REJECTED_REPLY])) as engine:
        run = engine.run(build_gated_graph(), Ticket(n=1))
        (dead_letter,) = engine.dead_letters()
        assert (run.status, run.reason_code) == ("stopped", "dead_letter")
        assert (dead_letter.category, dead_letter.node, dead_letter.reason) == ("rejected", "is_short", run.reason)
        assert (dead_letter.value, dead_letter.source["n"]) == (REJECTED_REPLY, 1)
        assert dead_letter.replies == ["not JSON", '{"text":"long"}']


def test_redrive_of_a_rejection_requests_a_new_reply_under_the_same_id(db):
    with gw.Engine(db, models=ScriptedModel(["not JSON", REJECTED_REPLY, ACCEPTED_REPLY])) as engine:
        engine.run(build_gated_graph(), Ticket(n=1), id="a")
        (run,) = engine.redrive(engine.dead_letters()[0])
    assert (run.id, run.output) == ("a", Answer(text="ok"))


def test_in_memory_engine_can_redrive_and_fork():
    with gw.Engine(None, models=ScriptedModel([REJECTED_REPLY, ACCEPTED_REPLY])) as engine:
        engine.run(build_gated_graph(), Ticket(n=1))
        (run,) = engine.redrive()
        assert engine.fork(run, "is_short").status == "done"


def test_dead_letters_are_grouped_by_normalized_reason(db):
    replies = [{"text": "long"}, {"text": "longer"}, ModelError("refused", "no"), {"text": "it's longest"}]
    with gw.Engine(db, models=ScriptedModel(replies)) as engine:
        engine.run_many(build_gated_graph(), build_tickets(4), concurrency=1)
        groups = engine.dead_letter_groups()
        assert [(group.node, group.reason, group.ids) for group in groups] == [
            ("is_short", "… has … characters", [1, 2, 4]),
            ("answer", "scripted: no", [3]),
        ]
        assert engine.dismiss(groups[0].ids) == 3
        assert [dead_letter.id for dead_letter in engine.dead_letters()] == [3]


def test_branch_of_an_ended_run_is_redriven_as_a_linked_run_that_writes_only_its_item(db):
    rejected_items, written_items = {1, 3}, []
    graph = build_fan_out(build_writing_worker(rejected_items, written_items), concurrency=1)
    with gw.Engine(db) as engine:
        run = engine.run(graph, Ticket(n=4), id="a")
        rejected_items.remove(1)
        fixed_branch, rejected_branch = engine.redrive()
        assert (fixed_branch.id, fixed_branch.output) == ("a~redrive-1", Done(n=1))
        assert (rejected_branch.status, rejected_branch.reason_code) == ("stopped", "dead_letter")
        assert engine.get(run).output.missed == [3]
        assert written_items == [0, 2, 1]
        rejected_items.clear()
        assert [branch.output for branch in engine.redrive()] == [Done(n=3)]
        assert written_items == [0, 2, 1, 3]


def test_redrive_of_a_stopped_run_repeats_no_effect(db):
    acknowledged_tickets = []

    @gw.effect
    def acknowledge(ticket: Ticket) -> None:
        acknowledged_tickets.append(ticket.n)

    with gw.Engine(db, models=ScriptedModel([REJECTED_REPLY, ACCEPTED_REPLY])) as engine:
        engine.run(build_chain(acknowledge, build_gated_graph(), output=Answer), Ticket(n=1))
        assert [run.status for run in engine.redrive()] == ["done"]
    assert acknowledged_tickets == [1]


@pytest.mark.parametrize("first_outcome", ["raises", "declines"])
def test_unsuccessful_effect_is_redriven_with_the_same_value_and_key(db, first_outcome):
    attempts = []

    @gw.effect(ungated=True)
    def send(reply: Answer, key: gw.Key) -> Done | Item:
        attempts.append((reply.text, key))
        if len(attempts) > 1:
            return Done(n=1)
        if first_outcome == "raises":
            raise ValueError("A bug.")
        return Item(n=0)

    graph = gw.Graph("sending", input=Ticket)
    graph.chain(gw.START, answer, send)
    graph.branch(send, {Done: gw.END, Item: gw.DEAD_LETTER})
    graph.on_failure(send, do_nothing)
    graph.chain(do_nothing, gw.DEAD_LETTER)
    with gw.Engine(db, models=ScriptedModel([{"text": "once"}])) as engine:
        run = engine.run(graph, Ticket(n=1))
        assert (run.status, run.reason_code) == ("stopped", "dead_letter")
        assert [run.status for run in engine.redrive()] == ["done"]
    first_attempt, second_attempt = attempts
    assert second_attempt == first_attempt


def test_dead_letter_after_a_finished_effect_is_skipped_in_bulk_and_refused_by_id(db):
    log_entries = []
    log = gw.effect(lambda: log_entries.append(1), name="log", reads=[], returns=type(None))
    graph = gw.Graph("logging", input=Ticket)
    graph.chain(gw.START, log, gw.DEAD_LETTER)
    with gw.Engine(db, models=ScriptedModel([REJECTED_REPLY, ACCEPTED_REPLY])) as engine:
        engine.run(graph, Ticket(n=1))
        engine.run(build_gated_graph(), Ticket(n=1))
        assert [run.status for run in engine.redrive()] == ["done"]
        with raises_code(gw.Refused, "redrive_repeats_effect"):
            engine.redrive(engine.dead_letters()[0])
    assert log_entries == [1]


def test_redrive_of_a_nested_branch_runs_only_that_branch(db):
    checked_branches = []

    @gw.gate
    def reject_once(item: Item, ticket: Ticket) -> gw.Accept | gw.Reject:
        branch = (ticket.n, item.n)
        is_rejected = branch == (3, 1) and branch not in checked_branches
        checked_branches.append(branch)
        return gw.Reject("First attempt.") if is_rejected else gw.Accept()

    @gw.node
    def list_tickets() -> list[Ticket]:
        return [Ticket(n=2), Ticket(n=3)]

    graph = build_chain(list_tickets, gw.each(build_fan_out(build_worker(reject_once)), limit=2))
    with gw.Engine(db) as engine:
        assert engine.run(graph, Ticket(n=0)).status == "done"
        assert [run.output for run in engine.redrive()] == [Done(n=1)]
    assert len(checked_branches) == 6


def test_each_dead_letter_of_a_large_fan_out_has_its_own_replies_and_copy_of_the_source(db):
    @gw.node
    def count_missed(answers: list[Answer], missed: list[gw.Missed]) -> Done:
        return Done(n=len(missed))

    graph = build_chain(gw.each(build_gated_graph(), limit=250), count_missed, input=list[Ticket], output=Done)
    with gw.Engine(db, models=ScriptedModel(echo_prompt)) as engine:
        for ticket_count in (250, 2):  # The second run may reuse the key of the pruned first run.
            engine.run(graph, build_tickets(ticket_count))
            dead_letters = engine.dead_letters()
            assert len(dead_letters) == ticket_count
            for dead_letter in dead_letters:
                assert [json.loads(reply) for reply in dead_letter.replies] == [dead_letter.value]
            dead_letters[0].source.clear()
            assert len(dead_letters[0].source) == 0
            assert len(dead_letters[1].source) == ticket_count
            assert len(engine.dead_letter(dead_letters[0].id).source) == ticket_count
            assert pickle.loads(pickle.dumps(dead_letters[-1])) == dataclasses.replace(dead_letters[-1])
            engine.dismiss(dead_letters)
            assert prune_all(engine) == 1


def test_dead_letter_does_not_show_the_source_of_a_pruned_run(engine):
    class Request(BaseModel):
        nonce: str = Field(default_factory=lambda: uuid.uuid4().hex)

    @gw.node
    def fail(request: Request) -> None:
        raise ValueError("A bug.")

    graph = build_chain(fail, input=Request)
    for request in (Request(), Request()):
        engine.run(graph, request)
        (dead_letter,) = engine.dead_letters()
        assert dead_letter.source == request.model_dump()
        engine.dismiss(dead_letter)
        assert prune_all(engine) == 1
