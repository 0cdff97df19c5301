"""The cost of reading the journal, measured in SQLite's virtual machine instructions, which load does not affect."""

from datetime import timedelta

import pytest

import gatewright as gw
from gatewright.store.tables import journal, runs
from gatewright.testing import ScriptedModel
from tests.engine.factories import Answer, Ticket, answer, build_chain, build_tickets, echo_prompt, get_ticket_number
from tests.store.factories import execute_sql

INSTRUCTIONS_PER_SAMPLE = 20
MIN_SAMPLE_COUNT = 10
"""Added to each count, so that the ratio of two small counts is not noise."""


@gw.gate
def require_even(reply: Answer) -> gw.Accept | gw.Reject:
    return gw.Accept() if reply.text[-1] in "02468" else gw.Reject("It is odd.")


@gw.node
async def increment(ticket: Ticket) -> Ticket:
    return Ticket(n=ticket.n + 1)


gated_graph = gw.Graph("gated", input=Ticket, output=Answer, id=get_ticket_number)
gated_graph.chain(gw.START, answer, require_even)
gated_graph.branch(require_even, accept=gw.END, reject=gw.DEAD_LETTER)


def build_query(statement):
    def run_query(engine):
        with engine.database.read_only_connection() as connection:
            return connection.execute(statement).fetchall()

    return run_query


def load_page(engine, *, is_last):
    with engine.database.read_only_connection() as connection:
        [(last_id,)] = connection.execute("SELECT MAX(id) FROM gw_entries").fetchall()
        run_key = runs.find_run(connection, "long").key
        return journal.select_page(connection, "run = ?", [run_key], last_id - 5 if is_last else 0, 50)


SINGLE_RUN_OPERATIONS = {
    "steps": lambda engine: engine.steps("7"),
    "stats of a small graph": lambda engine: engine.stats(graph="small").nodes,
    "first page of a long run": lambda engine: load_page(engine, is_last=False),
    "last page of a long run": lambda engine: load_page(engine, is_last=True),
    "query by run": build_query("SELECT * FROM gw_journal WHERE run = 7 AND kind = 'step' ORDER BY id"),
}
WHOLE_STORE_OPERATIONS = {
    "stats": lambda engine: engine.stats().models[0].rejections,
    "stats of a graph": lambda engine: engine.stats(graph="gated").models[0].rejections,
    "stats of a batch": lambda engine: engine.stats(batch=engine.get("7").batch).models[0].rejections,
    "filter": build_query("SELECT * FROM gw_journal WHERE kind = 'step' AND outcome = 'reject'"),
    "outer join": build_query("SELECT * FROM gw_runs LEFT JOIN gw_journal ON run = key AND outcome = 'reject'"),
    "join with calls": build_query("SELECT * FROM gw_journal JOIN gw_calls USING (run, place) WHERE kind = 'step'"),
    "subquery": build_query("SELECT (SELECT MAX(ended) FROM gw_journal WHERE run = key) FROM gw_runs"),
    "prune": lambda engine: engine.prune(older_than=timedelta(0)),
}


def create_store(path, run_count, analyze_when):
    long_graph = gw.Graph("long", input=Ticket, output=Ticket)
    long_graph.chain(gw.START, increment, gw.loop(increment, attempts=5 * run_count, then=gw.END))
    with gw.Engine(path, models=ScriptedModel(echo_prompt)) as engine:
        engine.run_many(build_chain(increment, name="small"), build_tickets(2))
        if analyze_when == "nearly_empty":
            execute_sql(path, "ANALYZE")
        engine.run_many(gated_graph, build_tickets(run_count))
        engine.run(long_graph, Ticket(n=0), id="long")
        if analyze_when == "full":
            execute_sql(path, "ANALYZE")


def measure_costs(directory, run_count, analyze_when):
    path = directory / f"{run_count}.db"
    create_store(path, run_count, analyze_when)
    samples, costs = [], {}
    with gw.Engine(path) as engine:
        with engine.database.transaction() as writer, engine.database.read_only_connection() as reader:
            for connection in (writer, reader):
                connection.set_progress_handler(lambda: samples.append(None), INSTRUCTIONS_PER_SAMPLE)
        for name, operation in (SINGLE_RUN_OPERATIONS | WHOLE_STORE_OPERATIONS).items():
            samples.clear()
            assert operation(engine), name
            costs[name] = len(samples) + MIN_SAMPLE_COUNT
    return costs


@pytest.mark.parametrize("analyze_when", ["never", "nearly_empty", "full"])
def test_cost_is_constant_for_one_run_and_linear_for_the_whole_store(tmp_path, analyze_when):
    small_costs = measure_costs(tmp_path, 200, analyze_when)
    large_costs = measure_costs(tmp_path, 800, analyze_when)
    ratios = {name: round(large_costs[name] / small_costs[name], 1) for name in small_costs}
    max_ratios = dict.fromkeys(SINGLE_RUN_OPERATIONS, 1.5) | dict.fromkeys(WHOLE_STORE_OPERATIONS, 5)
    assert {name: ratio for name, ratio in ratios.items() if ratio > max_ratios[name]} == {}
