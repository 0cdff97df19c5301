"""The public queries of the knowledge graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Literal, TextIO, TypedDict, Unpack, cast

import gatewright as gw
from gatewright.errors import NotFound, UsageError
from gatewright.knowledge.domain.claims import Episode
from gatewright.knowledge.domain.facts import Entity, Fact, sort_facts
from gatewright.knowledge.domain.ontology import Ontology
from gatewright.knowledge.domain.timestamps import DateLike
from gatewright.knowledge.query.asking import Answer, Question
from gatewright.knowledge.query.asking import ask as ask_graph
from gatewright.knowledge.query.export import iterate_facts, write_graphml, write_jsonl
from gatewright.knowledge.query.lookup import EntityRef, iterate_matching_facts, resolve_entity
from gatewright.knowledge.query.proposals import Proposal, list_proposals
from gatewright.knowledge.query.retrieval import (
    MAX_SOURCES_PER_FACT,
    collect_neighbourhood,
    create_question_view,
    retrieve_facts,
)
from gatewright.knowledge.query.search import search_entities
from gatewright.knowledge.storage.entities import has_more_entities_than, list_first_entity_ids
from gatewright.knowledge.storage.episodes import find_episode
from gatewright.knowledge.storage.facts import MAX_LIMIT, find_current_fact
from gatewright.knowledge.storage.merges import list_merges
from gatewright.knowledge.storage.state import load_ontology
from gatewright.knowledge.storage.statistics import count_rows
from gatewright.knowledge.storage.view import KnowledgeView

_MAX_ENTITIES_IN_SMALL_STORE = 3000


class TimeFilter(TypedDict, total=False):
    """The keyword arguments that select facts by time.

    Attributes:
        as_of: Select the facts that were true at this time. Defaults to now.
        known_at: Use only what the store held at this time. Defaults to now.
        history: Also select closed and future facts. It cannot be combined with `as_of`.
    """

    as_of: DateLike | None
    known_at: DateLike | None
    history: bool


class KnowledgeReader:
    """The methods of `Knowledge` that do not change the knowledge graph.

    Args:
        engine: An engine whose store has the knowledge tables.
    """

    def __init__(self, engine: gw.Engine) -> None:
        self.engine = engine

    @property
    def ontology(self) -> Ontology:
        """The store's current ontology."""
        with self.engine.database.read_only_connection() as connection:
            return load_ontology(connection)

    def facts(
        self,
        subject: EntityRef | None = None,
        relation: str | None = None,
        object: EntityRef | None = None,
        *,
        limit: int | None = None,
        **time_filter: Unpack[TimeFilter],
    ) -> list[Fact]:
        """Return the matching facts, sorted by subject, relation and start.

        Args:
            subject: The subject. A name matches every entity that has it.
            relation: The name of the relation.
            object: The object. A name matches every entity that has it.
            limit: The maximum number of facts.
            **time_filter: `as_of`, `known_at` and `history`.

        Raises:
            UsageError: `relation` is not in the ontology, or `limit` or a time is invalid.
        """
        _validate_limits(limit=limit)
        with self._open_view(**time_filter) as view:
            rows = islice(iterate_matching_facts(view, subject, relation, object, limit or MAX_LIMIT), limit)
            return sort_facts(view.load_facts(list(rows)))

    def fact(self, id: int) -> Fact:
        """Return one fact with all its sources.

        Args:
            id: A `Fact.id`.

        Raises:
            NotFound: No current fact has that id.
        """
        with self._open_view() as view:
            if row := find_current_fact(view.connection, id):
                return view.load_facts([row])[0]
        raise NotFound(
            f"No fact has the id {id}.", code="fact_not_found", hint="A fact gets a new id when its dates change."
        )

    def episode(self, id: str) -> Episode:
        """Return the text and the time of an ingested episode.

        Args:
            id: The id of the episode.

        Raises:
            NotFound: No text is stored for that id. The episodes of ready-made claims have no text.
        """
        with self.engine.database.read_only_connection() as connection:
            row = find_episode(connection, id)
        if row is None:
            raise NotFound(f"No ingested episode has the id {id!r}.", code="episode_not_found")
        return Episode(id=id, text=row.text, time=row.time)

    def counts(self) -> dict[str, int]:
        """Return the numbers of `entities`, `facts`, `claims` and `episodes`. Only `episodes` counts retracted ones."""
        with self.engine.database.read_only_connection() as connection:
            return count_rows(connection)

    def search(self, text: str, limit: int = 20) -> list[Entity]:
        """Return the entities whose names, aliases or quotes match, best first.

        Args:
            text: The words to search for. The last may be a prefix. A blank text returns the oldest entities.
            limit: The maximum number of entities.

        Raises:
            UsageError: `limit` is invalid.
        """
        _validate_limits(limit=limit)
        with self._open_view() as view:
            if text.strip():
                return search_entities(view, text, limit, is_typeahead=True)
            return view.load_root_entities(list_first_entity_ids(view.connection, limit))

    def entity(self, entity: EntityRef, type: str | None = None) -> Entity:
        """Return an entity, or the entity that it is merged into.

        Args:
            entity: A name, an alias, an external id or an `Entity.id`.
            type: The entity's type, to disambiguate a name.

        Raises:
            NotFound: No entity matches.
            UsageError: Several entities match.
        """
        with self._open_view() as view:
            return resolve_entity(view, entity, type)

    def neighbourhood(
        self, entity: EntityRef, hops: int = 1, limit: int = 50, **time_filter: Unpack[TimeFilter]
    ) -> list[Fact]:
        """Return the facts around an entity, nearest first, each with its first 20 sources and those that close it.

        Args:
            entity: The entity at the centre.
            hops: The maximum distance from `entity`, in facts.
            limit: The maximum number of facts.
            **time_filter: `as_of`, `known_at` and `history`.

        Raises:
            NotFound: No entity matches.
            UsageError: Several entities match, or `hops`, `limit` or a time is invalid.
        """
        _validate_limits(hops=hops, limit=limit)
        with self._open_view(**time_filter) as view:
            rows = collect_neighbourhood(view, [resolve_entity(view, entity)], hops, limit)
            return view.load_facts(rows, MAX_SOURCES_PER_FACT)

    def timeline(self, entity: EntityRef, limit: int = 200, known_at: DateLike | None = None) -> list[Fact]:
        """Return an entity's latest facts, including closed and future ones, oldest first.

        Args:
            entity: The subject or object of the facts.
            limit: The maximum number of facts.
            known_at: Use only what the store held at this time. Defaults to now.

        Raises:
            NotFound: No entity matches.
            UsageError: Several entities match, or `limit` or `known_at` is invalid.
        """
        _validate_limits(limit=limit)
        with self._open_view(known_at=known_at, history=True) as view:
            root = resolve_entity(view, entity)
            rows = [
                *iterate_matching_facts(view, root, None, None, limit),
                *iterate_matching_facts(view, None, None, root, limit),
            ]
            rows.sort(key=lambda row: (row.start_at, row.end_at))
            return view.load_facts(rows[-limit:], MAX_SOURCES_PER_FACT)

    def retrieve(
        self, question: str, *, hops: int = 2, limit: int = 20, max_chars: int = 4000, **time_filter: Unpack[TimeFilter]
    ) -> list[Fact]:
        """Return the facts that `ask` would put in its prompt. No model is called.

        Args:
            question: The question, in natural language.
            hops: The maximum distance from the entities in the question, in facts.
            limit: The maximum number of facts.
            max_chars: The maximum total length of the facts as text.
            **time_filter: `as_of`, `known_at` and `history`.

        Raises:
            UsageError: A limit or a time is invalid.
        """
        _validate_limits(hops=hops, limit=limit, max_chars=max_chars)
        with self.engine.database.read_only_connection() as connection:
            view = create_question_view(connection, question, **time_filter)
            return retrieve_facts(view, question, hops, limit, max_chars)

    def ask(
        self, question: str, *, hops: int = 2, limit: int = 20, max_chars: int = 4000, **time_filter: Unpack[TimeFilter]
    ) -> gw.Run[Answer]:
        """Answer a question from the stored facts, with citations.

        Args:
            question: The question, in natural language.
            hops: The maximum distance from the entities in the question, in facts.
            limit: The maximum number of facts in the prompt.
            max_chars: The maximum total length of the facts in the prompt.
            **time_filter: `as_of`, `known_at` and `history`.

        Returns:
            A run that is `done` with an answer, or `stopped` with a refusal.

        Raises:
            UsageError: A limit or a time is invalid.
        """
        _validate_limits(hops=hops, limit=limit, max_chars=max_chars)
        with self._open_view(**time_filter):
            pass  # Opening the view validates the times, so that an invalid one raises instead of failing the run.
        fields = {"text": question, "hops": hops, "limit": limit, "max_chars": max_chars, **time_filter}
        return self.engine.run(ask_graph, cast(Question, fields))

    def export(
        self, file: TextIO, format: Literal["jsonl", "graphml"] = "jsonl", **time_filter: Unpack[TimeFilter]
    ) -> int:
        """Stream the facts to a file, one page at a time.

        Args:
            file: A text file that is open for writing.
            format: JSON Lines or GraphML.
            **time_filter: `as_of`, `known_at` and `history`.

        Returns:
            The number of facts written.

        Raises:
            UsageError: A time is invalid.
        """
        write_facts = {"jsonl": write_jsonl, "graphml": write_graphml}[format]
        with self._open_view(**time_filter) as view:
            return write_facts(iterate_facts(view), file)

    def proposals(self, limit: int | None = None) -> list[Proposal]:
        """Return the pairs of entities with similar names that are neither merged nor kept apart.

        Args:
            limit: The maximum number of proposals. Every name is read regardless.
        """
        with self._open_view() as view:
            return list_proposals(view, limit)

    def list_proposals_if_small(self) -> list[Proposal]:
        """Return `proposals()`, or an empty list if the store is so large that computing them takes noticeable time."""
        with self._open_view() as view:
            if has_more_entities_than(view.connection, _MAX_ENTITIES_IN_SMALL_STORE):
                return []
            return list_proposals(view, None)

    def aliases(self) -> list[tuple[Entity, Entity]]:
        """Return each alias or merged entity, paired with the entity that it is merged into."""
        with self._open_view() as view:
            merges = list_merges(view.connection)
            entities = view.load_entities(entity_id for merge in merges for entity_id in merge)
            return [(entities[entity_id], entities[target_id]) for entity_id, target_id in merges]

    @contextmanager
    def _open_view(self, **time_filter: Unpack[TimeFilter]) -> Iterator[KnowledgeView]:
        with self.engine.database.read_only_connection() as connection:
            yield KnowledgeView(connection, **time_filter)


def _validate_limits(**limits: int | None) -> None:
    for parameter, value in limits.items():
        if value is not None and not 1 <= value <= MAX_LIMIT:
            raise UsageError(
                f"{parameter} must be an integer from 1 to {MAX_LIMIT:,}, got {value!r}.", code="invalid_argument"
            )
