"""Listings and exports of fan-out branches that share one long input."""

import json
from pathlib import Path

import pytest

from tests.cli.driver import run_cli

BRANCH_COUNT = 40
"""Two documents have 20 chunks each."""
DOCUMENTS_SOURCE = """
from pydantic import BaseModel
import gatewright as gw

class Document(BaseModel):
    text: str

class Chunk(BaseModel):
    index: int

def list_chunks(document: Document) -> list[Chunk]:
    return [Chunk(index=index) for index in range(20)]

@gw.gate
def is_in_document(chunk: Chunk, document: Document) -> gw.Accept | gw.Reject:
    return gw.Accept() if len(document.text) > 1000 else gw.Reject("Too short.")

review_chunk = gw.review(Chunk, name="review_chunk")
worker = gw.Graph("worker", input=Chunk)
worker.chain(gw.START, review_chunk)
worker.branch(review_chunk, accept=gw.END, reject=gw.DEAD_LETTER)
documents = gw.Graph("documents", input=Document)
collect = gw.node(lambda missed: None, name="collect", reads=[list[gw.Missed]], returns=type(None))
documents.chain(gw.START, gw.each(worker, limit=20, over=list_chunks), collect, gw.END)

@gw.node
def get_length(document: Document) -> Chunk:
    return Chunk(index=len(document.text))

measure = gw.Graph("measure", input=Document, output=Chunk)
measure.chain(gw.START, get_length, gw.END)
"""


def reject_every_chunk(text_length):
    Path("documents.py").write_text(DOCUMENTS_SOURCE)
    Path("documents.csv").write_text(f"text\n{'a' * text_length}\n{'b' * text_length}\n")
    run_cli("run documents.py:documents documents.csv")
    run_cli("review reject", *range(1, BRANCH_COUNT + 1))
    run_cli("resume")


def test_listings_contain_each_long_input_once(working_directory):
    reject_every_chunk(100_000)
    for command in ("dead export", "dead list --json", "review export", "review list --status all --json"):
        result = run_cli(command)
        assert len(result.lines) == BRANCH_COUNT
        assert 200_000 < len(result.out) < 230_000


@pytest.mark.parametrize("extension", ["jsonl", "csv"])
def test_calibrate_resolves_input_references_in_an_export(working_directory, extension):
    reject_every_chunk(20_000)
    run_cli(f"review export -o labels.{extension}")
    (calibration,) = run_cli(f"calibrate documents.py:is_in_document labels.{extension} --json").lines
    assert (calibration["errors"], calibration["false_pass"]["count"]) == (0, BRANCH_COUNT)


def test_eval_resolves_input_references_in_an_export(working_directory):
    reject_every_chunk(20_000)
    cases = [row | {"expected_index": 20_000} for row in run_cli("dead export").lines]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    (evaluation,) = run_cli("eval documents.py:measure cases.jsonl --json").lines
    assert (evaluation["errors"], evaluation["passed"]) == (0, BRANCH_COUNT)
