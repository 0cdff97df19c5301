"""Full-text search over names, aliases and quotes. Each word's index entries are capped, so the cost is bounded."""

import math
from collections import Counter
from functools import lru_cache

from gatewright.knowledge.domain.facts import Entity
from gatewright.knowledge.domain.names import split_words
from gatewright.knowledge.domain.ontology import Ontology
from gatewright.knowledge.storage.entities import find_retracted_ids
from gatewright.knowledge.storage.view import KnowledgeView
from gatewright.knowledge.storage.word_index import (
    MAX_PHRASE_WORDS,
    find_ids_by_phrases,
    find_ids_by_quote_words,
    find_ids_by_token,
)

MAX_ENTITIES_PER_WORD = 50
"""A word that occurs in this many names is too common to identify an entity."""
_MAX_TEXT_LENGTH = 5000
_MAX_TEXT_WORDS = 256
_MAX_KEYWORDS = 64
_NAME_WORD_SCORE = _MAX_KEYWORDS
"""The score of each word of a whole name. A keyword scores at most 1, so whole names rank first."""
_ENGLISH_STOP_WORDS_TEXT = """
    a about after all an and any are as at be been before by can could currently did do does during for from had has
    have he her his how i in is it its know many me much my no not now of on or our s she show since still tell that
    the their them there they this to until us was we were what when where which who whom whose why will with you your
"""
_ENGLISH_STOP_WORDS = frozenset(_ENGLISH_STOP_WORDS_TEXT.split())


@lru_cache(maxsize=16)
def get_stop_words(ontology: Ontology) -> frozenset[str]:
    """Return the words that identify no entity: English function words, and the words of types and relations."""
    term_words = [word for term in (*ontology.types, *ontology.relations) for word in split_words(term)]
    return _ENGLISH_STOP_WORDS.union(term_words, (word.removesuffix("s") for word in term_words))


def search_entities(view: KnowledgeView, text: str, limit: int, *, is_typeahead: bool = False) -> list[Entity]:
    """Return the entities whose whole name is in `text`, and then those that have its rarest words.

    If no name matches, return the subjects of matching quotes. With `is_typeahead`, as for a search box, no word is
    ignored and the last word matches as a prefix.
    """
    words = split_words(text[:_MAX_TEXT_LENGTH])[:_MAX_TEXT_WORDS]
    name_matches = _match_names(view, words)
    scores = Counter({entity_id: _NAME_WORD_SCORE * len(phrase) for phrase, entity_id in name_matches})
    ignored_words: frozenset[str] = frozenset()
    if not is_typeahead:
        # The words of a longer name are not keywords: "Postgres 16" does not also search for every other Postgres.
        name_words = {word for phrase, _ in name_matches if len(phrase) > 1 for word in phrase}
        ignored_words = get_stop_words(view.ontology) | name_words
    keywords = list(dict.fromkeys(word for word in words if word not in ignored_words))[:_MAX_KEYWORDS]

    ids_by_keyword = {
        keyword: find_ids_by_token(
            view.connection, keyword, MAX_ENTITIES_PER_WORD, is_prefix=is_typeahead and keyword == words[-1]
        )
        for keyword in keywords
    }
    has_specific_match = bool(scores) or any(0 < len(ids) < MAX_ENTITIES_PER_WORD for ids in ids_by_keyword.values())
    for keyword, entity_ids in ids_by_keyword.items():
        is_noise = keyword.isdecimal() or (has_specific_match and len(entity_ids) == MAX_ENTITIES_PER_WORD)
        if entity_ids and (is_typeahead or not is_noise):
            scores.update(dict.fromkeys(entity_ids, 1 / math.sqrt(len(entity_ids))))
    if keywords and not scores:
        scores.update(find_ids_by_quote_words(view.connection, keywords, MAX_ENTITIES_PER_WORD))

    root_ids = list(dict.fromkeys(view.merges.find_root(entity_id) for entity_id, _ in scores.most_common()))
    return list(view.load_entities(root_ids[:limit]).values())


def find_named_entities(view: KnowledgeView, text: str) -> list[tuple[list[str], Entity]]:
    """Return each entity whose whole name or alias is in `text`, with the words that name it."""
    matches = [
        (phrase, view.merges.find_root(entity_id)) for phrase, entity_id in _match_names(view, split_words(text))
    ]
    entities = view.load_entities(entity_id for _, entity_id in matches)
    return [(phrase, entities[entity_id]) for phrase, entity_id in matches]


def _match_names(view: KnowledgeView, words: list[str]) -> list[tuple[list[str], int]]:
    """Return each run of consecutive `words` that is a whole name, with the id of its entity."""
    words_by_phrase = {
        " ".join(words[start:end]): words[start:end]
        for start in range(len(words))
        for end in range(start + 1, min(start + MAX_PHRASE_WORDS, len(words)) + 1)
        if not _ENGLISH_STOP_WORDS.issuperset(words[start:end])
    }
    phrases = list(words_by_phrase)
    matches = find_ids_by_phrases(view.connection, phrases)
    if view.known_at is not None:  # An entity that was retracted after `known_at` is not in the word index.
        matches += find_retracted_ids(view.connection, phrases)
    return [(words_by_phrase[phrase], entity_id) for phrase, entity_id in matches]
