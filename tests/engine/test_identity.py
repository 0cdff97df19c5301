"""Which inputs, and which versions of the code, the engine treats as equal."""

import importlib
import sys
import time
import uuid
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

import gatewright as gw
from tests.engine.factories import Answer, Done, Item, Ticket, build_chain, get_ticket_number, raises_code

MODULE_TEMPLATE = """
import gatewright as gw
from tests.engine.factories import Answer, Ticket, build_chain

@gw.node
def produce(ticket: Ticket) -> Answer:
    return Answer(text="{text}")

graph = build_chain(produce, output=Answer)
"""


class Refund(BaseModel):
    kind: Literal["refund"] = "refund"
    amount: int


class Charge(BaseModel):
    kind: Literal["charge"] = "charge"
    amount: int


class Order(BaseModel):
    action: Refund | Charge = Field(discriminator="kind")


def build_no_op_graph(input_type, **options):
    no_op = gw.node(lambda: None, name="no_op", reads=[], returns=type(None))
    return build_chain(no_op, input=input_type, **options)


def test_inputs_that_differ_only_in_union_discriminator_are_distinct(engine):
    @gw.node
    def read_kind(order: Order) -> Answer:
        return Answer(text=order.action.kind)

    graph = build_chain(read_kind, input=Order, output=Answer)
    engine.run_many(graph, [Order(action=Refund(amount=5))])
    [run] = engine.run_many(graph, [Order(action=Charge(amount=5))])
    assert run.output.text == "charge"


def test_generated_default_does_not_affect_input_identity(engine):
    class Row(BaseModel):
        n: int
        trace_id: uuid.UUID = Field(default_factory=uuid.uuid4)

    graph = build_no_op_graph(Row, id=get_ticket_number)
    engine.run_many(graph, [{"n": 1}])
    assert engine.run_many(graph, [{"n": 1}])[0].status == "done"


def test_dict_order_does_not_affect_input_identity(engine):
    class Row(BaseModel):
        n: int
        tags: dict[str, int]

    graph = build_no_op_graph(Row, id=get_ticket_number)
    engine.run_many(graph, [Row(n=1, tags={"a": 1, "b": 2})])
    assert engine.run_many(graph, [Row(n=1, tags={"b": 2, "a": 1})])[0].status == "done"


def test_trailing_decimal_zeros_do_not_affect_input_identity(engine):
    class Row(BaseModel):
        total: Decimal

    graph = build_no_op_graph(Row)
    run_ids = {total: engine.run_many(graph, [{"total": total}])[0].id for total in ("25.00", "25", "250")}
    assert run_ids["25"] == run_ids["25.00"]
    assert run_ids["25"] != run_ids["250"]


def test_results_are_stale_after_reloading_module_edited_since_import(tmp_path, monkeypatch, engine):
    monkeypatch.delitem(sys.modules, "edited_flow", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    module_path = tmp_path / "edited_flow.py"
    module_path.write_text(MODULE_TEMPLATE.format(text="old"))
    module = importlib.import_module("edited_flow")
    time.sleep(0.02)  # File timestamps have a coarser resolution than the clock.
    module_path.write_text(MODULE_TEMPLATE.format(text="newer"))
    assert engine.run_many(module.graph, [Ticket(n=1)])[0].output.text == "old"
    with raises_code(gw.StaleResults, "stale_results"):
        engine.run_many(importlib.reload(module).graph, [Ticket(n=1)])


def test_results_are_stale_after_selector_closure_changes(engine):
    def build_graph(n):
        def select_items(ticket: Ticket) -> list[Item]:
            return [Item(n=n)]

        @gw.node
        def work(item: Item) -> Done:
            return Done(n=item.n)

        return build_chain(gw.each(work, limit=3, over=select_items), output=list[Done])

    engine.run_many(build_graph(1), [Ticket(n=1)])
    with raises_code(gw.StaleResults, "stale_results"):
        engine.run_many(build_graph(2), [Ticket(n=1)])


def test_corrected_row_replaces_run_unless_it_had_effect(engine):
    written_rows = []

    @gw.effect
    def write(ticket: gw.Accepted[Ticket], key: gw.Key) -> None:
        written_rows.append((ticket.value.n, ticket.value.text))

    @gw.gate
    def validate(ticket: Ticket) -> gw.Accept | gw.Reject | gw.Unsure:
        return {"invalid": gw.Reject("Invalid."), "unclear": gw.Unsure("Unclear.")}.get(ticket.text, gw.Accept())

    review = gw.review(Ticket)
    graph = gw.Graph("writing", input=Ticket, id=get_ticket_number)
    graph.chain(gw.START, validate)
    graph.branch(validate, accept=write, reject=gw.DEAD_LETTER, unsure=review)
    graph.branch(review, accept=write, reject=gw.END)
    graph.chain(write, gw.END)
    original_texts = ["valid", "invalid", "unclear", "invalid"]
    engine.run_many(graph, [Ticket(n=n, text=text) for n, text in enumerate(original_texts)])
    # Ticket 3 has two different corrections, so neither is applied.
    corrected_rows = [*(Ticket(n=n, text="new") for n in range(4)), Ticket(n=3, text="conflicting")]

    for run in engine.run_many(graph, corrected_rows):
        assert run.reason_code == "id_conflict"
        assert "--corrected" in run.reason

    runs = engine.run_many(graph, corrected_rows, corrected=True)
    assert [run.status for run in runs] == ["failed", "done", "done", "failed", "failed"]
    assert sorted(written_rows) == [(0, "valid"), (1, "new"), (2, "new")]
    assert engine.reviews() == []
    assert [dead_letter.run for dead_letter in engine.dead_letters()] == ["3"]
