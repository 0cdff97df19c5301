"""The contracts that the rungs share."""

from typing import Annotated

from pydantic import BaseModel, StringConstraints


# The input of a rung.
class Question(BaseModel):
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


# The output of a rung.
class Answer(BaseModel):
    text: str
    citations: list[str]
    """The ids of the documents that support `text`."""


# A reply of the model, before its citations are validated.
class Draft(BaseModel):
    answer: str | None
    """None if the passages do not answer the question."""
    citations: list[str]
