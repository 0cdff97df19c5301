"""Helpers that call a model, either directly or through an engine."""

import asyncio
from pathlib import Path

import gatewright as gw
from gatewright.models.protocol import ModelError
from gatewright.models.providers import create_model
from tests.models.factories import Ticket, build_request


def send_requests(settings, requests):
    """Send `requests` in order to one model, and return the `Reply` or the `ModelError` of each."""

    async def main():
        model = create_model(settings)
        outcomes = []
        try:
            for request in requests:
                try:
                    await model.prepare()
                    outcomes.append(await model.complete(request))
                except ModelError as error:
                    outcomes.append(error)
        finally:
            await model.close()
        return outcomes

    return asyncio.run(main())


def send_request(settings, request=None):
    """Return the `Reply` or the `ModelError` of one request."""
    (outcome,) = send_requests(settings, [request or build_request()])
    return outcome


def run_node(settings, output_type, **options):
    """Run one model node in an engine, and return its output or its `gw.Failure`."""
    failures = []

    @gw.llm(output_type, retry=gw.Retry(backoff=0), **options)
    def write_answer(ticket: Ticket) -> str:
        return ticket.text

    @gw.node
    def record_failure(failure: gw.Failure) -> gw.Stop:
        failures.append(failure)
        return gw.Stop(failure.reason)

    graph = gw.Graph("single_call", input=Ticket, output=output_type)
    graph.chain(gw.START, write_answer, gw.END)
    graph.on_failure(write_answer, record_failure)
    with gw.Engine(None, models={"default": settings}) as engine:
        run = engine.run(graph, Ticket(text="Answer the ticket."))
    return run.output if run.status == "done" else failures[0]


def read_process_status(pid):
    """Return the fields of `/proc/<pid>/stat` from the state onward, or an empty list if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def is_process_alive(pid):
    fields = read_process_status(pid)
    return bool(fields) and fields[0] != "Z"
