"""OpenTelemetry spans of runs, steps and model calls."""

import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

import gatewright as gw
from gatewright.engine.tracing import Tracer
from gatewright.errors import get_install_hint
from gatewright.models.protocol import ModelError
from gatewright.testing import ScriptedModel
from tests.console.factories import Ticket, build_tickets, many, refunds


@pytest.fixture
def provider():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.spans = exporter.get_finished_spans
    return provider


def list_span_paths(spans):
    spans_by_id = {span.context.span_id: span for span in spans}

    def get_path(span):
        return f"{get_path(spans_by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(get_path, spans))


def find_spans(provider, name):
    return [span for span in provider.spans() if span.name == name]


def test_call_spans_nest_in_step_branch_and_run_spans(engine, provider):
    engine.subscribe(Tracer(provider))
    engine.run(many, build_tickets("one", "doubt"), id="wide")
    branch_prefix = "invoke_workflow many > step each_refunds > step each_refunds/"
    assert list_span_paths(provider.spans()).count(f"{branch_prefix}extract > chat scripted") == 2
    [run] = find_spans(provider, "invoke_workflow many")
    [review_span] = find_spans(provider, "step each_refunds/person")
    assert (run.attributes["gatewright.run.status"], run.attributes["gatewright.run.cost"]) == ("waiting", 0.5)
    assert [event.name for event in review_span.events] == ["review_opened"]
    call = find_spans(provider, "chat scripted")[0]
    assert call.kind == trace.SpanKind.CLIENT
    assert dict(call.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "scripted",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 4,
        "gatewright.role": "default",
        "gatewright.cost": 0.25,
    }


@pytest.mark.parametrize("content", [False, True])
def test_spans_hold_content_only_if_enabled(provider, content):
    script = [ModelError("transient", "secret", retry_after=0), {"text": "secret junk"}, "secret", "secret"]
    with gw.Engine(None, models=ScriptedModel(script, name="openai-chat:small")) as engine:
        engine.subscribe(Tracer(provider, content=content))
        assert engine.run(refunds, Ticket(number="1", text="a secret")).status == "failed"
    assert ("secret" in "".join(span.to_json() for span in provider.spans())) == content
    failed_call, successful_call, *_ = find_spans(provider, "chat small")
    assert (failed_call.attributes["error.type"], failed_call.attributes["gen_ai.provider.name"]) == (
        "transient",
        "openai",
    )
    assert [span.attributes.get("error.type") for span in find_spans(provider, "step extract")] == [None, "malformed"]
    assert find_spans(provider, "invoke_workflow refunds")[0].status.status_code == trace.StatusCode.ERROR
    attribute_names = {name for span in provider.spans() for name in span.attributes if name.startswith("gen_ai.")}
    assert attribute_names <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    if content:
        messages = json.loads(successful_call.attributes["gen_ai.input.messages"])
        assert messages == [{"role": "user", "parts": [{"type": "text", "content": "a secret"}]}]


def test_trace_context_propagates_from_caller_to_nodes(provider):
    tracer, node_started = provider.get_tracer("user"), asyncio.Event()

    @gw.node
    def look_up(ticket: Ticket) -> None:
        tracer.start_span("query").end()

    @gw.node
    async def fetch_data(ticket: Ticket) -> None:
        tracer.start_span("fetch").end()
        if ticket.text:
            node_started.set()
            await asyncio.Event().wait()

    graph = gw.Graph("traced", input=Ticket)
    graph.chain(gw.START, look_up, fetch_data, gw.END)

    async def main():
        async with gw.Engine(None) as engine:
            engine.subscribe(Tracer(provider))
            with tracer.start_as_current_span("request") as request:
                await engine.arun(graph, Ticket(number="1", text=""))
                assert trace.get_current_span() is request
                blocked_task = asyncio.create_task(engine.arun(graph, Ticket(number="2", text="wait")))
                await node_started.wait()
                blocked_task.cancel()
                await asyncio.wait([blocked_task])

    asyncio.run(main())
    paths = list_span_paths(provider.spans())
    assert paths.count("request > invoke_workflow traced > step look_up > query") == 2
    assert paths.count("request > invoke_workflow traced > step fetch_data > fetch") == 2


def test_opentelemetry_is_imported_only_if_tracing_is_enabled():
    script = """
import sys, gatewright as gw
for trace in False, True:
    gw.Engine(None, trace=trace)
    print("opentelemetry" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


@pytest.mark.parametrize(
    ("package", "statement", "extra"),
    [
        ("opentelemetry", "gw.Engine(None, trace=True)", "tracing"),
        ("fastapi", "import gatewright.console", "console"),
        ("uvicorn", "import gatewright.console", "console"),
    ],
)
def test_missing_extra_error_gives_install_command(package, statement, extra):
    script = f"""
import sys, gatewright as gw
sys.modules["{package}"] = None
try:
    {statement}
except gw.UsageError as error:
    print(error)
"""
    assert get_install_hint(extra) in subprocess.check_output([sys.executable, "-c", script], text=True)
