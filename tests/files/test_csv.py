from pathlib import Path

import pytest
from pydantic import BaseModel, ConfigDict

from gatewright.errors import UsageError
from gatewright.files import ReadOptions, read_rows
from tests.files.factories import SALES, Invalid, Note, Sale, Topic, get_outcomes, read_outcomes, read_text_rows


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffSales\r\n\r\n ID ;Amount;Day;x\r\n007;1.234,5;03.04.2026\r\n;;\r\n8;(2,5);25.12.2026;y"),
        ("a.csv", 'id, amount, day, note\n007, "$1,234.50", 4/3/2026,\n8, −2.5, 12/25/2026,\n'),
        ("a.tsv", "day\tid\tamount\nApril 3rd, 2026\t007\t1 234.5\n25. Dezember 2026\t8\t2.5-\n"),
        ("a.csv", "id|amount|day\r007|1234.5|2026-04-03\r8|-2.5|2026-12-25||"),
    ],
)
def test_separator_and_locale_are_detected(name, text):
    assert read_outcomes(text, Sale, name) == SALES


def test_invalid_rows_do_not_stop_reading():
    rows = read_text_rows('id,text\n1,"open\n2,b\n3,c,d\n4,\n5,"two\nlines"\nid,text\n', Note)
    assert get_outcomes(rows) == [
        Invalid("unclosed_quote"),
        Note("2", "b"),
        Invalid("too_many_cells"),
        Invalid("empty_value"),
        Note("5", "two\nlines"),
        Invalid("repeated_header"),
    ]
    assert [row.line for row in rows] == [2, 3, 4, 5, 6, 8]
    assert rows[3].error.startswith("a.csv, line 5: text: ")


def test_rows_merged_by_two_stray_quotes_are_invalid():
    assert read_outcomes('id,text\n1,"open\n2,b\n3,5 inch"\n', Note) == [Invalid("unclosed_quote")]


@pytest.mark.parametrize("cell", ["x", '"x"'])
def test_row_over_column_limit_is_invalid(cell):
    outcomes = read_outcomes(f"id,text\n{cell}{',' * 16_385}\n2,b\n", Note)
    assert outcomes == [Invalid("too_many_cells"), Note("2", "b")]


def test_single_column_keeps_its_commas():
    outcomes = read_outcomes('Topic\nhello, you\n"a, b"\n"Now" she said\n', Topic)
    assert outcomes == ["hello, you", "a, b", '"Now" she said']


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("```csv\ntopic\ncats\n```\ndogs\n```\n\n", ["cats", "```", "dogs"]),
        ("topic\ncats\n```\n", ["cats", "```"]),
    ],
)
def test_only_enclosing_markdown_fence_is_skipped(text, expected):
    assert read_outcomes(text, Topic) == expected


def test_header_may_follow_at_most_30_title_rows():
    table = "id,text\n1,a\n"
    assert read_outcomes("title\n" * 30 + table, Note) == [Note("1", "a")]
    with pytest.raises(UsageError, check=lambda error: error.code == "column_not_found"):
        read_outcomes("title\n" * 31 + table, Note)


class Subject(BaseModel):
    topic: str


@pytest.mark.parametrize("contract", [Topic, Subject])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "title",
    [
        "Topic",
        "topic:",
        "Topic,,",
        "# Topic\n",
        "Topic\nExported today",
        "Report\nTopic",
        "Topic\nTopic",
        "Topic, 2026",
    ],
)
def test_title_that_names_field_gives_same_rows_as_clean_file(title, separator, contract):
    table = "id,topic,score\n1,cats,5\n2,dogs,3\n".replace(",", separator)
    rows, expected_rows = read_text_rows(f"{title}\n{table}", contract), read_text_rows(table, contract)
    assert len(expected_rows) == 2
    assert [(row.value, row.columns) for row in rows] == [(row.value, row.columns) for row in expected_rows]


def test_title_above_one_data_row_is_skipped():
    assert read_outcomes("Topic\nid,topic\n1,cats", Subject) == [Subject(topic="cats")]


def test_row_that_names_more_fields_is_header():
    class Item(Subject):
        id: int | None = None

    assert read_outcomes("Topic,Pets\nid,topic\n1,cats", Item) == [Item(id=1, topic="cats")]


@pytest.mark.parametrize(
    ("text", "line_number"),
    [
        ("Topic\ntopic\ncats", 2),
        ("Topic\nExported today\ntopic\ncats", 3),
        ("Topic\nid,topic", 2),
        ("Topic\nid;topic\n1;cats\ndogs", 2),
        ("Topic\nhello, you\nnew, topic\nbye, you", 3),
    ],
)
def test_file_with_two_possible_headers_is_rejected(text, line_number):
    with pytest.raises(UsageError, match=f"a.csv, line 1: .*line {line_number}") as exception_info:
        read_outcomes(text, Topic)
    assert exception_info.value.code == "ambiguous_header"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("topic\nnew, topic\ncats", ["new, topic", "cats"]),
        ("topic\nprice\nvalue", ["price", "value"]),
        ('topic\n"a\nid;topic\n1;b"', ["a\nid;topic\n1;b"]),
        ("kind,topic\ntopic,cats\ntopic,topic", ["cats", "topic"]),
        ("id,topic\n1,a;topic\n2,b;c", ["a;topic", "b;c"]),
        (",topic\n0,cats\n1,topic", ["cats", "topic"]),
        ("id,topic\n1,new,topic\n2,cats", [Invalid("too_many_cells"), "cats"]),
    ],
)
def test_data_cell_that_names_field_is_not_header(text, expected):
    assert read_outcomes(text, Topic) == expected


def test_columns_keep_unnamed_cells_unless_empty():
    rows = read_text_rows("id,,text\n1,x,a\n2,,b,\n3\n", Note)
    assert [row.columns for row in rows] == [
        {"id": "1", "column 2": "x", "text": "a"},
        {"id": "2", "text": "b"},
        {"id": "3", "text": ""},
    ]


@pytest.mark.parametrize(("extra", "expected"), [("allow", {"color": "red"}), ("ignore", None), ("forbid", None)])
def test_extra_columns_reach_only_model_that_allows_them(extra, expected):
    class Item(BaseModel):
        model_config = ConfigDict(extra=extra)
        id: str

    (item,) = read_outcomes("ID,color\n1,red\n", Item)
    assert item.model_extra == expected


@pytest.mark.parametrize(("encoding", "option"), [("utf-16", None), ("utf-32", None), ("cp1252", "cp1252")])
def test_text_is_decoded(encoding, option):
    Path("a.csv").write_bytes("id,text\n1,thé\n".encode(encoding))
    assert get_outcomes(read_rows("a.csv", Note, options=ReadOptions(encoding=option))) == [Note("1", "thé")]
