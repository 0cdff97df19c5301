"""Check a drafted answer against the facts that it cites.

The reasons that are returned here are part of the prompt of a retry, and so of its request hash.
"""

import re
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from gatewright.knowledge.domain.date_mentions import NUMBER_WORDS
from gatewright.knowledge.domain.facts import Entity, Fact
from gatewright.knowledge.domain.names import contains_phrase, find_phrase_indices, fold_text, split_words
from gatewright.knowledge.domain.ontology import normalize_term
from gatewright.knowledge.query.answer_dates import check_dates_and_numbers, check_period, find_dates
from gatewright.knowledge.query.name_candidates import iterate_name_candidates
from gatewright.knowledge.query.search import find_named_entities, get_stop_words
from gatewright.knowledge.storage.view import KnowledgeView

_MIN_STEM_LENGTH = 4
_MAX_SUFFIX_LENGTH = 3
_MAX_CONJUNCT_LENGTH = 80
_NO_WORDS = frozenset(split_words("no nein nee nej non não нет 아니요 いいえ 不是"))
_YES_OR_NO_WORDS = _NO_WORDS | frozenset(split_words("yes ja oui sí sim да 네 예 はい 是的"))
_SHORT_ANSWER_WORDS = frozenset(
    split_words(
        "joined left started ended moved stopped worked lived people between nowhere seit im am depuis en desde"
    )
)
_NEGATION_PATTERN = r"(?:\b(?:not|never|no longer)|n't)\b"
_CONJUNCTION_PATTERN = r"(?:and|or|&|und|oder|et|ou|y|och|og|и)"
_TRAILING_CONJUNCT_PATTERN = re.compile(
    rf"(?:, \w+)*,? {_CONJUNCTION_PATTERN} (?:at |for |in )?([^\W\d]\w*(?: \w+)?)(?:[.,;!]|$)"
)
_LEADING_CONJUNCT_PATTERN = re.compile(rf"(?:^|[.,;!] )([^\W\d]\w*(?: \w+)?) {_CONJUNCTION_PATTERN} $")


# This class is part of the reply's JSON schema, so a docstring would change the request.
class Statement(BaseModel):
    subject: str
    relation: str
    object: str


