"""Workloads that time whole processes: Gatewright's command line and its baselines."""

import csv
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gatewright as gw
from benchmarks.comparison.email_clients import CONCURRENCY
from benchmarks.comparison.workloads import TrialContext, Workload
from benchmarks.harness import GATEWRIGHT_EXECUTABLE
lazy from gatewright.testing import ScriptedModel
lazy from gatewright.workflows.email import Topic, email
lazy from tests.models.loopback import LoopbackServer

_CALLS_PER_EMAIL = 4
_MODEL_SOURCE = "from pydantic import BaseModel\nclass Topic(BaseModel):\n    topic: str\n"
_GRAPH_SOURCE = f"""import gatewright as gw
{_MODEL_SOURCE}
@gw.llm(Topic)
def reword(topic: Topic) -> str:
    return topic.topic
graph = gw.Graph("reword", input=Topic, output=Topic)
graph.chain(gw.START, reword, gw.END)
"""
_TICKET_TEXT = "The parcel came late and the box was torn. Please refund the delivery charge."


def _read_result_column(context: TrialContext, column: str) -> Iterator[str]:
    with open(context.directory / "results.csv", newline="", encoding="utf-8-sig") as file:
        yield from (row[column] for row in csv.DictReader(file))


def _build_email_reply(request: Any) -> dict[str, Any]:
    """Return a reply that contains the prompt, so that the final email identifies its input row."""
    fields = {"points": [request.prompt], "reason": "It asks for something.", "criterion_1": True, "subject": "Invoice"}
    return {name: fields.get(name, request.prompt) for name in request.schema["properties"]}


def _record_email_templates() -> dict[str, Any]:
    """Run `email` once, and return the parts of each node's request that do not depend on the input."""
    model = ScriptedModel(_build_email_reply)
    with gw.Engine(None, models=model) as engine:
        engine.run(email, Topic(topic="Pay the invoice"))
    return {
        request.node: {
            "system": request.system,
            "temperature": request.temperature,
            "schema": request.schema,
            "examples": [(message.role, "".join(message.parts)) for message in request.messages[:-1]],
        }
        for request in model.requests
    }


def prepare_email(context: TrialContext, variant: str) -> Workload:
    topics = "".join(f"Pay invoice #{index}# today\n" for index in range(context.size))
    (context.directory / "topics.csv").write_text(f"topic\n{topics}")
    (context.directory / "prompts.json").write_text(json.dumps(_record_email_templates()))
    server = context.exit_stack.enter_context(LoopbackServer(_build_email_reply))
    if variant == "gatewright":
        options = ["-o", "results.csv", "--model", server.model, "--concurrency", CONCURRENCY]
        command = [GATEWRIGHT_EXECUTABLE, "run", "email", "topics.csv", *options]
    else:
        command = [sys.executable, "-m", "benchmarks.comparison.email_clients", variant]

    def run_batch(size: int) -> Iterator[int]:
        context.run_command(*command, env=server.env)
        if len(server.requests) != _CALLS_PER_EMAIL * size:
            raise RuntimeError(f"{size} emails took {len(server.requests)} requests, expected {_CALLS_PER_EMAIL} each.")
        return (int(body.split("#")[1]) for body in _read_result_column(context, "body"))

    return run_batch


def prepare_file(context: TrialContext) -> Callable[..., Iterator[int]]:
    with open(context.directory / "tickets.csv", "w") as file:
        file.write("value,text\n")
        file.writelines(f"{index},{_TICKET_TEXT}\n" for index in range(context.size))

    def run_batch(size: int, expected_output: str = " done") -> Iterator[int]:
        target = "benchmarks.comparison.doubling_graph:graph"
        output = context.run_command(GATEWRIGHT_EXECUTABLE, "run", target, "tickets.csv", "-o", "results.csv")
        if expected_output not in output:
            raise RuntimeError(f"Expected {expected_output!r} in the output of the command:\n{output}")
        return map(int, _read_result_column(context, "doubled_value"))

    return run_batch


def prepare_rerun(context: TrialContext) -> Workload:
    run_batch = prepare_file(context)
    run_batch(context.size)
    (context.directory / "results.csv").unlink()
    return partial(run_batch, expected_output=" 0 to run")


def prepare_startup(context: TrialContext, command: list[str], expected_output: str = "") -> Workload:
    return lambda size: [expected_output in context.run_command(*command) for _ in range(size)]


def _create_script_variant(source: str) -> Callable[[TrialContext], Workload]:
    return partial(prepare_startup, command=[sys.executable, "-c", source])


WORKLOADS = {
    "email": {
        variant: partial(prepare_email, variant=variant)
        for variant in ("gatewright", "plain_loop", "langgraph", "langgraph_in_memory")
    },
    "file": {"gatewright": prepare_file},
    "rerun": {"gatewright": prepare_rerun},
    "startup": {
        "import": _create_script_variant("import gatewright"),
        # The package imports its modules lazily, so these two variants give the startup time of a real program.
        "graph": _create_script_variant(_GRAPH_SOURCE),
        "engine": _create_script_variant(f"{_GRAPH_SOURCE}gw.Engine"),
        "pydantic": _create_script_variant(_MODEL_SOURCE),
        "help": partial(prepare_startup, command=[GATEWRIGHT_EXECUTABLE, "--help"], expected_output="resume"),
    },
}
