"""A read-only view of the facts and entities at one valid time and one transaction time."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gatewright.errors import UsageError
from gatewright.knowledge.domain.facts import Entity, Fact, Source
from gatewright.knowledge.domain.timestamps import DateLike, parse_time_argument
from gatewright.knowledge.storage.entities import load_entity_rows
from gatewright.knowledge.storage.facts import MAX_LIMIT, FactRow, Side, find_facts_at_instant, scan_facts
from gatewright.knowledge.storage.fetch import ReadConnection
from gatewright.knowledge.storage.merges import MergeForest
from gatewright.knowledge.storage.sources import SourceLoader
from gatewright.knowledge.storage.state import get_store_time, load_ontology


class KnowledgeView:
    """The facts that were true at `as_of`, according to what the store held at `known_at`. Both default to now.

    With `history`, the view has the facts of all times. Without `include_aliases`, `Entity.aliases` stays empty.
    """

    def __init__(
        self,
        connection: ReadConnection,
        as_of: DateLike | None = None,
        known_at: DateLike | None = None,
        history: bool = False,
        *,
        include_aliases: bool = True,
    ) -> None:
        if history and as_of is not None:
            raise UsageError(
                f"history selects the facts of all times, so it cannot be combined with as_of={as_of!r}.",
                code="history_with_as_of",
                hint="Pass either history or as_of.",
            )
        self.connection = connection
        self._include_aliases = include_aliases
        self.ontology = load_ontology(connection)
        self.known_at = None if known_at is None else parse_time_argument(known_at, "known_at").ticks
        self.merges = MergeForest(connection, self.known_at)
        self.as_of: int | None = None
        if not history:
            self.as_of = get_store_time(connection) if as_of is None else parse_time_argument(as_of, "as_of").ticks

    def list_relations(self, side: Side, entity_type: str) -> list[str]:
        """Return the relations that allow `entity_type` on `side`."""
        return [name for name, relation in self.ontology.relations.items() if entity_type in getattr(relation, side)]

    def list_facts(self, limit: int, *, relation: str | None = None, after_id: int = 0) -> list[FactRow]:
        """Return a page of facts in the order of their ids."""
        return scan_facts(
            self.connection,
            {"relation": relation} if relation else {},
            as_of=self.as_of,
            known_at=self.known_at,
            order_by="id",
            limit=limit,
            after_id=after_id,
        )

    def find_entity_facts(self, side: Side, entity_id: int, relation: str, limit: int = MAX_LIMIT) -> list[FactRow]:
        """Return the facts of `relation` that have the entity on `side`, open or latest first."""
        if self.as_of is None:
            return self._scan_latest_facts({"relation": relation, side: entity_id}, limit)
        return find_facts_at_instant(
            self.connection, side, entity_id, relation, as_of=self.as_of, known_at=self.known_at, limit=limit
        )

    def find_facts_between(self, subject_entity: int, relation: str, object_entity: int, limit: int) -> list[FactRow]:
        is_one_at_a_time = self.ontology.relations[relation].one_at_a_time
        if is_one_at_a_time and self.as_of is not None:
            subject_facts = self.find_entity_facts("subject", subject_entity, relation)
            return [row for row in subject_facts if row.object_entity == object_entity][:limit]
        current_key = 0 if is_one_at_a_time else object_entity
        # At `known_at`, the relation may have had the other value of `one_at_a_time`.
        timeline_keys = [current_key] if self.known_at is None else [0, object_entity]
        column_values = {"subject": subject_entity, "relation": relation, "object": object_entity}
        rows = []
        for timeline_key in timeline_keys:
            rows += self._scan_latest_facts(column_values | {"lane": timeline_key}, limit)
        return rows[:limit]

    def load_entities(self, entity_ids: Iterable[int]) -> dict[int, Entity]:
        """Return the entities that exist, by id, in the order of `entity_ids`."""
        alias_ids: dict[int, list[int]] = {entity_id: [] for entity_id in entity_ids}
        if self._include_aliases:
            self.merges.prefetch_edges(alias_ids)
            alias_ids = {entity_id: self.merges.list_members(entity_id)[1:] for entity_id in alias_ids}
        all_ids = [*alias_ids, *(alias_id for member_ids in alias_ids.values() for alias_id in member_ids)]
        rows = {row.id: row for row in load_entity_rows(self.connection, all_ids)}
        entities = {}
        for entity_id, member_ids in alias_ids.items():
            if row := rows.get(entity_id):
                aliases = sorted(rows[member_id].name for member_id in member_ids)
                entities[entity_id] = Entity(
                    id=row.id, type=row.type, name=row.name, external_id=row.external_id, aliases=aliases
                )
        return entities

    def load_root_entities(self, entity_ids: Iterable[int]) -> list[Entity]:
        """Return the distinct entities that `entity_ids` are merged into. An unmerged entity is its own root."""
        return list(self.load_entities(map(self.merges.find_root, entity_ids)).values())

    def load_facts(self, rows: Sequence[FactRow], max_sources: int = MAX_LIMIT) -> list[Fact]:
        """Return each of `rows` as a `Fact`, with the names of its entities and with its sources."""
        entities = self.load_entities(
            entity_id for row in rows for entity_id in (row.subject_entity, row.object_entity)
        )
        source_loader = SourceLoader(self.connection, self.ontology, self.merges, self.known_at)
        sources = source_loader.load_sources(rows, max_sources)
        return [
            _build_fact(row, entities[row.subject_entity], entities[row.object_entity], sources[row.id]) for row in rows
        ]

    def _scan_latest_facts(self, column_values: Mapping[str, Any], limit: int) -> list[FactRow]:
        return scan_facts(
            self.connection,
            column_values,
            as_of=self.as_of,
            known_at=self.known_at,
            order_by="start_at DESC",
            limit=limit,
        )


def _build_fact(row: FactRow, subject: Entity, object: Entity, sources: list[Source]) -> Fact:
    return Fact(
        id=row.id,
        subject=subject.name,
        relation=row.relation,
        object=object.name,
        start=row.start_text,
        end=row.end_text,
        episodes=list(dict.fromkeys(source.episode for source in sources)),
        closed_by=list(dict.fromkeys(source.episode for source in sources if source.closes)),
        subject_type=subject.type,
        object_type=object.type,
        subject_id=subject.external_id,
        object_id=object.external_id,
        subject_entity=subject.id,
        object_entity=object.id,
        sources=sources,
    )
