"""Redrives and reruns of a graph that has a review and an effect."""

import json
from pathlib import Path

from tests.cli.driver import run_cli
from tests.cli.helpers import list_statuses, read_csv

NOTES_SOURCE = """
from pydantic import BaseModel
import gatewright as gw

class Note(BaseModel):
    id: str
    text: str

@gw.gate
def is_short(note: Note) -> gw.Accept | gw.Reject | gw.Unsure:
    return {"ok": gw.Accept(), "ask": gw.Unsure("Unusual.")}.get(note.text, gw.Reject("Invalid."))

@gw.effect
def save(note: gw.Accepted[Note], key: gw.Key) -> None:
    with open("saved.txt", "a") as file:
        file.write(note.value.id)

ask = gw.review(Note, name="ask")
notes = gw.Graph("notes", input=Note, output=Note, id=lambda note: note.id)
notes.chain(gw.START, is_short)
notes.branch(is_short, accept=save, unsure=ask, reject=gw.DEAD_LETTER)
notes.branch(ask, accept=save, reject=gw.DEAD_LETTER)
notes.chain(save, gw.END)
"""


def run_notes(**texts_by_id):
    Path("notes.py").write_text(NOTES_SOURCE)
    rows = "".join(f"{note_id},{text}\n" for note_id, text in texts_by_id.items())
    Path("notes.csv").write_text(f"id,text\n{rows}")
    run_cli("run notes.py notes.csv")


def test_bulk_redrive_skips_a_rejected_row_and_suggests_its_id(working_directory):
    run_notes(a="ask", b="bad")
    run_cli("review reject 1")
    run_cli("resume")
    result = run_cli("dead redrive --all --json")
    assert [run["id"] for run in result.lines] == ["b"]
    assert "dead redrive 2" in result.err
    assert run_cli("dead redrive --node ask").status == 0
    assert list_statuses("dead redrive 2") == ["waiting"]
    assert not Path("saved.txt").exists()


def test_again_repeats_an_effect_only_with_repeat_effects(working_directory):
    run_notes(a="ok", b="bad")
    assert "--repeat-effects" in run_cli("run notes.py notes.csv --again").err
    assert Path("saved.txt").read_text() == "a"
    run_cli("run notes.py notes.csv --again --repeat-effects")
    assert Path("saved.txt").read_text() == "aa"


def test_review_export_includes_the_edit(working_directory):
    run_notes(a="ask")
    run_cli("review accept 1 --edit", '{"text": "fixed"}')
    run_cli("review export -o labels.csv")
    (row,) = read_csv("labels.csv")
    assert row["text"] == "ask"
    assert json.loads(row["review_edit"])["text"] == "fixed"
