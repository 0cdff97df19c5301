"""Contracts, nodes and builders that the tests of patterns share."""

from typing import NewType

import gatewright as gw
from gatewright.patterns.retrieval import Document, Retriever
from gatewright.testing import ScriptedModel

Query = NewType("Query", str)
Draft = NewType("Draft", str)
Result = NewType("Result", str)
GRAPH_TYPES = {"input": Query, "output": Result}

SHOP_DOCUMENTS = {
    "refunds": "Refunds are paid within five working days, to the card that was charged.",
    "shipping": "Parcels ship from Leeds every weekday. Shipping is free above forty pounds.",
    "warranty": "The warranty covers the motor for two years, and does not cover water damage.",
}


def run_graph(graph, replies=(), **replies_by_node):
    with gw.Engine(None, models=ScriptedModel(replies, by_node=replies_by_node)) as engine:
        return engine.run(graph, Query("hello"))


def create_constant_node(text):
    """Return a node that is named `text` and returns `text`."""
    return gw.node(lambda query: text, name=text, reads=[Query], returns=Result)


@gw.llm(Draft)
def write_draft(query: Query) -> str:
    return query


def get_verdict(text):
    return {"reject": gw.Reject("Invalid."), "unsure": gw.Unsure("Ambiguous.")}.get(text, gw.Accept())


check_draft = gw.gate(get_verdict, name="check_draft", reads=[Draft], returns=gw.Verdict)


def create_retriever(texts_by_id, **options):
    return Retriever((Document(doc_id=doc_id, text=text) for doc_id, text in texts_by_id.items()), **options)


def build_action(tool, value):
    """Return the reply with which the model of a tool loop selects `tool`."""
    return {"action": {"tool": tool, "input": value}}
