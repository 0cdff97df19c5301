"""Deferred annotations, `type` aliases and lazy imports."""

from dataclasses import dataclass, make_dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NewType, TypedDict, Union

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

import gatewright as gw
from tests.cli.driver import gatewright
from tests.graph.factories import Draft, Note, Ticket, assert_fault, build_chain, get_faults, run_graph

type TicketAlias = Ticket
type AnnotatedDraft = Annotated[Draft, "anything"]
type DraftOrNote = AnnotatedDraft | Note
type ListOf[T] = list[T]
type Identity[T] = T
type Decision = gw.Accept | gw.Reject
type Length = Literal["short", "long"]
type Text = str
type Boxed[T] = Box[T]
type Either[A, B = gw.Stop] = A | B
type OneOf[*Ts] = Union[*Ts]
type NonEmptyDrafts = Annotated[list[Draft], Field(min_length=1)]
type OptionalLength = Literal[Length, "none"]
type UndefinedAlias = NeverImported
type RecursiveList = list[RecursiveList]

if TYPE_CHECKING:
    from decimal import Decimal as NeverImported


class Box[T](BaseModel):
    item: T


def test_annotation_may_be_a_forward_reference():
    @gw.node
    def wrap(*, ticket: Ticket) -> list[DefinedLater]:
        return [DefinedLater(ticket.text)]

    @dataclass
    class DefinedLater:
        text: str

    assert run_graph(build_chain(wrap, output=list[DefinedLater]), Ticket("hi")).output == [DefinedLater("hi")]


def test_nodes_created_in_a_loop_keep_their_annotations():
    result_types, nodes = [make_dataclass(name, [("text", str)]) for name in ("First", "Second")], []
    for annotation in result_types:

        def create(ticket: Ticket, cls=annotation) -> annotation:
            return cls(ticket.text)

        nodes.append(gw.node(create, name=annotation.__name__.lower()))
    assert run_graph(build_chain(*nodes, output=result_types[0]), Ticket("hi")).output == result_types[0]("hi")


def test_alias_resolves_to_its_value():
    @gw.node
    def write(ticket: TicketAlias) -> DraftOrNote | gw.Stop:
        return Draft(ticket.text)

    @gw.gate
    def check(draft: Identity[Draft]) -> Decision:
        return gw.Accept()

    @gw.router
    def choose(draft: gw.Accepted[AnnotatedDraft]) -> Length:
        return "short"

    @gw.node
    def duplicate(draft: Identity[Draft | None]) -> ListOf[AnnotatedDraft]:
        return [draft, draft]

    graph = gw.Graph("aliases", input=TicketAlias, output=ListOf[Draft])
    graph.chain(gw.START, write)
    graph.branch(write, {AnnotatedDraft: check, Note: gw.DEAD_LETTER})
    graph.branch(check, accept=choose, reject=gw.DEAD_LETTER)
    graph.branch(choose, short=duplicate, long=gw.DEAD_LETTER)
    graph.chain(duplicate, gw.END)
    assert run_graph(graph, Ticket("hi")).output == [Draft("hi")] * 2


def test_alias_of_bare_type_is_unnamed():
    @gw.node
    def get_text(ticket: Ticket) -> Text: ...

    assert "NewType" in assert_fault(build_chain(get_text), "unnamed_type").fix


@pytest.mark.parametrize("quote", ["", '"'])
def test_target_may_import_graph_and_types_lazily(tmp_path, monkeypatch, quote):
    monkeypatch.chdir(tmp_path)
    name = f"lazy_target{len(quote)}"
    Path(f"{name}_types.py").write_text("from typing import NewType\nTopic = NewType('Topic', str)")
    Path(f"{name}_flow.py").write_text(
        f"import gatewright as gw\nlazy from {name}_types import Topic\n"
        f"@gw.node\ndef uppercase(topic: {quote}Topic{quote}) -> Topic: return topic.upper()\n"
        "flow = gw.Graph('flow', input=Topic, output=Topic)\nflow.chain(gw.START, uppercase, gw.END)"
    )
    Path(f"{name}.py").write_text(f"lazy from {name}_flow import flow")
    Path("topics.csv").write_text("topic\nhi")
    for target in (f"{name}.py", f"{name}.py:flow"):
        assert [result["output"] for result in gatewright(f"run {target} topics.csv --json").lines] == ["HI"]


