"""Graphs and helpers for the tests of forks, redrives, reruns and pruning."""

from datetime import timedelta

import gatewright as gw
from tests.engine.factories import Done, Item, Ticket, Total, gather, get_ticket_number, split


@gw.node
def finish_item(item: Item) -> Done:
    return Done(n=item.n)


@gw.node
def do_nothing() -> None: ...


def build_worker(gate, accepted_node=finish_item):
    """Return a branch graph that passes an accepted item to `accepted_node` and dead-letters a rejected one."""
    worker = gw.Graph("worker", input=Item, output=Done)
    worker.chain(gw.START, gate)
    worker.branch(gate, accept=accepted_node, reject=gw.DEAD_LETTER)
    worker.chain(accepted_node, gw.END)
    return worker


def build_writing_worker(rejected_items, written_items, failing_items=()):
    """Return a branch graph whose effect appends the item's number to `written_items`.

    Its gate rejects the numbers in `rejected_items`, and raises for those in `failing_items`. A test changes these
    sets to simulate a fix.
    """

    @gw.gate
    async def check_item(item: Item) -> gw.Accept | gw.Reject:
        if item.n in failing_items:
            raise ValueError("A bug.")
        return gw.Reject("Invalid item.") if item.n in rejected_items else gw.Accept()

    @gw.effect
    async def write(item: gw.Accepted[Item], key: gw.Key) -> Done:
        written_items.append(item.value.n)
        return Done(n=item.value.n)

    return build_worker(check_item, write)


def build_writing_fan_out(rejected_items, written_items, failing_items=()):
    """Return a sequential fan-out, named `work`, over `build_writing_worker`."""
    worker = build_writing_worker(rejected_items, written_items, failing_items)
    return gw.each(worker, limit=10_000, name="work", concurrency=1)


def build_all_or_nothing_graph(fan_out):
    """Return a graph that dead-letters the whole run if any branch of `fan_out` has no result."""

    @gw.gate
    def is_complete(total: Total) -> gw.Accept | gw.Reject:
        return gw.Reject("Some items are missing.") if total.missed else gw.Accept()

    graph = gw.Graph("all_or_nothing", input=Ticket, output=Total, id=get_ticket_number)
    graph.chain(gw.START, split, fan_out, gather, is_complete)
    graph.branch(is_complete, accept=gw.END, reject=gw.DEAD_LETTER)
    return graph


def prune_all(engine):
    """Prune every eligible run, whatever its age, and return the count."""
    return engine.prune(older_than=timedelta(0))


def prune_matching(engine, condition):
    """Prune only the runs that match the SQL `condition`, by backdating them, and return the count."""
    with engine.database.transaction() as connection:
        connection.execute(f"UPDATE gw_runs SET updated = 0 WHERE {condition}")
    return engine.prune(older_than=timedelta(days=1))
