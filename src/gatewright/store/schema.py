"""The DDL of the core tables, and the forward-only migrations that apply it."""

import secrets
from collections.abc import Mapping, Sequence

from gatewright.errors import StoreError
from gatewright.store.database import Connection, Database, Dialect, Queryable

type Migration = str | Mapping[str, str]
"""Statements separated by semicolons: one script for all dialects, or a script for each dialect."""

_DIALECT_TERMS = {
    "sqlite": {
        "id": "INTEGER PRIMARY KEY",
        # Users refer to reviews and dead letters by id, so the id of a deleted row is never used again.
        "permanent_id": "INTEGER PRIMARY KEY AUTOINCREMENT",
        "bytes": "BLOB",
        "json_array_agg": "json_group_array",
    },
    "postgresql": {
        "id": "BIGSERIAL PRIMARY KEY",
        "permanent_id": "BIGSERIAL PRIMARY KEY",
        "bytes": "BYTEA",
        "json_array_agg": "json_agg",
    },
}
"""The value of each `{name}` in a migration."""

_FORMAT_1 = """
CREATE TABLE gw_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE gw_versions (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, target TEXT, code TEXT NOT NULL, models TEXT NOT NULL,
    shape TEXT NOT NULL, has_effects INTEGER NOT NULL
);

CREATE TABLE gw_batches (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, label TEXT, size BIGINT NOT NULL, created DOUBLE PRECISION NOT NULL
);

CREATE TABLE gw_runs (
    key {id}, graph TEXT NOT NULL, id TEXT NOT NULL, version TEXT NOT NULL, batch TEXT,
    status TEXT NOT NULL, owner TEXT, epoch BIGINT NOT NULL DEFAULT 0, wake_at DOUBLE PRECISION,
    digest TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
    calls BIGINT NOT NULL DEFAULT 0, input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION DEFAULT 0, parent BIGINT, link TEXT, focus TEXT, replaced INTEGER NOT NULL DEFAULT 0,
    node TEXT, reason TEXT, summary TEXT, output TEXT
);
CREATE UNIQUE INDEX gw_runs_id ON gw_runs (id, graph);
CREATE INDEX gw_runs_status ON gw_runs (status, key);
CREATE INDEX gw_runs_tally ON gw_runs (graph, batch, status, replaced, calls, cost);
CREATE INDEX gw_runs_batch ON gw_runs (batch) WHERE batch IS NOT NULL;
CREATE INDEX gw_runs_parent ON gw_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX gw_runs_due ON gw_runs (wake_at) WHERE wake_at IS NOT NULL;

CREATE TABLE gw_inputs (run {id}, input TEXT NOT NULL);

CREATE TABLE gw_entries (
    id {id}, run BIGINT NOT NULL, kind TEXT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL,
    outcome TEXT NOT NULL, next TEXT, note TEXT, started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION NOT NULL,
    data TEXT
);
CREATE INDEX gw_entries_run ON gw_entries (run, id);
CREATE VIEW gw_journal AS SELECT *, id AS stretch FROM gw_entries;

CREATE TABLE gw_preambles (id TEXT PRIMARY KEY, data TEXT NOT NULL);

CREATE TABLE gw_calls (
    id {id}, run BIGINT NOT NULL, epoch BIGINT NOT NULL, place TEXT NOT NULL, round INTEGER NOT NULL,
    ask TEXT NOT NULL, request TEXT NOT NULL, node TEXT NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL,
    preamble TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION, reused INTEGER NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0, cost DOUBLE PRECISION,
    category TEXT, error TEXT, retry_at DOUBLE PRECISION, messages TEXT NOT NULL, reply TEXT
);
CREATE INDEX gw_calls_run ON gw_calls (run, id);

CREATE TABLE gw_reviews (
    id {permanent_id}, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, kind TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, deadline DOUBLE PRECISION, decided_by TEXT,
    decided_at DOUBLE PRECISION, note TEXT, type TEXT, reason TEXT NOT NULL, value TEXT, given TEXT, edit TEXT
);
CREATE INDEX gw_reviews_run ON gw_reviews (run, status);
CREATE INDEX gw_reviews_status ON gw_reviews (status, id);

CREATE TABLE gw_dead_letters (
    id {permanent_id}, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, category TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, ends TEXT NOT NULL, redriven_as TEXT, type TEXT,
    reason TEXT NOT NULL, value TEXT
);
CREATE INDEX gw_dead_letters_run ON gw_dead_letters (run, status);
CREATE INDEX gw_dead_letters_status ON gw_dead_letters (status, id);

CREATE TABLE gw_budgets (
    name TEXT PRIMARY KEY, max_calls BIGINT, max_tokens BIGINT, max_cost DOUBLE PRECISION,
    calls BIGINT NOT NULL, tokens BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL
);

CREATE TABLE gw_files (sha256 TEXT PRIMARY KEY, data {bytes} NOT NULL);
CREATE TABLE gw_run_files (run BIGINT NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (run, sha256))
"""

