"""A refund workflow with a loop, a judge, a review and the three kinds of effect."""

from pydantic import BaseModel

import gatewright as gw
from gatewright.testing import ScriptedModel


class Ticket(BaseModel):
    id: int
    text: str = "Charged twice."


class Refund(BaseModel):
    cents: int


class Receipt(BaseModel):
    code: str


class FakeBank:
    """Records the effects of the refund graph."""

    def __init__(self):
        self.payments = {}
        self.notifications = []


@gw.llm(Refund)
def draft(ticket: Ticket, rejection: gw.Rejected[Refund] | None) -> str:
    return f"Refund for: {ticket.text}" + (f"\nRejected: {rejection.reason}" if rejection else "")


judge = gw.judge(Refund, "It is fair.", name="judge")
approve = gw.review(Refund, name="approve", deadline=3600)


@gw.effect
def insert_refund(refund: gw.Accepted[Refund], tx: gw.Tx) -> None:
    tx.execute("CREATE TABLE IF NOT EXISTS refunds (cents INTEGER)")
    tx.execute("INSERT INTO refunds VALUES (?)", (refund.value.cents,))


@gw.effect
def pay(refund: gw.Accepted[Refund], key: gw.Key, context: gw.Context) -> None:
    context.resources.payments[key] = refund.value.cents


@gw.effect
def notify(ticket: Ticket, context: gw.Context) -> Receipt:
    context.resources.notifications.append(ticket.id)
    return Receipt(code=f"R{ticket.id}")


def build_refund_graph(draft=draft, pay=pay):
    graph = gw.Graph("refunds", input=Ticket, output=Receipt, id=lambda ticket: ticket.id)
    graph.chain(gw.START, draft, judge)
    graph.branch(judge, accept=approve, reject=gw.loop(draft, attempts=2, then=gw.DEAD_LETTER))
    graph.branch(approve, accept=insert_refund, reject=gw.DEAD_LETTER, expired=gw.DEAD_LETTER)
    graph.chain(insert_refund, pay, notify, gw.END)
    return graph


def build_retry_model():
    """Return a model whose first reply is malformed, and whose judge accepts only the second refund."""
    drafts = ["no JSON", Refund(cents=900), Refund(cents=450)]
    return ScriptedModel(
        by_node={"draft": drafts, "judge": [judge.answer("Too much.", False), judge.answer("Yes.", True)]}
    )


def build_chain(*nodes, input=Ticket, output=None, name="chain", **options):
    graph = gw.Graph(name, input=input, output=output, **options)
    graph.chain(gw.START, *nodes, gw.END)
    return graph