@pytest.mark.parametrize(
    ("alias", "output", "result"),
    [
        (Boxed[Draft], Box[Draft], Box[Draft](item=Draft("hi"))),
        (Either[ListOf[Boxed[Draft]]], ListOf[Boxed[Draft]], [Box[Draft](item=Draft("hi"))]),
        (Either[Draft], Draft, Draft("hi")),
        (OneOf[Draft, gw.Stop], Draft, Draft("hi")),
    ],
)
def test_generic_alias_arguments_are_substituted(alias, output, result):
    create = gw.node(lambda _: result, name="create", reads=[Ticket], returns=alias)
    assert run_graph(build_chain(create, output=output), Ticket("hi")).output == result


def test_router_may_return_union_of_literal_aliases():
    @gw.router
    def choose(ticket: Ticket) -> OptionalLength | Length:
        return "long"

    graph = gw.Graph("routing", input=Ticket)
    graph.chain(gw.START, choose)
    graph.branch(choose, short=gw.DEAD_LETTER, long=gw.END, none=gw.DEAD_LETTER)
    assert run_graph(graph, Ticket("hi")).status == "done"


def build_llm_node(output):
    return gw.llm(output, lambda ticket: ticket.text, name="ask", reads=[Ticket])


def test_unnamed_constraint_is_a_fault():
    @gw.node
    def read(tickets: Annotated[Ticket | None, AfterValidator(bool)] = None) -> None: ...

    for node in (build_llm_node(NonEmptyDrafts), build_llm_node(NonEmptyDrafts.__value__), read):
        assert_fault(build_chain(node), "unnamed_constraint")


def test_named_constraint_is_validated():
    named_type = NewType("named", NonEmptyDrafts)
    run = run_graph(
        build_chain(build_llm_node(named_type), output=named_type),
        Ticket("hi"),
        {"value": []},
        {"value": [{"text": "a"}]},
    )
    assert (run.output, run.calls) == ([Draft("a")], 2)


def test_newtype_of_str_alias_is_plain_text():
    named_type = NewType("named", Text)
    graph = build_chain(build_llm_node(named_type), output=named_type)
    assert run_graph(graph, Ticket("hi"), "plain text").output == "plain text"


@pytest.mark.parametrize("output_type", [Draft | None, Either[Draft]])
def test_union_model_output_is_a_fault(output_type):
    assert "union_model_output" in [fault.code for fault in get_faults(build_chain(build_llm_node(output_type)))]


@pytest.mark.parametrize(
    ("annotation", "code", "type_name"),
    [
        (UndefinedAlias | None, "unresolvable_type", "NeverImported"),
        (list[UndefinedAlias], "unresolvable_type", "NeverImported"),
        (RecursiveList, "recursive_type", "RecursiveList"),
    ],
)
def test_fault_names_unresolvable_alias(annotation, code, type_name):
    node = gw.node(lambda _: None, name="create", reads=[Ticket], returns=annotation)
    assert type_name in assert_fault(build_chain(node), code).problem


def test_llm_with_unresolvable_alias_raises_immediately():
    with pytest.raises(gw.UsageError, match="UndefinedAlias.*NeverImported") as exception_info:
        build_llm_node(UndefinedAlias)
    assert exception_info.value.code == "unresolvable_type"


