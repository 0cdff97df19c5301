"""Tells Temporal about runs that another process has made due in the store, such as by deciding a review."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gatewright.distributed.connection import TemporalConnection
from gatewright.errors import StoreError
from gatewright.store.distributed import dispatch
from gatewright.store.group_commit import GroupCommitter

_POLL_INTERVAL_SECONDS = 0.25
_PAGE_SIZE = 50


async def relay_due_runs(committer: GroupCommitter, temporal: TemporalConnection, graph_names: Sequence[str]) -> None:
    """Until cancelled, wake the workflow of each due run of `graph_names`."""
    while True:
        page = []
        with suppress(StoreError):
            now = time.time()
            page = await committer.write(partial(dispatch.begin_relay, graphs=graph_names, now=now, limit=_PAGE_SIZE))
            if page:
                await asyncio.gather(*(temporal.wake_run(graph_name, key) for graph_name, key in page))
                await committer.write(partial(dispatch.complete_relay, keys=[key for _, key in page], started_at=now))
        if len(page) < _PAGE_SIZE:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
