"""The outputs of the knowledge graph: entities, facts and their sources."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from gatewright.knowledge.domain.timestamps import INFINITY, convert_to_datetime, parse_timestamp


class Entity(BaseModel):
    """A subject or an object of facts.

    Attributes:
        id: The id that the store assigned.
        type: The entity's type in the ontology.
        name: The display name.
        external_id: The `subject_id` or `object_id` of its claims, if they have one.
        aliases: The names of its aliases and of the entities that are merged into it.
    """

    id: int
    type: str
    name: str
    external_id: str | None = None
    aliases: list[str] = []


class Source(BaseModel):
    """A claim that states or closes a fact.

    Attributes:
        episode: The id of the claim's episode.
        quote: The sentence that states the claim, if the claim has one.
        closes: Whether the claim set the end of the fact.
    """

    episode: str
    quote: str | None
    closes: bool


class Fact(BaseModel):
    """A relation between two entities during an interval, derived from claims.

    Attributes:
        id: The id that the store assigned. It changes when the fact's dates change.
        subject: The name of the subject.
        relation: The name of the relation.
        object: The name of the object.
        start: The inclusive start, in ISO 8601.
        end: The exclusive end, in ISO 8601, or None if the fact is open.
        episodes: The ids of the episodes of `sources`.
        closed_by: The ids of the episodes that set `end`.
        subject_type: The subject's type.
        object_type: The object's type.
        subject_id: The subject's `Entity.external_id`.
        object_id: The object's `Entity.external_id`.
        subject_entity: The subject's `Entity.id`.
        object_entity: The object's `Entity.id`.
        sources: The claims that state or close the fact.
    """

    id: int
    subject: str
    relation: str
    object: str
    start: str
    end: str | None
    episodes: list[str]
    closed_by: list[str]
    subject_type: str
    object_type: str
    subject_id: str | None
    object_id: str | None
    subject_entity: int
    object_entity: int
    sources: list[Source]

    @property
    def interval(self) -> tuple[datetime, datetime | None]:
        """`start` and `end` as UTC datetimes."""
        start = convert_to_datetime(parse_timestamp(self.start).ticks)
        end = convert_to_datetime(parse_timestamp(self.end).ticks) if self.end else None
        return start, end

    def __str__(self) -> str:
        # This text is part of the prompt of `Knowledge.ask`, and so of its request hash.
        text = f"{self.subject} {self.relation} {self.object}, from {self.start}"
        return f"{text} until {self.end}" if self.end else text


def sort_facts(facts: Iterable[Fact]) -> list[Fact]:
    """Return `facts` sorted by subject, relation, start, end and object."""
    return sorted(facts, key=_build_sort_key)


def _build_sort_key(fact: Fact) -> tuple[Any, ...]:
    return (
        fact.subject.casefold(),
        fact.subject_type,
        fact.subject_id or "",
        fact.relation,
        parse_timestamp(fact.start).ticks,
        parse_timestamp(fact.end).ticks if fact.end else INFINITY,
        fact.object,
        fact.object_type,
        fact.object_id or "",
    )