def test_csv_cells_are_parsed_through_generic_alias(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("bills.py").write_text(
        "import datetime, decimal, pydantic, gatewright as gw\ntype Maybe[T] = T | None\n"
        "class Bill(pydantic.BaseModel):\n  amount: Maybe[decimal.Decimal]\n  day: Maybe[datetime.date]\n"
        "@gw.node\ndef identity(bill: Bill) -> Bill: return bill\n"
        "flow = gw.Graph('flow', input=Bill, output=Bill)\nflow.chain(gw.START, identity, gw.END)"
    )
    Path("bills.csv").write_text("amount;day\n1.234;25/03/2026\n12,50;")
    assert [result["output"] for result in gatewright("run bills.py bills.csv --json").lines] == [
        {"amount": "1234", "day": "2026-03-25"},
        {"amount": "12.50", "day": None},
    ]


def test_csv_cells_are_parsed_through_literal_and_recursive_aliases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.py").write_text(
        "import typing, pydantic, gatewright as gw\ntype Red = typing.Literal['red']\n"
        "type NestedList = list[NestedList]\n"
        "class Row(pydantic.BaseModel):\n  colour: typing.Literal[Red, 'blue']\n  nested: NestedList\n"
        "@gw.node\ndef identity(row: Row) -> Row: return row\n"
        "flow = gw.Graph('flow', input=Row, output=Row)\nflow.chain(gw.START, identity, gw.END)"
    )
    Path("rows.csv").write_text("colour;nested\nRED;[[], [[]]]")
    assert gatewright("run rows.py rows.csv --json").lines[0]["output"] == {"colour": "red", "nested": [[], [[]]]}


def test_default_parameter_may_have_unhashable_metadata():
    @gw.node
    def write(ticket: Ticket, times: Annotated[int, Field(gt=0), {"doc": []}] | None = 2) -> Draft:
        return Draft(ticket.text * times)

    assert run_graph(build_chain(write, output=Draft), Ticket("hi")).output == Draft("hihi")


class Cat(BaseModel):
    lives: int = 9


class Dog(BaseModel):
    tricks: int = 0


Pet = NewType("Pet", Cat | Dog)


def test_named_union_works_as_input_result_and_reply():
    identity = gw.node(lambda pet: pet, name="identity", reads=[Pet], returns=Pet)
    graph = gw.Graph("pets", input=Pet, output=Pet)
    graph.chain(gw.START, identity, gw.END)
    assert [run_graph(graph, value).output for value in (Dog(tricks=2), {"tricks": 2})] == [Dog(tricks=2)] * 2
    run = run_graph(
        build_chain(build_llm_node(Pet), output=Pet), Ticket("hi"), {"pet": {"tricks": 1}}, {"value": {"tricks": 2}}
    )
    assert (run.output, run.calls) == (Dog(tricks=2), 2)


def test_named_union_among_results_is_ambiguous():
    node = gw.node(lambda _: Cat(), name="create", reads=[Ticket], returns=Pet | Cat)
    assert_fault(build_chain(node), "ambiguous_result_types")


def test_error_names_validator_that_fails_on_stored_value():
    class Tagged(BaseModel):
        tags: Annotated[list[str], BeforeValidator(lambda text: text.split("|"))]

    graph = gw.Graph("tags", input=Tagged)
    graph.chain(gw.START, gw.node(lambda _: None, name="drop", reads=[Tagged], returns=None), gw.END)
    with pytest.raises(gw.UsageError, match="Tagged.*AttributeError"):
        run_graph(graph, Tagged(tags="a|b"))


class Entry(TypedDict):
    text: str


@pytest.mark.parametrize(
    ("annotation", "data", "expected"),
    [
        (date | None, "2026-01-02", date(2026, 1, 2)),
        (Cat | list[Cat], [{}], [Cat()]),
        (Entry, {"text": "a"}, {"text": "a"}),
    ],
)
def test_plain_data_is_coerced_to_named_union_or_typed_dict(annotation, data, expected):
    named_type = NewType("named", annotation)
    graph = gw.Graph("plain", input=named_type, output=named_type)
    graph.chain(gw.START, gw.node(lambda value: value, name="identity", reads=[named_type], returns=named_type), gw.END)
    assert run_graph(graph, data).output == expected
