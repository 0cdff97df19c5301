"""The parameters and the expected results of each workload, and the context in which a contender runs it."""

import asyncio
import sqlite3
import zlib
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

from benchmarks.harness import Workspace

type Workload = Callable[[int], Any]
"""The function that is timed. It takes a size and returns the results to compare with `EXPECTED_RESULTS`."""

CHAIN_LENGTH = 10
SLEEP_STEP_COUNT = 4
SLEEP_SECONDS = 0.05
LARGE_POOL_SIZE = 64
"""The number of PostgreSQL connections in the `large_pool` variant of a peer."""


def create_chunk(index: int) -> str:
    """Return 1 KB of text that differs for each `index`, so that a store cannot deduplicate it."""
    return f"{index:08d}" * 128


def compute_checksum(chunks: Iterable[str]) -> int:
    return zlib.crc32("".join(chunks).encode())


EXPECTED_RESULTS: dict[str, Callable[[int], Iterable[Any]]] = {
    "chain": lambda size: range(CHAIN_LENGTH, size + CHAIN_LENGTH),
    "fan_out": lambda size: range(0, 2 * size, 2),
    "concurrent": lambda size: range(SLEEP_STEP_COUNT, size + SLEEP_STEP_COUNT),
    "reducer": lambda size: [compute_checksum(map(create_chunk, range(size)))],
    "email": range,
    "file": lambda size: range(0, 2 * size, 2),
    "rerun": lambda size: range(0, 2 * size, 2),
    "startup": lambda size: repeat(True, size),
}
WARM_UP_SIZES = {"chain": 20, "fan_out": 20, "concurrent": 20, "reducer": 5, "startup": 1}


@dataclass(kw_only=True)
class TrialContext(Workspace):
    """The settings and resources of one trial. With no `sqlite_path` and no `postgres_url`, nothing is stored."""

    is_async: bool
    """Whether the nodes are `async def`."""
    sqlite_path: Path | None
    postgres_url: str | None
    is_peer_synchronous: bool
    """Whether a peer syncs each commit to disk."""
    exit_stack: ExitStack = field(default_factory=ExitStack)
    _runner: asyncio.Runner = field(default_factory=asyncio.Runner)

    @property
    def sqlite_pragmas(self) -> str:
        """The script that configures a peer's SQLite connection."""
        return f"PRAGMA journal_mode=WAL; PRAGMA synchronous={'FULL' if self.is_peer_synchronous else 'NORMAL'};"

    def connect_sqlite(self) -> sqlite3.Connection:
        connection = sqlite3.connect(str(self.sqlite_path), check_same_thread=False)
        connection.executescript(self.sqlite_pragmas)
        return connection

    def run_on_loop[T](self, awaitable: Awaitable[T]) -> T:
        """Return the result of `awaitable`. Every call uses the same event loop."""

        async def await_result() -> T:
            return await awaitable

        return self._runner.get_loop().run_until_complete(await_result())

    def create_sequential_workload[T](self, run_once: Callable[[int], Awaitable[T]]) -> Workload:
        async def run_all(size: int) -> list[T]:
            return [await run_once(index) for index in range(size)]

        return lambda size: self.run_on_loop(run_all(size))

    def create_concurrent_workload[T](self, run_once: Callable[[int], Awaitable[T]]) -> Workload:
        async def run_all(size: int) -> list[T]:
            return await asyncio.gather(*map(run_once, range(size)))

        return lambda size: self.run_on_loop(run_all(size))
