"""The `route` workflow: classify a request to a personal assistant by domain, and run the handler of that domain."""

from enum import Enum
from typing import NewType

from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.patterns import Route, gated_chain, routing


class Request(BaseModel):
    text: str = Field(pattern=r"\S")


class Domain(Enum):
    banking = "banking"
    credit_cards = "credit_cards"
    dining = "dining"
    home = "home"
    car = "car"
    travel = "travel"
    utility = "utility"
    work = "work"
    small_talk = "small_talk"
    settings = "settings"
    other = "other"


class Routed(BaseModel):
    domain: Domain
    queue: str | None = None
    reply: str | None = None


Remark = NewType("Remark", str)


def create_queue_node(team: str) -> gw.Node[[Domain], Routed]:
    """Return a handler that assigns the request to the queue of `team`."""

    def enqueue(domain: Domain) -> Routed:
        return Routed(domain=domain, queue=team)

    return gw.node(enqueue, name=f"to_{team}")


@gw.llm(Remark, system="You are a friendly assistant. Answer in one short sentence.", temperature=0, max_tokens=200)
def chat(request: Request) -> str:
    return request.text


@gw.node
def reply_at_once(remark: Remark) -> Routed:
    return Routed(domain=Domain.small_talk, reply=remark)


finance = create_queue_node("finance")
concierge = create_queue_node("concierge")
device = create_queue_node("device")
staff = create_queue_node("staff")
person = create_queue_node("person")
small_talk = gated_chain("small_talk", chat, reply_at_once, input=Request, output=Routed)

ROUTES = {
    Domain.banking: Route("bank accounts, balances, transfers, bills, fraud", finance),
    Domain.credit_cards: Route("credit cards, limits, rewards, credit scores", finance),
    Domain.dining: Route("recipes, cooking, nutrition, restaurants", concierge),
    Domain.home: Route("music, lists, reminders, calendar, orders, smart home", device),
    Domain.car: Route("car care, fuel, traffic, directions, taxis", concierge),
    Domain.travel: Route("flights, hotels, visas, luggage, foreign languages and money", concierge),
    Domain.utility: Route("time, weather, alarms, sums, spelling, calls and texts", device),
    Domain.work: Route("pay, taxes, days off, insurance, meetings", staff),
    Domain.small_talk: Route("greetings, thanks, jokes, questions about the assistant", small_talk),
    Domain.settings: Route("the assistant's voice, name or language; yes, no, cancel, repeat", device),
    Domain.other: Route("anything else", person),
}
EXAMPLES = [
    ("move 80 dollars into my savings", Domain.banking),
    ("who won the 1998 world cup", Domain.other),
    ("how long should lentils simmer", Domain.dining),
    ("speak a little more quietly", Domain.settings),
    ("my mastercard snapped in half", Domain.credit_cards),
    ("put light bulbs on the list", Domain.home),
    ("is the ring road jammed", Domain.car),
    ("do you ever get bored", Domain.small_talk),
    ("find a room in lisbon for friday", Domain.travel),
    ("wake me at ten past six", Domain.utility),
    ("can i take next monday off", Domain.work),
    ("why are my roses wilting", Domain.other),
    ("nope, forget it", Domain.settings),
    ("put on some jazz", Domain.home),
    ("what is 18 times 42", Domain.utility),
]

route = routing(
    "route",
    ROUTES,
    default=Domain.other,
    input=Request,
    output=Routed,
    prompt=lambda request: request.text,
    examples=[(Request(text=text), domain) for text, domain in EXAMPLES],
)
