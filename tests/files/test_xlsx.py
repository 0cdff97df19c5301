from datetime import date
from decimal import Decimal
from typing import Literal

import pytest
import xlsxwriter
from pydantic import BaseModel, create_model

from gatewright.errors import UsageError
from gatewright.files import ReadOptions, read_rows
from tests.cli.driver import gatewright
from tests.files.factories import Invalid, Note, get_outcomes


def write_workbook(path, names, rows):
    """Write `rows` of (value, format code) pairs under the header `names`, from C3 of the second sheet."""
    with xlsxwriter.Workbook(path) as workbook:
        workbook.add_worksheet().write(0, 0, "Cover")
        sheet = workbook.add_worksheet()
        sheet.write_row(2, 2, names)
        formats = {code: workbook.add_format({"num_format": code}) for row in rows for _, code in row}
        for row_index, row in enumerate(rows, 3):
            for column_index, (value, code) in enumerate(row, 2):
                sheet.write(row_index, column_index, value, formats[code])
    return path


@pytest.mark.parametrize(
    ("value", "format_code", "field_type", "expected"),
    [
        (7, "000", str, "007"),
        (7, "[$-409]000", str, "007"),
        (7, '"INV-"0000', str, "INV-0007"),
        (5551234567, "(000) 000-0000", str, "(555) 123-4567"),
        (12.5, "0.00", str, "12.50"),
        (0.15, "0%", str, "15%"),
        (-1234.5, '"$"#,##0.00', str, "-$1,234.50"),
        (1.5, "[h]:mm", str, "36:00"),
        (True, "General", str, "TRUE"),
        (1234567890123, "General", str, "1234567890123"),
        (7, ";;;", str, "7"),
        (46115, "dd/mm/yy", str, "2026-04-03"),
        (7, "000", list[str], ["007"]),
        (7, "000", Literal["007", "008"], "007"),
        (7, "000", Literal[7, 8], 7),
        (7, "000", int | str, "007"),
        (7, "#,##0.00", int | str, 7),
        (7, "000", int, 7),
        (True, "General", bool, True),
        (0.155, "0%", float, 0.155),
        (3.14159, "0.00", Decimal, Decimal("3.14159")),
        (0.1 + 0.2, "General", Decimal, Decimal("0.3")),
    ],
)
def test_text_field_gets_displayed_text_and_other_fields_stored_value(
    tmp_path, value, format_code, field_type, expected
):
    path = write_workbook(tmp_path / "a.xlsx", ["code"], [[(value, format_code)]])
    (row,) = read_rows(path, create_model("Item", code=field_type))
    assert row.value.code == expected


class Item(BaseModel):
    id: str


def test_result_columns_keep_identifiers_as_text_and_quantities_as_numbers(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", ["id", "zip", "price"], [[(7, "000"), (501, "00000"), (2.555, "0.00")]])
    assert next(read_rows(path, Item)).columns == {"id": "007", "zip": "00501", "price": 2.555}


def test_formats_stay_aligned_across_empty_rows_and_read_chunks(tmp_path):
    rows = [[(index, "0" * (4 + index % 3))] if index % 7 else [] for index in range(3000)]
    path = write_workbook(tmp_path / "a.xlsx", ["id"], rows)
    expected = [str(index).zfill(4 + index % 3) for index in range(3000) if index % 7]
    assert [row.value.id for row in read_rows(path, Item)] == expected


GRAPH_SOURCE = """
import gatewright as gw, pydantic

class Order(pydantic.BaseModel):
    id: str
    note: str

@gw.effect
def send_order(order: Order) -> None:
    with open("orders.log", "a") as file:
        file.write(order.id + " ")

graph = gw.Graph("orders", input=Order, id=lambda order: order.id)
graph.chain(gw.START, send_order, gw.END)
"""


def test_row_that_ran_under_its_stored_value_does_not_repeat_its_effect(tmp_path):
    (tmp_path / "formatted_ids.py").write_text(GRAPH_SOURCE)
    (tmp_path / "a.csv").write_text("id,note\n7,same\n8,first\n")
    rows = [[(order_id, "000"), (note, "@")] for order_id, note in [(7, "same"), (8, "second"), (9, "new")]]
    write_workbook(tmp_path / "a.xlsx", ["id", "note"], rows)
    for name in ("a.csv", "a.xlsx", "a.xlsx"):
        assert gatewright(f"run formatted_ids.py {name}").status == 0
    assert sorted((tmp_path / "orders.log").read_text().split()) == ["008", "009", "7", "8"]


def test_numbers_and_dates_fill_text_fields():
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "dd/mm/yy"}) as workbook:
        workbook.add_worksheet().write(0, 0, "Cover")
        sheet = workbook.add_worksheet()
        sheet.write_row(2, 1, ["ID", "Text"])
        sheet.write_row(3, 1, [7, date(2026, 4, 3)])
    assert [(row.line, row.value) for row in read_rows("a.xlsx", Note)] == [(4, Note("7", "2026-04-03"))]


