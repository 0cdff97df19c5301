"""Collect the facts around a set of entities, within limits on hops, facts and characters."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, permutations, zip_longest

from gatewright.knowledge.domain.date_mentions import DATE_MENTION_PATTERN, mask_names
from gatewright.knowledge.domain.facts import Entity, Fact
from gatewright.knowledge.domain.names import fold_text, split_words
from gatewright.knowledge.domain.timestamps import DateLike
from gatewright.knowledge.query.search import find_named_entities, search_entities
from gatewright.knowledge.storage.facts import FactRow, Side
from gatewright.knowledge.storage.fetch import ReadConnection
from gatewright.knowledge.storage.view import KnowledgeView

MAX_SOURCES_PER_FACT = 20
_MAX_SEED_ENTITIES = 6
_MAX_FRONTIER_SIZE = 12
_STEM_LENGTH = 4
_SIDES: tuple[Side, Side] = ("subject", "object")
_PAST_OR_FUTURE_PATTERN = re.compile(
    r"\b(?:when|did|was|were|had|ever|before|previous(?:ly)?|former(?:ly)?|used to|yesterday|will)\b"
)


def create_question_view(
    connection: ReadConnection,
    question: str,
    as_of: DateLike | None = None,
    known_at: DateLike | None = None,
    history: bool = False,
) -> KnowledgeView:
    """Return the view for `question`. With no `as_of`, a question about the past or the future gets the history."""
    view = KnowledgeView(connection, as_of, known_at, history)
    if as_of is None and not history and _is_about_another_time(view, question):
        return KnowledgeView(connection, None, known_at, history=True)
    return view


def retrieve_facts(view: KnowledgeView, question: str, hops: int, limit: int, max_chars: int) -> list[Fact]:
    """Return the facts around the entities in `question`, omitting each fact that would exceed `max_chars` in total."""
    seeds = search_entities(view, question, _MAX_SEED_ENTITIES)
    rows = collect_neighbourhood(view, seeds, hops, limit, question)
    facts = []
    remaining_chars = max_chars
    for fact in view.load_facts(rows, MAX_SOURCES_PER_FACT):
        line_length = len(str(fact)) + 1
        if line_length <= remaining_chars:
            remaining_chars -= line_length
            facts.append(fact)
    return facts


def collect_neighbourhood(
    view: KnowledgeView, seeds: Sequence[Entity], hops: int, limit: int, question: str = ""
) -> list[FactRow]:
    """Return up to `limit` facts within `hops` of `seeds`, in breadth-first order.

    Each hop takes facts round-robin from its entities and relations, so that one with many facts cannot exclude the
    others. The relations that `question` mentions come first.
    """
    question_stems = {word[:_STEM_LENGTH] for word in split_words(question) if len(word) > 2}

    def is_in_question(relation: str) -> bool:
        return any(word[:_STEM_LENGTH] in question_stems for word in split_words(relation))

    rows_by_id = {row.id: row for row in _iterate_facts_between_seeds(view, seeds, limit)}
    visited_ids = {entity.id for entity in seeds}
    frontier = list(seeds)
    for hop in range(hops):
        if len(rows_by_id) >= limit or not frontier:
            break
        lookups = [
            (side, entity.id, relation)
            for entity in frontier
            for side in _SIDES
            for relation in view.list_relations(side, entity.type)
        ]
        lookups.sort(key=lambda lookup: not is_in_question(lookup[2]))
        rows_per_lookup = [view.find_entity_facts(*lookup, limit) for lookup in lookups]
        for row in chain.from_iterable(zip_longest(*rows_per_lookup)):
            if row:
                rows_by_id.setdefault(row.id, row)
        if hop + 1 < hops:
            reached_ids = dict.fromkeys(
                entity_id for row in rows_by_id.values() for entity_id in (row.subject_entity, row.object_entity)
            )
            new_ids = [entity_id for entity_id in reached_ids if entity_id not in visited_ids]
            frontier = list(view.load_entities(new_ids[:_MAX_FRONTIER_SIZE]).values())
            visited_ids.update(entity.id for entity in frontier)
    return list(rows_by_id.values())[:limit]


def _iterate_facts_between_seeds(view: KnowledgeView, seeds: Sequence[Entity], limit: int) -> Iterator[FactRow]:
    for subject, object in permutations(seeds, 2):
        for relation in view.list_relations("subject", subject.type):
            if object.type in view.ontology.relations[relation].object:
                yield from view.find_facts_between(subject.id, relation, object.id, limit)


def _is_about_another_time(view: KnowledgeView, question: str) -> bool:
    """Return whether `question`, outside the names in it, has a date or an English word for the past or the future."""
    text = fold_text(question)
    if not (_PAST_OR_FUTURE_PATTERN.search(text) or DATE_MENTION_PATTERN.search(text)):
        return False
    text = mask_names(text, (" ".join(phrase) for phrase, _ in find_named_entities(view, question)))
    has_date = any(not match["day"] and match[0] != "may" for match in DATE_MENTION_PATTERN.finditer(text))
    return has_date or bool(_PAST_OR_FUTURE_PATTERN.search(text))
