import csv
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from http import HTTPStatus
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from gatewright.errors import UsageError
from gatewright.files import check_writable, read_rows, write_table

for_each_format = pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "xlsx"])


@dataclass
class Item:
    text: str
    amount: float
    tags: list[str]


@for_each_format
@settings(max_examples=20)
@given(text=st.text("'\"=-+@,;\t\n é1", min_size=1).map(str.strip).filter(bool), thousandths=st.integers(-9999, 9999))
@example(text="<r>&</r>", thousandths=1234)
def test_rows_round_trip(tmp_path_factory, suffix, text, thousandths):
    path, item = tmp_path_factory.mktemp("out") / f"a.{suffix}", Item(text, thousandths / 1000, [text])
    write_table(path, [vars(item)])
    assert [row.error or row.value for row in read_rows(path, Item)] == [item]


@for_each_format
def test_interrupt_keeps_existing_file(tmp_path, suffix):
    def generate_rows():
        yield {"a": 1}
        raise KeyboardInterrupt

    path = tmp_path / f"a.{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, generate_rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_formulas_are_escaped_in_header_and_cells(tmp_path):
    write_table(tmp_path / "a.csv", [{"=a": "=1+1"}, {"b": -2, "=a": "-2.5"}])
    assert (tmp_path / "a.csv").read_text() == "'=a,b\n'=1+1,\n-2.5,-2\n"


@pytest.mark.parametrize(("suffix", "separator"), [("csv", ","), ("tsv", "\t")])
@settings(max_examples=60)
@given(rows=st.lists(st.dictionaries(st.sampled_from("abcd"), st.text('",\t\r\n\0 é1')), max_size=6).filter(any))
@example(rows=[{"a": "x" * 200_000}, {}, {"b": ""}])
def test_rows_before_new_column_are_padded(tmp_path_factory, suffix, separator, rows):
    path = tmp_path_factory.mktemp("out") / f"a.{suffix}"
    write_table(path, rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    with path.open(newline="", encoding="utf-8-sig") as file:
        actual_rows = list(csv.reader(file, delimiter=separator))
    assert actual_rows == [names, *([row.get(name, "") for name in names] for row in rows)]


def test_cell_is_written_as_its_json_value(tmp_path):
    cells = [True, None, date(2026, 3, 4), float("-inf"), Decimal("1.234"), 0.5, HTTPStatus.OK, {"=": 1}, Path("=x")]
    write_table(tmp_path / "a.tsv", [dict(zip("abcdefghi", cells, strict=True))])
    line = (tmp_path / "a.tsv").read_text().splitlines()[1]
    assert line.split("\t") == ["true", "", "2026-03-04", "'-Infinity", "1.2340", "0.5", "200", '"{""="": 1}"', "'=x"]


def test_enum_column_name_is_written_as_its_value(tmp_path):
    write_table(tmp_path / "a.csv", [{Enum("Column", {"a": "price"}, type=str).a: 1}])
    assert (tmp_path / "a.csv").read_text() == "price\n1\n"


@pytest.mark.parametrize(("text", "expected"), [("e", b"a\r\ne\r\n"), ("é", b"\xef\xbb\xbfa\r\n\xc3\xa9\r\n")])
def test_csv_has_byte_order_mark_only_for_non_ascii_text(text, expected):
    write_table("a.csv", [{"a": text}])
    assert Path("a.csv").read_bytes() == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Decimal("2.50"), 2.5),
        (Decimal("0.1234567890123456"), "0.1234567890123456"),
        (10**15, "1000000000000000"),
        (float("nan"), "NaN"),
        (True, True),
        ("=1+1", "=1+1"),
        ("\ud800", "\\ud800"),
        (["a"], '["a"]'),
    ],
)
def test_workbook_cell_is_number_only_if_exact(value, expected):
    write_table("a.xlsx", [{"a": value}])
    with CalamineWorkbook.from_path("a.xlsx") as workbook:
        assert workbook.get_sheet_by_index(0, load_merged_cells=False).to_python() == [["a"], [expected]]


def test_replacement_keeps_symbolic_link_and_mode():
    target_path, link_path = Path("a.csv"), Path("link.csv")
    target_path.touch(0o600)
    link_path.symlink_to(target_path)
    assert write_table(link_path, [{"a": 1}, {"a": 2}]) == 2
    assert target_path.read_text() == "a\n1\n2\n"
    assert target_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("row", "detail"), [({"a": "x" * 40_000}, "32,767.*row 2"), (dict.fromkeys(map(str, range(16_385))), "16,384")]
)
def test_rows_over_workbook_limit_are_rejected(tmp_path, row, detail):
    with pytest.raises(UsageError, match=detail, check=lambda error: error.code == "workbook_limit_exceeded"):
        write_table(tmp_path / "a.xlsx", [row])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "code"), [("a.doc", "unsupported_format"), ("absent/a.csv", "directory_not_found")])
def test_check_writable_rejects_invalid_path(tmp_path, name, code):
    with pytest.raises(UsageError, match=name, check=lambda error: error.code == code):
        check_writable(tmp_path / name)
    assert not list(tmp_path.iterdir())
