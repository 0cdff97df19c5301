"""The checks of edges, cycles, nesting, reducers and serializability."""

import datetime
import decimal
import enum
import pathlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any, NewType

import pydantic
import pytest

import gatewright as gw
from tests.graph.factories import (
    Draft,
    Note,
    Ticket,
    assert_fault,
    build_chain,
    build_gate,
    build_llm,
    build_node,
    build_router,
    get_faults,
)


def test_misspelled_outcome_is_an_unknown_outcome_and_a_missing_edge():
    gate = build_gate("gate", Ticket)
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, gate)
    graph.branch(gate, accept=gw.END, rejcet=gw.END)
    unknown_outcome, missing_edge = get_faults(graph)
    assert (unknown_outcome.code, missing_edge.code) == ("unknown_outcome", "missing_edge")
    assert "reject" in unknown_outcome.fix
    assert unknown_outcome.path == ("START", "gate")
    assert "reject" in missing_edge.problem


def test_optional_result_requires_a_branch():
    assert_fault(build_chain(build_node("maybe", returns=Draft | None)), "ambiguous_fixed_edge")


def test_duplicate_node_name_is_a_fault():
    assert get_faults(build_chain(build_node("a"), build_node("a")))[0].code == "duplicate_name"


def test_graph_requires_start_edge_and_input():
    assert_fault(gw.Graph("g", input=Ticket), "missing_start_edge")
    assert_fault(build_chain(build_node("a"), input=None), "missing_input")


def test_node_without_path_to_end_is_a_fault():
    graph = gw.Graph("g", input=Ticket, max_steps=5)
    first = build_node("a")
    graph.chain(gw.START, first, first)
    assert_fault(graph, "no_path_to_end")


def build_cycle(get_back_target, **options):
    first, router = build_node("a"), build_router("router", Ticket)
    graph = gw.Graph("g", input=Ticket, **options)
    graph.chain(gw.START, first, router)
    graph.branch(router, {True: gw.END, False: get_back_target(first)})
    return graph


def test_cycle_requires_loop_or_max_steps():
    assert assert_fault(build_cycle(lambda node: node), "unbounded_cycle").path == ("START", "a", "router", "a")
    assert_fault(build_cycle(lambda node: gw.loop(node, attempts=2, then=node)), "unbounded_cycle")
    build_cycle(lambda node: node, max_steps=9).check()
    build_cycle(lambda node: gw.loop(node, attempts=2, then=gw.END)).check()


def test_cycle_through_failure_edge_is_a_fault():
    first = build_node("a")
    graph = build_chain(first)
    graph.on_failure(first, first)
    assert_fault(graph, "unbounded_cycle")


def test_graph_cannot_contain_itself():
    graph = gw.Graph("g", input=Ticket)
    graph.chain(gw.START, build_chain(gw.parallel(graph), name="inner"), gw.END)
    assert assert_fault(graph, "recursive_graph").path == ("g", "inner", "g", "g")


def build_nested_graph(depth, use_count=1):
    graph = build_chain(build_llm("ask", returns=Note))
    for _ in range(depth):
        graph = build_chain(*(graph.named(f"use{index}") for index in range(use_count)))
    return graph


def test_nesting_depth_and_node_count_are_limited():
    assert build_nested_graph(50).check().calls.max == 1
    assert_fault(build_nested_graph(51), "nesting_too_deep")
    assert_fault(build_nested_graph(1500), "nesting_too_deep")
    assert_fault(build_nested_graph(30, use_count=2), "too_many_nodes")


def test_two_parameters_of_one_type_are_a_fault():
    assert_fault(build_chain(build_node("a", Ticket, Ticket | None)), "duplicate_parameter_type")


def test_reducer_requires_a_result_type_of_its_graph():
    assert_fault(build_chain(build_node("a"), reducers={Note: max}), "unused_reducer")
    assert_fault(build_chain(build_gate("gate", Ticket), reducers={gw.Accepted[Ticket]: max}), "reducer_for_verdict")


def build_wrapper_model(annotation):
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    return pydantic.create_model("Wrapper", __config__=config, value=(annotation, ...))


class Box[T](pydantic.BaseModel):
    value: T


class Client: ...


class Color(enum.Enum):
    RED = "red"


@dataclass
class Tree:
    type: str
    fields: list[Tree]


@pytest.mark.parametrize(
    "annotation",
    [
        gw.Accepted[Draft],
        list[gw.Rejected[Draft]],
        build_wrapper_model(dict[str, list[build_wrapper_model(gw.Accepted[Draft] | None)]]),
        make_dataclass("Pair", [("value", tuple[int, gw.Rejected[Draft]])]),
        Box[gw.Accepted[Draft]],
        NewType("Hidden", gw.Accepted[Draft]),
    ],
)
def test_result_or_input_cannot_contain_a_verdict(annotation):
    assert_fault(build_chain(build_node("a", returns=annotation)), "verdict_in_contract")
    assert_fault(build_chain(build_node("a"), input=annotation), "verdict_in_contract")


@pytest.mark.parametrize(
    "annotation",
    [
        build_wrapper_model(Client),
        build_wrapper_model(list[Client] | None),
        build_wrapper_model(Callable[[], int]),
        build_wrapper_model(type[int]),
        build_wrapper_model(pydantic.SecretStr),
        make_dataclass("Plain", [("value", Client)]),
        NewType("Handle", Client),
    ],
)
def test_unserializable_contract_is_a_fault(annotation):
    assert_fault(build_chain(build_node("a", returns=annotation)), "not_serializable")


def test_fault_names_undefined_field_type():
    node = build_node("a", returns=make_dataclass("Wrapper", [("value", "Undefined")]))
    assert "Undefined" in assert_fault(build_chain(node), "unresolvable_type").problem


CLIENT_SERIALIZER = pydantic.PlainSerializer(lambda _: "client")
PLAIN_DATA_TYPES = [
    datetime.datetime,
    decimal.Decimal,
    uuid.UUID,
    pathlib.Path,
    Color,
    set[int],
    dict[str, Any],
    bytes,
    Tree,
]


@pytest.mark.parametrize("annotation", [*PLAIN_DATA_TYPES, pydantic.HttpUrl])
def test_plain_data_is_valid_model_output(annotation):
    assert build_chain(build_llm("a", returns=build_wrapper_model(annotation))).check().calls.max == 1


@pytest.mark.parametrize(
    ("annotation", "code"),
    [
        (list[gw.File], "file_in_model_output"),
        (Annotated[Client, pydantic.BeforeValidator(lambda _: Client()), CLIENT_SERIALIZER], "missing_json_schema"),
    ],
)
def test_storable_contract_can_be_invalid_model_output(annotation, code):
    build_chain(build_node("a", returns=build_wrapper_model(annotation))).check()
    assert_fault(build_chain(build_llm("a", returns=build_wrapper_model(annotation))), code)