class AnswerVerifier:
    """Compares one answer with `cited_facts`, which are a subset of the `prompt_facts` that the model received."""

    def __init__(
        self,
        view: KnowledgeView,
        question: str,
        as_of: str | None,
        prompt_facts: Sequence[Fact],
        cited_facts: Sequence[Fact],
    ) -> None:
        self._view = view
        self._question = question
        self._as_of = as_of
        self._prompt_facts = prompt_facts
        self._cited_facts = cited_facts
        self._stop_words = get_stop_words(view.ontology)
        self._prompt_entities = view.load_entities(_list_entity_ids(prompt_facts))
        self._cited_names_by_id = {
            entity_id: self._list_names(self._prompt_entities[entity_id]) for entity_id in _list_entity_ids(cited_facts)
        }
        self._cited_names = [name for names in self._cited_names_by_id.values() for name in names]
        self._name_words = {word for name in self._cited_names for word in split_words(name)}
        self._question_entity_ids = {
            entity_id for entity_id in self._cited_names_by_id if self._is_named(entity_id, question, partial=True)
        }

    def find_problem(self, answer: str, statements: Sequence[Statement]) -> str | None:
        """Return the reason to reject `answer`, or None if every check passes."""
        # A small model also lists facts that its sentence does not use, so any fact of the prompt is accepted.
        for statement in statements:
            if not any(self._is_same_fact(statement, fact) for fact in self._prompt_facts):
                text = f"{statement.subject} {statement.relation} {statement.object}"
                return f"The statement {text!r} is none of the facts."
        asserted_facts = [
            fact for fact in self._cited_facts if any(self._is_same_fact(statement, fact) for statement in statements)
        ]
        question = f"{self._question} {self._as_of or ''}"
        return (
            self._check_other_names(answer)
            or check_dates_and_numbers(answer, question, self._cited_facts, self._cited_names)
            or check_period(answer, self._question, self._cited_facts, self._cited_names)
            or self._check_denial(answer)
            or self._check_support(answer, asserted_facts or self._cited_facts)
        )

    def _list_names(self, entity: Entity) -> list[str]:
        return [self._view.ontology.compute_name_key(name, entity.type) for name in (entity.name, *entity.aliases)]

    def _get_significant_words(self, name: str) -> list[str]:
        return [word for word in split_words(name) if word not in self._stop_words] or split_words(name)

    def _is_named(self, entity_id: int, text: str, *, partial: bool = False) -> bool:
        """Return whether `text` has all the words of one of the entity's names, or with `partial` any word."""
        text_words = set(split_words(text))
        quantifier = any if partial else all
        for name in self._cited_names_by_id[entity_id]:
            matches = [_has_inflected_form(word, text_words) for word in self._get_significant_words(name)]
            if contains_phrase(fold_text(text), name) or (matches and quantifier(matches)):
                return True
        return False

    def _is_same_fact(self, statement: Statement, fact: Fact) -> bool:
        def is_same_entity(name: str, entity_id: int, entity_type: str) -> bool:
            entity_names = self._list_names(self._prompt_entities[entity_id])
            key = self._view.ontology.compute_name_key(name, entity_type)
            key_words = set(split_words(key))
            return key in entity_names or (
                bool(key_words) and any(key_words.issubset(split_words(entity_name)) for entity_name in entity_names)
            )

        return (
            _stem_relation(statement.relation) == _stem_relation(fact.relation)
            and is_same_entity(statement.subject, fact.subject_entity, fact.subject_type)
            and is_same_entity(statement.object, fact.object_entity, fact.object_type)
        )

    def _find_uncited_names(self, text: str) -> list[str]:
        """Return the names in `text` of stored entities that no cited fact contains."""
        prompt_words = {
            word for entity in self._prompt_entities.values() for word in split_words(entity.name) if word.isalpha()
        }
        cited_word_sets = [set(split_words(name)) | self._stop_words for name in self._cited_names]
        names = [
            entity.name
            for phrase, entity in find_named_entities(self._view, text)
            if entity.id not in self._cited_names_by_id
            and not any(word_set.issuperset(phrase) for word_set in cited_word_sets)
        ]
        cited_words = {
            word for entity_id in self._cited_names_by_id for word in split_words(self._prompt_entities[entity_id].name)
        }
        uncited_words = prompt_words - cited_words - self._name_words - self._stop_words
        return names + sorted(uncited_words.intersection(split_words(text)))

    def _check_other_names(self, answer: str) -> str | None:
        question_names = self._find_uncited_names(self._question)
        names = [name for name in self._find_uncited_names(answer) if name not in question_names]
        # A word that is listed together with a cited name is a name too, stored or not: "at Norvik and globex".
        answer_text = fold_text(answer)
        known_words = self._name_words | self._stop_words | _SHORT_ANSWER_WORDS
        for name in self._cited_names:
            for start in find_phrase_indices(answer_text, name):
                trailing_match = _TRAILING_CONJUNCT_PATTERN.match(answer_text, start + len(name))
                leading_match = _LEADING_CONJUNCT_PATTERN.search(
                    answer_text, max(start - _MAX_CONJUNCT_LENGTH, 0), start
                )
                names += [
                    match[1]
                    for match in (trailing_match, leading_match)
                    if match and known_words.isdisjoint(split_words(match[1]))
                ]
        names += self._find_unstored_names(answer)
        return f"{names[0]!r} is in none of the cited facts." if names else None

    def _find_unstored_names(self, answer: str) -> list[str]:
        """Return the words of `answer` that are used like names, and are in no cited fact or in the question."""
        texts = [
            self._question,
            *map(str, self._cited_facts),
            *(date.text for date in find_dates(answer, self._cited_names)),
        ]
        known_words = {word for text in texts for word in split_words(text)}
        known_words |= self._name_words | self._stop_words | _SHORT_ANSWER_WORDS | _YES_OR_NO_WORDS
        return [
            candidate
            for candidate, head_noun in iterate_name_candidates(answer)
            if not any(_has_inflected_form(word, set(split_words(candidate))) for word in known_words)
            and self._name_words.isdisjoint(split_words(head_noun))
        ]

    def _check_denial(self, answer: str) -> str | None:
        """Reject a bare "no", or an English denial, of a cited fact that has no end."""
        if find_dates(f"{self._question} {answer}", self._cited_names):
            return None
        question_text, answer_text = fold_text(self._question), fold_text(answer)
        answer_words = set(split_words(answer))
        is_bare_no = bool(answer_words) and answer_words <= _NO_WORDS
        is_negative_question = re.search(_NEGATION_PATTERN, question_text)
        for fact in self._cited_facts:
            verb = re.escape(fact.relation.partition("_")[0].removesuffix("s"))
            objects = "|".join(map(re.escape, self._cited_names_by_id[fact.object_entity]))
            predicate = rf"\b{verb}s? (?:\w+ )?(?:{objects})"
            is_in_question = fact.subject_entity in self._question_entity_ids and re.search(predicate, question_text)
            is_denied_by_no = is_bare_no and is_in_question and not is_negative_question
            is_denied_by_clause = re.search(f"{_NEGATION_PATTERN} {predicate}", answer_text)
            if fact.end is None and (is_denied_by_no or is_denied_by_clause):
                return f"The answer denies the cited fact that {fact.subject} {fact.relation} {fact.object}."
        return None

    def _check_support(self, answer: str, facts: Sequence[Fact]) -> str | None:
        """Require that `answer` names what `facts` add to the question, or is only a yes, a no, a date or a count."""
        named_ids = {entity_id for entity_id in _list_entity_ids(facts) if self._is_named(entity_id, answer)}
        pairs = [{fact.subject_entity, fact.object_entity} for fact in facts]
        partly_named_ids = {
            entity_id for entity_id in self._question_entity_ids if self._is_named(entity_id, answer, partial=True)
        }
        names_new_entity = bool(named_ids - self._question_entity_ids)
        names_whole_fact = any(pair <= named_ids | partly_named_ids for pair in pairs)
        if names_new_entity or names_whole_fact or self._is_valid_short_answer(answer, pairs):
            return None
        return f"The answer does not state a cited fact. Name both {facts[0].subject} and {facts[0].object}."

    def _is_valid_short_answer(self, answer: str, entity_pairs: list[set[int]]) -> bool:
        """Return whether `answer` is only a yes, a no, a date or a count, and the question is about the cited facts."""
        answer_words = set(split_words(answer))
        dates = find_dates(answer, self._cited_names)
        other_words = answer_words - self._name_words - self._stop_words - _SHORT_ANSWER_WORDS
        other_words -= {word for date in dates for word in split_words(date.text)}
        counts = {word for word in other_words if word.isdecimal() or NUMBER_WORDS.get(word) == len(self._cited_facts)}
        if other_words - counts - _YES_OR_NO_WORDS:
            return False
        if answer_words & _YES_OR_NO_WORDS:
            return any(pair <= self._question_entity_ids for pair in entity_pairs)
        return bool(dates or counts) and not self._find_uncited_names(self._question)


def _list_entity_ids(facts: Iterable[Fact]) -> list[int]:
    return [entity_id for fact in facts for entity_id in (fact.subject_entity, fact.object_entity)]


def _stem_relation(relation: str) -> str:
    """Remove the English verb ending, so that "worked_at" matches "works_at"."""
    return re.sub(r"^([^_]{2,}?)(?:e?[sd]|e)(?=_|$)", r"\1", normalize_term(relation))


def _has_inflected_form(word: str, candidates: set[str]) -> bool:
    """Return whether `candidates` has `word`, perhaps with a case ending: "Norviks", or "Москве" for "Москва"."""
    if word in candidates:
        return True
    if len(word) < _MIN_STEM_LENGTH or not word.isalpha():
        return False
    stem = word[:-1] if len(word) > _MIN_STEM_LENGTH else word
    return any(form.startswith(stem) and len(form) - len(word) <= _MAX_SUFFIX_LENGTH for form in candidates)
