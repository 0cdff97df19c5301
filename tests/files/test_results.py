from decimal import Decimal

import pytest
from pydantic import BaseModel

import gatewright as gw
from gatewright.files import build_result_row, build_run_columns
from tests.files.factories import Note, Topic


class Invoice(BaseModel):
    total: Decimal


def test_conflicting_names_get_prefix():
    row = build_result_row({"status": 1, "text": 2}, {"status": 3}, {"text": 4, "status": 5})
    assert row == {"input.status": 1, "text": 2, "status": 3, "output.text": 4, "output.status": 5}


def test_prefix_repeats_until_name_is_unique():
    row = build_result_row({"input.Status": 1, "Status": 2}, {"status": 3}, None)
    assert row == {"input.Status": 1, "input.input.Status": 2, "status": 3}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (None, {}),
        (["a"], {"output": ["a"]}),
        (Decimal("1.50"), {"output": Decimal("1.50")}),
        (Invoice(total="1.50"), {"total": Decimal("1.50")}),
    ],
)
def test_output_becomes_columns(output, expected):
    assert build_result_row({}, {}, output) == expected


def test_run_columns_describe_stored_run():
    @gw.node
    def write_note(topic: Topic) -> Note:
        return Note("1", topic)

    graph = gw.Graph("notes", input=Topic, output=Note)
    graph.chain(gw.START, write_note, gw.END)
    with gw.Engine("store.db") as engine:
        run = engine.run(graph, Topic("cats"))
    assert build_run_columns(run) == {"status": "done", "reason": None, "run_id": run.id, "run_calls": 0, "run_cost": 0}
