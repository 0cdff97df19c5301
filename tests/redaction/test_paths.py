"""A secret in a user's exception reaches no store, log, event, span, terminal or file."""

import asyncio
import os
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Annotated, NewType

import pytest
from fastapi.testclient import TestClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import AfterValidator, BaseModel
from temporalio.api.failure.v1 import Failure
from temporalio.client import Client

import gatewright as gw
from gatewright.console import create_app
from gatewright.distributed.connection import TemporalConnection
from gatewright.engine.tracing import Tracer
from gatewright.models.protocol import ModelError
from gatewright.testing import Recording, ScriptedModel
from tests.cli.conftest import working_directory  # noqa: F401
from tests.cli.driver import run_cli
from tests.distributed.cluster import COMMAND
from tests.distributed.conftest import cluster, create_cluster  # noqa: F401

FORM_SECRET, VARIABLE_SECRET = "made-up-by-form", "made-up-by-variable"
MESSAGE = f"POST /send?apiKey={FORM_SECRET}&n=1 to {VARIABLE_SECRET} failed"
REDACTED_MESSAGE = "POST /send?apiKey=[key]&n=1 to [key] failed"
Quantity = NewType("Quantity", int)
Total = NewType("Total", int)


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, working_directory):  # noqa: F811
    monkeypatch.setenv("SHOP_TOKEN", VARIABLE_SECRET)


def assert_redacted(text):
    assert "[key]" in text
    assert FORM_SECRET not in text
    assert VARIABLE_SECRET not in text


def dump_store(path):
    with closing(sqlite3.connect(path)) as connection:
        return "\n".join(connection.iterdump())


def build_raising_function(error):
    def raise_error(*_):
        raise error

    return raise_error


def build_graph(*nodes, **options):
    graph = gw.Graph("leaky", **{"input": Quantity, "output": None} | options)
    graph.chain(gw.START, *nodes, gw.END)
    return graph


def build_raising_graph(error, decorator=gw.node):
    @decorator
    def send(quantity: Quantity) -> None:
        raise error

    return build_graph(send, id=str)


def build_validator_graph(error, *, is_reply=False):
    class ValidatedValue(BaseModel):
        value: Annotated[int, AfterValidator(lambda value: build_raising_function(error)())]

    @gw.node
    def construct_unvalidated(quantity: Quantity) -> ValidatedValue:
        return ValidatedValue.model_construct(value=quantity)

    @gw.llm(ValidatedValue)
    def request_value(quantity: Quantity) -> str:
        return "Give a value."

    return build_graph(request_value if is_reply else construct_unvalidated)


@gw.node
def add(quantity: Quantity) -> Total:
    return Total(quantity)


@gw.node
def add_again(total: Total) -> Total:
    return total


@gw.node
def return_wrong_type(quantity: Quantity) -> None:
    return MESSAGE


@gw.llm(Total, model="failing")
def ask_failing_model(quantity: Quantity) -> str:
    return "Give a total."


GRAPH_BUILDERS = {
    "bug": lambda: build_raising_graph(RuntimeError(MESSAGE)),
    "group": lambda: build_raising_graph(ExceptionGroup("tasks", [OSError(MESSAGE)])),
    "exit": lambda: build_raising_graph(SystemExit(MESSAGE)),
    "transient": lambda: build_raising_graph(gw.Transient(MESSAGE)),
    "blocked": lambda: build_raising_graph(gw.Blocked(MESSAGE)),
    "effect_in_doubt": lambda: build_raising_graph(gw.Transient(MESSAGE), gw.effect),
    "validator": lambda: build_validator_graph(ValueError(MESSAGE)),
    "validator_bug": lambda: build_validator_graph(OSError(MESSAGE)),
    "reply_validator": lambda: build_validator_graph(ValueError(MESSAGE), is_reply=True),
    "reducer": lambda: build_graph(add, add_again, reducers={Total: build_raising_function(OSError(MESSAGE))}),
    "id_function": lambda: build_graph(add, id=build_raising_function(OSError(MESSAGE))),
    "wrong_type": lambda: build_graph(return_wrong_type),
    "model": lambda: build_graph(ask_failing_model),
}


@pytest.mark.parametrize("source", GRAPH_BUILDERS)
def test_secret_reaches_no_store_event_or_span(source):
    failing_model = ScriptedModel(lambda _: ModelError("invalid_request", MESSAGE))
    models = {"default": ScriptedModel(lambda _: {"value": 1}), "failing": failing_model}
    provider, exporter, events = TracerProvider(), InMemorySpanExporter(), []
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with gw.Engine("store.db", models=models, retry=gw.Retry(backoff=0, transient=1)) as engine:
        engine.subscribe(events.append)
        engine.subscribe(Tracer(provider, content=True))
        (run,) = engine.run_many(GRAPH_BUILDERS[source](), [1])
        results = repr([run.reason, engine.reviews(), engine.dead_letters()])
    spans = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert_redacted(results + repr(events) + spans + dump_store("store.db"))


def test_console_shows_the_redacted_reason(db):
    with gw.Engine(db) as engine:
        engine.run(build_raising_graph(RuntimeError(MESSAGE)), 1, id="a")
        token = "t" * 16
        app = create_app(engine, token=token)
        client = TestClient(app, "http://localhost", headers={"Authorization": f"Bearer {token}"})
        for path in ("/runs/leaky/a", "/api/runs/leaky/a/steps", "/api/dead-letters/export?format=csv"):
            assert_redacted(client.get(path).text)


