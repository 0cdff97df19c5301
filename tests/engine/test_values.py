"""Validation, serialization and isolation of the values that nodes return and read."""

import enum
import math
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import Answer, Done, Item, Ticket, build_chain, echo_prompt, fetch_rows

UTC_OFFSET = timedelta(hours=5, minutes=30)


class Names(BaseModel):
    names: list[str]


class Color(enum.Enum):
    RED = "red"


class Sample(BaseModel):
    """Fields that a plain round trip through JSON would change."""

    color: Color = Color.RED
    amount: Decimal = Decimal("1.10")
    tags: set[str] = {"a", "b"}
    timestamp: datetime = datetime(2026, 3, 4, 5, 6, tzinfo=timezone(UTC_OFFSET))
    text: str = "a\0b 🙂"
    ratio: float = 0.1


def build_review_graph(sample):
    """Return a graph that produces `sample` and waits for a review, so that resuming reads it from the journal."""
    produce = gw.node(lambda: sample, name="produce", reads=[], returns=Sample)
    review = gw.review(Sample, name="review")
    graph = gw.Graph("sample", input=Ticket, output=Sample)
    graph.chain(gw.START, produce, review)
    graph.branch(review, accept=gw.END, reject=gw.DEAD_LETTER)
    return graph


def test_result_mutated_after_validation_fails_node_without_being_stored(engine):
    @gw.node
    def append_invalid_name(ticket: Ticket) -> Names:
        result = Names(names=["a"])
        result.names.append(None)
        return result

    run = engine.run(build_chain(append_invalid_name, output=Names), Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "bug")
    assert "Names.names.1" in run.reason
    assert [step.kind for step in engine.steps(run)] == ["failure"]


def test_result_of_undeclared_type_fails_node():
    @gw.node
    def return_wrong_type(ticket: Ticket) -> Done:
        return Item(n=1)

    with gw.Engine(None) as engine:
        run = engine.run(build_chain(return_wrong_type, output=Done), Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "bug")
    assert "Item" in run.reason
    assert "Done" in run.reason


def test_restart_preserves_precision_offset_and_nul_characters(db):
    graph = build_review_graph(Sample())
    with gw.Engine(db) as engine:
        engine.run(graph, Ticket(n=1, text="\0"))
    with gw.Engine(db, graphs=[graph]) as engine:
        engine.accept(engine.reviews()[0])
        [run] = engine.resume()
    assert run.output == Sample()
    assert str(run.output.amount) == "1.10"
    assert run.output.timestamp.utcoffset() == UTC_OFFSET


@pytest.mark.parametrize("ratio", [math.nan, math.inf])
def test_non_finite_float_fails_node_with_field_path(ratio):
    with gw.Engine(None) as engine:
        run = engine.run(build_review_graph(Sample(ratio=ratio)), Ticket(n=1))
    assert (run.status, run.reason_code, run.node) == ("failed", "bug", "produce")
    assert "Sample.ratio" in run.reason


@settings(max_examples=40)
@given(
    st.builds(
        Sample,
        amount=st.decimals(allow_nan=False, allow_infinity=False),
        tags=st.sets(st.text()),
        timestamp=st.datetimes(timezones=st.just(UTC)),
        text=st.text(),
        ratio=st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_value_round_trips_through_journal(sample):
    with gw.Engine(None) as engine:
        engine.run(build_review_graph(sample), Ticket(n=1))
        engine.accept(engine.reviews()[0])
        assert engine.resume()[0].output == sample


def test_mutating_argument_or_result_affects_no_other_reader(optional_store_path):
    result = Names(names=["a"])

    @gw.node
    def produce(ticket: Ticket) -> Names:
        ticket.n = 99
        return result

    @gw.node
    def mutate(names: Names) -> None:
        names.names.append("argument")
        result.names.append("result")

    @gw.node
    def read(names: Names, ticket: Ticket) -> Answer:
        return Answer(text=f"{names.names} {ticket.n}")

    input_ticket = Ticket(n=1)
    with gw.Engine(optional_store_path) as engine:
        run = engine.run(build_chain(produce, mutate, read, output=Answer), input_ticket)
    assert run.output.text == "['a'] 1"
    assert input_ticket.n == 1


def test_journal_stores_only_new_part_of_reduced_value(engine):
    @gw.node
    def add_name(context: gw.Context) -> Names:
        return Names(names=[str(context.visit)])

    def concatenate(total, part):
        return Names(names=total.names + part.names)

    graph = gw.Graph("reducing", input=Ticket, output=Names, reducers={Names: concatenate})
    graph.chain(gw.START, add_name, gw.loop(add_name, attempts=3, then=gw.END))
    run = engine.run(graph, Ticket(n=1))
    assert run.output.names == ["1", "2", "3"]
    assert [step.data for step in engine.steps(run)] == [{"names": ["1"]}, {"names": ["2"]}, {"names": ["3"]}]


def test_file_sent_to_model_by_several_runs_is_stored_once(db):
    class Scan(BaseModel):
        n: int
        page: gw.File

    @gw.llm(Answer)
    def read(scan: Scan) -> list:
        return ["Read this", scan.page]

    page, model = gw.File(b"\x89PNG\0" * 100, "image/png", "page.png"), ScriptedModel(echo_prompt)
    with gw.Engine(db, models=model) as engine:
        runs = engine.run_many(build_chain(read, input=Scan, output=Scan), [Scan(n=n, page=page) for n in range(3)])
        assert [run.output.page for run in runs] == [page] * 3
        assert fetch_rows(engine, "SELECT COUNT(*) FROM gw_files") == [(1,)]
    assert model.requests[0].messages[0].parts[1] == page
