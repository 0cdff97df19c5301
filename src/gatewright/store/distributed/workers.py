"""The tables that distributed workers share, and which workers serve which graph."""

from gatewright.store.backends.liveness import build_alive_condition
from gatewright.store.database import Connection, Database
from gatewright.store.schema import get_format_version, migrate

_COMPONENT = "workers"
_MIGRATIONS = (
    """
    CREATE TABLE gw_workers (graph TEXT NOT NULL, code TEXT NOT NULL, owner TEXT NOT NULL);
    CREATE TABLE gw_chunks (
        run BIGINT REFERENCES gw_runs ON DELETE CASCADE, place TEXT, first INTEGER, turn BIGINT NOT NULL, holder TEXT,
        PRIMARY KEY (run, place, first)
    );
    CREATE TABLE gw_blocks (batch TEXT PRIMARY KEY REFERENCES gw_batches ON DELETE CASCADE, reason TEXT NOT NULL);
    CREATE TABLE gw_limits (model TEXT PRIMARY KEY, next_slot DOUBLE PRECISION NOT NULL);
    CREATE TABLE gw_tickets (
        id TEXT PRIMARY KEY, model TEXT NOT NULL, sent DOUBLE PRECISION NOT NULL, tokens BIGINT NOT NULL, holder TEXT
    )
    """,
)
_IS_ALIVE = build_alive_condition("owner")


def migrate_worker_tables(database: Database) -> None:
    migrate(database, _COMPONENT, _MIGRATIONS)


def register_worker(connection: Connection, owner: str, graph: str, code: str) -> None:
    """Record that `owner` serves `graph` with the code fingerprint `code`."""
    connection.execute(f"DELETE FROM gw_workers WHERE graph = ? AND code = ? AND NOT {_IS_ALIVE}", (graph, code))
    connection.execute("INSERT INTO gw_workers VALUES (?, ?, ?)", (graph, code, owner))


def unregister_worker(connection: Connection, owner: str, graph: str | None = None) -> None:
    """Stop serving `graph`, or every graph. The rows stay, as the record that their code was once deployed."""
    connection.execute(
        "UPDATE gw_workers SET owner = '' WHERE owner = ? AND graph = COALESCE(?, graph)", (owner, graph)
    )


def count_workers_by_code(connection: Connection, graph: str) -> dict[str, int]:
    """Return the number of live workers for each code fingerprint of `graph` that has ever been deployed."""
    query = f"SELECT code, COUNT(*) FILTER (WHERE {_IS_ALIVE}) FROM gw_workers WHERE graph = ? GROUP BY code"
    return dict(connection.execute(query, (graph,)).fetchall())


def list_served_graphs(database: Database, connection: Connection) -> list[str]:
    """Return the names of the graphs that a live worker serves."""
    if not get_format_version(database, connection, _COMPONENT, len(_MIGRATIONS)):
        return []
    return [
        graph for (graph,) in connection.execute(f"SELECT DISTINCT graph FROM gw_workers WHERE {_IS_ALIVE}").fetchall()
    ]
