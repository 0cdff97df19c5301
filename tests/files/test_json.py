import json
from decimal import Decimal

import pytest
from pydantic import BaseModel, create_model

from gatewright.errors import UsageError
from tests.files.factories import (
    SALE_OBJECTS,
    SALES,
    Invalid,
    Note,
    Sale,
    Topic,
    get_outcomes,
    read_outcomes,
    read_text_rows,
)

SALE_LINES = [json.dumps(sale) for sale in SALE_OBJECTS]
LAYOUTS = {
    "array": ("a.json", json.dumps(SALE_OBJECTS, indent=1)),
    "wrapper object": ("a.json", json.dumps({"count": 2, "sales": SALE_OBJECTS})),
    "blank lines": ("a.jsonl", "\n\n".join(SALE_LINES)),
    "lines named .json": ("a.json", "\n".join(SALE_LINES)),
    "array named .jsonl": ("a.jsonl", json.dumps(SALE_OBJECTS)),
    "lines with commas": ("a.ndjson", ",\n".join(SALE_LINES)),
    "trailing comma": ("a.json", f"[\n{','.join(SALE_LINES)},\n]"),
    "consecutive objects": ("a.json", "\n".join(json.dumps(sale, indent=1) for sale in SALE_OBJECTS)),
    "fenced document": ("a.json", f"```json\n{json.dumps({'sales': SALE_OBJECTS}, indent=1)}\n```\n"),
    "fenced lines": ("a.jsonl", f"```jsonl\n{'\n'.join(SALE_LINES)}\n```"),
    "unknown suffix": ("a.txt", "\n".join(SALE_LINES)),
}


@pytest.mark.parametrize(("name", "text"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout_is_detected(name, text):
    assert read_outcomes(text, Sale, name) == SALES


@pytest.mark.parametrize("depth", [101, 9999, 999_999])
def test_rows_over_limit_do_not_stop_reading(depth):
    lines = ['"a"', "[" * depth + "]" * depth, "x" * 17 * 2**20, '{"topic":', '"b"']
    assert read_outcomes("\n".join(lines), Topic, "a.jsonl") == [
        "a",
        Invalid("nesting_too_deep"),
        Invalid("row_too_long"),
        Invalid("invalid_json"),
        "b",
    ]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ('{"id": "1",', "invalid_json"),
        ("7", "not_an_object"),
        ('{"other": 1}', "no_matching_fields"),
        ('{"id": "1"}', "missing_value"),
        ('{"id": "1", "text": null}', "empty_value"),
        ('{"id": "1", "text": "\\ud800"}', "invalid_unicode"),
        ('{"id": "1", "Text": "a", "TEXT": "b"}', "ambiguous_column"),
        pytest.param(f'{{"id": {"9" * 5000}}}', "number_too_long", id="5000 digits"),
        pytest.param(f'{{"id": [{"0," * 1_000_001}0]}}', "too_many_values", id="a million values"),
    ],
)
def test_invalid_line_is_one_invalid_row(line, code):
    rows = read_text_rows(f'{line}\n{{"id": "2", "text": "b"}}', Note, "a.jsonl")
    assert get_outcomes(rows) == [Invalid(code), Note("2", "b")]
    assert rows[0].error.startswith("a.jsonl, line 1: ")


@pytest.mark.parametrize(
    ("text", "code", "detail"),
    [
        ("", "empty_file", "a.json"),
        ('// note\n[\n"a"\n]', "invalid_json", "line 1"),
        ('[\n"a"\n"b"]', "invalid_json", "line 3"),
        ('[\n"a"', "invalid_json", "']'"),
        ('{"new": [{}], "old": [{}]}', "ambiguous_row_array", "'new', 'old'"),
    ],
)
def test_invalid_document_is_rejected(text, code, detail):
    with pytest.raises(UsageError, match=detail, check=lambda error: error.code == code):
        read_outcomes(text, Topic, "a.json")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.jsonl", '["a"]\n["b", "c"]', [["a"], ["b", "c"]]),
        ("a.json", '[["a"], ["b", "c"]]', [["a"], ["b", "c"]]),
        ("a.json", '["a", "b"]', [["a", "b"]]),
    ],
)
def test_flat_array_is_one_row_of_list_contract(name, text, expected):
    assert read_outcomes(text, list[Topic], name) == expected


def test_object_with_contract_fields_is_row_despite_its_array():
    class Thread(BaseModel):
        notes: list[Note]

    assert read_outcomes('{"notes": [{"ID": 1, "text": "a"}]}', Thread, "a.json") == [Thread(notes=[Note("1", "a")])]


@pytest.mark.parametrize(
    ("literal", "field_type", "expected"),
    [
        ("12.50", str, "12.50"),
        ("0.12345678901234567890", Decimal, Decimal("0.12345678901234567890")),
        ("true", str, "true"),
        ('" a "', str, " a "),
        ('" "', int | None, None),
        ("null", (str | None, "default"), None),
        ('"1.234"', float, 1.234),
        ("2.0", int, 2),
        ('"a"', list[str], ["a"]),
    ],
)
def test_value_is_converted_to_field_type(literal, field_type, expected):
    (item,) = read_outcomes(f'{{"cell": {literal}}}', create_model("Item", cell=field_type), "a.jsonl")
    assert item.cell == expected


def test_document_longer_than_read_buffer_keeps_values_and_line_numbers():
    values = [10**40 + index for index in range(2000)]
    rows = read_text_rows(json.dumps(values, indent=0), int, "a.json")
    assert [(row.line, row.value) for row in rows] == list(enumerate(values, 2))
