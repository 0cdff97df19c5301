"""The definition and the migrations of the knowledge tables.

The `BIGINT` times are ticks (see `domain/timestamps.py`). A row was current in the store from `known_from` until
`known_to`. These columns have other names in Python, or need an explanation:

- `lane` (`timeline_key`): with `subject` and `relation`, it identifies a timeline (see `domain/intervals.py`). It is
  the object, or 0 if the relation is `one_at_a_time`.
- `at` (`effective_at`): the start of a claim, or its end if it has no start.
- `said` (`stated_at`): when a claim was stated, or 0 if that is unknown.
- `fork`: a fact's node in the interval index (see `interval_index.py`). It is negated when the fact is superseded.
"""

from gatewright.knowledge.domain.timestamps import INFINITY
from gatewright.store import schema
from gatewright.store.database import Database

EXTENSION_NAME = "knowledge"

_FORMAT_1 = f"""
CREATE TABLE gw_kg_state (clock BIGINT NOT NULL, ontology TEXT);
INSERT INTO gw_kg_state VALUES (0, NULL);

CREATE TABLE gw_kg_episodes (
    id TEXT PRIMARY KEY, time TEXT NOT NULL, digest TEXT NOT NULL, graph TEXT NOT NULL, text TEXT NOT NULL
);
CREATE TABLE gw_kg_retractions (episode TEXT NOT NULL, known_from BIGINT NOT NULL, known_to BIGINT NOT NULL);
CREATE INDEX gw_kg_retractions_episode ON gw_kg_retractions (episode);

CREATE TABLE gw_kg_entities (
    id {{id}}, type TEXT NOT NULL, key TEXT NOT NULL, name TEXT NOT NULL, is_retracted INTEGER NOT NULL
);
CREATE UNIQUE INDEX gw_kg_entities_key ON gw_kg_entities (key, type);
CREATE TABLE gw_kg_words (
    word TEXT <binary_collation> NOT NULL, entity BIGINT NOT NULL, PRIMARY KEY (word, entity)
) <without_rowid>;
CREATE TABLE gw_kg_merges (
    entity BIGINT NOT NULL, target BIGINT NOT NULL, known_from BIGINT NOT NULL, known_to BIGINT NOT NULL
);
CREATE INDEX gw_kg_merges_entity ON gw_kg_merges (entity);
CREATE INDEX gw_kg_merges_target ON gw_kg_merges (target);
CREATE TABLE gw_kg_apart (entity BIGINT NOT NULL, other BIGINT NOT NULL, PRIMARY KEY (entity, other));

CREATE TABLE gw_kg_claims (
    id {{id}}, episode TEXT NOT NULL, digest TEXT NOT NULL,
    subject BIGINT NOT NULL, relation TEXT NOT NULL, lane BIGINT NOT NULL, object BIGINT NOT NULL,
    at BIGINT NOT NULL, start_text TEXT, end_at BIGINT NOT NULL, end_text TEXT, said BIGINT NOT NULL,
    known_from BIGINT NOT NULL, subject_name TEXT NOT NULL, object_name TEXT NOT NULL, quote TEXT
);
CREATE UNIQUE INDEX gw_kg_claims_episode ON gw_kg_claims (episode, digest);
CREATE INDEX gw_kg_claims_timeline ON gw_kg_claims (subject, relation, lane, at);
CREATE INDEX gw_kg_claims_object ON gw_kg_claims (object);

CREATE TABLE gw_kg_facts (
    id {{id}}, subject BIGINT NOT NULL, relation TEXT NOT NULL, lane BIGINT NOT NULL, object BIGINT NOT NULL,
    start_at BIGINT NOT NULL, start_text TEXT NOT NULL, end_at BIGINT NOT NULL, end_text TEXT,
    fork BIGINT, known_from BIGINT NOT NULL, known_to BIGINT NOT NULL
);
CREATE INDEX gw_kg_facts_timeline ON gw_kg_facts (subject, relation, lane, start_at);
CREATE INDEX gw_kg_facts_subject ON gw_kg_facts (subject, relation, start_at);
CREATE INDEX gw_kg_facts_object ON gw_kg_facts (object, relation, start_at);
CREATE INDEX gw_kg_facts_subject_starts ON gw_kg_facts (subject, relation, fork, start_at) WHERE fork IS NOT NULL;
CREATE INDEX gw_kg_facts_object_starts ON gw_kg_facts (object, relation, fork, start_at) WHERE fork IS NOT NULL;
CREATE INDEX gw_kg_facts_subject_ends ON gw_kg_facts (subject, relation, fork, end_at) WHERE fork <> {INFINITY};
CREATE INDEX gw_kg_facts_object_ends ON gw_kg_facts (object, relation, fork, end_at) WHERE fork <> {INFINITY}
"""
_MIGRATIONS = (
    {
        "sqlite": _FORMAT_1.replace("<binary_collation>", "").replace("<without_rowid>", "WITHOUT ROWID"),
        "postgresql": _FORMAT_1.replace("<binary_collation>", 'COLLATE "C"').replace("<without_rowid>", ""),
    },
)


def migrate_tables(database: Database) -> None:
    """Create the knowledge tables, or upgrade them to the latest format."""
    schema.migrate(database, EXTENSION_NAME, _MIGRATIONS)


def has_tables(database: Database) -> bool:
    with database.read_only_connection() as connection:
        return schema.get_format_version(database, connection, EXTENSION_NAME, len(_MIGRATIONS)) > 0
