"""The graphs of the cases: some fixed, and some with a parameter for their length, width or depth."""

import operator
from typing import Any, NewType

from pydantic import BaseModel

import gatewright as gw

Note = NewType("Note", str)


class Ticket(BaseModel):
    index: int
    text: str


class Label(BaseModel):
    team: str


@gw.node
def pass_through(ticket: Ticket) -> Ticket:
    return ticket


@gw.node
def assign_team(ticket: Ticket) -> Label:
    return Label(team="billing" if ticket.index % 2 else "support")


@gw.gate
def check_ticket(ticket: Ticket) -> gw.Accept | gw.Reject | gw.Unsure:
    """Return `Unsure` if the last digit of the index is 1, and `Reject` if it is 2."""
    if ticket.index % 10 == 1:
        return gw.Unsure("It is vague.")
    if ticket.index % 10 == 2:
        return gw.Reject(f"Ticket {ticket.index} is spam.")
    return gw.Accept()


@gw.gate
def check_label(label: Label, ticket: Ticket) -> gw.Accept | gw.Reject | gw.Unsure:
    return check_ticket(ticket)


@gw.llm(Label)
def classify(ticket: Ticket) -> str:
    return f"Which team takes this?\n{ticket.text}"


@gw.node
def count_labels(labels: list[Label], missed_branches: list[gw.Missed]) -> Label:
    return Label(team=f"{len(labels)} of {len(labels) + len(missed_branches)}")


review_ticket = gw.review(Ticket, name="review_ticket")
review_label = gw.review(Label, name="review_label")


def _build_chain(name: str, *nodes: Any, output: Any = Ticket) -> gw.Graph[Ticket, Any]:
    graph: gw.Graph[Ticket, Any] = gw.Graph(name, input=Ticket, output=output)
    graph.chain(gw.START, *nodes)
    return graph


# A batch of this graph produces finished runs, reviews and dead letters.
triage_graph = _build_chain("triage", pass_through, check_ticket, output=Label)
triage_graph.branch(check_ticket, accept=assign_team, reject=gw.DEAD_LETTER, unsure=review_ticket)
triage_graph.branch(review_ticket, accept=assign_team, reject=gw.DEAD_LETTER)
triage_graph.chain(assign_team, gw.END)

routing_graph = _build_chain("routing", assign_team, gw.END, output=Label)
identity_graph = _build_chain("identity", pass_through, gw.END)
document_graph = _build_chain(
    "document", *(pass_through.named(f"step{index}") for index in range(5)), classify, gw.END, output=Label
)

_branch_graph = _build_chain("branch", classify, check_label, output=Label)
_branch_graph.branch(check_label, accept=gw.END, reject=gw.DEAD_LETTER, unsure=review_label)
_branch_graph.branch(review_label, accept=gw.END, reject=gw.DEAD_LETTER)
fan_out_graph = gw.Graph("fan_out", input=list[Ticket], output=Label)
fan_out_graph.chain(gw.START, gw.each(_branch_graph, limit=1_000_000), count_labels, gw.END)


def build_nested_graph(depth: int) -> gw.Graph[Ticket, Ticket]:
    graph: Any = pass_through.named("innermost")
    for level in range(depth):
        graph = _build_chain(f"level{level}", pass_through, graph, gw.END)
    return graph


def build_gated_chain(stage_count: int) -> gw.Graph[Ticket, Ticket]:
    """Return a chain in which each stage is a node and a gate that can retry it."""
    steps = [pass_through.named(f"step{index}") for index in range(stage_count)]
    graph = _build_chain("gated", steps[0])
    for index, (step, successor) in enumerate(zip(steps, [*steps[1:], gw.END], strict=True)):
        gate = check_ticket.named(f"gate{index}")
        graph.chain(step, gate)
        graph.branch(gate, accept=successor, default=gw.loop(step, attempts=2, then=gw.DEAD_LETTER))
    return graph


def build_shared_handler_graph(stage_count: int) -> gw.Graph[Ticket, Ticket]:
    """Return a chain in which every stage has the same failure handler."""
    steps = [pass_through.named(f"step{index}") for index in range(stage_count)]
    handler = pass_through.named("handler")
    graph = _build_chain("shared_handler", *steps, gw.END)
    graph.chain(handler, gw.END)
    for step in steps:
        graph.on_failure(step, handler)
    return graph


def build_loop(iteration_count: int) -> gw.Graph[Ticket, Ticket]:
    graph = _build_chain("loop", pass_through, gw.loop(pass_through, attempts=iteration_count, then=review_ticket))
    graph.branch(review_ticket, accept=gw.END, reject=gw.DEAD_LETTER)
    return graph


def build_rejected_fan_out(branch_count: int) -> gw.Graph[Ticket, Label]:
    """Return a fan-out in which every branch ends in a dead letter."""

    @gw.node
    def split(ticket: Ticket) -> list[Ticket]:
        return [Ticket(index=10 * index + 2, text=ticket.text) for index in range(branch_count)]

    @gw.node
    def count_missed(missed_branches: list[gw.Missed]) -> Label:
        return Label(team=f"{len(missed_branches)} missed")

    fan_out = gw.each(triage_graph, limit=branch_count)
    return _build_chain("rejected_fan_out", split, fan_out, count_missed, gw.END, output=Label)


def build_shared_input_fan_out(branch_count: int) -> gw.Graph[Ticket, list[Label]]:
    """Return a fan-out in which every branch reads the whole input."""

    @gw.node
    def split(ticket: Ticket) -> list[Note]:
        return [Note(ticket.text[offset : offset + 10]) for offset in range(branch_count)]

    @gw.node
    def read_input(note: Note, ticket: Ticket) -> Label:
        return Label(team=str(len(ticket.text)))

    return _build_chain("shared_input", split, gw.each(read_input, limit=branch_count), gw.END, output=list[Label])


def build_reducer_loop(iteration_count: int) -> gw.Graph[Ticket, list[Note]]:
    """Return a loop in which every step reads the whole total of a reducer."""

    @gw.node
    def append_note(notes: list[Note] | None) -> list[Note]:
        return [Note(f"{len(notes or ()):08}" * 128)]

    graph = gw.Graph("reducer_loop", input=Ticket, output=list[Note], reducers={list[Note]: operator.add})
    graph.chain(gw.START, append_note, gw.loop(append_note, attempts=iteration_count, then=gw.END))
    return graph
