"""The engine copies large values without a round trip through JSON. Their readers must observe no difference."""

import copy
import enum
import operator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, PrivateAttr

import gatewright as gw
from tests.engine.factories import Answer, Ticket, build_chain

LONG_TEXT = "é" * 10_000
READER_COUNT = 6
JSON_VALUES = st.recursive(
    st.integers() | st.text(), lambda children: st.lists(children) | st.dictionaries(st.text(), children)
)


class Kind(enum.Enum):
    MEMO = "memo"


@dataclass
class Page:
    words: list[str]


class Document(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")
    text: str = Field(alias="body")
    pages: list[Page]
    tags: dict[str, int]
    metadata: dict[str, Any]
    constants: tuple[Kind, Decimal, datetime] = (Kind.MEMO, Decimal("1.50"), datetime(2026, 3, 4, tzinfo=UTC))


class UnionModel(BaseModel):
    text: str
    part: Answer | dict[str, str]


class CustomCodecModel(BaseModel):
    text: str
    items: Annotated[
        list[int], PlainValidator(lambda value: value), PlainSerializer(lambda value: value, when_used="json")
    ]


class SetModel(BaseModel):
    text: str
    members: set[int]


class ExcludedFieldModel(BaseModel):
    text: str
    extra: int = Field(0, exclude=True)
    _private: int = PrivateAttr(0)


class AnyFieldModel(BaseModel):
    text: str
    extra: Any = None


def clear_containers(value):
    """Empty every list, set and dict that is reachable from `value`, to reveal any that it shares with a copy."""
    if isinstance(value, dict | list | set):
        for child in value.values() if isinstance(value, dict) else value:
            clear_containers(child)
        value.clear()
    elif isinstance(value, BaseModel):
        clear_containers(dict(value))
    elif isinstance(value, Page):
        clear_containers(value.words)


def collect_reader_arguments(value):
    """Return what each of `READER_COUNT` consecutive nodes receives for `value`. Each then mutates its argument."""
    arguments = []

    def read(argument):
        arguments.append(copy.deepcopy(argument))
        clear_containers(argument)

    readers = [gw.node(read, name=f"read_{index}", reads=[type(value)], returns=None) for index in range(READER_COUNT)]
    with gw.Engine(None) as engine:
        assert engine.run(build_chain(*readers, input=type(value)), value).status == "done"
    return arguments


@settings(max_examples=30)
@given(words=st.lists(st.text()), extra=JSON_VALUES)
def test_each_reader_receives_independent_copy(words, extra):
    tags = dict.fromkeys(words, 1)
    document = Document(body=LONG_TEXT, pages=[Page(words)], tags=tags, metadata={"a": extra}, extra_field=[extra])
    assert collect_reader_arguments(document) == [document] * READER_COUNT


def test_copy_preserves_union_member_type():
    value = UnionModel(text=LONG_TEXT, part=Answer(text="a"))
    assert collect_reader_arguments(value) == [value] * READER_COUNT


def test_copies_do_not_share_field_with_custom_codec():
    value = CustomCodecModel(text=LONG_TEXT, items=[1])
    assert collect_reader_arguments(value) == [value] * READER_COUNT


@settings(max_examples=100)
@given(members=st.sets(st.integers(0, 50), min_size=4, max_size=8))
@example(members={17, 30, 22, 33})
def test_each_reader_iterates_set_in_same_order(members):
    arguments = collect_reader_arguments(SetModel(text=LONG_TEXT, members=members))
    assert len({tuple(argument.members) for argument in arguments}) == 1


@pytest.mark.parametrize(
    ("model_type", "field_name", "value"),
    [(ExcludedFieldModel, "extra", 1), (ExcludedFieldModel, "_private", 1), (AnyFieldModel, "extra", object())],
)
def test_reduced_value_that_json_would_change_fails_before_it_is_read(engine, model_type, field_name, value):
    def set_field(total, part):
        setattr(total, field_name, value)
        return total

    produce = gw.node(lambda: model_type(text=LONG_TEXT), name="produce", reads=[], returns=model_type)
    read = gw.node(lambda total: None, name="read", reads=[model_type], returns=type(None))
    graph = build_chain(produce, produce.named("produce_again"), read, reducers={model_type: set_field})
    run = engine.run(graph, Ticket(n=1))
    assert (run.status, run.reason_code, run.node) == ("failed", "reducer", "read")
    assert model_type.__name__ in run.reason


def test_dead_letter_of_reducer_error_holds_previous_total(engine):
    def append_first_character(total, part):
        return Answer(text=total.text + part.text[0])

    produce = gw.node(lambda: Answer(text=LONG_TEXT), name="produce", reads=[], returns=Answer)
    produce_empty = gw.node(lambda total: Answer(text=""), name="produce_empty", reads=[Answer], returns=Answer)
    nodes = produce, produce.named("produce_again"), produce_empty
    run = engine.run(build_chain(*nodes, reducers={Answer: append_first_character}), Ticket(n=1))
    assert run.reason_code == "reducer"
    assert engine.dead_letters()[0].value == {"text": f"{LONG_TEXT}é"}


def test_reader_and_dead_letter_get_total_from_before_current_step(engine):
    @gw.node
    def extend(total: list[Answer] | None) -> list[Answer]:
        texts = [part.text for part in total or []]
        assert texts == [f"{index}{LONG_TEXT}" for index in range(len(texts))]
        clear_containers(total)
        return [Answer(text=f"{len(texts)}{LONG_TEXT}")]

    last_node = extend.named("extend_last")
    graph = gw.Graph("reducing", input=Ticket, output=None, reducers={list[Answer]: operator.add})
    graph.chain(gw.START, extend, gw.loop(extend, attempts=4, then=last_node))
    graph.chain(last_node, gw.DEAD_LETTER)
    run = engine.run(graph, Ticket(n=1))
    assert (run.status, run.reason_code) == ("stopped", "dead_letter")
    assert [part["text"][0] for part in engine.dead_letters()[0].value] == ["0", "1", "2", "3"]
