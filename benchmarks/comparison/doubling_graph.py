"""A graph with no model call, for measuring the overhead of the command line."""

from pydantic import BaseModel

import gatewright as gw


class Ticket(BaseModel):
    value: int
    text: str


class Result(BaseModel):
    doubled_value: int


@gw.node
async def double_value(ticket: Ticket) -> Result:
    return Result(doubled_value=2 * ticket.value)


graph = gw.Graph("doubling", input=Ticket, output=Result)
graph.chain(gw.START, double_value, gw.END)
