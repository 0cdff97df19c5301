"""The `research` workflow: split a question into subquestions, and answer each with a model and no retrieval."""

from typing import NewType

from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.patterns import orchestrator_workers

MAX_SUBQUESTIONS = 4


class Question(BaseModel):
    question: str = Field(pattern=r"\S")


Subquestion = NewType("Subquestion", str)
Answer = NewType("Answer", str)


class Finding(BaseModel):
    question: str
    answer: str


class Report(BaseModel):
    findings: list[Finding]
    unanswered: list[str]


@gw.llm(
    Answer,
    model="fast",
    temperature=0,
    system="Answer in one or two sentences.",
    examples=[("How is green tea made?", "Its leaves are heated soon after picking, so that they do not oxidise.")],
    max_tokens=300,
)
def answer(question: Subquestion) -> str:
    return question


@gw.node
def write_report(
    questions: list[Subquestion], answers: list[Answer], missed_branches: list[gw.Missed]
) -> Report | gw.Stop:
    if not answers:
        return gw.Stop(f"No worker gave an answer: {missed_branches[0].reason}")
    missed_indexes = {branch.index for branch in missed_branches}
    answered_questions = [question for index, question in enumerate(questions) if index not in missed_indexes]
    pairs = zip(answered_questions, answers, strict=True)
    return Report(
        findings=[Finding(question=question, answer=text) for question, text in pairs],
        unanswered=[questions[index] for index in sorted(missed_indexes)],
    )


research = orchestrator_workers(
    "research",
    prompt=lambda value: value.question,
    system=(
        f"Split the question into as few smaller questions as it needs, at most {MAX_SUBQUESTIONS}. "
        "Each must make sense alone. If there is nothing to research, give none."
    ),
    examples=[
        (
            Question(question="How do green and black tea differ?"),
            ["How is green tea made?", "How is black tea made?"],
        ),
        (Question(question="Thanks, bye!"), []),
        (Question(question="Who built the Eiffel Tower?"), ["Who built the Eiffel Tower?"]),
        (
            Question(question="Should I commute by bus, bike or car?"),
            [f"What are the pros and cons of commuting by {vehicle}?" for vehicle in ("bus", "bike", "car")],
        ),
    ],
    worker=answer,
    merge=write_report,
    max_tasks=MAX_SUBQUESTIONS,
    partial=True,
    input=Question,
    output=Report,
)
