"""The public interface of the knowledge graph. Its queries are in `query/reader.py`."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Unpack

import gatewright as gw
from gatewright.engine.batch.new_batch import BatchOptions
from gatewright.knowledge.domain.claims import Claim, Episode
from gatewright.knowledge.domain.names import clean_name
from gatewright.knowledge.domain.ontology import Ontology, normalize_term
from gatewright.knowledge.ingestion.graphs import INGEST_GRAPHS
from gatewright.knowledge.ingestion.loader import BatchFollower, InputRows, add_claims, ingest_episodes
from gatewright.knowledge.ingestion.report import Report
from gatewright.knowledge.query.lookup import EntityRef, find_entities, resolve_entity
from gatewright.knowledge.query.reader import KnowledgeReader
from gatewright.knowledge.storage.fetch import WriteConnection
from gatewright.knowledge.storage.merges import insert_distinct_pair
from gatewright.knowledge.storage.revisions import (
    get_or_create_entity,
    merge_entity,
    replace_ontology,
    set_episode_retracted,
    unmerge_entity,
)
from gatewright.knowledge.storage.schema import has_tables, migrate_tables
from gatewright.knowledge.storage.state import acquire_write_lock
from gatewright.knowledge.storage.view import KnowledgeView


class Knowledge(KnowledgeReader):
    """A temporal knowledge graph in an engine's store. The methods block, and are thread-safe.

    Args:
        engine: The engine that runs the graphs and whose store holds the facts. Missing tables are created.
        ontology: An ontology, or the path of its TOML file, that replaces the store's ontology.

    Raises:
        UsageError: The ontology file is invalid.
        Refused: A stored claim would be invalid under `ontology`.
    """

    def __init__(self, engine: gw.Engine, ontology: Ontology | str | PathLike[str] | None = None) -> None:
        super().__init__(engine)
        if ontology is not None and not isinstance(ontology, Ontology):
            ontology = Ontology.load(ontology)
        migrate_tables(engine.database)
        if ontology is not None and ontology != self.ontology:
            with self._open_transaction() as connection:
                replace_ontology(connection, ontology)

    @staticmethod
    def exists(engine: gw.Engine) -> bool:
        """Return whether a store has the knowledge tables, without creating them.

        Args:
            engine: The engine whose store is checked.
        """
        return has_tables(engine.database)

    def ingest(
        self,
        episodes: InputRows[Episode],
        *,
        single: bool = False,
        judge: bool = False,
        follow: BatchFollower = iter,
        **options: Unpack[BatchOptions],
    ) -> Report:
        """Extract claims from episodes with a model, gate them, and store those that are accepted.

        An episode that was already ingested is not extracted again.

        Args:
            episodes: `Episode` objects, dicts of their fields, or the result of `read_episodes`.
            single: Whether to use one model call for each passage, instead of three.
            judge: Whether to add a call to the `judge` role, which can send a claim to review.
            follow: A function that iterates over the batch and yields its runs, for example to show progress.
            **options: The options of `Engine.stream`, such as `concurrency` and `budget`.

        Returns:
            The totals, and an error message for each invalid episode or failed run.

        Raises:
            UsageError: `episodes` is a single episode instead of an iterable.
        """
        return ingest_episodes(self.engine, episodes, INGEST_GRAPHS[single, judge], options, follow)

    def add(self, claims: InputRows[Claim], *, follow: BatchFollower = iter) -> Report:
        """Gate ready-made claims, and store those that are accepted. No model is called.

        Args:
            claims: `Claim` objects, dicts of their fields, or the result of `read_claims`.
            follow: A function that iterates over the batch and yields its runs, for example to show progress.

        Returns:
            The totals, and an error message for each invalid row or failed run.

        Raises:
            UsageError: `claims` is a single claim instead of an iterable.
        """
        return add_claims(self.engine, claims, self.ontology, follow)

    def retract(self, episode: str) -> int:
        """Undo every effect of an episode on the facts. Queries with an earlier `known_at` still see its claims.

        Args:
            episode: The id of the episode.

        Returns:
            The number of the episode's claims.

        Raises:
            NotFound: No episode has that id.
            Refused: The episode is already retracted.
        """
        with self._open_transaction() as connection:
            return set_episode_retracted(connection, clean_name(episode), is_retracted=True)

    def restore(self, episode: str) -> int:
        """Undo the retraction of an episode.

        Args:
            episode: The id of the episode.

        Returns:
            The number of the episode's claims.

        Raises:
            NotFound: No episode has that id.
            Refused: The episode is not retracted.
        """
        with self._open_transaction() as connection:
            return set_episode_retracted(connection, clean_name(episode), is_retracted=False)

    def merge(self, entity: EntityRef, into: EntityRef, *, type: str | None = None) -> None:
        """Treat all stored and future claims about one entity as claims about another.

        Args:
            entity: The entity to merge.
            into: The entity whose name the facts will have.
            type: The type of the entities, to disambiguate their names.

        Raises:
            NotFound: An entity does not exist.
            UsageError: A name matches several entities.
            Refused: The types differ, the two are already one entity, or `entity` is merged into another.
        """
        with self._open_transaction() as connection:
            view = _create_lookup_view(connection)
            source = resolve_entity(view, entity, type, follow_merges=False)
            merge_entity(connection, source.id, resolve_entity(view, into, type).id)

    def unmerge(self, entity: EntityRef, *, type: str | None = None) -> None:
        """Undo a merge, or remove an alias. Each claim returns to the entity that it named.

        Args:
            entity: The merged entity or the alias.
            type: The type of the entity, to disambiguate its name.

        Raises:
            NotFound: The entity does not exist.
            UsageError: The name matches several entities.
            Refused: The entity is not merged into another.
        """
        with self._open_transaction() as connection:
            source = resolve_entity(_create_lookup_view(connection), entity, type, follow_merges=False)
            unmerge_entity(connection, source.id)

    def keep_apart(self, entity: EntityRef, other: EntityRef, *, type: str | None = None) -> None:
        """Record that two entities are distinct, so that `proposals` omits the pair.

        Args:
            entity: The first entity.
            other: The second entity.
            type: The type of the entities, to disambiguate their names.

        Raises:
            NotFound: An entity does not exist.
            UsageError: A name matches several entities.
        """
        with self._open_transaction() as connection:
            view = _create_lookup_view(connection)
            entity_id, other_id = resolve_entity(view, entity, type).id, resolve_entity(view, other, type).id
            insert_distinct_pair(connection, entity_id, other_id)

    def alias(self, name: str, of: EntityRef, *, type: str | None = None) -> None:
        """Add another name for an entity.

        Args:
            name: The new name.
            of: The entity.
            type: The type of the entity. If it is set, an entity that does not exist yet is created.

        Raises:
            NotFound: The entity does not exist, and `type` is not set.
            UsageError: `of` matches several entities, `type` is not in the ontology, or a name is invalid.
            Refused: `name` already refers to this entity, or is merged into another.
        """
        with self._open_transaction() as connection:
            view = _create_lookup_view(connection)
            if type and isinstance(of, str) and not find_entities(view, of, type):
                of = get_or_create_entity(connection, of, normalize_term(type))
            target = resolve_entity(view, of, type)
            merge_entity(connection, get_or_create_entity(connection, name, target.type), target.id)

    @contextmanager
    def _open_transaction(self) -> Iterator[WriteConnection]:
        """Yield a connection that holds the write lock, and make its writes durable after the commit."""
        with self.engine.database.transaction() as connection:
            acquire_write_lock(connection)
            yield connection
        self.engine.database.sync()


def _create_lookup_view(connection: WriteConnection) -> KnowledgeView:
    """Return a view that does not load aliases. Loading them would make adding n aliases cost O(n²)."""
    return KnowledgeView(connection, include_aliases=False)
