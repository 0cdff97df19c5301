"""Running a graph: results, ids, routing, the blocking and awaitable methods, and invalid arguments."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal

import pytest

import gatewright as gw
from gatewright.testing import ScriptedModel
from tests.engine.factories import (
    Answer,
    Done,
    Item,
    Ticket,
    build_answering_graph,
    build_chain,
    double,
    echo_prompt,
    raises_code,
)

GRAPH = build_chain(double, name="doubling", output=Done)


def test_run_reports_path_output_and_usage(db):
    with gw.Engine(db, models=ScriptedModel(echo_prompt)) as engine:
        run = engine.run(build_answering_graph(), Ticket(n=1))
        assert (run.status, run.reason, run.reason_code) == ("done", None, None)
        assert (run.node, run.path, run.output) == ("answer", ["answer"], Answer(text="Answer 1"))
        assert (run.calls, run.input_tokens, run.cost) == (1, 2, 0)
        assert engine.get(run.id) == run
        assert engine.input(run) == {"n": 1, "text": ""}


def test_submitted_run_has_no_reason_code(engine):
    run = engine.submit(GRAPH, Ticket(n=1))
    assert (run.status, run.reason_code) == ("queued", None)


def test_resuming_finished_run_executes_nothing(db):
    model, graph = ScriptedModel(echo_prompt), build_answering_graph()
    with gw.Engine(db, models=model) as engine:
        run = engine.run(graph, Ticket(n=1), id="007")
    with gw.Engine(db, models=model, graphs=[graph]) as engine:
        assert engine.resume("007") == run
        assert engine.resume("007") == run
        assert engine.run(graph, Ticket(n=1), id="007") == run
    assert len(model.requests) == 1


def test_run_without_id_is_always_new(engine):
    assert engine.run(GRAPH, Ticket(n=1)).id != engine.run(GRAPH, Ticket(n=1)).id


def test_id_cannot_be_reused_for_different_input(engine):
    engine.run(GRAPH, Ticket(n=1), id="order-7")
    with raises_code(gw.Refused, "id_conflict", match="order-7"):
        engine.run(GRAPH, Ticket(n=2), id="order-7")


def test_invalid_input_error_names_field():
    with gw.Engine(None) as engine, raises_code(gw.UsageError, "invalid_input", match=r"Ticket\.n"):
        engine.run(GRAPH, {"n": "many"})


@pytest.mark.parametrize(
    ("ticket_number", "status", "reason_code", "reason", "path"),
    [
        (0, "done", None, None, ["classify", "select_type"]),
        (1, "done", None, None, ["classify", "select_type", "double"]),
        (2, "stopped", "stop_requested", "Out of scope.", ["classify", "select_type"]),
        (10, "done", None, None, ["classify", "double"]),
    ],
)
def test_router_value_union_member_and_stop_select_edge(ticket_number, status, reason_code, reason, path):
    @gw.router
    def classify(ticket: Ticket) -> Literal["small", "large"]:
        return "small" if ticket.n < 10 else "large"

    @gw.node
    def select_type(ticket: Ticket) -> Done | Item | gw.Stop:
        return [Done(n=0), Item(n=1), gw.Stop("Out of scope.")][ticket.n]

    graph = gw.Graph("routing", input=Ticket, output=Done)
    graph.chain(gw.START, classify)
    graph.branch(classify, small=select_type, large=double)
    graph.branch(select_type, {Done: gw.END, Item: double})
    graph.chain(double, gw.END)
    with gw.Engine(None) as engine:
        run = engine.run(graph, Ticket(n=ticket_number))
    assert (run.status, run.reason_code, run.reason) == (status, reason_code, reason)
    assert run.path == path


def test_run_fails_at_max_steps(optional_store_path):
    graph = gw.Graph("looping", input=Ticket, output=Done, max_steps=3)
    graph.chain(gw.START, double, gw.loop(double, attempts=10, then=gw.END))
    with gw.Engine(optional_store_path) as engine:
        run = engine.run(graph, Ticket(n=1))
    assert (run.status, run.reason_code) == ("failed", "max_steps")
    assert "max_steps=3" in run.reason


def test_max_calls_is_enforced_even_if_node_catches_error():
    @gw.node(max_calls=2)
    async def ask_repeatedly(ticket: Ticket, llm: gw.LLM) -> Answer:
        for _ in range(5):
            with suppress(Exception):
                await llm.ask("again", Answer)
        return Answer(text="fine")

    with gw.Engine(None, models=ScriptedModel(echo_prompt)) as engine:
        run = engine.run(build_chain(ask_repeatedly, output=Answer), Ticket(n=1))
    assert (run.status, run.reason_code, run.calls) == ("failed", "bug", 2)
    assert "max_calls=2" in run.reason


def test_context_provides_resources_and_run_id():
    @gw.node
    def read_context(context: gw.Context) -> Answer:
        return Answer(text=f"{context.resources['index']} {context.run_id}")

    with gw.Engine(None, resources={"index": "products"}) as engine:
        run = engine.run(build_chain(read_context, output=Answer), Ticket(n=1), id="order-7")
    assert run.output.text == "products order-7"


def test_threads_can_share_one_engine(engine):
    with ThreadPoolExecutor(8) as pool:
        runs = pool.map(lambda n: engine.run(GRAPH, Ticket(n=n)), range(100))
        assert [run.output.n for run in runs] == list(range(0, 200, 2))


def test_awaitable_methods_return_results(db):
    async def main():
        async with gw.Engine(db) as engine:
            runs = [await engine.arun(GRAPH, Ticket(n=1))]
            runs += await engine.arun_many(GRAPH, [Ticket(n=2), Ticket(n=3)])
            runs += [run async for run in engine.stream(GRAPH, iter([Ticket(n=4)]))]
            return runs

    assert [run.output.n for run in asyncio.run(main())] == [2, 4, 6, 8]


def test_blocking_methods_work_inside_running_loop(store_path):
    async def run_notebook_cell():
        with gw.Engine(store_path) as engine:
            return engine.run(GRAPH, Ticket(n=1)), await engine.arun(GRAPH, Ticket(n=2))

    assert [run.output.n for run in asyncio.run(run_notebook_cell())] == [2, 4]


def list_imported_modules(statement):
    """Return the names of the modules that a new interpreter has imported after it executes `statement`."""
    script = f"import sys, gatewright as gw; {statement}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_graph_api_imports_neither_asyncio_nor_sqlite():
    assert list_imported_modules("gw.Graph, gw.llm") & {"asyncio", "sqlite3"} == set()


def test_engine_imports_no_sdk_web_framework_or_cli_library():
    slow_imports = {
        "anthropic",
        "cyclopts",
        "fastapi",
        "numpy",
        "openai",
        "opentelemetry",
        "psycopg",
        "pydantic_ai",
        "rich",
        "temporalio",
    }
    assert list_imported_modules("gw.Engine(None).close()") & slow_imports == set()


@pytest.mark.parametrize(
    ("call", "code", "expected_pattern"),
    [
        (lambda engine: build_chain(double, id="n"), "invalid_argument", r"id=lambda row: row\.n"),
        (lambda engine: build_chain("double"), "not_a_node", r"factories\.py:\d+.*'double'.*not its name"),
        (lambda engine: build_chain(double, retry=3), "invalid_retry", r"gw\.Retry\(transient=3\)"),
        (lambda engine: gw.Engine(None, retry=3), "invalid_retry", r"gw\.Retry"),
        (lambda engine: engine.run_many(GRAPH, [], budget=5), "invalid_budget_type", r"gw\.Budget\(calls=5\)"),
        (lambda engine: engine.run_many(GRAPH, "tickets.csv"), "path_as_values", r"tickets\.csv.*read_rows"),
        (lambda engine: gw.llm(Answer, lambda: "", model="openai:gpt"), "model_name_as_role", "fast.*openai:gpt"),
        (lambda engine: gw.judge(Answer, "It is good.", model="local"), "model_name_as_role", "fast.*local"),
    ],
    ids=["graph_id", "node", "graph_retry", "engine_retry", "budget", "values", "llm_model", "judge_model"],
)
def test_invalid_argument_error_shows_correct_usage(call, code, expected_pattern):
    with gw.Engine(None) as engine, raises_code(gw.UsageError, code, match=expected_pattern):
        call(engine)
