"""Propose merges of entities with similar names. Proposals are computed on demand, and never delay a fact."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from pydantic import BaseModel
lazy from rapidfuzz.distance import OSA

from gatewright.knowledge.domain.facts import Entity
from gatewright.knowledge.domain.names import split_words
from gatewright.knowledge.domain.ontology import Ontology
from gatewright.knowledge.storage.entities import EntityRow, list_active_entities
from gatewright.knowledge.storage.merges import list_distinct_pairs
from gatewright.knowledge.storage.view import KnowledgeView

_SORTED_WINDOW_SIZE = 3
_MAX_BLOCK_SIZE = 20
_MIN_SIMILARITY = 0.8


class Proposal(BaseModel):
    """Two entities that may be the same, for `Knowledge.merge` or `Knowledge.keep_apart`.

    Attributes:
        entity: The entity to merge: the one without an external id, or else the one with the shorter name.
        into: The entity to merge it into.
        reason: How their names are similar.
    """

    entity: Entity
    into: Entity
    reason: str


class _NameFeatures(NamedTuple):
    """The features of an entity's name, computed once because each name is compared about a dozen times."""

    text: str
    entity_id: int
    has_external_id: bool
    numbers: list[str]
    text_without_spaces: str
    words: set[str]


def list_proposals(view: KnowledgeView, limit: int | None) -> list[Proposal]:
    """Return up to `limit` pairs of similar entities that are neither merged nor declared distinct."""
    find_root = view.merges.find_root
    distinct_pairs = {frozenset(map(find_root, pair)) for pair in list_distinct_pairs(view.connection)}
    names_by_type: dict[str, list[_NameFeatures]] = defaultdict(list)
    for entity in list_active_entities(view.connection):
        names_by_type[entity.type].append(_extract_features(entity, view.ontology))

    matches: dict[frozenset[int], tuple[_NameFeatures, _NameFeatures, str]] = {}
    for names in names_by_type.values():
        for source, target in _iterate_candidate_pairs(names):
            if _rank_as_target(source) > _rank_as_target(target):
                source, target = target, source
            if reason := _describe_similarity(source, target):
                root_ids = frozenset((find_root(source.entity_id), find_root(target.entity_id)))
                if len(root_ids) == 2 and root_ids not in distinct_pairs:
                    matches.setdefault(root_ids, (source, target, reason))

    first_matches = sorted(matches.values())[:limit]
    entities = view.load_entities(
        find_root(name.entity_id) for source, target, _ in first_matches for name in (source, target)
    )
    return [
        Proposal(
            entity=entities[find_root(source.entity_id)], into=entities[find_root(target.entity_id)], reason=reason
        )
        for source, target, reason in first_matches
    ]


def _extract_features(entity: EntityRow, ontology: Ontology) -> _NameFeatures:
    words = split_words(ontology.compute_name_key(entity.name, entity.type), use_bigrams=False)
    text = " ".join(words)
    has_external_id = entity.external_id is not None
    return _NameFeatures(text, entity.id, has_external_id, re.findall(r"\d+", text), "".join(words), set(words))


def _rank_as_target(name: _NameFeatures) -> tuple[bool, int, str]:
    return name.has_external_id, len(name.text), name.text


def _iterate_candidate_pairs(names: list[_NameFeatures]) -> Iterator[tuple[_NameFeatures, _NameFeatures]]:
    """Yield the names that are close in prefix or suffix order, or share a rare word, and so avoid all n² pairs."""
    for sorted_names in (sorted(names), sorted(names, key=lambda name: name.text[::-1])):
        for distance in range(1, _SORTED_WINDOW_SIZE + 1):
            yield from zip(sorted_names, sorted_names[distance:], strict=False)
    names_by_word: dict[str, list[_NameFeatures]] = defaultdict(list)
    for name in names:
        for word in name.words:
            names_by_word[word].append(name)
    for block in names_by_word.values():
        if len(block) <= _MAX_BLOCK_SIZE:
            yield from combinations(block, 2)


def _describe_similarity(source: _NameFeatures, target: _NameFeatures) -> str | None:
    """Return the reason to propose a merge of `source` into `target`, or None if there is none."""
    if source.has_external_id or not source.text or source.numbers != target.numbers:
        return None
    if source.text_without_spaces == target.text_without_spaces:
        if target.has_external_id:
            return "Only one has an id."
        return "They differ only in accents, spaces or punctuation."
    if source.words <= target.words or target.words <= source.words:
        return "One name has all the words of the other."
    if OSA.normalized_similarity(source.text, target.text) >= _MIN_SIMILARITY:
        return "Their spellings are similar."
    return None