def test_listener_traceback_is_logged_without_secrets(caplog):
    def handle_event(event):
        raise RuntimeError("The listener failed.") from OSError(MESSAGE)

    with gw.Engine(None) as engine:
        engine.subscribe(handle_event, "run_ended")
        assert engine.run(build_graph(add), 1).status == "done"
    assert f"OSError: {REDACTED_MESSAGE}" in caplog.text
    assert "in handle_event" in caplog.text
    assert_redacted(repr([vars(record) for record in caplog.records]))


def test_verdict_and_stop_reasons_lose_only_the_values_of_variables():
    @gw.gate
    def check(quantity: Quantity) -> gw.Accept | gw.Reject:
        return gw.Reject(MESSAGE)

    @gw.node
    def stop(quantity: Quantity) -> gw.Stop:
        return gw.Stop(MESSAGE)

    graph = gw.Graph("gated", input=Quantity, output=None)
    graph.chain(gw.START, check)
    graph.branch(check, accept=gw.END, reject=stop)
    with gw.Engine(None) as engine:
        run = engine.run(graph, 1)
    assert run.verdicts[0].reason == run.reason == MESSAGE.replace(VARIABLE_SECRET, "[key]")


FLOW_SOURCE = f"""
import gatewright as gw
from pydantic import BaseModel, field_validator

MESSAGE = bytes.fromhex({MESSAGE.encode().hex()!r}).decode()

class Row(BaseModel):
    quantity: int

    @field_validator("quantity")
    @classmethod
    def check_quantity(cls, quantity):
        if quantity > 1:
            raise (ValueError if quantity == 2 else OSError)(MESSAGE)
        return quantity

@gw.node
def send(row: Row) -> Row:
    if row.quantity == 1:
        raise OSError(MESSAGE)
    if row.quantity < 0:
        raise BaseException(MESSAGE)
    return row

def score(output):
    raise OSError(MESSAGE)

graph = gw.Graph("flow", input=Row, output=Row)
graph.chain(gw.START, send, gw.END)
"""


def run_command(arguments):
    result = run_cli("", *arguments.split())
    return " ".join((result.out + result.err).split())


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_command_output_exports_and_reports_hold_no_secret_and_are_private():
    Path("flow.py").write_text(FLOW_SOURCE)
    Path("rows.csv").write_text("quantity\n0\n1\n2\n3\n")
    assert_redacted(run_command("run flow.py:graph rows.csv -o results.csv"))
    assert_redacted(run_command("eval flow.py:graph rows.csv --scorer flow.py:score -o scores.csv --html report.html"))
    run_command("dead export -o dead_letters.csv")
    for name in ("results.csv", "scores.csv", "report.html", "dead_letters.csv"):
        assert_redacted(Path(name).read_text())
    assert {get_mode(name) for name in ("scores.csv", "report.html", "dead_letters.csv")} == {0o600}
    assert_redacted(dump_store(".gatewright/store.db"))


def test_load_error_and_uncaught_traceback_hold_no_secret():
    Path("flow.py").write_text(FLOW_SOURCE)
    Path("broken.py").write_text(f"{FLOW_SOURCE}\nraise OSError(MESSAGE)")
    assert f"OSError: {REDACTED_MESSAGE}" in run_command("check broken.py:graph")
    command = [COMMAND, "run", "flow.py:graph", "--input", '{"quantity": -1}']
    assert_redacted(subprocess.run(command, capture_output=True, text=True).stderr)


def test_worker_log_and_temporal_history_hold_no_secret(cluster):  # noqa: F811
    async def fetch_histories():
        client = await Client.connect(cluster.address)
        handles = [client.get_workflow_handle(workflow.id) async for workflow in client.list_workflows()]
        return [event.SerializeToString() for handle in handles[:5] async for event in handle.fetch_history_events()]

    Path("flow.py").write_text(FLOW_SOURCE)
    (worker,) = cluster.start_workers(1, "graph", file="flow.py")
    options = f"--db {cluster.db} --temporal {cluster.address}"
    output = run_command(f'run flow.py:graph --input {{"quantity":1}} {options}')
    histories = asyncio.run(fetch_histories())
    assert histories
    assert_redacted(output + worker.log_path.read_text() + repr(histories))


def test_exception_that_escapes_an_activity_is_converted_without_secrets(cluster):  # noqa: F811
    error, failure = RuntimeError(MESSAGE), Failure()
    error.__cause__ = OSError(MESSAGE)
    asyncio.run(
        TemporalConnection(cluster.engine.database, cluster.address).client.data_converter.encode_failure(
            error, failure
        )
    )
    assert (failure.message, failure.cause.message) == (REDACTED_MESSAGE, REDACTED_MESSAGE)


def test_new_recording_is_private_and_an_existing_one_keeps_its_mode():
    with gw.Engine("store.db") as engine:
        recording = Recording.of(engine, engine.run(build_raising_graph(OSError(MESSAGE)), 1))
    recording.save("runs/a.json")
    assert get_mode("runs/a.json") == 0o600
    assert_redacted(Path("runs/a.json").read_text())
    os.chmod("runs/a.json", 0o640)
    recording.save("runs/a.json")
    assert get_mode("runs/a.json") == 0o640
    assert Recording.load("runs/a.json") == recording
