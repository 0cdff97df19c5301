"""The reversible changes that add no claim: retractions, merges and changes of the ontology."""

from gatewright._text import escape_for_database
from gatewright.errors import NotFound, Refused, UsageError
from gatewright.knowledge.domain.ontology import Ontology, format_suggestion
from gatewright.knowledge.domain.rules import RuleViolationError, build_mention
from gatewright.knowledge.storage.entities import EntityRow, load_entity_rows, reindex_entities, upsert_entities
from gatewright.knowledge.storage.episodes import close_retraction, find_episode, is_episode_retracted, open_retraction
from gatewright.knowledge.storage.fetch import WriteConnection, fetch_rows, fetch_rows_for_values
from gatewright.knowledge.storage.merges import MergeForest, close_merge, open_merge
from gatewright.knowledge.storage.state import acquire_write_lock, load_ontology, save_ontology
from gatewright.knowledge.storage.timelines import ClaimChange, update_facts

_CHANGE_COLUMNS = "subject, relation, lane, at"
_ONTOLOGY_CONFLICT_HINT = "Keep the declarations that the stored claims use, or use another store."


def set_episode_retracted(connection: WriteConnection, episode_id: str, *, is_retracted: bool) -> int:
    """Retract or restore an episode, and return the number of its claims."""
    write_time = acquire_write_lock(connection)
    episode_id = escape_for_database(episode_id)
    rows = fetch_rows(connection, f"SELECT object, {_CHANGE_COLUMNS} FROM gw_kg_claims WHERE episode = ?", episode_id)
    if not rows and not find_episode(connection, episode_id):
        raise NotFound(
            f"No episode has the id {episode_id!r}.",
            code="episode_not_found",
            hint="facts(history=True) lists the episodes of each fact.",
        )
    was_retracted = is_episode_retracted(connection, episode_id)
    if is_retracted:
        if was_retracted:
            raise Refused(f"The episode {episode_id!r} is already retracted.", code="episode_already_retracted")
        open_retraction(connection, episode_id, write_time)
    else:
        if not was_retracted:
            raise Refused(f"The episode {episode_id!r} is not retracted.", code="episode_not_retracted")
        close_retraction(connection, episode_id, write_time)

    changes = [ClaimChange(*row[1:]) for row in rows]
    update_facts(connection, changes, write_time)
    entity_ids = {change.subject_entity for change in changes} | {object_entity for object_entity, *_ in rows}
    reindex_entities(connection, list(entity_ids), load_ontology(connection))
    return len(rows)


def merge_entity(connection: WriteConnection, entity_id: int, target_id: int) -> None:
    write_time = acquire_write_lock(connection)
    merges = MergeForest(connection)
    entity, target = _load_entity(connection, entity_id), _load_entity(connection, target_id)
    if entity.type != target.type:
        raise Refused(
            f"Cannot merge {entity.name!r} of the type {entity.type} into {target.name!r} of the type {target.type}.",
            code="entity_type_mismatch",
        )
    if merges.find_root(entity_id) == merges.find_root(target_id):
        raise Refused(f"{entity.name!r} and {target.name!r} are already one entity.", code="entities_identical")
    if merges.is_merged(entity_id):
        root = _load_entity(connection, merges.find_root(entity_id))
        raise Refused(
            f"{entity.name!r} is already merged into {root.name!r}.",
            code="entity_already_merged",
            hint="Unmerge it first.",
        )
    member_ids = merges.list_members(entity_id)
    open_merge(connection, entity_id, target_id, write_time)
    _update_facts_after_merge(connection, member_ids, write_time)


def unmerge_entity(connection: WriteConnection, entity_id: int) -> None:
    write_time = acquire_write_lock(connection)
    if not MergeForest(connection).is_merged(entity_id):
        raise Refused(
            f"{_load_entity(connection, entity_id).name!r} is not merged into another entity.",
            code="entity_not_merged",
            hint="aliases() lists the merged entities.",
        )
    target_id = close_merge(connection, entity_id, write_time)
    _update_facts_after_merge(connection, MergeForest(connection).list_members(entity_id), write_time)
    reindex_entities(connection, [entity_id, target_id], load_ontology(connection))


