from pathlib import Path

import pytest
from pydantic import BaseModel, create_model

import gatewright as gw
from gatewright.files import ReadOptions, read_rows
from tests.files.factories import Invalid, Note, get_outcomes, read_outcomes


class Scan(BaseModel):
    page: gw.File


def write_files(contents_by_path):
    for name, data in contents_by_path.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)


def test_file_paths_must_stay_inside_table_directory():
    write_files({"in/a.png": b"png", "b.png": b"png"})
    assert read_outcomes("page\na.png\n../b.png\nc.png", Scan, "in/a.csv") == [
        Scan(page=gw.File(b"png", "image/png", "a.png")),
        Invalid("path_outside_directory"),
        Invalid("file_not_found"),
    ]


def test_each_visible_file_is_one_row():
    names = ["b/c.md", "a.txt", ".hidden", "~$lock.txt", "Thumbs.db", "__MACOSX/a.txt"]
    write_files({f"in/{name}": b"hello" for name in names})
    assert get_outcomes(read_rows("in", Note)) == [Note("a.txt", "hello"), Note("b/c.md", "hello")]


@pytest.mark.parametrize(
    ("name", "data", "code", "detail"),
    [
        ("a.pdf", b"hello", "file_field_required", "gw.File"),
        ("a.bin", b"ab\0cd\1", "binary_file", "a.bin"),
        ("a.mbox", b"From a", "unsupported_format", ".mbox"),
        ("a.txt", b"th\xe9", "invalid_encoding", "--encoding"),
    ],
)
def test_file_without_readable_text_is_invalid_row(name, data, code, detail):
    write_files({f"in/{name}": data})
    (row,) = read_rows("in", Note)
    assert row.error_code == code
    assert detail in row.error


def test_symbolic_link_must_stay_inside_directory():
    write_files({"in/a.txt": b"hello", "b.txt": b"private"})
    Path("in/b.txt").symlink_to("../b.txt")
    assert get_outcomes(read_rows("in", Note)) == [Note("a.txt", "hello"), Invalid("path_outside_directory")]


@pytest.mark.parametrize(
    ("fields", "column_map", "expected"),
    [
        (["title", "content"], {}, ["a.txt", "hello"]),
        (["path", "question"], {}, ["a.txt", "hello"]),
        (["label", "question"], {"label": "Name"}, ["a.txt", "hello"]),
    ],
)
def test_fields_receive_path_and_text(fields, column_map, expected):
    write_files({"in/a.txt": b"hello"})
    contract = create_model("Document", **dict.fromkeys(fields, str))
    (row,) = read_rows("in", contract, options=ReadOptions(map=column_map))
    assert list(row.value.model_dump().values()) == expected


def test_single_image_is_one_row():
    write_files({"a.png": b"png", "b.png": b"other"})
    assert get_outcomes(read_rows("a.png", Scan)) == [Scan(page=gw.File(b"png", "image/png", "a.png"))]
