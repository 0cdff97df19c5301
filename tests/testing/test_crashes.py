"""`crash_at_every_step`."""

import sqlite3
import uuid
from contextlib import closing

import pytest

import gatewright as gw
from gatewright.engine.events import FAULT_POINTS
from gatewright.testing import ScriptedModel, crash_at_every_step
from tests.testing.factories import (
    FakeBank,
    Receipt,
    Refund,
    Ticket,
    build_chain,
    build_refund_graph,
    build_retry_model,
)

TICKET = Ticket(id=3)


def test_correct_graph_recovers_from_crash_at_every_fault_point():
    model = build_retry_model()
    report = crash_at_every_step(build_refund_graph(), TICKET, models=model, resources=FakeBank)
    assert report.run.output == Receipt(code="R3")
    assert len(model.requests) == 5
    assert {crash_point.point for crash_point in report.moments} == set(FAULT_POINTS)


def test_side_effect_in_plain_node_is_detected():
    @gw.node
    def notify_in_node(ticket: Ticket, context: gw.Context) -> None:
        context.resources.notifications.append(ticket.id)

    with pytest.raises(AssertionError, match=r"(?s)step_returned of notify_in_node#1.*effects.*\[3\].*\[3, 3\]"):
        crash_at_every_step(build_chain(notify_in_node), TICKET, resources=FakeBank)


def test_effect_that_ignores_idempotency_key_is_detected():
    @gw.effect
    def ignore_key(ticket: Ticket, key: gw.Key, context: gw.Context) -> None:
        context.resources.append(ticket.id)

    with pytest.raises(AssertionError, match="effect_returned of ignore_key#1"):
        crash_at_every_step(build_chain(ignore_key), TICKET, resources=list)


def test_store_write_outside_transaction_is_detected():
    store_paths = []

    def execute_sql(statement):
        with closing(sqlite3.connect(store_paths[-1])) as connection, connection:
            connection.execute(statement)

    def create_table(store_path):
        store_paths.append(store_path)
        execute_sql("CREATE TABLE visits (n INTEGER)")

    @gw.node
    def insert_visit(ticket: Ticket) -> None:
        execute_sql("INSERT INTO visits VALUES (1)")

    with pytest.raises(AssertionError, match="table visits"):
        crash_at_every_step(build_chain(insert_visit), TICKET, setup=create_table)
    assert crash_at_every_step(build_chain(insert_visit), TICKET, setup=create_table, tables=[]).moments


def test_nondeterministic_graph_is_reported_before_any_crash():
    @gw.node
    def generate_receipt(ticket: Ticket) -> Receipt:
        return Receipt(code=uuid.uuid4().hex)

    with pytest.raises(AssertionError, match=r"(?s)uninterrupted.*output.*Receipt"):
        crash_at_every_step(build_chain(generate_receipt, output=Receipt), TICKET)


def test_failing_graph_is_reported_before_any_crash():
    with pytest.raises(AssertionError, match=r"(?s)no crash.*draft.*failed"):
        crash_at_every_step(build_refund_graph(), TICKET, models=ScriptedModel())


def test_decide_callback_decides_reviews():
    def run_crash_test(decide):
        model = ScriptedModel([Refund(cents=1), {"reason": "Yes.", "criterion_1": True}])
        return crash_at_every_step(build_refund_graph(), TICKET, models=model, resources=FakeBank, decide=decide)

    assert run_crash_test(lambda engine, review: engine.reject(review, "No.")).run.reason == "No."
    with pytest.raises(AssertionError, match=r"(?s)decide=.*waiting"):
        run_crash_test(lambda engine, review: None)


def test_branches_with_equal_prompts_receive_their_own_replies():
    @gw.node
    def split(ticket: Ticket) -> list[Refund]:
        return [Refund(cents=n) for n in range(3)]

    @gw.node(max_calls=2)
    async def vote(refund: Refund, llm: gw.LLM) -> Receipt:
        return Receipt(code="".join([(await llm.ask("The same.", Receipt)).code for _ in range(2)]))

    @gw.effect(ungated=True)
    def notify(refund: Refund, receipt: Receipt, context: gw.Context) -> None:
        context.resources.append((refund.cents, receipt.code))

    graph = build_chain(split, gw.each(build_chain(vote, notify, input=Refund, name="branch"), limit=3))
    model = ScriptedModel([Receipt(code=code) for code in "abcdef"])
    assert len(crash_at_every_step(graph, TICKET, models=model, resources=list, effects=sorted).moments) > 30
