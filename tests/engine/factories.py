"""Types, small graphs and assertions that the engine's tests share."""

from typing import NewType

from pydantic import BaseModel
lazy import pytest

import gatewright as gw

NO_WAIT = gw.Retry(backoff=0, max_backoff=0)
Text = NewType("Text", str)


class Ticket(BaseModel):
    n: int
    text: str = ""


class Answer(BaseModel):
    text: str


class Item(BaseModel):
    n: int


class Done(BaseModel):
    n: int


class Total(BaseModel):
    done: list[int]
    missed: list[int] = []


def build_chain(*nodes, name="line", input=Ticket, output=None, **options):
    """Return a graph that runs `nodes` in order. `options` are passed to `gw.Graph`."""
    graph = gw.Graph(name, input=input, output=output, **options)
    graph.chain(gw.START, *nodes, gw.END)
    return graph


def build_tickets(count):
    return [Ticket(n=n) for n in range(count)]


def get_ticket_number(ticket):
    return ticket.n


@gw.llm(Answer)
def answer(ticket: Ticket) -> str:
    return f"Answer {ticket.n}"


def build_answering_graph(**options):
    """Return a graph that makes one model call, with the prompt `Answer <ticket.n>`."""
    return build_chain(answer, name="answering", output=Answer, **options)


def echo_prompt(request):
    """Reply to a `ScriptedModel` request with an `Answer` whose text is the prompt."""
    return {"text": request.prompt}


@gw.node
def double(ticket: Ticket) -> Done:
    return Done(n=2 * ticket.n)


@gw.node
def split(ticket: Ticket) -> list[Item]:
    return [Item(n=n) for n in range(ticket.n)]


@gw.node
def gather(done: list[Done], missed: list[gw.Missed]) -> Total:
    return Total(done=[result.n for result in done], missed=[branch.index for branch in missed])


def build_fan_out(worker, **options):
    """Return a graph that runs `worker` on `ticket.n` items. `options` are passed to `gw.each`."""
    return build_chain(split, gw.each(worker, limit=1000, name="work", **options), gather, name="fanned", output=Total)


def fetch_rows(engine, query):
    with engine.database.read_only_connection() as connection:
        return [tuple(row) for row in connection.execute(query).fetchall()]


def call_unless_refused(action, *arguments, **options):
    """Return the result of `action`, or None if it raises `gw.Refused`."""
    try:
        return action(*arguments, **options)
    except gw.Refused:
        return None


def raises_code(error_type, code, match=None):
    """Like `pytest.raises`, and also require `error.code == code`. Use `match` for the offending value."""
    return pytest.raises(error_type, match=match, check=lambda error: error.code == code)
