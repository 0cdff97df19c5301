"""Small graphs, gates and helpers that the evaluation tests share."""

from typing import Literal

from pydantic import BaseModel

import gatewright as gw
from gatewright import evals


class Ticket(BaseModel):
    text: str


class Response(BaseModel):
    answer: str


class Item(BaseModel):
    score: float


@gw.llm(Response)
def respond(ticket: Ticket) -> str:
    return ticket.text


@gw.node
def uppercase(ticket: Ticket) -> Response | gw.Stop:
    if ticket.text == "crash":
        raise ValueError("requested crash")
    return gw.Stop("requested stop") if ticket.text == "stop" else Response(answer=ticket.text.upper())


@gw.router
def triage(ticket: Ticket) -> Literal["billing", "tech_support"]:
    return "billing" if "pay" in ticket.text else "tech_support"


@gw.gate
def score_gate(item: Item) -> gw.Accept | gw.Reject:
    return gw.Accept(score=item.score) if item.score >= 0.5 else gw.Reject("low", score=item.score)


politeness_judge = gw.judge(Response, "It is polite.", name="politeness_judge")


def build_chain(name, *nodes, input=Ticket, output=Response, **options):
    graph = gw.Graph(name, input=input, output=output, **options)
    graph.chain(gw.START, *nodes, gw.END)
    return graph


model_graph = build_chain("model_graph", respond)
uppercase_graph = build_chain("uppercase_graph", uppercase)

accounts = uppercase.named("accounts")
router_graph = gw.Graph("router_graph", input=Ticket, output=Response)
router_graph.chain(gw.START, triage)
router_graph.branch(triage, billing=accounts, tech_support=uppercase)
router_graph.chain(accounts, gw.END)
router_graph.chain(uppercase, gw.END)


def build_judge_reply(is_met):
    return {"reason": "because", "criterion_1": is_met}


def is_short(output):
    return len(output.answer) < 3


def run_evaluation(graph, cases, model=None, **options):
    with gw.Engine(None, models=model) as engine:
        return evals.evaluate(engine, graph, cases, **options)


def get_outcomes(report):
    return [result.outcome for result in report.results]
