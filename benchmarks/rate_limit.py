"""Run a batch against a server that allows 50 requests per second: `python -m benchmarks.rate_limit`."""

import argparse
import tempfile
from pathlib import Path

from pydantic import BaseModel

import gatewright as gw
from benchmarks.formatting import format_table
from tests.models.loopback import LoopbackServer

REQUESTS_PER_SECOND = 50


class Ticket(BaseModel):
    index: int


class Answer(BaseModel):
    text: str


@gw.llm(Answer)
def write_answer(ticket: Ticket) -> str:
    return f"Answer {ticket.index}"


graph = gw.Graph("answers", input=Ticket, output=Answer)
graph.chain(gw.START, write_answer, gw.END)


def measure_batch(row_count: int, burst: int, retry_after: int | None) -> tuple[int, float]:
    """Return the number of rows that are not done, and the throughput after the burst as a fraction of the limit."""
    with (
        tempfile.TemporaryDirectory() as directory,
        LoopbackServer({"text": "fine"}, rate=REQUESTS_PER_SECOND, burst=burst, retry_after=retry_after) as server,
        gw.Engine(Path(directory, "store.db"), models=server.build_settings()) as engine,
    ):
        runs = engine.run_many(graph, [Ticket(index=index) for index in range(row_count)])
    success_times = [request.time for request in server.requests if request.status == 200]
    throughput = (len(success_times) - burst) / (success_times[-1] - success_times[0])
    return sum(run.status != "done" for run in runs), throughput / REQUESTS_PER_SECOND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use 100 rows instead of 1,000")
    row_count = 100 if parser.parse_args().quick else 1000
    rows = []
    for burst, retry_after in [(50, None), (50, 1), (5, None), (1, None)]:
        failure_count, utilization = measure_batch(row_count, burst, retry_after)
        rows.append(
            [str(burst), f"{retry_after} s" if retry_after else "None", str(failure_count), f"{utilization:.0%}"]
        )
    print(format_table(["Token bucket", "`Retry-After`", "Failed rows", "Fraction of the limit"], rows))


if __name__ == "__main__":
    main()