def test_error_cell_and_rounded_identifier_are_invalid():
    with xlsxwriter.Workbook("a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["id", 1234567890123456789])
        sheet.write_formula(2, 0, "=1/0", value="#DIV/0!")
    assert get_outcomes(read_rows("a.xlsx", Item)) == [Invalid("precision_lost"), Invalid("formula_error")]


def write_sheets(path, names, hidden_name=None):
    """Write one sheet for each of `names`, with its name as the only id."""
    with xlsxwriter.Workbook(path) as workbook:
        for name in names:
            sheet = workbook.add_worksheet(name)
            sheet.write_column(0, 0, ["id", name])
            if name == hidden_name:
                sheet.hide()


@pytest.mark.parametrize(("sheet", "expected"), [(None, "May"), (" june ", "June")])
def test_hidden_sheet_is_read_only_by_name(sheet, expected):
    write_sheets("a.xlsx", ["May", "June"], hidden_name="June")
    assert get_outcomes(read_rows("a.xlsx", Item, options=ReadOptions(sheet=sheet))) == [Item(id=expected)]


@pytest.mark.parametrize(("sheet", "code"), [(None, "ambiguous_sheet"), ("July", "sheet_not_found")])
def test_sheet_error_lists_sheets(sheet, code):
    write_sheets("a.xlsx", ["May", "June"])
    with pytest.raises(UsageError, match="'May', 'June'", check=lambda error: error.code == code):
        list(read_rows("a.xlsx", Item, options=ReadOptions(sheet=sheet)))


def test_workbook_is_detected_by_content():
    write_sheets("a.csv", ["May"])
    assert get_outcomes(read_rows("a.csv", Item)) == [Item(id="May")]


def test_sheet_with_distant_cell_is_rejected():
    with xlsxwriter.Workbook("a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write(0, 0, "id")
        sheet.write(1000, 10_000, "stray")
    with pytest.raises(UsageError, match="10,000,000", check=lambda error: error.code == "workbook_too_large"):
        list(read_rows("a.xlsx", Item))


def write_rows(rows):
    with xlsxwriter.Workbook("a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for row_index, cells in enumerate(rows):
            sheet.write_row(row_index, 0, cells)


@pytest.mark.parametrize("title_rows", [[["ID"]], [["ID"], ["Exported today"], []], [["Report"], ["ID"], ["ID"]]])
def test_title_that_matches_field_name_is_not_header(title_rows):
    write_rows([*title_rows, ["name", "id"], ["Bo", "7"]])
    assert get_outcomes(read_rows("a.xlsx", Item)) == [Item(id="7")]


@pytest.mark.parametrize("rows", [[["ID"], ["id"], ["7"]], [["ID", "2026"], ["name", "id", "age"], ["Bo", "7", "30"]]])
def test_sheet_with_two_possible_headers_is_rejected(rows):
    write_rows(rows)
    with pytest.raises(UsageError, match="line 1.*line 2", check=lambda error: error.code == "ambiguous_header"):
        list(read_rows("a.xlsx", Item))
