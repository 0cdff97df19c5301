"""DBOS with steps and no queue, on PostgreSQL or on SQLite in WAL mode. DBOS has no in-memory mode."""

import asyncio
from functools import partial

from dbos import DBOS, DBOSConfig
from sqlalchemy import Engine, event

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


@DBOS.step()
def increment(value: int) -> int:
    return value + 1


@DBOS.step()
async def increment_async(value: int) -> int:
    return value + 1


@DBOS.step()
async def sleep_and_increment(value: int) -> int:
    await asyncio.sleep(SLEEP_SECONDS)
    return value + 1


@DBOS.step()
async def double(value: int) -> int:
    return 2 * value


@DBOS.step()
def append(index: int) -> str:
    return create_chunk(index)


@DBOS.workflow()
def run_chain(value: int) -> int:
    for _ in range(CHAIN_LENGTH):
        value = increment(value)
    return value


@DBOS.workflow()
async def run_chain_async(value: int) -> int:
    for _ in range(CHAIN_LENGTH):
        value = await increment_async(value)
    return value


@DBOS.workflow()
async def run_sleep_chain(value: int) -> int:
    for _ in range(SLEEP_STEP_COUNT):
        value = await sleep_and_increment(value)
    return value


@DBOS.workflow()
async def run_fan_out(size: int) -> list[int]:
    return await asyncio.gather(*map(double, range(size)))


@DBOS.workflow()
def run_reducer(size: int) -> list[int]:
    return [compute_checksum(map(append, range(size)))]


def _launch_dbos(context: TrialContext, pool_size: int | None = None) -> None:
    if context.sqlite_path:
        event.listen(Engine, "connect", lambda connection, _: connection.executescript(context.sqlite_pragmas))
    config: DBOSConfig = {
        "name": "benchmark",
        "system_database_url": context.postgres_url or f"sqlite:///{context.sqlite_path}",
        "sys_db_pool_size": pool_size,
        "log_level": "ERROR",
        "enable_otlp": False,
    }
    DBOS(config=config)
    DBOS.launch()


def prepare_chain(context: TrialContext) -> Workload:
    _launch_dbos(context)
    if context.is_async:
        return context.create_sequential_workload(run_chain_async)
    return lambda size: list(map(run_chain, range(size)))


def prepare_fan_out(context: TrialContext) -> Workload:
    # The workflow is called inside the event loop.
    async def run_once(size: int) -> list[int]:
        return await run_fan_out(size)

    _launch_dbos(context)
    return lambda size: context.run_on_loop(run_once(size))


def prepare_concurrent(context: TrialContext, pool_size: int | None = None) -> Workload:
    _launch_dbos(context, pool_size)
    return context.create_concurrent_workload(run_sleep_chain)


def prepare_reducer(context: TrialContext) -> Workload:
    _launch_dbos(context)
    return run_reducer


WORKLOADS = {
    "chain": {"default": prepare_chain},
    "fan_out": {"default": prepare_fan_out},
    "concurrent": {"default": prepare_concurrent, "large_pool": partial(prepare_concurrent, pool_size=LARGE_POOL_SIZE)},
    "reducer": {"default": prepare_reducer},
}
