"""The `email` workflow: write an email from a topic, or stop if the topic has no request, decision or next step."""

from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.patterns import Gated, gated_chain


class Topic(BaseModel):
    topic: str = Field(pattern=r"\S")


class Points(BaseModel):
    points: list[str] = Field(min_length=1, max_length=3)


class Draft(BaseModel):
    text: str


class Email(BaseModel):
    subject: str
    body: str


_PRINTER_TOPIC = Topic(topic="Approval to replace the broken printer")
_PRINTER_POINTS = Points(points=["The printer is broken.", "Please approve a replacement."])
_AUTUMN_TOPIC = Topic(topic="The beauty of autumn")
_AUTUMN_POINTS = Points(points=["Autumn is colourful.", "Many people find it beautiful."])
_OFFICE_TOPIC = Topic(topic="Office closed on Friday for repairs")
_OFFICE_POINTS = Points(points=["The office needs repairs.", "It will be closed on Friday."])


@gw.llm(
    Points,
    model="fast",
    temperature=0.7,
    system="List two or three short key points of the topic. Add no request, name or date that it does not have.",
    examples=[
        (f"Topic: {_PRINTER_TOPIC.topic}", _PRINTER_POINTS),
        (f"Topic: {_AUTUMN_TOPIC.topic}", _AUTUMN_POINTS),
        (f"Topic: {_OFFICE_TOPIC.topic}", _OFFICE_POINTS),
    ],
)
def extract_points(topic: Topic, rejection: gw.Rejected[Points] | None) -> str:
    feedback = f"The last attempt was rejected: {rejection.reason}\n" if rejection else ""
    return f"{feedback}Topic: {topic.topic}"


# The judge also receives the topic, so that a retry cannot pass by inventing a request.
check_points = gw.judge(
    Points,
    "The topic and its points hold a request, a decision or a next step.",
    name="check_points",
    given=[Topic],
    examples=[
        ((_AUTUMN_POINTS, _AUTUMN_TOPIC), "The topic is a general subject, with nothing to act on.", False),
        ((_PRINTER_POINTS, _PRINTER_TOPIC), "The topic is a practical matter, with a request.", True),
        ((_OFFICE_POINTS, _OFFICE_TOPIC), "The topic is a practical matter, with a decision.", True),
        (
            (Points(points=["Courage matters.", "We should all try to be braver."]), Topic(topic="On courage")),
            "The topic is a general subject, with nothing to act on.",
            False,
        ),
        (
            (
                Points(points=["The invoice is unpaid.", "Payment is needed soon."]),
                Topic(topic="Reminder about an unpaid invoice"),
            ),
            "The topic is a practical matter, with a next step.",
            True,
        ),
    ],
)

_PRINTER_DRAFT = "Hi, the printer is broken. Could you approve a replacement? Thanks."


def _format_draft_prompt(topic: Topic, points: Points) -> str:
    return f"Topic: {topic.topic}\nPoints: {' '.join(points.points)}"


@gw.llm(
    Draft,
    temperature=0,
    system="Write a short email that makes the points. Add no facts, names or dates.",
    examples=[(_format_draft_prompt(_PRINTER_TOPIC, _PRINTER_POINTS), Draft(text=_PRINTER_DRAFT))],
)
def write_draft(points: gw.Accepted[Points], topic: Topic) -> str:
    return _format_draft_prompt(topic, points.value)


@gw.llm(
    Email,
    temperature=0,
    system="Polish the email and give it a subject. Keep it short, and add no facts, names or dates.",
    examples=[
        (
            _PRINTER_DRAFT,
            Email(
                subject="Approval for a new printer",
                body="Hello,\n\nThe printer is broken. Could you please approve a replacement?\n\nKind regards",
            ),
        )
    ],
)
def polish_final(draft: Draft) -> str:
    return draft.text


@gw.node
def fail_validation(rejection: gw.Rejected[Points]) -> gw.Stop:
    return gw.Stop(f"No usable key points: {rejection.reason}")


email = gated_chain(
    "email",
    extract_points,
    Gated(check_points, attempts=3, then=fail_validation),
    write_draft,
    polish_final,
    input=Topic,
    output=Email,
    max_steps=12,
)
