import io
import json
from pathlib import Path

import pytest

from gatewright.errors import UsageError
from gatewright.files import ReadOptions, read_rows, read_value
from tests.files.factories import SALE_OBJECTS, SALES, Note, Sale, Topic, get_outcomes, read_outcomes


def test_dash_reads_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(SALE_OBJECTS).encode())))
    assert get_outcomes(read_rows("-", Sale)) == SALES


def test_format_option_overrides_suffix():
    assert read_outcomes("id,text\n1,a", Note, "a.json", format="csv") == [Note("1", "a")]


@pytest.mark.parametrize(
    ("name", "data", "code"),
    [
        ("a.csv", None, "file_unreadable"),
        ("a.csv", b"\n\n", "empty_file"),
        ("a.csv", b"id,text\n1,th\xe9\n", "invalid_encoding"),
        ("a.parquet", b"PAR1", "unsupported_format"),
        ("a.xlsx", b"id,text\n", "invalid_workbook"),
    ],
)
def test_unreadable_source_is_rejected(name, data, code):
    if data is not None:
        Path(name).write_bytes(data)
    with pytest.raises(UsageError, match=name, check=lambda error: error.code == code):
        list(read_rows(name, Note))


@pytest.mark.parametrize(
    ("option", "value", "code"),
    [
        ("dates", "ymd", "invalid_read_option"),
        ("decimal", ";", "invalid_read_option"),
        ("format", "xml", "invalid_read_option"),
        ("encoding", "bogus", "unknown_encoding"),
    ],
)
def test_invalid_option_is_rejected(option, value, code):
    with pytest.raises(UsageError, match=f"{option}.*'{value}'", check=lambda error: error.code == code):
        ReadOptions(**{option: value})


@pytest.mark.parametrize(
    ("text", "contract", "expected"),
    [
        ("a, b", Topic, "a, b"),
        ('"a"', Topic, "a"),
        ("{placeholder}", Topic, "{placeholder}"),
        ('{"id": 7, "text": "a"}', Note, Note("7", "a")),
    ],
)
def test_read_value_accepts_text_or_json(text, contract, expected):
    assert read_value(text, contract) == expected


def test_read_value_requires_json_for_several_fields():
    with pytest.raises(UsageError, match='"id".*"text"', check=lambda error: error.code == "json_required"):
        read_value("a", Note)
