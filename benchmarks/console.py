"""Measure the latency of the console's pages on a large store: `python -m benchmarks.console`.

Real runs with a scripted model fill the store. Each page is requested over HTTP from a `gatewright console` process.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx2
from pydantic import BaseModel

import gatewright as gw
from benchmarks.formatting import format_table
from benchmarks.harness import GATEWRIGHT_EXECUTABLE
from gatewright.knowledge import Claim, Knowledge
from gatewright.testing import ScriptedModel

SAMPLE_COUNT = 7
_TICKET_TEXT = "The parcel came late and the box was wet, and I would like to know what you will do about it. " * 5


class Ticket(BaseModel):
    index: int
    text: str


class Label(BaseModel):
    index: int
    label: str


@gw.llm(Label)
def classify(ticket: Ticket) -> str:
    return ticket.model_dump_json()


@gw.gate
def check_label(label: Label) -> gw.Accept | gw.Reject | gw.Unsure:
    if label.index % 20 == 1:
        return gw.Reject(f"The label of ticket {label.index} is not in its text.")
    return gw.Unsure("It could be either.") if label.index % 20 == 2 else gw.Accept()


@gw.node
def count_labels(labels: list[Label], missed_branches: list[gw.Missed]) -> Label:
    return Label(index=len(labels), label="all")


review_label = gw.review(Label, name="review_label")
triage_graph = gw.Graph("triage", input=Ticket, output=Label, id=lambda ticket: ticket.index)
triage_graph.chain(gw.START, classify, check_label)
triage_graph.branch(check_label, accept=gw.END, reject=gw.DEAD_LETTER, unsure=review_label)
triage_graph.branch(review_label, accept=gw.END, reject=gw.DEAD_LETTER)
fan_out_graph = gw.Graph("fan_out", input=list[Ticket], output=Label)
fan_out_graph.chain(gw.START, gw.each(triage_graph, limit=10_000), count_labels, gw.END)


def populate_store(store_path: Path, run_count: int, branch_count: int) -> None:
    model = ScriptedModel(lambda request: {"index": json.loads(request.prompt)["index"], "label": "late"})
    with gw.Engine(store_path, models=model) as engine:
        tickets = (Ticket(index=index, text=_TICKET_TEXT) for index in range(run_count))
        for _ in engine.stream(triage_graph, tickets, concurrency=200):
            model.requests.clear()
        engine.run(fan_out_graph, [Ticket(index=index, text=_TICKET_TEXT) for index in range(branch_count)], id="all")
        fields = {"subject_type": "person", "relation": "works_at", "object": "Acme", "object_type": "organization"}
        claims = [Claim(subject=f"Person {index}", start="2024", **fields) for index in range(branch_count // 10)]
        Knowledge(engine).add(claims)


def list_pages(store_path: Path, run_count: int, branch_count: int) -> dict[str, str]:
    """Return the path of each page to measure, by its title."""
    with gw.Engine(store_path) as engine:
        review_id = engine.reviews(run="fan_out/all", limit=1)[0].id
        dead_letter_id = engine.dead_letters(run="fan_out/all", limit=1)[0].id
        entity_id = Knowledge(engine).entity("Acme").id
    return {
        "Runs": "/",
        "Runs of a graph, with a status": "/?graph=triage&status=waiting",
        "Runs, the oldest page": "/?cursor=60",
        "Search for the oldest id": "/?q=0",
        "Search for common text": "/?q=parcel",
        "Search for absent text, one request": "/?q=zebra",
        "One run": f"/runs/triage/{run_count // 2}",
        "The fan-out run": "/runs/fan_out/all",
        "The fan-out run, its last branch": f"/runs/fan_out/all?within=each_triage%231[{branch_count - 1}]/",
        "The fan-out run, outside its branches": "/runs/fan_out/all?only=outer",
        "Graphs": "/graphs",
        "One graph": "/graphs/triage",
        "The graph of the fan-out run": "/graphs/fan_out",
        "Review queue": "/reviews/list",
        "A review in the fan-out run": f"/reviews/{review_id}",
        "Dead letters": "/dead-letters",
        "A group of dead letters": "/dead-letters/like/1",
        "A dead letter in the fan-out run": f"/dead-letters/{dead_letter_id}",
        "Entity search": "/knowledge?q=person",
        "An entity with many facts": f"/knowledge/entities/{entity_id}",
        "Evaluations": "/evaluations",
    }


def measure_pages(store_path: Path, paths_by_title: dict[str, str]) -> dict[str, list[float]]:
    """Return the latencies of each page in seconds, by its title."""
    token = secrets.token_urlsafe()
    command = [GATEWRIGHT_EXECUTABLE, "console", "--port", "0", "--db", str(store_path)]
    environment = os.environ | {"GATEWRIGHT_CONSOLE_TOKEN": token}
    headers = {"authorization": f"Bearer {token}"}
    latencies = defaultdict(list)
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as server:
        try:
            assert server.stdout is not None
            base_url = server.stdout.readline().strip()
            with httpx2.Client(base_url=base_url, headers=headers, timeout=60, trust_env=False) as client:
                client.get("/static/base.css").raise_for_status()
                for title, path in paths_by_title.items():
                    for _ in range(SAMPLE_COUNT):
                        start_time = time.perf_counter()
                        client.get(path).raise_for_status()
                        latencies[title].append(time.perf_counter() - start_time)
        finally:
            server.terminate()
    return latencies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use a hundredth of the size")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="keep the store here, and reuse it next time")
    arguments = parser.parse_args()
    run_count, branch_count = (1_000, 100) if arguments.quick else (100_000, 10_000)
    with tempfile.TemporaryDirectory() as temporary_directory:
        store_path = Path(arguments.keep or temporary_directory, f"console-{run_count}.db")
        if not store_path.exists():
            populate_store(store_path, run_count, branch_count)
        latencies = measure_pages(store_path, list_pages(store_path, run_count, branch_count))
    rows = [
        [title, f"{samples[0] * 1000:.0f}", f"{statistics.median(samples) * 1000:.0f}"]
        for title, samples in latencies.items()
    ]
    print(f"{run_count:,} runs, and one run with {branch_count:,} branches\n")
    print(format_table(["Page", "First, ms", "Median, ms"], rows))


if __name__ == "__main__":
    main()