def get_or_create_entity(connection: WriteConnection, name: str, entity_type: str) -> int:
    """Return the id of the entity named `name`. A missing entity is created with no claims."""
    ontology = load_ontology(connection)
    if entity_type not in ontology.types:
        raise UsageError(
            f"The ontology has no type {entity_type!r}.",
            code="unknown_entity_type",
            hint=format_suggestion(entity_type, ontology.types),
        )
    try:
        mention = build_mention(name, entity_type, None, ontology.is_company(entity_type), "name")
    except RuleViolationError as error:
        raise UsageError(str(error), code="invalid_entity_name") from None
    return upsert_entities(connection, [mention], ontology)[mention.entity_key]


def replace_ontology(connection: WriteConnection, ontology: Ontology) -> None:
    """Store `ontology`, and derive again the facts of each relation whose `one_at_a_time` changed.

    Raise `Refused` if a stored claim would be invalid under `ontology`.
    """
    write_time = acquire_write_lock(connection)
    old_ontology = load_ontology(connection)
    signatures = fetch_rows(
        connection,
        "SELECT DISTINCT s.type, relation, o.type FROM gw_kg_claims "
        "JOIN gw_kg_entities AS s ON s.id = subject JOIN gw_kg_entities AS o ON o.id = object",
    )
    for subject_type, relation, object_type in signatures:
        if violation := ontology.find_violation(subject_type, relation, object_type):
            raise Refused(
                f"The store has claims of the form {subject_type} {relation} {object_type}. {violation}",
                code="ontology_conflict",
                hint=_ONTOLOGY_CONFLICT_HINT,
            )
        for entity_type in (subject_type, object_type):
            if old_ontology.is_company(entity_type) != ontology.is_company(entity_type):
                raise Refused(
                    f"Cannot change `company` of the type {entity_type}: stored names were matched with its old value.",
                    code="ontology_conflict",
                    hint=_ONTOLOGY_CONFLICT_HINT,
                )
    save_ontology(connection, ontology)
    for relation in {relation for _, relation, _ in signatures}:
        is_one_at_a_time = ontology.relations[relation].one_at_a_time
        if is_one_at_a_time != old_ontology.relations[relation].one_at_a_time:
            _reassign_timelines(connection, relation, write_time, is_one_at_a_time=is_one_at_a_time)


def _reassign_timelines(connection: WriteConnection, relation: str, write_time: int, *, is_one_at_a_time: bool) -> None:
    """Give the claims of `relation` new timeline keys, and update the facts of their old and new timelines."""
    select_sql = f"SELECT {_CHANGE_COLUMNS} FROM gw_kg_claims WHERE relation = ?"
    old_rows = fetch_rows(connection, select_sql, relation)
    key_expression = "0" if is_one_at_a_time else "object"
    connection.execute(f"UPDATE gw_kg_claims SET lane = {key_expression} WHERE relation = ?", (relation,))
    new_rows = fetch_rows(connection, select_sql, relation)
    update_facts(connection, [ClaimChange(*row) for row in old_rows + new_rows], write_time)


def _update_facts_after_merge(connection: WriteConnection, entity_ids: list[int], write_time: int) -> None:
    """Update the facts of `entity_ids`, which were merged or unmerged at `write_time`."""
    changes = []
    for column in ("subject", "object"):
        sql = f"SELECT {_CHANGE_COLUMNS} FROM gw_kg_claims WHERE {column} IN ({{}})"
        changes += [ClaimChange(*row) for row in fetch_rows_for_values(connection, sql, entity_ids)]
    update_facts(connection, changes, write_time, previous_merges=MergeForest(connection, write_time - 1))


def _load_entity(connection: WriteConnection, entity_id: int) -> EntityRow:
    return load_entity_rows(connection, [entity_id])[0]
