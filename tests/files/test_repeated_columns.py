import pytest
from pydantic import BaseModel

from gatewright.errors import UsageError
from gatewright.files import ReadOptions, build_result_row, read_rows, write_table

EXPORT_TEXT = 'Key,Labels,Labels,Note,Labels,Note\nA-1,bug,"ui, web",x,[urgent],y\nA-2,, api ,x,,y\nA-3,,,x,,y\n'
LABELS = [["bug", "ui, web", "[urgent]"], ["api"], []]


class Issue(BaseModel):
    key: str
    labels: list[str]


@pytest.fixture
def export_path(tmp_path):
    path = tmp_path / "issues.csv"
    path.write_text(EXPORT_TEXT)
    return path


@pytest.mark.parametrize("column_map", [{}, {"labels": "Labels"}, {"labels": "labels"}])
def test_each_repeated_cell_is_one_item(export_path, column_map):
    assert [row.value.labels for row in read_rows(export_path, Issue, options=ReadOptions(map=column_map))] == LABELS


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_repeated_columns_round_trip_through_result_file(export_path, suffix):
    output_path = export_path.with_name(f"out{suffix}")
    write_table(
        output_path, (build_result_row(row.columns, {"status": "done"}, None) for row in read_rows(export_path, Issue))
    )
    assert [row.value.labels for row in read_rows(output_path, Issue)] == LABELS


def test_items_are_converted_to_item_type(export_path):
    class Sprints(BaseModel):
        sprint: set[int] | None

    export_path.write_text("Key,Sprint,Sprint\na,1,2\nb,,\nc,3,x\n")
    full_row, empty_row, invalid_row = read_rows(export_path, Sprints)
    assert full_row.value.sprint == {1, 2}
    assert empty_row.value.sprint is None
    assert invalid_row.error_code == "invalid_number"
    assert "sprint: item 2: 'x'" in invalid_row.error


def test_single_empty_column_is_empty_list(export_path):
    export_path.write_text("Key,Labels\nA-1,\n")
    assert [row.value.labels for row in read_rows(export_path, Issue)] == [[]]


def test_scalar_field_takes_repeated_column_by_numbered_name(export_path):
    class IssueNote(BaseModel):
        note: str

    with pytest.raises(UsageError, match=r"'Note' and 'Note \(2\)'.*ReadOptions\(map=") as raised:
        list(read_rows(export_path, IssueNote))
    assert raised.value.code == "ambiguous_column"
    assert next(read_rows(export_path, IssueNote, options=ReadOptions(map={"note": "Note (2)"}))).value.note == "y"
