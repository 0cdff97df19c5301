"""LangGraph with `TypedDict` state, a delta channel for the reducer, and `durability="sync"`.

With another `durability`, a killed process can lose finished steps.
"""

import asyncio
import operator
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from itertools import count, pairwise
from typing import Annotated, Any, TypedDict

import aiosqlite
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send
lazy from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
lazy from psycopg.rows import dict_row
lazy from psycopg_pool import AsyncConnectionPool

from benchmarks.comparison.workloads import (
    CHAIN_LENGTH,
    LARGE_POOL_SIZE,
    SLEEP_SECONDS,
    SLEEP_STEP_COUNT,
    TrialContext,
    Workload,
    compute_checksum,
    create_chunk,
)

type SaverFactory = Callable[[TrialContext], Any]

_POOL_SIZE = 20
_thread_ids = count()


class CountState(TypedDict):
    value: int


class FanOutState(CountState):
    results: Annotated[list[int], operator.add]


def _extend_chunks(chunks: list[str], writes: Any) -> list[str]:
    return [*chunks, *(chunk for write in writes for chunk in write)]


class ReducerState(CountState):
    size: int
    # Snapshots only shorten a resume, so a channel without them has the smallest and fastest store.
    chunks: Annotated[list[str], DeltaChannel(_extend_chunks, snapshot_frequency=10**6)]


def increment(state: CountState) -> CountState:
    return {"value": state["value"] + 1}


async def increment_async(state: CountState) -> CountState:
    return {"value": state["value"] + 1}


async def sleep_and_increment(state: CountState) -> CountState:
    await asyncio.sleep(SLEEP_SECONDS)
    return {"value": state["value"] + 1}


async def double(state: CountState) -> dict[str, Any]:
    return {"results": [2 * state["value"]]}


def append(state: ReducerState) -> dict[str, Any]:
    return {"value": state["value"] + 1, "chunks": [create_chunk(state["value"])]}


def _create_sqlite_saver(context: TrialContext, is_async: bool) -> SqliteSaver | AsyncSqliteSaver | None:
    async def create_async_saver() -> AsyncSqliteSaver:
        connection = await aiosqlite.connect(str(context.sqlite_path))
        await connection.executescript(context.sqlite_pragmas)
        return AsyncSqliteSaver(connection)

    if context.sqlite_path is None:
        return None
    return context.run_on_loop(create_async_saver()) if is_async else SqliteSaver(context.connect_sqlite())


def _create_postgres_saver(context: TrialContext, *, pool_size: int | None = None, use_pipeline: bool = False) -> Any:
    """Return a saver on a pool of `pool_size` connections, or on one connection that may be in pipeline mode."""
    async_exit_stack = AsyncExitStack()
    context.exit_stack.callback(lambda: context.run_on_loop(async_exit_stack.aclose()))
    # These are the connection options of `AsyncPostgresSaver.from_conn_string`.
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}

    async def create_saver() -> AsyncPostgresSaver:
        # The migrations create indexes concurrently, which is not allowed in a pipeline.
        async with AsyncPostgresSaver.from_conn_string(context.postgres_url) as migration_saver:
            await migration_saver.setup()
        if pool_size:
            pool = AsyncConnectionPool(context.postgres_url, min_size=pool_size, kwargs=options, open=False)
            await async_exit_stack.enter_async_context(pool)
            await pool.wait()
            return AsyncPostgresSaver(pool)
        saver = AsyncPostgresSaver.from_conn_string(context.postgres_url, pipeline=use_pipeline)
        return await async_exit_stack.enter_async_context(saver)

    return context.run_on_loop(create_saver())


def _compile_graph(builder: StateGraph, saver: Any, is_async: bool) -> Callable[[dict[str, Any]], Any]:
    """Return a function that calls `invoke` or `ainvoke` with a new thread id."""
    graph = builder.compile(checkpointer=saver)
    options = {"durability": "sync"} if saver else {}
    invoke = graph.ainvoke if is_async else graph.invoke
    return lambda state: invoke(
        state, {"configurable": {"thread_id": str(next(_thread_ids))}, "recursion_limit": 10**6}, **options
    )


def _compile_chain(context: TrialContext, step: Any, length: int, create_saver: SaverFactory | None) -> Any:
    """Return a function that runs a chain on an integer. The default saver is that of SQLite."""
    builder = StateGraph(CountState)
    names = [f"n{index}" for index in range(length)]
    for name in names:
        builder.add_node(name, step)
    for source, target in pairwise([START, *names, END]):
        builder.add_edge(source, target)
    saver = create_saver(context) if create_saver else _create_sqlite_saver(context, context.is_async)
    invoke = _compile_graph(builder, saver, context.is_async)

    async def run_once(value: int) -> int:
        return (await invoke({"value": value}))["value"]

    return run_once if context.is_async else lambda value: invoke({"value": value})["value"]


def prepare_chain(context: TrialContext, create_saver: SaverFactory | None) -> Workload:
    run_once = _compile_chain(context, increment_async if context.is_async else increment, CHAIN_LENGTH, create_saver)
    if context.is_async:
        return context.create_sequential_workload(run_once)
    return lambda size: list(map(run_once, range(size)))


def prepare_concurrent(context: TrialContext, create_saver: SaverFactory | None) -> Workload:
    run_once = _compile_chain(context, sleep_and_increment, SLEEP_STEP_COUNT, create_saver)
    return context.create_concurrent_workload(run_once)


def prepare_fan_out(context: TrialContext) -> Workload:
    def create_branches(state: FanOutState) -> list[Send]:
        return [Send("double", {"value": value}) for value in range(state["value"])]

    builder = StateGraph(FanOutState).add_node(double).add_edge("double", END)
    builder.add_conditional_edges(START, create_branches)
    invoke = _compile_graph(builder, _create_sqlite_saver(context, is_async=True), is_async=True)
    return lambda size: context.run_on_loop(invoke({"value": size}))["results"]


def prepare_reducer(context: TrialContext) -> Workload:
    builder = StateGraph(ReducerState).add_node(append).add_edge(START, "append")
    builder.add_conditional_edges("append", lambda state: "append" if state["value"] < state["size"] else END)
    invoke = _compile_graph(builder, _create_sqlite_saver(context, is_async=False), is_async=False)
    return lambda size: [compute_checksum(invoke({"value": 0, "size": size})["chunks"])]


_SAVER_FACTORIES: dict[str, SaverFactory | None] = {
    "default": None,
    "connection": _create_postgres_saver,
    "pipeline": partial(_create_postgres_saver, use_pipeline=True),
    "pool": partial(_create_postgres_saver, pool_size=_POOL_SIZE),
    "large_pool": partial(_create_postgres_saver, pool_size=LARGE_POOL_SIZE),
}
WORKLOADS = {
    "chain": {name: partial(prepare_chain, create_saver=factory) for name, factory in _SAVER_FACTORIES.items()},
    "concurrent": {
        name: partial(prepare_concurrent, create_saver=factory) for name, factory in _SAVER_FACTORIES.items()
    },
    "fan_out": {"default": prepare_fan_out},
    "reducer": {"default": prepare_reducer},
}
