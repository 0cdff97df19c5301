import pytest
from pydantic import AliasChoices, AliasPath, BaseModel, Field, create_model

from gatewright.errors import UsageError
from tests.files.factories import Note, Topic, read_outcomes


@pytest.mark.parametrize(("name", "text"), [("a.csv", "id,body\n1,a"), ("a.jsonl", '{"id":1,"body":"a"}')])
def test_missing_column_can_be_mapped(name, text):
    with pytest.raises(UsageError, match=r"'text'.*'id', 'body'.*ReadOptions\(map=") as raised:
        read_outcomes(text, Note, name)
    assert raised.value.code == "column_not_found"
    assert read_outcomes(text, Note, name, map={"text": "Body"}) == [Note("1", "a")]


def test_missing_column_error_suggests_closest_name():
    with pytest.raises(UsageError) as raised:
        read_outcomes("id,texts\n1,a", Note)
    assert "{'text': 'texts'}" in raised.value.hint


def test_nullable_field_without_default_needs_column():
    with pytest.raises(UsageError, match="'size'", check=lambda error: error.code == "column_not_found"):
        read_outcomes("id,other\n1,a", create_model("Item", id=str, size=int | None))


def test_map_must_name_field():
    with pytest.raises(UsageError, match="'txet'", check=lambda error: error.code == "mapped_field_not_found"):
        read_outcomes("id,text\n1,a", Note, map={"txet": "text"})


@pytest.mark.parametrize(
    ("header", "field"),
    [
        ("x,Due-Day", str),
        ("x,ＤＵＥ ＤＡＹ", str),
        ("Due Day,due_day", str),
        ("due_day,input.due_day", str),
        ("due_day,deadline", (str, Field(alias="deadline"))),
        ("x,End", (str, Field(validation_alias=AliasChoices("deadline", "end")))),
    ],
)
def test_field_selects_best_matching_column(header, field):
    (item,) = read_outcomes(f"{header}\nfirst,second", create_model("Item", due_day=field))
    assert item.due_day == "second"


def test_alias_path_reads_nested_json_key():
    contract = create_model("Item", id=str, name=(str, Field(validation_alias=AliasPath("user", "name"))))
    (item,) = read_outcomes('{"id": 1, "user": {"name": "Bo"}}', contract, "a.jsonl")
    assert item.name == "Bo"


def test_nested_model_reads_prefixed_columns():
    class Order(BaseModel):
        note: Note
        sizes: list[int]
        plan: str = Field(alias="planName")

    outcomes = read_outcomes("note.id,Note Text,sizes,Plan Name\n01,a,1; 2,pro", Order)
    assert outcomes == [Order(note=Note("01", "a"), sizes=[1, 2], planName="pro")]


def test_optional_nested_model_is_none_if_its_cells_are_empty():
    orders = read_outcomes("id,note.id,note.text\n1,,\n2,7,a", create_model("Order", id=str, note=Note | None))
    assert [order.note for order in orders] == [None, Note("7", "a")]


@pytest.mark.parametrize(
    ("column", "contract", "expected"),
    [("Topics", list[Topic], ["a"]), ("topic", list[Topic], ["a"]), ("value", Topic, "a")],
)
def test_contract_without_fields_reads_column_named_after_type(column, contract, expected):
    assert read_outcomes(f"id,{column}\n1,a", contract) == [expected]
