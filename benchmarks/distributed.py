"""Compare a worker with plain Temporal activities, and two workers with one: `python -m benchmarks.distributed`.

The benchmark starts local PostgreSQL, Temporal and model servers. The first two sync each commit to disk.
"""

import argparse
import asyncio
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from typing import NewType

import temporalio.worker
from temporalio import activity, workflow
from temporalio.client import Client

import gatewright as gw
from benchmarks.harness import GATEWRIGHT_EXECUTABLE, REPOSITORY_ROOT
from gatewright import distributed
from tests.helpers import wait_until
from tests.models.loopback import LoopbackServer
from tests.servers import Postgres, Temporal

CHAIN_LENGTH = 10
CHAIN_CONCURRENCY = 32
MODEL_LATENCY_SECONDS = 2.0
MODEL_CONCURRENCY = 8

type WorkerStarter = Callable[[str, int], AbstractContextManager[None]]
"""A function that starts a worker, given the name of a graph in this module and a concurrency."""

Value = NewType("Value", int)
Reply = NewType("Reply", str)
_unique_inputs = count()


async def increment(value: Value) -> Value:
    return Value(value + 1)


def build_prompt(value: Value) -> str:
    return f"Say something about {value}."


chain_graph = gw.Graph("chain", input=Value, output=Value)
chain_graph.chain(gw.START, *(gw.node(increment, name=f"increment{index}") for index in range(CHAIN_LENGTH)), gw.END)
model_graph = gw.Graph("model_calls", input=Value, output=Reply)
model_graph.chain(gw.START, *(gw.llm(Reply, build_prompt, name=f"call{index}") for index in range(2)), gw.END)


@activity.defn
async def increment_activity(value: int) -> int:
    return value + 1


@workflow.defn(sandboxed=False)
class BaselineChain:
    @workflow.run
    async def run(self, value: int) -> int:
        for _ in range(CHAIN_LENGTH):
            value = await workflow.execute_activity(
                increment_activity, value, start_to_close_timeout=timedelta(minutes=1)
            )
        return value


async def run_baseline_worker(address: str) -> None:
    client = await Client.connect(address)
    worker = temporalio.worker.Worker(
        client, task_queue="baseline", workflows=[BaselineChain], activities=[increment_activity]
    )
    print("Serving", flush=True)
    await worker.run()


def generate_inputs(size: int) -> list[int]:
    return list(islice(_unique_inputs, size))


async def time_baseline(address: str, size: int) -> float:
    client = await Client.connect(address)
    inputs = generate_inputs(size)
    start_time = time.perf_counter()
    outputs = await asyncio.gather(
        *(
            client.execute_workflow("BaselineChain", value, id=f"baseline-{value}", task_queue="baseline")
            for value in inputs
        )
    )
    assert outputs == [value + CHAIN_LENGTH for value in inputs]
    return time.perf_counter() - start_time


def time_batch(engine: gw.Engine, graph: gw.Graph, size: int) -> float:
    inputs = generate_inputs(size)
    start_time = time.perf_counter()
    outputs = [run.output for run in engine.run_many(graph, inputs)]
    assert outputs == ([value + CHAIN_LENGTH for value in inputs] if graph is chain_graph else ["hello"] * size)
    return time.perf_counter() - start_time


@contextmanager
def start_process(*arguments: object) -> Iterator[None]:
    """Start a Python process, wait until it prints `Serving`, and send it SIGKILL on exit."""
    with tempfile.NamedTemporaryFile("r") as log:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log, cwd=REPOSITORY_ROOT)
        try:
            while "Serving" not in (output := Path(log.name).read_text()):
                if process.poll() is not None:
                    raise SystemExit(output)
                time.sleep(0.05)
            yield
        finally:
            process.kill()
            process.wait()


