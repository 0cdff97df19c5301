"""The `vote` workflow: three gates vote on whether a bug report is actionable, then its card is written in sections."""

import re
from typing import NewType

from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.patterns import gated_chain, sectioning, voting


class Report(BaseModel):
    text: str = Field(pattern=r"\S")


class Card(BaseModel):
    sections: dict[str, str]


Line = NewType("Line", str)

_UPLOAD_REPORT = Report(text="When I drag a photo into an album, the upload hangs at 90%.")
_VAGUE_REPORT = Report(text="Worst update ever, fix it.")
_FONT_REPORT = Report(text="The menu text is unreadable.")

names_fault = gw.judge(
    Report,
    "It says what exactly goes wrong.",
    name="names_fault",
    examples=[
        (_UPLOAD_REPORT, "The fault: the upload hangs.", True),
        (_VAGUE_REPORT, "It names no fault.", False),
        (_FONT_REPORT, "The fault: unreadable text.", True),
        (Report(text="Nothing works, so annoying."), "It names no fault.", False),
    ],
)
names_trigger = gw.judge(
    Report,
    "It says what the user did just before.",
    name="names_trigger",
    examples=[
        (_VAGUE_REPORT, "It names no action.", False),
        (_UPLOAD_REPORT, "The action: dragging a photo.", True),
        (_FONT_REPORT, "It names no action.", False),
        (Report(text="I press Print and get an empty page."), "The action: pressing Print.", True),
    ],
)


@gw.gate
def has_detail(report: Report) -> gw.Accept | gw.Reject:
    if re.search(r'\d|"[^"]+"|`[^`]+`', report.text):
        return gw.Accept()
    return gw.Reject("It has no version, number or quoted message.")


def build_section(heading: str, instruction: str, example: str) -> gw.Graph[Report, Card]:
    """Return a graph that writes the part of a card under `heading`."""

    @gw.llm(Line, temperature=0, system=instruction, examples=[(_UPLOAD_REPORT.text, example)], max_tokens=200)
    def write(report: Report) -> str:
        return report.text

    @gw.node
    def label(line: Line) -> Card:
        return Card(sections={heading: line})

    return gated_chain(heading, write, label, input=Report, output=Card)


def merge_cards(first: Card, second: Card) -> Card:
    return Card(sections=first.sections | second.sections)


workable = voting("workable", names_fault, names_trigger, has_detail, k=2)
write_card = sectioning(
    "write_card",
    build_section("title", "Give the bug report a title of a few words.", "Photo upload hangs"),
    build_section("reproduce", "Say in one sentence how to reproduce the bug.", "Drag a photo into an album."),
    reducer=merge_cards,
    input=Report,
    output=Card,
)
vote = gated_chain("vote", workable, write_card, input=Report, output=Card)
