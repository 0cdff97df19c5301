"""Graphs with every kind of node and edge."""

from typing import Literal

from pydantic import BaseModel

import gatewright as gw


class Document(BaseModel):
    text: str


class Page(BaseModel):
    text: str


class Summary(BaseModel):
    text: str


class Tone(BaseModel):
    text: str


@gw.node
def split(document: Document) -> list[Page]:
    return [Page(text=part) for part in document.text.split()]


@gw.llm(Summary)
def summarize(page: Page) -> str:
    return page.text


@gw.gate
def is_short(summary: Summary) -> gw.Accept | gw.Reject:
    return gw.Accept()


@gw.node
def merge(parts: list[Summary], missed: list[gw.Missed]) -> Summary:
    return parts[0]


@gw.llm(Tone)
def tone(document: Document) -> str:
    return document.text


@gw.router
def size(document: Document) -> Literal["small", 'a "big" <one>']:
    return "small"


@gw.effect
def publish(summary: gw.Accepted[Summary], key: gw.Key) -> None:
    pass


def build_all_kinds_graph():
    page = gw.Graph("page", input=Page, output=Summary)
    page.chain(gw.START, summarize, is_short)
    page.branch(is_short, accept=gw.END, reject=gw.loop(summarize, attempts=3, then=gw.DEAD_LETTER))
    tone_graph = gw.Graph("tone_graph", input=Document, output=Tone)
    tone_graph.chain(gw.START, tone, gw.END)
    each_page, parallel = gw.each(page, limit=1000), gw.parallel(tone_graph, tone.named("second_tone"), name="parallel")
    judge_fairness = gw.judge(Summary, "It is fair.", name="judge_fairness")
    review = gw.review(Summary, name="review")
    graph = gw.Graph("digest", input=Document)
    graph.chain(gw.START, size)
    graph.branch(size, {"small": split, 'a "big" <one>': parallel})
    graph.chain(parallel, split, each_page, merge, judge_fairness)
    graph.on_failure(each_page, gw.DEAD_LETTER)
    graph.branch(judge_fairness, accept=publish, reject=review)
    graph.branch(review, accept=publish, reject=gw.DEAD_LETTER)
    graph.chain(publish, gw.END)
    return graph


def build_fifty_node_graph():
    graph = gw.Graph("long", input=Page, output=Summary)
    writers = [summarize.named(f"write_{index}") for index in range(25)]
    graph.chain(gw.START, writers[0])
    for index, writer in enumerate(writers):
        gate, successors = is_short.named(f"check_{index}"), [*writers[index + 1 :], gw.END, gw.END, gw.END]
        graph.chain(writer, gate)
        graph.branch(gate, accept=successors[0], reject=gw.loop(writer, attempts=2, then=successors[2]))
    return graph


def build_shared_handler_graph(writer_count=40):
    graph = gw.Graph("handled", input=Page, output=Summary)
    writers, handler = [summarize.named(f"write_{index}") for index in range(writer_count)], summarize.named("handler")
    graph.chain(gw.START, *writers, gw.END)
    graph.chain(handler, gw.END)
    for writer in writers:
        graph.on_failure(writer, handler)
    return graph
