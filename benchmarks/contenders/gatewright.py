"""Gatewright with its default settings, which validate every result against its contract."""

import asyncio
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NewType

from pydantic import BaseModel

import gatewright as gw
from benchmarks.comparison.workloads import (
    CHAIN_LENGTH,
    SLEEP_SECONDS,
    SLEEP_STEP_COUNT,
    TrialContext,
    Workload,
    compute_checksum,
    create_chunk,
)

Chunk = NewType("Chunk", str)


class Count(BaseModel):
    value: int


class Item(BaseModel):
    value: int


class DoubledItem(BaseModel):
    value: int


def increment(count: Count) -> Count:
    return Count(value=count.value + 1)


async def increment_async(count: Count) -> Count:
    return Count(value=count.value + 1)


async def sleep_and_increment(count: Count) -> Count:
    await asyncio.sleep(SLEEP_SECONDS)
    return Count(value=count.value + 1)


@gw.node
async def split(count: Count) -> list[Item]:
    return [Item(value=index) for index in range(count.value)]


@gw.node
async def double(item: Item) -> DoubledItem:
    return DoubledItem(value=2 * item.value)


@gw.node
async def append(context: gw.Context) -> list[Chunk]:
    return [Chunk(create_chunk(context.visit - 1))]


@gw.node
async def hash_chunks(chunks: list[Chunk]) -> Count:
    return Count(value=compute_checksum(chunks))


def _build_chain(function: Callable[..., Any], length: int) -> gw.Graph[Count, Count]:
    graph = gw.Graph("chain", input=Count, output=Count)
    graph.chain(gw.START, *(gw.node(function, name=f"n{index}") for index in range(length)), gw.END)
    return graph


def _open_engine(context: TrialContext, is_blocking: bool) -> gw.Engine:
    engine = gw.Engine(context.postgres_url or context.sqlite_path)
    if is_blocking:
        context.exit_stack.callback(engine.close)
        return engine
    context.exit_stack.callback(lambda: context.run_on_loop(engine.aclose()))
    return context.run_on_loop(engine.__aenter__())


def _create_graph_runner(context: TrialContext, is_blocking: bool) -> Callable[[gw.Graph[Any, Any], int], Any]:
    """Return a function that runs a graph on a `Count` and returns its output."""
    engine = _open_engine(context, is_blocking)
    if is_blocking:
        return lambda graph, value: engine.run(graph, Count(value=value)).output
    return lambda graph, value: context.run_on_loop(engine.arun(graph, Count(value=value))).output


def prepare_chain(context: TrialContext, is_blocking: bool) -> Workload:
    engine = _open_engine(context, is_blocking)
    graph = _build_chain(increment_async if context.is_async else increment, CHAIN_LENGTH)

    async def run_once(value: int) -> int:
        return (await engine.arun(graph, Count(value=value))).output.value

    if is_blocking:
        return lambda size: [engine.run(graph, Count(value=value)).output.value for value in range(size)]
    return context.create_sequential_workload(run_once)


def prepare_fan_out(context: TrialContext, is_blocking: bool) -> Workload:
    run_graph = _create_graph_runner(context, is_blocking)
    graph = gw.Graph("fan_out", input=Count, output=list[DoubledItem])
    graph.chain(gw.START, split, gw.each(double, limit=context.size), gw.END)
    return lambda size: [item.value for item in run_graph(graph, size)]


def prepare_concurrent_runs(context: TrialContext) -> Workload:
    engine = _open_engine(context, is_blocking=False)
    graph = _build_chain(sleep_and_increment, SLEEP_STEP_COUNT)

    async def run_once(value: int) -> int:
        return (await engine.arun(graph, Count(value=value))).output.value

    return context.create_concurrent_workload(run_once)


def prepare_concurrent_batch(context: TrialContext, is_blocking: bool) -> Workload:
    engine = _open_engine(context, is_blocking)
    graph = _build_chain(sleep_and_increment, SLEEP_STEP_COUNT)

    def run_batch(size: int) -> list[int]:
        # The warm-up has negative inputs, because a batch reuses the stored result of an equal input.
        values = range(size) if size == context.size else range(-size, 0)
        inputs = [Count(value=value) for value in values]
        if is_blocking:
            runs = engine.run_many(graph, inputs, concurrency=size)
        else:
            runs = context.run_on_loop(engine.arun_many(graph, inputs, concurrency=size))
        return [run.output.value for run in runs]

    return run_batch


def prepare_reducer(context: TrialContext, is_blocking: bool) -> Workload:
    run_graph = _create_graph_runner(context, is_blocking)

    def run_loop(size: int) -> list[int]:
        graph = gw.Graph("reducer", input=Count, output=Count, reducers={list[Chunk]: operator.add})
        graph.chain(gw.START, append, gw.loop(append, attempts=size, then=hash_chunks))
        graph.chain(hash_chunks, gw.END)
        return [run_graph(graph, size).value]

    return run_loop


def prepare_reducer_with_output(context: TrialContext) -> Workload:
    run_graph = _create_graph_runner(context, is_blocking=True)

    def run_loop(size: int) -> list[int]:
        graph = gw.Graph("reducer", input=Count, output=list[Chunk], reducers={list[Chunk]: operator.add})
        graph.chain(gw.START, append, gw.loop(append, attempts=size, then=gw.END))
        return [compute_checksum(run_graph(graph, size))]

    return run_loop


def _create_variants(prepare_workload: Callable[..., Workload]) -> dict[str, Callable[[TrialContext], Workload]]:
    return {"arun": partial(prepare_workload, is_blocking=False), "run": partial(prepare_workload, is_blocking=True)}


WORKLOADS = {
    "chain": _create_variants(prepare_chain),
    "fan_out": _create_variants(prepare_fan_out),
    "concurrent": {
        "arun": prepare_concurrent_runs,
        "arun_many": partial(prepare_concurrent_batch, is_blocking=False),
        "run_many": partial(prepare_concurrent_batch, is_blocking=True),
    },
    "reducer": _create_variants(prepare_reducer) | {"total_as_output": prepare_reducer_with_output},
}