_FORMAT_2 = """
ALTER TABLE gw_runs ADD COLUMN root BIGINT;
ALTER TABLE gw_runs ADD COLUMN had_effects INTEGER;
ALTER TABLE gw_runs ADD COLUMN reason_code TEXT;
WITH RECURSIVE descendants (member, ancestor) AS (
    SELECT key, parent FROM gw_runs r WHERE parent IN (SELECT key FROM gw_runs WHERE key = r.parent AND parent IS NULL)
    UNION ALL SELECT key, ancestor FROM gw_runs JOIN descendants ON parent = member
) UPDATE gw_runs SET root = ancestor FROM descendants WHERE key = member;
CREATE INDEX gw_runs_root ON gw_runs (root, status) WHERE root IS NOT NULL;
UPDATE gw_runs SET summary = substr(summary, 1, length(summary) - 1) || ',' || linked.ids || ']' FROM (
    SELECT c.parent AS origin, CAST({json_array_agg}(c.id) AS TEXT) AS ids FROM gw_runs c
    WHERE c.parent IS NOT NULL AND c.replaced = 0 AND (c.link = 'fork' OR c.focus IS NOT NULL AND c.status = 'done')
    GROUP BY c.parent
) AS linked WHERE key = linked.origin AND replaced = 0 AND summary IS NOT NULL;

ALTER TABLE gw_reviews ADD COLUMN root BIGINT;
ALTER TABLE gw_reviews ADD COLUMN scope TEXT;
ALTER TABLE gw_reviews ADD COLUMN is_confirmation INTEGER NOT NULL DEFAULT 0;
UPDATE gw_reviews SET root = (SELECT COALESCE(r.root, r.key) FROM gw_runs r WHERE r.key = run);
CREATE INDEX gw_reviews_root ON gw_reviews (root, status, run);

CREATE TABLE gw_pruned_decisions (
    id BIGINT PRIMARY KEY, root BIGINT NOT NULL, run BIGINT NOT NULL, place TEXT NOT NULL, kind TEXT NOT NULL,
    type TEXT, scope TEXT, is_confirmation INTEGER NOT NULL, status TEXT NOT NULL, decided_by TEXT,
    decided_at DOUBLE PRECISION NOT NULL, input_digest TEXT NOT NULL, value_hash TEXT, edit_hash TEXT
);
CREATE INDEX gw_pruned_decisions_root ON gw_pruned_decisions (root);

ALTER TABLE gw_runs ADD COLUMN known_cost DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE gw_runs ADD COLUMN unpriced_calls BIGINT NOT NULL DEFAULT 0;
ALTER TABLE gw_runs ADD COLUMN estimated_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE gw_runs ADD COLUMN estimated_cost DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE gw_runs ADD COLUMN budget_scope TEXT;
DROP INDEX gw_runs_tally;
UPDATE gw_runs SET
    known_cost = COALESCE(cost, (SELECT SUM(c.cost) FROM gw_calls c WHERE c.run = gw_runs.key), 0),
    unpriced_calls = COALESCE((SELECT COUNT(*) - COUNT(c.cost) FROM gw_calls c WHERE c.run = gw_runs.key), 0)
WHERE calls > 0;
UPDATE gw_runs SET unpriced_calls = calls WHERE cost IS NULL AND unpriced_calls = 0;
UPDATE gw_runs SET cost = NULL WHERE unpriced_calls > 0;
CREATE INDEX gw_runs_tally ON gw_runs (graph, batch, status, replaced, calls, known_cost, unpriced_calls);
CREATE INDEX gw_runs_budget_scope ON gw_runs (budget_scope) WHERE budget_scope IS NOT NULL;

ALTER TABLE gw_budgets ADD COLUMN rerun_id TEXT;
CREATE TABLE gw_reservations (
    budget TEXT NOT NULL, call BIGINT NOT NULL, run BIGINT NOT NULL, epoch BIGINT NOT NULL, owner TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL, tokens BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL
);
CREATE INDEX gw_reservations_budget ON gw_reservations (budget, call);

INSERT INTO gw_meta SELECT 'unreclaimed', '1' FROM gw_meta WHERE name = 'id'
"""

