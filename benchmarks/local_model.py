"""Measure the effect of threads and of the prompt cache on the local model: `python -m benchmarks.local_model`.

Four nodes run in sequence, each with a different long system prompt. Only the first row has to evaluate those prompts.
"""

import argparse
import os
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NewType

import gatewright as gw
from benchmarks.formatting import format_table
from benchmarks.harness import GATEWRIGHT_EXECUTABLE, Workspace

Ticket = NewType("Ticket", str)
Reply = NewType("Reply", str)
TEAMS = ("billing", "delivery", "returns", "accounts")
TICKETS = ("My parcel is late.", "I was charged twice.", "The lamp came broken.", "I cannot sign in.")
MAX_THREADS = 8


def create_reply_node(team: str) -> gw.Node:
    rules = " ".join(
        f"Rule {index} of {team}: answer within {index + 1} days, and name the order." for index in range(1, 19)
    )

    @gw.llm(Reply, name=team, system=f"You work in {team}. {rules}", temperature=0)
    def write_reply(ticket: Ticket) -> str:
        return f"Reply to this customer in one short sentence: {ticket}"

    return write_reply


graph = gw.Graph("teams", input=Ticket, output=Reply)
graph.chain(gw.START, *map(create_reply_node, TEAMS), gw.END)


def run_batch(model: str, thread_count: int) -> list[gw.Call]:
    """Run `graph` on every ticket, and return the model calls in chronological order."""
    with TemporaryDirectory(prefix="gatewright-benchmark-") as directory:
        workspace = Workspace(Path(directory), len(TICKETS))
        (workspace.directory / "tickets.csv").write_text("\n".join(["ticket", *TICKETS]))
        options = ["--model", model, "--db", "store.db", "--concurrency", 1]
        env = {"GATEWRIGHT_LOCAL_THREADS": str(thread_count)}
        workspace.run_command(GATEWRIGHT_EXECUTABLE, "run", f"{__file__}:graph", "tickets.csv", *options, env=env)
        with gw.Engine(workspace.directory / "store.db") as engine:
            calls = [call for run in engine.runs() for call in engine.calls(run)]
    return sorted(calls, key=lambda call: call.started)


def format_medians(calls: list[gw.Call]) -> str:
    seconds = median(call.ended - call.started for call in calls)
    input_tokens = median(call.input_tokens for call in calls)
    output_tokens = median(call.output_tokens for call in calls)
    return f"{seconds:.1f} s ({input_tokens:.0f} tokens in, {output_tokens:.0f} out)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    arguments = parser.parse_args()
    rows = []
    for thread_count in sorted({1, min(os.process_cpu_count() or 1, MAX_THREADS)}):
        calls = run_batch(arguments.model, thread_count)
        # The call at index 0 is excluded, because it also loads the model.
        rows.append([str(thread_count), format_medians(calls[1 : len(TEAMS)]), format_medians(calls[len(TEAMS) :])])
    print(format_table(["Threads", "First call of a node", "Later calls"], rows))


if __name__ == "__main__":
    main()
