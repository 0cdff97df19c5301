import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.files import ReadOptions, read_rows


class Order(BaseModel):
    order_id: str
    quantity: int | None = None
    price: Decimal | None = None
    created: datetime | None = None
    labels: list[str] = []
    note: str = "none"


class Receipt(BaseModel):
    order: Order


@gw.node
def build_receipt(order: Order) -> Receipt:
    return Receipt(order=order)


graph = gw.Graph("orders", input=Order, output=Receipt)
graph.chain(gw.START, build_receipt, gw.END)

COLUMNS = {
    "Order ID": [7, 8],
    "Quantity": [2, None],
    "Price": [0.1, float("nan")],
    "Created": [datetime(2026, 4, 3, 9, 30, tzinfo=UTC), None],
    "Labels": [["a", "b"], None],
    "Note": [" hi ", None],
}
ORDERS = [
    Order(order_id="7", quantity=2, price="0.1", created=COLUMNS["Created"][0], labels=["a", "b"], note="hi"),
    Order(order_id="8"),
]
FRAME_FACTORIES = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "objects": lambda: pd.DataFrame(COLUMNS).astype(object),
    "float32": lambda: pd.DataFrame(COLUMNS).astype({"Price": "float32", "Note": "category"}),
    "named index": lambda: pd.DataFrame(COLUMNS).set_index("Order ID"),
    "multi-index": lambda: pd.DataFrame(COLUMNS).set_index(["Order ID", "Quantity"]),
    "numpy cells": lambda: pd.DataFrame(
        COLUMNS | {"Labels": [np.array(["a", "b"]), None], "Quantity": pd.Series([np.int64(2), pd.NA], dtype=object)}
    ),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars float32": lambda: pl.DataFrame(COLUMNS).cast({"Price": pl.Float32}),
    "lazy": lambda: pl.LazyFrame(COLUMNS),
}


@pytest.fixture
def engine(tmp_path):
    with gw.Engine(tmp_path / "store.db") as engine:
        yield engine


@pytest.mark.parametrize("build_frame", FRAME_FACTORIES.values(), ids=FRAME_FACTORIES)
def test_frame_creates_one_run_per_row(engine, build_frame):
    assert [run.reason or run.output.order for run in engine.run_many(graph, build_frame())] == ORDERS


def test_frame_and_its_csv_have_same_run_ids(engine, tmp_path):
    frame = pd.DataFrame(COLUMNS).drop(columns="Labels")
    frame.to_csv(tmp_path / "orders.csv")
    run_ids = [run.id for run in engine.stream(graph, frame)]
    assert [run.id for run in engine.stream(graph, read_rows(tmp_path / "orders.csv", Order))] == run_ids


def test_invalid_or_empty_row_fails_at_its_index(engine):
    runs = engine.run_many(graph, pd.DataFrame({"order_id": ["a", None, "c"], "quantity": [1.5, None, 3]}))
    assert [run.status for run in runs] == ["failed", "failed", "done"]
    assert runs[0].reason.startswith("the data frame, row 1: quantity")


def test_missing_column_can_be_mapped(engine):
    frame = pl.DataFrame({"number": ["a"], "created": [date(2026, 4, 3)]})
    with pytest.raises(
        gw.UsageError, match="'order_id'.*'number'", check=lambda error: error.code == "column_not_found"
    ):
        engine.run_many(graph, frame)
    (run,) = engine.run_many(graph, read_rows(frame, Order, options=ReadOptions(map={"order_id": "number"})))
    assert run.output.order == Order(order_id="a", created=datetime(2026, 4, 3))


@pytest.mark.parametrize(
    "read_csv",
    [pd.read_csv, pl.read_csv, lambda path: pd.read_csv(path).set_axis(["order_id", "labels", "labels"], axis=1)],
)
def test_repeated_columns_fill_list(tmp_path, read_csv):
    path = tmp_path / "a.csv"
    path.write_text("order_id,Labels,Labels\na,x,y\n")
    assert [row.value.labels for row in read_rows(read_csv(path), Order)] == [["x", "y"]]


def test_frame_is_read_in_slices_and_in_order(engine):
    frame = pd.DataFrame(np.zeros((250, 500))).assign(order_id=range(250)).iloc[::-1]
    assert [row.value.order_id for row in read_rows(frame, Order)] == [str(index) for index in reversed(range(250))]
    assert engine.run_many(graph, frame.iloc[:0]) == []


@pytest.mark.parametrize("values", [{"order_id": "a"}, ORDERS[0], 7, None])
def test_single_value_or_mapping_is_rejected(engine, values):
    with pytest.raises(gw.UsageError, match=rf"{type(values).__name__}.*\[values\]") as raised:
        engine.run_many(graph, values)
    assert raised.value.code == "not_a_collection"


def test_reader_imports_no_numeric_library():
    code = "import sys, gatewright.files.inputs as inputs; inputs.iterate_inputs([], str); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pandas", "polars", "narwhals", "lxml", "dateparser"} & set(modules)
