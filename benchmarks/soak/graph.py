"""The graph of the soak test: two model calls, a gate, a transactional effect and a keyed effect."""

from pydantic import BaseModel

import gatewright as gw

TIMEOUT_SECONDS = 10


class Ticket(BaseModel):
    index: int


class Summary(BaseModel):
    echo: str


class Answer(BaseModel):
    echo: str


@gw.llm(Summary, timeout=TIMEOUT_SECONDS)
def summarize(ticket: Ticket) -> str:
    return f"summarize {ticket.index}"


@gw.llm(Answer, timeout=TIMEOUT_SECONDS)
def write_answer(summary: Summary) -> str:
    return f"answer {summary.echo}"


@gw.gate
def check_answer(answer: Answer) -> gw.Accept | gw.Reject:
    return gw.Accept() if answer.echo else gw.Reject("The answer is empty.")


@gw.effect
def save_answer(answer: gw.Accepted[Answer], ticket: Ticket, tx: gw.Tx) -> None:
    # The table has no unique key, so that a repeated write adds a detectable row.
    tx.execute("CREATE TABLE IF NOT EXISTS answers (ticket_index INTEGER, echo TEXT)")
    tx.execute("INSERT INTO answers VALUES (?, ?)", (ticket.index, answer.value.echo))


@gw.effect
def send_answer(ticket: Ticket, key: gw.Key) -> None:
    with open("sent.log", "a") as log:
        log.write(f"{ticket.index} {key}\n")


graph = gw.Graph("soak", input=Ticket, output=Answer, id=lambda ticket: ticket.index)
graph.chain(gw.START, summarize, write_answer, check_answer)
graph.branch(check_answer, accept=save_answer, reject=gw.DEAD_LETTER)
graph.chain(save_answer, send_answer, gw.END)
