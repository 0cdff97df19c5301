"""Insert claims. No other module adds a row to `gw_kg_claims`."""

from collections.abc import Sequence
from typing import NamedTuple

from gatewright._text import escape_for_database
from gatewright.graph.injection import Tx
from gatewright.knowledge.domain.claims import Claim, compute_digest
from gatewright.knowledge.domain.intervals import Interval
from gatewright.knowledge.domain.ontology import Ontology
from gatewright.knowledge.domain.rules import EntityKey, ValidatedClaim, validate_claim
from gatewright.knowledge.domain.timestamps import INFINITY, build_timestamp, parse_timestamp
from gatewright.knowledge.storage.entities import reindex_entities, upsert_entities
from gatewright.knowledge.storage.episodes import has_retraction_history, load_episode_times
from gatewright.knowledge.storage.fetch import WriteConnection, fetch_rows_for_pairs, fetch_value
from gatewright.knowledge.storage.state import acquire_write_lock, load_ontology
from gatewright.knowledge.storage.timelines import ClaimChange, update_facts
from gatewright.knowledge.storage.word_index import build_quote_tokens, insert_tokens
from gatewright.store.database import build_placeholders

# The columns of `_ClaimRow`, in the order of its fields.
_CLAIM_COLUMNS = (
    *("episode", "digest", "subject", "relation", "lane", "object", "at", "start_text", "end_at", "end_text"),
    *("said", "known_from", "subject_name", "object_name", "quote"),
)
_INSERT_CLAIM_SQL = (
    f"INSERT INTO gw_kg_claims ({', '.join(_CLAIM_COLUMNS)}) VALUES ({build_placeholders(_CLAIM_COLUMNS)})"
)
_MAX_CLAIMS_FOR_DEFAULT_CACHE = 200
_LARGE_CACHE_PRAGMA = "PRAGMA cache_size = -65536"
"""64 MB. Inserts are scattered over the indexes, so with SQLite's default of 2 MB a commit writes pages repeatedly."""
_MAX_CLAIMS_WITHOUT_ANALYZE = 1000

type _ClaimKey = tuple[str, str]
"""The episode id and the digest of a claim."""


class _ClaimRow(NamedTuple):
    episode: str
    digest: str
    subject_entity: int
    relation: str
    timeline_key: int
    object_entity: int
    effective_at: int
    start_text: str | None
    end_at: int
    end_text: str | None
    stated_at: int
    known_from: int
    subject_name: str
    object_name: str
    quote: str | None


def insert_claims(tx: Tx, claims: Sequence[Claim]) -> int:
    """Insert the claims that are not yet stored, update the facts, and return the number inserted.

    Raise `RuleViolationError`, and insert nothing, if any claim violates a rule.
    """
    write_time = acquire_write_lock(tx)
    ontology = load_ontology(tx)
    if tx.dialect == "sqlite" and len(claims) > _MAX_CLAIMS_FOR_DEFAULT_CACHE:
        tx.execute(_LARGE_CACHE_PRAGMA)

    new_claims = _select_new_claims(tx, [validate_claim(claim, ontology) for claim in claims])
    episode_ids = list({episode_id for episode_id, _ in new_claims})
    episode_times = load_episode_times(tx, episode_ids)
    mentions = (mention for claim in new_claims.values() for mention in (claim.subject, claim.object))
    entity_ids = upsert_entities(tx, mentions, ontology)
    rows = [
        _build_row(key, claim, entity_ids, episode_times, ontology, write_time) for key, claim in new_claims.items()
    ]

    tx.executemany(_INSERT_CLAIM_SQL, rows)
    insert_tokens(tx, {(token, row.subject_entity) for row in rows for token in build_quote_tokens(row.quote)})
    update_facts(tx, [_build_change(row) for row in rows], write_time)
    if has_retraction_history(tx, episode_ids):
        reindex_entities(tx, list(entity_ids.values()), ontology)
    if tx.dialect == "postgresql":
        _update_planner_statistics(tx, len(rows))
    return len(rows)


def _select_new_claims(connection: WriteConnection, claims: list[ValidatedClaim]) -> dict[_ClaimKey, ValidatedClaim]:
    """Return the distinct `claims` that are not stored. A claim with no episode gets an episode id from its digest."""
    claims_by_key: dict[_ClaimKey, ValidatedClaim] = {}
    for claim in claims:
        dates = [timestamp.text if timestamp else None for timestamp in (claim.start, claim.end, claim.time)]
        digest = compute_digest(claim.episode, *claim.subject, claim.relation, *claim.object, *dates, claim.quote)
        claims_by_key.setdefault((claim.episode or f"claim-{digest}", digest), claim)
    sql = (
        "SELECT * FROM {} WHERE "
        "(SELECT 1 FROM gw_kg_claims WHERE episode = column1 AND digest = column2 LIMIT 1) IS NOT NULL"
    )
    for episode_id, digest in fetch_rows_for_pairs(connection, sql, list(claims_by_key)):
        claims_by_key.pop((episode_id, digest), None)
    return claims_by_key


def _build_row(
    key: _ClaimKey,
    claim: ValidatedClaim,
    entity_ids: dict[EntityKey, int],
    episode_times: dict[str, str],
    ontology: Ontology,
    write_time: int,
) -> _ClaimRow:
    episode_id, digest = key
    stated_time = claim.time
    if stated_time is None and episode_id in episode_times:
        stated_time = parse_timestamp(episode_times[episode_id])
    start, end = claim.start, claim.end
    effective_time = start or end
    if effective_time is None:
        start = effective_time = stated_time or build_timestamp(write_time)
    object_entity = entity_ids[claim.object.entity_key]
    return _ClaimRow(
        episode=episode_id,
        digest=digest,
        subject_entity=entity_ids[claim.subject.entity_key],
        relation=claim.relation,
        timeline_key=0 if ontology.relations[claim.relation].one_at_a_time else object_entity,
        object_entity=object_entity,
        effective_at=effective_time.ticks,
        start_text=start.text if start else None,
        end_at=end.ticks if end else INFINITY,
        end_text=end.text if end else None,
        stated_at=stated_time.ticks if stated_time else 0,
        known_from=write_time,
        subject_name=claim.subject.name,
        object_name=claim.object.name,
        quote=escape_for_database(claim.quote) if claim.quote else None,
    )


def _build_change(row: _ClaimRow) -> ClaimChange:
    interval = None
    if row.start_text:
        interval = Interval(row.object_entity, row.effective_at, row.start_text, row.end_at, row.end_text)
    return ClaimChange(row.subject_entity, row.relation, row.timeline_key, row.effective_at, interval)


def _update_planner_statistics(connection: WriteConnection, inserted_count: int) -> None:
    """Run `ANALYZE` whenever the number of claims doubles. Until autovacuum runs, PostgreSQL plans for empty tables."""
    claim_count = fetch_value(connection, "SELECT MAX(id) FROM gw_kg_claims") or 0
    has_doubled = claim_count.bit_length() > (claim_count - inserted_count).bit_length()
    if has_doubled and claim_count > _MAX_CLAIMS_WITHOUT_ANALYZE:
        connection.execute("ANALYZE gw_kg_claims, gw_kg_facts, gw_kg_entities, gw_kg_words")
