"""Find, create and reindex entities."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gatewright.knowledge.domain.names import choose_display_name
from gatewright.knowledge.domain.ontology import Ontology
from gatewright.knowledge.domain.rules import EXTERNAL_ID_KEY_PREFIX, NAME_KEY_PREFIX, EntityKey, Mention
from gatewright.knowledge.storage.episodes import CLAIM_IS_ACTIVE_SQL
from gatewright.knowledge.storage.fetch import (
    ReadConnection,
    WriteConnection,
    fetch_column,
    fetch_rows,
    fetch_rows_for_values,
    fetch_value,
)
from gatewright.knowledge.storage.merges import MergeForest
from gatewright.knowledge.storage.word_index import build_name_tokens, build_quote_tokens, delete_tokens, insert_tokens
from gatewright.store.database import LIMIT_CLAUSE

_SELECT_ENTITIES_SQL = "SELECT id, type, key, name, is_retracted FROM gw_kg_entities"


class EntityRow(NamedTuple):
    id: int
    type: str
    key: str
    """See `Mention.key`."""
    name: str
    is_retracted: int
    """1 if no active claim or merge uses the entity. A retracted entity has no tokens in the word index."""

    @property
    def external_id(self) -> str | None:
        return self.key[1:] if self.key.startswith(EXTERNAL_ID_KEY_PREFIX) else None


def load_entity_rows(connection: ReadConnection, entity_ids: Sequence[int]) -> list[EntityRow]:
    rows = fetch_rows_for_values(connection, f"{_SELECT_ENTITIES_SQL} WHERE id IN ({{}})", entity_ids)
    return list(map(EntityRow._make, rows))


def list_active_entities(connection: ReadConnection) -> list[EntityRow]:
    return list(map(EntityRow._make, fetch_rows(connection, f"{_SELECT_ENTITIES_SQL} WHERE is_retracted = 0")))


def list_first_entity_ids(connection: ReadConnection, limit: int) -> list[int]:
    return fetch_column(
        connection, f"SELECT id FROM gw_kg_entities WHERE is_retracted = 0 ORDER BY id {LIMIT_CLAUSE}", limit
    )


def has_more_entities_than(connection: ReadConnection, count: int) -> bool:
    # Entity ids are consecutive, so this needs no table scan.
    return bool(fetch_rows(connection, "SELECT 1 FROM gw_kg_entities WHERE id > ? LIMIT 1", count))


def find_ids_by_name_key(connection: ReadConnection, name_key: str) -> list[int]:
    """Return the ids of the entities, including retracted ones, that `name_key` identifies."""
    return fetch_column(connection, "SELECT id FROM gw_kg_entities WHERE key = ?", NAME_KEY_PREFIX + name_key)


def find_ids_by_external_id(connection: ReadConnection, external_id: str) -> list[int]:
    return fetch_column(connection, "SELECT id FROM gw_kg_entities WHERE key = ?", EXTERNAL_ID_KEY_PREFIX + external_id)


def find_retracted_ids(connection: ReadConnection, name_keys: Sequence[str]) -> list[tuple[str, int]]:
    """Return each of `name_keys` that identifies a retracted entity, with the id of that entity."""
    sql = "SELECT key, id FROM gw_kg_entities WHERE is_retracted = 1 AND key IN ({})"
    rows = fetch_rows_for_values(connection, sql, [NAME_KEY_PREFIX + name_key for name_key in name_keys])
    return [(key.removeprefix(NAME_KEY_PREFIX), entity_id) for key, entity_id in rows]


def upsert_entities(
    connection: WriteConnection, mentions: Iterable[Mention], ontology: Ontology
) -> dict[EntityKey, int]:
    """Return the entity id for each of `mentions`. Create missing entities, and index new spellings."""
    names_by_key: dict[EntityKey, set[str]] = defaultdict(set)
    for mention in mentions:
        names_by_key[mention.entity_key].add(mention.name)
    keys = list({key for _, key in names_by_key})
    rows = fetch_rows_for_values(connection, f"{_SELECT_ENTITIES_SQL} WHERE key IN ({{}})", keys)
    stored_entities = {(entity.type, entity.key): entity for entity in map(EntityRow._make, rows)}
    max_id = fetch_value(connection, "SELECT MAX(id) FROM gw_kg_entities") or 0

    entity_ids: dict[EntityKey, int] = {}
    inserts: list[tuple[int, str, str, str]] = []
    updates: list[tuple[str, int]] = []
    index_entries: set[tuple[str, int]] = set()
    for (entity_type, key), names in names_by_key.items():
        entity = stored_entities.get((entity_type, key))
        if entity is None:
            entity_id = max_id + len(inserts) + 1
            inserts.append((entity_id, entity_type, key, choose_display_name(*names)))
        else:
            entity_id = entity.id
            if entity.is_retracted or choose_display_name(entity.name, *names) != entity.name:
                updates.append((choose_display_name(*names), entity_id))
        entity_ids[entity_type, key] = entity_id
        unindexed_names = names if entity is None or entity.is_retracted else names - {entity.name}
        for name in unindexed_names:
            tokens = build_name_tokens(ontology.compute_name_key(name, entity_type))
            index_entries.update((token, entity_id) for token in tokens)

    connection.executemany("INSERT INTO gw_kg_entities VALUES (?, ?, ?, ?, 0)", inserts)
    connection.executemany("UPDATE gw_kg_entities SET name = ?, is_retracted = 0 WHERE id = ?", updates)
    insert_tokens(connection, index_entries)
    return entity_ids


def reindex_entities(connection: WriteConnection, entity_ids: Sequence[int], ontology: Ontology) -> None:
    """Recompute the names and tokens of entities from their active claims, after a retraction or merge changed."""
    merges = MergeForest(connection)
    for entity in load_entity_rows(connection, entity_ids):
        usages = fetch_rows(
            connection,
            f"SELECT subject_name, quote, {CLAIM_IS_ACTIVE_SQL} FROM gw_kg_claims WHERE subject = ? "
            f"UNION SELECT object_name, NULL, {CLAIM_IS_ACTIVE_SQL} FROM gw_kg_claims WHERE object = ?",
            entity.id,
            entity.id,
        )
        if not any(is_active for _, _, is_active in usages):
            # An entity with no active claim stays active while it is part of a merge or an alias.
            usages.append((entity.name, None, merges.list_members(entity.id) != [entity.id]))

        active_tokens: set[str] = set()
        retracted_tokens: set[str] = set()
        for name, quote, is_active in usages:
            tokens = active_tokens if is_active else retracted_tokens
            tokens.update(build_name_tokens(ontology.compute_name_key(name, entity.type)), build_quote_tokens(quote))
        delete_tokens(connection, [(token, entity.id) for token in retracted_tokens - active_tokens])
        insert_tokens(connection, [(token, entity.id) for token in active_tokens])

        active_names = [name for name, _, is_active in usages if is_active]
        display_name = choose_display_name(*active_names) if active_names else entity.name
        sql = "UPDATE gw_kg_entities SET name = ?, is_retracted = ? WHERE id = ?"
        connection.execute(sql, (display_name, int(not active_names), entity.id))
