"""Resolve a caller's entity references to entities and their facts."""

from collections.abc import Iterator
from difflib import get_close_matches
from itertools import product

from gatewright._text import escape_for_database
from gatewright.errors import NotFound, UsageError
from gatewright.knowledge.domain.facts import Entity
from gatewright.knowledge.domain.names import clean_name, compute_name_key, fold_text
from gatewright.knowledge.domain.ontology import format_suggestion, normalize_term
from gatewright.knowledge.query.search import MAX_ENTITIES_PER_WORD, search_entities
from gatewright.knowledge.storage.entities import find_ids_by_external_id, find_ids_by_name_key
from gatewright.knowledge.storage.facts import FactRow, Side
from gatewright.knowledge.storage.fetch import is_valid_id
from gatewright.knowledge.storage.view import KnowledgeView
from gatewright.knowledge.storage.word_index import find_ids_by_name

type EntityRef = str | int | Entity
"""A name, an alias, an external id, an `Entity`, or an `Entity.id` as an integer or as text such as `"#12"`."""

_MAX_REFERENCE_LENGTH = 1000
_MAX_LISTED_CANDIDATES = 10
_MAX_SUGGESTIONS = 3


def find_entities(view: KnowledgeView, reference: EntityRef, entity_type: str | None = None) -> list[Entity]:
    """Return the entities that `reference` matches exactly, without following merges.

    `entity_type` restricts only a match by name or by external id.
    """
    if not isinstance(reference, str):
        return _find_entities_by_id(view, reference.id if isinstance(reference, Entity) else reference)
    name = escape_for_database(clean_name(reference))[:_MAX_REFERENCE_LENGTH]
    if name.startswith("#") and name[1:].isdecimal() and (entities := _find_entities_by_id(view, int(name[1:]))):
        return entities

    entities = []
    for key in {compute_name_key(name), compute_name_key(name, is_company=True)}:
        # A retracted entity is not in the word index, but a query with `known_at` must still find it.
        entity_ids = find_ids_by_name(view.connection, key) + find_ids_by_name_key(view.connection, key)
        entities += [
            entity
            for entity in view.load_entities(entity_ids).values()
            if view.ontology.compute_name_key(name, entity.type) == key
        ]
    other_ids = set(find_ids_by_external_id(view.connection, name)) - {entity.id for entity in entities}
    entities += view.load_entities(other_ids).values()
    return [entity for entity in entities if entity_type is None or entity.type == normalize_term(entity_type)]


def resolve_entity(
    view: KnowledgeView, reference: EntityRef, entity_type: str | None = None, *, follow_merges: bool = True
) -> Entity:
    """Return the one entity that `reference` matches, or with `follow_merges` the entity that it is merged into."""
    entities = find_entities(view, reference, entity_type)
    if follow_merges:
        entities = view.load_root_entities(entity.id for entity in entities)
    if len(entities) > 1:
        candidates = ", ".join(
            f"#{entity.id} ({entity.type} {entity.external_id or entity.name})"
            for entity in entities[:_MAX_LISTED_CANDIDATES]
        )
        raise UsageError(
            f"{len(entities)} entities match {reference!r}.",
            code="ambiguous_entity",
            hint=f"Specify the type, or use one of {candidates}.",
        )
    if not entities:
        suggestions = _suggest_names(view, reference) if isinstance(reference, str) else []
        raise NotFound(
            f"No {entity_type or 'entity'} matches {reference!r}.",
            code="entity_not_found",
            hint=f"Did you mean {' or '.join(suggestions)}?" if suggestions else None,
        )
    return entities[0]


def iterate_matching_facts(
    view: KnowledgeView, subject: EntityRef | None, relation: str | None, object: EntityRef | None, limit: int
) -> Iterator[FactRow]:
    """Yield the facts that match the arguments that are not None. `limit` applies to each entity and relation."""
    if relation is not None:
        relation = normalize_term(relation)
        if relation not in view.ontology.relations:
            raise UsageError(
                f"The ontology has no relation {relation!r}.",
                code="unknown_relation",
                hint=format_suggestion(relation, view.ontology.relations),
            )
    if subject is None and object is None:
        yield from view.list_facts(limit, relation=relation)
        return

    entities_per_reference = [
        view.load_root_entities(entity.id for entity in find_entities(view, reference))
        for reference in (subject, object)
        if reference is not None
    ]
    side: Side = "object" if subject is None else "subject"
    for entity, *objects in product(*entities_per_reference):
        for name in view.list_relations(side, entity.type):
            if relation not in (None, name):
                continue
            if objects:
                yield from view.find_facts_between(entity.id, name, objects[0].id, limit)
            else:
                yield from view.find_entity_facts(side, entity.id, name, limit)


def _find_entities_by_id(view: KnowledgeView, entity_id: int) -> list[Entity]:
    return list(view.load_entities([entity_id]).values()) if is_valid_id(entity_id) else []


def _suggest_names(view: KnowledgeView, name: str) -> list[str]:
    """Return the names that share a word with `name`, or else similar names that have its first letter."""
    if entities := search_entities(view, name, _MAX_SUGGESTIONS, is_typeahead=True):
        return [entity.name for entity in entities]
    entities = search_entities(view, name.strip()[:1], MAX_ENTITIES_PER_WORD, is_typeahead=True)
    display_names = {fold_text(entity.name): entity.name for entity in entities}
    return [display_names[match] for match in get_close_matches(fold_text(name), display_names, _MAX_SUGGESTIONS)]
