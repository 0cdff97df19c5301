"""Contracts and file builders that the tests of the readers share."""

import csv
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, NewType

from pydantic import BaseModel, create_model

from gatewright.files import ReadOptions, read_rows

Topic = NewType("Topic", str)


class Sale(BaseModel):
    id: str
    amount: Decimal
    day: date
    note: str | None = None


@dataclass
class Note:
    id: str
    text: str


SALES = [Sale(id="007", amount="1234.5", day="2026-04-03"), Sale(id="8", amount="-2.5", day="2026-12-25")]
SALE_OBJECTS = [json.loads(sale.model_dump_json()) for sale in SALES]


class Invalid(NamedTuple):
    """The outcome of an invalid row."""

    code: str


def get_outcomes(rows):
    """Return the value of each valid row, and `Invalid` for each other row."""
    return [Invalid(row.error_code) if row.error else row.value for row in rows]


def read_text_rows(text, contract, name="a.csv", **options):
    """Write `text` to the file `name` in the working directory, and return its rows."""
    Path(name).write_bytes(text.encode())
    return list(read_rows(name, contract, options=ReadOptions(**options)))


def read_outcomes(text, contract, name="a.csv", **options):
    return get_outcomes(read_text_rows(text, contract, name, **options))


def read_column(cells, field_type, *, separator=";", **options):
    """Write `cells` as the column `cell` of a CSV file, and return the outcome of each as `field_type`."""
    with open("column.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "cell"), *enumerate(cells)])
    rows = read_rows("column.csv", create_model("Item", cell=field_type), options=ReadOptions(**options))
    return [Invalid(row.error_code) if row.error else row.value.cell for row in rows]