def print_comparison(title: str, rates: dict[str, list[float]]) -> None:
    """Print two series of rates, and the ratio of the second to the first."""
    print(f"\n{title}")
    for name, samples in rates.items():
        print(f"  {name:<28}{statistics.median(samples):8.1f}   ({min(samples):.1f} to {max(samples):.1f})")
    # Each ratio is computed within one round, because the speed of the machine drifts.
    ratios = [rate / baseline_rate for baseline_rate, rate in zip(*rates.values(), strict=True)]
    print(f"  Ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def compare_with_baseline(
    engine: gw.Engine, start_worker: WorkerStarter, address: str, run_count: int, round_count: int
) -> None:
    step_count = run_count * CHAIN_LENGTH
    baseline_rates, gatewright_rates = [], []
    with (
        start_process("-m", "benchmarks.distributed", "--baseline-worker", address),
        start_worker("chain_graph", CHAIN_CONCURRENCY),
    ):
        asyncio.run(time_baseline(address, 5))
        time_batch(engine, chain_graph, 5)
        for _ in range(round_count):
            baseline_rates.append(step_count / asyncio.run(time_baseline(address, run_count)))
            gatewright_rates.append(step_count / time_batch(engine, chain_graph, run_count))
    title = f"Steps per second: {run_count} runs of a {CHAIN_LENGTH}-node chain, one worker"
    print_comparison(title, {"plain Temporal activities": baseline_rates, "Gatewright": gatewright_rates})


def measure_scale_out_and_failover(
    engine: gw.Engine, start_worker: WorkerStarter, model_server: LoopbackServer, run_count: int, round_count: int
) -> None:
    with ExitStack() as first_worker, ExitStack() as second_worker:
        rates = {}
        for name, worker_stack in (("one worker", first_worker), ("two workers", second_worker)):
            worker_stack.enter_context(start_worker("model_graph", MODEL_CONCURRENCY))
            time_batch(engine, model_graph, 2 * MODEL_CONCURRENCY)
            rates[name] = [run_count / time_batch(engine, model_graph, run_count) for _ in range(round_count)]
        workload = f"{run_count} runs of two {MODEL_LATENCY_SECONDS:g} s model calls"
        print_comparison(f"Runs per second: {workload}, concurrency {MODEL_CONCURRENCY} per worker", rates)

        # Once more requests are in flight than one worker allows, the worker to kill must own some runs.
        model_server.delay = 3 * MODEL_LATENCY_SECONDS
        batch = engine.submit_many(model_graph, generate_inputs(2 * MODEL_CONCURRENCY))
        wait_until(lambda: model_server.in_flight > MODEL_CONCURRENCY, description="requests from both workers")
        model_server.delay = 0
        kill_time = time.perf_counter()
        first_worker.close()
        assert {run.status for run in batch} == {"done"}
        print(
            f"\nFrom SIGKILL of a worker until another has finished its runs: {time.perf_counter() - kill_time:.1f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use small sizes, as a smoke test")
    parser.add_argument("--baseline-worker", metavar="ADDRESS", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.baseline_worker:
        asyncio.run(run_baseline_worker(arguments.baseline_worker))
        return
    chain_run_count, model_run_count, round_count = (30, 16, 1) if arguments.quick else (200, 64, 5)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}; medians of {round_count}")

    with ExitStack() as exit_stack:
        address = exit_stack.enter_context(Temporal(fsync=True)).address
        store_url = exit_stack.enter_context(Postgres(fsync=True)).create_store()
        model_server = exit_stack.enter_context(LoopbackServer("hello", delay=MODEL_LATENCY_SECONDS))
        os.environ.update(model_server.env, PYTHONPATH=str(REPOSITORY_ROOT))
        engine = exit_stack.enter_context(distributed.Engine(store_url, temporal=address))

        def start_worker(graph_name: str, concurrency: int) -> AbstractContextManager[None]:
            options = ["--db", store_url, "--temporal", address, "--concurrency", concurrency]
            target = f"{__file__}:{graph_name}"
            return start_process(GATEWRIGHT_EXECUTABLE, "worker", target, *options, "--model", model_server.model)

        compare_with_baseline(engine, start_worker, address, chain_run_count, round_count)
        measure_scale_out_and_failover(engine, start_worker, model_server, model_run_count, round_count)


if __name__ == "__main__":
    main()
