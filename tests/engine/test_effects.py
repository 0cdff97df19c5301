"""Effects that take a transaction, effects that take an idempotency key, and unrepeatable effects."""

from collections import Counter
from datetime import date
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pytest

import gatewright as gw
from tests.engine.factories import (
    Done,
    Item,
    Ticket,
    build_chain,
    build_fan_out,
    build_tickets,
    fetch_rows,
    get_ticket_number,
    raises_code,
)


class Size(Enum):
    LARGE = "l"


def insert_row(tx, n):
    tx.execute("CREATE TABLE IF NOT EXISTS tickets (n INTEGER)")
    tx.execute("INSERT INTO tickets VALUES (?)", (n,))


def test_transaction_commits_only_with_its_step(engine):
    @gw.effect
    def save(ticket: Ticket, tx: gw.Tx) -> Done:
        insert_row(tx, ticket.n)
        if ticket.n == 1:
            raise ValueError("after the write")
        if ticket.n == 2:
            tx.execute("COMMIT")
        if ticket.n == 3:
            tx.execute("INSERT INTO missing_table VALUES (1)")
        if ticket.n == 4:
            return None
        return Done(n=ticket.n)

    for _ in range(2):
        runs = engine.run_many(build_chain(save, output=Done, id=get_ticket_number), build_tickets(6), concurrency=1)
        assert [run.status for run in runs] == ["done", "failed", "failed", "failed", "failed", "done"]
        assert fetch_rows(engine, "SELECT n FROM tickets ORDER BY n") == [(0,), (5,)]


def test_transaction_accepts_decimal_date_uuid_and_enum_parameters(engine):
    parameters = Decimal("1234.10"), date(2026, 3, 4), UUID(int=7), Size.LARGE

    @gw.effect
    def save(ticket: Ticket, tx: gw.Tx) -> None:
        tx.execute("CREATE TABLE orders (amount TEXT, day TEXT, uuid TEXT, size TEXT)")
        tx.execute("INSERT INTO orders VALUES (?, ?, ?, ?)", parameters)
        tx.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", [parameters])

    assert engine.run(build_chain(save), Ticket(n=1)).reason is None
    assert fetch_rows(engine, "SELECT * FROM orders") == [("1234.10", "2026-03-04", str(UUID(int=7)), "l")] * 2


def build_query_graph(query):
    """Return a graph whose effect inserts `ticket.n`, and whose next node executes `query` with the parameter 1."""

    @gw.effect
    def save(ticket: Ticket, tx: gw.Tx) -> None:
        insert_row(tx, ticket.n)

    @gw.node
    def execute_query(context: gw.Context) -> Done:
        return Done(n=context.store.execute(query, (1,)).fetchone()[0])

    return build_chain(save, execute_query, output=Done)


def test_context_store_reads_rows_written_by_effect(engine):
    assert engine.run(build_query_graph("SELECT n + ? FROM tickets"), Ticket(n=4)).output == Done(n=5)


@pytest.mark.parametrize("query", ["UPDATE tickets SET n = ?", "WITH unused AS (SELECT 1) UPDATE tickets SET n = ?"])
def test_context_store_rejects_writes(engine, query):
    run = engine.run(build_query_graph(query), Ticket(n=4))
    assert (run.status, run.node) == ("failed", "execute_query")
    assert fetch_rows(engine, "SELECT n FROM tickets") == [(4,)]


def test_key_is_stable_across_retries_and_unique_per_visit_branch_and_run(engine):
    key_counts = Counter()

    @gw.effect
    def send(item: Item, key: gw.Key) -> Done:
        key_counts[key] += 1
        if key_counts[key] == 1:
            raise gw.Transient
        return Done(n=item.n)

    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, send, gw.loop(send, attempts=2, then=gw.END))
    for _ in range(2):
        assert engine.run(build_fan_out(worker), Ticket(n=2)).status == "done"
    assert list(key_counts.values()) == [2] * 8


def test_redriven_effect_keeps_its_key(engine):
    keys = []

    @gw.effect
    def send(ticket: Ticket, key: gw.Key) -> None:
        keys.append(key)
        if len(keys) == 1:
            raise ValueError("first attempt")

    assert engine.run(build_chain(send), Ticket(n=1)).status == "failed"
    assert engine.redrive()[0].status == "done"
    assert keys[0] == keys[1]


@pytest.mark.parametrize(
    ("decide", "status", "output", "attempt_count"),
    [
        (lambda engine, review: engine.accept(review), "done", Done(n=1), 2),
        (lambda engine, review: engine.accept(review, happened=True, edit={"n": 7}), "done", Done(n=7), 1),
        (lambda engine, review: engine.reject(review, "Do not send."), "stopped", None, 1),
    ],
    ids=["accepted", "happened", "rejected"],
)
def test_unrepeatable_effect_is_retried_only_after_review(engine, decide, status, output, attempt_count):
    attempts = []

    @gw.effect
    def send(ticket: Ticket) -> Done:
        attempts.append(ticket.n)
        if len(attempts) == 1:
            raise gw.Transient("connection reset")
        return Done(n=1)

    run = engine.run(build_chain(send, output=Done), Ticket(n=1))
    assert (run.status, run.reason_code) == ("waiting", "review_pending")
    assert engine.resume(run).status == "waiting"
    [review] = engine.reviews()
    assert review.kind == "effect"
    assert "connection reset" in review.reason
    decide(engine, review)
    run = engine.resume(run)
    assert (run.status, run.output) == (status, output)
    assert len(attempts) == attempt_count


def test_redriving_unrepeatable_effect_opens_review(engine):
    attempts = []

    @gw.effect
    def send(ticket: Ticket) -> None:
        attempts.append(ticket.n)
        raise OSError("partial write")

    assert engine.run(build_chain(send), Ticket(n=1)).status == "failed"
    [run] = engine.redrive()
    assert (run.status, run.reason_code) == ("waiting", "review_pending")
    assert len(attempts) == 1


def test_effect_can_be_called_directly_only_outside_run():
    sent_rows, error_codes = [], []

    @gw.effect
    def send(ticket: Ticket) -> None:
        sent_rows.append(ticket.n)

    @gw.node
    def call_effect(ticket: Ticket) -> None:
        try:
            send(ticket)
        except gw.GatewrightError as error:
            error_codes.append(error.code)
            raise

    send(Ticket(n=1))
    with gw.Engine(None) as engine:
        assert engine.run(build_chain(call_effect), Ticket(n=2)).status == "failed"
    assert error_codes == ["effect_called_directly"]
    assert sent_rows == [1]


def test_batch_with_effect_requires_id_function():
    @gw.effect
    def send(ticket: Ticket) -> None: ...

    with gw.Engine(None) as engine, raises_code(gw.UsageError, "id_function_required", match="id="):
        engine.run_many(build_chain(send), build_tickets(1))
