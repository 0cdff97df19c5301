from datetime import time
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BeforeValidator, PositiveInt

from gatewright.errors import UsageError
from tests.files.factories import Invalid, Note, Sale, read_column, read_outcomes, read_text_rows

Plan = Enum("Plan", {"PRO": "pro plan", "FREE": "free"})


@pytest.mark.parametrize(
    ("cell", "field_type", "expected"),
    [
        ("1'234.50", Decimal, Decimal("1234.50")),
        ("12,34,567.5", float, 1234567.5),
        ("1.234.567", int, 1234567),
        ("1\u202f234,5 €", float, 1234.5),
        ("-$5", int, -5),
        ("(£5.25)", float, -5.25),
        ("1,5E+3", int, 1500),
        ("１２", int, 12),
        ("0,123", float, 0.123),
        ("10²", int, Invalid("invalid_number")),
        ("(-5)", int, Invalid("invalid_number")),
        ("15%", float, Invalid("invalid_number")),
        ("1,23,4", float, Invalid("invalid_number")),
        ("1e999", float, Invalid("non_finite_number")),
        ("2.5", int, Invalid("invalid_integer")),
        ("0", PositiveInt, Invalid("invalid_value")),
        (" Yes ", bool, True),
        ("0.0", bool, False),
        ("maybe", bool, Invalid("invalid_boolean")),
        ("2:30 p.m.", time, time(14, 30)),
        ("12 am", time, time(0, 0)),
        ("25:00", time, Invalid("invalid_time")),
        (" e\u0301 ", str, "é"),
        ("'=1+1", str, "=1+1"),
        ("'quoted'", str, "'quoted'"),
        ("", str | None, None),
        ("", (int, 5), 5),
        ("Pro-Plan", Plan, Plan.PRO),
        ("pro", Plan, Plan.PRO),
        ("a, b", list[str], ["a", "b"]),
        ("a, b | c", list[str], ["a, b", "c"]),
        ("a; b\nc", list[str], ["a; b", "c"]),
        ('["a;b"]', list[str], ["a;b"]),
        ("1; 1; 2", set[int], {1, 2}),
        ("1,5", list[float], Invalid("ambiguous_list")),
        ("Call me when you can, please", list[str], Invalid("ambiguous_list")),
        ('{"a": 1}', dict[str, int], {"a": 1}),
        ("{oops", dict[str, int], Invalid("invalid_json")),
        ("[draft]", int | str, "[draft]"),
        ('{"ID": 1, "text": "a"}', Note, Note("1", "a")),
        ("5 kg", Annotated[int, BeforeValidator(lambda text: text.removesuffix(" kg"))], 5),
        ("0", Annotated[int, AfterValidator(lambda value: 1 // value)], Invalid("validator_error")),
    ],
)
def test_cell_is_converted_to_field_type(cell, field_type, expected):
    assert read_column([cell], field_type) == [expected]


@pytest.mark.parametrize(
    ("cells", "field_type", "options", "expected"),
    [
        (["1.234", "2,5"], float, {}, [1234, 2.5]),
        (["1.234", "2.5"], float, {}, [1.234, 2.5]),
        (["1.234", "2.5"], float, {"decimal": ","}, [1234, Invalid("invalid_number")]),
        (["1.234"], float, {"separator": ","}, [1.234]),
        (["1,234"], int, {"separator": ","}, [1234]),
        (["1.234", "2,5"], float, {"separator": ","}, [1234, 2.5]),
    ],
)
def test_decimal_mark_follows_option_then_column_then_separator(cells, field_type, options, expected):
    assert read_column(cells, field_type, **options) == expected


@pytest.mark.parametrize(("cells", "separator"), [(["1.234"], ";"), (["1,234"], ","), (["1.234", "2,5", "2.5"], ",")])
def test_ambiguous_number_is_rejected(cells, separator):
    with pytest.raises(UsageError, match=f"line 2: cell: '{cells[0]}'") as raised:
        read_column(cells, float, separator=separator)
    assert raised.value.code == "ambiguous_decimal_mark"


def test_options_resolve_ambiguous_values():
    text = "id;amount;day\n1;1.234;03/04/2026\n"
    with pytest.raises(UsageError, match=r"line 2: amount.*ReadOptions\(decimal="):
        read_outcomes(text, Sale)
    with pytest.raises(UsageError, match=r"line 2: day.*ReadOptions\(dates="):
        read_outcomes(text, Sale, decimal=",")
    assert read_outcomes(text, Sale, decimal=",", dates="mdy") == [Sale(id="1", amount=1234, day="2026-03-04")]


def test_choice_ignores_word_separators_but_not_signs():
    choices = Literal["tech_support", "A-", "C++", "level 5"]
    outcomes = read_outcomes("value\nTech Support.\nｃ＋＋\nA\nC#\nlevel -5\n", choices)
    assert outcomes == ["tech_support", "C++", *[Invalid("invalid_choice")] * 3]


def test_error_names_every_invalid_field():
    (row,) = read_text_rows("id,amount,day\n1,lots,soon\n", Sale)
    assert row.error_code == "invalid_number"
    assert "amount: 'lots'" in row.error
    assert "day: 'soon'" in row.error


def test_error_escapes_terminal_control_characters():
    def reject(_):
        raise ValueError("é\x1b[2J\x9b\u202e\r\t\n")

    (row,) = read_text_rows("value\na\n", Annotated[str, AfterValidator(reject)])
    assert "é\\x1b[2J\\x9b\\u202e\\r\t\n" in row.error
