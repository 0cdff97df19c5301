"""Burr with untyped state, no tracker, a graph that is built once, and one shared SQLite connection in WAL mode."""

import asyncio
import logging
from functools import partial
from itertools import pairwise
from typing import Any

import aiosqlite
from burr.core import ApplicationBuilder, State, action, default, expr
from burr.core.graph import Graph, GraphBuilder
from burr.core.parallelism import MapStates, RunnableGraph
from burr.core.persistence import SQLitePersister
from burr.integrations.persisters.b_aiosqlite import AsyncSQLitePersister

from benchmarks.comparison.workloads import (
    CHAIN_LENGTH,
    SLEEP_SECONDS,
    SLEEP_STEP_COUNT,
    TrialContext,
    Workload,
    compute_checksum,
    create_chunk,
)

# Burr logs a warning for each branch that uses the blocking persister in an async application, which is the faster one.
logging.disable(logging.WARNING)


@action(reads=["value"], writes=["value"])
def increment(state: State) -> State:
    return state.update(value=state["value"] + 1)


@action(reads=["value"], writes=["value"])
async def increment_async(state: State) -> State:
    return state.update(value=state["value"] + 1)


@action(reads=["value"], writes=["value"])
async def sleep_and_increment(state: State) -> State:
    await asyncio.sleep(SLEEP_SECONDS)
    return state.update(value=state["value"] + 1)


@action(reads=["value"], writes=["value"])
async def double(state: State) -> State:
    return state.update(value=2 * state["value"])


@action(reads=["value"], writes=["value", "chunks"])
def append(state: State) -> State:
    return state.append(chunks=create_chunk(state["value"])).update(value=state["value"] + 1)


@action(reads=[], writes=[])
def finish(state: State) -> State:
    return state


def _build_chain(step: Any, length: int) -> tuple[Graph, list[str]]:
    """Return the graph and its `halt_after` argument."""
    names = [f"n{index}" for index in range(length)]
    builder = GraphBuilder().with_actions(**dict.fromkeys(names, step))
    return builder.with_transitions(*pairwise(names)).build(), names[-1:]


def _create_persister(context: TrialContext, use_aiosqlite: bool = False) -> Any:
    if context.sqlite_path is None:
        return None
    if use_aiosqlite:
        connection = context.run_on_loop(aiosqlite.connect(context.sqlite_path))
        context.run_on_loop(connection.executescript(context.sqlite_pragmas))
        async_persister = AsyncSQLitePersister(connection)
        context.run_on_loop(async_persister.initialize())
        return async_persister
    persister = SQLitePersister(str(context.sqlite_path), connection=context.connect_sqlite())
    persister.initialize()
    return persister


def _create_builder(graph: Graph, persister: Any, **initial_state: Any) -> ApplicationBuilder:
    builder = ApplicationBuilder().with_graph(graph).with_entrypoint("n0").with_state(**initial_state)
    return builder.with_state_persister(persister) if persister else builder


def prepare_chain(context: TrialContext) -> Workload:
    graph, halt_after = _build_chain(increment_async if context.is_async else increment, CHAIN_LENGTH)
    persister = _create_persister(context)
    shared_application = _create_builder(graph, None, value=0).build()

    def get_application(value: int) -> Any:
        if persister:
            return _create_builder(graph, persister, value=value).build()
        # Without a persister a run needs no id, so all runs can share one application.
        shared_application.update_state(State({"value": value}))
        return shared_application

    async def run_once(value: int) -> int:
        _, _, state = await get_application(value).arun(halt_after=halt_after)
        return state["value"]

    def run_once_blocking(value: int) -> int:
        _, _, state = get_application(value).run(halt_after=halt_after)
        return state["value"]

    if context.is_async:
        return context.create_sequential_workload(run_once)
    return lambda size: list(map(run_once_blocking, range(size)))


def prepare_fan_out(context: TrialContext) -> Workload:
    persister = _create_persister(context)
    branch_graph, halt_after = _build_chain(double, 1)

    class DoubleEach(MapStates):
        reads = ("value",)
        writes = ("results",)

        def is_async(self) -> bool:
            return True

        def action(self, state: State, inputs: Any) -> RunnableGraph:
            return RunnableGraph(branch_graph, "n0", halt_after)

        def states(self, state: State, context: Any, inputs: Any) -> Any:
            return (State({"value": value}) for value in range(state["value"]))

        def state_persister(self, **_: Any) -> Any:
            return persister  # By default each branch opens a connection.

        async def reduce(self, state: State, states: Any) -> State:
            return state.update(results=[branch_state["value"] async for branch_state in states])

    graph, _ = _build_chain(DoubleEach(), 1)

    def run_fan_out(size: int) -> list[int]:
        application = _create_builder(graph, persister, value=size).build()
        _, _, state = context.run_on_loop(application.arun(halt_after=halt_after))
        return state["results"]

    return run_fan_out


def prepare_concurrent(context: TrialContext, use_aiosqlite: bool) -> Workload:
    graph, halt_after = _build_chain(sleep_and_increment, SLEEP_STEP_COUNT)
    persister = _create_persister(context, use_aiosqlite)

    async def run_once(value: int) -> int:
        builder = _create_builder(graph, persister, value=value)
        application = await builder.abuild() if use_aiosqlite else builder.build()
        _, _, state = await application.arun(halt_after=halt_after)
        return state["value"]

    return context.create_concurrent_workload(run_once)


def prepare_reducer(context: TrialContext) -> Workload:
    persister = _create_persister(context)
    transitions = [("n0", "n0", expr("value < size")), ("n0", "finish", default)]
    graph = GraphBuilder().with_actions(n0=append, finish=finish).with_transitions(*transitions).build()

    def run_loop(size: int) -> list[int]:
        application = _create_builder(graph, persister, value=0, size=size, chunks=[]).build()
        _, _, state = application.run(halt_after=["finish"])
        return [compute_checksum(state["chunks"])]

    return run_loop


WORKLOADS = {
    "chain": {"default": prepare_chain},
    "fan_out": {"default": prepare_fan_out},
    "concurrent": {
        "sqlite3": partial(prepare_concurrent, use_aiosqlite=False),
        "aiosqlite": partial(prepare_concurrent, use_aiosqlite=True),
    },
    "reducer": {"default": prepare_reducer},
}
