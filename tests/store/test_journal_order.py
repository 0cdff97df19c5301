"""However the steps of several runs interleave, each run reads back exactly its own steps, in order."""

import asyncio
import json
from collections import Counter
from datetime import timedelta
from tempfile import TemporaryDirectory

from hypothesis import example, given, settings
from hypothesis import strategies as st

import gatewright as gw
from gatewright.store.tables import journal, runs
from tests.engine.factories import Ticket
from tests.store.factories import execute_sql


def build_counter_graph(name, step_count, permits):
    """Return a loop of `step_count` steps, each of which waits for an item in the queue `permits`."""

    @gw.node
    async def increment(ticket: Ticket) -> Ticket:
        await permits.get()
        permits.task_done()
        return Ticket(n=ticket.n + 1, text=name)

    graph = gw.Graph(name, input=Ticket, output=Ticket)
    graph.chain(gw.START, increment, gw.loop(increment, attempts=step_count, then=gw.END))
    return graph


async def run_interleaved(engine, schedule, step_counts):
    """Advance the runs by the pairs of run id and step count in `schedule`. Prune the run `pruned` when it ends."""
    permits = {name: asyncio.Queue() for name in step_counts}
    remaining_steps = step_counts.copy()
    tasks = {
        name: asyncio.create_task(engine.arun(build_counter_graph(name, count, permits[name]), Ticket(n=0), id=name))
        for name, count in step_counts.items()
    }
    for name, step_count in schedule:
        for _ in range(step_count):
            permits[name].put_nowait(None)
        await permits[name].join()
        remaining_steps[name] -= step_count
        if not remaining_steps[name]:
            await tasks[name]
            assert engine.prune(older_than=timedelta(0), graph="pruned") == (name == "pruned")


def load_data_by_page(engine, run_id, page_size):
    data, after_id = [], 0
    with engine.database.read_only_connection() as connection:
        run_key = runs.find_run(connection, run_id).key
        while page := journal.select_page(connection, "run = ?", [run_key], after_id, page_size):
            data += [json.loads(entry.data) for entry in page.values()]
            after_id = max(page)
    return data


schedule_items = st.tuples(st.sampled_from(["a", "b", "pruned"]), st.sampled_from([1, 2, 31, 63, 64, 65, 130]))


@settings(max_examples=25)
@given(st.lists(schedule_items, min_size=1, max_size=7), st.integers(1, 70))
@example([("a", 64), ("b", 64), ("a", 1), ("pruned", 65), ("a", 63), ("b", 1)], 64)
def test_interleaved_runs_keep_their_own_steps_in_order(schedule, page_size):
    step_counts = Counter()
    for name, step_count in schedule:
        step_counts[name] += step_count

    async def check_journals(path):
        async with gw.Engine(path) as engine:
            await run_interleaved(engine, schedule, step_counts)
            del step_counts["pruned"]
            for name, step_count in step_counts.items():
                expected_data = [{"n": n + 1, "text": name} for n in range(step_count)]
                assert [step.data for step in engine.steps(name)] == expected_data
                assert load_data_by_page(engine, name, page_size) == expected_data
        for table in ("gw_journal", "gw_entries"):
            assert execute_sql(path, f"SELECT COUNT(*) FROM {table}") == [(step_counts.total(),)]

    with TemporaryDirectory() as directory:
        asyncio.run(check_journals(f"{directory}/store.db"))
