"""The inputs of the knowledge graph: episodes of text, and claims."""

import hashlib
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from gatewright.knowledge.domain.timestamps import coerce_date_to_text

DateText = Annotated[str, BeforeValidator(coerce_date_to_text)]
"""A date as text. Validation also converts a `date`, a `datetime` or a year to text."""


class Episode(BaseModel):
    """A text from which claims are extracted.

    Attributes:
        text: The text.
        time: When the text was written. Relative dates in the text are resolved against it.
        id: A unique id. Defaults to a hash of `text` and `time`.
    """

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    text: str
    time: DateText
    id: str | None = None


class Passage(BaseModel):
    """The part of an episode that fits in one model request.

    Attributes:
        episode: The id of the episode.
        part: The position of the passage in the episode, starting at 1.
        time: When the episode was written.
        text: The text of the passage.
    """

    episode: str
    part: int = 1
    time: str
    text: str


class Claim(BaseModel):
    """One statement of a relation between two entities.

    A claim with only an `end` closes a fact. A claim with neither `start` nor `end` holds from its `time`.

    Attributes:
        subject: The name of the subject.
        subject_type: The subject's type in the ontology.
        relation: A relation in the ontology.
        object: The name of the object.
        object_type: The object's type in the ontology.
        start: When the relation began.
        end: When the relation ended.
        episode: The id of the source episode. Without it, the claim forms a separate episode.
        time: When the claim was stated. Defaults to the time of its episode, or else to the time of the commit.
        subject_id: Your id for the subject. If set, it identifies the entity instead of the name.
        object_id: Your id for the object, with the same effect.
        quote: The sentence that states the claim.
        confidence: A value from 0 to 1. Below the ontology's `min_confidence`, the claim goes to review.
        doubt: A reason to send the claim to review, such as a judge's objection.
    """

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    subject: str
    subject_type: str
    relation: str
    object: str
    object_type: str
    start: DateText | None = None
    end: DateText | None = None
    episode: str | None = None
    time: DateText | None = None
    subject_id: str | None = None
    object_id: str | None = None
    quote: str | None = None
    confidence: float | None = None
    doubt: str | None = None


class Claims(BaseModel):
    """A batch of claims.

    Attributes:
        claims: The claims that share one gate verdict and one commit.
        set_aside: The claims that each need an individual verdict.
    """

    claims: list[Claim]
    set_aside: list[Claim] = []


def compute_digest(*parts: object) -> str:
    """Return a hash of `parts`. Stores hold these hashes as ids, so the algorithm must not change."""
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:20]
