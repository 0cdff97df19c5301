"""Graphs for the console's tests. Keywords in a ticket's text select the path of its run."""

import json
from datetime import date
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.models.protocol import Reply
from gatewright.testing import ScriptedModel

MARKUP = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">'\""


class Ticket(BaseModel):
    number: str
    text: str
    scan: gw.File | None = None


class Line(BaseModel):
    item: str
    count: int = 1


class Refund(BaseModel):
    text: str
    amount: float = Field(5, ge=0)
    account: int = 2**60 + 1
    cause: Literal["late", "broken"] = "late"
    fee: Decimal = Decimal("0.10")
    urgent: bool = False
    due: date | None = None
    code: str = Field("AB", pattern="^[A-Z]+$")
    lines: list[Line] = [Line(item="mug")]
    extra: dict[str, int] = {}


@gw.node
def screen(ticket: Ticket, context: gw.Context) -> None:
    active_faults = context.resources.get("active_faults", ())
    if "bug" in ticket.text and "bug" in active_faults:
        raise ValueError(f"Ticket '{ticket.number}' is unreadable.")
    if "blocked" in ticket.text and "blocked" in active_faults:
        raise gw.Blocked("The key has expired.")


@gw.llm(Refund, system="Be brief.", temperature=0.5)
def extract(ticket: Ticket) -> str:
    return ticket.text


@gw.gate
def check(refund: Refund) -> gw.Accept | gw.Reject | gw.Unsure:
    if "junk" in refund.text:
        return gw.Reject(f"No order in '{refund.text}'")
    return gw.Unsure(f"Doubtful: {refund.text}") if "doubt" in refund.text else gw.Accept()


person = gw.review(Refund, name="person")
refunds = gw.Graph("refunds", input=Ticket, output=Refund, id=lambda ticket: ticket.number)
refunds.chain(gw.START, screen, extract, check)
refunds.branch(check, accept=gw.END, unsure=person, reject=gw.loop(extract, attempts=2, then=gw.DEAD_LETTER))
refunds.branch(person, accept=gw.END, reject=gw.DEAD_LETTER)


@gw.node
def first(results: list[Refund], missed: list[gw.Missed]) -> Refund:
    return results[0]


many = gw.Graph("many", input=list[Ticket], output=Refund)
many.chain(gw.START, gw.each(refunds, limit=100), first, gw.END)


@gw.effect
def send(ticket: Ticket) -> None:
    raise gw.Transient("The connection was lost.")


mail = gw.Graph("mail", input=Ticket, id=lambda ticket: ticket.number)
mail.chain(gw.START, send, gw.END)


def build_model():
    return ScriptedModel(lambda request: Reply(json.dumps({"text": request.prompt}), 10, 4, 0.25))


def build_tickets(*texts):
    return [Ticket(number=f"T{index}", text=text) for index, text in enumerate(texts, 1)]
