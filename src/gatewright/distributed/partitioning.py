"""Spreads one large `gw.each` over many workers. Each executes a chunk of branches, into the run's own journal."""

import math
from dataclasses import dataclass, field

from gatewright.distributed.workflows import Chunk
from gatewright.engine.execution.interrupts import RunSuspended
from gatewright.engine.execution.run_group import FanOut, Partition

_MIN_BRANCH_COUNT = 128
_MIN_CHUNK_SIZE = 64
_MAX_CHUNK_COUNT = 64
"""Each chunk reads the run's journal up to the fan-out, so their number must not grow with its size."""


@dataclass
class ChunkPlanner:
    """Suspends a run at a fan-out that is worth spreading, and plans its chunks.

    `finished_fan_out` is the step path of a fan-out whose chunks have ended, which is not to be spread again.
    """

    run_key: int
    finished_fan_out: str | None
    fan_out: FanOut | None = None
    _index_ranges: list[range] = field(default_factory=list)

    def select_branches(self, fan_out: FanOut) -> None:
        item_count = fan_out.item_count
        if item_count < _MIN_BRANCH_COUNT or fan_out.step_path == self.finished_fan_out:
            return
        new_indexes = [index for index in range(item_count) if not fan_out.is_started(index)]
        if len(new_indexes) < _MIN_BRANCH_COUNT:
            return
        chunk_size = max(_MIN_CHUNK_SIZE, math.ceil(item_count / _MAX_CHUNK_COUNT))
        starts = sorted({index - index % chunk_size for index in new_indexes})
        self._index_ranges = [range(start, min(start + chunk_size, item_count)) for start in starts]
        self.fan_out = fan_out
        raise RunSuspended("queued", f"{fan_out.label} is spread over the workers.", code="fan_out_partitioned")

    def build_chunks(self, epoch: int, worker_count: int) -> tuple[list[Chunk], int]:
        """Return the chunks, and how many may run at once. A concurrency that the graph sets is for all together."""
        assert self.fan_out is not None
        each, step_path = self.fan_out.definition, str(self.fan_out.step_path)
        concurrent_chunks, concurrency = min(len(self._index_ranges), 2 * max(worker_count, 2)), each.concurrency
        if each.has_explicit_concurrency:
            # The most chunks among which the concurrency divides with at most a tenth of it left over.
            counts = range(1, min(concurrent_chunks, concurrency) + 1)
            concurrent_chunks = max(count for count in counts if concurrency % count <= concurrency // 10)
            concurrency //= concurrent_chunks
        chunks = [
            Chunk(self.run_key, epoch, step_path, indexes.start, indexes.stop, concurrency)
            for indexes in self._index_ranges
        ]
        return chunks, concurrent_chunks


@dataclass
class ChunkSelector:
    """Makes an execution take only the branches of `chunk`."""

    chunk: Chunk

    def select_branches(self, fan_out: FanOut) -> Partition | None:
        chunk = self.chunk
        return Partition(range(chunk.first, chunk.end), chunk.concurrency) if fan_out.step_path == chunk.place else None
