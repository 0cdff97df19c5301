"""Source templates for the `flow.py` of a temporary project."""

FLOW_IMPORTS = """
import gatewright as gw
from tests.engine.factories import Answer, Item, Ticket, build_chain, get_ticket_number, split
"""
GATE_TEMPLATE = """
{top_level}

@gw.gate
def check(ticket: Ticket) -> gw.Accept | gw.Reject:
    {statement}
    return gw.Accept() if {condition} else gw.Reject("No.")

graph = gw.Graph("checked", input=Ticket)
graph.chain(gw.START, check)
graph.branch(check, accept=gw.END, reject=gw.DEAD_LETTER)
"""
PROMPT_PRELUDE = """
import asyncio, datetime, os, random, time, uuid
from pathlib import Path

def read_prompt():
    return Path("prompt.txt").read_text()

@gw.llm(Answer)
def ask(ticket: Ticket) -> str:
    return f"{read_prompt()} {ticket.n}"
"""


def write_gate_flow(project, top_level="", statement="", condition="True", files=None):
    top_level = f"from pathlib import Path\n{top_level}"
    project.write_flow(GATE_TEMPLATE.format(top_level=top_level, statement=statement, condition=condition))
    for name, text in (files or {}).items():
        project.write_file(name, text)


def write_prompt_flow(project, text):
    project.write_flow(PROMPT_PRELUDE + text)
    project.write_file("prompt.txt", "Answer in 50 words")