# A SQLite store that release 0.1 created has a partial index on the journal, and a view that depends on that index.
# INDEXED BY keeps the planner from scanning the table for one run's entries, whatever its statistics say.
# The column `stretch` keeps users' queries with `ORDER BY stretch, id` valid.
_FORMAT_2_SQLITE_JOURNAL = """
DROP VIEW gw_journal;
DROP INDEX gw_entries_run;
CREATE INDEX gw_entries_run ON gw_entries (run, id);
CREATE VIEW gw_journal AS SELECT *, id AS stretch FROM gw_entries INDEXED BY gw_entries_run;
"""

MIGRATIONS: tuple[Migration, ...] = (
    _FORMAT_1,
    {"sqlite": _FORMAT_2_SQLITE_JOURNAL + _FORMAT_2, "postgresql": _FORMAT_2},
)
CORE_COMPONENT = "format"
"""The name in `gw_meta` under which the format version of the core tables is stored."""


def get_format_version(
    database: Database, connection: Connection, component: str = CORE_COMPONENT, max_version: int = len(MIGRATIONS)
) -> int:
    """Return the format version of `component`, or 0 if the database does not have its tables.

    Raises:
        StoreError: The version is greater than `max_version`.
    """
    if not database.has_table(connection, "gw_meta"):
        return 0
    rows = connection.execute("SELECT value FROM gw_meta WHERE name = ?", (component,)).fetchall()
    version = int(rows[0][0]) if rows else 0
    if version > max_version:
        raise StoreError(
            f"The store {database.name} has {component} {version}, and this version of Gatewright reads up to "
            f"{max_version}. The store was not changed.",
            code="store_too_new",
            hint="Upgrade Gatewright to use it.",
        )
    return version


def has_component(connection: Queryable, component: str) -> bool:
    """Return whether the tables of `component` exist, in a store that has the core tables."""
    return bool(connection.execute("SELECT 1 FROM gw_meta WHERE name = ?", (component,)).fetchall())


def build_script(migration: Migration, dialect: Dialect) -> str:
    script = migration if isinstance(migration, str) else migration[dialect]
    return script.format_map(_DIALECT_TERMS[dialect])


def migrate(database: Database, component: str = CORE_COMPONENT, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Apply, in one transaction, those of `migrations` that the store lacks.

    Args:
        database: The store to migrate.
        component: The name of a group of tables with its own format version. Optional features, such as the knowledge
            graph, each have one.
        migrations: All migrations of `component`, oldest first.
    """
    latest_version = len(migrations)
    with database.read_only_connection() as connection:
        if get_format_version(database, connection, component, latest_version) == latest_version:
            return
    with database.transaction() as connection:
        # Another process may have migrated the store while this one waited for the transaction.
        version = get_format_version(database, connection, component, latest_version)
        for migration in migrations[version:]:
            for statement in build_script(migration, database.dialect).split(";"):
                connection.execute(statement)
        connection.execute("INSERT INTO gw_meta VALUES ('id', ?) ON CONFLICT DO NOTHING", (secrets.token_hex(8),))
        connection.execute(
            "INSERT INTO gw_meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
            (component, str(latest_version)),
        )


def get_store_id(connection: Connection) -> str:
    """Return the random id that the store received when it was created."""
    return str(connection.execute("SELECT value FROM gw_meta WHERE name = 'id'").fetchall()[0][0])
