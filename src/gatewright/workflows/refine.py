"""The `refine` workflow: rewrite a note as a polite message, and revise it until two gates accept it."""

import re

from pydantic import BaseModel, Field

import gatewright as gw
from gatewright.patterns import evaluator_optimizer, voting


class Note(BaseModel):
    text: str = Field(pattern=r"\S")


class Message(BaseModel):
    text: str


_SYSTEM_PROMPT = "Rewrite the note as a short, polite message that says what the reader should do. Keep its numbers."
_EXAMPLE_NOTE = Note(text="your van is blocking gate 2 AGAIN. shift it")
_RUDE_MESSAGE = Message(text="Your van is blocking gate 2 again, you fool. Move it.")
_VAGUE_MESSAGE = Message(text="Sorry to bother you, but there is a van at gate 2.")
_POLITE_MESSAGE = Message(text="Your van is blocking gate 2. Could you please move it?")


@gw.llm(Message, temperature=0, system=_SYSTEM_PROMPT, examples=[(_EXAMPLE_NOTE.text, _POLITE_MESSAGE)])
def write(note: Note) -> str:
    return note.text


def _format_revision_prompt(note: Note, draft: Message, feedback: str) -> str:
    return f"Note: {note.text}\nDraft: {draft.text}\nFeedback: {feedback}"


@gw.llm(
    Message,
    temperature=0.7,
    system=f"{_SYSTEM_PROMPT} Mend the draft as the feedback says.",
    examples=[
        (
            _format_revision_prompt(_EXAMPLE_NOTE, Message(text="Move your van."), "It is curt. It leaves out 2."),
            _POLITE_MESSAGE,
        )
    ],
)
def revise(note: Note, rejection: gw.Rejected[Message]) -> str:
    return _format_revision_prompt(note, rejection.value, rejection.reason)


reads_well = gw.judge(
    Message,
    "It is polite.",
    "It says what the reader should do.",
    name="reads_well",
    examples=[
        (_RUDE_MESSAGE, "It insults the reader. It asks to move the van.", [False, True]),
        (_POLITE_MESSAGE, "It is courteous. It asks to move the van.", True),
        (_VAGUE_MESSAGE, "It is courteous. It asks for nothing.", [True, False]),
        (Message(text="Please sign the form by noon. Thank you."), "It is courteous. It asks to sign.", True),
    ],
)


def _extract_numbers(text: str) -> set[str]:
    return set(re.findall(r"\d+(?:[.,:]\d+)*", text))


@gw.gate
def keeps_numbers(message: Message, note: Note) -> gw.Accept | gw.Reject:
    note_numbers = _extract_numbers(note.text)
    message_numbers = _extract_numbers(message.text)
    errors = [f"It leaves out {literal}." for literal in sorted(note_numbers - message_numbers)]
    errors += [f"The note does not have {literal}." for literal in sorted(message_numbers - note_numbers)]
    return gw.Reject(" ".join(errors)) if errors else gw.Accept()


refine = evaluator_optimizer(
    "refine",
    write=write,
    evaluate=voting("evaluate", reads_well, keeps_numbers, k=2),
    revise=revise,
    attempts=3,
    input=Note,
    output=Message,
)
