from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, NaiveDatetime

from gatewright.errors import UsageError
from gatewright.files import read_value
from gatewright.files.parsing.dates import parse_date
from tests.files.factories import Invalid, read_column


class Event(BaseModel):
    created: NaiveDatetime


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("14/ago/26 11:30 PM", "2026-08-14 23:30"),
        ("14/ago./26 11:30 p. m.", "2026-08-14 23:30"),
        ("17/10월/26 8:41 오후", "2026-10-17 20:41"),
        ("03/10월/26 12:05 오전", "2026-10-03 00:05"),
        ("2026. 10. 17. 오후 8:41", "2026-10-17 20:41"),
        ("26년 10월 17일", "2026-10-17 00:00"),
        ("2026년 10월 17일 토요일 오후 8시 41분", "2026-10-17 20:41"),
        ("2026年10月17日(土) 午後0:30", "2026-10-17 12:30"),
        ("17/十一月/26 8:41 下午", "2026-11-17 20:41"),
        ("2026/10/17 上午8:41", "2026-10-17 08:41"),
        ("03/Mär/26 9:05 AM", "2026-03-03 09:05"),
        ("Montag, 2. März 2026 um 14:30 Uhr", "2026-03-02 14:30"),
        ("1er févr. 2026 à 14h30", "2026-02-01 14:30"),
        ("mar, 3 mar 2026", "2026-03-03 00:00"),
        ("mar, 7 abr 2026", "2026-04-07 00:00"),
        ("3 марта 2026 г., 14:30", "2026-03-03 14:30"),
        ("14/paź/26 1:00 PM", "2026-10-14 13:00"),
        ("1 Şub 2026", "2026-02-01 00:00"),
        ("2026年4月1日水曜日", "2026-04-01 00:00"),
        ("14.VIII.2026", "2026-08-14 00:00"),
        ("14/Ağu/26 ÖS 3:15", "2026-08-14 15:15"),
        ("14/thg 8/26 3:15 CH", "2026-08-14 15:15"),
        ("14. elokuuta 2026 klo 15.15", "2026-08-14 15:15"),
    ],
)
def test_month_names_and_markers_of_other_languages_are_read(text, expected):
    assert f"{read_value(text, Event).created:%Y-%m-%d %H:%M}" == expected


@pytest.mark.parametrize(
    "text",
    [
        "31/abr/26",
        "14/xyz/26",
        "14/ago",
        "ago 2026",
        "26. 10. 17. 오후 8:41",
        "14/ago/26 13:30 PM",
        "3 de mayo y 4 de junio 2026",
    ],
)
def test_incomplete_or_impossible_date_is_rejected(text):
    with pytest.raises(UsageError, match=text) as raised:
        read_value(text, Event)
    assert raised.value.code in ("invalid_date", "incomplete_date")


def test_numeric_date_with_foreign_marker_stays_ambiguous():
    with pytest.raises(UsageError, check=lambda error: error.code == "ambiguous_date_order"):
        read_value("03/04/2026 8:41 em", Event)


@pytest.mark.parametrize(
    ("cell", "field_type", "expected"),
    [
        ("Fri, the 3rd of April 2026", date, date(2026, 4, 3)),
        ("Sept. 3, 2026", date, date(2026, 9, 3)),
        ("20260403", date, date(2026, 4, 3)),
        ("2026/4/3", date, date(2026, 4, 3)),
        ("04/04/2026", date, date(2026, 4, 4)),
        ("3-Apr-68", date, date(2068, 4, 3)),
        ("3-Apr-69", date, date(1969, 4, 3)),
        ("2026-04-03 23:30", date, date(2026, 4, 3)),
        ("2026-02-30", date, Invalid("invalid_date")),
        ("April 2026", date, Invalid("incomplete_date")),
        ("46115", date, Invalid("date_serial_number")),
        ("3 April 2026 at 12:05 am", datetime, datetime(2026, 4, 3, 0, 5)),
        ("3 Apr 2026 09:30 GMT+0200", datetime, datetime(2026, 4, 3, 7, 30, tzinfo=UTC)),
        ("1775208600", datetime, datetime(2026, 4, 3, 9, 30, tzinfo=UTC)),
    ],
)
def test_english_and_numeric_dates_are_read(cell, field_type, expected):
    assert read_column([cell], field_type) == [expected]


@pytest.mark.parametrize(
    ("second_cell", "order", "expected"),
    [
        ("25/12/2026", None, [date(2026, 4, 3), date(2026, 12, 25)]),
        ("12/25/2026", None, [date(2026, 3, 4), date(2026, 12, 25)]),
        ("12/25/2026", "dmy", [date(2026, 4, 3), Invalid("invalid_date")]),
    ],
)
def test_date_order_follows_option_then_column(second_cell, order, expected):
    assert read_column(["03/04/2026", second_cell], date, dates=order) == expected


def test_column_with_both_date_orders_is_ambiguous():
    with pytest.raises(UsageError, match="line 4: cell: '03/04/2026'") as raised:
        read_column(["25/12/2026", "12/25/2026", "03/04/2026"], date)
    assert raised.value.code == "ambiguous_date_order"


def test_parse_date_reports_precision_and_ambiguity():
    assert [parse_date(text).precision for text in ("2026", "May 2026", "3-May-26")] == ["year", "month", "day"]
    assert parse_date("03/04/2026").candidates == (date(2026, 4, 3), date(2026, 3, 4))
    assert parse_date("2026-04-03T09:30:00+02:00").date_time.isoformat() == "2026-04-03T09:30:00+02:00"
    assert [parse_date(text) for text in ("last month", "3 May", "31/02/2026", "about 2026")] == [None] * 4


@given(
    st.from_regex(
        r"(20|00)[02]4-[01][0-3]-[0-3][019]([T ][012][04]:[036]0(:[056]9(\.[0-9]{1,9})?)?(Z|[+-][02]4:30)?)?",
        fullmatch=True,
    )
)
def test_iso_fast_path_agrees_with_general_parser(text):
    assert repr(parse_date(text)) == repr(parse_date(f" {text} "))
