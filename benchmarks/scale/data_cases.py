"""Cases that scale the size of a data set: evaluations, tables and a corpus."""

from functools import partial
from pathlib import Path

from benchmarks.harness import Workspace
from benchmarks.scale.calls import NamedCalls, RepeatableCall, build_commands, build_get_requests, open_console
from benchmarks.scale.graphs import Ticket
from benchmarks.scale.inputs import generate_text, generate_ticket_rows
from gatewright import evals
from gatewright.files import read_rows, write_table
from gatewright.patterns.retrieval import Retriever


def generate_evaluation_calls(workspace: Workspace) -> NamedCalls:
    rows = generate_ticket_rows(workspace.size)
    write_table(workspace.directory / "golden.csv", (row | {"expected_team": "billing"} for row in rows))
    write_table(workspace.directory / "labels.csv", (row | {"label": row["index"] % 5 != 2} for row in rows))
    yield from build_commands(workspace, "eval @routing_graph golden.csv", "calibrate @check_ticket labels.csv")
    write_table(workspace.directory / "answers.csv", (row | {"answer": "came late"} for row in rows))
    yield from build_commands(workspace, "ladder answers.csv @identity_graph --pass-rate 0.3")
    labeled_scores = [(index * 7 % 100 / 200 + index % 2 * 0.45, bool(index % 2)) for index in range(workspace.size)]
    yield "choose_thresholds", RepeatableCall(lambda: evals.choose_thresholds(labeled_scores, 0.2))
    with open_console(workspace) as client:
        report_paths = [f"/evaluations/{report_id}" for report_id in (1, 2, 3)]
        yield from build_get_requests(client, "/evaluations", *report_paths, "/api/reports/1")


def generate_file_calls(workspace: Workspace) -> NamedCalls:
    def read_all_rows(path: Path) -> bool:
        return sum(bool(row.value) for row in read_rows(path, Ticket)) == workspace.size

    rows = generate_ticket_rows(workspace.size)
    for suffix in ("csv", "jsonl", "xlsx"):
        path = workspace.directory / f"tickets.{suffix}"
        yield f"write_table, {suffix}", RepeatableCall(partial(write_table, path, rows))
        yield f"read_rows, {suffix}", RepeatableCall(partial(read_all_rows, path))


def generate_corpus_calls(workspace: Workspace) -> NamedCalls:
    for index in range(workspace.size):
        (workspace.directory / f"{index}.md").write_text(generate_text(2000, seed=index))
    queries = [f"parcel{index} café{index + 1}" for index in range(100)]
    retriever: Retriever

    def load_corpus() -> bool:
        nonlocal retriever
        retriever = Retriever.load(workspace.directory)
        return len(retriever) == workspace.size

    yield "Retriever.load", load_corpus
    yield "search, 100 times", RepeatableCall(lambda: all(retriever.search(query).passages for query in queries))
