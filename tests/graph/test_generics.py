"""Generic contracts: unparametrized instances, and aliases as type arguments."""

from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.graph.contracts import get_contract
from tests.graph.factories import Ticket, build_chain, run_graph


class Item(BaseModel):
    text: str


class OtherItem(BaseModel):
    text: str


class Box[T](BaseModel):
    item: T


@dataclass
class DataclassBox[T]:
    item: T


type ItemAlias = Item
type OptionalItem = ItemAlias | None
type Json = dict[str, Json] | list[Json] | str


@pytest.mark.parametrize(
    ("contract", "value"),
    [
        (Box[Item], Box(item=Item(text="hi"))),
        (Box[Box[Item]], Box(item=Box(item=Item(text="hi")))),
        (Box[list[Item]], Box(item=[Item(text="hi")])),
        (list[Box[Item]], [Box(item=Item(text="hi"))]),
        (DataclassBox[Box[Item]], DataclassBox(Box(item=Item(text="hi")))),
    ],
)
def test_unparametrized_instance_is_accepted(contract, value):
    pack = gw.node(lambda ticket: value, name="pack", reads=[Ticket], returns=contract)
    run = run_graph(build_chain(pack, output=contract), Ticket("hi"))
    assert (run.status, run.output) == ("done", value)


@pytest.mark.parametrize("item", [OtherItem(text="hi"), {"text": "hi"}, "hi"])
def test_unparametrized_instance_with_another_item_type_fails(item):
    pack = gw.node(lambda ticket: Box(item=item), name="pack", reads=[Ticket], returns=Box[Item])
    assert run_graph(build_chain(pack, output=Box[Item]), Ticket("hi")).status == "failed"


def test_item_type_selects_the_member_of_a_union():
    @gw.node
    def pack(ticket: Ticket) -> Box[OtherItem] | Box[Item]:
        return Box(item=Item(text=ticket.text))

    graph = gw.Graph("union", input=Ticket, output=Box[Item])
    graph.chain(gw.START, pack)
    graph.branch(pack, {Box[OtherItem]: gw.DEAD_LETTER, Box[Item]: gw.END})
    assert run_graph(graph, Ticket("hi")).output == Box[Item](item=Item(text="hi"))


def test_reducer_may_return_an_unparametrized_instance():
    def concatenate(old, new):
        return Box(item=Item(text=old.item.text + new.item.text))

    @gw.node
    def pack(ticket: Ticket) -> Box[Item]:
        return Box[Item](item=Item(text=ticket.text))

    graph = build_chain(pack, pack.named("pack_again"), output=Box[Item], reducers={Box[Item]: concatenate})
    assert run_graph(graph, Ticket("hi")).output.item.text == "hihi"


def test_alias_as_type_argument_is_the_same_contract():
    @gw.node
    def pack(ticket: Ticket) -> Box[ItemAlias]:
        return Box[ItemAlias](item=Item(text=ticket.text))

    @gw.node
    def repack(box: Box[Item]) -> Box[ItemAlias]:
        return Box[Item](item=Item(text=box.item.text.upper()))

    assert run_graph(build_chain(pack, repack, output=Box[Item]), Ticket("hi")).output.item == Item(text="HI")


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (DataclassBox[ItemAlias], DataclassBox[Item], True),
        (Box[dict[str, Box[ItemAlias]]], Box[dict[str, Box[Item]]], True),
        (Box[OptionalItem | OtherItem], Box[Item | OtherItem | None], True),
        (Box[Json], Box[Json], True),
        (Box[ItemAlias], Box[OtherItem], False),
        (Box[Annotated[str, Field(description="A name.")]], Box[str], False),
    ],
)
def test_contract_identity_ignores_only_aliases(first, second, is_same):
    assert (get_contract(first) is get_contract(second)) is is_same


def test_alias_argument_keeps_the_schema_of_stored_requests():
    class Envelope[T](BaseModel):
        item: T

    assert get_contract(Envelope[ItemAlias]).reply_schema == Envelope[ItemAlias].model_json_schema()
